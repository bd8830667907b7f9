"""Uniform sampling, for fast movements that can come at any time. Files and live input are sampled alike."""

from poseclock.config import TIME_TOLERANCE_S
from poseclock.sampling.sampler import FrameSampler, PoseRequest
from poseclock.track import Track
from poseclock.types import Observation


class UniformSampler(FrameSampler):
    def is_due(self, track: Track) -> bool:
        elapsed_s = self.frames[-1].time_s - track.status.sampled_s
        return self.options.every_frame or elapsed_s >= self.options.interval_s - TIME_TOLERANCE_S

    def request_oldest_frame(self) -> PoseRequest | None:
        return None

    def _needs_bisection(self, track: Track, before: Observation, after: Observation) -> bool:
        return False

    def _get_search_interval_s(self) -> float:
        is_anyone_seen = any(track.status.is_seen for track in self._tracks)
        return self._config.uniform_search_s if is_anyone_seen else self._config.uniform_empty_search_s
