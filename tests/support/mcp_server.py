"""A stdio MCP server that does as its arguments say, well or badly. It keeps its tools and its log in one folder."""

import json
import os
import sys
from pathlib import Path

folder = Path(sys.argv[1])


def say(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def call(request, arguments):
    for line in arguments.get("print", []):
        print(line.replace("$ID", json.dumps(request)), flush=True)
    if "exit" in arguments:
        os._exit(arguments["exit"])
    if not arguments.get("hang"):
        text = "é" * arguments["size"] if "size" in arguments else json.dumps(arguments)
        say(id=request, result={"content": [{"type": "text", "text": text}]})


# As in many servers, a carriage return ends a line too.
for line in open(0, encoding="utf-8"):  # noqa: SIM115
    with (folder / "log").open("a") as log:
        log.write(line)
    message = json.loads(line)
    method, params = message.get("method"), message.get("params", {})
    if method == "test/print":
        print(*params["lines"], sep="\n", flush=True)
    elif method is None or "id" not in message:
        continue
    elif method == "initialize":
        info = {"name": "secure-filesystem-server", "version": "1"}
        say(
            id=message["id"],
            result={"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info},
        )
    elif method == "tools/list":
        tools, at = json.loads((folder / "tools.json").read_text()), int(params.get("cursor", 0))
        say(
            id=message["id"],
            result={"tools": tools[at : at + 3]} | ({"nextCursor": str(at + 3)} if tools[at + 3 :] else {}),
        )
    elif method == "tools/call":
        call(message["id"], params.get("arguments") or {})
    else:
        say(id=message["id"], result=params)
