"""The operator's commands. Each only translates between the terminal and `runtime.operator`."""

import getpass
import sys
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import typer

from yada.cli.loading import TargetOption, load
from yada.core.errors import Conflict, InvalidInput

if TYPE_CHECKING:
    from yada.core.records import OperationRecord
    from yada.runtime.operator import Operator

T = TypeVar("T")

commands = typer.Typer()
operations = typer.Typer(help="List, recheck and rule on writes whose outcome is unknown.", no_args_is_help=True)
switches = typer.Typer(help="Stop a tool, a tenant or all writes, without a deploy.", no_args_is_help=True)
commands.add_typer(operations, name="operations")
commands.add_typer(switches, name="switches")

INCOMPLETE = 3  # an exit status of its own, since 1 is an error and 2 a mistake in the command line


def _moment(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("write it as 2030-01-31 or 2030-01-31T09:30+01:00") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container often runs as a number with no name
        raise InvalidInput("This account has no name. Say who you are with --by.") from None


Store = Annotated[str | None, typer.Option(help="The store's URL, in place of an application.")]
Tenant = Annotated[str | None, typer.Option(help="Only this tenant.")]
User = Annotated[str | None, typer.Option(help="Only this user.")]
Since = Annotated[datetime | None, typer.Option(parser=_moment, metavar="TIME", help="From this date or time (UTC).")]
Until = Annotated[datetime | None, typer.Option(parser=_moment, metavar="TIME", help="Up to it, not including it.")]
By = Annotated[str, typer.Option(help="Who you are, for the record.", default_factory=_login_name, show_default=False)]
Tool = Annotated[str | None, typer.Option(help="One tool, by name.")]
Writes = Annotated[bool, typer.Option("--writes", help="All writes.")]
SwitchTenant = Annotated[str | None, typer.Option(help="Only in this tenant. Alone: all of its runs.")]


def _operate(app: str | None, store: str | None, work: Callable[["Operator"], Awaitable[T]]) -> T:
    import asyncio

    from yada.runtime.runtime import Runtime

    runtime = Runtime([], store=store) if store else load(app).runtime
    # A command must take no runs, and a mistyped URL must not become a new, empty store.
    runtime.worker = runtime.migrate = False

    async def run() -> T:
        async with runtime:
            return await work(runtime.operator)

    return asyncio.run(run())


def _say(*cells: object) -> None:
    """Names come from users, so nothing in them may steer the terminal."""
    from yada.core.text import reveal

    typer.echo(reveal("  ".join(map(str, cells))))


def _show(found: Iterable["OperationRecord"]) -> None:
    for each in found:
        _say(each.id, each.status, each.tool, "/".join(each.identity.owner), f"{each.created_at:%Y-%m-%d %H:%M} UTC")
        if each.status == "unresolved":
            _say("", each.evidence)


def _json(value: Any) -> str:
    import json

    from yada.core.text import to_plain

    return json.dumps(to_plain(value))


@operations.command("list")
def list_unresolved(
    tenant: Tenant = None,
    as_json: Annotated[bool, typer.Option("--json", help="As JSON Lines, with arguments and previews.")] = False,
    app: TargetOption = None,
    store: Store = None,
) -> None:
    """List the unresolved operations, oldest first."""
    found = _operate(app, store, lambda operator: operator.within(tenant).unresolved())
    if as_json:
        for each in found:
            typer.echo(_json(each))
    else:
        _show(found)
        typer.echo(f"{len(found)} unresolved.")


@operations.command()
def recheck(
    ids: Annotated[list[str] | None, typer.Argument(help="By default, all that are unresolved.")] = None,
    app: TargetOption = None,
) -> None:
    """Ask the backend for receipts now. Exits with 3 if any stays unresolved."""

    async def work(operator: "Operator") -> bool:
        statuses = set()
        for id in ids or [each.id for each in await operator.unresolved()]:
            try:
                _show([operation := await operator.recheck(id)])
                statuses.add(operation.status)
            except Conflict as refusal:  # another application's, which must not hold up the rest
                _say(id, "unresolved", refusal)
                statuses.add("unresolved")
        if not statuses:
            typer.echo("Nothing is unresolved.")
        return "unresolved" in statuses

    if _operate(app, None, work):
        raise typer.Exit(INCOMPLETE)


@operations.command()
def resolve(
    id: str,
    note: Annotated[str, typer.Option(help="How you know.")],
    by: By,
    applied: Annotated[bool | None, typer.Option("--applied/--not-applied", help="Whether it happened.")] = None,
    app: TargetOption = None,
    store: Store = None,
) -> None:
    """Rule on an operation after checking the backend. This is final."""
    if applied is None:
        raise InvalidInput("Say whether it happened, with --applied or --not-applied.")
    _show([_operate(app, store, lambda operator: operator.resolve(id, applied=applied, by=by, note=note))])


@operations.command()
def restored(app: TargetOption = None, store: Store = None) -> None:
    """After a restore, before any worker starts: end live runs, and mark their open writes unresolved."""
    flagged = _operate(app, store, lambda operator: operator.restored())
    _show(flagged)
    typer.echo(f"{len(flagged)} marked unresolved, and every live run ended. Workers may start now.")


@commands.command()
def audit(
    format: Literal["jsonl", "csv"] = "jsonl",
    tenant: Tenant = None,
    user: User = None,
    since: Since = None,
    until: Until = None,
    content: Annotated[bool, typer.Option(help="Include arguments, previews and results.")] = True,
    app: TargetOption = None,
    store: Store = None,
) -> None:
    """Print every proposed write: who, what was shown, the decision and the outcome."""
    from yada.runtime.audit import CSV_HEADER, csv_line

    async def work(operator: "Operator") -> None:
        if format == "csv":
            sys.stdout.buffer.write(CSV_HEADER)
        async for record in operator.within(tenant).audit(user=user, since=since, until=until, content=content):
            sys.stdout.buffer.write(csv_line(record) if format == "csv" else f"{_json(record)}\n".encode())

    _operate(app, store, work)


@commands.command()
def outcomes(
    by: Literal["day", "tool", "model", "tenant"] = "day",
    tenant: Tenant = None,
    since: Since = None,
    until: Until = None,
    app: TargetOption = None,
    store: Store = None,
) -> None:
    """Print what became of requests, as JSON, with no conversation content."""
    typer.echo(
        _json(_operate(app, store, lambda operator: operator.within(tenant).outcomes(by, since=since, until=until)))
    )


@commands.command()
def erase(
    tenant: Annotated[str | None, typer.Option(help='Without tenants, it is "default".')] = None,
    user: User = None,
    older_than_days: Annotated[float | None, typer.Option(help="Only those without a message for this long.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    app: TargetOption = None,
    store: Store = None,
) -> None:
    """Erase conversations for good, and keep a content-free audit record. Exits with 3 if any was spared."""
    scope = {"tenant": tenant, "user": user, "days unused": older_than_days}
    named = ", ".join(f"{label} {value!r}" for label, value in scope.items() if value is not None)
    if named and not yes:
        typer.confirm(f"Erase all conversations with {named}? This cannot be undone", abort=True)
    result = _operate(
        app, store, lambda operator: operator.erase(tenant=tenant, user=user, older_than_days=older_than_days)
    )
    typer.echo(f"Conversations erased: {result.erased}.")
    for id, reason in result.spared.items():
        _say("Spared", id, reason.replace("_", " "))
    if result.spared:
        typer.echo("Erase again once those runs have ended and those operations are settled.")
        raise typer.Exit(INCOMPLETE)


@switches.command("list")
def list_switches(app: TargetOption = None, store: Store = None) -> None:
    """List what is stopped."""
    _switch(app, store, None)


@switches.command()
def stop(
    by: By,
    tool: Tool = None,
    writes: Writes = False,
    tenant: SwitchTenant = None,
    note: Annotated[str, typer.Option(help="Why, for other operators.")] = "",
    force: Annotated[bool, typer.Option("--force", help="Even a tool or a tenant that is not known yet.")] = False,
    app: TargetOption = None,
    store: Store = None,
) -> None:
    """Stop something on every node, until it is resumed."""
    _switch(app, store, lambda each: each.stop(tool=tool, writes=writes, tenant=tenant, by=by, note=note, force=force))


@switches.command()
def resume(
    tool: Tool = None,
    writes: Writes = False,
    tenant: SwitchTenant = None,
    app: TargetOption = None,
    store: Store = None,
) -> None:
    """Lift a switch, named as it was stopped."""
    _switch(app, store, lambda operator: operator.resume(tool=tool, writes=writes, tenant=tenant))


def _switch(app: str | None, store: str | None, change: Callable[["Operator"], Awaitable[None]] | None) -> None:
    async def work(operator: "Operator") -> None:
        if change:
            await change(operator)
        for each in (found := await operator.switches()):
            _say(f"Stopped: {each}", f"by {each.by}", f"{each.at:%Y-%m-%d %H:%M} UTC", each.note or "")
        if not found:
            typer.echo("Nothing is stopped.")

    _operate(app, store, work)
