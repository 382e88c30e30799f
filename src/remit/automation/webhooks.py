"""Which agent a payload is for, and whether it is wanted."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from remit.agents.language.blocks import WebhookFilter
from remit.agents.unattended import Route
from remit.core.errors import RemitError

_STEP = re.compile(r"""\.([\w-]+)|\[(\d{1,9})\]|\['([^']*)'\]|\["([^"]*)"\]""")


def steps_of(path: str) -> list[str | int]:
    """Read a JSONPath that names one field, such as `$.commits[0].id`. The `$.` may be left out."""
    rest = path.strip().removeprefix("$")
    rest = rest if rest[:1] in ("", ".", "[") else f".{rest}"
    if _STEP.sub("", rest):
        raise RemitError(f"{path!r} is not the path of one field", "Write it like $.action or $.commits[0].id.")
    return [int(each[2]) if each[2] else each[1] or each[3] or each[4] or "" for each in _STEP.finditer(rest)]


def field_of(payload: Any, path: str) -> str | None:
    """Return a field as text: a string as it is, and anything else as JSON."""
    for step in steps_of(path):
        items = dict(enumerate(payload)) if isinstance(payload, list) else payload
        if not isinstance(items, dict) or step not in items:
            return None
        payload = items[step]
    return payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)


def passes(wanted: WebhookFilter | None, payload: Any) -> bool:
    if wanted is None:
        return True
    text = field_of(payload, wanted.json_path)
    return text is not None and wanted.equals in (None, text) and (wanted.contains or "") in text


def handshake(provider: str, payload: Any) -> dict[str, str | None] | None:
    """Return the answer by which a sender checks an address, if that is all that it asks for."""
    is_asking = provider == "slack" and field_of(payload, "type") == "url_verification"
    return {"challenge": field_of(payload, "challenge")} if is_asking else None


def routed(rules: Sequence[Route], path: str, headers: Mapping[str, str], payload: Any) -> str | None:
    """Return the agent of the first rule that fits."""
    for rule in rules:
        has_headers = all(headers.get(name.lower()) == value for name, value in rule.header_equals.items())
        has_fields = all(field_of(payload, name) == value for name, value in rule.json_field_equals.items())
        if path.startswith(rule.path_prefix) and has_headers and has_fields:
            return rule.agent
    return None


def task_of(payload: Any, text: str) -> str:
    """A `system_prompt` is only more of the input, since whoever sends it is an outsider."""
    fields = payload if isinstance(payload, dict) else {}
    said = {name: each for name in ("system_prompt", "prompt", "message") if isinstance(each := fields.get(name), str)}
    task = said.get("prompt") or said.get("message")
    return "\n\n".join(filter(None, (said.get("system_prompt"), task))) if task else text
