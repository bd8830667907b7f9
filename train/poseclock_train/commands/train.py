"""`poseclock train` and `poseclock preview`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poseclock.cli.options import PATH, make_settings, openpose_options, pose_options
from poseclock.cli.terminal import print_error, print_status, show_progress
from poseclock.errors import escape_unprintable
from poseclock_train.commands.common import (
    create_seed_option,
    extraction_options,
    load_tensorflow,
    make_extractor,
    require_tensorflow,
)
from poseclock_train.models.stroke_hyperparameters import DEFAULT_EAGERNESS, StrokeHyperparameters

if TYPE_CHECKING:
    from poseclock_export.trained import TrainedModel
    from poseclock_train.data.annotated_clips import AnnotatedClip
    from poseclock_train.models.training import TrainingResult

_MIN_STROKES_PER_CLASS = 30  # fewer cause a warning


@click.command()
@click.argument("inputs", nargs=-1, type=PATH, metavar="[INPUT]...")
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="BUNDLE",
    help="Where to write it.  [default: calisthenics.poseclock, or strokes.poseclock]",
)
@click.option("--strokes", is_flag=True, help="Learn to count racket strokes instead of timing holds.")
@click.option(
    "--turn",
    type=click.IntRange(0, 90),
    metavar="DEGREES",
    help="With --strokes: the spread of camera angles around the footage's.  "
    f"[default: {StrokeHyperparameters.turn_deg:g}]",
)
@click.option(
    "--eagerness",
    type=click.FloatRange(-5, 5),
    metavar="NATS",
    help="With --strokes: raise it to miss fewer, or lower it for fewer false ones.  "
    f"[default: {DEFAULT_EAGERNESS:g}, or 0 with the body model's strokes]",
)
@click.option(
    "--skill",
    "new_skills",
    multiple=True,
    metavar="NAME",
    help="A new skill that the footage's labels use. Repeatable.",
)
@click.option("--no-built-in", is_flag=True, help="Leave out the built-in skills, or the body model's strokes.")
@create_seed_option(0)
@click.option(
    "--examples",
    type=click.IntRange(10_000, 10_000_000),
    metavar="N",
    default=300_000,
    show_default=True,
    help="The approximate number of training examples.",
)
@click.option(
    "--held-out",
    type=click.FloatRange(0, 0.5),
    metavar="FRACTION",
    default=0.2,
    show_default=True,
    help="The fraction of the files to hold out for validation.",
)
@click.option(
    "--poses", type=PATH, metavar="DIRECTORY", help="Pose files, as extract writes them.  [default: the cache]"
)
@extraction_options
@pose_options
@openpose_options
def train(
    inputs: Sequence[Path],
    output: Path | None,
    strokes: bool,
    turn: int | None,
    eagerness: float | None,
    new_skills: Sequence[str],
    no_built_in: bool,
    seed: int,
    examples: int,
    held_out: float,
    poses: Path | None,
    workers: int | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Train a classifier, and write a bundle.

    It learns the built-in skills and each INPUT, which is a skill description (.toml), a label file or a directory that
    has one, a directory with a subdirectory of videos or photos for each label, or a table of OpenPose keypoints.
    With --strokes, it learns each label of the INPUTs as a stroke, or with no INPUT the body model's two.
    """
    require_tensorflow("Training")
    from poseclock.formats.bundle import SUFFIX
    from poseclock.formats.files import check_outputs
    from poseclock_train.data.training_dataset import TrainingInputs

    output = output or Path("strokes.poseclock" if strokes else "calisthenics.poseclock")
    check_outputs([output], (SUFFIX,))
    if strokes and new_skills:
        raise click.UsageError("--skill is for holds; with --strokes, every label is learnt")
    if not strokes and (turn is not None or eagerness is not None):
        raise click.UsageError("--turn and --eagerness require --strokes")
    settings, use_built_in = make_settings(options), not no_built_in
    plan = (
        TrainingInputs.read_strokes(inputs, settings)
        if strokes
        else TrainingInputs.read_holds(inputs, new_skills, use_built_in, settings)
    )
    extractor = make_extractor(poses, settings, workers, scheduler, plan.files, strokes)
    with show_progress("Extracting poses", announce=True) as progress:
        dataset = plan.load_dataset(extractor, progress, print_error)
    if strokes:
        _warn_about_stroke_labels(dataset.clips)

    load_tensorflow()
    from poseclock_train.models import hold_training, stroke_training
    from poseclock_train.models.training import TrainingConfig, run_training

    config, zone = TrainingConfig(seed, examples, held_out), settings.zone
    provenance = {
        "zone": (zone.x0, zone.y0, zone.x1, zone.y1),
        "openpose_fps": settings.openpose_fps,
        "openpose_size": settings.openpose_size,
    }

    def train_stroke_model(
        training_clips: "Sequence[AnnotatedClip]", held_out_clips: "Sequence[AnnotatedClip]", _: object
    ) -> "TrainedModel":
        hyperparameters = StrokeHyperparameters(StrokeHyperparameters.turn_deg if turn is None else turn, eagerness)
        stroke_dataset = stroke_training.StrokeDataset(
            [*plan.labels.values()], training_clips, held_out_clips, use_built_in, hyperparameters
        )
        return stroke_training.train_stroke_model(stroke_dataset, config, provenance, progress)

    with show_progress("Training", announce=True) as progress:
        result = (
            run_training(dataset.clips, config, train_stroke_model, output)
            if strokes
            else hold_training.train_hold_bundle(dataset, config, output, provenance, progress)
        )
    (_print_stroke_summary if strokes else _print_hold_summary)(result, output)


