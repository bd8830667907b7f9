"""Creating, following and removing tracks."""

import math
from collections.abc import Iterator
from dataclasses import replace

from poseclock.config import PipelineConfig
from poseclock.pose.backend import PoseBackend, PoseEstimate, Roi
from poseclock.sampling.motion import MotionEstimator
from poseclock.sampling.sampler import PoseRequest
from poseclock.sources.frame import Frame
from poseclock.tasks import Task
from poseclock.track import Track
from poseclock.tracking.estimator import PoseEstimator
from poseclock.tracking.occlusion import OcclusionDetector
from poseclock.tracking.photo import estimate_photo_poses
from poseclock.tracking.recovery import TrackRecovery
from poseclock.tracking.search import PersonSearch
from poseclock.tracking.validation import PoseValidator
from poseclock.types import Observation, Zone


class Tracker:
    def __init__(
        self,
        backend: PoseBackend,
        motion: MotionEstimator,
        config: PipelineConfig,
        zone: Zone,
        task: Task,
        track_ids: Iterator[int],
        is_live: bool,
    ) -> None:
        self.tracks: list[Track] = []
        self._config, self._task, self._track_ids = config.tracker, task, track_ids
        self._estimator = PoseEstimator(backend, zone, config.tracker)
        self._search = PersonSearch(zone, config.search, motion, defers_sweep=is_live)
        self.validator = PoseValidator(config.tracker, task.validates_poses)
        self.occlusion = OcclusionDetector(config.occlusion, config.tracker, motion)
        self.recovery = TrackRecovery(self._estimator, config.occlusion)

    def detect_people(self, frame: Frame) -> Iterator[Track]:
        """Run one search, and yield a new track for each new person."""
        known_boxes = [track.estimate.box for track in self._get_seen_tracks()]
        for detection_roi in self._search.generate_rois(frame, known_boxes):
            for roi in self._estimator.detect_people(frame, detection_roi):
                if track := self._create_track(frame, roi):
                    yield track
                    known_boxes.append(track.estimate.box)

    def detect_people_in_photo(self, frame: Frame) -> list[Track]:
        estimates = estimate_photo_poses(frame, self._estimator, self._search)[: self._config.max_tracks]
        return [Track(next(self._track_ids), estimate, estimate) for estimate in estimates]

    def estimate_pose(self, track: Track, request: PoseRequest) -> PoseEstimate | None:
        config, estimator, frame, roi = self._config, self._estimator, request.frame, request.roi or track.estimate.roi
        match request.mode:
            case "cached":
                return replace(track.estimate, pose=replace(track.estimate.pose, time_s=frame.time_s), is_cached=True)
            case "follow":
                return estimator.estimate_pose(frame, roi, ())
            case "predict":
                return estimator.estimate_pose(frame, self._predict_roi(track, frame), [config.converged_distance] * 2)
            case "predict_once":
                return estimator.estimate_pose(frame, self._predict_roi(track, frame), ())
            case "bisect" if not track.status.hold:
                return estimator.estimate_pose(frame, roi, (config.entry_distance, config.converged_distance))
        return estimator.estimate_pose(frame, roi, estimator.default_thresholds)

    def update_track(self, track: Track, frame: Frame, estimate: PoseEstimate | None, observation: Observation) -> None:
        """Record a sample that the segmenter has taken."""
        if observation.pose and estimate:
            track.previous_estimate, track.estimate = track.estimate, estimate
        if self._task.validates_poses:
            self.occlusion.update_track(track, frame, observation)

    def is_timed_by_another(self, track: Track) -> bool:
        holding = (other.estimate for other in self.tracks if other.status.hold)
        return self._estimator.is_same_person(track.estimate, holding)

    def remove_tracks(self, now_s: float) -> Iterator[tuple[Track, float]]:
        """Remove expired, duplicate and excess tracks. Yield each with the time up to which its hold counts."""
        distinct: list[Track] = []
        for track in sorted(self.tracks, key=_get_precedence):
            others = (other.estimate for other in distinct if other.status.is_seen or track.status.is_in_skill)
            if not self.recovery.is_expired(track) and not self._estimator.is_same_person(track.estimate, others):
                distinct.append(track)
        distinct.sort(key=lambda track: (track.status.evidence_s, track.id), reverse=True)
        for track in [track for track in self.tracks if track not in distinct[: self._config.max_tracks]]:
            self.tracks.remove(track)
            if is_expired := self.recovery.is_expired(track):
                self._search.restart_sweep()
            hold, is_duplicate = track.status.hold, not is_expired and track not in distinct
            yield track, hold.start if hold and is_duplicate else now_s

    def _get_seen_tracks(self) -> list[Track]:
        return [track for track in self.tracks if track.status.is_seen]

    def _create_track(self, frame: Frame, roi: Roi) -> Track | None:
        """Return a new track for a detection, unless it shows nobody or a person who has one."""
        seen, estimator = self._get_seen_tracks(), self._estimator
        if any(self._is_near(track, roi) for track in seen) or not (
            estimate := estimator.estimate_new_person(frame, roi)
        ):
            return None
        if existing := next((track for track in seen if estimator.is_same_person(estimate, [track.estimate])), None):
            self.recovery.correct_track(existing, estimate)
            return None
        self.tracks.append(Track(next(self._track_ids), estimate, estimate))
        return self.tracks[-1]

    def _is_near(self, track: Track, roi: Roi) -> bool:
        is_reliable = track.status.is_in_skill or track.estimate.quality >= self._config.good_quality
        max_distance = self._config.max_jump if is_reliable else self._config.same_person_distance
        return roi.measure_distance(track.estimate.roi) < max_distance

    def _predict_roi(self, track: Track, frame: Frame) -> Roi:
        """Extrapolate linearly from the last two ROIs, since the model's own ROI lags a rotating body."""
        config, previous, last = self._config, track.previous_estimate, track.estimate
        is_moving = track.status.is_seen and previous.roi.measure_distance(last.roi) > config.min_roi_motion
        is_recent = frame.time_s - previous.pose.time_s < config.max_prediction_age_s
        if is_moving and is_recent and frame.time_s > last.pose.time_s > previous.pose.time_s:
            return previous.roi.interpolate(last.roi, 1 + config.prediction_gain)
        return last.roi


def _get_precedence(track: Track) -> tuple[float, int]:
    """Of two tracks on one person, the lower value stays: the longer hold, or else the older track."""
    status = track.status
    return status.hold.start if status.hold else status.sampled_s if status.is_in_skill else math.inf, track.id
