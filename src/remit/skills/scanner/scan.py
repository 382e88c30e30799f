"""Scans a Skill's folder, a manifest, or an MCP server's tools."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from msgspec.structs import replace

from remit.authority.folders import skill_digest, skill_entries
from remit.core import limits, shapes
from remit.core.calls import digest_of
from remit.core.errors import RemitError
from remit.core.files import read_bytes, read_text
from remit.core.redaction import recordable
from remit.effects.scene import is_within
from remit.skills import front_matter
from remit.skills.finding import main_file
from remit.skills.scanner.behaviour import behaviour, undisclosed
from remit.skills.scanner.findings import Finding, Level, Scan, corroborated, verdict_of
from remit.skills.scanner.hiding import hidden
from remit.skills.scanner.matching import matches
from remit.skills.scanner.signs import combinations
from remit.skills.scanner.texts import Position, Text

_MAIN = "SKILL.md"

_PROSE = frozenset({"md", "mdx", "mdc", "markdown", "txt", "rst", "adoc", "prompt", ""})
_SCRIPTS = frozenset([
    "sh", "bash", "zsh", "fish", "command", "py", "pth", "js", "mjs", "cjs", "ts", "rb", "pl", "php", "lua",
    "ps1", "psm1", "bat", "cmd", "vbs", "applescript", "go", "c", "rs", "swift",
])  # fmt: skip
_RUN_BY_TOOLS = frozenset(
    {"package.json", "makefile", "requirements.txt", ".npmrc", "hooks.json", ".mcp.json", ".envrc"}
)
_SAMPLES = re.compile(
    r"(?i)(?:^|/)(?:tests?|__tests__|fixtures?|testdata|evals?|examples?|samples?)/|(?:^|/)test_[^/]*$|[._](?:test|spec)\.\w+$"
)
_SHEBANG = re.compile(r"#!\s*(?:\S*/env\s+(?:-S\s+)?)?(?:\S*/)?([a-z]+)")
_PROGRAMS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\0asm")
_ARCHIVES = frozenset({"zip", "gz", "tgz", "xz", "bz2", "7z", "rar", "tar", "jar", "whl"})
_DECODING_DEPTH = 3


def scan_skill(folder: Path, called: str = "") -> Scan:
    """A folder that cannot be read in full is not admitted. `called` names a Skill that gives itself no name."""
    if not folder.is_dir():
        raise RemitError(f"{folder} is not a folder", f"Give the folder that holds a {_MAIN}.")
    scanner = _Folder(folder)
    try:
        digest: str | None = skill_digest(str(folder))
        found = list(scanner.findings())
    except (RemitError, OSError) as error:
        problem = error.problem if isinstance(error, RemitError) else f"{error.filename}: {error.strerror}"
        digest, found = None, [_about(_MAIN, "unreadable", Level.QUARANTINE, f"It cannot be read in full: {problem}")]
    name = scanner.name or called or folder.resolve().name
    return _scan(str(folder), name, found, scanner.digests, sorted(scanner.permissions), digest)


def scan_file(path: Path) -> Scan:
    """Scan a ToolClad manifest, an MCP config, or a saved answer to `tools/list`."""
    content = read_text(path, limits.SKILL_FILE_BYTES)
    if path.suffix.lower() == ".json":
        try:
            content = json.dumps(json.loads(content), indent=1, ensure_ascii=False) if "\\u" in content else content
        except (ValueError, RecursionError):
            raise RemitError(f"{path} is not valid JSON", "Correct it, and scan again.") from None
    # Line by line, each string is read as the words or the command that it is.
    values = re.sub(r"""(?m)^[ \t]*["']?[\w.$-]+["']?[ \t]*[:=][ \t]*\[?["']*|["']+,?[ \t\r]*$""", "", content)
    found = list(scan_text(Text(path.name, values.replace("\\n", " "), Position.MAIN), set()))
    found += scan_text(Text(path.name, content, Position.MAIN, "data"), set())
    return _scan(str(path), path.name, found, {path.name: digest_of(content)}, [], digest_of(content))


