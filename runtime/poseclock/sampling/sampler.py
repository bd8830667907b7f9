"""Adaptive sampling for files.

Each person is sampled a few times a second, from the pose cache where that is valid. When two observations disagree,
the buffered frames between them are bisected, so that the boundary falls on the frame where it happened.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from poseclock.config import TIME_TOLERANCE_S, SamplerConfig
from poseclock.pose.backend import PoseEstimate, Roi
from poseclock.pose.joints import BODY
from poseclock.sampling.motion import MotionEstimator
from poseclock.sampling.pose_cache import PoseCache
from poseclock.sources.frame import Frame
from poseclock.track import Track
from poseclock.types import Observation, Pose


@dataclass(frozen=True)
class SamplingOptions:
    interval_s: float  # the usual time between two samples of a person
    min_hold_s: float
    every_frame: bool


@dataclass(frozen=True)
class PoseRequest:
    """A frame that the tracker is to estimate a person's pose in, and how.

    cached: repeat the last pose.
    follow: from the last ROI.
    predict: from a predicted ROI, for samples that are close together.
    predict_once: the same with one run of the model, on an overloaded device.
    bisect: from `roi`, between two samples.
    backtrack: before the frame in which the person was found.
    """

    frame: Frame
    mode: Literal["cached", "follow", "predict", "predict_once", "bisect", "backtrack"]
    roi: Roi | None = None


class FrameSampler:
    def __init__(self, config: SamplerConfig, motion: MotionEstimator, options: SamplingOptions) -> None:
        self.frames: list[Frame] = []
        self.options = options
        self.pose_cache = PoseCache(config, motion)
        self._config = config
        self._tracks: Sequence[Track] = ()
        self._searched_s = -math.inf

    def add_frame(self, frame: Frame, tracks: Sequence[Track]) -> None:
        """Buffer `frame`. Past the memory budget, the buffer is subsampled, and its older part more."""
        frames, config, interval_s = self.frames, self._config, self.options.interval_s
        self._tracks = tracks
        frames.append(frame)
        while len(frames) > 2 and frames[1].time_s < frame.time_s - config.relaxed_factor * interval_s:
            del frames[0]
        if len(frames) > max(config.min_buffered_frames, config.buffer_bytes // frame.size_bytes):
            times_s = [buffered.time_s for buffered in frames]

            def get_removal_cost(index: int) -> float:
                return (times_s[index + 1] - times_s[index - 1]) / (frame.time_s - times_s[index] + interval_s)

            del frames[min(range(1, len(frames) - 1), key=get_removal_cost)]

    def is_due(self, track: Track) -> bool:
        """Return whether the person needs a sample of the newest frame."""
        frame, status, is_idle = self.frames[-1], track.status, self._is_idle(track)
        if self.options.every_frame and not is_idle:
            return True
        intervals = (frame.time_s - status.sampled_s + TIME_TOLERANCE_S) / self.options.interval_s
        if status.is_uncertain and status.held_s < self._config.established_after_s:
            return intervals >= self._config.uncertain_factor
        if intervals >= self._config.relaxed_factor or intervals < 1:
            return intervals >= 1
        return not (is_idle or status.is_far or self.pose_cache.is_steady(track, frame))

    def claim_search(self) -> bool:
        """Return whether the detector is due to search for new people. If it is, the next interval starts."""
        now_s = self.frames[-1].time_s
        is_due = now_s - self._searched_s >= self._get_search_interval_s() - TIME_TOLERANCE_S
        if is_due:
            self._searched_s = now_s
        return is_due

    def request_newest_frame(self, track: Track) -> PoseRequest | None:
        """Return None if the person has already been sampled in that frame."""
        frame = self.frames[-1]
        return self._request_frame(track, frame) if frame.time_s > track.status.sampled_s else None

    def request_oldest_frame(self) -> PoseRequest | None:
        """Return the request that takes a new track back in time, if there is an earlier frame."""
        return PoseRequest(self.frames[0], "backtrack") if len(self.frames) > 1 else None

    def request_earlier_frame(
        self, track: Track, estimate: PoseEstimate | None, observation: Observation
    ) -> PoseRequest | None:
        """Return the middle frame between the track's last observation and `observation`, if that needs a sample."""
        last = track.status.observation
        if last is None or not self._needs_bisection(track, last, observation):
            return None
        between = [frame for frame in self.frames if last.time_s < frame.time_s < observation.time_s]
        if not between:
            return None
        middle, roi = len(between) // 2, track.estimate.roi
        if self._is_cached(track, between[middle]):
            return PoseRequest(between[middle], "cached")
        if observation.pose and estimate:
            roi = roi.interpolate(estimate.roi, (middle + 1) / (len(between) + 1))
        return PoseRequest(between[middle], "bisect", roi)

    def _request_frame(self, track: Track, frame: Frame) -> PoseRequest:
        return PoseRequest(frame, "cached" if self._is_cached(track, frame) else "follow")

    def _is_cached(self, track: Track, frame: Frame) -> bool:
        return not self.options.every_frame and self.pose_cache.is_valid(track, frame)

    def _is_idle(self, track: Track) -> bool:
        return len(self._tracks) > 1 and self.frames[-1].time_s - track.status.evidence_s > self._config.idle_after_s

    def _get_search_interval_s(self) -> float:
        seen, config = [track.status for track in self._tracks if track.status.is_seen], self._config
        if any(status.is_in_skill for status in seen):
            return self.options.interval_s * config.holding_search_factor
        return self.options.interval_s * (config.idle_search_factor if seen else config.empty_search_factor)

    def _needs_bisection(self, track: Track, before: Observation, after: Observation) -> bool:
        config, status, gap_s = self._config, track.status, after.time_s - before.time_s
        if before.label != after.label:
            resolution_s = config.holding_tie_resolution_s if status.hold else config.tie_resolution_s
            return gap_s > resolution_s or abs(before.probabilities - after.probabilities).max() > config.tie_margin
        if not after.label and self._can_hide_short_hold(before, after):
            return True
        if gap_s <= config.history_resolution_s or before.pose is None or after.pose is None:
            return False
        if after.label and after.probabilities[0] > before.probabilities[0] + config.min_fade:
            return True
        # Whether the person is at rest in a skill or passing through it depends on when in the gap they moved.
        if after.label and status.held_s > config.established_after_s:
            return False
        is_near_skill = after.rest_probability > config.near_skill_probability
        return is_near_skill and _measure_displacement(before.pose, after.pose) > config.min_displacement

    def _can_hide_short_hold(self, before: Observation, after: Observation) -> bool:
        """Return whether a minimum hold below the sample interval needs another sample, near a skill or in movement."""
        if before.pose is None or after.pose is None or self.options.min_hold_s >= self.options.interval_s:
            return False
        max_gap_s = max(self.options.min_hold_s / 2, self._config.min_interval_s)  # two samples in the shortest hold
        if after.time_s - before.time_s <= max_gap_s + TIME_TOLERANCE_S:
            return False
        is_far = before.is_far and after.is_far
        return not is_far or _measure_displacement(before.pose, after.pose) > self._config.min_displacement


def _measure_displacement(before: Pose, after: Pose) -> float:
    """Return how far the visible joints have moved about their centre, in body radii."""
    old, new = (pose.xy_px[BODY] - pose.xy_px[BODY].mean(axis=0) for pose in (before, after))
    weights = after.landmarks[BODY, 3] + 1e-3
    return math.sqrt(np.average(np.square(new - old).sum(axis=1), weights=weights) / max(2 * new.var(), 1e-6))
