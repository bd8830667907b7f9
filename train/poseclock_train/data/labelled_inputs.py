"""Reading of labelled videos, photos and keypoints, for training and evaluation."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from pathlib import Path

from poseclock.errors import PoseclockError
from poseclock.formats.files import hash_file
from poseclock.formats.labels import LabelledFile, Row, Vocabulary, read_labelled_directory
from poseclock.formats.openpose import TABLE_FPS, Keypoints, is_table, parse_openpose_path, read_openpose


@dataclass(frozen=True)
class LabelledInput:
    """One video or photo, as a file or as OpenPose keypoints, with its labels."""

    name: str
    source: Path | Keypoints
    labelled: LabelledFile

    def compute_sha256(self) -> str:
        source = self.source
        return hash_file(source) if isinstance(source, Path) else hashlib.sha256(source.points.tobytes()).hexdigest()


def read_labelled_inputs(path: Path, vocabulary: Vocabulary, table_fps: float | None = None) -> list[LabelledInput]:
    """Read a label file, a labelled directory or a table of keypoints."""
    if is_table(path):
        return [_convert_table_video(path, video, vocabulary, table_fps or TABLE_FPS) for video in read_openpose(path)]
    root, read_cached = path if path.is_dir() else path.parent, cache(read_openpose)
    return [_resolve_source(labelled, root, read_cached) for labelled in read_labelled_directory(path, vocabulary)]


def _resolve_source(
    labelled: LabelledFile, root: Path, read_keypoints: Callable[[Path], list[Keypoints]]
) -> LabelledInput:
    path = labelled.path
    name = path.relative_to(root).as_posix() if path.is_relative_to(root) else path.name
    if (reference := parse_openpose_path(path)) is None:
        return LabelledInput(name, path, labelled)
    videos = read_keypoints(reference[0])
    if len(matches := [video for video in videos if reference[1] in ("", video.video)]) != 1:
        cause = f"{name} is not one video; name one, such as {reference[0].name}#{videos[0].video}"
        raise PoseclockError(f"{labelled.origin}: row {labelled.rows[0].line}: {cause}")
    return LabelledInput(name, matches[0], labelled)


def _convert_table_video(path: Path, video: Keypoints, vocabulary: Vocabulary, fps: float) -> LabelledInput:
    """Convert each run of frames with one label to a label row."""
    rows, frames = [], (video.frames - video.frames[0]).tolist()
    for label_name, (first, *rest) in groupby(range(len(frames)), video.labels.__getitem__):
        try:
            label = vocabulary.resolve_label(label_name)
        except ValueError as error:
            raise PoseclockError(f"{path}: row {video.rows[first]}: skill_id: {error}") from error
        end_s = (frames[first + len(rest)] + 1) / fps if len(frames) > 1 else 0.0
        rows.append(Row(video.rows[first], label, frames[first] / fps, end_s))
    return LabelledInput(video.video, video, LabelledFile(Path(video.video), path, rows))