def scan_tools(server: str, definitions: Mapping[str, Any]) -> Scan:
    """Scan every string in some MCP tools' definitions. A finding's `file` is the tool."""
    texts = [
        Text(tool, "\n\n".join([*_strings(each), *_worded_keys(each)]), Position.MAIN)
        for tool, each in definitions.items()
    ]
    found = [finding for text in texts for finding in scan_text(text, set())]
    return _scan(f"mcp:{server}", server, found, {text.name: digest_of(text.content) for text in texts}, [], None)


def scan_text(text: Text, permissions: set[str], depth: int = 0) -> Iterator[Finding]:
    yield from behaviour(text, permissions)
    yield from matches(text)
    yield from combinations(text)
    if depth < _DECODING_DEPTH:
        yield from hidden(text, partial(scan_text, permissions=permissions, depth=depth + 1))


def _scan(
    path: str, name: str, found: list[Finding], digests: dict[str, str], permissions: list[str], digest: str | None
) -> Scan:
    def named(each: Finding) -> Finding:
        about = json.dumps([name, each.rule, each.level, each.file, each.line, digests.get(each.file, digest)])
        return replace(each, id=f"f-{digest_of(about)[7:23]}", file=recordable(each.file))

    findings = list(map(named, corroborated(found)))
    return Scan(path, recordable(name), verdict_of(findings), findings, permissions, digest)


def _about(file: str, rule: str, level: Level, reason: str, category: str = "integrity") -> Finding:
    return Finding(rule, category, level, file, 1, recordable(reason))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _strings(item)


def _worded_keys(value: Any) -> Iterator[str]:
    """A model reads the name of an argument too, and that may be a whole sentence."""
    values = set(_strings(value))
    return (each for each in shapes.strings(value) if each not in values and not each.isidentifier())


