"""Validate an app's name and id, and read or draw its icon."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from poseclock.errors import PoseclockError
from poseclock.sources.frame import Frame
from poseclock.sources.video import Video
from poseclock.types import Pixels

_BACKGROUND_RGB = (11, 15, 20)
BACKGROUND_HEX = "#{:02x}{:02x}{:02x}".format(*_BACKGROUND_RGB)
_MAX_NAME_LENGTH = 30  # the limit of both app stores

_DEFAULT_ID = "com.example.poseclock"
_JAVA_KEYWORDS = """abstract assert boolean break byte case catch char class const continue default do double else enum
extends false final finally float for goto if implements import instanceof int interface long native new null package
private protected public return short static strictfp super switch synchronized this throw throws transient true try
void volatile while""".split()
_MIN_ICON_PX, _MAX_ICON_PX = 192, 2048
_GREEN, _WHITE, _GREY = (53, 208, 127), (242, 245, 248), (39, 50, 64)


@dataclass(frozen=True, eq=False)
class Identity:
    name: str
    id: str
    icon: Pixels  # square, in RGB

    @classmethod
    def from_options(cls, target: str, name: str, app_id: str | None, icon: Path | None) -> "Identity":
        name, app_id = name.strip(), _DEFAULT_ID if app_id is None else app_id.strip()
        if not 0 < len(name) <= _MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", name):
            raise PoseclockError(f"--name must be one line of 1 to {_MAX_NAME_LENGTH} characters, got {name!r}")
        if target == "ios" and re.search(r"\$[({\[A-Za-z_]", name):
            raise PoseclockError(f"Xcode would expand the $ in {name!r} as a build setting; choose another --name")
        segment_pattern = "[A-Za-z][A-Za-z0-9_]*" if target == "android" else "[A-Za-z][A-Za-z0-9-]*"
        if not re.fullmatch(rf"{segment_pattern}(\.{segment_pattern})+", app_id):
            raise PoseclockError(f"--id must be letters and digits with dots, as in com.mygym.holds, got {app_id!r}")
        if target == "android" and (reserved := [word for word in app_id.split(".") if word in _JAVA_KEYWORDS]):
            raise PoseclockError(f"--id cannot contain {reserved[0]!r} on Android, because it is a Java keyword")
        return cls(name, app_id, _read_icon(icon) if icon else _draw_default_icon())

    def write_icon(self, path: Path, size_wh: tuple[int, int], scale: float = 1.0, *, is_round: bool = False) -> None:
        """Write a PNG with the icon centred, at `scale` times the shorter side.

        Only a round icon has an alpha channel, because Apple rejects icons with transparency.
        """
        side_px = round(scale * min(size_wh))
        icon = cv2.resize(self.icon, (side_px, side_px), interpolation=cv2.INTER_AREA)
        image = np.full((*size_wh[::-1], 3), self.icon[0, 0])
        left, top = ((size - side_px) // 2 for size in size_wh)
        image[top : top + side_px, left : left + side_px] = icon
        channels = image[..., ::-1]
        if is_round:
            offsets = np.arange(side_px) + 0.5 - side_px / 2
            coverage = (side_px / 2 - np.hypot(offsets, offsets[:, None])).clip(0, 1)
            channels = np.dstack([channels, (255 * coverage).astype(np.uint8)])
        path.write_bytes(cv2.imencode(".png", channels, (cv2.IMWRITE_PNG_COMPRESSION, 6))[1].tobytes())


def read_image(path: Path) -> Frame:
    with Video.from_file(path) as video:
        return next(iter(video))


def _read_icon(path: Path) -> Pixels:
    """Return the image at `path`, composited over white if it is dark, and otherwise over the app's background."""
    width, height = (frame := read_image(path)).size_wh
    if width != height or width < _MIN_ICON_PX:
        raise PoseclockError(f"{path}: an icon must be square and {_MIN_ICON_PX} px or more, got {width}x{height}")
    side_px = min(width, _MAX_ICON_PX)
    rgb = frame.to_rgb((side_px, side_px))
    alpha = frame.stored.reformat(side_px, side_px, "rgba").to_ndarray()[..., 3:] / 255
    is_dark = (alpha * rgb.max(axis=2, keepdims=True)).sum() < 100 * alpha.sum()
    return cast(Pixels, (alpha * rgb + (1 - alpha) * (_WHITE if is_dark else _BACKGROUND_RGB)).round().astype(np.uint8))


def _draw_default_icon() -> Pixels:
    """Draw a planche inside a stopwatch's ring. Coordinates and widths are percentages of the side."""
    image = np.full((_MAX_ICON_PX, _MAX_ICON_PX, 3), _BACKGROUND_RGB, np.uint8)

    def draw_polyline(colour: tuple[int, ...], width: float, *points: tuple[float, float]) -> None:
        line = (np.array(points) * _MAX_ICON_PX / 100).round().astype(np.int32)
        cv2.polylines(image, [line], False, colour, round(width * _MAX_ICON_PX / 100), cv2.LINE_AA)

    for colour, arc_rad in ((_GREY, 2 * np.pi), (_GREEN, 1.5 * np.pi)):
        draw_polyline(
            colour, 5.5, *((50 + 35 * np.sin(angle), 50 - 35 * np.cos(angle)) for angle in np.linspace(0, arc_rad, 200))
        )
    draw_polyline(_GREEN, 2.5, (37, 67), (63, 67))
    draw_polyline(_WHITE, 4, (26, 43), (46, 47))
    draw_polyline(_WHITE, 6.5, (46, 47), (60, 48))
    draw_polyline(_WHITE, 4, (60, 48), (52, 63.5))
    draw_polyline(_WHITE, 9.5, (69.5, 47), (69.5, 47))
    return image
