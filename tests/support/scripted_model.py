"""A model on loopback that speaks the Anthropic Messages API and asks for a fixed list of tool calls."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class ScriptedModel(ThreadingHTTPServer):
    """`script` holds `(tool, arguments)`. `results` gathers what the host said about each, by position."""

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.results = {}
        self._steps = enumerate(script)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request):
        for message in request.get("messages", []):
            for block in message["content"] if isinstance(message["content"], list) else []:
                if block.get("type") == "tool_result":
                    self.results[int(block["tool_use_id"].removeprefix("call"))] = json.dumps(block.get("content"))
        # A request that offers no tools is for a title or a summary.
        position, step = next(self._steps, (0, None)) if request.get("tools") else (0, None)
        if step is None:
            return {"type": "text", "text": ""}, {"type": "text_delta", "text": "done"}, "end_turn"
        block = {"type": "tool_use", "id": f"call{position}", "name": step[0], "input": {}}
        return block, {"type": "input_json_delta", "partial_json": json.dumps(step[1])}, "tool_use"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path:
            return self._send("application/json", '{"input_tokens": 1}')
        block, delta, stop = self.server.answer(request)
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{block.get('id')}", "type": "message", "role": "assistant", "model": "scripted"}
        events = [
            {"type": "message_start", "message": message | {"content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]
        return self._send(
            "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        )

    def _send(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
