"""Writes scores as one self-contained HTML page: tables, plots, the confusion matrix and the worst clips."""

import base64
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from matplotlib.axes import Axes

from poseclock.errors import escape_unprintable
from poseclock.outputs.pages import render_plot, write_page
from poseclock.outputs.tables import Table
from poseclock.types import NONE, Pixels
from poseclock_train.evaluation.metrics import find_spans
from poseclock_train.evaluation.scores import Clip, Scores

ImageLoader = Callable[[int, float], Pixels | None]  # takes a clip index and a time in seconds

WORST_CLIP_COUNT = 8
_plot_score = partial(render_plot, ylim=(0, 1.02))


@dataclass(frozen=True)
class Report:
    """`clips` and `scores` are keyed by segmenter. The page shows the errors of `selected_segmenter`."""

    title: str
    notes: Sequence[str]
    tables: Sequence[Table]
    clips: Mapping[str, Sequence[Clip]]
    scores: Mapping[str, Scores]
    selected_segmenter: str


def write_score_report(report: Report, output_path: Path, load_image: ImageLoader = lambda index, time_s: None) -> None:
    scores = report.scores[report.selected_segmenter]
    ranked = sorted(range(len(scores.clips)), key=lambda index: scores.clips[index].frame_accuracy)
    worst = [index for index in ranked[:WORST_CLIP_COUNT] if scores.clips[index].frame_accuracy < 1]
    plots = {}
    if scores.frame_count > len(scores.clips):  # photos have neither segments nor edges
        plots = {
            "SF1 by segmenter": _plot_score(lambda axes: _plot_segmenters(axes, report.scores)),
            f"SF1 by label ({report.selected_segmenter})": _plot_score(lambda axes: _plot_labels(axes, scores)),
        }
    if scores.by_edge_distance:
        plots["Frame accuracy by distance from a segment's edge"] = _plot_score(
            lambda axes: _plot_edges(axes, report.scores)
        )
    worst_clips = [_describe_worst_clip(report, index, load_image) for index in worst]
    values = {
        "notes": report.notes,
        "tables": report.tables,
        "selected_segmenter": report.selected_segmenter,
        "scores": scores,
    }
    write_page(
        Path(__file__).parent / "page/scores.html", output_path, report.title, plots=plots, worst=worst_clips, **values
    )


def _describe_worst_clip(report: Report, index: int, load_image: ImageLoader) -> dict[str, object]:
    """Return a clip's template values. Its image is from the middle of its longest run of misclassified frames."""
    scores, clip = report.scores[report.selected_segmenter], report.clips[report.selected_segmenter][index]
    truth, predicted = (
        clip.to_frame_labels(segments, scores.confusion_labels) for segments in (clip.truth, clip.predicted)
    )
    frame = int(max(find_spans((truth != predicted).astype(int), 1), key=np.ptp).sum() - 1) // 2
    time_s = float(clip.frame_times_s[frame])
    pixels = load_image(index, time_s)
    lanes = {"truth": clip.truth, **{name: clips[index].predicted for name, clips in report.clips.items()}}
    return {
        "name": escape_unprintable(clip.name),
        "duration_s": clip.duration_s,
        "accuracy": scores.clips[index].frame_accuracy,
        "time_s": time_s,
        "labelled": scores.confusion_labels[truth[frame]],
        "predicted": scores.confusion_labels[predicted[frame]],
        "jpeg": None
        if pixels is None
        else base64.b64encode(cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes()).decode(),
        "lanes": {name: [hold for hold in holds if hold.label != NONE] for name, holds in lanes.items()},
    }


def _plot_segmenters(axes: Axes, segmenters: Mapping[str, Scores]) -> None:
    for name, scores in segmenters.items():
        axes.plot(scores.thresholds, np.mean([label.sf1 for label in scores.labels.values()], axis=0), label=name)
    axes.set(xlabel="IoU threshold", ylabel="SF1, mean of the labels", xlim=(0, 1))


def _plot_labels(axes: Axes, scores: Scores) -> None:
    for name, label in scores.labels.items():
        axes.plot(scores.thresholds, label.sf1, label=name)
    axes.set(xlabel="IoU threshold", ylabel="SF1", xlim=(0, 1))


def _plot_edges(axes: Axes, segmenters: Mapping[str, Scores]) -> None:
    for name, scores in segmenters.items():
        bands = scores.by_edge_distance
        axes.plot([band.title for band in bands], [band.accuracy for band in bands], "o-", label=name)
    axes.set(xlabel="Seconds from the nearest change of label", ylabel="Frame accuracy")
    axes.tick_params(axis="x", labelsize=7)