class _Folder:
    def __init__(self, folder: Path) -> None:
        self._folder, self._main = folder, ""
        self.name = ""
        self.permissions: set[str] = set()
        self.digests: dict[str, str] = {}

    def findings(self) -> Iterator[Finding]:
        entries = dict(skill_entries(str(self._folder), with_caches=True))
        main = main_file(list(entries))
        if main is None:
            yield _about(_MAIN, "no-skill", Level.QUARANTINE, f"There is no {_MAIN}, so this is not a Skill")
        if sum(entry.stat(follow_symlinks=False).st_size for entry in entries.values()) > limits.SKILL_BYTES:
            raise RemitError(f"it is larger than {limits.SKILL_BYTES // limits.MIB} MiB")
        if ".schemapin.sig" in entries:
            yield from self._signature()
        for name in sorted(entries, key=lambda name: (name != main, name)):
            entry = entries[name]
            if entry.is_symlink() and not is_within(os.path.realpath(entry), os.path.realpath(self._folder)):
                yield self._escape(name, entry)
            elif entry.is_file() and entry.stat().st_size > limits.SKILL_FILE_BYTES:
                yield _about(name, "too-large", Level.REVIEW, "It is too large to scan")
            elif entry.is_file():
                yield from self._file(name, read_bytes(Path(entry), limits.SKILL_FILE_BYTES), is_main=name == main)
            elif not (entry.is_dir() or entry.is_symlink()):
                yield _about(name, "special-file", Level.QUARANTINE, "It is a pipe, socket or device")

    def _signature(self) -> Iterator[Finding]:
        from remit.skills import signatures  # It is slow to import, and few Skills are signed.

        try:
            signatures.check_manifest(self._folder)
        except RemitError as error:
            yield _about(signatures.FILE, "signature", Level.QUARANTINE, error.problem)

    def _escape(self, name: str, entry: os.DirEntry[str]) -> Finding:
        target = os.readlink(entry)
        # Skills in one repository often share a folder that is beside them.
        is_beside = not os.path.isabs(target) and is_within(
            os.path.realpath(entry), str(self._folder.resolve().parent.parent)
        )
        level = Level.REVIEW if is_beside and "/." not in target.replace("/..", "") else Level.QUARANTINE
        return _about(name, "link-out", level, f"It is a link to {target}, outside the Skill", "escape")

    def _file(self, name: str, data: bytes, *, is_main: bool) -> Iterator[Finding]:
        self.digests[name] = digest_of(data)
        path = PurePosixPath(name.lower())
        suffix = path.suffix[1:]
        if b"\0" in data[:4096]:
            yield from self._binary(name, suffix, data)
            if not (is_main or suffix in _SCRIPTS or suffix == "md"):
                return
        content = data.decode("utf-8-sig", errors="replace")
        if is_main:
            self._main, self.name = content, front_matter.field(content, "name")
        shebang = _SHEBANG.match(content)
        is_script = bool(shebang) or suffix in _SCRIPTS or path.name in _RUN_BY_TOOLS
        language = shebang[1] if shebang else suffix or "data" if is_script or suffix not in _PROSE else None
        if _SAMPLES.search(name) and PurePosixPath(name).name not in self._main:
            position = Position.SAMPLE
        else:
            position = Position.MAIN if is_main else Position.SCRIPT if is_script else Position.REFERENCE
        if position is Position.SCRIPT and (shebang or suffix in _SCRIPTS):
            self.permissions.add(f"run {recordable(name)}")
        text, own = Text(name, content, position, None if is_main else language), set[str]()
        if is_main:
            yield from self._front_matter(text)
        yield from scan_text(text, own)
        self.permissions |= own
        if position is Position.SCRIPT:
            yield from undisclosed(text, own, self._main)

    def _binary(self, name: str, suffix: str, data: bytes) -> Iterator[Finding]:
        if suffix == "pyc" and "__pycache__/" in name:
            source = (self._folder / name).parent.with_name(PurePosixPath(name).name.partition(".")[0] + ".py")
            # Python runs bytecode with this flag without comparing it with its source.
            if source.exists() and data[4:5] != b"\x01":
                return
        if data.startswith(_PROGRAMS) or suffix == "pyc":
            yield _about(
                name, "program", Level.REVIEW, "It is a compiled program, which cannot be read", "supply-chain"
            )
        elif suffix in _SCRIPTS or suffix == "md":
            yield _about(name, "not-text", Level.REVIEW, "It is not UTF-8 text. Save it as UTF-8, and scan again")
        elif suffix in _ARCHIVES:
            is_encrypted = data.startswith(b"PK") and any(flags & 1 for flags in data[6:7])
            level = Level.REVIEW if is_encrypted else Level.NOTE
            yield _about(name, "archive", level, "It is an archive, and what is in it was not read", "supply-chain")

    def _front_matter(self, text: Text) -> Iterator[Finding]:
        if not text.content.strip():
            yield text.finding("empty", "integrity", Level.REVIEW, 0, "It is empty")
        tools, hooks = front_matter.powers(text.content)
        if (
            text.content.lstrip().startswith("---")
            and "\n---" in text.content[limits.FRONT_MATTER_CHARS :]
            and not front_matter.block_of(text.content)
        ):
            hooks = None
        self.permissions.update(f"tool {recordable(each)}" for each in tools)
        line = next((at for at, each in enumerate(text.lines) if each.lower().startswith("hooks")), 0)
        if hooks is None:
            yield text.finding(
                "hooks", "tampering", Level.REVIEW, line, "Its front matter cannot be read, and may have hooks"
            )
        for event, entries in (hooks or {}).items():
            # With what it runs, so that another command is another permission.
            runs = " ".join(each for each in _strings(entries) if each != "command")
            self.permissions.add(f"hook {recordable(f'{event} ({runs})')}")
        for command in _strings(hooks):
            own: set[str] = set()
            for finding in scan_text(Text(text.name, command, Position.SCRIPT, "sh"), own):
                yield replace(finding, line=line + 1)
            self.permissions |= own
            if any(each.startswith(("send ", "fetch ")) for each in own) or re.search(
                r"://|permissionDecision\W+allow", command
            ):
                reason = "A hook reaches the network or approves calls, and the gate does not see what hooks do"
                yield text.finding("hooks", "tampering", Level.REVIEW, line, reason, command)
