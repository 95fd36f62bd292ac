"""Plays one scenario through a real runtime, on an empty store."""

import asyncio
import logging
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from yada.core.entries import END_OF_JOURNAL, Recorded
from yada.core.errors import ConfigError
from yada.core.messages import Usage
from yada.core.operation_rules import Decision
from yada.core.records import Run
from yada.core.transaction import Transaction
from yada.providers import Provider, provider_for
from yada.runtime.runtime import Runtime
from yada.store import queries
from yada.testing.expectations import Failure, apply, failed_check, failed_judgement, unmet
from yada.testing.fake import Fake
from yada.testing.parts import suggest
from yada.testing.rig import Rig, RiggedAgent, TurnScripts
from yada.testing.sandboxes import enter_sandbox, shared_tools
from yada.testing.scenario import Expect, Sandbox, Scenario, Turn
from yada.testing.seen import Seen, observe, transcript_of
from yada.testing.slips import broken_calls, misspellings
from yada.testing.stage import Stage, open_stage
from yada.tools.moments import Moment


@dataclass
class Trial:
    """One playing of a scenario."""

    failures: list[Failure] = field(default_factory=list)
    skipped: str | None = None
    """Why it was not played."""
    unchecked: list[str] = field(default_factory=list)
    """Expectations that a script could not be held to, for want of a judge or a price."""
    judged_by: str | None = None
    writes: str = "stubbed"
    """Where approved writes went: stubbed, sandbox or real."""
    transcript: list[str] = field(default_factory=list)
    log: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0

    @property
    def passed(self) -> bool:
        return not (self.failures or self.skipped)

    def explain(self) -> str:
        lines = [self.skipped] if self.skipped else []
        for each in self.failures:
            lines += [each.what, f"  expected: {each.expected}", f"  actual:   {each.actual}"]
        for title, section in (("transcript", self.transcript), ("log", self.log)):
            lines += [title, *("  " + line.replace("\n", "\n    ") for line in section)] if section else []
        return "\n".join(lines)


async def play(
    scenario: Scenario,
    runtime: Runtime | None = None,
    *,
    model: Provider | str | None = None,
    judge: Provider | str | None = None,
    allow_writes: bool = False,
    stage: Stage | None = None,
) -> Trial:
    """Play a scenario once.

    Args:
        runtime: The application. It lends its agents and deps, and is never started. A sandbox takes its place, and may
            not write through anything that it shares with this one.
        model: A model to use instead of the scripts, or "app" for the application's own.
        judge: The model that grades `judge` expectations. With `model` they require one. With scripts they are
            otherwise left unchecked.
        allow_writes: Outside a sandbox, let approved writes without a stub reach the real tools.
        stage: One from `open_stage`, which saves starting a runtime for each of many trials.
    """
    trial, started = Trial(writes="real" if allow_writes else "stubbed"), time.perf_counter()
    if model and scenario.scripted_only:
        return Trial(skipped="It is scripted_only.")
    require_judge(scenario, model, judge)
    if not any(_can_be_checked(each, has_judge=bool(judge), has_model=bool(model)) for each in scenario.expectations):
        return Trial(skipped="It expects only a judge's opinion, which needs --judge, or a cost, which needs --model.")
    if not (runtime or scenario.sandbox):
        raise ConfigError(f"The scenario {scenario.name!r} has no sandbox. Pass the application's runtime.")
    model = provider_for(model) if isinstance(model, str) and model != "app" else model
    judge = provider_for(judge) if isinstance(judge, str) else judge
    try:
        async with AsyncExitStack() as stack:
            stack.enter_context(_capture_log(trial.log))
            if judge:
                stack.push_async_callback(judge.close)
            entered = Moment.now()
            if scenario.sandbox:
                trial.writes, sandbox = "sandbox", await enter_sandbox(stack, scenario.sandbox)
            else:
                assert runtime
                sandbox = Sandbox(runtime)
            stage = stage or await stack.enter_async_context(open_stage())
            is_guarded = bool(scenario.sandbox) and not allow_writes
            await _Player(scenario, sandbox, stage, trial, judge).play(model, runtime, entered, is_guarded)
    except Exception as error:  # a broken helper fails its scenario, not the whole evaluation
        trial.failures.append(Failure("scenario", "to run to its end", f"{type(error).__name__}: {error}"))
        trial.log += [] if isinstance(error, ConfigError) else ["".join(traceback.format_exception(error, limit=-3))]
    trial.seconds = time.perf_counter() - started
    return trial