@click.command()
@click.argument("description", type=PATH, metavar="SKILL.toml")
@click.option(
    "-o", "--output", type=PATH, metavar="OUT.png|OUT.mp4", help="An image or a video.  [default: SKILL-preview.png]"
)
def preview(description: Path, output: Path | None) -> None:
    """Render the poses of a skill description."""
    from poseclock.formats.files import check_outputs
    from poseclock.outputs.encode import check_video_overwrite
    from poseclock_train.simulation.preview import write_preview_clip, write_preview_sheet
    from poseclock_train.simulation.skills import BUILT_IN_DIRECTORY, load_skills, read_skill

    skill, skills = read_skill(description), load_skills([BUILT_IN_DIRECTORY, description])
    output = output or Path(f"{description.stem}-preview.png")
    check_outputs([output], (".png", ".mp4"))
    if output.suffix.lower() == ".png":
        write_preview_sheet(skill, output)
    else:
        check_video_overwrite(output)
        with show_progress(output.name) as progress:
            write_preview_clip(skills, skill, output, progress)
    print_status(f"Wrote {output}")


def _warn_about_stroke_labels(clips: "Sequence[AnnotatedClip]") -> None:
    from poseclock_train.data.motions import group_segments_by_player

    counts = Counter(segment.label for clip in clips for segment in clip.segments)
    if rare := [f"{label} ({count})" for label, count in sorted(counts.items()) if count < _MIN_STROKES_PER_CLASS]:
        print_error(f"under {_MIN_STROKES_PER_CLASS} labelled strokes is too few to learn well: {', '.join(rare)}")
    for clip in clips:
        if untracked := group_segments_by_player(clip).get(None):
            print_error(
                f"{clip.name}: no player was tracked for long enough in {len(untracked)} of {len(clip.segments)} labels"
            )


def _print_stroke_summary(result: "TrainingResult", output: Path) -> None:
    from poseclock.engine import Engine, Settings
    from poseclock.outputs.tables import print_tables
    from poseclock_train.evaluation import stroke_scores

    held_out, classifier = result.held_out, result.classifier
    if held_out:
        file_count, engine = len(result.trained_on) + len(held_out), Engine(Settings(output))
        click.echo(f"On the {len(held_out)} of {file_count} files that were held out, from their pose files:")
        scores = stroke_scores.score_strokes([stroke_scores.replay_clip(clip, engine) for clip in held_out])
        print_tables(*stroke_scores.build_stroke_tables(scores))
    click.echo(
        f"Wrote {escape_unprintable(str(output))}, which counts "
        f"{', '.join(label.id for label in result.trained.labels[1:])}. Its classifier, {classifier.name}, "
        f"has {len(classifier.content) / 1000:.0f} kB, and agrees with Keras on {classifier.agreement:.1%}."
    )


def _print_hold_summary(result: "TrainingResult", output: Path) -> None:
    from poseclock.outputs.tables import Table, print_tables
    from poseclock_export.trained import FOOTAGE_RECALL_KEY

    trained, classifier, recall = result.trained, result.classifier, result.trained.measured.get(FOOTAGE_RECALL_KEY, {})
    if rows := [
        (
            label.id,
            *counts,
            f"{recall[label.id]:.0%}" if label.id in recall else "not tested",
            ", ".join(label.variants),
        )
        for label in trained.labels
        if any(
            counts := [sum(label.id in clip.labels for clip in side) for side in (result.trained_on, result.held_out)]
        )
    ]:
        print_tables(
            Table("Footage", ("Label", "Files trained on", "Held out", "Held-out poses right", "Variants"), rows)
        )
    click.echo(
        f"Wrote {escape_unprintable(str(output))} ({output.stat().st_size / 1000:.0f} kB, {classifier.name}): "
        f"{len(trained.labels) - 1} skills, after {trained.provenance['epochs']} epochs. "
        f"On {trained.held_out_origin}, it is right on {classifier.accuracy:.1%}, "
        f"and agrees with Keras on {classifier.agreement:.1%}."
    )
