"""Methods of strings and paths, in Python's spelling and JavaScript's, applied to text that may hold marks."""

import os
import re
from collections.abc import Callable, Sequence

from remit.effects import marks
from remit.effects.scripts.values import (
    SOME_NUMBER,
    Items,
    Keywords,
    Thing,
    Value,
    Values,
    some,
    whole_number,
)


def _named(table: dict[str, Callable[..., str]]) -> dict[str, Callable[..., str]]:
    return {name: change for names, change in table.items() for name in names.split()}


_CHANGES = _named(
    {
        "lower casefold toLowerCase": str.lower,
        "upper toUpperCase": str.upper,
        "title": str.title,
        "capitalize": str.capitalize,
        "strip trim": str.strip,
        "lstrip trimStart": str.lstrip,
        "rstrip trimEnd": str.rstrip,
        "encode decode read toString as_posix text json expandtabs normalize": lambda text, *_: text,
    }
)
_REPLACING = ("replace", "replaceAll")
_OTHERS = re.compile(
    r"remove(?:pre|suf)fix|slice|substring|zfill|padStart|with_(?:suffix|name|stem)|relative_to"
    r"|r?split|(?:split|read)lines|r?partition"
)
_QUESTIONS = re.compile(r"(?:starts|ends)[wW]ith|is_?[a-zA-Z]+|count|r?find|r?index(?:Of)?|includes|exists|stat")
_PERCENT = re.compile(r"%(?:\((\w{1,64})\))?[-+#.\d]{0,12}[srdfxi]")
_BRACES = re.compile(r"\{(\w{0,64})(?:[:!][^{}]{0,24})?\}")


def join(*pieces: str) -> str:
    """Join paths, of which an absolute one replaces those before it."""
    path = os.path.join(*pieces or ["."])
    return marks.gaps(path) if pieces and marks.GAP.match(pieces[-1]) else path


def parent(path: str) -> str:
    if os.path.basename(path) in ("..", marks.BELOW):
        return f"{path}/.."
    return marks.gaps(path) or os.path.dirname(path.rstrip("/")) or ("/" if path.startswith("/") else ".")


def last_name(path: str) -> str:
    name = os.path.basename(path.rstrip("/"))
    if marks.GAP.search(name):
        return marks.PLAIN + marks.gaps(name).replace(marks.UNKNOWN, "").replace(marks.LOCAL, "")
    return name.replace(marks.BELOW, marks.PLAIN)


def _stem(path: str) -> str:
    return os.path.splitext(last_name(path))[0]


def relative(path: str, folder: str) -> str:
    prefix = folder.rstrip("/") + "/"
    if path.startswith(prefix):
        return path.removeprefix(prefix)
    return path if folder == "." and not path.startswith("/") else marks.gaps(path) or f"{marks.BELOW}/{marks.PLAIN}"


def address(reference: str, base: str) -> str:
    """Resolve a relative URL, well enough to tell its host or its file."""
    if reference.startswith("//"):
        return f"http:{reference}"
    return f"{base}/{reference}" if "://" in base else join(parent(base), reference)


def substituted(text: str, pattern: str, new: str) -> str:
    """Stand for the result of a regular expression, which is never run. A tame one only renames the last part."""
    folder, name = os.path.split(text)
    is_tame = not re.search(r"/|\.\.", new) and not name.startswith(".") and not marks.GAP.search(text + new)
    if is_tame and (not folder or pattern.endswith("$") or marks.WILDCARD.search(text)):
        return os.path.join(folder, marks.PLAIN)
    return marks.gaps(marks.derived(text) + new) or marks.UNKNOWN


def sliced(text: str, start: Value | None, stop: Value | None, step: Value | None = None) -> str:
    given = [bound for bound in (start, stop, step) if bound is not None]
    if marks.MARK.search(text):
        if marks.WILDCARD.search(text) and step is None:
            return text
    elif None not in map(whole_number, given) and whole_number(step) != 0:
        return text[whole_number(start) : whole_number(stop) : whole_number(step)]
    return marks.derived(text) or marks.UNKNOWN


