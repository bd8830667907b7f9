"""Trimmed strokes to classify, and their split into folds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import av
import numpy as np

from poseclock.errors import PoseclockError, SourceError
from poseclock.formats.labels import END_TOLERANCE_S, Vocabulary, read_labelled_directory, to_id
from poseclock.formats.spreadsheets import normalize_name
from poseclock.sources.video import Video, open_container
from poseclock.types import Floats


@dataclass(frozen=True)
class Action:
    """One stroke: the frames from `begin` (inclusive) to `end` (exclusive)."""

    video: Path
    begin: int
    end: int
    label: str | None


Fold = tuple[list[Action], list[Action]]  # the training actions and the test actions


@dataclass(frozen=True)
class Experiment:
    """The data of a study. The models of the first fold classify `to_submit`."""

    classes: Sequence[str]
    folds: Sequence[Fold]
    to_submit: Sequence[Action]
    description: str

    @property
    def actions(self) -> list[Action]:
        return [
            *dict.fromkeys([*(action for fold in self.folds for split in fold for action in split), *self.to_submit])
        ]


@cache
def read_frame_times_s(video: Path) -> Floats:
    """Return the frame times from the packet timestamps, so that every label is validated before any decoding."""
    with Video.from_file(video), open_container(video) as container:
        try:
            packets = (packet for packet in container.demux(video=0) if packet.size and not packet.is_discard)
            times_s = np.sort([float((packet.pts or 0) * (packet.time_base or 0)) for packet in packets])
        except av.FFmpegError as error:
            raise SourceError(str(video), "the file is damaged") from error
    if len(times_s) < 2:
        raise SourceError(str(video), "a video must have at least 2 frames")
    times_s -= times_s[0]
    return times_s


def create_cross_validation(path: Path, fold_count: int) -> Experiment:
    """Split a label file, or a directory for each class, into folds. One athlete's or scene's files stay together."""
    from sklearn.model_selection import StratifiedGroupKFold

    actions, groups = [], []
    for item in read_labelled_directory(path, Vocabulary([], allow_unknown=True)):
        times_s = read_frame_times_s(item.path)
        item.to_segments(2 * times_s[-1] - times_s[-2], times_s[-1])  # raises if a stroke ends after the video
        frames = np.searchsorted(times_s + END_TOLERANCE_S, [(row.start_s, row.end_s) for row in item.rows])
        for row, (begin, end) in zip(item.rows, frames.tolist(), strict=True):
            if begin == end:
                raise PoseclockError(f"{item.origin}: row {row.line}: covers no frame of {item.path.name}")
            actions.append(Action(item.path, begin, end, to_id(row.label)))
            groups.append(normalize_name(row.athlete) or str(item.path))
    labels = [str(action.label) for action in actions]
    if len({*labels}) < 2 or min(len({*groups}), max(map(labels.count, {*labels}))) < fold_count:
        raise PoseclockError(
            f"{path}: too little data for --folds {fold_count}; "
            f"classes: {len({*labels})}, files or scenes: {len({*groups})}"
        )
    splits = StratifiedGroupKFold(fold_count).split(labels, labels, groups)
    folds = [([actions[row] for row in training], [actions[row] for row in test]) for training, test in splits]
    description = f"{len(actions)} strokes in {len({*groups})} groups, and {fold_count} folds. This is not TTStroke-21."
    return Experiment(sorted({*labels}), [split for split in folds if split[1]], [], description)
