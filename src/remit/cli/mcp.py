"""`remit mcp`."""

from cyclopts import App

from remit.cli.commands import add_commands

_COMMANDS = [
    ("wrap", "mcp_wrap:wrap", "Put the proxy in front of the servers in a client's config."),
    ("unwrap", "mcp_wrap:unwrap", "Take the proxy out again."),
    ("list", "mcp_wrap:list_servers", "List the servers in clients' configs."),
    ("proxy", "mcp_proxy:proxy", "Stand between a client and one server."),
    ("contracts", "mcp_contracts:contracts", "Accept shipped or drafted contracts for servers' tools."),
    ("pins", "mcp_pins:pins", "List the pinned tools, and those that are withheld."),
    ("diff", "mcp_pins:diff", "Show how a server's tools have changed since they were pinned."),
    ("accept", "mcp_pins:accept", "Pin a server's changed tools as they are now."),
    ("unpin", "mcp_pins:unpin", "Forget a server's pins, so that its next use is its first."),
    ("serve", "mcp_serve:serve", "Serve this project's agents to an MCP client. `remit mcp` alone does this too."),
]

app = App(name="mcp", help="The proxy takes each call to an MCP server through the gate, and pins its tools.")
add_commands(app, _COMMANDS)


@app.default
def _serve() -> None:
    from remit.cli.mcp_serve import serve

    serve()
