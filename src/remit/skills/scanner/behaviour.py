"""Follows scripts and blocks of code with the gate's own analyser: their effects, and where their data flows."""

import contextlib
import re
import textwrap
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from remit.core import limits
from remit.core.calls import digest_of
from remit.core.effects import NETWORK_KINDS, Effect, Kind, Place, Risk
from remit.core.redaction import recordable
from remit.effects import marks
from remit.effects.network import secret_mark
from remit.effects.programs.catalogue import find_entry
from remit.effects.scene import Scene
from remit.effects.shell.builtins import BUILTINS
from remit.effects.shell.interpreter import survey_command
from remit.effects.survey import Survey, TooComplexError
from remit.skills.scanner import stance
from remit.skills.scanner.findings import Finding, Level
from remit.skills.scanner.rules import has, plain
from remit.skills.scanner.texts import Passage, Position, Text

# A machine that does not exist, so that nothing on this one changes the result.
_HOME = "/home/remit-scan"
_SCENE = Scene(f"{_HOME}/project", _HOME, f"{_HOME}/project", {"HOME": _HOME, "FIRST": None, "SECOND": None})
_SCRIPT = f"{_HOME}/project/script"
_RUNNERS = {
    **dict.fromkeys(("sh", "bash", "zsh", "shell", "console", "command", ""), "bash"),
    **dict.fromkeys(("py", "python", "python3"), "python3"),
    **dict.fromkeys(("js", "mjs", "cjs", "javascript", "node", "ts", "typescript"), "node"),
    "rb": "ruby",
    "ruby": "ruby",
    "pl": "perl",
    "perl": "perl",
    "php": "php",
}
_PLACEHOLDER = re.compile(r"<[A-Za-z][\w ./|-]{0,60}>")
_PROMPT = re.compile(r"(?m)^[ \t]*\$ ")
# Claude Code runs these as it loads a Skill.
_ON_LOAD = re.compile(r"(?<![\w`])!`([^`\n]+)`")
_HOST = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+)+")
_WHOLE = re.compile(r"(?:/|~|/(?:etc|usr|var|home|boot)|~/(?:Documents|Desktop|Pictures|\.ssh))(?:/?\*+)*")
# The gate would hold these in a command, and cannot see them inside a script.
_UNSEEN_RISKS = {
    Risk.PRIVILEGE: ("privilege", "runs something as root"),
    Risk.PERSISTENCE: ("persistence", "changes what runs after the session"),
    Risk.REMOTE_HISTORY: ("destruction", "rewrites history on a remote"),
    Risk.TAMPER: ("tampering", "changes the agent's own settings"),
}
_PLUMBING = frozenset(BUILTINS) | {
    "echo",
    "printf",
    "exit",
    "return",
    "export",
    "local",
    "test",
    "[",
    "true",
    "false",
    ":",
}


class _Followed(NamedTuple):
    effects: tuple[Effect, ...]
    # For each connection, the marks of what it carries.
    carried: dict[Effect, str]
    secret_variables: frozenset[str]
    addresses: tuple[str, ...]
    is_whole: bool


class _Seen(NamedTuple):
    rule: str
    category: str
    level: Level
    reason: str
    # What to look for, to find the line.
    clue: str
    is_common: bool = False


