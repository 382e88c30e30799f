"""The built-in tools: reading, searching and changing the project's files, and running a command."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from remit.agents.run import Actor, Run
from remit.agents.settings import Builtin
from remit.agents.tools.base import Done, Ready, Tool, schema_of, texts_of
from remit.agents.tools.workplace import Workplace
from remit.core import limits
from remit.core.calls import freeze
from remit.core.errors import RemitError
from remit.core.labels import Label, Sensitivity
from remit.core.redaction import MASK
from remit.effects.contracts import Contract, Role
from remit.gate.gate import Gate
from remit.gate.reserving import Reserved
from remit.sandbox import contained
from remit.sandbox.granted import Extras
from remit.sandbox.plan import Limits, Mount, Outcome
from remit.tools.arguments import RefusedValueError
from remit.tools.containing import STOPPED

_PATH = "The file's path from the project's root"
_FOLDER = "A folder or a file. The default is the whole project"
_SHOWN_BYTES = 48 * limits.KIB
_SKIPPED = (".git", "node_modules", ".venv", "__pycache__")
# The file has its old content or its new, wherever this is cut short. It keeps its mode.
_WRITE = (
    'set -e; [ -d "${1%/*}" ] || mkdir -p -- "${1%/*}"; new="${1%/*}/.remit-new-$2"; trap \'rm -f -- "$new"\' EXIT; '
    '[ ! -e "$1" ] || cp -p -- "$1" "$new"; cat > "$new"; [ "$(($(wc -c < "$new")))" = "$3" ]; '
    'mv -f -- "$new" "$1"; trap - EXIT'
)
_SPECS: dict[Builtin, tuple[str, dict[str, Any], Role]] = {
    "read_file": ("Read a text file.", schema_of({"path": _PATH}, {"line": "The first line to give, from 1"}), "read"),
    "list_files": ("List the files in a folder, and below it.", schema_of({}, {"path": _FOLDER}), "read"),
    "search": (
        "Find the lines that match a regular expression.",
        schema_of({"query": "An extended regular expression"}, {"path": _FOLDER}),
        "read",
    ),
    "edit_file": (
        "Write a file, in place of all that it holds. Folders are made as needed.",
        schema_of({"path": _PATH, "content": "The whole of the new content"}),
        "write",
    ),
    "replace_in_file": (
        "Change one part of a file.",
        schema_of({"path": _PATH, "old_text": "Text that is there exactly once", "new_text": "What takes its place"}),
        "write",
    ),
    "shell": ("Run a shell command in the project's root.", schema_of({"command": "The command"}), "shell"),
}


class Builtins:
    def __init__(self, run: Run, actor: Actor) -> None:
        self._run, self._actor, self._place = run, actor, Workplace(run, actor)

    def tool(self, name: Builtin) -> Tool:
        description, schema, role = _SPECS[name]
        return Tool(name, description, schema, partial(self._prepare, name), runs_alone=role == "write")

    def _prepare(self, name: Builtin, given: Mapping[str, Any]) -> Ready:
        _, schema, role = _SPECS[name]
        arguments, sensitivity = texts_of(schema, given), Sensitivity.PUBLIC
        for key in (key for key in ("command", "query") if key in arguments):
            if "\0" in arguments[key] or len(arguments[key].encode()) > 100 * limits.KIB:
                raise RefusedValueError(f"`{key}`: it holds a NUL, or is longer than 100 KiB")
        if not (line := arguments.get("line", "1")).isascii() or not line.isdigit() or len(line) > 9:
            raise RefusedValueError("`line`: it is not a number")
        if role != "shell":
            arguments["path"] = path = self._located(arguments.get("path") or ".", is_written=role == "write")
            sensitivity = self._place.sensitivity_of(path)
            # Writing a whole file reads none of it.
            sensitivity = Sensitivity.PUBLIC if name == "edit_file" else sensitivity
        call = freeze(name, arguments)
        contract = Contract({"command" if role == "shell" else "path": role}, result="own" if role == "write" else None)
        if name == "replace_in_file":
            contract = Contract(contract.arguments, result="own", fixed={"{path}": "read"})
        work: Callable[..., Done] = getattr(self, f"_{name}")

        async def run(reserved: Reserved) -> Done:
            reserved.spend(call)
            self._run.take(self._actor, Label(sensitivity))
            return await self._run.runtime.in_thread(lambda gate: work(gate, **arguments))

        return Ready(call, contract, run, sensitivity=sensitivity)

    def _located(self, text: str, *, is_written: bool) -> str:
        """A path is judged by where it leads, and is spelt from the root."""
        root = self._place.root
        if not text.isprintable() or len(text.encode()) > limits.PATH_CHARS:
            raise RefusedValueError("`path`: it is too long, or has a control character")
        real = Path(os.path.realpath(root / text))
        if not real.is_relative_to(root) or text.startswith("~"):
            raise RefusedValueError("`path`: it leads outside the project")
        name = str(real.relative_to(root))
        if name in self._run.runtime.project.memory_files:
            raise RemitError(f"{name} is an agent's memory, which only `recall` and `remember` use")
        if is_written and self._place.governs(name):
            raise RemitError(f"{name} says what agents here may do, and only the user changes that")
        # To the gate, as to a shell, these would mean something else.
        return f"./{name}" if name.startswith(("~", "@")) else name

    def _read_file(self, _: Gate, path: str, line: str = "1") -> Done:
        if not (file := self._place.root / path).is_file():
            return _absent(path)
        outcome = self._place.only(
            Mount(str(file), "read"), ["tail", "-n", f"+{max(1, int(line))}", str(file)], most=_SHOWN_BYTES
        )
        if b"\0" in outcome.stdout:
            return Done(f"{path} is not text.", failed=True)
        if outcome.stopped != "output":
            return _done(outcome)
        shown = outcome.stdout[: outcome.stdout.rfind(b"\n") + 1 or None]
        following = max(1, int(line)) + max(1, shown.count(b"\n"))
        return Done(f"{shown.decode(errors='replace')}\n[There is more. Read on with line = {following}.]")

    def _list_files(self, gate: Gate, path: str) -> Done:
        pruned = [word for name in _SKIPPED for word in ("-name", name, "-prune", "-o")]
        return self._looking(gate, path, ["find", f"./{path}", *pruned, "-type", "f", "-print"], "There are no files.")

    def _search(self, gate: Gate, query: str, path: str) -> Done:
        skipped = [f"--exclude-dir={name}" for name in _SKIPPED]
        return self._looking(gate, path, ["grep", "-rnHIsE", *skipped, "-e", query, f"./{path}"], "Nothing matches.")

    def _looking(self, gate: Gate, path: str, argv: list[str], if_none: str) -> Done:
        if not (self._place.root / path).exists():
            return _absent(path)
        bounds = Limits(self._run.limits.tool_timeout_seconds, output_bytes=_SHOWN_BYTES)
        plan = self._place.whole_project(gate, Extras(limits=bounds), can_write=False)
        outcome = contained.run(gate.home, self._place.tier, plan, argv)
        lines = (
            each.removeprefix("./").removeprefix("./") for each in outcome.stdout.decode(errors="replace").split("\n")
        )
        if outcome.stdout or not (outcome.stderr or outcome.stopped):
            more = "\n[There is more. Ask for less.]" * bool(outcome.stopped)
            return Done(("\n".join(lines).strip() or if_none) + more)
        return _done(outcome)

    def _edit_file(self, _: Gate, path: str, content: str) -> Done:
        file = self._place.root / path
        if file.exists() and not file.is_file():
            return Done(f"{path} is not a file.", failed=True)
        if MASK in content and file.exists() and MASK.encode() not in self._whole(file):
            problem = (
                f"{path} was not changed: {MASK} stands for a secret that you were not shown. Use replace_in_file."
            )
            return Done(problem, failed=True)
        return self._write(path, content.encode())

    def _replace_in_file(self, _: Gate, path: str, old_text: str, new_text: str) -> Done:
        if not (file := self._place.root / path).is_file():
            return _absent(path)
        data, old, new = self._whole(file), old_text.encode(), new_text.encode()
        if b"\r\n" in data and b"\r" not in old + new:
            old, new = (each.replace(b"\n", b"\r\n") for each in (old, new))
        if not old or (count := data.count(old)) != 1:
            return Done(
                f"{path} was not changed: that text is there {count if old else 0} times, and not once.", failed=True
            )
        return self._write(path, data.replace(old, new))

    def _shell(self, gate: Gate, command: str) -> Done:
        bounds = Limits(self._run.limits.tool_timeout_seconds, output_bytes=limits.TOOL_OUTPUT_BYTES)
        plan = replace(self._place.whole_project(gate, Extras(limits=bounds)), network=self._place.network(gate))
        # The gate reads a command as bash does.
        argv = ["/bin/sh", "-c", 'exec 2>&1; command -v bash >/dev/null && exec bash -c "$1"; eval "$1"', "sh", command]
        done = _done(outcome := contained.run(gate.home, self._place.tier, plan, argv))
        return replace(done, text="\n".join([done.text or "It printed nothing.", *outcome.notes]))

    def _whole(self, file: Path) -> bytes:
        outcome = self._place.only(Mount(str(file), "read"), ["cat", str(file)])
        if outcome.status or outcome.stopped:
            raise RemitError(f"It cannot be read, or is larger than {limits.TOOL_OUTPUT_BYTES // limits.MIB} MiB")
        return outcome.stdout

    def _write(self, path: str, data: bytes) -> Done:
        file = self._place.root / path
        folder = next(each for each in file.parents if each.is_dir())
        argv = ["/bin/sh", "-c", _WRITE, "sh", str(file), os.urandom(4).hex(), str(len(data))]
        if os.path.realpath(file) != str(file):
            raise RemitError("A link has been put in its path since the call was allowed")
        done = _done(self._place.only(Mount(str(folder), "write"), argv, data))
        return done if done.failed else Done(f"Wrote {len(data):,} bytes to {path}.")


def _absent(path: str) -> Done:
    return Done(f"There is no such file: {path}", failed=True)


def _done(outcome: Outcome) -> Done:
    text = (outcome.stdout + outcome.stderr).decode(errors="replace")
    if not (outcome.status or outcome.stopped):
        return Done(text)
    problem = STOPPED[outcome.stopped] if outcome.stopped else f"It exited with status {outcome.status}"
    is_stopped = outcome.stopped is not None
    return Done(
        f"{text}\n[{problem}.]".lstrip(), failed=True, problem=problem, is_fault=is_stopped, was_cut_short=is_stopped
    )
