"""Keeps one coordinate system when a source changes its resolution."""

import math
from dataclasses import replace

import cv2

from poseclock.sources.frame import Frame

_ASPECT_TOLERANCE = 0.03  # codecs round sizes, as in 854x480 and 1920x1088
_MAX_STRETCH = 1.5  # between aspect ratios; 16:9 to 4:3 is 1.33
_MAX_MEAN_DIFFERENCE = 4  # in grey levels, between two encodings of one view
_COMPARISON_SIZE_WH = 48, 48


class ResolutionNormalizer:
    """Gives each frame the previous frame's `size_wh` if both show the same field of view, so that tracks continue.

    A frame with another field of view keeps its own size, and the pipeline treats that as a scene cut.
    """

    def __init__(self) -> None:
        self._previous: Frame | None = None
        self._source_size_wh = 0, 0  # of the previous frame, before normalization

    def normalize_frame(self, frame: Frame) -> Frame:
        previous, is_unchanged = self._previous, frame.size_wh == self._source_size_wh
        self._source_size_wh = frame.size_wh
        if previous and frame.size_wh != previous.size_wh and (is_unchanged or _has_same_view(previous, frame)):
            frame = replace(frame, scaled_size_wh=previous.size_wh)
        self._previous = frame
        return frame


def _has_same_view(before: Frame, after: Frame) -> bool:
    """Return whether the aspect ratios agree, or else the content shows that the image was only stretched."""
    stretch = abs(math.log(before.size_wh[0] * after.size_wh[1] / (before.size_wh[1] * after.size_wh[0])))
    if stretch < _ASPECT_TOLERANCE:
        return True
    first, second = (
        cv2.resize(frame.thumbnail, _COMPARISON_SIZE_WH, interpolation=cv2.INTER_AREA) for frame in (before, after)
    )
    return stretch < math.log(_MAX_STRETCH) and cv2.norm(first, second, cv2.NORM_L1) < _MAX_MEAN_DIFFERENCE * first.size
