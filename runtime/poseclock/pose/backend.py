"""What the tracker needs of a pose model."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from poseclock.sources.frame import Frame
from poseclock.types import Box, Floats, Pose

_SIDE_PER_RADIUS = 2.5  # BlazePose's margin around the circle that contains the body
_BOX_MARGIN = 0.05  # in ROI sides; how far the body extends past its landmarks


@dataclass(frozen=True)
class Roi:
    """A square of the image, rotated clockwise by `angle_rad`."""

    x_px: float
    y_px: float
    side_px: float
    angle_rad: float = 0.0

    @classmethod
    def from_keypoints(cls, hips_xy: Floats, top_xy: Floats) -> "Roi":
        """Return the ROI of a body, from its mid-hip and the point above its head that gives its size and direction."""
        dx, dy = (top_xy - hips_xy).tolist()
        side_px = max(_SIDE_PER_RADIUS * math.hypot(dx, dy), 1.0)
        return cls(float(hips_xy[0]), float(hips_xy[1]), side_px, math.atan2(dx, -dy))

    @cached_property
    def to_image(self) -> Floats:
        """The 3x3 affine map from the ROI's unit square to the image."""
        cos, sin = self.side_px * math.cos(self.angle_rad), self.side_px * math.sin(self.angle_rad)
        return np.array([[cos, -sin, self.x_px - (cos - sin) / 2], [sin, cos, self.y_px - (sin + cos) / 2], [0, 0, 1]])

    def to_image_coordinates(self, unit_xy: Floats) -> Floats:
        """Map points from the ROI's unit square to the image."""
        affine = self.to_image
        xy_px: Floats = unit_xy @ affine[:2, :2].T + affine[:2, 2]
        return xy_px

    def measure_distance(self, other: "Roi") -> float:
        """Return the larger of the distances between the two ROIs' hips and between their heads, in ROI sides."""
        gap_px = max(math.dist((self.x_px, self.y_px), (other.x_px, other.y_px)), math.dist(self._top, other._top))
        return gap_px / max(self.side_px, other.side_px)

    @property
    def _top(self) -> tuple[float, float]:
        radius_px = self.side_px / _SIDE_PER_RADIUS
        return self.x_px + radius_px * math.sin(self.angle_rad), self.y_px - radius_px * math.cos(self.angle_rad)

    def interpolate(self, other: "Roi", fraction: float) -> "Roi":
        rotation_rad = math.remainder(other.angle_rad - self.angle_rad, math.tau)
        return Roi(
            self.x_px + fraction * (other.x_px - self.x_px),
            self.y_px + fraction * (other.y_px - self.y_px),
            self.side_px + fraction * (other.side_px - self.side_px),
            self.angle_rad + fraction * rotation_rad,
        )


@dataclass(frozen=True)
class PoseEstimate:
    """A pose, the ROI for the same person's next pose, and the model's confidence in the joints."""

    pose: Pose
    roi: Roi
    quality: float  # from 0 to 1
    is_converged: bool = False  # its input ROI was `roi`, so another run of the model would give the same
    is_cached: bool = False  # repeated from an earlier frame

    @cached_property
    def box(self) -> Box:
        """The bounding box of the whole body."""
        margin_px = _BOX_MARGIN * self.roi.side_px
        x0, y0 = (self.pose.xy_px.min(axis=0) - margin_px).tolist()
        x1, y1 = (self.pose.xy_px.max(axis=0) + margin_px).tolist()
        return x0, y0, x1, y1

    def compute_iou(self, other: "PoseEstimate") -> float:
        """Return the intersection of the two boxes over their union."""
        boxes = np.array([self.box, other.box])
        intersection = (boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0)).clip(0).prod()
        return float(intersection / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() - intersection))


class PoseBackend(Protocol):
    def detect(self, frame: Frame, roi: Roi) -> list[Roi]:
        """Return the ROIs of the people in `roi`, likeliest first."""

    def estimate(self, frame: Frame, roi: Roi) -> PoseEstimate | None:
        """Return the pose of the person who fills `roi`, if there is one."""
