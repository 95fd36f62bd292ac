"""`yada chat`."""

from typing import Annotated

import typer

from yada.cli.loading import Target, check_model_options, load

commands = typer.Typer()


@commands.command()
def chat(
    target: Target = None,
    user: str = "developer",
    tenant: str = "default",
    role: Annotated[list[str] | None, typer.Option(help="Repeat it for several roles.")] = None,
    model: Annotated[str | None, typer.Option(help="Use this provider:name in place of the agent's own.")] = None,
    base_url: Annotated[str | None, typer.Option(help="Where --model is served.")] = None,
    agent: str | None = None,
    conversation: Annotated[str | None, typer.Option(help="The id of a conversation to continue.")] = None,
) -> None:
    """Talk to the assistant in the terminal. Approved writes are real."""
    from yada.cli.terminal import Terminal
    from yada.core.budgets import Budgets
    from yada.core.identity import Identity
    from yada.providers import provider_for

    check_model_options(model, base_url)
    runtime = load(target).runtime
    if model:
        provider = provider_for(model, **({"base_url": base_url} if base_url else {}))
        for each in runtime.agents.values():
            each.model, each.fallback = provider, None
        runtime.budgets = Budgets(user=None)  # a trial spends no user's budget, and its model may have no price
    identity = Identity(user, tenant, role or ())
    runtime.worker, runtime.only_owner = True, identity.owner
    with runtime.sync as blocking:
        Terminal(blocking.for_user(identity), agent, conversation).talk()
