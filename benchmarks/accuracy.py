"""The accuracy of holds on real footage, and of angles on rendered footage."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from footage import encode_video, read_dataset
from measuring import Context, Figure, format_table

from poseclock import Engine, Frame, Segment, Settings, Stream, analyze_file
from poseclock.analysis import get_finished_segments
from poseclock.formats.bundle import DEFAULT_MODEL, load_bundle
from poseclock.formats.labels import LabelledFile
from poseclock.metrics.form import measure_angles_deg
from poseclock.types import Floats
from poseclock.workers import count_cpus
from poseclock_train.data.extraction import start_local_workers
from poseclock_train.evaluation.scores import LABELS_NOT_IN_PAPER, Clip, score_holds
from poseclock_train.scenes import Actor, Scene, Step
from poseclock_train.simulation.skills import find_shape, load_skills

MIN_IOU = 0.5
_HOLD_HEADER = ("Holds found", "mASF1", "Frame accuracy", "Median time error")
_TRANSFORMS = {"at 6 fps": "fps=6", "mirrored": "hflip"}
_SIDE_VIEW_SKILLS = ("planche", "front_lever", "back_lever", "handstand", "l_sit", "v_sit")

Datasets = Mapping[str, Sequence[LabelledFile]]


def read_datasets(context: Context, *names: str) -> dict[str, Sequence[LabelledFile]]:
    return {name: context.limit_items(read_dataset(context.get_data_path(name)), 2) for name in names}


def make_hold_variants(holds: Sequence[LabelledFile]) -> dict[str, Sequence[LabelledFile]]:
    """Return a copy of `holds` for each of `_TRANSFORMS`."""
    options = {name: f"-vf {video_filter} -crf 16 -preset veryfast" for name, video_filter in _TRANSFORMS.items()}
    return {name: [replace(item, path=encode_video(item.path, options[name])) for item in holds] for name in options}


def analyze_datasets(datasets: Datasets, get_model: Callable[[LabelledFile], str | None]) -> dict[str, list[Clip]]:
    """Run the whole pipeline on every file, with default settings and the model that `get_model` gives for it."""
    with start_local_workers(count_cpus()) as executor:
        futures = {
            name: [executor.submit(_analyze_clip, item, get_model(item) or DEFAULT_MODEL) for item in items]
            for name, items in datasets.items()
        }
        return {name: [future.result() for future in futures[name]] for name in futures}


@cache
def _load_engine(model: str) -> Engine:
    return Engine(Settings(model))


def _analyze_clip(item: LabelledFile, model: str) -> Clip:
    return Clip.from_analysis(item, analyze_file(item.path, _load_engine(model), record=True))


def is_match(true: Segment, predicted: Segment) -> bool:
    intersection_s = min(true.end, predicted.end) - max(true.start, predicted.start)
    union_s = max(true.end, predicted.end) - min(true.start, predicted.start)
    return true.label == predicted.label and intersection_s >= MIN_IOU * union_s


def count_matched_holds(clips: Sequence[Clip], label: str | None = None) -> str:
    """Return "N of M" for the true holds of `label`, or of any label. Return "" if there are none."""
    matches = [
        any(is_match(true, predicted) for predicted in clip.predicted)
        for clip in clips
        for true in clip.truth
        if label in (None, true.label)
    ]
    return f"{sum(matches)} of {len(matches)}" if matches else ""


def format_hold_scores(clips: Sequence[Clip]) -> list[str]:
    """Return the cells under `_HOLD_HEADER`."""
    scores = score_holds(clips)
    error_s = scores.median_hold_time_error_s
    return [count_matched_holds(clips), f"{scores.masf1:.2f}", f"{scores.frame_accuracy:.1%}", f"{error_s:.2f} s"]


def take_hold_figures(context: Context) -> Figure:
    datasets = read_datasets(context, "holds_train", "holds", "photos")
    clips = analyze_datasets(datasets | make_hold_variants(datasets["holds"]), lambda _: context.model)
    titles = {"holds_train": "`holds_train`, unseen", "holds": "`holds`, development"}
    titles |= {name: f"`holds` {name}" for name in _TRANSFORMS}
    rows = [[title, *format_hold_scores(clips[name])] for name, title in titles.items()]
    photos = score_holds(clips["photos"])
    photo_counts = {name: f"{round(s.recall * s.frame_count)} of {s.frame_count}" for name, s in photos.labels.items()}
    label_rows = [
        [
            label.id,
            *(count_matched_holds(clips[name], label.id) for name in ("holds_train", "holds")),
            photo_counts.get(label.id, ""),
        ]
        for label in load_bundle().labels
    ]
    return Figure(
        f"The whole pipeline with default settings. A hold is found if its label is right at IoU {MIN_IOU}. Of "
        f"{len(photos.clips)} photos, {photos.correct_skill_count} get the right label, and "
        f"{photos.correct_variant_count} of {photos.variant_count} the right variant.",
        format_table(("Footage", *_HOLD_HEADER), rows)
        + "\n\n"
        + format_table(("Found", "`holds_train`", "`holds`", "`photos`"), label_rows),
        "On real footage that neither training nor tuning saw, mostly handstands, it finds **{}** holds, with mASF1 "
        "**{}** and a median error of {} in hold time ([model card](docs/model-card.md)).".format(
            *rows[0][1:3], rows[0][4]
        ),
    )


def take_false_hold_figures(context: Context) -> Figure:
    datasets = read_datasets(context, "exercises", "reps", "ordinary", "handstands")
    skills = tuple(label.id for label in load_bundle().labels)
    datasets["reps"] = [item for item in datasets["reps"] if not item.path.name.startswith(skills)]
    clips, rows = analyze_datasets(datasets, lambda _: context.model), []
    for title, group, ignored_labels in (
        ("`exercises`, unseen", clips["exercises"], ()),
        ("`reps`, unseen", clips["reps"], ()),
        ("`ordinary` and `handstands`, development", clips["ordinary"] + clips["handstands"], LABELS_NOT_IN_PAPER),
    ):
        counts = [sum(hold.label not in ignored_labels for hold in clip.predicted) for clip in group]
        duration_s = sum(clip.duration_s for clip in group)
        affected = f"{np.count_nonzero(counts)} of {len(group)}"
        rows.append([title, f"{duration_s / 60:.0f}", affected, sum(counts), f"{3600 * sum(counts) / duration_s:.0f}"])
    return Figure(
        "Clips of `reps` that are named after a skill, such as front lever rows, are left out. In the last row, "
        "handstands and L-sits do not count as false.",
        format_table(("Footage", "Minutes", "Clips with a false hold", "False holds", "An hour"), rows),
        f"Ordinary exercise that it has not seen gives **{rows[0][-1]} false holds an hour** on {rows[0][1]} minutes "
        f"from one studio, and {rows[1][-1]} an hour on {rows[1][1]} minutes of calisthenics repetitions.",
    )


def _compute_true_angles_deg(points_m: Floats) -> Floats:
    """Return the body line, elbow and hip angles of (33, 3) points."""
    shoulders, hips, knees, ankles = (points_m[[index, index + 1]].mean(axis=0) for index in (11, 23, 25, 27))
    limbs = np.diff([points_m[[11, 13, 15]], [shoulders, hips, knees]], axis=1)
    limbs /= np.linalg.norm(limbs, axis=2, keepdims=True)
    line = (ankles - shoulders) / np.linalg.norm(ankles - shoulders)
    angles: Floats = np.degrees([np.arcsin(line[1]), *np.arccos(limbs.prod(axis=1).sum(axis=1).clip(-1, 1))])
    return angles


def _build_centred_scene(actor: Actor, tilt_deg: float) -> Scene:
    hip_m = actor.compute_points_m(0)[[23, 24]].mean(axis=0)
    return Scene([replace(actor, x_m=-float(hip_m[0]))], centre_m=float(hip_m[1]), tilt_deg=tilt_deg)


def take_angle_figures(context: Context) -> Figure:
    skills, engine, exact_errors_deg, estimated_errors_deg = load_skills(), Engine(), [], []
    for name in context.limit_items(_SIDE_VIEW_SKILLS):
        shape = find_shape(skills, name)
        actor = Actor(
            [Step(shape.with_fixed_angles(shape.compute_mean_angles()), 1)], on_rings="lever" in name, facing_deg=84
        )
        true_deg = _compute_true_angles_deg(actor.compute_points_m(0).astype(float))
        for facing_deg in range(0, 360, 6):
            for scene in (_build_centred_scene(replace(actor, facing_deg=facing_deg), tilt) for tilt in (-5, 0, 8)):
                landmarks = np.c_[scene.to_pixels(scene.actors[0].compute_points_m(0))[:, :3], np.ones(33)]
                exact_errors_deg.append(measure_angles_deg(landmarks[None])[0] - true_deg)
        stream, image = Stream(engine), _build_centred_scene(actor, 0).render(0)
        events = [event for index in range(8) for event in stream.push(Frame.from_rgb(index / 8, image))]
        for hold in get_finished_segments(events + stream.close()):
            measured_deg = np.array([hold.body_angle_deg, hold.elbow_bend_deg, hold.hip_bend_deg], float)
            estimated_errors_deg.append(measured_deg - true_deg)
    errors_deg = {
        "the renderer's, from 180 viewpoints": exact_errors_deg,
        f"BlazePose's, in {len(estimated_errors_deg)} side views": estimated_errors_deg,
    }
    rows = [[title, *map("{:.1f}°".format, np.nanmax(np.abs(errors), axis=0))] for title, errors in errors_deg.items()]
    return Figure(
        f"The largest error wherever an angle is given, on the typical poses of {len(_SIDE_VIEW_SKILLS)} skills.",
        format_table(("Landmarks", "Body line", "Elbow", "Hip"), rows),
    )
