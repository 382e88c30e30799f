"""`remit doctor`."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from remit.cli import records, terminal
from remit.cli.terminal import Flag, Json, Piece, say
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.effects.repository import find_project
from remit.gate import upkeep
from remit.gate.membership import BundleError, team_of
from remit.gate.policies import repository_policies
from remit.gate.upkeep import Check, run_check
from remit.hosts import launcher
from remit.hosts.protection import Protection
from remit.hosts.registry import HOSTS
from remit.lifecycle import protecting
from remit.policy.folders import load_folder
from remit.sandbox import probing, runs
from remit.sandbox.openshell import journal
from remit.service import client


def doctor(
    *,
    repair: Flag = False,
    dgx: Flag = False,
    require_ready: Flag = False,
    infer: Flag = False,
    model: str | None = None,
    model_url: str | None = None,
    json: Json = False,
) -> int:
    """Check that everything works, by sending a call that must be refused through each installed hook.

    It also tries each sandbox tier, and says how to get those that do not work here.

    Parameters
    ----------
    repair
        Mend what can be mended first. Damaged files are set aside, never deleted.
    dgx
        Instead, report on an NVIDIA DGX Spark: its hardware, local model and OpenShell gateways.
    require_ready
        With --dgx, exit with 1 unless it is ready.
    infer
        With --dgx, also ask the model for a few tokens.
    model
        With --dgx, the model's name. The default is the local one in this project's remit.toml.
    model_url
        With --dgx, the base URL of the model's server.
    """
    if repair if dgx else require_ready or infer or model or model_url:
        raise UsageError("--require-ready, --infer, --model and --model-url go with --dgx, and --repair does not")
    if dgx:
        from remit.cli.dgx import report

        return report(model, model_url, infer=infer, require_ready=require_ready, json=json)
    home, project = Home.locate(), Path(find_project(os.getcwd()))
    protected = [
        each for each in protecting.every_host(home, os.environ) if protecting.is_protected(each, str(project))
    ]
    repairs = list(_repair(home, protected)) if repair and (protected or home.is_set_up) else []
    missing = [Check("state", False, f"{home.root} is missing.")] if protected else []
    checks = upkeep.check_state(home) if home.is_set_up else missing
    if (folder := repository_policies(str(project))).is_dir():
        checks.append(run_check("project", lambda: f"{len(load_folder(folder).policies):,} policies in {folder}"))
    if home.is_set_up:
        checks.append(run_check("service", lambda: _service(home)))
    checks += [_check_host(each, project) for each in protected]
    # A tier that does not work here is no fault, and nor is using remit with no host.
    tiers, is_sound = probing.try_tiers(), all(check.ok for check in checks)
    if json:
        terminal.print_json({"ok": is_sound, "repairs": repairs, "checks": checks, "tiers": tiers})
        return int(not is_sound)
    for action in repairs:
        say(("Repair: ", "bold"), action)
    rows: list[list[Piece]] = [
        [("ok", "green") if each.ok else ("FAIL", "bold red"), each.name, each.detail] for each in checks
    ]
    rows += (
        [] if protected else [[("no", "dim"), "hosts", "None is protected. To guard your agents, run `remit protect`."]]
    )
    terminal.table(rows)
    say()
    say(("Sandbox tiers.", "bold"), " One is enough, and hooks need none.")
    terminal.table([("ok", "green") if each.ok else ("no", "dim"), each.name, each.detail] for each in tiers)
    if not is_sound and not repair:
        say()
        say("Try `remit doctor --repair`. `remit unprotect` always works.")
    return int(not is_sound)


def _repair(home: Home, protected: list[Protection]) -> Iterator[str]:
    try:
        upkeep.require_repairable(home)
        launcher.require_known(home, HOSTS.values())
    except RemitError as error:
        yield f"Changed nothing. {error}"
        return
    client.stop(home)
    yield from upkeep.repair_state(home)
    yield from runs.clean_up(home)
    yield from journal.recover(home)
    # Python trusts a compiled copy by its date alone.
    shutil.rmtree(home.hook / "__pycache__", ignore_errors=True)
    if launcher.stale_files(home, HOSTS.values()):
        launcher.install_files(home, HOSTS.values())
        yield f"Rewrote the hook's files in {home.hook}."
    for protection in protected:
        try:
            # Hooks that came in a plugin package are the host's to mend.
            if not any(file.differs for file in protection.without_hooks()) and not protection.installed_in:
                continue
            files = protection.with_hooks()
            for file in (file for file in files if file.differs):
                launcher.refuse_throwaway_environment()
                yield f"Rewrote remit's hooks in {file.path}."
            protection.install(files)
        except RemitError as error:
            yield f"Left the settings of {protection.host.title} alone. {error}"
    yield from _fetch_bundle(home)
    # A Grant that was revoked or has expired was meant to end, so only a lost one is replaced.
    if not upkeep.read_authority(home).records:
        yield f"Issued the Grant {protecting.ensure_grant(home, records.sign)} from the coding profile."


def _fetch_bundle(home: Home) -> Iterator[str]:
    """Only the fleet can mend its bundle. Setting a bad one aside would lift the team's policy."""
    try:
        team_of(home)
    except BundleError as damage:
        from remit.fleet.device.member import Member  # Only a device with a bad bundle needs these.
        from remit.fleet.device.syncing import Sync

        try:
            with Member.alone(home) as member:
                Sync(member).complete()
            yield f"{damage.problem}. Reported that to the fleet, and asked for it again."
        except RemitError as error:
            yield f"Could not fetch the team's policy. {error}"


def _service(home: Home) -> str:
    client.start(home)
    return f"running, process {client.running_pid(home)}"


def _check_host(protection: Protection, project: Path) -> Check:
    def check() -> str:
        if problems := protection.status(project).problems:
            raise RemitError(" ".join(problems).rstrip("."))
        protection.prove()
        return "the installed hook refused a test call"

    return run_check(protection.host.name, check)
