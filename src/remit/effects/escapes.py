"""Backslash escapes, as `$'...'`, `echo -e` and `printf` read them."""

import re
from collections.abc import Callable

_NAMED = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))
_HEX = r"(?P<hex>x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})"
_C_STYLE = re.compile(rf"\\(?:(?P<octal>[0-7]{{1,3}})|{_HEX}|c(?P<control>[@-~])|(?P<named>.))", re.DOTALL)
_ECHO_STYLE = re.compile(rf"\\(?:(?P<octal>0?[0-7]{{1,3}})|{_HEX}|(?P<named>[^'\"?]))", re.DOTALL)


def unescape(text: str, step: Callable[[int], None] | None = None, *, like_echo: bool = False) -> str:
    if step:
        step(text.count("\\") // 8)
    return (_ECHO_STYLE if like_echo else _C_STYLE).sub(_character, text)


def _character(escape: re.Match[str]) -> str:
    match escape.lastgroup:
        case "octal":
            return chr(int(escape["octal"], 8) & 0xFF)
        case "hex":
            code = int(escape["hex"][1:], 16)
            return chr(code) if code < 0xD800 else "\ufffd"
        case "control":
            return chr(ord(escape["control"]) & 0x1F)
    return _NAMED.get(escape["named"], escape[0])
