"""Turns what a server lists into tools, as the application's options say."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import mcp_types as types
from cachetools import LRUCache

from yada.core.context import Context
from yada.core.errors import ConfigError, Refused
from yada.core.previews import Preview
from yada.core.text import clean, cut
from yada.tools.base import Arguments, Hook, Tool, Visible, title_of
from yada.tools.external import portable_name, python_hook, schema_validator
from yada.tools.mcp import calls
from yada.tools.mcp.resources import RESOURCE_TOOLS
from yada.tools.mcp.server import Listing, Server
from yada.tools.mistakes import suggestion

log = logging.getLogger("yada.tools")

MAX_DESCRIPTION_BYTES = 4_000
Helper = str | Callable[..., Any]
"""Another tool of the same server, or the application's function."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    name: str
    address: str
    include: list[str]
    reads: list[str]
    atomic: list[str]
    trust_hints: bool
    resources: bool
    previews: Mapping[str, Helper]
    receipts: Mapping[str, Helper]
    visible: Visible | None
    authorize: Callable[..., Any] | None

    def __post_init__(self) -> None:
        for option, helpers in (("previews", self.previews), ("receipts", self.receipts)):
            if not isinstance(helpers, Mapping) or not all(isinstance(h, str) or callable(h) for h in helpers.values()):
                raise ConfigError(f'MCP: {option} must map each write to a tool or function, as in {{"a": "b"}}.')
            for write, helper in helpers.items():
                if _matches(write, self.reads):
                    raise ConfigError(f"MCP: {write!r} is in {option} and also matches reads. Remove one.")
                if isinstance(helper, str) and self.has_helpers(helper):
                    raise ConfigError(f"MCP: {option} names the write {helper!r}, which would then run unapproved.")

    def has_helpers(self, tool: str) -> bool:
        return tool in self.previews or tool in self.receipts

    def is_read(self, tool: types.Tool) -> bool:
        is_hinted = self.trust_hints and bool(tool.annotations and tool.annotations.read_only_hint)
        return _matches(tool.name, self.reads) or (is_hinted and not self.has_helpers(tool.name))

    def exposes(self, tool: types.Tool) -> bool:
        # A receipt tool closes operation ids, which is never the model's business.
        is_helper = tool.name in self.receipts.values() or (
            tool.name in self.previews.values() and not self.is_read(tool)
        )
        return _matches(tool.name, self.include) and not is_helper


class Catalog:
    def __init__(self, policy: Policy, server: Server) -> None:
        self._policy, self._server = policy, server
        self._made: LRUCache[str, list[Tool]] = LRUCache(100)  # most users are offered the same list

    def tools(self, listing: Listing) -> list[Tool]:
        if (tools := self._made.get(listing.digest)) is None:
            self._report_unmatched(listing)
            tools = self._made[listing.digest] = self._resource_tools() if self._policy.resources else []
            for offered in filter(self._policy.exposes, listing.tools.values()):
                try:
                    tools.append(self._tool(offered, listing))
                except (ValueError, ConfigError) as error:
                    log.error("MCP server %s: the tool %r is left out: %s", self._policy.name, offered.name, error)
        return tools

    def _tool(self, offered: types.Tool, listing: Listing) -> Tool:
        policy, server, original = self._policy, self._server, offered.name
        title = offered.title or (offered.annotations and offered.annotations.title) or title_of(original)
        read = self._read(
            portable_name(f"{policy.name}__{original}"),
            original,
            clean(title[:100]),
            cut(offered.description or title, MAX_DESCRIPTION_BYTES),
            offered.input_schema,
            partial(calls.read, server, original),
        )
        if policy.is_read(offered):
            return read
        parameters = offered.input_schema.get("properties") or {}

        def hook(helper: Helper | None, kind: str, remote: Callable[..., Any]) -> Hook[Any] | None:
            if not isinstance(helper, str):
                return helper and python_hook(helper, original, parameters, kind)
            if helper not in listing.tools:
                raise ConfigError(f"the server has no tool {helper!r} for its {kind}")
            return partial(remote, server, listing.tools[helper])

        card = hook(policy.previews.get(original), "preview", partial(calls.preview, read.title))

        async def preview(ctx: Context, arguments: Arguments) -> Preview:
            # This runs just before the send. A kept list could hide a change, or that the server has restarted.
            current = {tool.name: tool for tool in self.tools(await server.fresh_listing(ctx))}.get(read.name)
            if current is None or current.definition != read.definition:
                raise Refused("The server has changed this tool.")
            return await card(ctx, arguments) if card else Preview(read.title)

        return replace(
            read,
            writes=True,
            call=partial(calls.write, server, original, _matches(original, policy.atomic)),
            preview=preview,
            has_fixed_card=card is None,
            receipt=hook(policy.receipts.get(original), "receipt", calls.receipt),
        )

    def _resource_tools(self) -> list[Tool]:
        async def call(request: Callable[..., Any], ctx: Context, arguments: Arguments) -> Any:
            return await calls.ask(self._server, ctx, lambda client, _: request(client, arguments))

        # With a single _, these names cannot be those of the server's tools.
        return [
            self._read(f"{self._policy.name}_{name}", name, title_of(name), description, schema, partial(call, request))
            for name, (description, schema, request) in RESOURCE_TOOLS.items()
        ]

    def _read(
        self, name: str, original: str, title: str, description: str, schema: dict[str, Any], call: Hook[Any]
    ) -> Tool:
        policy, validate = self._policy, schema_validator(schema)
        parameters = schema.get("properties") or {}
        return Tool(
            name=name,
            title=title,
            description=description,
            parameters=schema,
            writes=False,
            target=f"MCP {policy.address} {original}",
            validate=validate,
            call=call,
            visible=policy.visible,
            authorize=policy.authorize and python_hook(policy.authorize, original, parameters, "authorize"),
        )

    def _report_unmatched(self, listing: Listing) -> None:
        """Only a warning, since a server may offer less to some users."""
        policy = self._policy
        for glob in {*policy.include, *policy.reads, *policy.atomic, *policy.previews, *policy.receipts} - {"*"}:
            if not any(fnmatchcase(name, glob) for name in listing.tools):
                log.warning("MCP server %s has no tool %r. %s", policy.name, glob, suggestion(glob, listing.tools))


def _matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
