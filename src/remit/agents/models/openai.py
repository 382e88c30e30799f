"""OpenAI's chat completions, which OpenRouter, Ollama, vLLM and llama.cpp also speak."""

from typing import Any

from remit.agents.models.conversation import Asked, Model, Prompt, Reply, Request, Stop, Usage, as_json

_STOPS: dict[str, Stop] = {"length": "length", "content_filter": "refused"}
_CACHED = {"cache_control": {"type": "ephemeral"}}


def request(model: Model, prompt: Prompt) -> Request:
    settings = model.settings
    # The others cache a repeated prefix by themselves.
    marks_cache = settings.prompt_caching and settings.provider == "openrouter"
    system = [{"type": "text", "text": prompt.system} | _CACHED] if marks_cache else prompt.system
    messages: list[dict[str, Any]] = [{"role": "system", "content": system}]
    messages += ({"role": role, "content": text} for role, text in prompt.opening("assistant"))
    for reply, results in prompt.exchanges:
        calls = [
            {
                "id": each.id,
                "type": "function",
                "function": {"name": each.name, "arguments": as_json(each.arguments_or_none())},
            }
            for each in reply.calls
        ]
        reasoning = {"reasoning_details": reply.parts} if reply.parts and reply.model == model else {}
        messages.append({"role": "assistant", "content": reply.text or None, "tool_calls": calls} | reasoning)
        messages += ({"role": "tool", "tool_call_id": each.call.id, "content": each.text} for each in results)
    body: dict[str, Any] = {"model": settings.model, "messages": messages, "stream": True}
    body["stream_options"] = {"include_usage": True}
    # OpenAI's newer models refuse the older name, and some other servers know only that.
    is_openai = settings.base_url.startswith("https://api.openai.com/")
    body["max_completion_tokens" if is_openai else "max_tokens"] = prompt.max_output
    if prompt.tools:
        functions = ({"name": name, "description": about, "parameters": schema} for name, about, schema in prompt.tools)
        body["tools"] = [{"type": "function", "function": each} for each in functions]
    if prompt.temperature is not None:
        body["temperature"] = prompt.temperature
    headers = {"Authorization": f"Bearer {model.key}"} if model.key else {}
    return Request(f"{settings.base_url}/chat/completions", headers, body)


class Reader:
    """Takes the chunks of a stream, or one whole response."""

    def __init__(self, reply: Reply) -> None:
        self._reply, self._calls = reply, list[dict[str, list[str]]]()
        self._by_index: dict[object, dict[str, list[str]]] = {}

    def take(self, event: dict[str, Any]) -> str:
        """Return the text that the event adds."""
        if usage := event.get("usage"):
            details = usage.get("prompt_tokens_details") or {}
            counts = usage.get("prompt_tokens"), usage.get("completion_tokens")
            cached = details.get("cached_tokens"), details.get("cache_write_tokens")
            self._reply.usage = Usage(*(int(each or 0) for each in (*counts, *cached)))
            self._reply.usage.cost = None if usage.get("cost") is None else float(usage["cost"])
        choice = (event.get("choices") or [{}])[0]
        message = choice.get("delta") or choice.get("message") or {}
        if (reason := choice.get("finish_reason")) or "message" in choice:
            self._reply.stop = self._reply.stop or _STOPS.get(reason or "", "done")
        if message.get("refusal"):
            self._reply.stop = "refused"
        self._reply.parts += message.get("reasoning_details") or ()
        for piece in message.get("tool_calls") or ():
            self._add(piece, is_whole="message" in choice)
        return str(message.get("content") or message.get("refusal") or "")

    def end(self) -> None:
        self._reply.calls = [Asked(*("".join(each[key]) for key in ("id", "name", "text"))) for each in self._calls]

    def _add(self, piece: dict[str, Any], *, is_whole: bool) -> None:
        call, name = self._by_index.get(piece.get("index")), piece.get("id")
        # Some servers give every call the same index, or none.
        if call is None or is_whole or (name and call["id"] not in ([], [name])):
            call = self._by_index[piece.get("index")] = {"id": [], "name": [], "text": []}
            self._calls.append(call)
        function = piece.get("function") or {}
        arguments = function.get("arguments") or ""
        call["id"] = [str(name)] if name else call["id"]
        call["name"] = [str(function["name"])] if function.get("name") else call["name"]
        call["text"].append(arguments if isinstance(arguments, str) else as_json(arguments))
