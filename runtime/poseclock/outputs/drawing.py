"""Drawing skeletons and captions on an RGB image or on the planes of a YUV 4:2:0 frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import av
import cv2
import numpy as np

from poseclock.pose.joints import BONES, NOSE
from poseclock.sources.frame import get_plane_views
from poseclock.types import Floats, Pixels

Colour = tuple[int, ...]  # RGB

ACTIVE_COLOUR, IDLE_COLOUR, _OUTLINE_COLOUR = (46, 213, 115), (235, 235, 235), (20, 24, 30)
_BONES = np.array(BONES)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_TO_YUV = np.array([[47, 157, 16], [-26, -86, 112], [112, -102, -10]]) / 256  # BT.709, limited range


def draw_skeleton_on_rgb(image: Pixels, xy_px: Floats, colour: Colour) -> None:
    _draw_skeleton(image, xy_px, _compute_line_width_px(*image.shape[:2]), _OUTLINE_COLOUR, colour)


class Canvas:
    """Draws on a YUV 4:2:0 frame. Only the affected region is upsampled, and its other pixels keep their values."""

    def __init__(self, frame: av.VideoFrame) -> None:
        self._planes = get_plane_views(frame)
        self._width, self._height = frame.width, frame.height

    def draw_skeleton(self, xy_px: Floats, colour: Colour) -> None:
        line_px = _compute_line_width_px(self._width, self._height)
        margin_px = 2 * line_px + 4
        x0, y0 = (max(0, int(px - margin_px)) // 2 * 2 for px in xy_px.min(axis=0))
        x1, y1 = (max(0, int(px + margin_px)) for px in xy_px.max(axis=0))
        if x0 < min(x1, self._width) and y0 < min(y1, self._height):
            with self._open_region(x0, y0, x1, y1) as region:
                _draw_skeleton(
                    region, xy_px - (x0, y0), line_px, _convert_to_yuv(_OUTLINE_COLOUR), _convert_to_yuv(colour)
                )

    def draw_caption(self, row: int, text: str, colour: Colour) -> None:
        unit_px = max(2, min(self._width, self._height) // 45)
        scale, thickness = unit_px / 11, max(1, unit_px // 5)
        scale *= min(
            1, max(self._width - 4 * unit_px, 1) / max(cv2.getTextSize(text, _FONT, scale, thickness)[0][0], 1)
        )
        width_px = cv2.getTextSize(text, _FONT, scale, thickness)[0][0]
        x0, y0 = unit_px // 2 * 2, unit_px * (1 + 5 * row) // 2 * 2
        if x0 < self._width and y0 < self._height:
            with self._open_region(x0, y0, x0 + 2 * unit_px + width_px, y0 + 4 * unit_px) as region:
                cv2.rectangle(region, (0, 0), region.shape[1::-1], _convert_to_yuv(_OUTLINE_COLOUR), -1)
                cv2.putText(
                    region, text, (unit_px, 3 * unit_px), _FONT, scale, _convert_to_yuv(colour), thickness, cv2.LINE_AA
                )

    @contextmanager
    def _open_region(self, x0: int, y0: int, x1: int, y1: int) -> Iterator[Pixels]:
        """Yield the region in YUV 4:4:4, and write it back afterwards. `x0` and `y0` must be even."""
        x1, y1 = x1 + x1 % 2, y1 + y1 % 2
        luma = self._planes[0][y0:y1, x0:x1]
        chromas = [plane[y0 // 2 : y1 // 2, x0 // 2 : x1 // 2] for plane in self._planes[1:]]
        upsampled = (cv2.resize(chroma, luma.shape[::-1], interpolation=cv2.INTER_NEAREST) for chroma in chromas)
        region = np.asarray(cv2.merge([luma, *upsampled]), np.uint8)
        yield region
        luma[:], *drawn_planes = cv2.split(region)
        for chroma, drawn_plane in zip(chromas, drawn_planes, strict=True):
            chroma[:] = cv2.resize(drawn_plane, chroma.shape[::-1], interpolation=cv2.INTER_AREA)


@cache
def _convert_to_yuv(colour: Colour) -> Colour:
    return tuple((_TO_YUV @ colour + (16, 128, 128)).round().astype(int).tolist())


def _compute_line_width_px(*sides_px: int) -> int:
    return max(1, round(min(sides_px) / 200))


def _draw_skeleton(image: Pixels, xy_px: Floats, line_px: int, outline: Colour, colour: Colour) -> None:
    points = xy_px.round().astype(np.int32)
    for line_colour, extra_px in ((outline, 2), (colour, 0)):
        cv2.polylines(image, list(points[_BONES]), False, line_colour, line_px + extra_px, cv2.LINE_AA)
        cv2.circle(image, points[NOSE].tolist(), 2 * line_px + extra_px // 2, line_colour, -1, cv2.LINE_AA)
