"""Opens a scenario's sandbox, and finds the tools in it that would still reach the application's backend."""

import inspect
import tempfile
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from pathlib import Path
from typing import Any

from yada.core.errors import ConfigError
from yada.engine.agent import Agent, ToolSource
from yada.runtime.runtime import Runtime
from yada.testing.scenario import Sandbox, wanted
from yada.tools.base import Toolset
from yada.tools.functions import FunctionTool


def shared_tools(sandboxed: Runtime, agent: Agent, deployed: Runtime | None) -> list[ToolSource]:
    """The application's own tools, except the functions that other `deps` can lead to another backend."""
    if deployed:
        has_own_deps = _are_apart(sandboxed.deps, deployed.deps)
        theirs = [_origin(source) for each in deployed.agents.values() for source in each.tools]
    else:  # with nothing to compare, any function that the sandbox cannot have built may be the application's
        has_own_deps = sandboxed.deps is not None
        theirs = [origin for origin in map(_origin, agent.tools) if _is_top_level(origin)]
    return [each for each in agent.tools if _origin(each) in theirs and not (has_own_deps and _can_use_deps(each))]


def _are_apart(ours: object, theirs: object) -> bool:
    if ours is None or theirs is None:  # a function that works without deps finds its backend elsewhere
        return False
    try:
        return ours not in {theirs}  # equal values, such as URLs, name one backend
    except TypeError:  # mutable ones hold their own data, even if it is equal
        return ours is not theirs


def _origin(source: ToolSource) -> object:
    """A function is the same one however often it is declared a tool."""
    return source.function if isinstance(source, FunctionTool) else source


def _is_top_level(origin: object) -> bool:
    return inspect.isfunction(origin) and "<locals>" not in origin.__qualname__


def _can_use_deps(source: ToolSource) -> bool:
    """A toolset holds its backend's address."""
    return source.takes_context if isinstance(source, FunctionTool) else not isinstance(source, Toolset)


async def enter_sandbox(stack: AsyncExitStack, make: Any) -> Sandbox:
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="yada-sandbox-")))
    if inspect.isasyncgenfunction(make):
        make = asynccontextmanager(make)
    elif inspect.isgeneratorfunction(make):
        make = contextmanager(make)
    made = make(**wanted(make, folder=folder))
    if isinstance(made, AbstractAsyncContextManager) and not isinstance(made, Runtime):  # that would open its store
        made = await stack.enter_async_context(made)
    elif isinstance(made, AbstractContextManager):
        made = stack.enter_context(made)
    elif inspect.isawaitable(made):
        made = await made
    if not isinstance(made, Sandbox):
        raise ConfigError(f"A sandbox function must yield or return Sandbox(runtime, backend), not {made!r:.60}.")
    return made
