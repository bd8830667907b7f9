"""The accuracy of stroke counting, and the training of the shipped stroke model."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import stroke_data
from accuracy import analyze_datasets, read_datasets
from measuring import Context, Figure, format_table

from poseclock import Engine, Segment, Settings, analyze_file
from poseclock.formats.bundle import ASSETS, STROKE_MODEL, SUFFIX, Label
from poseclock.outputs.encode import write_video
from poseclock.types import NONE
from poseclock.workers import count_cpus
from poseclock_train.commands.common import load_tensorflow
from poseclock_train.data import motions
from poseclock_train.data.annotated_clips import AnnotatedClip
from poseclock_train.data.extraction import start_local_workers
from poseclock_train.data.training_dataset import NO_STROKE
from poseclock_train.evaluation.scores import Clip
from poseclock_train.evaluation.stroke_scores import replay_clip, score_strokes
from poseclock_train.models.stroke_hyperparameters import StrokeHyperparameters
from poseclock_train.simulation import rallies
from poseclock_train.simulation.table_tennis import create_table_scene

_TABLE_TENNIS = "table_tennis_poses"
_HYPERPARAMETERS = {  # chosen on inner folds
    "tennis_clips": StrokeHyperparameters(eagerness=2, weight_decay=0.3),
    "thetis_skeletons": StrokeHyperparameters(10, 0.5, depth=True, weight_decay=0.3),
}
_FOLD_COUNT = 5
_RALLY_COUNT, _STROKES_PER_RALLY = 20, 10
_RENDERED_FPS = (15, 25, 30, 60)


def _read_clips(context: Context, name: str) -> list[AnnotatedClip]:
    return [*stroke_data.READERS[name](context.get_data_path(f"strokes/{name}"))]


def _read_negative_clips(context: Context) -> list[AnnotatedClip]:
    """Return the table-tennis model's real `none` footage. A quick run omits the videos, which need pose extraction."""
    clips = [clip for clip in _read_clips(context, "tennis_keypoints") if not clip.segments]
    if not context.is_quick:
        clips += stroke_data.read_negative_videos([context.get_data_path(name) for name in ("handstands", "awkward")])
        clips += map(stroke_data.remove_player, _read_clips(context, "tennis_clips"))
    return clips


def _train_model(context: Context, name: str, clips: Sequence[AnnotatedClip], bundle_path: Path) -> Engine:
    load_tensorflow()
    from poseclock_export.bundle import write_bundle
    from poseclock_train.models import stroke_training
    from poseclock_train.models.training import TrainingConfig

    label_ids = sorted({stroke.label for clip in clips for stroke in clip.segments})
    labels = [NO_STROKE, *(Label(label_id, label_id.capitalize()) for label_id in label_ids)]
    dataset = stroke_training.StrokeDataset(
        labels, clips, [], name == _TABLE_TENNIS, _HYPERPARAMETERS.get(name, StrokeHyperparameters())
    )
    example_count = 10_000 if context.is_quick else 600_000 if name == _TABLE_TENNIS else 300_000
    write_bundle(
        stroke_training.train_stroke_model(dataset, TrainingConfig(0, example_count, 0), {}, lambda *_: None),
        bundle_path,
    )
    return Engine(Settings(bundle_path))


def _join_into_rallies(clips: Sequence[AnnotatedClip]) -> Iterator[AnnotatedClip]:
    rng, strokes = np.random.default_rng(1), [motion for clip in clips for motion in motions.extract_motions(clip)]
    for index in range(_RALLY_COUNT):
        rally = motions.join_motions(strokes, _STROKES_PER_RALLY, rng)
        points_px = rally.points * (200, 200, 200, 1)  # `Stream` rejects coordinates that are too small to be pixels
        clip = stroke_data.build_clip(str(index), NONE, "", points_px, np.arange(len(points_px)) / motions.FPS)
        yield replace(clip, segments=[Segment(stroke.label, stroke.start_s, stroke.end_s) for stroke in rally.strokes])


def _evaluate_fold(
    context: Context, name: str, training: Sequence[AnnotatedClip], held_out: Sequence[AnnotatedClip]
) -> tuple[list[Clip], list[Clip]]:
    """Return the predictions for `held_out`, and for table tennis also for rallies joined from those clips."""
    with tempfile.TemporaryDirectory() as directory:
        engine = _train_model(context, name, training, Path(directory, f"fold{SUFFIX}"))
    joined_clips = _join_into_rallies(held_out) if name == _TABLE_TENNIS else ()
    return [replay_clip(clip, engine) for clip in held_out], [replay_clip(clip, engine) for clip in joined_clips]


