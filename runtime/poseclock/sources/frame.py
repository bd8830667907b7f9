"""A decoded image and its time. Pixels stay in the decoder's planes until they are cropped or converted."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, cast

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from poseclock.errors import PoseclockError
from poseclock.types import Floats, Pixels

THUMBNAIL_PX = 160  # on the long side; a limb of someone a fifth of the image tall still covers a pixel

_PLANAR_BITS = {
    f"yuv{full}{layout}p{suffix}": bits
    for layout in ("420", "422", "444")
    for full, suffix, bits in (("", "", 8), ("j", "", 8), ("", "10le", 10), ("", "12le", 12))
}
_FULL_RANGE = 2  # FFmpeg's AVColorRange
_BT601, _BT709, _BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)  # the weights of red and blue in grey
_RED_BLUE_WEIGHTS = {1: _BT709, 9: _BT2020}  # by FFmpeg's AVColorSpace


@dataclass(frozen=True)
class Orientation:
    """A stored image is made upright by stretching it by `pixel_aspect`, then transposing, then flipping it."""

    pixel_aspect: float = 1.0
    transpose: bool = False
    flip_x: bool = False
    flip_y: bool = False

    def to_stored_order(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.transpose else (width, height)

    def orient_pixels(self, pixels: Pixels) -> Pixels:
        if self.transpose:
            pixels = cast(Pixels, cv2.transpose(pixels))
        if self.flip_x:
            pixels = cast(Pixels, cv2.flip(pixels, 1))
        if self.flip_y:
            pixels = cast(Pixels, cv2.flip(pixels, 0))
        return pixels


@dataclass(frozen=True, eq=False)
class Frame:
    """All coordinates and sizes are those of the upright image, with square pixels.

    `index` counts the source's frames, so a step of more than 1 shows dropped frames. It is None for a caller's own
    frames. `scaled_size_wh` replaces the image's own size as the coordinate system; no pixel is resampled for it.
    """

    time_s: float
    stored: av.VideoFrame
    orientation: Orientation = Orientation()
    index: int | None = None
    scaled_size_wh: tuple[int, int] | None = None

    @classmethod
    def from_rgb(cls, time_s: float, to_rgb: Pixels) -> "Frame":
        """Return a frame with a copy of an upright (height, width, 3) array of bytes."""
        to_rgb = np.asarray(to_rgb)
        if to_rgb.ndim != 3 or to_rgb.shape[2] != 3 or to_rgb.dtype != np.uint8 or not to_rgb.size:
            raise PoseclockError(f"a frame is (height, width, 3) of uint8, not {to_rgb.shape} of {to_rgb.dtype}")
        return cls(time_s, av.VideoFrame.from_ndarray(to_rgb, format="rgb24"))

    @cached_property
    def size_wh(self) -> tuple[int, int]:
        width = max(1, round(self.stored.width * self.orientation.pixel_aspect))
        return self.scaled_size_wh or self.orientation.to_stored_order(width, self.stored.height)

    @cached_property
    def size_bytes(self) -> int:
        """The size of the pixels without padding, which differs between decoders."""
        return max(1, self.stored.width * self.stored.height * self.stored.format.padded_bits_per_pixel // 8)

    @property
    def is_full_range(self) -> bool:
        return self.stored.color_range == _FULL_RANGE or self.stored.format.name.startswith(("yuvj", "gray"))

    @cached_property
    def thumbnail(self) -> Pixels:
        """A small grey copy, cheap enough to compute for every frame."""
        scale = THUMBNAIL_PX / max(self.size_wh)
        size_wh = self.orientation.to_stored_order(*(max(1, round(side * scale)) for side in self.size_wh))
        if self._is_planar:
            grey = self._to_bytes(cv2.resize(self._planes[0], size_wh))
        else:
            grey = cast(Pixels, cv2.cvtColor(cv2.resize(self._planes[0], size_wh), cv2.COLOR_RGB2GRAY))
        return self.orientation.orient_pixels(grey)

    @cached_property
    def mirrored(self) -> "Frame":
        return replace(self, orientation=replace(self.orientation, flip_x=not self.orientation.flip_x))

    def to_rgb(self, size_wh: tuple[int, int] | None = None) -> Pixels:
        """Return the whole image, as a new array."""
        width, height = self.orientation.to_stored_order(*(size_wh or self.size_wh))
        scaled = self.stored.reformat(width, height, "rgb24", interpolation="AREA", threads=1)
        return self.orientation.orient_pixels(cast(Pixels, scaled.to_ndarray())).copy()

    def crop(self, to_image: Floats, side_px: int, *, black_border: bool = False) -> Pixels:
        """Return a square RGB crop. `to_image` is the 3x3 affine map from the crop's unit square to the image."""
        from_index = np.array([[1 / side_px, 0, 0.5 / side_px], [0, 1 / side_px, 0.5 / side_px], [0, 0, 1]])
        to_stored = self._to_stored_unit @ to_image @ from_index
        rgb_matrix, black = self._colour_conversion
        border = cv2.BORDER_CONSTANT if black_border else cv2.BORDER_REPLICATE
        channels: list[NDArray[Any]] = []
        for plane, fill in zip(self._planes, black, strict=True):
            to_index = np.array([[plane.shape[1], 0, -0.5], [0, plane.shape[0], -0.5]]) @ to_stored
            # Chroma is not interpolated: past the image's edge that takes five times as long, and adds no detail.
            flags = (cv2.INTER_NEAREST if channels else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
            channels.append(cv2.warpAffine(plane, to_index, (side_px, side_px), None, flags, border, (fill,)))
        if rgb_matrix is None:
            return cast(Pixels, channels[0])
        return cast(Pixels, cv2.transform(self._to_bytes(cv2.merge(channels)), rgb_matrix))

    @cached_property
    def _is_planar(self) -> bool:
        return self.stored.format.name in _PLANAR_BITS

    @cached_property
    def _bits(self) -> int:
        return _PLANAR_BITS.get(self.stored.format.name, 8)

    @cached_property
    def _planes(self) -> list[NDArray[Any]]:
        """Views of Y, U and V, or one RGB array for every other pixel format."""
        if not self._is_planar:
            return [self.stored.reformat(format="rgb24", threads=1).to_ndarray()]
        return get_plane_views(self.stored, 1 if self._bits == 8 else 2)

    @property
    def _colour_conversion(self) -> tuple[Floats | None, tuple[int, ...]]:
        """The map from the planes' values to RGB, and the value of black in each plane."""
        if not self._is_planar:
            return None, (0,)
        black = tuple(value << (self._bits - 8) for value in (0 if self.is_full_range else 16, 128, 128))
        return _build_yuv_to_rgb_matrix(self.stored.colorspace, self.is_full_range), black

    @cached_property
    def _to_stored_unit(self) -> Floats:
        width, height = self.size_wh
        x = [-1 / width, 0, 1] if self.orientation.flip_x else [1 / width, 0, 0]
        y = [0, -1 / height, 1] if self.orientation.flip_y else [0, 1 / height, 0]
        return np.array([y, x, [0, 0, 1]] if self.orientation.transpose else [x, y, [0, 0, 1]])

    def _to_bytes(self, values: NDArray[Any]) -> Pixels:
        return values if self._bits == 8 else (values >> (self._bits - 8)).astype(np.uint8)


def get_plane_views(frame: av.VideoFrame, value_bytes: int = 1) -> list[NDArray[Any]]:
    """Return views of the planes of a planar frame."""
    return [
        np.ndarray(
            (plane.height, plane.width), f"<u{value_bytes}", memoryview(plane), 0, (plane.line_size, value_bytes)
        )
        for plane in frame.planes
    ]


@cache
def _build_yuv_to_rgb_matrix(colour_space: int, full_range: bool) -> Floats:
    red, blue = _RED_BLUE_WEIGHTS.get(colour_space, _BT601)
    green = 1 - red - blue
    matrix = np.array(
        [
            [1, 0, 2 * (1 - red)],
            [1, -2 * blue * (1 - blue) / green, -2 * red * (1 - red) / green],
            [1, 2 * (1 - blue), 0],
        ]
    )
    if not full_range:
        matrix *= [255 / 219, 255 / 224, 255 / 224]
    return np.column_stack([matrix, -matrix @ [0 if full_range else 16, 128, 128]]).astype(np.float32)
