"""The four kinds of call to a server's tool, and what each answer means."""

from typing import Any, TypeVar

import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from yada.core.context import Context
from yada.core.errors import Refused
from yada.core.previews import Preview, Receipt
from yada.core.text import cut, digest, to_json
from yada.tools.base import Arguments
from yada.tools.external import preview_from, receipt_from
from yada.tools.mcp.failures import kind_of, withheld
from yada.tools.mcp.results import data_of, text_of, value_of
from yada.tools.mcp.server import Call, Server

T = TypeVar("T")

MAX_CARD_BYTES = 20_000


async def ask(server: Server, ctx: Context, call: Call[T]) -> T:
    """A request that changes nothing, so that any failure is a plain refusal."""
    try:
        return await server.read(ctx, call)
    except ConnectionClosedError as error:
        raise Refused("The connection to the server was lost.") from error
    except MCPError as error:
        raise Refused(error.message) from error


async def read(server: Server, tool: str, ctx: Context, arguments: Arguments) -> Any:
    return value_of(await _look(server, tool, ctx, arguments))


async def write(server: Server, tool: str, is_atomic: bool, ctx: Context, arguments: Arguments) -> Any:
    try:
        # Through the session, because `Client.call_tool` sends again after some answers.
        result = await server.write(ctx, lambda client, ctx: client.session.call_tool(tool, arguments, **_options(ctx)))
    except MCPError as error:
        raise withheld(ctx, f"{tool} ended with {kind_of(error)}", error.message) from None
    if result.is_error:  # a tool reports any exception in this way, even one raised after its change was saved
        raise Refused(text_of(result)) if is_atomic else withheld(ctx, f"{tool} reported an error", text_of(result))
    return value_of(result)


async def preview(title: str, server: Server, tool: types.Tool, ctx: Context, arguments: Arguments) -> Preview:
    """The tool gets those of the write's arguments that it takes. It may answer with a card, or with anything."""
    taken = {name: value for name, value in arguments.items() if name in tool.input_schema.get("properties", {})}
    result = await _look(server, tool.name, ctx, taken)
    card = data_of(result)
    if isinstance(card, dict) and "summary" in card and card.keys() <= Preview.__dataclass_fields__.keys():
        return preview_from(card)
    text = text_of(result) or to_json(card)
    return Preview(f"{title}\n\n{cut(text, MAX_CARD_BYTES)}", version=digest(text))


async def receipt(server: Server, tool: types.Tool, ctx: Context, arguments: Arguments) -> Receipt:
    try:
        return receipt_from(data_of(await _look(server, tool.name, ctx, {"operation_id": ctx.operation_id})))
    except Refused as refusal:  # here it is logged, not shown
        raise withheld(ctx, f"{tool.name} gave no receipt", str(refusal)) from None


async def _look(server: Server, tool: str, ctx: Context, arguments: Arguments) -> types.CallToolResult:
    result = await ask(server, ctx, lambda client, ctx: client.call_tool(tool, arguments, **_options(ctx)))
    if result.is_error:
        raise Refused(text_of(result))
    return result


def _options(ctx: Context) -> dict[str, Any]:
    async def on_progress(progress: float, total: float | None, message: str | None) -> None:
        ctx.progress(message or (f"{progress:g} of {total:g}" if total else f"{progress:g}"))

    meta = {"yada/operation_id": ctx.operation_id, "yada/state_version": ctx.state_version}
    return {
        "meta": {key: value for key, value in meta.items() if value is not None} or None,
        "progress_callback": on_progress if ctx.on_progress else None,
    }
