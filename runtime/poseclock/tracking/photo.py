"""Finding the people in a photo.

No later frame can correct a wrong pose. So the detector runs on every ROI of a sweep, each pose is also estimated in a
mirror image, and each person keeps their best estimate.
"""

from collections.abc import Iterator
from dataclasses import replace

from poseclock.pose.backend import PoseBackend, PoseEstimate, Roi
from poseclock.pose.joints import MIRRORED
from poseclock.sources.frame import Frame
from poseclock.tracking.estimator import PoseEstimator
from poseclock.tracking.search import PersonSearch
from poseclock.types import Pose


def estimate_photo_poses(frame: Frame, estimator: PoseEstimator, search: PersonSearch) -> list[PoseEstimate]:
    """Return one estimate for each person, best first."""
    whole, large_tiles, small_tiles = search.build_sweep_rois(frame)
    candidates = [*_generate_estimates(frame, estimator, whole + large_tiles)]
    candidates = candidates or [*_generate_estimates(frame, estimator, small_tiles)]
    people: list[PoseEstimate] = []
    for estimate in sorted(candidates, key=lambda candidate: -candidate.quality):
        if not estimator.is_same_person(estimate, people):
            people.append(estimate)
    return people


def _generate_estimates(frame: Frame, estimator: PoseEstimator, detection_rois: list[Roi]) -> Iterator[PoseEstimate]:
    estimators = estimator, PoseEstimator(_MirroredBackend(estimator.backend), estimator.zone, estimator.config)
    tried: list[Roi] = []
    for roi in (roi for detection_roi in detection_rois for roi in estimator.detect_people(frame, detection_roi)):
        if all(roi.measure_distance(other) >= estimator.config.photo_duplicate_distance for other in tried):
            tried.append(roi)
            yield from filter(None, (each.estimate_new_person(frame, roi) for each in estimators))


class _MirroredBackend:
    """Estimates landmarks in the mirror image, and returns them in the original's coordinates."""

    def __init__(self, backend: PoseBackend) -> None:
        self._backend = backend

    def detect(self, frame: Frame, roi: Roi) -> list[Roi]:
        return self._backend.detect(frame, roi)

    def estimate(self, frame: Frame, roi: Roi) -> PoseEstimate | None:
        if (mirrored := self._backend.estimate(frame.mirrored, _mirror_roi(roi, frame))) is None:
            return None
        landmarks = mirrored.pose.landmarks[MIRRORED] * (-1, 1, 1, 1) + (frame.size_wh[0], 0, 0, 0)
        return PoseEstimate(Pose(frame.time_s, landmarks), _mirror_roi(mirrored.roi, frame), mirrored.quality)


def _mirror_roi(roi: Roi, frame: Frame) -> Roi:
    return replace(roi, x_px=frame.size_wh[0] - roi.x_px, angle_rad=-roi.angle_rad)
