"""Opens a scenario's sandbox, and finds the tools in it that would still reach the application's backend."""

import inspect
import sys
import tempfile
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from pathlib import Path
from types import ModuleType
from typing import Any

from yada.core.errors import ConfigError
from yada.engine.agent import Agent, ToolSource
from yada.runtime.runtime import Runtime
from yada.testing.scenario import Sandbox, wanted
from yada.tools.base import Toolset
from yada.tools.functions import FunctionTool
from yada.tools.moments import Moment


def shared_tools(sandboxed: Runtime, agent: Agent, deployed: Runtime | None, entered: Moment) -> list[ToolSource]:
    """The application's own tools, except the functions that other `deps` can lead to another backend."""
    applications = [deployed] if deployed else _top_level_runtimes()

    def is_shared(source: ToolSource) -> bool:
        if isinstance(source, Toolset):  # it holds its backend's address, whatever the deps
            return not source.made_at.follows(entered) or any(_has(each, source) for each in applications)
        takes_deps = source.takes_context if isinstance(source, FunctionTool) else True
        if not deployed and _is_top_level(_origin(source)) and not (takes_deps and sandboxed.deps is not None):
            return True  # the sandbox cannot have built it, and the application may not have been found
        owners = (each for each in applications if _has(each, source))
        return any(not (takes_deps and _are_apart(sandboxed.deps, each.deps)) for each in owners)

    return list(filter(is_shared, agent.tools))


def _top_level_runtimes() -> list[Runtime]:
    """Found without waking a lazy module or a proxy, as `vars` and `isinstance` would."""
    modules = [each for each in list(sys.modules.values()) if issubclass(type(each), ModuleType)]
    values = (value for each in modules for value in list(object.__getattribute__(each, "__dict__").values()))
    return [value for value in values if issubclass(type(value), Runtime)]


def _has(runtime: Runtime, source: ToolSource) -> bool:
    return _origin(source) in [_origin(each) for agent in runtime.agents.values() for each in agent.tools]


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
