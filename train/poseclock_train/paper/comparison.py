"""Tables that compare measured results with the published ones."""

from collections.abc import Mapping

import numpy as np

from poseclock.outputs.tables import Table
from poseclock_train.evaluation.scores import Scores
from poseclock_train.evaluation.tables import build_edge_table
from poseclock_train.paper import published


def build_comparison_tables(
    runs: Mapping[tuple[str, str], tuple[float, Scores]], segmenters: Mapping[str, Scores]
) -> list[Table]:
    """Return the paper's tables. `runs` maps each (optimizer, activation) to its training loss and raw scores."""
    raw = segmenters["raw"]
    optimizers = [
        (name, f"{runs[name, 'LeakyReLU'][1].frame_accuracy:.2%}", f"{accuracy:.2%}")
        for name, accuracy in published.OPTIMIZER_ACCURACY.items()
        if (name, published.ACTIVATION) in runs
    ]
    activations = []
    for name, published_values in published.ACTIVATIONS.items():
        if (published.OPTIMIZER, name) in runs:
            loss, scores = runs[published.OPTIMIZER, name]
            means = np.mean([(label.recall, label.precision, label.f1) for label in scores.labels.values()], axis=0)
            activations.append(
                (name, *map(_format_comparison, (loss, scores.frame_accuracy, *means), published_values))
            )
    measured_asf1 = {
        segmenter: {"mASF1": scores.masf1, **{name: label.asf1 for name, label in scores.labels.items()}}
        for segmenter, scores in segmenters.items()
    }
    asf1 = [
        (
            name,
            *(_format_comparison(values.get(name), published.ASF1[key][name]) for key, values in measured_asf1.items()),
        )
        for name in ("mASF1", *published.CLASSES)
    ]
    return [
        Table("Optimizers: test accuracy (section 5.1)", ("Optimizer", "Measured", "Published"), optimizers),
        Table(
            "Activations (Table 3): measured, and published in brackets",
            ("Activation", "Training loss", "Accuracy", "Recall", "Precision", "F1"),
            activations,
        ),
        Table(
            "F1 by class (Table 4)",
            ("Class", "Measured", "Published"),
            [
                (name, raw.labels[name].f1 if name in raw.labels else "-", f"{f1:.2f}")
                for name, f1 in published.F1.items()
            ],
        ),
        Table("ASF1 (Table 2): measured, and published in brackets", ("Class", *segmenters), asf1),
        build_edge_table(segmenters),
    ]


def _format_comparison(measured: float | None, published_value: float) -> str:
    return f"{'-' if measured is None else format(measured, '.3f')} ({published_value:.3f})"
