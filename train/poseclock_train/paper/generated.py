"""Generates a table in the paper's format: `python -m poseclock_train.paper.generated OUT.csv [ROWS]`.

It comes from the body model, and is for tests and timing. Scores on it do not predict scores on real footage.
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from poseclock.formats.openpose import TABLE_FPS, TABLE_SIZE_WH
from poseclock.pose import joints
from poseclock.pose.openpose import BODY_25B
from poseclock.types import NONE, Floats
from poseclock_train.paper.table import LABELS
from poseclock_train.scenes import smooth_step
from poseclock_train.simulation.body import BodyProportions, compute_landmarks_m
from poseclock_train.simulation.camera import to_camera_coordinates
from poseclock_train.simulation.skills import find_shape, load_skills

PAPER_ROW_COUNT = 115_843
_MEAN_FRAME_COUNT = 138  # as in the paper's videos
_MISSING_PROBABILITY = 0.08
_PAIRS = {
    "Eye": joints.EYES,
    "Ear": joints.EARS,
    "Shoulder": joints.SHOULDERS,
    "Elbow": joints.ELBOWS,
    "Wrist": joints.WRISTS,
    "Hip": joints.HIPS,
    "Knee": joints.KNEES,
    "Ankle": joints.ANKLES,
    "BigToe": joints.TOES,
    "SmallToe": joints.TOES,
    "Heel": joints.HEELS,
}


def to_body_25b(xy: Floats) -> Floats:
    """Convert (..., 33, 2) BlazePose landmarks to (..., 25, 2) BODY_25B keypoints."""
    keypoints = {
        side + name: xy[..., pair[index], :] for name, pair in _PAIRS.items() for index, side in enumerate("LR")
    }
    ears, shoulders = (xy[..., pair, :].mean(axis=-2) for pair in (joints.EARS, joints.SHOULDERS))
    keypoints |= {
        "Nose": xy[..., joints.NOSE, :],
        "UpperNeck": (ears + shoulders) / 2,
        "HeadTop": 1.6 * ears - 0.6 * shoulders,
    }
    return np.stack([keypoints[name] for name in BODY_25B], axis=-2)


def generate_rows(row_count: int, seed: int = 0) -> Iterator[list[object]]:
    """Yield `row_count` table rows. Each video enters one skill, holds it and exits."""
    rng, skills = np.random.default_rng(seed), load_skills()
    video_count = max(2, row_count // _MEAN_FRAME_COUNT)
    for video_index, frame_count in enumerate(rng.multinomial(row_count, np.full(video_count, 1 / video_count))):
        label = LABELS[1 + video_index % (len(LABELS) - 1)]
        skill, times_s = skills[label.id], np.arange(frame_count) / TABLE_FPS
        held_angles = find_shape(skills, label.id).sample(rng, 1)
        entry = find_shape(skills, skill.entries[0]).sample(rng, 1)
        outside_s = np.maximum(rng.uniform(0.5, 1.5) - times_s, times_s - times_s[-1] + rng.uniform(0, 1))
        angles = held_angles + smooth_step(outside_s / 0.5)[:, None] * (entry - held_angles)
        camera_points_m = to_camera_coordinates(
            compute_landmarks_m(angles, BodyProportions.sample(rng)),
            rng.uniform(40, 90) * rng.choice([-1, 1]),
            rng.normal(0, 5),
        )
        xy_px = to_body_25b(camera_points_m[..., :2]) * rng.uniform(150, 220) + rng.normal(
            0, 3, (frame_count, len(BODY_25B), 2)
        )
        points = np.dstack([xy_px / TABLE_SIZE_WH + rng.normal(0.5, 0.03, 2), rng.uniform(0.2, 0.9, xy_px.shape[:2])])
        points *= rng.random((*xy_px.shape[:2], 1)) > _MISSING_PROBABILITY
        alias = label.aliases[0]
        for frame, values in enumerate(points.reshape(frame_count, -1).round(5).tolist()):
            yield [
                *values,
                f"{alias}{1 + video_index // (len(LABELS) - 1)}",
                frame,
                NONE if outside_s[frame] > 0 else alias,
            ]


def write_table(path: Path, row_count: int = PAPER_ROW_COUNT) -> None:
    with path.open("x", newline="") as file:
        header = [*(joint + axis for joint in BODY_25B for axis in "XYC"), "video_name", "video_frame", "skill_id"]
        csv.writer(file).writerows([header, *generate_rows(row_count)])


if __name__ == "__main__":
    write_table(Path(sys.argv[1]), *map(int, sys.argv[2:]))
