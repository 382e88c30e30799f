"""Anthropic's Messages API."""

from typing import Any

from remit.agents.models.conversation import Asked, Model, Prompt, Reply, Request, Stop, Usage, as_json

_STOPS: dict[str, Stop] = {"max_tokens": "length", "model_context_window_exceeded": "length", "refusal": "refused"}
_CACHED = {"cache_control": {"type": "ephemeral"}}
_DELTAS = ("text", "partial_json", "thinking", "signature")


def request(model: Model, prompt: Prompt) -> Request:
    system: dict[str, Any] = {"type": "text", "text": prompt.system}
    messages: list[dict[str, Any]] = [
        {"role": role, "content": [{"type": "text", "text": text}]} for role, text in prompt.opening("assistant")
    ]
    for reply, results in prompt.exchanges:
        thoughts = reply.parts if reply.model == model else []
        said = [{"type": "text", "text": reply.text}] * bool(reply.text.strip())
        calls = [
            {"type": "tool_use", "id": each.id, "name": each.name, "input": each.arguments_or_none()}
            for each in reply.calls
        ]
        told = [
            {"type": "tool_result", "tool_use_id": each.call.id, "content": each.text, "is_error": each.is_error}
            for each in results
        ]
        messages += [{"role": "assistant", "content": [*thoughts, *said, *calls]}, {"role": "user", "content": told}]
    if model.settings.prompt_caching:
        # One mark covers the tools and the instructions, and the other the conversation so far.
        system |= _CACHED
        messages[-1]["content"][-1] |= _CACHED
    body: dict[str, Any] = {"model": model.settings.model, "max_tokens": prompt.max_output, "stream": True}
    body |= {"system": [system], "messages": messages}
    if prompt.tools:
        body["tools"] = [
            {"name": name, "description": about, "input_schema": schema} for name, about, schema in prompt.tools
        ]
    if prompt.temperature is not None:
        body["temperature"] = prompt.temperature
    headers = {"x-api-key": model.key, "anthropic-version": "2023-06-01"}
    return Request(f"{model.settings.base_url.removesuffix('/v1')}/v1/messages", headers, body)


class Reader:
    """Takes the events of a stream, or one whole response."""

    def __init__(self, reply: Reply) -> None:
        self._reply, self._counts = reply, dict[str, int]()
        self._blocks: dict[object, tuple[dict[str, Any], dict[str, list[str]]]] = {}

    def take(self, event: dict[str, Any]) -> str:
        """Return the text that the event adds."""
        message, delta = event.get("message") or event, event.get("delta") or {}
        self._counts |= {name: count for name, count in (message.get("usage") or {}).items() if type(count) is int}
        if reason := delta.get("stop_reason") or message.get("stop_reason"):
            self._reply.stop = _STOPS.get(reason, "done")
        started = {event["index"]: event["content_block"]} if "content_block" in event else {}
        started |= dict(enumerate(message.get("content") or ()))
        self._blocks |= {index: (block, {}) for index, block in started.items()}
        if event.get("type") == "content_block_delta":
            for name in (name for name in _DELTAS if name in delta):
                self._blocks[event["index"]][1].setdefault(name, []).append(str(delta[name]))
        return "".join(str(each.get("text") or "") for each in (*started.values(), delta))

    def end(self) -> None:
        for block, pieces in self._blocks.values():
            added = {name: "".join(each) for name, each in pieces.items()}
            if block.get("type") == "tool_use":
                text = added.get("partial_json") or as_json(block.get("input") or {})
                self._reply.calls.append(Asked(str(block.get("id") or ""), str(block["name"]), text))
            elif block.get("type") in ("thinking", "redacted_thinking"):
                self._reply.parts.append(block | {name: block.get(name, "") + text for name, text in added.items()})
        read, written = (self._counts.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
        fresh, output = (self._counts.get(f"{kind}_tokens", 0) for kind in ("input", "output"))
        self._reply.usage = Usage(fresh + read + written, output, read, written)
