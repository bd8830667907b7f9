"""Compare a result with an earlier result, and with a budget."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from poseclock_devices.bench.metric_names import HIGHER_IS_BETTER, MASF1_TOLERANCE, METRIC_NAMES
from poseclock_devices.bench.result import Result
from poseclock_devices.bench.t_test import compute_welch_p_value

_MIN_RELATIVE_CHANGE = 0.1  # a device drifts by less than this between runs, which the rounds of one run do not show
_SIGNIFICANCE_LEVEL = 0.01
_MIN_LOG_STD = 0.01  # a few rounds can agree by chance


@dataclass(frozen=True)
class Change:
    name: str
    before: float
    after: float
    verdict: str  # better, worse, noise, unsure (no overlap, but too few rounds) or untested (a single round)

    def to_dict(self) -> dict[str, object]:
        return {"name": self.name, "before": self.before, "after": self.after, "verdict": self.verdict}


def compare_results(before: Result, after: Result) -> list[Change]:
    return [
        Change(name, before.figures[name], after.figures[name], _classify_change(name, before, after))
        for name in METRIC_NAMES
        if name in before.figures and name in after.figures
    ]


def describe_setup_differences(before: Result, after: Result) -> list[str]:
    """Return a line for each difference in device, footage, options or library version."""
    old, new = (
        {
            "device": result.device.name,
            "footage": result.footage,
            "options": " ".join(result.options),
            "--fps": result.fps and f"{result.fps:g}",
            "--pose-rate": result.pose_rate and f"{result.pose_rate:g}",
            **result.libraries,
        }
        for result in (before, after)
    )
    rows = ((name, old.get(name) or "none", new.get(name) or "none") for name in old | new)
    return [f"{name}: {old_value} before, {value} now" for name, old_value, value in rows if old_value != value]


def find_budget_violations(result: Result, budget: Mapping[str, float]) -> list[str]:
    violations = ["nobody was in view"] if budget and result.figures.get("classifier_calls") == 0 else []
    for name, limit in budget.items():
        if (value := result.figures.get(name)) is None:
            violations.append(f"{name} was not measured")
        elif value < limit if name in HIGHER_IS_BETTER else value > limit:
            bound = "at least" if name in HIGHER_IS_BETTER else "at most"
            violations.append(f"{name} is {value:g}, and its budget is {bound} {limit:g}")
    return violations


def _classify_change(name: str, before: Result, after: Result) -> str:
    """Return the verdict on metric `name`, from Welch's t-test on the logarithms of its value in each round.

    The rounds are independent samples, because each runs in a separate process.
    """
    old, new = before.figures[name], after.figures[name]
    samples = [[metrics[name] for metrics in result.rounds if name in metrics] for result in (before, after)]
    direction = "better" if (new > old) == (name in HIGHER_IS_BETTER) else "worse"
    if name == "masf1":  # it is deterministic, so every round has the same value
        return direction if abs(new - old) > MASF1_TOLERANCE else "noise"
    if min(map(len, samples)) < 2:
        return "untested"
    if abs(new - old) <= _MIN_RELATIVE_CHANGE * old:
        return "noise"
    old_logs, new_logs = (np.log(np.maximum(sample, 1e-9)) for sample in samples)
    if compute_welch_p_value(old_logs, new_logs, _MIN_LOG_STD) < _SIGNIFICANCE_LEVEL:
        return direction
    return "unsure" if min(map(max, samples)) < max(map(min, samples)) else "noise"