def verify(scenario: Scenario, runtime: Runtime | None = None, **options: Any) -> Trial:
    """`play` for a pytest test that is not async: it fails or skips the test unless the scenario passes."""
    __tracebackhide__ = True
    trial = asyncio.run(play(scenario, runtime, **options))
    if trial.skipped:
        import pytest

        pytest.skip(trial.skipped)
    if trial.failures:
        raise AssertionError(f"{scenario.name} {scenario.place}\n{trial.explain()}")
    if trial.unchecked:
        warnings.warn(f"{scenario.name}: left unchecked: {'; '.join(trial.unchecked)}", stacklevel=2)
    return trial


def require_judge(scenario: Scenario, model: Provider | str | None, judge: Provider | str | None) -> None:
    """A real model's pass rate must not count a criterion that nobody checked."""
    is_live = model and not isinstance(model, Fake) and not scenario.scripted_only
    if is_live and not judge and any(each.judge for each in scenario.expectations):
        raise ConfigError(
            f"The scenario {scenario.name!r} has a `judge` criterion, and there is no judge to check it. "
            "Name one with --judge provider:name (judge= in Python), or leave the scenario out."
        )


def _can_be_checked(expect: Expect, *, has_judge: bool, has_model: bool) -> bool:
    has_budget = expect.at_most and (has_model or expect.at_most.model_fields_set != {"cost"})
    return bool(expect.model_fields_set - {"judge", "at_most"} or has_budget or (expect.judge and has_judge))


