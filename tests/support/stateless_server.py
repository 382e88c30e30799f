"""A server on the official Python SDK, which speaks the revision that has no handshake. PORT makes it serve HTTP."""

import os
from typing import Annotated

import anyio
from mcp import types
from mcp.server.mcpserver import Context, MCPServer
from pydantic import Field

server = MCPServer("stateless")


@server.tool()
async def do(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})], context: Context) -> str:
    await context.report_progress(1, 2, region)
    await anyio.sleep(0.2)
    return region


@server.tool()
async def other(context: Context) -> str | types.InputRequiredResult:
    if context.input_responses:
        return context.input_responses["sure"].action
    question = types.ElicitRequestFormParams(message="Sure?", requested_schema={"type": "object", "properties": {}})
    return types.InputRequiredResult(input_requests={"sure": types.ElicitRequest(params=question)})


if "PORT" in os.environ:
    server.run("streamable-http", port=int(os.environ["PORT"]))
else:
    server.run()
