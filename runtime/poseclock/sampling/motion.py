"""Motion measurements on thumbnails. Apart from the pose models, these are the pipeline's only view of the pixels."""

from collections.abc import Iterable

import cv2
import numpy as np

from poseclock.config import MotionConfig
from poseclock.sources.frame import THUMBNAIL_PX, Frame
from poseclock.types import Box, Floats, Pixels


class MotionEstimator:
    """Compares a frame with an earlier thumbnail, `reference`. Boxes and points are in the frame's pixels."""

    def __init__(self, config: MotionConfig) -> None:
        self.config = config

    def measure_change(self, reference: Pixels, frame: Frame, box: Box) -> float:
        """Return the fraction of `box` that has changed, or 1 if the box is outside the image."""
        window = _to_slices(frame, box)
        before = reference[window]
        return np.count_nonzero(self._find_changes(before, frame.thumbnail[window])) / before.size if before.size else 1

    def count_static_points(self, reference: Pixels, frame: Frame, points_px: Floats) -> int:
        """Return how many points have no change at or next to them."""
        reach_px = max(frame.size_wh) / THUMBNAIL_PX
        boxes = ((x - reach_px, y - reach_px, x + reach_px, y + reach_px) for x, y in points_px.tolist())
        return sum(self.measure_change(reference, frame, box) == 0 for box in boxes)

    def has_occluder(self, reference: Pixels, frame: Frame, box: Box, excluded: Iterable[Box]) -> bool:
        """Return whether a solid patch of `box` outside `excluded` has changed while the camera kept still."""
        changed = self._find_changes(reference, frame.thumbnail)
        if np.count_nonzero(changed) > self.config.camera_motion_fraction * changed.size:
            return False
        solid = cv2.erode(changed, np.ones((self.config.occluder_erosion_px,) * 2, np.uint8))
        for other in excluded:
            solid[_to_slices(frame, other)] = 0
        window = solid[_to_slices(frame, box)]
        return bool(np.count_nonzero(window) > self.config.min_occluder_fraction * window.size)

    def find_moving_patch(self, reference: Pixels, frame: Frame, box: Box, excluded: Iterable[Box]) -> Floats | None:
        """Return x, y, width and height of the largest changed patch in `box` and outside `excluded`."""
        changed, window = np.zeros_like(frame.thumbnail), _to_slices(frame, box)
        changed[window] = self._find_changes(reference, frame.thumbnail)[window]
        for other in excluded:
            changed[_to_slices(frame, other)] = 0
        if np.count_nonzero(changed) < self.config.min_patch_area_px:
            return None
        dilated = cv2.dilate(changed, np.ones((self.config.patch_dilation_px,) * 2, np.uint8))
        patches = cv2.connectedComponentsWithStats(dilated)[2][1:]
        largest: Floats = patches[patches[:, 4].argmax(), :4] * (max(frame.size_wh) / THUMBNAIL_PX)
        return largest

    def measure_difference(self, reference: Pixels, frame: Frame) -> float:
        """Return the mean absolute difference in grey levels."""
        return cv2.norm(reference, frame.thumbnail, cv2.NORM_L1) / reference.size

    def measure_correlation(self, reference: Pixels, frame: Frame) -> float:
        """Return the correlation of coarse copies, or 1 if either is blank, as a flash or a lost frame is."""
        size_wh = (self.config.correlation_side_px,) * 2
        coarse = [cv2.resize(image, size_wh, interpolation=cv2.INTER_AREA) for image in (reference, frame.thumbnail)]
        if min(image.std() for image in coarse) < 1:
            return 1.0
        return float(np.corrcoef(coarse[0].ravel(), coarse[1].ravel())[0, 1])

    def _find_changes(self, before: Pixels, after: Pixels) -> Pixels:
        return (cv2.absdiff(before, after) > self.config.min_level_change).view(np.uint8)


def _to_slices(frame: Frame, box: Box) -> tuple[slice, slice]:
    """Return the rows and columns of the frame's thumbnail that cover `box`."""
    scale = THUMBNAIL_PX / max(frame.size_wh)
    x0, y0, x1, y1 = (max(0, int(edge * scale)) for edge in box)
    return slice(y0, y1 + 1), slice(x0, x1 + 1)
