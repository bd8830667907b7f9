"""The values that pass between the pipeline's stages."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from poseclock.errors import PoseclockError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Pixels = NDArray[np.uint8]
Box = tuple[float, float, float, float]  # x0, y0, x1, y1, in pixels unless stated otherwise
RejectionReason = Literal["poor", "legs outside"]

NONE = "none"
LANDMARK_COUNT = 33


@dataclass(frozen=True, eq=False)
class Pose:
    """One person at one time.

    `landmarks` is (33, 4), in BlazePose's order: x, y and depth in pixels of the upright picture, then visibility
    from 0 to 1. y grows downwards.
    """

    time_s: float
    landmarks: Floats

    def __post_init__(self) -> None:
        try:
            landmarks = np.array(self.landmarks, np.float32)  # a copy, since callers reuse their buffers
        except (TypeError, ValueError) as error:
            raise PoseclockError(f"landmarks must be {LANDMARK_COUNT} rows of 4 numbers: {error}") from error
        if landmarks.shape != (LANDMARK_COUNT, 4):
            raise PoseclockError(f"a pose is {LANDMARK_COUNT} rows of x, y, z and visibility, not {landmarks.shape}")
        if not (math.isfinite(self.time_s) and np.isfinite(landmarks).all()):
            raise PoseclockError("a pose's time and landmarks must be finite; leave out frames with nobody in them")
        object.__setattr__(self, "landmarks", landmarks)

    @property
    def xy_px(self) -> Floats:
        return self.landmarks[:, :2]


@dataclass(frozen=True, eq=False)
class Observation:
    """The classifier's output for one person at one time.

    `pose` is None where the person could not be seen. A pose with a `flaw` shows no skill.
    """

    track: int
    time_s: float
    pose: Pose | None
    probabilities: Floats
    flaw: RejectionReason | None = None
    rest_probability: float = 0.0  # of any skill, if this pose were kept still; computed only for adaptive sampling
    is_far: bool = False  # from any skill, by that probability
    has_stopped: bool = False  # the image is still, and an overloaded device has repeated a pose that had not converged

    @property
    def label(self) -> int:
        """The index of the most probable label. 0 is `none`."""
        return int(self.probabilities.argmax())


@dataclass(frozen=True)
class Segment:
    """A skill held from `start` up to, but not including, `end`, in seconds. `track` numbers the person.

    The fields after it describe a finished hold, and are None where they cannot be measured.
    """

    label: str
    start: float
    end: float
    confidence: float = 1.0
    track: int = 0
    variant: str | None = None
    body_angle_deg: float | None = None  # from the horizontal, and positive with the feet above the shoulders
    elbow_bend_deg: float | None = None  # from straight
    hip_bend_deg: float | None = None
    sway_percent: float | None = None  # of the body's length

    @property
    def duration(self) -> float:
        return self.end - self.start

    @property
    def middle(self) -> float:
        """The midpoint, which is the time of a stroke."""
        return (self.start + self.end) / 2

    def select_observations(self, observations: Sequence[Observation]) -> list[Observation]:
        """Return the observations with a pose from `start` to `end`, inclusive. They must be in time order."""
        get_time = attrgetter("time_s")
        during = observations[
            bisect_left(observations, self.start, key=get_time) : bisect_right(observations, self.end, key=get_time)
        ]
        return [observation for observation in during if observation.pose]


@dataclass(frozen=True)
class Event:
    """A change to a hold. Each `start` gets one final `end` or one `withdraw` with its track, label and start."""

    kind: Literal["start", "end", "withdraw"]
    segment: Segment


@dataclass(frozen=True)
class Zone:
    """A rectangle, in fractions of the upright picture."""

    x0: float = 0.0
    y0: float = 0.0
    x1: float = 1.0
    y1: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.x0 < self.x1 <= 1 and 0 <= self.y0 < self.y1 <= 1):
            raise PoseclockError("a zone is X0,Y0,X1,Y1 in fractions of the picture, with X0 < X1 and Y0 < Y1")

    def get_box_px(self, size_wh: tuple[int, int]) -> Box:
        width, height = size_wh
        return self.x0 * width, self.y0 * height, self.x1 * width, self.y1 * height

    def contains(self, x_px: float, y_px: float, size_wh: tuple[int, int], margin_px: float = 0.0) -> bool:
        """Return whether a point is inside. A point outside the image counts as on its border."""
        x, y = (min(max(px, 0.0), size) for px, size in zip((x_px, y_px), size_wh, strict=True))
        x0, y0, x1, y1 = self.get_box_px(size_wh)
        return max(x0 - x, x - x1, y0 - y, y - y1) <= margin_px
