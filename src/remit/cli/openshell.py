"""`remit openshell`."""

import difflib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter

from remit.authority.terms import parse_terms, profile_text
from remit.cli import records, terminal
from remit.cli.terminal import Flag, Json, Yes, say
from remit.core import limits, times
from remit.core.errors import CutShortError, RemitError, UsageError
from remit.core.files import read_text
from remit.core.home import Home
from remit.gate.upkeep import record_notice
from remit.sandbox.openshell import history, registry
from remit.sandbox.openshell.tier import ANY_BINARY

# Help, and the list of gateways, work without the extra.
if TYPE_CHECKING:
    from remit.sandbox.openshell.backend import Compiled, Gateway, Reading

app = App(name="openshell", help="Compile a Grant for NVIDIA OpenShell, apply it, and roll it back.")

_Sandbox = Annotated[str, Parameter(name="SANDBOX", help="Its name, as `openshell sandbox list` has it.")]


@Parameter(name="*")
@dataclass
class Where:
    """
    Parameters
    ----------
    gateway
        A registered gateway, or an endpoint. The default is the active one.
    workspace
        The gateway's workspace.
    """

    gateway: Annotated[str, Parameter(show_default=False)] = ""
    workspace: str = "default"

    def opened(self, gateway: registry.Registered | None = None) -> "Gateway":
        from remit.sandbox.openshell.backend import Gateway

        return Gateway(gateway or self.gateway, workspace=self.workspace)


@Parameter(name="*")
@dataclass
class What:
    """
    Parameters
    ----------
    agent
        Whose Grant, of those in force here. The default is that of `remit sandbox run`.
    binary
        A program inside that may connect, by its full path. The default is any.
    """

    agent: str = "sandbox"
    binary: Annotated[list[str], Parameter(show_default=False)] = field(default_factory=list)

    def grant(self) -> tuple[str, str]:
        """Return its id and its terms."""
        agent, authority = records.agent_named(self.agent), records.authority()
        if not authority.records:
            return "coding", profile_text("coding")
        grant = authority.grant_for(agent, records.project_of())
        if grant is None or grant.has_expired(times.now()):
            raise RemitError(f"No Grant is in force for {agent} here", "Issue one with `remit grant issue`.")
        return grant.id, grant.terms

    def compiled(self, terms: str) -> "Compiled":
        from remit.sandbox.openshell.backend import compile_grant

        return compile_grant(terms, self.binary or [ANY_BINARY])


@app.command
def gateways(*, json: Json = False) -> None:
    """List the gateways that OpenShell has registered. This contacts none, and changes nothing."""
    found = registry.gateways()
    if json:
        terminal.print_json(found)
    elif found:
        rows = ([each.name, "active" * each.is_active, each.auth, each.problem or each.endpoint] for each in found)
        terminal.table(rows, ["NAME", "", "SIGN-IN", "ENDPOINT"])
    else:
        say("No gateway is registered. Add one with `openshell gateway add`.")


@app.command
def check(sandbox: _Sandbox | None = None, /, *, where: Where | None = None, json: Json = False) -> int:
    """Shake hands with every registered gateway, or with one. Given a sandbox, read its policy too."""
    chosen = where or Where()

    def health_of(known: registry.Registered | None) -> Any:
        with chosen.opened(known) as gateway:
            return gateway.check(sandbox or "")

    with ThreadPoolExecutor(8) as threads:
        found = list(threads.map(health_of, [] if chosen.gateway or sandbox else registry.gateways()))
    found = found or [health_of(None)]
    good = "policy_readable" if sandbox else "handshake_verified"
    if json:
        terminal.print_json(found)
    else:
        terminal.table(
            [(each.state, "green" if each.state == good else "red"), each.name, each.detail] for each in found
        )
    return int(any(each.state != good for each in found))


@app.command(name="compile")
def compile_policy(*, file: Path | None = None, what: What | None = None, json: Json = False) -> None:
    """Print a Grant as the network section of an OpenShell policy, or say why it cannot be one.

    Parameters
    ----------
    file
        Terms to try, in place of the Grant in force.
    """
    what = what or What()
    terms = read_text(file, limits.DOCUMENT_BYTES) if file else what.grant()[1]
    parse_terms(terms, str(file or "the Grant"))
    compiled = what.compiled(terms)
    if json:
        return terminal.print_json({key: value for key, value in asdict(compiled).items() if key != "section"})
    return terminal.print_document("".join(f"# {note}\n" for note in compiled.notes) + compiled.text)


@app.command
def show(
    sandbox: _Sandbox,
    /,
    *,
    where: Where | None = None,
    what: What | None = None,
    yaml: Flag = False,
    json: Json = False,
) -> int:
    """Read a sandbox's policy back. Exit with 1 unless it is loaded, and is the Grant's.

    Parameters
    ----------
    yaml
        Print its own policy whole.
    """
    what = what or What()
    with (where or Where()).opened() as gateway:
        now = gateway.read(sandbox)
    if yaml and not json:
        terminal.print_document(now.text)
        return 0
    try:
        grant, terms = what.grant()
        wanted, problem = what.compiled(terms).rules, ""
    except UsageError:
        raise
    except RemitError as error:
        grant, wanted, problem = "", now.rules, str(error)
    missing, extra = sorted({*wanted} - {*now.rules}), sorted({*now.rules} - {*wanted})
    matches = not (problem or missing or extra)
    if json:
        compared = {"grant": grant, "matches": matches, "missing": missing, "extra": extra, "problem": problem}
        terminal.print_json(_fields(sandbox, now) | {"text": now.text} | compared)
    else:
        state = "loaded" if now.is_loaded else f"not loaded ({now.failure})" if now.failure else "not loaded"
        say(f"{sandbox} ({now.sandbox_id}) is {now.phase}, and revision {now.revision} is {state}.")
        rows = [["extra" * (each in extra), each] for each in now.rules] + [["missing", each] for each in missing]
        terminal.table(rows) if rows else say("It reaches no host.")
        say(problem or f"That is {'' if matches else 'not '}what the Grant {grant} compiles to.")
    return int(not (matches and now.is_loaded))


