"""A server's own words may quote data, and the engine logs exceptions. So only DEBUG gets the words."""

import logging

from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from yada.core.context import Context

log = logging.getLogger("yada.tools")


class ServerError(Exception):
    """Its message is safe to log."""


def withheld(ctx: Context, what: str, words: str) -> ServerError:
    """Raise it `from None`."""
    log.debug("Run %s: %s: %.2000s", ctx.run_id, what, words)
    return ServerError(f"{what}. DEBUG logs the server's message.")


def kind_of(error: BaseException | None) -> str:
    if isinstance(error, ValidationError):
        return "an answer that is not MCP"
    if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
        return f"protocol error {error.code}"
    return f"{error!r:.200}"
