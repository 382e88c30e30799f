"""Denies the calls of the hosts, Skills and MCP servers that a team has quarantined."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from remit.authority.bundles import Quarantined
from remit.core import fields, limits
from remit.core.decisions import Decision, unjudged
from remit.core.effects import FILE_KINDS, Effect
from remit.core.home import users_home
from remit.effects.contracts import COMMAND_ROLES
from remit.effects.scene import is_within
from remit.gate.membership import Team
from remit.gate.requests import Announcement, Proposal
from remit.gate.team_judge import TEAM_RULE

_WORD = re.compile(r"""[^\s;&|()<>'"`=]+""")
_HOME = re.compile(r"^(?:~|\$HOME|\$\{HOME\})(?=/)")
_TITLES = {"host": "the host", "skill": "the Skill", "mcp-server": "the MCP server"}


def refusal(team: Team, proposal: Proposal, effects: Iterable[Effect], loaded: Iterable[str]) -> Decision | None:
    """`loaded` is the folder of each Skill that the session has loaded."""
    if not team.quarantined:
        return None
    # A proxy's agent is `mcp:` and the name of its host.
    agents = {each.removeprefix("mcp:") for each in (proposal.caller.agent, *proposal.delegates)}
    paths = [*loaded, *announced(team, proposal.skill), *_touched(effects)]
    paths += _named(proposal) if any(each.kind == "skill" for each in team.quarantined) else ()
    for each in team.quarantined:
        if (
            (each.kind == "host" and each.name in agents)
            or (each.kind == "mcp-server" and _spelled(proposal.call.tool).startswith(f"mcp__{_spelled(each.name)}__"))
            or (each.kind == "skill" and each.path.startswith("/") and any(is_within(p, each.path) for p in paths))
        ):
            reason = f"Your team has quarantined {_TITLES[each.kind]} {each.name}"
            return unjudged(f"{TEAM_RULE}quarantine", reason, "Do not try another way. Only the team can release it.")
    return None


def announced(team: Team, announcement: Announcement | None) -> list[str]:
    """Return the folder of each quarantined Skill that a host may be loading."""
    if announcement is None or announcement.name is None:
        return []
    name = announcement.name
    named = {os.path.realpath(os.path.join(root, name)) for root in announcement.roots}

    def fits(skill: Quarantined) -> bool:
        return skill.path in named or name.lower() in (skill.name.lower(), os.path.basename(skill.path).lower())

    return [each.path for each in team.quarantined if each.kind == "skill" and fits(each)]


def _touched(effects: Iterable[Effect]) -> Iterator[str]:
    for effect in effects:
        if effect.kind in FILE_KINDS:
            yield from filter(None, (effect.target, effect.resolved))


def _named(proposal: Proposal) -> Iterator[str]:
    """Yield the paths that a command names. A script that it runs is not among its effects."""
    caller, contract = proposal.caller, proposal.contracts.get(proposal.call.tool)
    names = (name for name, role in contract.arguments.items() if role in COMMAND_ROLES) if contract else ()
    texts = (field.text for name in names for field in fields.select(proposal.call.arguments, name))
    words = dict.fromkeys(word for text in texts for word in _WORD.findall(text) if "/" in word and word.isprintable())
    for word in islice(words, limits.STEERING_VALUES):
        path = _HOME.sub(lambda _: users_home(caller.environment), word[: limits.PATH_CHARS])
        yield os.path.realpath(os.path.join(caller.cwd, path))


def _spelled(name: str) -> str:
    """Hosts differ in which characters of a server's name they write as underscores."""
    return re.sub(r"[^a-z0-9]", "_", name.lower())
