import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any

from yada.core.calling import invoke, within
from yada.core.context import Context
from yada.core.errors import ConfigError
from yada.core.identity import MAX_NAME_BYTES, Identity, is_name
from yada.core.limits import Limits
from yada.core.text import clean
from yada.providers import Provider, provider_for
from yada.tools.base import Tool, Toolset
from yada.tools.functions import FunctionTool

log = logging.getLogger("yada.engine")

ToolSource = FunctionTool[Any, Any] | Tool | Toolset


class Agent:
    """A model, its instructions, and the tools through which alone it can act.

    `fallback` answers a request that `model` could not, once its retries are spent.
    """

    def __init__(
        self,
        model: Provider | str,
        *,
        instructions: str | Callable[[Identity], str | Awaitable[str]] = "",
        tools: Iterable[ToolSource] = (),
        limits: Limits | None = None,
        name: str = "default",
        fallback: Provider | str | None = None,
    ) -> None:
        if not is_name(name):
            raise ConfigError(f"An agent's name must be text of 1 to {MAX_NAME_BYTES} bytes, not {name!r}.")
        self.model = _provider(model)
        self.fallback = None if fallback is None else _provider(fallback)
        self.name, self.instructions, self.limits = name, instructions, limits or Limits()
        self.tools = list(tools)
        self.toolsets = [source for source in self.tools if isinstance(source, Toolset)]
        if twice := [name for name, count in Counter(self.tool_names).items() if count > 1]:
            raise ConfigError(
                f"Two tools are named {twice[0]!r}. Give one another name=, or leave it out of its toolset."
            )

    @property
    def tool_names(self) -> list[str]:
        """Those known in advance. A glob stands for a server's tools, which can depend on the user."""
        return [*(tool.name for tool in self._own_tools()), *(name for each in self.toolsets for name in each.names)]

    @property
    def models(self) -> list[Provider]:
        return [self.model, self.fallback] if self.fallback else [self.model]

    async def catalog(self, ctx: Context) -> dict[str, Tool]:
        """Every tool by name, visible or not. A toolset that fails costs only its own tools."""
        catalog = {tool.name: tool for tool in self._own_tools()}
        for toolset in self.toolsets:
            try:
                for tool in await within(self.limits.tool_seconds, toolset.tools(ctx)):
                    if catalog.setdefault(tool.name, tool) is not tool:
                        log.warning("A second tool named %s, from %s, is left out", tool.name, type(toolset).__name__)
            except Exception:
                log.exception("Run %s: %s could not list its tools", ctx.run_id, type(toolset).__name__)
        return catalog

    async def instructions_for(self, ctx: Context) -> str:
        own, seconds = self.instructions, self.limits.tool_seconds
        parts = [own if isinstance(own, str) else await within(seconds, invoke(own, ctx.identity))]
        parts += [await within(seconds, toolset.instructions(ctx)) for toolset in self.toolsets]
        return clean("\n\n".join(filter(None, parts)))

    def _own_tools(self) -> Iterator[Tool]:
        """Gathered anew each time, so that a hook attached after the agent was made still applies."""
        for source in self.tools:
            if isinstance(source, FunctionTool):
                if source.needs_instance:
                    raise ConfigError(
                        f"Tool {source.tool.name!r} is a method. Pass it from an instance, not the class."
                    )
                yield source.tool
            elif isinstance(source, Tool):
                yield source
            elif not isinstance(source, Toolset):
                raise ConfigError(
                    f"{getattr(source, '__name__', source)!r} is not a tool. Decorate it with @read or @write."
                )


def _provider(model: Provider | str) -> Provider:
    if not isinstance(model, Provider | str):
        raise ConfigError(f'The model must be a provider from yada.providers or "provider:name", not {model!r}.')
    return provider_for(model) if isinstance(model, str) else model
