"""A pinhole camera that points at the origin."""

import numpy as np

from poseclock.types import Floats
from poseclock_train.simulation.body import create_rotation_matrix

_MIN_DEPTH_M = 0.3


def to_camera_coordinates(
    points_m: Floats, yaw_deg: Floats | float, tilt_deg: Floats | float, roll_deg: Floats | float = 0.0
) -> Floats:
    """Convert (..., n, 3) world points to camera coordinates: x right, y down and z away from the camera.

    At `yaw_deg` 0 the camera faces the front of an upright body. A positive `tilt_deg` points it down.
    """
    rotation_matrix = (
        create_rotation_matrix(2, roll_deg) @ create_rotation_matrix(0, tilt_deg) @ create_rotation_matrix(1, yaw_deg)
    )
    camera_points_m: Floats = points_m @ np.swapaxes(rotation_matrix, -1, -2) * np.array([1, -1, -1], np.float32)
    return camera_points_m


def compute_magnification(camera_points_m: Floats, distance_m: Floats | float) -> Floats:
    """Return each point's (..., n, 1) perspective scale, relative to a point at the origin."""
    return np.asarray(distance_m / np.maximum(distance_m + camera_points_m[..., 2:], _MIN_DEPTH_M))
