"""The paper's three inputs as pure functions: the pose time series, the crops and the masked flow."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from poseclock.pose import joints
from poseclock.types import Floats, Pixels

FRAME_WH = (320, 180)
CROP_PX = 120
POSENET_INDICES = [joints.NOSE, *joints.EYES, *joints.EARS, *joints.BODY[1:]]
_SMOOTHING_WINDOW = 3  # in poses; the paper gives no value
_DILATION_PX = 5
# The background model marks its first frames as all foreground, so it is given this many in advance.
_WARM_UP_FRAME_COUNT = 10


def compute_pose_series(xy_px: Floats, length: int) -> Floats:
    """Convert (n, 17, 2) keypoints, which are NaN where nobody was detected, to a normalized (length, 34) series."""
    origin = np.divide(FRAME_WH, 2) if np.isnan(xy_px[0]).any() else xy_px[0]
    relative = _interpolate_missing_rows((xy_px - origin).reshape(len(xy_px), -1), 0.0)
    smoothed = uniform_filter1d(relative, _SMOOTHING_WINDOW, axis=0, mode="nearest")
    series: Floats = np.pad(smoothed / (abs(smoothed).max() or 1), ((0, length - len(smoothed)), (0, 0))).astype(
        np.float32
    )
    return series


def compute_pose_centres(xy_px: Floats) -> Floats:
    return _interpolate_missing_rows(xy_px.mean(axis=1), np.divide(FRAME_WH, 2))


def compute_flow_centres(flows: Floats) -> Floats:
    """Return the centroid of each frame's flow magnitude, smoothed over time."""
    weights = np.linalg.norm(flows, axis=-1)
    totals = weights.sum(axis=(1, 2))
    moments = np.column_stack(
        [weights.sum(axis=1) @ np.arange(FRAME_WH[0]), weights.sum(axis=2) @ np.arange(FRAME_WH[1])]
    )
    centres = _interpolate_missing_rows(moments / np.where(totals > 0, totals, np.nan)[:, None], np.divide(FRAME_WH, 2))
    return np.asarray(uniform_filter1d(centres, max(len(centres) // 3, 1), axis=0, mode="nearest"))


def crop_images(images: Any, centres_px: Floats, side_px: int) -> Any:
    """Return a square crop around each centre, shifted to lie inside the image and resized to `side_px`."""
    corners = (centres_px - CROP_PX / 2).clip(0, np.subtract(FRAME_WH, CROP_PX)).round().astype(int)
    squares = (image[y : y + CROP_PX, x : x + CROP_PX] for image, (x, y) in zip(images, corners, strict=True))
    return np.array([cv2.resize(square, (side_px, side_px), interpolation=cv2.INTER_AREA) for square in squares])


def has_deepflow() -> bool:
    return hasattr(cv2, "optflow")


def compute_masked_flows(frames: Sequence[Pixels], frame_indices: Sequence[int], method: str) -> Floats:
    """Return the flow from each of `frame_indices` to the next frame, masked by Zivkovic's background subtraction."""
    library: Any = cv2  # the type stubs lack both flow methods
    create_flow = library.optflow.createOptFlow_DeepFlow if method == "deepflow" else library.DISOpticalFlow_create
    flow, background = create_flow(), cv2.createBackgroundSubtractorKNN(detectShadows=False)
    cv2.setRNGSeed(0)
    for index in np.linspace(len(frames) - 1, 0, _WARM_UP_FRAME_COUNT).astype(int):
        background.apply(frames[index])
    flows, kernel = [], np.ones((_DILATION_PX, _DILATION_PX), np.uint8)
    for index in frame_indices:
        is_foreground = cv2.dilate(background.apply(frames[index]), kernel) > 0
        first = max(min(index, len(frames) - 2), 0)
        pair = [
            cv2.cvtColor(frames[min(pair_index, len(frames) - 1)], cv2.COLOR_RGB2GRAY)
            for pair_index in (first, first + 1)
        ]
        flows.append(cv2.blur(flow.calc(*pair, None), (3, 3)) * is_foreground[..., None])
    return np.array(flows)


def normalize_flows(flows: Floats) -> Floats:
    """Divide each component by the mean plus three standard deviations of its per-frame maximum."""
    maxima = abs(flows).max(axis=(1, 2))
    scaled: Floats = (flows / np.maximum(maxima.mean(axis=0) + 3 * maxima.std(axis=0), 1e-6)).clip(-1, 1)
    return scaled


def _interpolate_missing_rows(rows: Floats, default: Floats | float) -> Floats:
    """Replace rows that contain NaN by linear interpolation, or by `default` if every row does."""
    known = np.flatnonzero(~np.isnan(rows).any(axis=1))
    if not len(known):
        return np.broadcast_to(default, rows.shape)
    return np.column_stack([np.interp(np.arange(len(rows)), known, column[known]) for column in rows.T])
