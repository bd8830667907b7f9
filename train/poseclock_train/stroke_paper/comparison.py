"""Scores and compares the five runs. The keys of each `to_dict` are a stored format."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scipy import stats

from poseclock.outputs.tables import Table
from poseclock_train.evaluation.stroke_scores import build_confusion_table
from poseclock_train.stroke_paper.actions import Experiment
from poseclock_train.stroke_paper.mediaeval import CLASSES, get_coarse_labels
from poseclock_train.stroke_paper.presets import RUNS

PUBLISHED_GAIN = 0.048  # the accuracy of the paper's best run minus that of its baseline


@dataclass(frozen=True)
class FoldResult:
    """The result of one run on one fold."""

    predicted: list[str]
    submitted: list[str]
    training_loss: float
    weight_count: int
    latency_s: float  # of the network, for one stroke
    cpu_s: float

    def to_dict(self) -> dict[str, object]:
        return {
            "said": self.predicted,
            "submitted": self.submitted,
            "training_loss": self.training_loss,
            "weights": self.weight_count,
            "latency_s": self.latency_s,
            "cpu_s": self.cpu_s,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "FoldResult":
        return cls(*(stored[key] for key in ("said", "submitted", "training_loss", "weights", "latency_s", "cpu_s")))


@dataclass(frozen=True)
class RunScores:
    run: int
    inputs: str
    accuracy: float
    by_fold: list[float]
    coarse: dict[str, float]  # for MediaEval's classes only
    by_class: dict[str, float]
    confusion: list[list[int]]  # with a row for each true class
    training_loss: float
    weight_count: int
    latency_ms: float
    cpu_ms: float  # for one stroke, including preprocessing

    def to_dict(self) -> dict[str, object]:
        return {
            "run": self.run,
            "inputs": self.inputs,
            "accuracy": self.accuracy,
            "by_fold": self.by_fold,
            "coarse": self.coarse,
            "by_class": self.by_class,
            "confusion": self.confusion,
            "training_loss": self.training_loss,
            "weights": self.weight_count,
            "latency_ms": self.latency_ms,
            "cpu_ms": self.cpu_ms,
        }


def score_run(
    run_index: int, experiment: Experiment, results: Sequence[FoldResult], inputs_cpu_s: Mapping[str, float]
) -> RunScores:
    folds = [
        [(str(action.label), predicted) for action, predicted in zip(test, result.predicted, strict=True)]
        for (_, test), result in zip(experiment.folds, results, strict=True)
    ]
    pairs, classes = [pair for fold in folds for pair in fold], experiment.classes
    pair_counts, class_counts = Counter(pairs), Counter(true for true, _ in pairs)
    parts = get_coarse_labels(CLASSES[0]) if CLASSES[0] in classes else ()
    config = RUNS[run_index]
    preprocessing_s = (
        inputs_cpu_s["decoding"] + config.pose * inputs_cpu_s["poses"] + config.flow * inputs_cpu_s["flow"]
    )
    return RunScores(
        run=run_index + 1,
        inputs=config.title,
        accuracy=statistics.fmean(true == predicted for true, predicted in pairs),
        by_fold=[statistics.fmean(true == predicted for true, predicted in fold) for fold in folds],
        coarse={
            part: statistics.fmean(
                get_coarse_labels(true)[part] == get_coarse_labels(predicted)[part] for true, predicted in pairs
            )
            for part in parts
        },
        by_class={label: pair_counts[label, label] / class_counts[label] for label in classes if class_counts[label]},
        confusion=[[pair_counts[true, predicted] for predicted in classes] for true in classes],
        training_loss=statistics.fmean(result.training_loss for result in results),
        weight_count=results[0].weight_count,
        latency_ms=1000 * statistics.median(result.latency_s for result in results),
        cpu_ms=1000 * (statistics.median(result.cpu_s for result in results) + preprocessing_s),
    )


def build_comparison_tables(runs: Sequence[RunScores], classes: Sequence[str]) -> list[Table]:
    def format_deviation(run: RunScores) -> str:
        return f" ± {statistics.stdev(run.by_fold):.1%}" if len(run.by_fold) > 1 else ""

    header = ("Run", "Accuracy", *map(str.capitalize, runs[0].coarse), "Weights", "Network ms", "Total CPU ms")
    rows = [
        (
            f"{run.run}: {run.inputs}",
            f"{run.accuracy:.1%}{format_deviation(run)}",
            *(f"{accuracy:.1%}" for accuracy in run.coarse.values()),
            f"{run.weight_count:,}",
            f"{run.latency_ms:.1f}",
            f"{run.cpu_ms:.0f}",
        )
        for run in runs
    ]
    by_class = [(label, *(f"{run.by_class[label]:.0%}" for run in runs)) for label in runs[0].by_class]
    best = max(runs, key=lambda run: run.accuracy)
    confusion = build_confusion_table([f"{number} {label}" for number, label in enumerate(classes, 1)], best.confusion)
    return [
        Table("The five runs, with the standard deviation across folds and the time per stroke", header, rows),
        Table("Accuracy by class", ("Class", *(f"Run {run.run}" for run in runs)), by_class),
        Table(f"Run {best.run}. {confusion.title}", ("", *map(str, range(1, len(classes) + 1))), confusion.rows),
    ]


def format_conclusion(runs: Sequence[RunScores]) -> str:
    baseline, best = runs[0], max(runs[1:], key=lambda run: run.accuracy)
    gains = [accuracy - base for accuracy, base in zip(best.by_fold, baseline.by_fold, strict=True)]
    text = (
        f"The paper's best run with pose beat its baseline by {PUBLISHED_GAIN:.1%}. "
        f"Here run {best.run} gains {best.accuracy - baseline.accuracy:+.1%}"
    )
    if len(gains) < 2:
        return f"{text}, on one split."
    low, high = stats.t.interval(0.95, len(gains) - 1, statistics.fmean(gains), max(stats.sem(gains), 1e-9))
    return f"{text}, with a 95% interval over the folds of {max(low, -1):+.1%} to {min(high, 1):+.1%}."
