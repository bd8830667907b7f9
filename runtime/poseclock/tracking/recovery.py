"""Recovery of a track that is drifting or lost.

A pose from a stale ROI is estimated again, and a poor one runs the detector around the track. An unseen track keeps its
last ROI and is sampled there. Once `is_expired`, it is removed and the search starts again.
"""

from collections.abc import Sequence
from dataclasses import replace

from poseclock.config import OcclusionConfig
from poseclock.pose.backend import PoseEstimate, Roi
from poseclock.sampling.sampler import PoseRequest
from poseclock.sources.frame import Frame
from poseclock.track import Track
from poseclock.tracking.estimator import PoseEstimator


class TrackRecovery:
    def __init__(self, estimator: PoseEstimator, occlusion_config: OcclusionConfig) -> None:
        self._estimator = estimator
        self._config = estimator.config
        self._occlusion_config = occlusion_config

    def recover_pose(
        self, track: Track, request: PoseRequest, estimate: PoseEstimate | None, is_far: bool
    ) -> PoseEstimate | None:
        """Return `estimate` or a better one. With `is_far`, the person stays far from any skill, and less is spent."""
        if request.mode == "follow":
            return self._recover_after_step(track, request.frame, estimate, is_far)
        if request.mode in ("predict", "predict_once"):
            return self._recover_after_decay(track, request.frame, estimate, request.mode == "predict_once")
        return estimate

    def correct_track(self, track: Track, estimate: PoseEstimate) -> None:
        """Move a track that has locked on to a wrong pose, if the search has found a clearly better one."""
        if not track.status.is_in_skill and estimate.quality > track.estimate.quality + self._config.min_quality_gain:
            track.previous_estimate = track.estimate = estimate
            track.cache_reference = None

    def is_expired(self, track: Track) -> bool:
        """Return whether the person has been unseen for too long. One who is behind an occluder gets longer."""
        if (since_s := track.status.unseen_since_s) is None:
            return False
        is_occluded = track.occluder_s > since_s - self._occlusion_config.occluder_memory_s
        max_age_s = self._occlusion_config.max_occluded_age_s if is_occluded else self._config.max_track_age_s
        return track.status.sampled_s - since_s >= max_age_s

    def _recover_after_step(
        self, track: Track, frame: Frame, estimate: PoseEstimate | None, is_far: bool
    ) -> PoseEstimate | None:
        """Between distant samples, the body may have left the ROI."""
        config, lag = self._config, estimate.roi.measure_distance(track.estimate.roi) if estimate else 0.0
        max_lag = config.max_holding_lag if track.status.hold else config.max_near_lag
        if is_far and _get_quality(estimate) >= config.min_pose_quality:
            max_lag = config.max_far_lag
        if estimate and lag > max_lag:
            estimate = self._estimator.estimate_pose(frame, estimate.roi, [config.converged_distance])
        # In an ROI that the body has left, the model can converge on a wrong pose that is no poorer than the last.
        quality = _get_quality(estimate)
        has_drifted = lag > config.max_holding_lag or quality < track.estimate.quality - config.min_quality_gain
        if quality < config.redetection_quality and has_drifted:
            return self._redetect(track, frame, estimate, self._estimator.default_thresholds)
        return estimate

    def _recover_after_decay(
        self, track: Track, frame: Frame, estimate: PoseEstimate | None, is_overloaded: bool
    ) -> PoseEstimate | None:
        """Between close samples, quality decays in small steps. An overloaded device accepts any valid pose."""
        config, quality, last_quality = self._config, _get_quality(estimate), track.estimate.quality
        has_turned_poor = quality < config.min_pose_quality <= last_quality
        if is_overloaded and estimate and not track.status.hold:
            if has_turned_poor:  # it may recover by the next sample
                return replace(estimate, is_converged=False)
            has_drifted = max(quality, last_quality) < config.min_pose_quality <= track.previous_estimate.quality
        else:
            min_quality = config.min_pose_quality if is_overloaded else config.redetection_quality
            has_drifted = has_turned_poor or quality < min(min_quality, last_quality - config.min_quality_gain)
        thresholds = [] if is_overloaded else [config.converged_distance] * 2
        return self._redetect(track, frame, estimate, thresholds) if has_drifted else estimate

    def _redetect(
        self, track: Track, frame: Frame, estimate: PoseEstimate | None, refinement_thresholds: Sequence[float]
    ) -> PoseEstimate | None:
        """Return the better of `estimate` and the pose of the detection that is nearest to the track."""
        roi = track.estimate.roi
        surroundings = Roi(roi.x_px, roi.y_px, self._config.redetection_scale * roi.side_px)
        if not (track.status.is_seen and (detections := self._estimator.detect_people(frame, surroundings))):
            return estimate
        nearest = min(detections, key=roi.measure_distance)
        return max(estimate, self._estimator.estimate_pose(frame, nearest, refinement_thresholds), key=_get_quality)


def _get_quality(estimate: PoseEstimate | None) -> float:
    return estimate.quality if estimate else 0.0
