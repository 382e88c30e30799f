"""`remit dsl` and `remit fmt`."""

import stat
import sys
from dataclasses import fields, is_dataclass
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from remit.agents.language.errors import SourceError
from remit.agents.language.formatter import format_source
from remit.agents.language.source import Source, parse
from remit.agents.language.tree import Node
from remit.automation.checking import can_check_times, source_problems
from remit.cli import terminal
from remit.cli.terminal import Flag, Json
from remit.core import files, limits
from remit.core.errors import RemitError, UsageError
from remit.core.text import visible

_KINDS = {
    "agents": "agent",
    "policies": "policy",
    "memories": "memory",
    "schedules": "schedule",
    "webhooks": "webhook",
    "channels": "channel",
    "types": "type",
    "functions": "function",
}
_BODIES = "Bodies are parsed and not executed: an agent runs as a conversation with a model."
_TIMES = "The times of schedules are checked only with the extra `up`."
_STDIN = "<stdin>"


def dsl(
    *,
    file: Annotated[Path | None, Parameter(name=["--file", "-f"])] = None,
    content: Annotated[str | None, Parameter(name=["--content", "-c"])] = None,
    json: Json = False,
) -> int:
    """Check a .symbi file, and show its blocks and its syntax tree.

    Parameters
    ----------
    file
        The file to read.
    content
        The text itself, in place of a file.
    """
    if (file is None) == (content is None):
        raise UsageError("Give one of --file and --content", "For example: remit dsl -f agents/helper.symbi")
    try:
        source = parse(_read(file), str(file)) if file else parse(content or "", "<content>")
    except SourceError as error:
        if not json:
            raise
        terminal.print_ascii_json({"valid": False, "error": _described(error)})
        return 1

    warnings = source_problems(source)
    notes = [_BODIES] * any(each.has_body for group in (source.agents, source.functions) for each in group)
    notes += [_TIMES] * bool(source.schedules and not can_check_times())
    blocks = {kind: _plain(getattr(source, kind)) for kind in _KINDS}
    if json:
        report = {"valid": True, "file": source.name, "metadata": source.metadata, **blocks, "notes": notes}
        terminal.print_ascii_json(report | {"warnings": list(map(_described, warnings)), "tree": _tree(source)})
        return 0
    _show(source, blocks)
    for note in notes:
        print(f"\n{note}")
    sys.stdout.flush()
    for warning in warnings:
        _complain("warning", warning)
    return 0


def _show(source: Source, blocks: dict[str, list[dict[str, Any]]]) -> None:
    lines = [f"{source.name} parses."]
    if source.metadata:
        lines += ["", "metadata", *(f"  {key}: {_spelled(value)}" for key, value in source.metadata.items())]
    for kind, group in blocks.items():
        for block in group:
            lines += ["", f"{_KINDS[kind]} {block.pop('name')} (line {block.pop('line')})"]
            lines += [f"  {key}: {_spelled(value)}" for key, value in block.items() if value not in (None, [], {})]
    lines += ["", "Syntax tree"]
    lines += [f"{'  ' * depth}{node.kind} {node.text}".rstrip() for depth, node in source.tree.walk() if depth]
    print("\n".join(map(visible, lines)))


def _spelled(value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case list():
            return f"[{', '.join(map(_spelled, value))}]"
        case dict():
            return "{" + ", ".join(f"{key}: {_spelled(each)}" for key, each in value.items()) + "}"
    return str(value)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: _plain(getattr(value, each.name)) for each in fields(value) if each.repr}
    if isinstance(value, timedelta):
        return value.total_seconds()
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _tree(source: Source) -> list[dict[str, Any]]:
    """A flat list, since many readers of JSON refuse deep nesting."""

    def row(depth: int, node: Node) -> dict[str, Any]:
        return {"depth": depth, "kind": node.kind, "text": node.text, "line": source.document.line(node.start)}

    return [row(depth, node) for depth, node in source.tree.walk()]


def fmt(
    *paths: Annotated[Path, Parameter(name="FILES")], check: Flag = False, stdin: Flag = False, json: Json = False
) -> int:
    """Format .symbi files in place.

    Parameters
    ----------
    paths
        The files.
    check
        Change nothing, and exit 2 if a file would change.
    stdin
        Format standard input, and print the result.
    """
    if stdin == bool(paths):
        raise UsageError("Give either files or --stdin", "For example: remit fmt agents/*.symbi")
    results: list[dict[str, Any]] = []
    for path in paths or [None]:
        result: dict[str, Any] = {"path": str(path or _STDIN), "changed": False, "error": None}
        results.append(result)
        try:
            result |= _format(path, check=check)
        except (RemitError, OSError) as raised:
            error = raised if isinstance(raised, RemitError) else RemitError(f"{result['path']}: {raised.strerror}")
            result["error"] = _described(error)
            if not json:
                _complain("remit", error)
        if json:
            continue
        if "text" in result:
            sys.stdout.buffer.write(result["text"].encode())
        elif result["changed"]:
            print(f"{'Would format' if check else 'Formatted'} {visible(result['path'])}")
    if json:
        terminal.print_ascii_json(results)
    if any(result["error"] for result in results):
        return 1
    return 2 if check and any(result["changed"] for result in results) else 0


def _format(path: Path | None, *, check: bool) -> dict[str, Any]:
    before = _read(path) if path else _read_stdin()
    after = format_source(before, str(path or _STDIN))
    if len(after.encode()) > limits.SOURCE_BYTES:
        raise RemitError(f"{path or _STDIN} would be over {limits.SOURCE_BYTES:,} bytes", "Split it into several.")
    if path and not check and after != before:
        # Writing to the target leaves a symbolic link as it is.
        files.write_atomically(path.resolve(), after.encode(), stat.S_IMODE(path.stat().st_mode))
    return {"changed": after != before} | ({} if path or check else {"text": after})


def _read(path: Path) -> str:
    return files.read_text(path, limits.SOURCE_BYTES, "utf-8")


def _read_stdin() -> str:
    data = sys.stdin.buffer.read(limits.SOURCE_BYTES + 1)
    if len(data) > limits.SOURCE_BYTES:
        raise RemitError(f"{_STDIN} is larger than {limits.SOURCE_BYTES:,} bytes")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise RemitError(f"{_STDIN} is not UTF-8 text", "Save it as UTF-8.") from None


def _described(error: RemitError) -> dict[str, Any]:
    place = {"line": error.line, "column": error.column} if isinstance(error, SourceError) else {}
    return {"problem": error.problem, "remedy": error.remedy} | place


def _complain(label: str, error: RemitError) -> None:
    print(f"{label}: {visible(str(error))}", *getattr(error, "excerpt", ()), sep="\n", file=sys.stderr)
