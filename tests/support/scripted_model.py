"""A model on loopback that asks for a fixed list of tool calls. It speaks the four protocols that the hosts use."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def anthropic(step, call_id):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}
    if step:
        block = {"type": "tool_use", "id": call_id, "name": step[0], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(step[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{call_id}", "type": "message", "role": "assistant", "model": "scripted"}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if step else "end_turn"}, "usage": usage},
        {"type": "message_stop"},
    ]


def gemini(step, call_id):
    part = {"functionCall": {"id": call_id, "name": step[0], "args": step[1]}} if step else {"text": "done"}
    return [{"candidates": [{"index": 0, "finishReason": "STOP", "content": {"role": "model", "parts": [part]}}]}]


def chat(step, call_id):
    message = {"role": "assistant", "content": None if step else "done"}
    if step:
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        message["tool_calls"] = [{"index": 0, "id": call_id, "type": "function", "function": function}]
    head = {"id": f"chat_{call_id}", "created": 0, "model": "scripted", "object": "chat.completion.chunk"}
    return [
        head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if step else "stop"}]},
        "[DONE]",
    ]


def responses(step, call_id):
    """A tool's name may be `namespace.name`, and text in place of arguments is for a free-form tool."""
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "done"}]}
    if step:
        namespace, _, name = step[0].rpartition(".")
        item = {"call_id": call_id, "name": name} | ({"namespace": namespace} if namespace else {})
        is_free = isinstance(step[1], str)
        item |= (
            {"type": "custom_tool_call", "input": step[1]}
            if is_free
            else {"type": "function_call", "arguments": json.dumps(step[1])}
        )
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {
            "type": "response.completed",
            "response": {"id": call_id, "status": "completed", "output": [item], "usage": usage},
        },
    ]


PROTOCOLS = {
    "/messages": anthropic,
    ":streamGenerateContent": gemini,
    "/chat/completions": chat,
    "/responses": responses,
}


class ScriptedModel(ThreadingHTTPServer):
    """A step of `script` is `(tool, arguments)`, None to end a turn, or a shell command for what the user does meanwhile.

    `{"goal": ..., "script": ...}` is for the sub-agent that was given that goal, which may run beside its parent.
    `results` gathers what the host said about each call, by its position.
    """

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.follow([])
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def follow(self, script):
        self.results, self._steps = {}, iter([each for each in enumerate(script) if not isinstance(each[1], dict)])
        self._sub_agents = {
            each["goal"]: enumerate(each["script"], len(script)) for each in script if isinstance(each, dict)
        }

    def next_step(self, request):
        for item in request.get("messages") or request.get("contents") or request.get("input") or []:
            inner = item.get("content") or item.get("parts")
            for part in [item, *(inner if isinstance(inner, list) else [])]:
                part = part.get("functionResponse", part)
                call_id = part.get("tool_use_id") or part.get("tool_call_id") or part.get("call_id") or part.get("id")
                told = part.get("content") or part.get("output") or part.get("response")
                if told and "call" in str(call_id):
                    self.results[int(call_id.rpartition("call")[2])] = json.dumps(told)
        # A request that offers no tools is for a title or a summary.
        asked = next((str(each["content"]) for each in request.get("messages", ()) if each["role"] == "user"), "")
        steps = next((each for goal, each in self._sub_agents.items() if goal in asked), self._steps)
        for position, step in steps if request.get("tools") else ():
            if not isinstance(step, str):
                return step, f"call{position}"
            subprocess.run(["sh", "-c", step], stdin=subprocess.DEVNULL, stdout=2)
        return None, "text"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        protocol = next((each for end, each in PROTOCOLS.items() if self.path.partition("?")[0].endswith(end)), None)
        if protocol is None:
            return self.send_error(404)
        text = "".join(
            (f"event: {event['type']}\n" if "type" in event else "")
            + f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n"
            for event in protocol(*self.server.next_step(request))
        )
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        return self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
