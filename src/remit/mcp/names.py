"""How the gate knows MCP servers and their tools."""

import re

from remit.core import limits
from remit.core.errors import UsageError

# The proxy can never pass for a host, and so can never borrow a host's Grant.
PROXY_PREFIX = "mcp:"


def server_name(given: str) -> str:
    """Spell a server's name as hosts do inside the names of its tools."""
    if not 0 < len(given) <= limits.MCP_SERVER_CHARS:
        raise UsageError(f"The name of a server is 1 to {limits.MCP_SERVER_CHARS} characters long")
    return re.sub(r"[^A-Za-z0-9_-]", "_", given)


def tool_name(server: str, tool: str) -> str:
    return f"mcp__{server}__{tool}"
