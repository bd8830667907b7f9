"""The pose model, restricted to a zone, with ROI refinement."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from poseclock.config import TrackerConfig
from poseclock.pose.backend import PoseBackend, PoseEstimate, Roi
from poseclock.sources.frame import Frame
from poseclock.types import Zone


class PoseEstimator:
    def __init__(self, backend: PoseBackend, zone: Zone, config: TrackerConfig) -> None:
        self.backend, self.zone, self.config = backend, zone, config
        self.default_thresholds = config.stale_distance, config.converged_distance

    def detect_people(self, frame: Frame, detection_roi: Roi) -> list[Roi]:
        rois = self.backend.detect(frame, detection_roi)
        return [roi for roi in rois if self._is_in_zone(frame, roi, self.config.zone_margin)]

    def estimate_pose(self, frame: Frame, roi: Roi, refinement_thresholds: Sequence[float]) -> PoseEstimate | None:
        """Return the pose in `roi`, if it is in the zone.

        The model runs again for each threshold, while its output ROI is further than that from its input ROI.
        """
        estimate = self.backend.estimate(frame, roi)
        for threshold in refinement_thresholds:
            if estimate is None or estimate.roi.measure_distance(roi) < threshold:
                break
            roi = estimate.roi
            estimate = self.backend.estimate(frame, roi)
        if estimate is None or not self._is_in_zone(frame, estimate.roi, self.config.zone_margin):
            return None
        return replace(estimate, is_converged=estimate.roi.measure_distance(roi) < self.config.converged_distance)

    def estimate_new_person(self, frame: Frame, roi: Roi) -> PoseEstimate | None:
        """Return the pose in `roi` if it passes the stricter test for starting a track."""
        estimate = self.estimate_pose(frame, roi, self.default_thresholds)
        is_person = estimate and estimate.quality >= self.config.min_new_track_quality
        return estimate if estimate and is_person and self._is_in_zone(frame, estimate.roi, 0) else None

    def is_same_person(self, estimate: PoseEstimate, others: Iterable[PoseEstimate]) -> bool:
        """Return whether `estimate` shows the same person as any of `others`."""
        return any(estimate.compute_iou(other) > self.config.same_person_iou for other in others)

    def _is_in_zone(self, frame: Frame, roi: Roi, margin: float) -> bool:
        return self.zone.contains(roi.x_px, roi.y_px, frame.size_wh, margin * roi.side_px)
