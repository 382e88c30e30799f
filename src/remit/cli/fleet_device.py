"""The commands of `remit fleet` that are run on a device."""

import contextlib
import os
import sys
from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter

from remit.cli import fleet_status, records, terminal
from remit.cli.terminal import Flag, Json, Piece, Yes, say
from remit.core import limits, times
from remit.core.calls import is_digest
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.text import counted
from remit.fleet.device import joining
from remit.fleet.device.member import Member
from remit.fleet.device.progress import Progress
from remit.fleet.device.syncing import Outcome, Sync
from remit.fleet.wire import Reply, Schedule
from remit.gate.membership import has_joined
from remit.hosts import launcher
from remit.hosts.protection import Protection
from remit.lifecycle import protecting, units
from remit.lifecycle.protecting import Plan
from remit.service import client

_UPLOADED = (
    "This device's name, its system and processor type, remit's version, and which agent hosts are guarded.",
    "An inventory: the names and paths of hosts, their projects, Skills, MCP servers and models, and of agents'"
    " processes, services and containers. With them go their permissions, any findings, and the tools, programs and"
    " sites that they were seen to use.",
    "The ledger's length and hash, and the result of each policy's test call.",
    "A held call's tool, arguments and folder, with secrets masked, if a policy says that the team answers it.",
)
_KEPT = "Prompts, results, receipts and the values of variables are not uploaded."
_POWERS = (
    "Deny, hold or redact your agents' calls. Your own settings can tighten that, and cannot loosen it.",
    "Add contracts and addresses, which your own Grant then uses too, and approve the calls that its policies hold.",
    "Quarantine a host, a Skill or an MCP server, and ask for a fresh inventory.",
    "Offer a schedule that looks in more folders. It runs only if you confirm it here.",
)
_BOUNDS = "It cannot run programs here, or allow what you deny. `remit fleet leave` always works, and the team sees it."


def join(
    url: str,
    code: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    name: str | None = None,
    no_protect: Flag = False,
    yes: Yes = False,
    json: Json = False,
) -> int:
    """Join a team's fleet. You are shown what will be uploaded, and what the team will be able to do, and asked.

    Parameters
    ----------
    url
        The control plane: https, or http on this machine.
    code
        The single-use code from your team, or - to read it from standard input.
    name
        What the team sees this device as. The default is its host name.
    no_protect
        Do not put hooks into the agent hosts that are found.
    """
    home = Home.locate()
    joiner = joining.Joining(home, url, sys.stdin.readline(limits.KIB) if code == "-" else code, name)
    launcher.refuse_throwaway_environment()
    found = [each for each in protecting.every_host(home, os.environ) if each.host.is_found(os.environ)]
    if json and not yes:
        raise UsageError("With --json nobody is asked, so nothing was changed", "Pass --yes to go ahead.")
    preview, plans = joiner.preview(), [] if no_protect else list(map(_plan, found))
    if not json:
        _disclose(joiner, preview, plans)
    if not (yes or terminal.confirm("Join?")):
        say("Nothing was changed, and the code has not been used.")
        return 1

    membership = joiner.join(os.environ)
    if plans:
        protecting.ensure_grant(home, records.sign)
        protecting.install(home, plans, "command-line")
    proofs = {
        each.protection.host: protecting.prove(each.protection, records.project_of(), each.error) for each in plans
    }
    problems = [f"{host.title}: {problem}" for host, proof in proofs.items() for problem in proof.problems]
    try:
        outcome = _sync(home)
    except RemitError as error:
        outcome = None
        problems.append(f"The first sync failed. {error}")
    client.start(home)
    if json:
        fields = {each: getattr(membership, each) for each in ("device", "name", "tenant", "environment", "url")}
        fields |= {"protected": [host.name for host, proof in proofs.items() if proof.shown_to_block]}
        terminal.print_json(fields | {"uploads": _UPLOADED, "team_can": _POWERS, "sync": outcome, "problems": problems})
    else:
        say((f"Joined {membership.environment} of {membership.tenant}", "bold green"), f" as {membership.name}.")
        for host in (host for host, proof in proofs.items() if proof.shown_to_block):
            say(f"{host.title} is protected. Its hook refused a test call, as it should.")
        if outcome:
            _show(home, outcome)
        for problem in problems:
            say(("Problem: ", "bold red"), problem)
        if not units.unit_for(home).is_installed:
            say("It syncs while remit's service runs. To keep that up after a reboot: remit service install")
    return int(outcome is None or not all(each.shown_to_block for each in proofs.values()))


def sync(*, json: Json = False) -> int:
    """Do one whole round now: report, take the team's policy, test it, and upload. Exit 1 if a test fails."""
    outcome = _sync(home := Home.locate())
    terminal.print_json(outcome) if json else _show(home, outcome)
    return int(bool(outcome.bundle.problem) or not all(each.passed for each in outcome.bundle.probes))


def schedules(*, json: Json = False) -> None:
    """List the discovery schedules that the team has offered. Looking confirms nothing, and runs nothing."""
    with Member.alone(Home.locate()) as member:
        offline, progress = _refresh(member), member.progress
    if json:
        terminal.print_json([_fields(each, progress) for each in progress.schedules])
        return
    if offline:
        say((f"This is from the last sync. {offline}", "yellow"))
    for each in progress.schedules:
        _show_schedule(each, progress)
        if each.digest not in progress.confirmed:
            say(f"To let it run: remit fleet confirm {each.id}")
        say()
    if not progress.schedules:
        say("The team has offered no schedule.")


