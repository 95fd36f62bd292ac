"""yada.toml: a whole application with no Python."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from yada import tools
from yada.cli.config_tables import Table, read_text, read_toml
from yada.cli.loading import Loaded
from yada.core.budgets import Budget, Budgets
from yada.core.errors import ConfigError
from yada.core.identity import Identity
from yada.core.limits import Limits
from yada.engine.agent import Agent
from yada.providers import Provider, provider_for
from yada.runtime.runtime import Runtime
from yada.tools.base import Toolset
from yada.tools.credentials import Assertion, Credentials, ServiceCredential, TokenExchange, UserToken
from yada.tools.openapi.document import is_url
from yada.tools.options import for_roles

_TOOLSETS = {"openapi": "OpenAPI", "mcp": "MCP", "sql": "SQL", "skills": "Skills"}
_CREDENTIALS: dict[str, Callable[..., Credentials]] = {
    "assertion": Assertion,
    "service": ServiceCredential,
    "token_exchange": TokenExchange,
    "user_token": UserToken,
}
_KEYS = (
    *("name", "model", "fallback", "instructions", "instructions_file", "store"),
    *("limits", "runtime", "budgets", "auth", "service", "console", *_TOOLSETS),
)


def load_config(path: Path) -> Loaded:
    """Paths in the file are relative to its folder. Without `[auth]` there is a runtime but nothing to serve."""
    try:
        root, folder = read_toml(path), path.absolute().parent
        root.finish(_KEYS)
        runtime = _runtime(root, _agent(root, folder), folder)
        return Loaded(runtime, _app(root, runtime))
    except ConfigError as error:
        raise ConfigError(f"{path.name}: {error}") from None


def _agent(root: Table, folder: Path) -> Agent:
    instructions = root.take("instructions", str, "")
    if file := root.take("instructions_file", str):
        if instructions:
            raise ConfigError("instructions and instructions_file are both set. Keep one.")
        instructions = read_text(folder / file)
    toolsets = [_toolset(kind, table, folder) for kind in _TOOLSETS for table in root.tables(kind)]
    return Agent(
        _model(root, "model"),
        fallback=_model(root, "fallback") if "fallback" in root.values else None,
        instructions=instructions,
        tools=toolsets,
        limits=root.table("limits").build(Limits),
        name=root.take("name", str, "default"),
    )


def _model(root: Table, key: str) -> Provider:
    example = '"anthropic:claude-sonnet-5-6"'
    written = root.require(key, Any, example)
    table = Table(written if isinstance(written, dict) else {"name": written}, key)
    name = table.require("name", str, example)
    kinds = {"base_url": str, "api_key": str, "context_tokens": int, "output_tokens": int, "timeout_seconds": float}
    settings = {each: table.take(each, kinds.get(each, Any)) for each in list(table.values)}
    with table.blamed():
        return provider_for(name, **{each: value for each, value in settings.items() if value != ""})


def _toolset(kind: str, table: Table, folder: Path) -> Toolset:
    given: dict[str, Any] = {"visible": None, "authorize": None}
    if (roles := table.take("roles", list[str])) is not None:
        given["visible"] = for_roles(roles, table.key_of("roles"))
    if kind in ("openapi", "mcp") and "credentials" in table.values:
        given["credentials"] = _credentials(table.table("credentials"))
    values = table.values
    match kind, values:
        case "openapi", {"document": str(document)} if not is_url(document):
            values["document"] = str(folder / document)
        case "mcp", {"command": _}:
            values["cwd"] = str(folder / table.take("cwd", str, ""))
        case "sql", {"url": str(url)}:
            values["url"] = _anchored(url, folder)
        case "sql", {"url": dict(urls)}:
            values["url"] = {tenant: _anchored(str(url), folder) for tenant, url in urls.items()}
        case "skills", {"folder": _}:
            named = table.take("folder", str | list[str])
            values["folder"] = [folder / each for each in ([named] if isinstance(named, str) else named)]
    toolset: Toolset = table.build(getattr(tools, _TOOLSETS[kind]), **given)
    return toolset


def _credentials(table: Table) -> Credentials:
    kind = table.require("type", Literal[*_CREDENTIALS], '"assertion"')
    nested = {"token_exchange": ("subject", "for_receipts"), "user_token": ("for_receipts",)}.get(kind, ())
    given = {name: _credentials(table.table(name)) for name in nested if name in table.values}
    return table.build(_CREDENTIALS[kind], **given)


def _runtime(root: Table, agent: Agent, folder: Path) -> Runtime:
    table = root.table("runtime")
    forwards = any(getattr(getattr(each, "credentials", None), "needs_user_token", False) for each in agent.toolsets)
    if forwards != ("token_key" in table.values):
        raise ConfigError(
            'runtime.token_key is missing. Forwarded tokens are encrypted with it: token_key = "${YADA_TOKEN_KEY}".'
            if forwards
            else "runtime.token_key would keep users' tokens, but no credentials forward them. Remove it."
        )
    store, budgets = _anchored(root.take("store", str, "sqlite:///yada.db"), folder), _budgets(root.table("budgets"))
    from_python = dict.fromkeys(("deps", "refresh_identity", "on_unresolved", "tracer_provider", "meter_provider"))
    return table.build(Runtime, agent, store=store, budgets=budgets, **from_python)


def _budgets(table: Table) -> Budgets:
    given: dict[str, Any] = {
        name: table.table(name).build(Budget) for name in ("user", "tenant") if name in table.values
    }
    tenants = table.table("tenants")
    return table.build(
        Budgets, **given, tenants={name: tenants.table(name).build(Budget) for name in list(tenants.values)}
    )


def _app(root: Table, runtime: Runtime) -> Any:
    if "auth" not in root.values:
        if unserved := root.values.keys() & {"service", "console"}:
            raise ConfigError(f"{min(unserved)} is set, but nothing is served without [auth]. Add it.")
        return None
    from yada.service import JWT, create_app
    from yada.service.dev_login import DevLogin

    auth = root.table("auth")
    authenticate: JWT | DevLogin
    if "development" in auth.values:
        if len(auth.values) > 1:
            raise ConfigError("auth.development cannot be combined with a real sign-in. Remove it.")
        authenticate = DevLogin(auth.table("development").build(Identity))
    else:
        authenticate = auth.build(JWT)
    return root.table("service").build(
        create_app, runtime=runtime, authenticate=authenticate, **_console(root.table("console"))
    )


def _console(table: Table) -> dict[str, Any]:
    operators = table.tables("operators")
    table.finish()
    if not operators:
        return {}
    from yada.service.console import Access, Passwords

    passwords = [each.require("password", str, '"${OPERATOR_PASSWORD}"') for each in operators]
    accesses = [each.build(Access) for each in operators]
    with table.blamed():
        return {"console": Passwords(dict(zip(accesses, passwords, strict=True)))}


def _anchored(url: str, folder: Path) -> str:
    """A SQLite file is the same one from whichever folder a command is run."""
    try:
        parsed = make_url(url.strip())
    except (ArgumentError, ValueError):
        return url  # whoever opens it says what is wrong
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:") or "uri" in parsed.query:
        return url
    return parsed.set(database=str(folder / Path(str(parsed.database)).expanduser())).render_as_string()
