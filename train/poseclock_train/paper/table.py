"""Reads the paper's keypoint table, and splits it as the authors did."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from poseclock.errors import PoseclockError
from poseclock.formats.bundle import Label
from poseclock.formats.labels import Vocabulary
from poseclock.formats.openpose import TABLE_FPS, Keypoints, is_table, read_openpose
from poseclock.types import Floats, Ints
from poseclock_train.data.labelled_inputs import read_labelled_inputs
from poseclock_train.evaluation.scores import Clip
from poseclock_train.paper.published import CLASSES
from poseclock_train.simulation.skills import load_skills

LABELS = [
    Label(skill.label, skill.name, skill.aliases) for skill in load_skills().values() if skill.label in CLASSES
]  # `none` first, as in every bundle
LABEL_IDS = [label.id for label in LABELS]
_TEST_FRACTION = 0.2
_SPLIT_SEED = 42


@dataclass(frozen=True)
class Split:
    """The training videos or the test videos. Their clips have no predictions yet."""

    clips: Sequence[Clip]
    features: Floats  # (frames, 75)
    labels: Ints


def read_split(path: Path) -> tuple[Split, Split]:
    """Return the training split and the test split of the table at `path`."""
    if not is_table(path):
        read_openpose(path)  # raises a more specific error if it can
        raise PoseclockError(f"{path}: not a table of keypoints; give the paper's keypoints_dataset.csv")
    videos = []
    for item in read_labelled_inputs(path, Vocabulary(LABELS)):
        assert isinstance(item.source, Keypoints)
        times_s = (item.source.frames - item.source.frames[0]) / TABLE_FPS
        duration_s = times_s[-1] + 1 / TABLE_FPS if len(times_s) > 1 else 0.0
        videos.append(
            (Clip(item.name, times_s, duration_s, item.labelled.to_segments(duration_s, times_s[-1]), ()), item.source)
        )
    if len(videos) < 2:
        raise PoseclockError(f"{path}: a split needs at least 2 videos, got 1")
    test_names = select_test_videos([clip.name for clip, _ in videos])
    training, test = (
        [video for video in videos if (video[0].name in test_names) == is_test] for is_test in (False, True)
    )
    return _build_split(training), _build_split(test)


def select_test_videos(names: Sequence[str]) -> set[str]:
    """Return a fifth of `names`, sampled as scikit-learn's GroupShuffleSplit does with the authors' seed.

    This reproduces their 168 test videos if each name is sorted with an underscore appended, so `bl10` precedes `bl1`.
    """
    ordered = sorted(names, key=lambda name: re.sub(r"\.\w+$", "", name) + "_")
    test_indices = np.random.RandomState(_SPLIT_SEED).permutation(len(ordered))[
        : math.ceil(_TEST_FRACTION * len(ordered))
    ]
    return {ordered[index] for index in test_indices}


def _build_split(videos: Sequence[tuple[Clip, Keypoints]]) -> Split:
    return Split(
        [clip for clip, _ in videos],
        np.concatenate([keypoints.points.reshape(len(keypoints.points), -1) for _, keypoints in videos]),
        np.concatenate([clip.to_frame_labels(clip.truth, LABEL_IDS) for clip, _ in videos]),
    )