def confirm(
    name: records.Id,
    /,
    *,
    digest: str | None = None,
    yes: Annotated[bool, Parameter(name=["--yes", "-y"], show=False)] = False,
    json: Json = False,
) -> int:
    """Let a schedule run. With no --digest, it is shown and you are asked.

    Parameters
    ----------
    digest
        The digest of the schedule that you have read in `remit fleet schedules`.
    """
    with Member.alone(home := Home.locate()) as member:
        _refresh(member)
    schedule = next((each for each in member.progress.schedules if each.id == name), None)
    if schedule is None:
        raise RemitError(f"No schedule {name} is on offer", "See `remit fleet schedules`.")
    if digest is None:
        if yes or json or not sys.stdin.isatty():
            problem = "A schedule is confirmed at a terminal or by its digest" + ", and --yes is not enough" * yes
            raise UsageError(problem, "Read `remit fleet schedules`, then pass --digest.")
        _show_schedule(schedule, member.progress)
        if terminal.ask("Let it run, and upload what it finds? [y/N]", fresh=True) not in ("y", "yes"):
            say("It was not confirmed.")
            return 1
    elif not is_digest(digest, schedule.digest):
        raise RemitError(f"That is not the digest of {name}", "Read it again with `remit fleet schedules`.")
    with Member.alone(home) as member:
        member.progress.confirmed.setdefault(schedule.digest, None)
        member.record("fleet-schedule", f"Confirmed the schedule {schedule.id}, {schedule.digest}", "command-line")
        _refresh(member)
    if json:
        terminal.print_json(_fields(schedule, member.progress))
    else:
        say(f"Confirmed {schedule.id}. It first runs at the next sync.")
    return 0


def rotate(*, json: Json = False) -> None:
    """Change this device's key. If the reply is lost, the next sync finishes the change."""
    with Member.alone(Home.locate()) as member:
        Sync(member).beat()
        member.rotate()
    terminal.print_json({"rotated": True}) if json else say("This device has a new key. The old one no longer works.")


def leave(*, yes: Yes = False, json: Json = False) -> int:
    """Leave the fleet, and stop enforcing its policy. Your own Grants and hooks stay. This works offline too."""
    home, untold = Home.locate(), None
    if had_joined := has_joined(home):
        if not terminal.agrees("Leave the fleet? The team will see it, and joining again needs a new code.", yes=yes):
            return 1
        untold = joining.leave(home)
    if json:
        terminal.print_json({"left": had_joined, "reported": had_joined and not untold, "problem": untold})
    elif untold:
        say(f"This device has left. The team could not be told, and will see it go silent. {untold}.")
    else:
        say("This device has left, and the team has been told." if had_joined else "This device is in no fleet.")
    return 0


def _plan(protection: Protection) -> Plan:
    try:
        return Plan(protection, protection.with_hooks())
    except RemitError as error:
        return Plan(protection, error=error)


def _disclose(joiner: joining.Joining, preview: Reply, plans: list[Plan]) -> None:
    def listed(title: str, lines: Iterable[str], last: str = "") -> None:
        say()
        say((title, "bold"))
        for line in lines:
            terminal.hanging("  - ", line)
        if last:
            terminal.hanging("  ", last)

    rows = {"Tenant": preview.tenant, "Environment": preview.environment, "Address": joiner.url, "Device": joiner.name}
    terminal.table([(title, "dim"), value] for title, value in rows.items())
    listed("What is uploaded", _UPLOADED, _KEPT)
    listed("What the team can do", _POWERS, _BOUNDS)
    if changed := [f"{each.protection.host.title}: {file.path}" for each in plans for file in each.changed]:
        listed("remit's hooks go into", changed)
    say()


def _sync(home: Home) -> Outcome:
    with Member.alone(home) as member:
        return Sync(member).complete(is_asked=True)


def _refresh(member: Member) -> str | None:
    """Send a heartbeat, and return why not if that fails."""
    with contextlib.suppress(RemitError), (once := Sync(member)).noting():
        once.beat()
    return member.progress.problem or None


def _show(home: Home, outcome: Outcome) -> None:
    if outcome.repaired:
        say((f"{outcome.repaired}. That was reported, and has been repaired.", "yellow"))
    if outcome.uploads:
        say(f"Uploaded {counted(outcome.uploads, 'discovery result')}.")
    terminal.table(fleet_status.policy_rows(fleet_status.read(home)))


def _fields(schedule: Schedule, progress: Progress) -> dict[str, Any]:
    state = {"confirmed": schedule.digest in progress.confirmed, "last_run": progress.confirmed.get(schedule.digest)}
    return msgspec.structs.asdict(schedule) | {"digest": schedule.digest} | state


def _show_schedule(schedule: Schedule, progress: Progress) -> None:
    last = progress.confirmed.get(schedule.digest)
    seconds = max(schedule.every_seconds, limits.SCHEDULE_SHORTEST_SECONDS)
    state = "confirmed" if schedule.digest in progress.confirmed else "not confirmed"
    rows: list[list[Piece]] = [
        ["Schedule", f"{schedule.id}, {state}" + (f", last run {times.local(last)}" if last else "")],
        ["Every", times.spell(timedelta(seconds=min(seconds, 10**9)))],
        ["Looks in", "hosts' own folders, and this machine's processes, services and containers"],
    ]
    terminal.table([*rows, *(["", each] for each in schedule.folders)])
    say(f"Digest    {schedule.digest}")
