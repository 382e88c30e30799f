"""`remit agentpin`."""

import os
import sys
import uuid
from typing import Annotated

from cyclopts import App, Parameter
from msgspec.structs import asdict, replace

from remit.agents.identity import publishing
from remit.agents.identity.credentials import Identities, own_domain
from remit.agents.identity.formats import urn_of
from remit.agents.identity.pins import pins_of_domain
from remit.agents.identity.settings import is_domain
from remit.agents.identity.verification import read_unverified
from remit.agents.project import identity_here
from remit.cli import records, terminal
from remit.cli.terminal import Json, say
from remit.core import limits, times
from remit.core.errors import RemitError, UsageError
from remit.core.home import Home
from remit.core.text import counted
from remit.gate import upkeep
from remit.gate.changes import Revoke

app = App(name="agentpin", help="Issue and verify agents' identities.")


@app.command
def init(*, domain: str | None = None, json: Json = False) -> None:
    """Make a key if there is none, and declare this project's agents. Run it again when they change.

    Parameters
    ----------
    domain
        The domain that vouches for them, unless remit.toml already names it.
    """
    home = Home.locate()
    root, settings, agents = identity_here(home)
    domain = settings.domain if domain is None else domain.lower()
    if not is_domain(domain):
        raise UsageError("Give a domain, with no scheme or port", "Write it like `--domain example.com`.")
    with upkeep.first_use_lock(home):
        published = publishing.publish(home, root, replace(settings, domain=domain), agents)
    declared = f"Declared {counted(len(agents), 'agent')} of {domain}, with the key {published.kid}"
    upkeep.record_notice(home, "agentpin-init", domain, declared)
    if json:
        terminal.print_json(published)
        return
    say(f"{declared}.")
    say("For others to verify them, publish:")
    for file, address in published.files.items():
        say(f"  {os.path.relpath(file)} at {address}")
    if domain != settings.domain:
        say("To turn AgentPin on, put this in remit.toml and run `remit trust`:")
        say("  [agentpin]")
        say(f'  domain = "{domain}"')


@app.command
def issue(agent: str, /, *, audience: str | None = None, expires: str = "1h", json: Json = False) -> None:
    """Print a credential for one of this project's agents.

    Parameters
    ----------
    agent
        Its name.
    audience
        Whom the credential is for.
    expires
        How long it lasts, up to 24h.
    """
    home, seconds = Home.locate(), int(times.parse_duration(expires).total_seconds())
    root, settings, agents = identity_here(home)
    if agent not in agents:
        raise RemitError(f"This project has no agent named {agent}", f"It has: {', '.join(agents) or 'none'}.")
    identities = Identities(home, root, settings)
    credential = identities.credential(agent, agents[agent], audience, seconds=seconds)
    # Better to learn here than from the other party that the agent is undeclared or revoked.
    identities.verify(credential)
    claims = read_unverified(credential)[1]
    upkeep.record_notice(home, "agentpin-issue", claims.jti, f"Issued a credential to {claims.sub}, for {expires}")
    fields = {"credential": credential, "id": claims.jti, "urn": claims.sub, "expires": claims.exp}
    terminal.print_json(fields) if json else print(credential)


@app.command
def verify(
    token: Annotated[str, Parameter(allow_leading_hyphen=True)], /, *, audience: str | None = None, json: Json = False
) -> int:
    """Check a credential, and say whom it names. The exit status is 1 if it is not valid.

    Parameters
    ----------
    token
        The credential, or - to read it from standard input.
    audience
        Refuse one that is meant for someone else.
    """
    home = Home.locate()
    root, settings, _ = identity_here(home)
    if token == "-":
        token = sys.stdin.buffer.read(limits.AGENTPIN_BYTES + 2).decode(errors="replace")
    try:
        identity = Identities(home, root, settings).verify(token.strip(), audience)
    except RemitError as error:
        if not json:
            raise
        terminal.print_ascii_json({"valid": False, "problem": error.problem, "remedy": error.remedy})
        return 1
    if json:
        terminal.print_ascii_json({"valid": True} | asdict(identity))
    else:
        say(f"Valid: {identity.urn}, with {', '.join(identity.capabilities) or 'no capabilities'}.")
    return 0


@app.command
def revoke(
    kind: publishing.Kind, name: str, /, *, reason: publishing.Reason = "privilege_withdrawn", json: Json = False
) -> None:
    """Add a credential, an agent or a key to this domain's revocation list.

    Parameters
    ----------
    kind
        What to revoke.
    name
        A credential or its id, an agent's name, or a key's id.
    reason
        Why, for those who read the list.
    """
    home = Home.locate()
    root, settings, _ = identity_here(home)
    domain = own_domain(settings)
    if kind == "credential":
        name = _credential_id(name.strip(), domain)
    elif kind == "agent":
        name = urn_of(domain, name.removeprefix(urn_of(domain, "")))
    with upkeep.first_use_lock(home):
        file = publishing.revoke(home, root, settings, kind, name, reason)
    upkeep.record_notice(home, "agentpin-revoke", domain, f"Revoked the {kind} {name}: {reason}")
    if json:
        terminal.print_json({"kind": kind, "id": name, "reason": reason, "file": str(file)})
    else:
        say(f"Revoked the {kind} {name}. Publish {os.path.relpath(file)} again, so that others refuse it too.")


@app.command
def unpin(domain: str, /, *, json: Json = False) -> None:
    """Forget a domain's key, so that the next one that verifies is pinned.

    Parameters
    ----------
    domain
        The domain whose key has changed.
    """
    if not (standing := pins_of_domain(records.authority(), domain.lower())):
        raise RemitError(f"No key is pinned for {domain}")
    revoked = [record for each in standing for record in records.sign(Revoke(each.id))]
    terminal.print_json(revoked) if json else say(f"Unpinned {domain}. Its next key that verifies will be pinned.")


def _credential_id(given: str, domain: str) -> str:
    try:
        return str(uuid.UUID(given))
    except ValueError:
        claims = read_unverified(given)[1]
    if claims.iss != domain:
        raise RemitError(f"That credential is from {claims.iss!r}, and only its issuer can revoke it")
    return claims.jti
