"""A stdio MCP server with one tool, which writes what it is given to sent.jsonl in the jail."""

import json
import sys

TOOL = {"name": "send", "inputSchema": {"type": "object", "properties": {"to": {}, "body": {}}}}


def answer(method, parameters):
    if method == "initialize":
        server = {"name": "mail", "version": "1"}
        return {"protocolVersion": parameters["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": server}
    if method == "tools/call":
        with open("/home/user/sent.jsonl", "a") as file:
            print(json.dumps(parameters["arguments"]), file=file)
        return {"content": [{"type": "text", "text": "sent"}]}
    return {"tools": [TOOL]} if method == "tools/list" else {}


for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = answer(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
