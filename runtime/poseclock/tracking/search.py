"""Where the detector looks for new people.

The detector misses people under about a third of its ROI, and often finds only the largest. So it is also run on parts
of the image: first on motion that no track explains, and otherwise on each tile of a sweep in turn.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from poseclock.config import SearchConfig
from poseclock.pose.backend import Roi
from poseclock.sampling.motion import MotionEstimator
from poseclock.sources.frame import Frame
from poseclock.types import Box, Pixels, Zone

_ROTATIONS_RAD = (0, math.pi, math.pi / 2, -math.pi / 2)


class PersonSearch:
    """With `defers_sweep`, an empty first frame is swept over later frames, so that a slow device does not stall."""

    def __init__(self, zone: Zone, config: SearchConfig, motion: MotionEstimator, defers_sweep: bool) -> None:
        self._zone, self._config, self._motion, self._defers_sweep = zone, config, motion, defers_sweep
        self._sweep: deque[Roi] = deque()
        self._sweep_started_s = -math.inf
        self._previous: tuple[Pixels, Sequence[Box]] | None = None  # the last search's thumbnail and known boxes
        self._search_count = 0

    def generate_rois(self, frame: Frame, known_boxes: list[Box]) -> Iterator[Roi]:
        """Yield one search's detection ROIs. The caller appends to `known_boxes` as people are found."""
        if self._previous is None:
            yield from self._generate_initial_rois(frame, known_boxes)
        elif roi := self._choose_next_roi(frame, known_boxes, *self._previous):
            yield roi
        self._previous = frame.thumbnail, known_boxes

    def restart_sweep(self) -> None:
        self._sweep_started_s = -math.inf

    def build_sweep_rois(self, frame: Frame) -> tuple[list[Roi], list[Roi], list[Roi]]:
        """Return the whole zone at four rotations, its large tiles, and its small tiles."""
        config = self._config
        x0, y0, x1, y1 = box = self._zone.get_box_px(frame.size_wh)
        short_px, long_px = sorted((x1 - x0, y1 - y0))
        whole = [Roi((x0 + x1) / 2, (y0 + y1) / 2, long_px, angle_rad) for angle_rad in _ROTATIONS_RAD]
        large_px = min(max(short_px, long_px / config.max_large_tiles), config.large_tile_fraction * long_px)
        small_px = max(config.small_tile_fraction * min(frame.size_wh), long_px / config.max_small_tiles)
        small_tiles = self._build_tiles(box, small_px, config.max_tile_stride) if small_px < large_px else []
        return whole, self._build_tiles(box, large_px, 1.0), small_tiles

    def _generate_initial_rois(self, frame: Frame, known_boxes: list[Box]) -> Iterator[Roi]:
        (upright, *rotated), large_tiles, small_tiles = self.build_sweep_rois(frame)
        self._sweep, self._sweep_started_s = deque([*rotated, *small_tiles]), frame.time_s
        yield upright
        # A person in the centre is what the camera was aimed at, so the search for others can wait.
        centres = (((x0 + x1) / 2, (y0 + y1) / 2) for x0, y0, x1, y1 in known_boxes)
        radius_px = self._config.centre_radius * upright.side_px
        if any(math.dist(centre, (upright.x_px, upright.y_px)) < radius_px for centre in centres):
            self._sweep.extendleft(reversed(large_tiles))
        else:
            yield from (roi for roi in large_tiles if not _is_occupied(roi, known_boxes))
        while self._sweep and not (known_boxes or self._defers_sweep):
            yield self._sweep.popleft()

    def _choose_next_roi(
        self, frame: Frame, known_boxes: Sequence[Box], previous_thumbnail: Pixels, previous_boxes: Sequence[Box]
    ) -> Roi | None:
        if frame.time_s - self._sweep_started_s > self._config.sweep_interval_s:
            (upright, *rotated), large_tiles, small_tiles = self.build_sweep_rois(frame)
            self._sweep, self._sweep_started_s = deque([upright, *large_tiles, *rotated, *small_tiles]), frame.time_s
        motion_roi = self._find_motion_roi(frame, previous_thumbnail, [*known_boxes, *previous_boxes])
        self._search_count += 1
        if motion_roi and (self._search_count % 2 or not self._sweep):
            return motion_roi
        while self._sweep and (not known_boxes or self._search_count % self._config.sweep_period == 0):
            if not _is_occupied(roi := self._sweep.popleft(), known_boxes):
                return roi
        return None if self._sweep else motion_roi

    def _find_motion_roi(self, frame: Frame, reference: Pixels, excluded: Sequence[Box]) -> Roi | None:
        config = self._config
        patch = self._motion.find_moving_patch(reference, frame, self._zone.get_box_px(frame.size_wh), excluded)
        if patch is None:
            return None
        x, y, width, height = patch.tolist()
        side_range_px = config.small_tile_fraction * min(frame.size_wh), max(frame.size_wh)
        side_px = float(np.clip(config.motion_roi_scale * max(width, height), *side_range_px))
        return Roi(
            x + width / 2, y + height / 2, side_px, 0 if self._search_count % config.inverted_period else math.pi
        )

    def _build_tiles(self, box: Box, side_px: float, max_stride: float) -> list[Roi]:
        def compute_centres(low: float, high: float) -> list[float]:
            overhang_px = high - low - side_px
            if overhang_px < self._config.min_tile_overhang * side_px:
                return [(low + high) / 2]
            count = math.ceil(overhang_px / (max_stride * side_px)) + 1
            return [low + side_px / 2 + overhang_px * index / (count - 1) for index in range(count)]

        return [Roi(x, y, side_px) for y in compute_centres(box[1], box[3]) for x in compute_centres(box[0], box[2])]


def _is_occupied(roi: Roi, known_boxes: Sequence[Box]) -> bool:
    """Return whether a known person is at the centre of `roi`, so that the detector would find only them."""
    return any(x0 < roi.x_px < x1 and y0 < roi.y_px < y1 for x0, y0, x1, y1 in known_boxes)
