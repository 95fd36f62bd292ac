"""Makes a tool of an operation and its settings."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from yada.core.context import Context
from yada.core.errors import ConfigError
from yada.core.previews import Preview, Receipt
from yada.tools.base import Arguments, Hook, Tool, Visible
from yada.tools.external import all_of, allows, python_hook, schema_validator
from yada.tools.openapi import cards
from yada.tools.openapi.document import Inexpressible
from yada.tools.openapi.endpoints import PLACEHOLDER
from yada.tools.openapi.operation import HTTPOperation
from yada.tools.openapi.requests import build_request
from yada.tools.openapi.settings import Function, Settings
from yada.tools.options import for_roles

log = logging.getLogger("yada.tools")


@dataclass(frozen=True, kw_only=True)
class HTTPTool(Tool):
    operation: HTTPOperation


def assemble(
    operation: HTTPOperation, settings: Settings, description: str, visible: Visible | None, authorize: Function | None
) -> HTTPTool:
    """`visible` and `authorize` are the toolset's. They hold as well as the operation's own."""
    endpoint, name = operation.endpoint, operation.name
    hook = partial(python_hook, tool=name, parameters=list(endpoint.schema["properties"]))
    visible, authorized = _checks(operation, settings, visible, authorize)
    tool = HTTPTool(
        operation=operation,
        name=name,
        title=operation.title,
        description=settings.description or description,
        parameters=endpoint.schema,
        writes=settings.is_write(endpoint.method),
        target=f"{endpoint.method} {operation.backend.base_url}{endpoint.path}",
        validate=_validator(operation),
        call=operation.read,
        visible=visible,
        authorize=authorized,
    )
    if not tool.writes:
        return tool

    backend = operation.backend
    for kind, url in (("preview", backend.previews_url), ("receipt", backend.receipts_url)):
        if getattr(settings, kind) == "endpoint" and not url:
            raise ConfigError(f'operations.{name}.{kind} is "endpoint", but there is none. Set {kind}s to its path.')
    preview: Hook[Preview] | None = None
    if callable(settings.preview):
        preview = hook(settings.preview, kind="preview")
    elif operation.reader:
        preview = operation.preview_by_get
    elif backend.previews_url and settings.preview != "none":
        preview = operation.preview_by_endpoint
    receipt: Hook[Receipt] | None = None
    if callable(settings.receipt):
        receipt = hook(settings.receipt, kind="receipt")
    elif settings.receipt:
        receipt = operation.receipt
    return replace(
        tool,
        call=partial(operation.write, receipt=receipt),
        preview=_worded(preview, tool, settings),
        receipt=receipt,
        has_fixed_card=preview is None,
    )


def permission(
    operation: HTTPOperation, settings: Settings, visible: Visible | None, authorize: Function | None
) -> Hook[bool]:
    """Whether a user could call the operation, were it a tool."""
    visible, authorized = _checks(operation, settings, visible, authorize)

    async def may_call(ctx: Context, arguments: Arguments) -> bool:
        try:
            return await allows(visible, ctx.identity) and await allows(authorized, ctx, arguments)
        except Exception:  # no fault: a toolset's check may be written for its included writes alone
            log.debug(
                "Run %s: a check on %s raised, so the card has no record", ctx.run_id, operation.name, exc_info=True
            )
            return False

    return may_call


def _checks(
    operation: HTTPOperation, settings: Settings, visible: Visible | None, authorize: Function | None
) -> tuple[Visible | None, Hook[bool] | None]:
    name, parameters = operation.name, list(operation.endpoint.schema["properties"])
    audience = for_roles(settings.roles, name) if settings.roles else None
    return (
        all_of(audience, visible, settings.visible) if audience or settings.visible else visible,
        all_of(*(python_hook(each, name, parameters, "authorize") for each in (authorize, settings.authorize) if each)),
    )


def _validator(operation: HTTPOperation) -> Any:
    endpoint = operation.endpoint
    try:
        matches_schema = schema_validator(endpoint.schema)
    except ValueError as error:
        raise Inexpressible(f"its schema is invalid ({str(error).splitlines()[0]:.200})") from error
    arguments_by_name = {
        each.name: each.argument
        for each in endpoint.parameters
        if each.argument and each.name not in endpoint.schema["properties"]
    }
    stand_ins = dict.fromkeys(endpoint.fixed, "_")

    def validate(arguments: Arguments) -> Arguments:
        # A description may mention a parameter by its real name, such as `DateSent<`.
        renamed = {arguments_by_name.get(name, name): value for name, value in arguments.items()}
        arguments = matches_schema(renamed if len(renamed) == len(arguments) else arguments)
        build_request(endpoint, arguments, stand_ins, operation.backend.routes)  # so that nobody approves in vain
        return arguments

    return validate


def _worded(preview: Hook[Preview] | None, tool: Tool, settings: Settings) -> Hook[Preview] | None:
    """The preview with the card text from the settings."""
    names = tool.parameters["properties"]
    for text in (settings.summary or "", *settings.effects):
        for path in PLACEHOLDER.findall(text):
            first, _, rest = path.partition(".")
            fields = names.get(first, {}).get("properties")
            if path not in names and (first not in names or (fields and rest.partition(".")[0] not in fields)):
                choices = [f"{first}.{each}" for each in fields] if fields else names
                raise ConfigError(
                    f"operations.{tool.name}: the card names {{{path}}}, which is not an argument. "
                    f"Use: {', '.join(choices)}."
                )
    if not (settings.summary or settings.effects or settings.irreversible is not None):
        return preview

    async def worded(ctx: Context, arguments: Arguments) -> Preview:
        card = await preview(ctx, arguments) if preview else Preview(tool.title)
        return replace(
            card,
            summary=cards.filled(settings.summary, arguments) if settings.summary else card.summary,
            effects=[*card.effects, *(cards.filled(each, arguments) for each in settings.effects)],
            irreversible=card.irreversible if settings.irreversible is None else settings.irreversible,
        )

    return worded
