"""`yada check-backend`."""

from typing import Annotated, Any

import typer

from yada.cli.loading import TargetOption, load
from yada.core.errors import ConfigError

commands = typer.Typer()


@commands.command(name="check-backend")
def check(
    tool: Annotated[str, typer.Argument(help="A write with a preview, from an OpenAPI toolset.")],
    calls: Annotated[
        list[str],
        typer.Argument(
            metavar="ARGUMENTS...",
            help="JSON arguments for one record: two that change it back and forth, or one that changes it each time.",
        ),
    ],
    user: Annotated[str, typer.Option(help="Whom to act for.")],
    target: TargetOption = None,
    tenant: str = "default",
    role: Annotated[list[str] | None, typer.Option(help="One of the user's roles. Repeat it for more.")] = None,
    attributes: Annotated[str, typer.Option(help="The user's attributes, as JSON.")] = "{}",
    token: Annotated[str | None, typer.Option(envvar="YADA_USER_TOKEN", help="If it is forwarded.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask before writing.")] = False,
) -> None:
    """Prove that a test backend applies a write once, checks its version and keeps receipts. It makes real writes."""
    import asyncio
    from contextlib import AsyncExitStack

    from yada.core.context import Context
    from yada.core.identity import Identity
    from yada.testing.backend_check import check_backend
    from yada.tools.mistakes import suggestion
    from yada.tools.openapi import OpenAPI

    arguments = [_object("ARGUMENTS", each) for each in calls]
    identity = Identity(user, tenant, role or (), _object("--attributes", attributes))
    agents = load(target).runtime.agents.values()
    toolsets = [each for agent in agents for each in agent.toolsets if isinstance(each, OpenAPI)]
    ctx: Context = Context(identity=identity, purpose="list", user_token=token)

    async def run() -> bool:
        async with AsyncExitStack() as stack:
            for toolset in toolsets:
                stack.push_async_callback(toolset.close)
            writes = {each.name: each for toolset in toolsets for each in await toolset.tools(ctx) if each.writes}
            if tool not in writes:
                hint = suggestion(tool, writes) if writes else "Add an [[openapi]] table that includes one."
                raise ConfigError(f"There is no HTTP write named {tool}. {hint}")
            if not yes:
                typer.confirm(
                    f"This makes up to 20 real writes: {writes[tool].target}. Is that a test backend?", abort=True
                )
            passed = True
            async for claim, fault in check_backend(writes[tool], arguments, identity, user_token=token):
                typer.echo(f"FAIL  {claim}\n      {fault}" if fault else f"ok    {claim}")
                passed &= fault is None
            return passed

    if not asyncio.run(run()):
        raise typer.Exit(1)


def _object(label: str, text: str) -> dict[str, Any]:
    from yada.core.text import parse_object

    try:
        return parse_object(text)
    except ValueError as error:
        raise ConfigError(f"""{label} must be a JSON object, such as '{{"id": 7}}': {error}.""") from error
