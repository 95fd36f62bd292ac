"""`@read` and `@write`: the application's own functions as tools."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload

from yada.core.calling import invoke, invoke_write
from yada.core.context import Context
from yada.core.errors import ConfigError
from yada.tools.base import Arguments, Hook, Tool, Visible, title_of
from yada.tools.signatures import Signature, hook_parameters

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])


class Options(TypedDict, total=False):
    name: str
    title: str
    """What users see. By default it is made from the name."""
    description: str
    visible: Visible


class FunctionTool(Generic[P, R]):
    """A function that is also a tool. Calling it directly runs it with no checks."""

    def __init__(self, function: Callable[P, R], *, writes: bool, **options: Unpack[Options]) -> None:
        self._name = options.get("name") or getattr(function, "__name__", "")
        self._label = f"Tool {self._name!r}"
        if unknown := options.keys() - Options.__annotations__.keys():
            raise ConfigError(
                f"{self._label}: unknown option {min(unknown)!r}. Use name, title, description or visible."
            )
        if not callable(function) or inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ConfigError(
                f"{self._label}: a tool is a function that returns its result. Use ctx.progress() to report."
            )
        if not callable(options.get("visible", callable)):
            raise ConfigError(f"{self._label}: visible= takes a function of the identity, as in `lambda who: ...`.")
        functools.update_wrapper(self, function, updated=())
        self._function: Callable[..., Any] = function
        self.needs_instance = _takes_self(function)
        self._writes, self._options = writes, options
        self._signature = Signature(function, self._label)
        self._hooks: dict[str, Callable[..., Any]] = {}
        self.tool = self._build()

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self._function(*args, **kwargs)
        return result

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(
        self: "FunctionTool[Concatenate[Any, Q], R]", instance: object, owner: type
    ) -> "FunctionTool[Q, R]": ...
    def __get__(self, instance: object, owner: type) -> Any:
        """A decorated method binds itself and its hooks to the instance."""
        if instance is None or not self.needs_instance:
            return self
        bound = copy.copy(self)
        bound._function, bound.needs_instance = MethodType(self._function, instance), False
        bound._hooks = {kind: _bind(hook, instance) for kind, hook in self._hooks.items()}
        bound.tool = bound._build()
        name = self._function.__name__
        # Kept, so that it can take hooks. Reached through `super()`, it must not replace the override.
        if hasattr(instance, "__dict__") and inspect.getattr_static(instance, name, None) is self:
            vars(instance)[name] = bound
        return bound

    @property
    def function(self) -> Callable[..., Any]:
        """What it runs. A method is bound to its instance."""
        return self._function

    @property
    def takes_context(self) -> bool:
        return bool(self._signature.context_names)

    def authorize(self, hook: F) -> F:
        """Decide whether this user may make this call. Asked before every call, and again just before a write."""
        return self._attach("authorize", hook)

    def preview(self, hook: F) -> F:
        """Return the `Preview` for the approval card. It must change nothing."""
        return self._attach("preview", hook)

    def receipt(self, hook: F) -> F:
        """Say what became of `ctx.operation_id`: `Applied(result)`, `NotApplied()` or `Unknown()`."""
        return self._attach("receipt", hook)

    def _attach(self, kind: str, hook: F) -> F:
        if kind != "authorize" and not self._writes:
            raise ConfigError(f"{self._label}: a read has no {kind}. If it changes something, declare it with @write.")
        if kind in self._hooks:
            raise ConfigError(f"{self._label} already has its {kind} hook. Combine the two in one function.")
        if _takes_self(hook) and not self.needs_instance:
            raise ConfigError(f"{self._label}: its {kind} hook is a method. Pass it from an instance, not the class.")
        self._hooks[kind] = hook
        self.tool = self._build()
        return hook

    def _build(self) -> Tool:
        signature = self._signature
        names = [*signature.context_names, *signature.names]
        hooks = {
            kind: self._caller(hook, hook_parameters(hook, names, f"{self._label}, {kind} hook"), invoke)
            for kind, hook in self._hooks.items()
        }
        return Tool(
            name=self._name,
            title=self._options.get("title") or title_of(self._name),
            description=self._options.get("description") or signature.description,
            parameters=signature.schema,
            compared_by=signature.exact_schema if self._writes else None,
            writes=self._writes,
            validate=signature.canonical if self._writes else signature.check,
            call=self._caller(self._function, names, invoke_write if self._writes else invoke),
            visible=self._options.get("visible"),
            authorize=hooks.get("authorize"),
            preview=hooks.get("preview"),
            receipt=hooks.get("receipt"),
        )

    def _caller(self, function: Callable[..., Any], names: Collection[str], run: Callable[..., Any]) -> Hook[Any]:
        async def call(ctx: Context, arguments: Arguments) -> Any:
            values = self._signature.values(arguments)
            return await run(function, **{name: values.get(name, ctx) for name in names})

        return call


def _bind(hook: Callable[..., Any], instance: object) -> Callable[..., Any]:
    """A hook that is a method follows a subclass's override, as any method does."""
    name = getattr(hook, "__name__", "_")
    if name != "_" and any(vars(each).get(name) is hook for each in type(instance).__mro__):
        override: Callable[..., Any] = getattr(instance, name)
        return override
    return MethodType(hook, instance) if _takes_self(hook) else hook


def _takes_self(function: Callable[..., Any]) -> bool:
    return next(iter(inspect.signature(function).parameters), None) == "self"


class _Declare:
    def __init__(self, *, writes: bool, **options: Unpack[Options]) -> None:
        self._writes, self._options = writes, options

    @overload
    def __call__(self, function: Callable[P, R], /, **options: Unpack[Options]) -> FunctionTool[P, R]: ...
    @overload
    def __call__(self, /, **options: Unpack[Options]) -> "_Declare": ...
    def __call__(self, function: Callable[..., Any] | None = None, /, **options: Unpack[Options]) -> Any:
        options = self._options | options
        if function is None:
            return _Declare(writes=self._writes, **options)
        return FunctionTool(function, writes=self._writes, **options)


read = _Declare(writes=False)
"""Declare a tool that changes nothing. It runs without approval, and may run again after a crash."""

write = _Declare(writes=True)
"""Declare a tool that changes something. It runs only once approved, and at most once."""