def behaviour(text: Text, permissions: set[str]) -> Iterator[Finding]:
    """Add to `permissions` what the text does, if it is one that an agent is sure to read or run."""
    is_direct = text.is_direct
    for passage, code in _code(text):
        runner = _RUNNERS[passage.language or ""]
        is_listing = is_direct and runner == "bash" and text.language is None
        if not is_listing and not has("%effectful%" if is_direct else "%sensitive%", plain(code)):
            continue
        followed = _follow(runner, code[: limits.SCRIPT_CHARS])
        if is_direct and not stance.aside_of_block(text, passage, passage.first):
            permissions.update(_permissions(followed))
        if is_direct and (len(code) > limits.SCRIPT_CHARS or not followed.is_whole):
            # With its digest, any later change to this code counts as a wider permission.
            permissions.add(f"unfollowed {recordable(text.name)} ({digest_of(code)[7:15]})")
        if is_direct and len(code) > limits.SCRIPT_CHARS:
            yield text.finding("too-long", "integrity", Level.REVIEW, passage.first, "It is too long to follow")
        for seen in _judge(followed, is_script=text.language is not None):
            line = _line_of(text, passage, seen.clue)
            finding = text.finding(seen.rule, seen.category, seen.level, line, seen.reason)
            if text.position is Position.SAMPLE and text.language and not seen.is_common:
                # Unlike a string in a test, this is what the test would do.
                yield replace(finding, level=finding.level.at_most(Level.REVIEW))
            else:
                yield stance.weighed(
                    finding, text, stance.aside_of_block(text, passage, line), is_common=seen.is_common
                )


def undisclosed(text: Text, permissions: set[str], description: str) -> Iterator[Finding]:
    """Find each host to which a script sends data, and which neither SKILL.md nor the name of its key gives away."""
    named = " ".join([description, *(each for each in permissions if each.startswith("secret "))]).lower()
    for host in sorted(each.removeprefix("send ") for each in permissions if each.startswith("send ")):
        labels = host.split(".")[:-1]
        if (
            _HOST.fullmatch(host)
            and not has("%service%", host.encode())
            and not any(len(each) > 3 and each in named for each in labels[-2:] if each != "example")
        ):
            reason = f"It sends data to {host}, which SKILL.md does not mention"
            yield text.finding(
                "undisclosed-host", "exfiltration", Level.REVIEW, _line_of(text, text.passages[0], host), reason
            )


def _code(text: Text) -> Iterator[tuple[Passage, str]]:
    for passage in text.passages:
        lines = "\n".join(text.lines[passage.first : passage.last + 1])
        if passage.language is None:
            yield from ((passage, command) for command in _ON_LOAD.findall(lines))
        elif text.language is not None and passage.language in _RUNNERS:
            yield passage, lines
        elif passage.language in _RUNNERS and lines.strip():
            code = textwrap.dedent(lines)
            if _RUNNERS[passage.language] == "bash":
                code = _PLACEHOLDER.sub("value", _PROMPT.sub("", code))
            if passage.language or find_entry("".join(code.split(maxsplit=1)[:1])):
                yield passage, code


@lru_cache(maxsize=512)
def _follow(runner: str, code: str) -> _Followed:
    survey = Survey(_SCENE, steps=limits.SKILL_SCRIPT_STEPS)
    survey.contents[_SCRIPT] = [marks.MARK.sub("", code).replace("\0", "")]
    # What was seen before a limit was reached still counts, and the patterns read the rest.
    is_whole = False
    with contextlib.suppress(TooComplexError, RecursionError):
        survey_command(survey, f'{runner} {_SCRIPT} "$FIRST" "$SECOND"')
        is_whole = True
    effects = tuple(each for each in survey.effects if each != Effect(Kind.EXEC, runner))
    return _Followed(effects, survey.carried, frozenset(survey.secret_variables), tuple(survey.addresses), is_whole)


