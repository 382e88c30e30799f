"""A model that follows a script, served over HTTP in the wire formats of OpenAI, Anthropic and Gemini."""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Turn:
    """`calls` are pairs of a name and its arguments."""

    text: str = ""
    calls: list = field(default_factory=list)
    is_cut_off: bool = False


@dataclass
class Raw:
    status: int
    body: str
    headers: dict = field(default_factory=dict)


@dataclass
class Heard:
    """A request, and what it says in any format."""

    wire: str
    headers: dict
    body: dict
    system: str
    task: str
    turn: int
    results: list
    tools: list

    @property
    def agent(self):
        return re.match(r"You are the agent (\w+)", self.system)[1]


def call(name, /, **arguments):
    return Turn(calls=[(name, arguments)])


def calls(*turns):
    return Turn(calls=[each for turn in turns for each in turn.calls])


class ModelServer(ThreadingHTTPServer):
    """A step of a script is a Turn, an answer, or a function of what was Heard. Each of `faults` is sent first."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.scripts, self.faults, self.heard = {}, [], []
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A run that is stopped hangs up."""

    def plays(self, *steps, agent=None):
        self.scripts[agent] = steps

    @property
    def results(self):
        return self.heard[-1].results

    def answer(self, heard):
        self.heard.append(heard)
        if self.faults:
            return self.faults.pop(0)
        script = self.scripts.get(heard.agent) or self.scripts[None]
        step = script[min(heard.turn, len(script) - 1)]
        step = step(heard) if callable(step) else step
        turn = Turn(step) if isinstance(step, str) else step
        events = _WIRES[heard.wire][1](turn, f"call_{heard.turn}_")
        text = "".join(f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n" for each in events)
        return Raw(200, text, {"Content-Type": "text/event-stream"})


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        wire = next(name for name, (*_, path) in _WIRES.items() if re.fullmatch(path, self.path))
        headers = {name.lower(): value for name, value in self.headers.items()}
        raw = self.server.answer(Heard(wire, headers, body, *_WIRES[wire][0](body)))
        self.send_response(raw.status)
        for name, value in (raw.headers | {"Content-Length": len(raw.body.encode())}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(raw.body.encode())

    def log_message(self, *_):
        pass


def _halves(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return [each for each in (text[: len(text) // 2], text[len(text) // 2 :]) if each]


def _hear_openai(body):
    system, task, *rest = body["messages"]
    asked = [each["id"] for message in rest for each in message.get("tool_calls", ())]
    results = [each for each in rest if each["role"] == "tool"]
    assert asked == [each["tool_call_id"] for each in results]
    text = system["content"] if isinstance(system["content"], str) else system["content"][0]["text"]
    tools = [each["function"]["name"] for each in body.get("tools", ())]
    return text, task["content"], len(rest) - len(results), [each["content"] for each in results], tools


def _say_openai(turn, prefix):
    deltas = [{"role": "assistant"}, *({"content": each} for each in _halves(turn.text))]
    for at, (name, arguments) in enumerate(turn.calls):
        deltas.append({"tool_calls": [{"index": at, "id": f"{prefix}{at}", "function": {"name": name}}]})
        deltas += ({"tool_calls": [{"index": at, "function": {"arguments": each}}]} for each in _halves(arguments))
    yield from ({"choices": [{"index": 0, "delta": each}]} for each in deltas)
    reason = "length" if turn.is_cut_off else "tool_calls" if turn.calls else "stop"
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}
    counts = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 40}}
    yield {"choices": [], "usage": counts}
    yield "[DONE]"


def _hear_anthropic(body):
    task, *rest = body["messages"]
    blocks = [each for message in rest for each in message["content"]]
    results = [each for each in blocks if each["type"] == "tool_result"]
    assert [each["id"] for each in blocks if each["type"] == "tool_use"] == [each["tool_use_id"] for each in results]
    tools, texts = [each["name"] for each in body.get("tools", ())], [each["content"] for each in results]
    return body["system"][0]["text"], task["content"][0]["text"], len(rest) // 2, texts, tools


def _say_anthropic(turn, prefix):
    counts = {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 1}
    yield {"type": "message_start", "message": {"role": "assistant", "content": [], "usage": counts}}
    blocks = [({"type": "text", "text": ""}, "text_delta", "text", turn.text)] * bool(turn.text)
    for at, (name, arguments) in enumerate(turn.calls):
        block = {"type": "tool_use", "id": f"{prefix}{at}", "name": name, "input": {}}
        blocks.append((block, "input_json_delta", "partial_json", arguments))
    for at, (block, kind, key, value) in enumerate(blocks):
        yield {"type": "content_block_start", "index": at, "content_block": block}
        for piece in _halves(value):
            yield {"type": "content_block_delta", "index": at, "delta": {"type": kind, key: piece}}
        yield {"type": "content_block_stop", "index": at}
    reason = "max_tokens" if turn.is_cut_off else "tool_use" if turn.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 10}}
    yield {"type": "message_stop"}


def _hear_gemini(body):
    task, *rest = body["contents"]
    parts = [each for content in rest for each in content["parts"]]
    assert all(each["thoughtSignature"] for each in parts if "functionCall" in each)
    results = [
        text for each in parts if "functionResponse" in each for text in each["functionResponse"]["response"].values()
    ]
    tools = [each["name"] for group in body.get("tools", ()) for each in group["functionDeclarations"]]
    return body["systemInstruction"]["parts"][0]["text"], task["parts"][0]["text"], len(rest) // 2, results, tools


def _say_gemini(turn, prefix):
    yield from ({"candidates": [{"content": {"parts": [{"text": each}]}}]} for each in _halves(turn.text))
    parts = [{"functionCall": {"name": name, "args": given}, "thoughtSignature": prefix} for name, given in turn.calls]
    last = {"content": {"role": "model", "parts": parts}, "finishReason": "MAX_TOKENS" if turn.is_cut_off else "STOP"}
    counts = {"promptTokenCount": 100, "candidatesTokenCount": 10, "cachedContentTokenCount": 40}
    yield {"candidates": [last], "usageMetadata": counts}


_WIRES = {
    "openai": (_hear_openai, _say_openai, "/v1/chat/completions"),
    "anthropic": (_hear_anthropic, _say_anthropic, "/v1/messages"),
    "gemini": (_hear_gemini, _say_gemini, r"/v1beta/models/[^/]+:streamGenerateContent\?alt=sse"),
}
