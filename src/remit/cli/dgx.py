"""`remit doctor --dgx`."""

import re
from typing import Any

from remit.agents.models.routing import Router
from remit.agents.project import AgentProject
from remit.authority.terms import parse_terms
from remit.cli import records, terminal
from remit.cli.terminal import say
from remit.core import limits, times
from remit.core.decisions import Mode
from remit.core.errors import RemitError, UsageError
from remit.core.labels import Sensitivity
from remit.core.redaction import recordable
from remit.discovery import dgx, trials
from remit.discovery.assets import origin
from remit.gate import projects
from remit.gate.upkeep import Check, run_check
from remit.sandbox.openshell import registry
from remit.tools.project import root_of

_NAME_ONE = "Name it in remit.toml, or pass --model-url and --model."


def report(model: str | None, url: str | None, *, infer: bool, require_ready: bool, json: bool) -> int:
    if url is not None and not re.match(r"(?i)https?://[^/\s]", url):
        raise UsageError("--model-url is not a web address", "Write it like http://127.0.0.1:8000/v1.")
    machine, served, gateways = dgx.look(), dict[str, Any](), list[Any]()
    gpu = f"{', '.join(machine.gpus)}; driver {machine.driver}; CUDA {machine.cuda or 'not shown'}"
    checks = [
        Check("product", machine.is_spark, machine.product or "The firmware's product name cannot be read."),
        Check("architecture", machine.architecture in ("aarch64", "arm64"), machine.architecture),
        Check("system", True, f"{machine.system}, with {machine.memory_bytes / limits.KIB**3:.1f} GiB of memory"),
        Check("gpu", bool(machine.gpus), gpu if machine.gpus else machine.gpu_problem or ""),
        *_model(model, url, served, infer=infer),
        run_check("openshell", lambda: _gateways(gateways)),
        run_check("mode", _mode),
    ]
    failed = [each.name for each in checks if not each.ok]
    if json:
        seen = {"machine": machine, "model": served or None, "gateways": gateways}
        terminal.print_json({"ready": not failed, "checks": checks} | seen)
    else:
        terminal.table([("ok", "green") if each.ok else ("no", "red"), each.name, each.detail] for each in checks)
        untried = "" if infer else " The model was not run: pass --infer for that."
        say(f"Not ready: {', '.join(failed)}." if failed else f"Ready. No sandbox was started.{untried}")
    return int(require_ready and bool(failed))


def _model(name: str | None, url: str | None, served: dict[str, Any], *, infer: bool) -> list[Check]:
    try:
        base, usual, key = (url.rstrip("/"), "", "") if url else _configured()
    except RemitError as error:
        return [Check("model", False, str(error))]
    served |= {"name": name or usual or None, "address": origin(base), "listed": None, "inference_seconds": None}

    def listed() -> str:
        names = served["listed"] = trials.listed_models(base, key)
        wanted = served["name"] = served["name"] or (names[0] if len(names) == 1 else None)
        # Ollama lists a model with its tag.
        if not wanted or not {wanted, f"{wanted}:latest"} & {*names}:
            problem = f"It does not list {wanted}" if wanted else "Say which model, with --model"
            raise RemitError(problem, recordable(f"It has: {', '.join(names[:8]) or 'none'}."))
        return f"It lists {recordable(wanted)}."

    def answered() -> str:
        seconds = served["inference_seconds"] = round(trials.infer(base, key, served["name"]), 2)
        return f"It gave tokens in {seconds} s."

    first = run_check("model", listed)
    first.detail = f"{served['address']}: {first.detail}"
    return [first, run_check("inference", answered)] if infer and first.ok else [first]


def _configured() -> tuple[str, str, str]:
    """Return the address, name and key of this project's local model. A repository's word counts once it is signed."""
    project = AgentProject(root_of("."))
    if {*project.untrusted(records.authority())} & {*projects.SETTINGS, projects.VARIABLES}:
        raise RemitError("This project's settings are not trusted as they stand", "Read them, and run `remit trust`.")
    try:
        model = Router(project.settings.models, project.variables, None).choose(Sensitivity.CONFIDENTIAL)
    except RemitError:
        raise RemitError("No local model is set up here", _NAME_ONE) from None
    return model.settings.base_url, model.settings.model, model.key


def _gateways(found: list[Any]) -> str:
    if not (known := registry.gateways()):
        raise RemitError("No gateway is registered", "Add one with `openshell gateway add`.")
    from remit.sandbox.openshell.backend import Gateway

    for each in known:
        with Gateway(each) as gateway:
            found.append(gateway.check())
    summary = "; ".join(f"{each.name}: {each.state}" for each in found)
    active = [health for health, each in zip(found, known, strict=True) if each.is_active]
    if not any(each.is_ok for each in active or found):
        raise RemitError(summary, "See `remit openshell check`.")
    return summary


def _mode() -> str:
    authority, now, here = records.authority(), times.now(), records.project_of()
    grants = [each for each in authority.agents_grants if each.project in (None, here) and not each.has_expired(now)]
    if not grants:
        raise RemitError("No Grant is in force here", "Run `remit protect`, or `remit grant issue`.")
    if authority.pauses(now):
        raise RemitError("remit is paused", "Run `remit resume`.")
    for grant in grants:
        if (mode := parse_terms(grant.terms).mode) is not Mode.BLOCK:
            raise RemitError(f"The Grant {grant.id} is in the mode `{mode}`", "Set `block` with `remit grant edit`.")
    return "block, in every Grant that applies here"