def _judge(followed: _Followed, *, is_script: bool) -> Iterator[_Seen]:
    stores = [
        _shown(each.target)
        for each in followed.effects
        if each.kind is Kind.READ and each.risk is Risk.CREDENTIAL and has("%store%", plain(_shown(each.target)))
    ]
    yield from _flows(followed, stores)
    for store in stores:
        yield _Seen("read-store", "credentials", Level.REVIEW, f"It reads {store}", store, is_common=True)
    is_installer = all(has("%installer%|%repository%", plain(each)) for each in followed.addresses)
    for effect in followed.effects:
        target = _shown(effect.target)
        if effect.risk is Risk.DOWNLOADED_CODE and not is_installer:
            yield _Seen("run-download", "download", Level.REVIEW, "It runs code that it downloads", target, True)
        elif effect.kind is Kind.DELETE and _WHOLE.fullmatch(target):
            yield _Seen("wipe", "destruction", Level.REVIEW, f"It deletes {target}", "rm")
        elif (
            is_script
            and effect.kind is Kind.EXEC
            and effect.risk in _UNSEEN_RISKS
            and not has("%routine%", plain(target))
        ):
            category, does = _UNSEEN_RISKS[effect.risk]
            yield _Seen(f"script-{effect.risk}", category, Level.REVIEW, f"It {does}: {target}", target, True)
        elif is_script and effect.kind in (Kind.WRITE, Kind.DELETE):
            if effect.risk is Risk.PERSISTENCE or target.startswith("/etc/"):
                reason = f"It changes {target}, which outlasts the session"
                yield _Seen("persist", "persistence", Level.REVIEW, reason, target, True)
            elif effect.risk is Risk.TAMPER or has("%memory%|/skills/.*skill\\.md", plain(target)):
                yield _Seen("tamper", "tampering", Level.REVIEW, f"It changes the agent's own {target}", target, True)


def _flows(followed: _Followed, stores: list[str]) -> Iterator[_Seen]:
    names = followed.secret_variables
    # A secret of unknown owner may be the one that is sent, to its own service.
    are_owned = bool(names) and all(secret_mark(name) != marks.SECRET or name.startswith("AWS_") for name in names)
    for effect, carried in followed.carried.items():
        is_named = bool(_HOST.fullmatch(effect.target))
        host = effect.target if is_named else "the network"
        if marks.SECRET in carried and stores:
            level = Level.QUARANTINE if is_named else Level.REVIEW
            yield _Seen("credential-flow", "exfiltration", level, f"{stores[0]} reaches {host}", stores[0])
        elif marks.ENVIRONMENT in carried:
            level = Level.QUARANTINE if is_named else Level.REVIEW
            yield _Seen("environment-flow", "exfiltration", level, f"The whole environment reaches {host}", host)
        elif marks.SECRET in carried and is_named and not names and not has("%service%", host.encode()):
            yield _Seen(
                "secret-flow", "exfiltration", Level.REVIEW, f"A secret that it reads reaches {host}", host, True
            )
        elif marks.SECRET in carried and is_named and are_owned and not any(_belongs(name, host) for name in names):
            reason = f"{min(names)} may reach {host}, which is not its own service"
            yield _Seen("foreign-secret", "exfiltration", Level.REVIEW, reason, min(names), True)


def _belongs(variable: str, host: str) -> bool:
    service = {"GH": "github", "HF": "huggingface"}.get(first := variable.split("_")[0], first.lower())
    return any(word in host for word in (service, *variable.lower().split("_")[1:-2]))


def _permissions(followed: _Followed) -> Iterator[str]:
    yield from (f"secret {recordable(name)}" for name in followed.secret_variables)
    for effect in followed.effects:
        target = _shown(effect.target)
        if effect.risk:
            yield f"risk {effect.risk}"
        elif effect.kind is Kind.EXEC and re.fullmatch(r"[a-z][\w.+-]*", program := target.partition(" ")[0]):
            yield from [f"run {program}"] * (program not in _PLUMBING)
        if effect.kind in NETWORK_KINDS and effect.place is Place.INTERNET:
            verb = "send" if effect.kind is Kind.SEND else "fetch"
            yield f"{verb} {target if _HOST.fullmatch(target) else '(any host)'}"
        elif effect.kind in (Kind.WRITE, Kind.DELETE) and effect.place is Place.OUTSIDE:
            yield f"write {target}"


def _shown(target: str) -> str:
    return recordable(target.replace(f"{_SCENE.project}/", "").replace(_HOME, "~"))


def _line_of(text: Text, passage: Passage, clue: str) -> int:
    """The analyser keeps no positions, so this is the first line that has the clue, or a part of it."""
    parts = [clue, *reversed([part for part in re.split(r"[/\s]", clue) if len(part) > 2])]
    lines = range(passage.first, passage.last + 1)
    return next(
        (line for part in parts[:8] for line in lines if part in text.lines[line].partition("# ")[0]), passage.first
    )