@app.command
def apply(
    sandbox: _Sandbox, /, *, where: Where | None = None, what: What | None = None, yes: Yes = False, json: Json = False
) -> int:
    """Replace a sandbox's network policies with the Grant's, and wait until they are loaded."""
    what, home = what or What(), Home.locate()
    records.first_use(home)
    grant, terms = what.grant()
    compiled = what.compiled(terms)
    with (where or Where()).opened() as gateway:
        now = gateway.read(sandbox)
        if now.digest == compiled.digest and now.is_loaded and not now.imposed:
            return _done(sandbox, now, f"{sandbox} already has the rules of the Grant {grant}.", False, json)
        from remit.sandbox.openshell.backend import refuse_imposed

        refuse_imposed(sandbox, now)
        for note in () if json else compiled.notes:
            say((note, "dim"))
        if not _agreed(now.rules, compiled.rules, f"Apply this to {sandbox}?", yes=yes):
            return 1
        # Kept first, since a change that is cut short may still need rolling back.
        with home.locked("openshell"):
            step = history.Step(now.revision, now.snapshot, compiled.digest)
            history.keep(home, now.sandbox_id, [*history.steps(home, now.sandbox_id), step])
        reason = f"Applying the Grant {grant} as {compiled.digest}"
        after = _changed(gateway, sandbox, now, reason, lambda: gateway.apply(sandbox, compiled, expected=now))
    return _done(sandbox, after, f"{sandbox} has loaded revision {after.revision}, from the Grant {grant}.", True, json)


@app.command
def rollback(sandbox: _Sandbox, /, *, where: Where | None = None, yes: Yes = False, json: Json = False) -> int:
    """Put back the policy that the last `apply` replaced, unless someone has changed the rules since."""
    from remit.sandbox.openshell import policies

    home = Home.locate()
    with (where or Where()).opened() as gateway:
        now = gateway.read(sandbox)
        steps, own = history.steps(home, now.sandbox_id), policies.from_snapshot(now.snapshot)
        # A change that never arrived left nothing to undo.
        while steps and now.is_loaded and policies.from_snapshot(steps[-1].snapshot) == own:
            steps.pop()
        if not steps:
            raise RemitError(f"remit has no change to {sandbox} to roll back")
        step, rules = steps.pop(), policies.described(own)
        if policies.digest_of_rules(rules) != step.after:
            raise RemitError(
                f"Someone else has changed the rules of {sandbox} since remit did",
                f"See `remit openshell show {sandbox}`, and use `apply` to replace them.",
            )
        earlier = policies.described(policies.from_snapshot(step.snapshot))
        if not _agreed(rules, earlier, f"Put revision {step.revision} of {sandbox} back?", yes=yes):
            return 1
        reason = f"Rolling back to revision {step.revision}, {policies.digest_of_rules(earlier)}"
        after = _changed(gateway, sandbox, now, reason, lambda: gateway.restore(sandbox, step.snapshot, expected=now))
    with home.locked("openshell"):
        history.keep(home, now.sandbox_id, steps)
    words = f"{sandbox} has loaded revision {after.revision}, which is revision {step.revision} again."
    return _done(sandbox, after, words, True, json)


def _agreed(before: tuple[str, ...], after: tuple[str, ...], question: str, *, yes: bool) -> bool:
    lines = [
        line for line in difflib.unified_diff(before, after, lineterm="", n=0) if line[:2] not in ("--", "++", "@@")
    ]
    terminal.show_diff([f"{line[0]} {line[1:]}" for line in lines] or ["  The rules stay the same."])
    return terminal.agrees(question, yes=yes)


def _changed(gateway: "Gateway", name: str, now: "Reading", reason: str, change: Callable[[], "Reading"]) -> "Reading":
    """There is a receipt before the change is sent, and another for how it went."""
    home, subject = Home.locate(), f"{gateway.registered.name}/{gateway.workspace}/{name}"
    record_notice(home, "openshell-change", subject, f"{reason}, over revision {now.revision} of {now.sandbox_id}")
    try:
        after = change()
    except RemitError as error:
        record_notice(
            home, "uncertain" if isinstance(error, CutShortError) else "openshell-failed", subject, error.problem
        )
        raise
    except KeyboardInterrupt:
        record_notice(home, "uncertain", subject, "The change was interrupted, and may have been made")
        raise
    record_notice(home, "openshell-loaded", subject, f"Read revision {after.revision} back, loaded, as {after.digest}")
    return after


def _done(name: str, now: "Reading", words: str, is_changed: bool, json: bool) -> int:
    terminal.print_json(_fields(name, now) | {"changed": is_changed}) if json else say(words)
    return 0


def _fields(name: str, now: "Reading") -> dict[str, Any]:
    return {"sandbox": name} | {key: value for key, value in asdict(now).items() if key not in ("snapshot", "text")}
