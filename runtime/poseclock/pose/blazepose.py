"""BlazePose's detector and landmark model, on LiteRT."""

import cv2
import numpy as np

from poseclock.pose.backend import PoseEstimate, Roi
from poseclock.pose.joints import BODY
from poseclock.pose.litert import Model
from poseclock.sources.frame import Frame
from poseclock.types import LANDMARK_COUNT, Floats, Pose

DETECTOR_PX = 224
LANDMARK_PX = 256
DETECTOR_INPUT = (1, DETECTOR_PX, DETECTOR_PX, 3)
BOXES, SCORES = (1, 2254, 12), (1, 2254, 1)
LANDMARK_INPUT = (1, LANDMARK_PX, LANDMARK_PX, 3)
POINTS, FLAG, HEATMAP = (1, 195), (1, 1), (1, 64, 64, 39)

# MediaPipe's settings.
_MIN_PRESENCE = 0.5
_SAME_FACE_IOU = 0.5
_HEAT_RADIUS = 3
_MIN_HEAT = 0.5
_ANCHOR_GRIDS = ((28, 2), (14, 2), (7, 6))  # of anchors: cells on a side, and anchors in a cell

_HEAT_WINDOW = np.arange(-_HEAT_RADIUS, _HEAT_RADIUS + 1)
_DETECTOR_LEVELS = np.arange(256, dtype=np.float32) * np.float32(1 / 127.5) - 1
_LANDMARK_LEVELS = np.arange(256, dtype=np.float32) * np.float32(1 / 255)
_ANCHORS = np.concatenate(
    [
        np.repeat((np.mgrid[:cells, :cells][::-1].reshape(2, -1).T + 0.5) / cells, repeats, axis=0)
        for cells, repeats in _ANCHOR_GRIDS
    ]
)


class BlazePose:
    def __init__(self, detector: bytes, landmarks: bytes, threads: int = 1) -> None:
        self._detector = Model(detector, threads)
        self._landmarks = Model(landmarks, threads)

    def detect(self, frame: Frame, roi: Roi) -> list[Roi]:
        crop = frame.crop(roi.to_image, DETECTOR_PX, black_border=True)
        cv2.LUT(crop, _DETECTOR_LEVELS, self._detector.get_input_view(DETECTOR_INPUT)[0])
        self._detector.run()
        return decode_detector_output(
            self._detector.get_output(BOXES)[0], self._detector.get_output(SCORES)[0, :, 0], roi
        )

    def estimate(self, frame: Frame, roi: Roi) -> PoseEstimate | None:
        crop = frame.crop(roi.to_image, LANDMARK_PX)
        cv2.LUT(crop, _LANDMARK_LEVELS, self._landmarks.get_input_view(LANDMARK_INPUT)[0])
        self._landmarks.run()
        if self._landmarks.get_output(FLAG)[0, 0] < _MIN_PRESENCE:
            return None
        points = self._landmarks.get_output(POINTS).reshape(-1, 5)
        return decode_landmark_output(points, self._landmarks.get_output(HEATMAP)[0], roi, frame.time_s)


def decode_detector_output(boxes: Floats, logits: Floats, detection_roi: Roi) -> list[Roi]:
    """Return the ROIs of the people that the detector found in `detection_roi`, likeliest first."""
    return [
        Roi.from_keypoints(*detection_roi.to_image_coordinates(points)) for points in _decode_detections(boxes, logits)
    ]


def decode_landmark_output(points: Floats, heatmap: Floats, roi: Roi, time_s: float) -> PoseEstimate:
    """Return the estimate that the landmark model's outputs for `roi` describe."""
    unit_xy, peaks = _refine_points(points[:, :2] / LANDMARK_PX, heatmap)
    xy_px = roi.to_image_coordinates(unit_xy)
    landmarks = np.column_stack([xy_px, points[:, 2] * (roi.side_px / LANDMARK_PX), _apply_sigmoid(points[:, 3])])
    next_roi = Roi.from_keypoints(*xy_px[LANDMARK_COUNT : LANDMARK_COUNT + 2])
    return PoseEstimate(Pose(time_s, landmarks[:LANDMARK_COUNT]), next_roi, float(peaks[BODY].mean()))


def _decode_detections(boxes: Floats, logits: Floats) -> list[Floats]:
    """Return each body's mid-hip and top point in the unit square. Overlapping faces are averaged by score."""
    kept = np.flatnonzero(logits >= 0)
    kept = kept[np.argsort(-logits[kept])]
    rows = boxes[kept].reshape(-1, 6, 2) / DETECTOR_PX
    centres, sizes, points = rows[:, 0] + _ANCHORS[kept], rows[:, 1], rows[:, 2:4] + _ANCHORS[kept, None]
    low, high, scores = centres - sizes / 2, centres + sizes / 2, _apply_sigmoid(logits[kept])
    is_unused = np.ones(len(kept), bool)
    bodies = []
    for best in range(len(kept)):
        if is_unused[best]:
            overlap = (np.minimum(high, high[best]) - np.maximum(low, low[best])).clip(0).prod(axis=1)
            same = is_unused & (overlap > _SAME_FACE_IOU * (sizes.prod(axis=1) + sizes[best].prod() - overlap))
            same[best] = True
            bodies.append(np.average(points[same], axis=0, weights=scores[same]))
            is_unused &= ~same
    return bodies


def _refine_points(unit_xy: Floats, heatmap: Floats) -> tuple[Floats, Floats]:
    """Move each point to the heatmap's local centroid, if the local peak is high enough. Return points and peaks."""
    cells = heatmap.shape[0]
    centres = np.floor(unit_xy * cells).astype(int)
    columns, rows = centres[:, 0, None, None] + _HEAT_WINDOW, centres[:, 1, None, None] + _HEAT_WINDOW[:, None]
    inside = (columns >= 0) & (columns < cells) & (rows >= 0) & (rows < cells)
    heat = _apply_sigmoid(heatmap[rows % cells, columns % cells, np.arange(len(unit_xy))[:, None, None]]) * inside
    means = np.column_stack([(heat * columns).sum(axis=(1, 2)), (heat * rows).sum(axis=(1, 2))])
    means /= cells * np.maximum(heat.sum(axis=(1, 2)), 1e-9)[:, None]
    peaks = heat.max(axis=(1, 2))
    usable = (peaks >= _MIN_HEAT) & ((centres >= 0) & (centres < cells)).all(axis=1)
    return np.where(usable[:, None], means, unit_xy), peaks


def _apply_sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = 0.5 + 0.5 * np.tanh(0.5 * logits)
    return probabilities
