"""`remit mcp serve`, which is also what `remit mcp` alone does."""

import asyncio
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from remit.cli.terminal import tell
from remit.core import extras, limits
from remit.core.home import Home


def serve(
    *,
    project: Annotated[Path, Parameter(validator=validators.Path(exists=True, file_okay=False))] = Path(),
    wait: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=limits.WAIT_SECONDS))] = 0,
) -> None:
    """Serve this project's agents to an MCP client, on standard input and output.

    Parameters
    ----------
    project
        The project's folder, for a client that starts its servers elsewhere.
    wait
        How many seconds a held call waits in the inbox.
    """
    extras.require("up", "mcp")
    # These are slow to import, and `remit mcp --help` needs neither.
    from remit.service.mcp_server import AgentServer
    from remit.tools.project import root_of

    root = root_of(project)
    if sys.stdin.isatty():
        tell(f"Serving the agents of {root} to an MCP client on standard input.")
        tell("Ctrl+C stops it. For the proxy's commands, see `remit mcp --help`.")
    asyncio.run(AgentServer(Home.locate(), root, wait).serve())
