"""`yada eval` and `yada scenario`."""

import sys
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from yada.cli.loading import TargetOption, load
from yada.core.errors import ConfigError

if TYPE_CHECKING:
    from yada.providers import Provider

commands = typer.Typer()

_MODEL = "provider:name, provider:name@BASE_URL, or `app` for the application's own. Repeat it to compare models."


@commands.command(name="eval")
def evaluate(
    paths: Annotated[list[Path] | None, typer.Argument(help="Files or folders. [default: scenarios]")] = None,
    target: TargetOption = None,
    only: Annotated[str, typer.Option("--only", "-k", help="Only scenarios whose name has this text.")] = "",
    model: Annotated[list[str] | None, typer.Option(help=f"Instead of the scripts: {_MODEL}")] = None,
    repeat: Annotated[int | None, typer.Option(min=1, help="Trials of each. [default: 1, or 3 with --model]")] = None,
    min_pass_rate: Annotated[float, typer.Option(min=0, max=1, help="The share of trials that must pass.")] = 1,
    judge: Annotated[str | None, typer.Option(help="The model that grades `judge` expectations.")] = None,
    baseline: Annotated[Path | None, typer.Option(help="An earlier --json report to compare with.")] = None,
    json: Annotated[Path | None, typer.Option(dir_okay=False, help="Write a JSON report here.")] = None,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="Write a JUnit report here.")] = None,
    allow_writes: Annotated[
        bool, typer.Option("--allow-writes", help="Let approved writes reach the real backend.")
    ] = False,
) -> None:
    """Play scenarios through the runtime, and check what they expect."""
    import asyncio

    from yada.testing import load_scenarios, play
    from yada.testing.reports import SCRIPTED, Report, load_baseline, printable
    from yada.testing.stage import open_stage
    from yada.testing.trials import require_judge

    sys.path.insert(0, str(Path.cwd()))  # so that helpers.py can import the application
    runtime = load(target).runtime if target else None
    scenarios = [each for each in load_scenarios(*paths or ()) if only.casefold() in each.name.casefold()]
    if not scenarios:
        raise ConfigError(f"No scenario has {only!r} in its name.")
    if not (runtime or all(each.sandbox for each in scenarios)):
        runtime = load(None).runtime
    elif not runtime and Path("app.py").is_file():
        with suppress(ConfigError):  # no sandbox may write through what it shares with the runtime there, if any
            runtime = load("app.py").runtime
    models = _models(model) if model else {SCRIPTED: None}
    grader = _provider(judge) if judge else None
    for each, chosen in product(scenarios, models.values()):  # before any model has been paid
        require_judge(each, chosen, grader)
    report = Report(min_pass_rate, load_baseline(baseline) if baseline else ())
    outputs = [(path, render) for path, render in ((json, report.to_json), (junit, report.to_junit)) if path]
    for path, _ in outputs:
        if not path.parent.is_dir():  # found out now, not after the model has been paid
            raise ConfigError(f"The folder {path.parent} does not exist. Create it, or name another file.")
    repeats = repeat or (3 if model else 1)

    async def run() -> None:
        pairs = list(product(scenarios, models))
        async with open_stage() as stage:
            for index, (scenario, label) in enumerate(pairs):
                trials = []
                for number in range(repeats):
                    if model:
                        progress = f"[{index * repeats + number + 1}/{len(pairs) * repeats}] {scenario} on {label}"
                        typer.echo(printable(progress), err=True)
                    trial = await play(
                        scenario, runtime, model=models[label], judge=grader, allow_writes=allow_writes, stage=stage
                    )
                    trials.append(trial)
                    if trial.skipped:
                        break
                typer.echo(report.line(report.add(scenario, label, trials)))

    try:
        asyncio.run(run())
    except KeyboardInterrupt:  # what has finished may have been paid for, so it is still reported
        report.is_complete = False
    typer.echo(f"\n{report.summary()}")
    for path, render in outputs:
        path.write_text(render(), encoding="utf-8")
    raise typer.Exit(0 if report.is_ok else 1)


def _provider(name: str) -> "Provider":
    from yada.providers import provider_for

    model, at, rest = name.partition("@http")
    provider = provider_for(model, base_url=f"http{rest}") if at else provider_for(name)
    provider.check()
    return provider


def _models(names: list[str]) -> dict[str, "Provider | str | None"]:
    """By label. That leaves the URL out, since it may hold a password and a baseline should not depend on a port."""
    models: dict[str, Provider | str | None] = {}
    for number, name in enumerate(dict.fromkeys(names), 1):
        label = name.partition("@http")[0]
        models[f"{label} #{number}" if label in models else label] = name if name == "app" else _provider(name)
    return models


@commands.command()
def scenario(
    conversation_id: str,
    target: TargetOption = None,
    out: Annotated[Path | None, typer.Option("--out", "-o", help="A new file to write. [default: print it]")] = None,
) -> None:
    """Turn a stored conversation into a scenario."""
    import asyncio

    from yada.testing.recording import scenario_from

    runtime = load(target).runtime
    runtime.worker = runtime.migrate = False

    async def read() -> str:
        async with runtime:
            return await scenario_from(runtime, conversation_id)

    text = asyncio.run(read())
    if out is None:
        typer.echo(text, nl=False)
        return
    try:
        with out.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ConfigError(f"{out} was not written: {error.strerror}. Name a new file in an existing folder.") from error
    typer.echo(f"Wrote {out}. Play it with `yada eval {out}`.")
