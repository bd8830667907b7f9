"""Examples from real footage: assignment of labels to poses, the train/validation split, and augmentation."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from poseclock.formats.labels import END_TOLERANCE_S
from poseclock.pose import joints
from poseclock.types import NONE, Floats, Ints, Segment
from poseclock_train.data.examples import Examples, LabelSet, sample_pose_ages
from poseclock_train.data.pose_files import Recording
from poseclock_train.simulation.camera import to_camera_coordinates
from poseclock_train.simulation.pose_noise import add_pose_noise

MAX_SINGLE_STROKE_S = 2.5  # a longer labelled segment contains several strokes
DEPTH_GAIN = 0.4  # BlazePose's depths span about 2.5 times the true ones, measured on the mannequin
_BODY_RADIUS_M = 0.53  # the RMS distance of the body model's joints from their centre
_ROTATION_STD_DEG = (14, 5, 3)  # yaw, tilt and roll
_VERTICAL_BONES = np.array([bone for bone in joints.BONES if bone not in (joints.SHOULDERS, joints.HIPS)]).T


@dataclass(frozen=True, eq=False)
class AnnotatedClip:
    """One labelled video or photo, with its poses."""

    name: str
    sha256: str
    athletes: frozenset[str]
    recording: Recording
    segments: Sequence[Segment]

    @cached_property
    def subsets(self) -> list["LabelSubset"]:
        """Group the usable rows by label. In a segment only the athlete's count; outside one, all are `none`."""
        recording = self.recording
        rows_by_label: dict[tuple[str, str | None], list[int]] = defaultdict(list)
        is_unlabelled = recording.usable.copy()
        for segment in self.segments:
            rows = self.find_rows_between(segment.start - END_TOLERANCE_S, segment.end)
            if recording.duration_s:
                rows = rows[recording.times_s[rows] + END_TOLERANCE_S < segment.end]
            is_unlabelled[rows] = False
            athlete_rows = _select_athlete_rows(recording, rows[recording.usable[rows]])
            rows_by_label[segment.label, segment.variant] += athlete_rows.tolist()
        rows_by_label[NONE, None] = np.flatnonzero(is_unlabelled).tolist()
        return [LabelSubset(self, *key, np.array(indices)) for key, indices in rows_by_label.items() if indices]

    @cached_property
    def rows_by_track(self) -> dict[int, Ints]:
        return group_rows_by_track(self.recording, np.arange(len(self.recording.tracks)))

    def find_rows_between(self, first_s: float, last_s: float) -> Ints:
        """Return the recording's rows from `first_s` to `last_s`, inclusive."""
        order, times_s = self._time_index
        return np.sort(order[np.searchsorted(times_s, first_s) : np.searchsorted(times_s, last_s, "right")])

    @cached_property
    def _time_index(self) -> tuple[Ints, Floats]:
        order = self.recording.times_s.argsort()
        return order, self.recording.times_s[order]

    @property
    def group_keys(self) -> list[str]:
        """Clips with a key in common are copies of one file or show one athlete, and a split keeps them together."""
        return [self.sha256, *sorted(self.athletes)]

    @property
    def labels(self) -> set[str]:
        return {subset.label for subset in self.subsets}


@dataclass(frozen=True, eq=False)
class LabelSubset:
    """The rows of a clip's recording that have one label and variant."""

    clip: AnnotatedClip
    label: str
    variant: str | None
    rows: Ints

    def sample_examples(self, label_set: LabelSet, count: int, rng: np.random.Generator) -> Examples:
        """Return the classifier's input at `count` random times, without augmentation."""
        recording, newest_rows = self.clip.recording, rng.choice(self.rows, count)
        ages_s = sample_pose_ages(rng, count)
        window = np.repeat(newest_rows[:, None], ages_s.shape[1], axis=1)
        if recording.duration_s:  # a photo's pose is repeated, as for a body at rest
            tracks = recording.tracks[newest_rows]
            for track in np.unique(tracks).tolist():
                track_rows, is_in_track = self.clip.rows_by_track[track], tracks == track
                target_times_s = recording.times_s[window[is_in_track]] - ages_s[is_in_track]
                indices = np.searchsorted(recording.times_s[track_rows], target_times_s, "right") - 1
                window[is_in_track] = track_rows[indices.clip(0)]
            ages_s = (recording.times_s[window[:, :1]] - recording.times_s[window]).astype(np.float32)
        targets, variants = (
            np.tile(np.array([name == true_name for name in names], np.float32), (count, 1))
            for names, true_name in ((label_set.ids, self.label), (label_set.variants, self.variant))
        )
        return Examples(recording.landmarks[window], ages_s, targets, variants)


