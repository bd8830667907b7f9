"""Reuse of a person's last pose while their part of the image is unchanged."""

from poseclock.config import SamplerConfig
from poseclock.pose.backend import PoseEstimate
from poseclock.sampling.motion import MotionEstimator
from poseclock.sources.frame import Frame
from poseclock.track import Track
from poseclock.types import Observation


class PoseCache:
    def __init__(self, config: SamplerConfig, motion: MotionEstimator) -> None:
        self._config = config
        self._motion = motion

    def is_valid(self, track: Track, frame: Frame) -> bool:
        """Return whether the track's last converged pose still describes `frame`."""
        max_change = self._config.max_far_change if track.status.is_far else self._config.max_still_change
        return self._measure_change(track, frame) <= max_change

    def is_steady(self, track: Track, frame: Frame) -> bool:
        """Return whether the person is confidently in a hold, and has at most trembled since the cached pose."""
        is_holding = track.status.held_s > self._config.steady_after_s and not track.status.is_uncertain
        return is_holding and self._measure_change(track, frame) < self._config.max_steady_change

    def has_stopped(self, track: Track, frame: Frame) -> bool:
        """Return whether the last sample gave a valid pose, converged or not, and nothing has moved since."""
        if track.valid_thumbnail is None:
            return False
        change = self._motion.measure_change(track.valid_thumbnail, frame, track.estimate.box)
        return change <= self._config.max_still_change

    def update_track(self, track: Track, frame: Frame, estimate: PoseEstimate | None, observation: Observation) -> None:
        """Record a sample that the segmenter has taken."""
        if estimate and estimate.is_cached:
            track.valid_thumbnail = None
            return
        track.valid_thumbnail = frame.thumbnail if observation.pose and not observation.flaw else None
        is_converged = observation.pose and estimate and estimate.is_converged
        track.cache_reference = (frame.time_s, frame.thumbnail) if is_converged else None

    def _measure_change(self, track: Track, frame: Frame) -> float:
        if track.cache_reference is None or frame.time_s - track.cache_reference[0] > self._config.max_cache_age_s:
            return 1.0
        return self._motion.measure_change(track.cache_reference[1], frame, track.estimate.box)
