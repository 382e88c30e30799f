"""Before Python 3.11.5, `(?:ab)*+` keeps the part of a repeat that failed. `(?>ab)*+` is right in every version."""

import ast
import re
from pathlib import Path

import remit

PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|(?P<opens>\((?:\?>)?)|(?P<closes>\)(?:(?:[*+?]|\{[\d,]+\})\+)?)")


def repeats_a_plain_group(pattern):
    opened = []
    for piece in PIECE.finditer(pattern):
        if piece["opens"]:
            opened.append(piece["opens"])
        elif piece["closes"] and (opened.pop() if opened else "") != "(?>" and piece["closes"] != ")":
            return True
    return False


def texts(tree):
    """The pieces of an f-string are joined, and each value may be a group."""
    for node in ast.iter_child_nodes(tree):
        if isinstance(node, ast.JoinedStr):
            yield node.lineno, "".join(each.value if isinstance(each, ast.Constant) else "(x)" for each in node.values)
        elif isinstance(node, ast.Constant):
            yield node.lineno, node.value.decode("latin-1") if isinstance(node.value, bytes) else str(node.value)
        else:
            yield from texts(node)


def test_the_check_tells_the_two_apart():
    assert all(map(repeats_a_plain_group, [r"(?:ab)*+", r"(?>(a[)]){1,3}+)", r"(?:(?>a)\))?+"]))
    assert not any(map(repeats_a_plain_group, [r"(?>a(?:b|[(]))*+", r"(?:ab)+", r"\)++"]))


def test_only_an_atomic_group_is_repeated_possessively():
    paths = [each for each in Path(remit.__file__).parent.rglob("*.py") if re.search(rb"[*+?}]\+", each.read_bytes())]
    found = ((f"{path}:{line}", text) for path in paths for line, text in texts(ast.parse(path.read_bytes())))
    assert [where for where, text in found if repeats_a_plain_group(text)] == []
