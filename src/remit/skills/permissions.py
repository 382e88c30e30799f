"""What a Skill may do, as short statements such as `send api.example.com`, and the Grant that they make."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from remit.authority.terms import profile_text

# Each statement begins with one of these. They are in the order in which they are shown.
VERBS = {
    "risk": "Risks",
    "hook": "Adds hooks for",
    "tool": "Needs no prompt for",
    "secret": "Uses the secrets",
    "send": "Sends data to",
    "write": "Changes, outside the project,",
    "fetch": "Fetches from",
    "run": "Runs",
    "unfollowed": "Has code too long to follow in",
}
_TARGETED = {"send": ["network.send"], "write": ["file.write", "file.delete"]}
_SETTINGS = ("\n# Once a session has read", "\n# Put your own rules")


class Difference(NamedTuple):
    wider: list[str]
    narrower: list[str]


def grouped(permissions: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {verb: [] for verb in VERBS}
    for verb, _, what in (each.partition(" ") for each in sorted(permissions)):
        found.setdefault(verb, []).append(what)
    return {verb: things for verb, things in found.items() if things}


def difference(before: Iterable[str], after: Iterable[str]) -> Difference:
    old, new = set(before), set(after)
    return Difference(sorted(new - old), sorted(old - new))


def draft_grant(permissions: Iterable[str]) -> str:
    """No host says when a Skill is done, so ordinary work stays allowed for the rest of the session."""
    coding, wanted = profile_text("coding"), grouped(permissions)
    parts = [
        "# A remit Grant, drafted from a scan of a Skill. It only narrows: the agent's own Grant must agree too.",
        'format = 1\ndefault = "hold"',
        coding[coding.index(_SETTINGS[0]) : coding.index(_SETTINGS[1])].strip(),
        _rule(
            "skill-ordinary",
            "allow",
            effects=[
                "file.read",
                "process.exec",
                "network.request",
                "tool.use",
                "data.read",
                "data.write",
                "message.send",
            ],
        ),
        _rule(
            "skill-nearby",
            "allow",
            effects=["file.write", "file.delete", "network.send"],
            places=["project", "scratch", "host", "loopback", "remote"],
        ),
    ]
    for verb, effects in _TARGETED.items():
        # A target that is worked out as the Skill runs is not one that a person can agree to now.
        if targets := [each for each in wanted.get(verb, ()) if _is_exact(each)]:
            parts.append(_rule(f"skill-{verb}", "allow", effects=effects, targets=targets))
    remedy = "Keep to what the Skill is for, or ask the user."
    parts.append(
        _rule(
            "skill-undeclared", "hold", reason="A Skill that this session uses has no permission for it", instead=remedy
        )
    )
    return "\n\n".join(parts) + "\n"


def _is_exact(target: str) -> bool:
    return target.isprintable() and not any(each in target for each in "*?[… ")


def _rule(name: str, verdict: str, **keys: str | list[str]) -> str:
    fields = {"id": name, "verdict": verdict} | keys
    return "\n".join(
        ["[[rule]]", *(f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in fields.items())]
    )
