"""Google's Gemini API."""

from typing import Any
from urllib.parse import quote

from remit.agents.models.conversation import Asked, Model, ModelError, Prompt, Reply, Request, Stop, Usage, as_json

_STOPS: dict[str, Stop] = {"STOP": "done", "MAX_TOKENS": "length"}
_MISFIRES = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
# What Google documents for a call that some other model made.
_NO_SIGNATURE = {"thoughtSignature": "skip_thought_signature_validator"}


def request(model: Model, prompt: Prompt) -> Request:
    contents: list[dict[str, Any]] = [
        {"role": role, "parts": [{"text": text}]} for role, text in prompt.opening("model")
    ]
    for reply, results in prompt.exchanges:
        said: list[dict[str, Any]] = [{"text": reply.text}] * bool(reply.text)
        told = []
        for at, result in enumerate(results):
            own = reply.parts[at] if reply.model == model else {"functionCall": {}} | _NO_SIGNATURE
            names = {"name": result.call.name} | {key: each for key, each in own["functionCall"].items() if key == "id"}
            said.append(own | {"functionCall": names | {"args": result.call.arguments_or_none()}})
            told.append(
                {"functionResponse": names | {"response": {"error" if result.is_error else "output": result.text}}}
            )
        contents += [{"role": "model", "parts": said}, {"role": "user", "parts": told}]
    generation: dict[str, Any] = {"maxOutputTokens": prompt.max_output}
    if prompt.temperature is not None:
        generation["temperature"] = prompt.temperature
    body: dict[str, Any] = {"systemInstruction": {"parts": [{"text": prompt.system}]}, "contents": contents}
    body["generationConfig"] = generation
    if prompt.tools:
        declared = [
            {"name": name, "description": about, "parametersJsonSchema": schema} for name, about, schema in prompt.tools
        ]
        body["tools"] = [{"functionDeclarations": declared}]
    base, name = model.settings.base_url.removesuffix("/v1beta"), model.settings.model.removeprefix("models/")
    url = f"{base}/v1beta/models/{quote(name, safe='')}:streamGenerateContent?alt=sse"
    return Request(url, {"x-goog-api-key": model.key}, body)


class Reader:
    """Takes the chunks of a stream, each of which has the form of a whole response."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    def take(self, event: dict[str, Any]) -> str:
        """Return the text that the event adds."""
        reply = self._reply
        if counts := event.get("usageMetadata"):
            names = ("prompt", "candidates", "thoughts", "cachedContent")
            prompt, answer, thoughts, cached = (int(counts.get(f"{name}TokenCount") or 0) for name in names)
            reply.usage = Usage(prompt, answer + thoughts, cached)
        if (event.get("promptFeedback") or {}).get("blockReason"):
            reply.stop = "refused"
        candidate = (event.get("candidates") or [{}])[0]
        if (reason := candidate.get("finishReason")) in _MISFIRES:
            raise ModelError(f"It made a call that its own provider could not read ({reason})", is_passing=True)
        reply.stop = _STOPS.get(reason, "refused") if reason else reply.stop
        parts = (candidate.get("content") or {}).get("parts") or ()
        for part in (part for part in parts if "functionCall" in part):
            call = part["functionCall"]
            reply.calls.append(Asked(str(call.get("id") or ""), str(call["name"]), as_json(call.get("args") or {})))
            reply.parts.append(part)
        return "".join(str(part.get("text") or "") for part in parts if not part.get("thought"))

    def end(self) -> None:
        pass
