"""One run of a program, with the ways in which it can have an effect."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from remit.core import limits
from remit.core.effects import Risk
from remit.effects import marks
from remit.effects.survey import Survey, TooComplexError

_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0")


@dataclass(slots=True)
class Command:
    """Methods that stand for reading or running something return what would be read or printed, with marks."""

    argv: list[str]
    cwd: str
    stdin: str | None
    variables: Mapping[str, tuple[str, ...]]
    survey: Survey
    run_shell: Callable[["Command", str, list[str]], str]
    run_program: Callable[["Command"], str]

    @property
    def name(self) -> str:
        return self.argv[0].rpartition("/")[2].lower()

    @property
    def arguments(self) -> list[str]:
        return self.argv[1:]

    def path(self, word: str) -> str:
        return self.survey.absolute(word, self.cwd)

    def within(self, folder: str) -> "Command":
        return replace(self, cwd=self.path(folder))

    def read(self, word: str, *, tree: bool = False) -> str:
        if word in _STANDARD_INPUT:
            return self.survey.spend(self.stdin or "")
        return self.survey.read(word, self.cwd, tree=tree)

    def write(self, word: str, content: str = "", *, tree: bool = False) -> None:
        if word != "-":
            self.survey.write(word, self.cwd, content, tree=tree)

    def delete(self, word: str) -> None:
        self.survey.delete(word, self.cwd)

    def flag(self, risk: Risk) -> None:
        """Note that running this very command has a risk."""
        # `sh` alone says nothing about what was downloaded, so the whole pipeline is named.
        is_piped = risk is Risk.DOWNLOADED_CODE or marks.GAP.search("".join(self.argv))
        words = (marks.show(word) if marks.MARK.search(word) else shlex.quote(word) for word in self.argv)
        self.survey.run(self.survey.source if is_piped and self.survey.source else " ".join(words), risk)

    def note_open_input(self) -> None:
        """Call this for a program that was given nothing to do, and so takes its orders from standard input."""
        if self.stdin == marks.OPEN_INPUT:
            self.survey.unknown("it waits for input, which this host does not show to remit")

    def shell(self, code: str, arguments: list[str] | None = None) -> str:
        return self.run_shell(self, code, arguments or [])

    def run(self, argv: list[str]) -> str:
        if not argv:
            return ""
        self.survey.step(1 + len(argv) // 16 + len(self.variables) // 256)
        self.survey.depth += 1
        if self.survey.depth > 3 * limits.SHELL_DEPTH:
            raise TooComplexError
        try:
            return self.run_program(replace(self, argv=argv))
        finally:
            self.survey.depth -= 1

    def script(self, word: str, *, reads: bool = False) -> list[str]:
        """Note that a file is run, and return the code that this call put in it. Other files are not looked into."""
        if word in _STANDARD_INPUT:
            paths = self.stdin.paths if isinstance(self.stdin, marks.Verbatim) else []
            if paths and not any(path.startswith(("/dev/", "/proc/")) for path in paths):
                codes = [code for path in paths for code in self.script(path)]
                for code in codes:
                    self.survey.script_names.pop(code, None)
                return codes
            self.note_open_input()
            return [self.stdin] if self.stdin and self.stdin != marks.OPEN_INPUT else []
        path = self.path(word)
        if reads:
            self.read(word)
        # Whoever runs the hook can forge a host's events, such as a prompt.
        if os.path.basename(path) in ("remit_hook.py", "remit-hook"):
            self.flag(Risk.TAMPER)
        if marks.DOWNLOADED in path or self.survey.is_downloaded(path):
            self.flag(Risk.DOWNLOADED_CODE)
            return []
        if marks.OBSCURED in path or marks.GAP.search(os.path.basename(path)):
            self.survey.unknown("the program to run is worked out as the command runs")
        # A copy of one of the project's files is as opaque as the original.
        texts = [text for text in self.survey.written(path) if text.strip() != marks.LOCAL or path.startswith("/dev/")]
        self.survey.script_names.update(dict.fromkeys(texts, word))
        return texts

    def inputs(self) -> list[str]:
        """Return what may come on standard input, with the text that this call put in any file that it comes from."""
        paths = self.stdin.paths if isinstance(self.stdin, marks.Verbatim) else []
        return [self.stdin or "", *(text for path in paths for text in self.survey.written(path))]
