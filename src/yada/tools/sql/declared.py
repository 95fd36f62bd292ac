"""The application's own statements as tools. The model supplies only values."""

import re
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import sqlalchemy as sa
import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import TokenType

from yada.core.calling import invoke
from yada.core.context import Context
from yada.core.errors import ConfigError
from yada.core.text import digest
from yada.tools.base import Arguments, Hook, InvalidArguments, Tool, Visible, title_of
from yada.tools.external import all_of, object_schema, python_hook, schema_validator
from yada.tools.mistakes import suggestion
from yada.tools.options import for_roles
from yada.tools.sql.exact import COPY
from yada.tools.sql.settings import Function, Query, Write, identity_values, is_from_identity
from yada.tools.sql.source import Source
from yada.tools.sql.statement import Statement

READS = ("SELECT", "WITH", "VALUES", "(")
OF_OPERATION = ("operation_id", "state_version")


@dataclass(frozen=True, kw_only=True)
class _SQLTool(Tool):
    sql: str | list[str]

    @cached_property
    def definition(self) -> str:
        """Changed SQL is not what was approved. In the target, it would also stop receipt lookups."""
        return digest(super().definition, self.sql)


class Declared:
    def __init__(self, source: Source, name: str, settings: Query | Write) -> None:
        self.source, self.name, self.settings = source, name, settings
        self.title = settings.title or title_of(name)
        self.bound: set[str] = set()
        if taken := [each for each in settings.parameters if is_from_identity(each) or each in OF_OPERATION]:
            raise ConfigError(f"SQL: {name} declares {taken[0]}, which Yada fills itself. Remove it from parameters.")

    def tool(self, visible: Visible | None, authorize: Function | None, call: Hook[Any], **hooks: Any) -> Tool:
        settings, name = self.settings, self.name
        if unused := [each for each in settings.parameters if each not in self.bound]:
            raise ConfigError(f"SQL: {name} declares {unused[0]} but never uses it. Write :{unused[0]} in its sql.")
        # A default of None (null) has no spelling in TOML, so a nullable type implies it.
        properties = {
            key: ({"default": None} if "null" in schema.get("type", ()) else {}) | schema
            for key, schema in settings.parameters.items()
        }
        defaults = {key: schema["default"] for key, schema in properties.items() if "default" in schema}
        try:
            check = schema_validator(schema := object_schema(properties))
        except ValueError as error:
            raise ConfigError(f"SQL: the parameters of {name} are not a JSON Schema: {error!s:.200}") from error

        def validate(arguments: Arguments) -> Arguments:
            arguments = defaults | check(arguments)
            if any(isinstance(value, dict) for value in arguments.values()):
                raise InvalidArguments("a value may not be an object")
            return arguments

        checks = [python_hook(each, name, properties, "authorize") for each in (authorize, settings.authorize) if each]
        return _SQLTool(
            sql=settings.sql,
            name=name,
            title=self.title,
            description=settings.description,
            parameters=schema,
            writes=isinstance(settings, Write),
            target=self.source.database.address,
            validate=validate,
            call=call,
            visible=all_of(visible, for_roles(settings.roles, name) if settings.roles else None),
            authorize=all_of(*checks),
            **hooks,
        )

    def statement(self, sql: str, starts: tuple[str, ...], extras: tuple[str, ...] = ()) -> Statement:
        try:
            tokens = sqlglot.tokenize(sql, self.source.database.dialect)
        except SqlglotError as error:
            raise ConfigError(f"SQL: a statement of {self.name} has a quote or comment that is not closed.") from error
        if tokens and tokens[-1].token_type is TokenType.SEMICOLON:
            sql = sql[: tokens.pop().start]
        if not tokens or tokens[0].text.upper() not in starts:
            raise ConfigError(f"SQL: this statement of {self.name} must start with {', '.join(starts[:-1])}: {sql:.60}")
        if any(token.token_type is TokenType.SEMICOLON for token in tokens):
            raise ConfigError(f"SQL: {self.name} has two statements in one string. For a write, give a list.")
        sql = re.sub(r"(?<![:\w\\])(:\w+)::", r"\1 ::", sql)  # or SQLAlchemy would not see the parameter
        names, parameters = list(sa.text(sql).compile().params), self.settings.parameters
        for name in names:
            if not (name in parameters or name in extras or is_from_identity(name)):
                hint = suggestion(name, [*parameters, *extras, "identity_tenant", "identity_user"])
                raise ConfigError(f"SQL: {self.name} uses :{name}, which is not in its parameters. {hint}")
        self.bound.update(names)
        # After IN, a list becomes several parameters, in brackets of their own. Elsewhere it is an array.
        arrays = "|".join(name for name in names if parameters.get(name, {}).get("type") == "array") or "(?!)"
        sql = re.sub(rf"\b((?i:IN))\s*\(\s*:({arrays})\s*\)", r"\1 :\2", sql)
        lists = tuple(re.findall(rf"\b(?i:IN)\s*:({arrays})\b", sql))
        try:
            return Statement(sql, self.source.database.dialect, lists)
        except ConfigError as error:
            raise ConfigError(f"SQL: {self.name} {error}") from error

    def values(self, ctx: Context, arguments: Arguments) -> dict[str, Any]:
        own = {"operation_id": ctx.operation_id, "state_version": ctx.state_version}
        values = arguments | own | identity_values(self.bound, ctx.identity)
        return values | {name + COPY: value for name, value in values.items()}


def query_tool(source: Source, name: str, query: Query, visible: Visible | None, authorize: Function | None) -> Tool:
    declared = Declared(source, name, query)
    statement = declared.statement(query.sql, READS)

    def run(ctx: Context, arguments: Arguments) -> dict[str, Any]:
        with source.refusing(ctx), source.transaction(ctx) as connection:
            values = declared.values(ctx, arguments)
            return source.database.read(connection, statement.checked(connection, values), values).for_model()

    return declared.tool(visible, authorize, partial(invoke, run))
