"""`remit mcp serve`, which is also what `remit mcp` alone does."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from remit.core import extras, limits
from remit.core.home import Home
from remit.core.text import visible


def serve(
    *,
    project: Annotated[Path, Parameter(validator=validators.Path(exists=True, file_okay=False))] = Path(),
    approval_timeout: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=limits.WAIT_SECONDS))] = 0,
) -> None:
    """Serve this project's agents to an MCP client, on standard input and output.

    Parameters
    ----------
    project
        The project's folder, for a client that starts its servers elsewhere.
    approval_timeout
        How many seconds a held call waits in the inbox.
    """
    extras.require("up", "mcp")
    # These are slow to import, and `remit mcp --help` needs neither.
    from remit.service.mcp_server import AgentServer
    from remit.tools.project import root_of

    root = root_of(project)
    if sys.stdin.isatty():
        print(f"Serving the agents of {visible(str(root))} to an MCP client on standard input.", file=sys.stderr)
        print("Ctrl-C stops it. For the proxy's commands, see `remit mcp --help`.", file=sys.stderr)
    asyncio.run(AgentServer(Home.locate(), root, approval_timeout).serve())
