"""`oryxnb mcp`. The mcp package is an extra, so the server is imported only when the command runs."""

import math
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from oryxnb._cli.exits import exit_codes
from oryxnb._cli.loading import split_location
from oryxnb._cli.reading import Location
from oryxnb._core.errors import SetupError


def mcp(
    location: Location,
    max_cost: Annotated[
        float | None,
        typer.Option(metavar="DOLLARS", help="The total for the life of the server. Without it, nothing is spent."),
    ] = None,
) -> None:
    """Serve a sweep to a coding agent, over MCP on standard input and output."""
    with exit_codes():
        if max_cost is not None and not 0 <= max_cost < math.inf:
            raise SetupError(f"--max-cost takes a number of dollars, such as 5, not {max_cost:g}.")
        if not (file := Path(split_location(location)[0]).resolve()).is_file():
            raise SetupError(f"There is no file {file}.")
        if not (find_spec("mcp") and find_spec("mcp.server.mcpserver")):
            raise SetupError("The server needs oryxnb's mcp extra. Install it with: pip install 'mcp>=2.4,<3'")
    from oryxnb._cli.mcp_server import serve

    serve(location, max_cost)
