"""The one interface behind every kind of tool."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, TypeVar

from yada.core.context import Context
from yada.core.errors import ConfigError
from yada.core.identity import Identity
from yada.core.messages import ToolSpec
from yada.core.previews import Preview, Receipt
from yada.core.text import digest
from yada.tools.moments import Moment
from yada.tools.sameness import respelt

T = TypeVar("T")
Arguments = dict[str, Any]
Hook = Callable[[Context, Arguments], Awaitable[T]]
Visible = Callable[[Identity], bool | Awaitable[bool]]

# What every provider accepts.
PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class InvalidArguments(Exception):
    """The model is shown the message, so that it can correct its call."""


@dataclass(frozen=True, kw_only=True)
class Tool:
    """One thing that the model can call. The engine applies the checks, deadlines and limits around it."""

    name: str
    title: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema with an object at its root."""
    compared_by: dict[str, Any] | None = None
    """In place of `parameters` for recognising twins, where a schema can say more than a model should be sent."""
    writes: bool
    target: str = ""
    """Where calls go, such as a method and URL. An approval is bound to it."""
    validate: Callable[[Arguments], Arguments]
    """Return the arguments as they will be shown and sent, or raise InvalidArguments."""
    call: Hook[Any]
    """Raise Refused only if nothing changed. From a write, any other exception means "uncertain"."""
    visible: Visible | None = None
    authorize: Hook[bool] | None = None
    preview: Hook[Preview] | None = None
    receipt: Hook[Receipt] | None = None
    has_fixed_card: bool = False
    """Its preview only words the card, and reads nothing that could change."""

    def __post_init__(self) -> None:
        if not PORTABLE_NAME.fullmatch(self.name):
            raise ConfigError(
                f"Tool {self.name!r}: a name has up to 64 letters, digits, _ or -, and starts with a letter or _. "
                "Rename it or pass name=."
            )

    @property
    def checks_state(self) -> bool:
        return self.preview is not None and not self.has_fixed_card

    def comparable(self, arguments: Arguments) -> object:
        """Equal for calls that differ only in spelling, such as the amounts 10 and 10.0."""
        return respelt(arguments, self.compared_by or self.parameters)

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.parameters)

    @cached_property
    def definition(self) -> str:
        """Changes when the same arguments could mean something else. Rewording a description leaves it alone."""
        return digest(self.name, self.target, without_keywords(self.parameters, {"description", "title", "examples"}))


class Toolset:
    """A source of tools, such as an API or a server. It is open while a runtime that uses it is."""

    names: Sequence[str] = ()
    """Of its tools, as far as they are known before it is opened."""
    made_at: Moment

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        toolset = super().__new__(cls)
        vars(toolset)["made_at"] = Moment.now()  # a subclass may be frozen, and need not call our __init__
        return toolset

    async def open(self) -> None:
        """Raise ConfigError for a mistake in the set-up. A backend that is merely down should not stop the start."""

    async def close(self) -> None:
        """Free what `open` or later calls acquired."""

    async def tools(self, ctx: Context) -> Sequence[Tool]:
        """Asked whenever a worker takes a run, and before a write or receipt lookup. If it fails there are none."""
        raise NotImplementedError

    async def instructions(self, ctx: Context) -> str:
        """Text to add to the agent's instructions for this user."""
        return ""


def title_of(name: str) -> str:
    """`move_candidate` and `moveCandidate` give "Move candidate"."""
    return re.sub(r"[_\-]+|(?<=[a-z0-9])(?=[A-Z])", " ", name).strip().capitalize()


def without_keywords(schema: Any, keywords: set[str]) -> Any:
    """A schema less some keywords. A property or a constant that merely has such a name stays."""
    if isinstance(schema, list):
        return [without_keywords(each, keywords) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if key in ("properties", "patternProperties", "$defs", "definitions") and isinstance(value, dict):
            kept[key] = {name: without_keywords(each, keywords) for name, each in value.items()}
        elif key in ("default", "const", "enum", "discriminator"):
            kept[key] = value
        elif key not in keywords:
            kept[key] = without_keywords(value, keywords)
    return kept
