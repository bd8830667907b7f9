"""Readers of the four public stroke datasets. Each clip's `athletes` holds the group that folds are split by."""

import csv
import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from poseclock.errors import SourceError
from poseclock.formats.files import find_media_files, is_video
from poseclock.pose import joints
from poseclock.pose.store import get_cache_directory
from poseclock.types import LANDMARK_COUNT, NONE, Floats, Segment
from poseclock_train.data.annotated_clips import DEPTH_GAIN, AnnotatedClip
from poseclock_train.data.extraction import Extractor
from poseclock_train.data.motions import JOINTS, find_player_track, remove_hands
from poseclock_train.data.pose_files import Recording, read_recording

_FPS = 30
_EXCLUDED_VIDEOS = re.compile("hevc|table_tennis")  # a copy of a test clip, and real rallies
# The Kinect joint for each of joints.BODY. Its head stands for the nose.
_KINECT_JOINTS = (0, 6, 13, 1, 8, 3, 10, 4, 11, 5, 12, 2, 9)


def read_table_tennis_poses(directory: Path) -> Iterator[AnnotatedClip]:
    with np.load(directory / "poses.npz") as file:
        landmarks, times_s = np.insert(file["landmarks"], 2, 0, axis=2), file["time"].astype(float)
    for row in _read_index(directory):
        rows = _get_row_range(row)
        yield build_clip(
            f"{directory.name}/{row['clip']}",
            row["label"],
            row["handedness"],
            landmarks[rows][:, JOINTS],
            times_s[rows],
        )


def read_tennis_keypoints(directory: Path) -> Iterator[AnnotatedClip]:
    for row, points in zip(_read_index(directory), np.load(directory / "keypoints_xy.npy"), strict=True):
        label = NONE if row["label"] == "neutral" else row["label"]
        yield build_clip(
            f"{directory.name}/{row['row']}",
            label,
            row["video"],
            _add_missing_joints(500 * points),
            np.arange(len(points)) / _FPS,
        )


def read_thetis_skeletons(directory: Path) -> Iterator[AnnotatedClip]:
    """Yield front views, with depth relative to the hips and on BlazePose's scale."""
    with np.load(directory / "joints.npz") as file:
        all_points = file["joints"][:, _KINECT_JOINTS].astype(np.float32)
    hips = [joints.BODY.index(hip) for hip in joints.HIPS]
    for index, row in enumerate(_read_index(directory)):
        points = all_points[_get_row_range(row)]
        tracked = np.flatnonzero(points.any(axis=(1, 2)))
        points[..., 2] -= points[:, hips, 2].mean(axis=1, keepdims=True)
        points = points[tracked] * (-1, -1, 1 / DEPTH_GAIN) / 5
        yield build_clip(
            f"{directory.name}/{index}", row["label"], row["player"], _add_missing_joints(points), tracked / _FPS
        )


def read_tennis_clips(directory: Path) -> Iterator[AnnotatedClip]:
    rows = _read_index(directory)
    for row, (sha256, recording) in zip(
        rows, extract_recordings([directory / row["file"] for row in rows]), strict=True
    ):
        yield AnnotatedClip(
            row["file"], sha256, frozenset([row["scene"]]), recording, [Segment(row["label"], 0, recording.duration_s)]
        )


READERS: dict[str, Callable[[Path], Iterator[AnnotatedClip]]] = {
    "table_tennis_poses": read_table_tennis_poses,
    "tennis_clips": read_tennis_clips,
    "tennis_keypoints": read_tennis_keypoints,
    "thetis_skeletons": read_thetis_skeletons,
}


def read_negative_videos(directories: Sequence[Path]) -> Iterator[AnnotatedClip]:
    """Yield videos in which nobody plays a stroke."""
    videos = [
        path
        for directory in directories
        for path in find_media_files(directory)
        if is_video(path) and not _EXCLUDED_VIDEOS.search(path.name)
    ]
    for video, (sha256, recording) in zip(videos, extract_recordings(videos), strict=True):
        yield AnnotatedClip(f"{video.parent.name}/{video.name}", sha256, frozenset(), recording, [])


def remove_player(clip: AnnotatedClip) -> AnnotatedClip:
    """Return a clip of one stroke with only its bystanders' tracks."""
    recording = clip.recording
    rows = recording.tracks != find_player_track(recording, clip.segments[0])
    others = replace(
        recording,
        tracks=recording.tracks[rows],
        times_s=recording.times_s[rows],
        landmarks=recording.landmarks[rows],
        usable=recording.usable[rows],
    )
    return replace(clip, recording=others, segments=[])


def extract_recordings(videos: Sequence[Path]) -> list[tuple[str, Recording]]:
    results = {}
    for result in Extractor(get_cache_directory() / "poses", strokes=True).extract(videos, lambda *_: None):
        if isinstance(result, SourceError):
            raise result
        results[result.source] = result.sha256, read_recording(result.pose_file)
    return [results[video] for video in videos]


def _read_index(directory: Path) -> list[dict[str, str]]:
    return list(csv.DictReader((directory / "index.csv").read_text().splitlines()))


def _get_row_range(row: dict[str, str]) -> slice:
    return slice(int(row["first_row"]), int(row["first_row"]) + int(row["rows"]))


def _add_missing_joints(body: Floats) -> Floats:
    """Return all of `JOINTS`, given only the positions of `joints.BODY`."""
    points = np.tile(np.array([0, 0, 0, 1], np.float32), (len(body), len(JOINTS), 1))
    points[:, : len(joints.BODY), : body.shape[-1]] = body
    return remove_hands(points)


def build_clip(name: str, label: str, group: str, points: Floats, times_s: Floats) -> AnnotatedClip:
    landmarks = np.zeros((len(points), LANDMARK_COUNT, 4), np.float32)
    landmarks[:, JOINTS] = points
    duration_s, usable = float(2 * times_s[-1] - times_s[-2]), np.ones(len(points), bool)
    recording = Recording(
        name, duration_s, (0, 0), (), times_s, np.zeros(len(points), np.int32), times_s, landmarks, usable
    )
    spans = [] if label == NONE else [Segment(label, 0, duration_s)]
    return AnnotatedClip(name, hashlib.sha256(landmarks.tobytes()).hexdigest(), frozenset([group]), recording, spans)