def _cross_validate(context: Context, name: str) -> tuple[list[str], list[Clip]]:
    """Return the label count, the accuracy and the accuracy by fold, and the predictions for joined rallies."""
    from sklearn.model_selection import LeaveOneGroupOut, StratifiedGroupKFold

    clips = _read_clips(context, name)
    negatives = _read_negative_clips(context) if name == _TABLE_TENNIS else []
    labels = [clip.segments[0].label if clip.segments else NONE for clip in clips]
    groups = [min(clip.athletes) for clip in clips]
    splitter = LeaveOneGroupOut() if len({*groups}) <= _FOLD_COUNT + 1 else StratifiedGroupKFold(_FOLD_COUNT)
    with start_local_workers(count_cpus()) as executor:
        futures = [
            executor.submit(
                _evaluate_fold, context, name, [clips[i] for i in training] + negatives, [clips[i] for i in held_out]
            )
            for training, held_out in context.limit_items([*splitter.split(labels, labels, groups)])
        ]
        folds, joined_folds = zip(*(future.result() for future in futures), strict=True)
    scores = score_strokes([clip for fold in folds for clip in fold])
    by_fold = ", ".join(f"{score_strokes(fold).accuracy:.0%}" for fold in folds)
    return [str(scores.label_count), f"{scores.accuracy:.1%}", by_fold], [
        clip for fold in joined_folds for clip in fold
    ]


def _format_counts(clips: Sequence[Clip]) -> str:
    scores = score_strokes(clips)
    return f"{scores.counted_strokes} counted of {scores.labelled_strokes}, and {scores.accuracy:.1%} named correctly"


def take_fold_figures(context: Context) -> Figure:
    (stroke_count, accuracy, by_fold), joined_clips = _cross_validate(context, _TABLE_TENNIS)
    rows = [
        (f"{stroke_count} real strokes", f"{accuracy} named correctly; by fold, {by_fold}"),
        (f"{len(joined_clips)} rallies joined from them", _format_counts(joined_clips)),
    ]
    return Figure(
        "The shipped recipe, trained on one handedness and tested on the other, through the bundle and the segmenter.",
        format_table(("Held-out poses", "Result"), rows),
        f"The stroke counter names **{accuracy}** of {stroke_count} real table-tennis strokes, out of fold "
        "([figures](docs/strokes.md#model-card-table-tennis)). Those are poses alone: no real rally has been scored.",
    )


def cross_validate_tennis_sets(context: Context) -> str:
    names = context.limit_items(("tennis_keypoints", "thetis_skeletons", "tennis_clips"), 2)
    rows = ([name, *_cross_validate(context, name)[0]] for name in names)
    return format_table(("Dataset", "Clips", "Named correctly", "By fold"), rows)


def _analyze_rendered_rally(path: Path, fps: int, players: Sequence[rallies.Animation]) -> list[Clip]:
    """Render two players from the side, and count each one's strokes through a zone."""
    scene, clips = create_table_scene(players[0], players[1]), []
    frames = ((index / fps, scene.render(index / fps)) for index in range(round(scene.duration_s * fps)))
    write_video(path, frames, scene.size_wh)
    for player, zone in zip(players, ((0, 0, 0.5, 1), (0.5, 0, 1, 1)), strict=True):
        analysis = analyze_file(path, Engine(Settings(STROKE_MODEL)).with_settings(zone=zone))
        clips.append(Clip("", np.empty(0), analysis.duration, player.strokes, analysis.segments))
    return clips


def take_counting_figures(context: Context) -> Figure:
    rng, futures = np.random.default_rng(100), []
    with start_local_workers(count_cpus()) as executor:
        for fps in context.limit_items(_RENDERED_FPS):
            players = [
                rallies.generate_rally(rng.choice(rallies.SIMULATED_STROKES, _STROKES_PER_RALLY).tolist(), rng)
                for _ in range(2)
            ]
            futures.append(executor.submit(_analyze_rendered_rally, context.scratch / f"{fps}.mp4", fps, players))
        rendered = [clip for future in futures for clip in future.result()]
    ordinary = analyze_datasets(read_datasets(context, "ordinary"), lambda _: STROKE_MODEL)["ordinary"]
    false_count, minutes = sum(len(clip.predicted) for clip in ordinary), sum(clip.duration_s for clip in ordinary) / 60
    rows = [
        (f"rendered: {len(rendered)} players at 15 to 60 fps", _format_counts(rendered)),
        (f"real: {minutes:.1f} minutes of `ordinary` exercise and walking", f"{false_count} false strokes"),
    ]
    return Figure("The shipped model, from video.", format_table(("Footage", "Result"), rows))


def train_shipped_model(context: Context) -> str:
    path = (context.scratch if context.is_quick else ASSETS) / f"{STROKE_MODEL}{SUFFIX}"
    clips = [*_read_clips(context, _TABLE_TENNIS), *_read_negative_clips(context)]
    bundle = _train_model(context, _TABLE_TENNIS, clips, path).bundle
    return f"{path}: {bundle.classifier_name} has {len(bundle.classifier) / 1000:.0f} kB"
