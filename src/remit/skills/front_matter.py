"""The YAML at the top of a SKILL.md."""

import re
from typing import Any

from remit.core import limits

_BLOCK = re.compile(r"\s*---[ \t]*\r?\n(.*?)\r?\n---[ \t]*(?:\r?\n|$)", re.DOTALL)


def block_of(text: str) -> str:
    found = _BLOCK.match(text, 0, limits.FRONT_MATTER_CHARS)
    return found[1] if found else ""


def field(text: str, name: str) -> str:
    """Return one plain field. Hosts accept front matter that is not valid YAML, such as a description with a colon."""
    found = re.search(rf"(?im)^{re.escape(name)}[ \t]*:(.*(?:\r?\n(?:[ \t]+|- ).*)*)", block_of(text))
    value = " ".join(re.sub(r"(?m)(?:^|[ \t])#.*", "", found[1]).split()) if found else ""
    return re.sub(r"^[>|][+-]? ", "", value).strip("\"'")


def listed(text: str, name: str) -> list[str]:
    """Return a field's items, whether it is a list or has commas or spaces between them."""
    return re.findall(r"[\w*][\w*:.-]*(?:\([^)]{0,500}\))?", field(text, name))


def hooks(text: str) -> dict[str, Any] | None:
    """Return the hooks by event, or None if there are some that cannot be read."""
    if not field(text, "hooks"):
        return {}
    from ruamel.yaml import YAML  # It is slow to import, and few Skills have hooks.
    from ruamel.yaml.error import YAMLError

    block = block_of(text)
    try:
        # With no aliases, a small text cannot stand for a huge value.
        found = None if re.search(r"(?:^|\s)&\w", block) else YAML(typ="safe", pure=True).load(block)
    except (YAMLError, RecursionError, ValueError):
        return None
    return found["hooks"] if isinstance(found, dict) and isinstance(found.get("hooks"), dict) else None