def group_rows_by_track(recording: Recording, rows: Ints) -> dict[int, Ints]:
    rows = rows[recording.tracks[rows].argsort(kind="stable")]
    tracks, first_indices = np.unique(recording.tracks[rows], return_index=True)
    return dict(zip(tracks.tolist(), np.split(rows, first_indices)[1:], strict=True))


def augment_examples(examples: Examples, rng: np.random.Generator) -> Examples:
    """Rotate the camera slightly and add pose noise, so that noise does not distinguish real from synthetic poses."""
    points = examples.poses[..., :3] * np.array([1, -1, -DEPTH_GAIN], np.float32)
    points = points - points[:, :1, joints.BODY].mean(axis=2, keepdims=True)
    radius = np.sqrt(np.square(points[:, :1, joints.BODY, :2]).sum(axis=3).mean(axis=2))[..., None, None]
    yaw_deg, tilt_deg, roll_deg = (rng.normal(0, std_deg, (len(examples), 1)) for std_deg in _ROTATION_STD_DEG)
    camera_points_m = to_camera_coordinates(
        points * _BODY_RADIUS_M / np.maximum(radius, 1e-6), yaw_deg, tilt_deg, roll_deg
    )
    return replace(examples, poses=add_pose_noise(camera_points_m, examples.ages_s, rng, may_crop_feet=False))


def split_clips(
    clips: Sequence[AnnotatedClip], held_out_fraction: float, rng: np.random.Generator
) -> tuple[list[AnnotatedClip], list[AnnotatedClip]]:
    """Return the clips to train on, and up to `held_out_fraction` of them to hold out.

    No label or variant has more than half of its clips held out.
    """
    groups, held_out = list(_group_linked_clips(clips)), list[AnnotatedClip]()
    quota = Counter({key: count // 2 for key, count in _count_labels(clips).items()})
    for group in (groups[index] for index in rng.permutation(len(groups))):
        fits = len(held_out) + len(group) <= held_out_fraction * len(clips) or (held_out_fraction > 0 and not held_out)
        if fits and _count_labels(group) <= quota:
            held_out += group
            quota -= _count_labels(group)
    held_out_set = set(held_out)
    return [clip for clip in clips if clip not in held_out_set], held_out


def _count_labels(clips: Sequence[AnnotatedClip]) -> Counter[tuple[str, str | None]]:
    return Counter((subset.label, subset.variant) for clip in clips for subset in clip.subsets)


def _group_linked_clips(clips: Sequence[AnnotatedClip]) -> Iterator[list[AnnotatedClip]]:
    """Yield the connected components of the graph in which clips with a group key in common are adjacent."""
    clips_by_key = defaultdict(list)
    for clip in clips:
        for key in clip.group_keys:
            clips_by_key[key].append(clip)
    visited: set[AnnotatedClip] = set()
    for component in ([first] for first in clips if first not in visited):
        visited.update(component)
        for key in (key for clip in component for key in clip.group_keys):
            neighbours = [other for other in clips_by_key.pop(key, ()) if other not in visited]
            component.extend(neighbours)
            visited.update(neighbours)
        yield component


def _select_athlete_rows(recording: Recording, rows: Ints) -> Ints:
    """Among simultaneous tracks, keep the least upright one, because bystanders stand and may appear larger."""
    tracks, times_s = recording.tracks[rows], recording.times_s[rows]
    start, end = (recording.landmarks[rows][:, ends, :2] for ends in _VERTICAL_BONES)
    uprightness: Floats = ((end - start)[..., 1] / (np.linalg.norm(end - start, axis=-1) + 1e-6)).mean(axis=1)
    spans_s = {track: (times_s[tracks == track][0], times_s[tracks == track][-1]) for track in np.unique(tracks)}

    def score_track(track: int) -> float:
        return float((1 - uprightness[tracks == track].mean()) * (np.ptp(spans_s[track]) + 1e-3))

    selected: list[int] = []
    for track in sorted(spans_s, key=score_track, reverse=True):
        if not any(
            spans_s[track][0] <= spans_s[other][1] and spans_s[other][0] <= spans_s[track][1] for other in selected
        ):
            selected.append(track)
    return rows[np.isin(tracks, selected)]
