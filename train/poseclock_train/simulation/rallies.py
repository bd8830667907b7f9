"""Keyframe animations of the body model: rallies with exact ground truth, and motion that contains no stroke."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

from poseclock.pose import joints
from poseclock.types import NONE, Floats, Segment
from poseclock_train.simulation.body import ANGLES, BodyProportions, compute_landmarks_m
from poseclock_train.simulation.skills import BUILT_IN_DIRECTORY, PoseRange, read_skill

Keyframe = tuple[float, Floats]  # the time from the previous keyframe in seconds, and the joint angles

SIMULATED_STROKES = ("backhand", "forehand")
_PUSH_PROBABILITY = 0.25
_LEG_TWIST_FRACTION = 0.35  # of the chest's twist
_SAMPLE_COUNT = 500
_EXERCISES = (
    *(("stand", other) for other in ("arms_up", "arms_out", "gesture", "squat", "lunge")),
    *(("hang", "pull_up"), ("pull_up", "support"), ("support", "dip"), ("plank", "push_up")),
)


@dataclass(frozen=True, eq=False)
class Animation:
    keyframes: Sequence[Keyframe]
    strokes: Sequence[Segment] = ()  # each lasts from the end of its backswing to the end of its follow-through
    proportions: BodyProportions | None = None
    is_left_handed: bool = False

    @property
    def duration_s(self) -> float:
        return float(self._interpolator.x[-1])

    @cached_property
    def _interpolator(self) -> Any:
        from scipy.interpolate import PchipInterpolator  # only the `train` extra installs SciPy

        steps_s, angles = zip(*self.keyframes, strict=True)
        return PchipInterpolator(np.cumsum(steps_s) - steps_s[0], angles)

    def compute_points_m(self, times_s: Floats) -> Floats:
        """Return the (n, 33, 3) landmarks at `times_s`, with the mid-hip at the origin."""
        angles = self._interpolator(np.clip(times_s, 0, self.duration_s)).astype(np.float32)
        points = compute_landmarks_m(angles, self.proportions)
        angles[:, ANGLES.index("twist")] *= _LEG_TWIST_FRACTION
        points[:, joints.HIPS[0] :] = compute_landmarks_m(angles, self.proportions)[:, joints.HIPS[0] :]
        return points[:, joints.MIRRORED] * np.array([-1, 1, 1], np.float32) if self.is_left_handed else points


def generate_rally(
    labels: Sequence[str], rng: np.random.Generator, *, wait_s: float = 0.6, period_s: float | None = None
) -> Animation:
    """Return one player's strokes with `labels`: one every `period_s`, or else irregularly at about 1 Hz."""
    keyframes, strokes = [(0.0, _sample_pose("ready", rng)), (wait_s, _sample_pose("ready", rng))], []
    for label in labels:
        name, half_swing_s = f"{label}_push" if rng.random() < _PUSH_PROBABILITY else label, rng.uniform(0.09, 0.17)
        keyframes += [(backswing_s := rng.uniform(0.25, 0.45), _sample_pose(f"{name}_back", rng))]
        start_s = sum(step_s for step_s, _ in keyframes)
        keyframes += [(half_swing_s, _sample_pose(f"{name}_{part}", rng)) for part in ("hit", "through")]
        strokes.append(Segment(label, start_s, start_s + 2 * half_swing_s))
        waits_s = (
            [period_s - backswing_s - 2 * half_swing_s]
            if period_s
            else rng.uniform(0.25, 0.5, rng.choice(3, p=(0.2, 0.55, 0.25)))
        )
        keyframes += [(pause_s, _sample_pose("ready", rng)) for pause_s in waits_s]
    keyframes.append((wait_s, _sample_pose("ready", rng)))
    return Animation(_smooth_slow_joints(keyframes), strokes, is_left_handed=bool(rng.random() < 0.5))


def generate_non_stroke_motion(rng: np.random.Generator, duration_s: float) -> Animation:
    """Return a random motion: waiting, walking, picking up a ball, an exercise, or a move between any two poses."""

    def generate_keyframes(names: Sequence[str], min_step_s: float, max_step_s: float) -> Iterator[Keyframe]:
        base_angles = [_sample_pose(name, rng) for name in names]
        for index in range(int(duration_s / min_step_s) + 2):
            name, angles = names[index % len(names)], base_angles[index % len(names)]
            yield rng.uniform(min_step_s, max_step_s), angles + 0.4 * (_sample_pose(name, rng) - angles)

    non_stroke_names = [name for name in _load_shapes() if not name.startswith(SIMULATED_STROKES)]
    candidates = (
        generate_keyframes(rng.choice(["ready", "upright"], 4).tolist(), 0.25, 0.9),
        generate_keyframes(["step_left", "step_right"], (pace_s := rng.uniform(0.3, 0.6)), 1.1 * pace_s),
        generate_keyframes(["upright", "step_left", "pick_up", "pick_up", "upright"], 0.4, 1.0),
        generate_keyframes(_EXERCISES[rng.integers(len(_EXERCISES))], (pace_s := rng.uniform(0.3, 1.0)), 1.3 * pace_s),
        generate_keyframes(rng.choice(non_stroke_names, 2).tolist(), 0.5, 1.5),
        generate_keyframes([str(rng.choice(non_stroke_names))] * 3, 0.3, 1.0),
    )
    return Animation([*candidates[rng.integers(len(candidates))]], is_left_handed=bool(rng.random() < 0.5))


def _smooth_slow_joints(keyframes: list[Keyframe]) -> list[Keyframe]:
    """Move the free arm and the legs half way to their mean angles, because they cannot move as fast as a swing."""
    is_slow = np.array([name.startswith("left.") or name.endswith(("hip", "knee", "leg_spread")) for name in ANGLES])
    mean = np.mean([angles for _, angles in keyframes], axis=0)
    return [(step_s, angles + 0.5 * is_slow * (mean - angles)) for step_s, angles in keyframes]


@cache
def _load_shapes() -> dict[str, PoseRange]:
    files = (BUILT_IN_DIRECTORY / f"{NONE}.toml", Path(__file__).with_name("table_tennis.toml"))
    return {name: shape for file in files for name, shape in read_skill(file).shapes.items()}


@cache
def _generate_pose_pool(name: str) -> Floats:
    return _load_shapes()[name].sample(np.random.default_rng([*name.encode()]), _SAMPLE_COUNT)


def _sample_pose(name: str, rng: np.random.Generator) -> Floats:
    return np.asarray(_generate_pose_pool(name)[rng.integers(_SAMPLE_COUNT)])
