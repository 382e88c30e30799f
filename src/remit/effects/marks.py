"""Marks stand in a string for text that is known only when the command runs.

They are Unicode noncharacters, so a marked value is still a plain `str`, and what is known about
it survives concatenation, pipes and being parsed again by a nested shell.
"""

import re

# Gaps may be any text at all. Each says where that text comes from.
UNKNOWN = "\ufdd0"
LOCAL = "\ufdd1"  # A file's content, or a program's output.
SECRET = "\ufdd2"
DOWNLOADED = "\ufdd3"
OBSCURED = "\ufdd4"  # Text from the command itself, decoded or rearranged.
ENVIRONMENT = "\ufdd5"  # Every variable, as `env` prints them.

# Wildcards stay inside the folder where they stand.
PLAIN = "\ufdd6"  # An unremarkable name or number, such as a date.
NAME = "\ufdd7"  # A glob's `*`.
ONE = "\ufdd8"  # A glob's `?` or `[...]`.
BELOW = "\ufdd9"  # Any number of folders.

# One of these may follow SECRET, to say which service's secret it is. Any change to the text loses it.
OWNERS = "".join(map(chr, range(0xFDDA, 0xFDEF)))

# Standard input that the agent can type into later, unseen.
OPEN_INPUT = UNKNOWN * 2

GAP = re.compile(f"[{UNKNOWN}-{ENVIRONMENT}]")
WILDCARD = re.compile(f"[{PLAIN}-{BELOW}]")
MARK = re.compile(f"[{UNKNOWN}-{OWNERS[-1]}]")

_GAPS = UNKNOWN + LOCAL + SECRET + DOWNLOADED + OBSCURED + ENVIRONMENT
_SHOWN = {**dict.fromkeys(_GAPS, "…"), **dict.fromkeys(OWNERS, ""), PLAIN: "*", NAME: "*", ONE: "?", BELOW: "**"}
_BRACKETS = re.compile(r"\[[^\]/]{1,64}+\]")
_WRITTEN = re.compile(rf"[^\s{UNKNOWN}-{OWNERS[-1]}]")
# What `which` prints. Its name was written in the command, but hides nothing.
_FOUND_PROGRAM = re.compile(rf"{UNKNOWN}/[\w.+-]++$", re.MULTILINE)


class Verbatim(str):
    """Stands for the whole content of some files. Any change gives a plain `str`, which no longer claims that."""

    paths: list[str]

    def __new__(cls, content: str, paths: list[str]) -> "Verbatim":
        text = super().__new__(cls, content)
        text.paths = paths
        return text


def show(text: str) -> str:
    # `translate` is many times slower on long text.
    for mark in () if text.isascii() else _SHOWN:
        text = text.replace(mark, _SHOWN[mark])
    return text


def from_glob(pattern: str) -> str:
    """Turn a glob's special characters into wildcards."""
    return _BRACKETS.sub(ONE, pattern).replace("**/", BELOW + "/").replace("*", NAME).replace("?", ONE)


def gaps(text: str) -> str:
    """Return each kind of gap in `text`, once."""
    return "" if text.isascii() else "".join(gap for gap in _GAPS if gap in text)


def is_local(text: str) -> bool:
    """Whether `text` carries data from this machine."""
    return LOCAL in text or SECRET in text or ENVIRONMENT in text


def derived(text: str) -> str:
    """Stand for the result of changing `text` in some way that is not followed."""
    if WILDCARD.search(text):
        return gaps(text + UNKNOWN)
    return gaps(text + OBSCURED if _WRITTEN.search(_FOUND_PROGRAM.sub("", text)) else text)


def some_lines(text: str) -> str:
    """Stand for any selection of the lines of `text`. A listing of paths stays a listing."""
    lines = (line if WILDCARD.search(line) else derived(line) for line in dict.fromkeys(text.splitlines()))
    return "".join(f"{line}\n" for line in dict.fromkeys(lines) if line)
