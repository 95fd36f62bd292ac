"""Results of many trials: as text, JSON and JUnit, and against a baseline."""

import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import comb, sqrt
from pathlib import Path
from xml.etree import ElementTree

from pydantic import BaseModel, NonNegativeInt, ValidationError

from yada.core.errors import ConfigError
from yada.core.messages import Usage
from yada.core.text import reveal, to_plain
from yada.testing.scenario import Scenario
from yada.testing.trials import Trial

SCRIPTED = "scripted"
SIGNIFICANCE = 0.05
_WRITES = {
    "stubbed": "Writes outside a sandbox were stubbed: they reached no backend.",
    "real": "Writes outside a sandbox went to the REAL backend.",
}


def printable(text: str) -> str:
    """For a terminal, and for XML, which cannot hold control characters."""
    return reveal(text, keep="\n\t")


class Score(BaseModel):
    """What a baseline needs of a saved result."""

    scenario: str
    model: str
    passed: NonNegativeInt
    played: NonNegativeInt


class _Saved(BaseModel):
    results: list[Score]


def load_baseline(path: Path) -> list[Score]:
    try:
        scores = _Saved.model_validate_json(path.read_text(encoding="utf-8-sig")).results
    except (OSError, UnicodeError, ValidationError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a report"
        raise ConfigError(f"The baseline {path} cannot be read: {cause}. Make one with `yada eval --json`.") from error
    return [each for each in scores if each.played]


@dataclass
class Result:
    """One scenario on one model."""

    scenario: Scenario
    model: str
    trials: list[Trial]
    before: Score | None

    @property
    def played(self) -> int:
        return sum(not trial.skipped for trial in self.trials)

    @property
    def passed(self) -> int:
        return sum(trial.passed for trial in self.trials)

    @property
    def has_regressed(self) -> bool:
        """Whether so few passes would be unlikely had nothing changed, by Fisher's one-sided exact test."""
        if not (self.before and self.played):
            return False
        total, passes = self.played + self.before.played, self.passed + self.before.passed
        ways = sum(comb(passes, k) * comb(total - passes, self.played - k) for k in range(self.passed + 1))
        return ways / comb(total, self.played) <= SIGNIFICANCE

    def explain(self) -> str:
        failed = [trial for trial in self.trials if trial.failures]
        count = f"The first of {len(failed)} failed trials:\n" if len(failed) > 1 else ""
        return printable(count + failed[0].explain()) if failed else ""


def interval(passed: int, played: int) -> tuple[float, float]:
    """Wilson's 95% interval for a pass rate."""
    z = 1.96
    middle, spread = passed + z * z / 2, z * sqrt(passed * (played - passed) / played + z * z / 4)
    return max(0, (middle - spread) / (played + z * z)), min(1, (middle + spread) / (played + z * z))


@dataclass
class Report:
    min_pass_rate: float = 1
    baseline: Sequence[Score] = ()
    results: list[Result] = field(default_factory=list)
    is_complete: bool = True

    def add(self, scenario: Scenario, model: str, trials: list[Trial]) -> Result:
        """A baseline of one model serves for any; of several, each serves for itself."""
        is_single = len({each.model for each in self.baseline}) == 1
        scores = (each for each in self.baseline if each.scenario == scenario.name)
        result = Result(scenario, model, trials, next((s for s in scores if is_single or s.model == model), None))
        self.results.append(result)
        return result

    def verdict(self, result: Result) -> str:
        if not result.played:
            return "skip"
        return "FAIL" if result.passed / result.played < self.min_pass_rate or result.has_regressed else "pass"

    @property
    def is_ok(self) -> bool:
        verdicts = set(map(self.verdict, self.results))
        return self.is_complete and "pass" in verdicts and "FAIL" not in verdicts

    def line(self, result: Result) -> str:
        parts = [self.verdict(result), result.scenario.name]
        parts += [] if result.model == SCRIPTED else [f"[{result.model}]"]
        if not result.played:
            parts.append(f"({result.trials[0].skipped})")
        elif result.played > 1 or result.model != SCRIPTED:
            low, high = interval(result.passed, result.played)
            parts.append(f"{result.passed}/{result.played} (95% interval {low:.0%}-{high:.0%})")
        if before := result.before:
            parts.append(f"baseline {before.passed}/{before.played}{', regressed' * result.has_regressed}")
        elif self.baseline:
            parts.append("not in the baseline")
        parts += ["(model-judged)"] if any(trial.judged_by for trial in result.trials) else []
        if unchecked := result.trials[0].unchecked:
            parts.append(f"(NOT CHECKED: {'; '.join(unchecked)})")
        return printable("  ".join(parts))

    def summary(self) -> str:
        blocks = [
            f"{self.line(result)}\n{printable(result.scenario.place)}\n{textwrap.indent(result.explain(), '  ')}\n"
            for result in self.results
            if self.verdict(result) == "FAIL"
        ]
        models = list(dict.fromkeys(result.model for result in self.results))
        blocks += [self._comparison(models)] if len(models) > 1 else []
        blocks += map(self._total, models)
        trials = [trial for result in self.results for trial in result.trials if not trial.skipped]
        blocks += sorted({_WRITES[trial.writes] for trial in trials if trial.writes in _WRITES})
        if unchecked := sum(len(result.trials[0].unchecked) for result in self.results):
            blocks.append(f"Expectations NOT CHECKED: {unchecked}. A criterion needs --judge, and a cost --model.")
        for judge in sorted({trial.judged_by for trial in trials if trial.judged_by}):
            blocks.append(f"Model-judged results are the opinion of {judge}.")
        return "\n".join(blocks if self.is_complete else [*blocks, "Interrupted: the other scenarios were not played."])

    def _total(self, model: str) -> str:
        results = [result for result in self.results if result.model == model]
        verdicts = [self.verdict(result) for result in results]
        trials = [trial for result in results for trial in result.trials]
        text = f"{model}: {verdicts.count('pass')} passed, {verdicts.count('FAIL')} failed"
        text += f", {verdicts.count('skip')} skipped" if "skip" in verdicts else ""
        if model != SCRIPTED and (played := sum(result.played for result in results)):
            passed, usage = sum(trial.passed for trial in trials), sum((trial.usage for trial in trials), Usage())
            cost = "cost unknown" if usage.cost is None else f"${usage.cost:.4f}"
            text += f"; {passed} of {played} trials passed ({passed / played:.0%}); {usage.total_tokens} tokens, {cost}"
        return f"{text}; {sum(trial.seconds for trial in trials):.1f} s"

    def _comparison(self, models: list[str]) -> str:
        rows = {"": models}
        for result in self.results:
            rows.setdefault(result.scenario.name, []).append(f"{result.passed}/{result.played}")
        lines = [
            "  ".join([*(cell.rjust(len(model)) for cell, model in zip(cells, models, strict=False)), name]).rstrip()
            for name, cells in rows.items()
        ]
        return printable("\n".join(lines)) + "\n"

    def to_json(self) -> str:
        results = [
            {
                "scenario": result.scenario.name,
                "place": result.scenario.place,
                "model": result.model,
                "verdict": self.verdict(result).lower(),
                "passed": result.passed,
                "played": result.played,
                "interval": interval(result.passed, result.played) if result.played else None,
                "baseline": result.before,
                "regressed": result.has_regressed,
                "trials": result.trials,
            }
            for result in self.results
        ]
        return json.dumps(to_plain({"ok": self.is_ok, "results": results}), indent=2) + "\n"

    def to_junit(self) -> str:
        verdicts = [self.verdict(result) for result in self.results]
        counts = {"tests": len(verdicts), "failures": verdicts.count("FAIL"), "skipped": verdicts.count("skip")}
        root = ElementTree.Element("testsuites")
        suite = ElementTree.SubElement(root, "testsuite", {k: str(v) for k, v in counts.items()}, name="yada eval")
        for result, verdict in zip(self.results, verdicts, strict=True):
            name, seconds = printable(result.scenario.name), f"{sum(trial.seconds for trial in result.trials):.3f}"
            case = ElementTree.SubElement(suite, "testcase", name=name, classname=printable(result.model), time=seconds)
            if verdict != "pass":
                tag = "failure" if verdict == "FAIL" else "skipped"
                ElementTree.SubElement(case, tag, message=self.line(result)).text = result.explain()
            ElementTree.SubElement(case, "system-out").text = self.line(result)
        ElementTree.indent(root)
        return ElementTree.tostring(root, encoding="unicode") + "\n"
