"""What tools that are described from outside (an OpenAPI document, an MCP server, a query) have in common."""

import hashlib
import re
from collections.abc import Awaitable, Callable, Collection
from itertools import islice
from typing import Any

import jsonschema_rs
from pydantic import TypeAdapter, ValidationError

from yada.core.calling import invoke, verdict_of
from yada.core.context import Context
from yada.core.previews import Applied, NotApplied, Preview, Receipt, Unknown
from yada.tools.base import PORTABLE_NAME, Arguments, Hook, InvalidArguments
from yada.tools.signatures import hook_parameters

# A proxy that sent the request twice would get one of these for the second, after the first was applied.
AMBIGUOUS_REFUSALS = (408, 409, 412)
_PREVIEW = TypeAdapter(Preview)


def portable_name(name: str) -> str:
    """A name that every provider accepts. One that had to change gets a hash, so two never become the same."""
    if PORTABLE_NAME.fullmatch(name):
        return name
    legal = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)[:55]
    return f"{legal}_{hashlib.sha256(name.encode(errors='backslashreplace')).hexdigest()[:8]}"


def object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    """The parameters of a tool. Those without a default are required."""
    required = [name for name, schema in properties.items() if "default" not in schema]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def schema_validator(schema: dict[str, Any]) -> Callable[[Arguments], Arguments]:
    """A `Tool.validate` for a JSON Schema. Raises ValueError for a bad one. References never leave the schema."""
    validator = jsonschema_rs.validator_for(schema, offline=True, validate_formats=True)

    def validate(arguments: Arguments) -> Arguments:
        if errors := list(islice(validator.iter_errors(arguments), 10)):
            problems = (
                f"{'.'.join(map(str, each.instance_path)) or 'arguments'}: {each.message:.200}" for each in errors
            )
            raise InvalidArguments("; ".join(problems))
        return arguments

    return validate


def python_hook(hook: Callable[..., Any], tool: str, parameters: Collection[str], kind: str) -> Hook[Any]:
    """The application's `authorize`, `preview` or `receipt` function for such a tool.

    It takes any of the tool's parameters by name (None when left out), and `ctx`. Since one function may serve many
    tools, it can also take `tool`, the name, and `arguments`, all of them.
    """
    names = hook_parameters(hook, ["tool", "arguments", *parameters], f"Tool {tool!r}, {kind} hook")

    async def call(ctx: Context, arguments: Arguments) -> Any:
        values = arguments | {"ctx": ctx, "tool": tool, "arguments": arguments}
        return await invoke(hook, **{name: values.get(name) for name in names})

    return call


async def allows(check: Callable[..., Any] | None, *arguments: Any) -> bool:
    """A `visible` or `authorize` check's answer, judged as the gate would. No check allows everything."""
    return not check or verdict_of(await invoke(check, *arguments))


def all_of(*checks: Callable[..., Any] | None) -> Callable[..., Awaitable[bool]] | None:
    """One `visible` or `authorize` check made of those that are given."""

    async def passes(*arguments: Any) -> bool:
        for check in checks:
            if not await allows(check, *arguments):
                return False
        return True

    return passes if any(checks) else None


def preview_from(card: Any) -> Preview:
    """A backend's card, parsed from JSON. Raises ValueError if it is not one."""
    if not isinstance(card, dict):
        raise ValueError("a preview must be a JSON object with a summary")
    card = {key: value for key, value in card.items() if value is not None}  # Go writes an empty list as null
    try:
        return _PREVIEW.validate_python(card | ({"version": str(card["version"])} if "version" in card else {}))
    except ValidationError as error:  # it quotes the card, and this is logged
        problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise ValueError(f"the preview is malformed ({'; '.join(problems)})") from None


def receipt_from(answer: Any) -> Receipt:
    """A backend's receipt, parsed from JSON. Whatever is not plainly one of the two answers is Unknown."""
    match answer:
        case {"status": "applied"}:
            return Applied(answer.get("result"))
        case {"status": "not_applied"}:
            return NotApplied()
        case _:
            return Unknown()