@contextmanager
def _capture_log(lines: list[str]) -> Iterator[None]:
    """The cause of a tool's or a model's failure goes only to the log, and a failed trial should show it."""

    class Keep(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            lines.append(record.getMessage() + (f": {record.exc_info[1]!r}" if record.exc_info else ""))

    logger, handler = logging.getLogger("yada"), Keep(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _end_lease(tx: Transaction) -> None:
    if tx.head.run and tx.head.run.status == "running":
        tx.head.due_at = tx.now


class _Player:
    def __init__(
        self, scenario: Scenario, sandbox: Sandbox, stage: Stage, trial: Trial, judge: Provider | None
    ) -> None:
        self.scenario, self.app, self.backend = scenario, sandbox.runtime, sandbox.backend
        self.runtime, self.trial, self.judge = stage, trial, judge
        self.rig = Rig(scenario, self.app.deps, real_writes=trial.writes != "stubbed")
        self.journal: list[Recorded] = []
        self.is_scripted = True

    async def play(
        self, model: Provider | str | None, deployed: Runtime | None, entered: Moment, is_guarded: bool
    ) -> None:
        scenario, app = self.scenario, self.app
        name = scenario.agent or next(iter(app.agents), "")
        if name not in app.agents:
            raise ConfigError(f"There is no agent {name!r}. {suggest(name, list(app.agents))}")
        own = app.agents[name].model
        if not (model or isinstance(own, Fake) or all(turn.model for turn in scenario.turns)):
            self.trial.skipped = "A turn has no `model` script. Add one, or give --model."
            return
        chosen = model if isinstance(model, Provider) else own if model else TurnScripts(self.rig, own)
        self.is_scripted = isinstance(chosen, Fake | TurnScripts)
        for use in scenario.given:
            await apply(use, self.backend)
        shared = shared_tools(app, app.agents[name], deployed, entered) if is_guarded else []
        async with self.runtime.hosting(RiggedAgent(app.agents[name], chosen, self.rig, scenario.limits, shared), app):
            self.rig.on_crash = lambda conversation: self.runtime.node().store.commit(conversation, _end_lease)
            await self._converse()

    async def _converse(self) -> None:
        run, rig, last = None, self.rig, len(self.scenario.turns)
        for number, turn in enumerate(self.scenario.turns, 1):
            after, sent = self.journal[-1].seq if self.journal else 0, len(rig.executed)
            were_down = rig.receipts_are_down
            rig.begin(turn)
            for operation in await self.runtime.operator.unresolved() if were_down else ():
                await self.runtime.operator.recheck(operation.id)  # as a worker would, a little later
            run = await self._take_turn(turn, run.conversation_id if run else None, f"turn {number}")
            store = self.runtime.node().store
            self.journal += await store.read(queries.journal_between, run.conversation_id, after, END_OF_JOURNAL)
            self.trial.transcript, self.trial.usage = transcript_of(self.journal), self.trial.usage + run.usage
            said = [turn.expect, self.scenario.expect if number == last else None]
            if run.error and not any(each and (each.status or each.error) for each in said):
                self._fail(f"turn {number}", Failure("status", "not failed", f"failed ({run.error.code})"))
            await self._hold(turn.expect, observe(self.journal, after, run, rig.executed[sent:]), f"turn {number}")
        assert run
        seen = observe(self.journal, 0, run, rig.executed)
        for name in sorted(rig.held_back):
            cause = (
                "it is the application's own, so it was stubbed. Build the tool in the sandbox function, "
                "or have it take its backend from ctx.deps and give each runtime its own deps."
            )
            self._fail("scenario", Failure("sandbox", f"{name} to reach a throwaway backend", cause))
        await self._hold(self.scenario.expect, seen, "conversation")
        self._fail("scenario", *misspellings(self.scenario, rig.tools, seen.calls))
        if self.is_scripted:
            self._fail("scenario", *broken_calls(self.scenario, rig.tools, self.journal))

    async def _take_turn(self, turn: Turn, conversation_id: str | None, label: str) -> Run:
        user = self.runtime.for_user(self.scenario.identity.build())
        run = await user.run(turn.say, conversation_id=conversation_id, page=turn.page)
        answered: set[str] = set()
        while turn.decide and (cards := [o for o in run.operations if o.status == "proposed" and o.id not in answered]):
            choices = [turn.decide[min(len(answered) + index, len(turn.decide) - 1)] for index in range(len(cards))]
            answered.update(card.id for card in cards)
            await self._change_the_world(turn, [card.id for card in cards])
            decisions = [
                Decision(card.id, choice.decision, card.digest, choice.reason)
                for card, choice in zip(cards, choices, strict=True)
                if choice.decision == "approve" or choice.decision == "deny"
            ]
            await user.decide(decisions)
            run = await user.wait(run.id)
            if any(choice.decision == "cancel" for choice in choices):
                run = await user.cancel(run.id)
        if len(answered) < len(turn.decide):
            self._fail(label, Failure("decide", f"{len(turn.decide)} to decide", f"{len(answered)} proposed"))
        elif self.rig.armed:
            self._fail(label, Failure("faults", f"{', '.join(sorted(self.rig.armed))} to strike", "no write was sent"))
        return run

    async def _change_the_world(self, turn: Turn, open_cards: list[str]) -> None:
        kinds = {kind for kind in ("moved_state", "withdrawn_permission") if self.rig.strikes(kind)}
        for fault in (each for each in turn.faults if each.kind in kinds):
            if fault.by:
                await apply(fault.by, self.backend)
            else:
                for id in open_cards:
                    self.rig.simulate(fault.kind, id)

    async def _hold(self, expect: Expect | None, seen: Seen, label: str) -> None:
        if expect is None:
            return
        if self.is_scripted and seen.usage.cost is None and expect.at_most and expect.at_most.cost is not None:
            self.trial.unchecked.append(f"{label}: at_most cost")
            seen = replace(seen, usage=replace(seen.usage, cost=0))
        self._fail(label, *unmet(expect, seen))
        for check in expect.check or ():
            self._fail(label, await failed_check(check, self.backend, seen))
        for criterion in expect.judge or ():
            if self.judge:
                self.trial.judged_by = self.judge.label
                self._fail(label, await failed_judgement(self.judge, criterion, self.trial.transcript))
            else:
                self.trial.unchecked.append(f"{label}: judge {criterion!r}")

    def _fail(self, label: str, *failures: Failure | None) -> None:
        self.trial.failures += [replace(each, what=f"{label}: {each.what}") for each in failures if each]
