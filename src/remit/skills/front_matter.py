"""The YAML at the top of a SKILL.md."""

import re
from typing import Any

from remit.core import limits

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)", re.DOTALL)
# A value or an item that is in quotes has no comment inside it.
_COMMENT = re.compile(r"""(?m)((?:^|[\[,-])[ \t]*+(?:"(?>[^"\\\n]|\\.)*+"|'[^'\n]*+'))|(?:^|[ \t])#.*""")


def block_of(text: str) -> str:
    found = _BLOCK.match(re.sub(r"\r\n?", "\n", text[: limits.FRONT_MATTER_CHARS]))
    return found[1] if found else ""


def field(text: str, name: str) -> str:
    """Return one field. Hosts accept front matter that is not valid YAML, such as a description with a colon."""
    found = re.search(rf"""(?im)^["']?{re.escape(name)}["']?[ \t]*:(.*(?:\n(?:[ \t#-].*)?$)*)""", block_of(text))
    value = " ".join(_COMMENT.sub(r"\1", found[1]).split()) if found else ""
    return re.sub(r"^[>|][+-]? ", "", value).strip("\"'")


def listed(text: str, name: str) -> list[str]:
    return _items(field(text, name))


def powers(text: str) -> tuple[list[str], dict[str, Any] | None]:
    """Return the tools that need no prompt, and the hooks by event, which are None if they cannot be read."""
    values, tools = _parsed(block_of(text)), listed(text, "allowed-tools")
    if values is None:
        return tools, None if field(text, "hooks") else {}
    hooks = values.get("hooks") or {}
    return tools or _items(str(values.get("allowed-tools") or "")), hooks if isinstance(hooks, dict) else None


def _items(value: str) -> list[str]:
    """It may be a list, or have commas or spaces between its items."""
    return re.findall(r"[\w*][\w*:.-]*(?:\([^)]{0,500}\))?", value)


def _parsed(block: str) -> dict[str, Any] | None:
    from ruamel.yaml import YAML  # It is slow to import, and discovery does without.
    from ruamel.yaml.events import AliasEvent

    try:
        # With no aliases, a small text cannot stand for a huge value.
        if any(isinstance(each, AliasEvent) for each in YAML(typ="base", pure=True).parse(block)):
            return None
        found = YAML(typ="base", pure=True).load(block)
    except Exception:  # noqa: BLE001 - on odd input the library raises built-in errors of many kinds.
        return None
    return found if isinstance(found, dict) else None
