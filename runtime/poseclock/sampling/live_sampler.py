"""Adaptive sampling for live input, where latency matters more than CPU time.

A moving person is sampled at the minimum interval. A device that cannot sustain that drops the frames that follow a
pose. It is then overloaded, and spends each pose on the newest frame: no bisection, no refinement and few searches.
"""

import math
from collections.abc import Sequence

from poseclock.config import TIME_TOLERANCE_S
from poseclock.sampling.sampler import FrameSampler, PoseRequest
from poseclock.sources.frame import Frame
from poseclock.track import Track, TrackStatus
from poseclock.types import Observation


class LiveSampler(FrameSampler):
    is_overloaded = False
    _has_run_model = False  # on the newest frame
    _was_deciding = False  # before the newest frame; a search would then delay an event
    _shortest_step_s = math.inf

    def add_frame(self, frame: Frame, tracks: Sequence[Track]) -> None:
        if self.frames:
            previous = self.frames[-1]
            step_s = frame.time_s - previous.time_s
            self._shortest_step_s = min(self._shortest_step_s, step_s)
            if self._has_run_model:
                is_late = step_s > self._config.min_interval_s - TIME_TOLERANCE_S
                self.is_overloaded = is_late and self._has_dropped_frames(previous, frame)
        super().add_frame(frame, tracks)
        self._has_run_model, self._was_deciding = False, self._is_anyone_deciding()

    def is_due(self, track: Track) -> bool:
        frame, status, config = self.frames[-1], track.status, self._config
        intervals = (frame.time_s - status.sampled_s + TIME_TOLERANCE_S) / config.min_interval_s
        if self._is_idle(track):
            return intervals >= (config.overloaded_idle_intervals if self.is_overloaded else config.live_idle_intervals)
        if self.options.every_frame or intervals >= config.live_steady_intervals or status.can_finish:
            return True
        if intervals >= 1:  # only bisection makes up for a longer interval
            return self.is_overloaded or not self.pose_cache.is_steady(track, frame)
        return _is_deciding(status) and self._is_cached(track, frame)

    def claim_search(self) -> bool:
        is_urgent = self._was_deciding or self._is_anyone_deciding()
        is_overdue = self.frames[-1].time_s - self._searched_s > self._config.max_search_delay_s * (1 + is_urgent)
        is_busy = self.is_overloaded and (self._has_run_model or is_urgent)
        return (is_overdue or not is_busy) and super().claim_search()

    def request_oldest_frame(self) -> PoseRequest | None:
        self._has_run_model = True  # to find the new track
        return super().request_oldest_frame()

    def _request_frame(self, track: Track, frame: Frame) -> PoseRequest:
        if (
            (track.status.is_seen and track.status.can_finish)
            or (self.is_overloaded and self.pose_cache.has_stopped(track, frame))
            or self._is_cached(track, frame)
        ):
            return PoseRequest(frame, "cached")
        self._has_run_model = True
        return PoseRequest(frame, "predict_once" if self.is_overloaded else "predict")

    def _is_cached(self, track: Track, frame: Frame) -> bool:
        age_s = frame.time_s - track.cache_reference[0] if track.cache_reference else math.inf
        is_stale = track.status.is_uncertain and age_s > self._config.max_uncertain_cache_age_s
        return not is_stale and super()._is_cached(track, frame)

    def _needs_bisection(self, track: Track, before: Observation, after: Observation) -> bool:
        return not self.is_overloaded and super()._needs_bisection(track, before, after)

    def _has_dropped_frames(self, previous: Frame, frame: Frame) -> bool:
        """Return whether frames are missing between two. Without indices, the shortest step is the frame interval."""
        if frame.index is not None and previous.index is not None:
            return frame.index - previous.index > 1
        return frame.time_s - previous.time_s > self._config.dropped_step_ratio * self._shortest_step_s

    def _is_anyone_deciding(self) -> bool:
        return any(track.status.is_seen and _is_deciding(track.status) for track in self._tracks)


def _is_deciding(status: TrackStatus) -> bool:
    """Return whether a hold may be about to start, or to get its final time."""
    return status.is_uncertain or status.is_ending or status.is_in_skill != bool(status.hold)