class Strings:
    def __init__(self, values: Values) -> None:
        self._values = values

    def attribute(self, text: str, name: str) -> Value | None:
        match name:
            case "parent":
                return parent(text)
            case "parents":
                return Items([text := parent(text) for _ in range(8)])
            case "name":
                return last_name(text)
            case "stem":
                return _stem(text)
            case "suffix":
                return os.path.splitext(last_name(text))[1] or marks.PLAIN
            case "stdout" | "content" | "path" | "hex":
                return text
            case "length" | "returncode" | "status" | "status_code":
                return SOME_NUMBER
        return None

    def call(self, text: str, method: str, arguments: Sequence[Value], keywords: Keywords) -> Value | None:
        """Return what a method gives, or None if it is not one that is followed."""
        if method == "format":
            return self._fill(_BRACES, text, arguments, keywords)
        if method == "join" and arguments:
            return self._values.joined(self._values.elements(arguments[0]).items, text)
        if _QUESTIONS.fullmatch(method):
            return SOME_NUMBER
        # With one argument, `replace` moves a file.
        if method in _CHANGES or _OTHERS.fullmatch(method) or (method in _REPLACING and len(arguments) > 1):
            return self._values.each(lambda *given: self._call(text, method, given), *arguments[:2])
        return None

    def percent(self, template: str, arguments: Sequence[Value], keywords: Keywords) -> Value:
        return self._fill(_PERCENT, template, arguments, keywords)

    def _call(self, text: str, method: str, arguments: Sequence[Value]) -> Value:
        self._values.survey.spend(text)
        given = [self._values.text(argument) for argument in arguments[:2]]
        first = given[0] if given else ""
        if change := _CHANGES.get(method):
            # Each character at an end is looked for among those to strip.
            self._values.survey.step(len(text) * len(first) // 100_000)
            return change(text, *given[:1] if method.endswith("strip") else ())
        match method:
            case "replace" | "replaceAll":
                return self._replaced(text, arguments[0], first, given[1])
            case "removeprefix":
                return text.removeprefix(first)
            case "removesuffix":
                return text.removesuffix(first)
            case "slice" | "substring":
                return sliced(text, *[*given, None, None][:2])
            case "zfill" | "padStart":
                return marks.gaps(text) or (marks.PLAIN if text.isalnum() or text == marks.PLAIN else marks.UNKNOWN)
            case "with_suffix":
                return marks.gaps(text) or os.path.splitext(text)[0] + first
            case "with_name" | "with_stem":
                return join(parent(text), first + (os.path.splitext(text)[1] if method == "with_stem" else ""))
            case "relative_to":
                return relative(text, first)
        return self._split(text, method, arguments)

    def _replaced(self, text: str, pattern: Value, old: str, new: str) -> str:
        if isinstance(pattern, Thing) and pattern.name == "RegExp":
            return substituted(text, pattern.address, new)
        if marks.MARK.search(old) or (marks.MARK.search(text) and (".." in new or marks.GAP.search(new))):
            return substituted(text, "", new)
        self._values.survey.step(text.count(old) * (len(new) + 1) // 256)
        return text.replace(old, new)

    def _split(self, text: str, method: str, arguments: Sequence[Value]) -> Value:
        separator = arguments[0] if arguments and isinstance(arguments[0], str) and method != "splitlines" else None
        if separator and method.endswith("partition"):
            parts = list(text.partition(separator) if method == "partition" else text.rpartition(separator))
        elif method in ("splitlines", "readlines"):
            parts = self._values.lines(text)
        else:
            self._values.survey.step(len(text) // 256)
            most = whole_number(arguments[1]) if len(arguments) > 1 else None
            parts = (text.rsplit if method == "rsplit" else text.split)(separator or None, most or -1)
        self._values.survey.step(len(parts) // 16)
        # A gap may hold any number of separators, and each part of a listing is like any other.
        if marks.GAP.search(text) or (marks.WILDCARD.search(text) and separator in (None, "\n", "\0")):
            return some(*(part for line in parts for part in line.splitlines()))
        return Items(list(parts))

    def _fill(self, placeholder: re.Pattern[str], template: str, given: Sequence[Value], named: Keywords) -> Value:
        self._values.survey.step(template.count(placeholder.pattern.lstrip("\\")[0]))
        pieces: list[Value] = []
        remaining = iter(given)
        for at, piece in enumerate(placeholder.split(template)):
            if at % 2 == 0:
                pieces.append(piece)
            elif (index := whole_number(piece)) is not None:
                pieces.append(given[index] if index < len(given) else marks.UNKNOWN)
            else:
                pieces.append(named.get(piece, marks.UNKNOWN) if piece else next(remaining, marks.UNKNOWN))
        return self._values.joined(pieces)
