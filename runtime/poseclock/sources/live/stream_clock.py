"""Real seconds for a network stream whose timestamps are missing or run at the wrong rate."""

from collections import deque
from itertools import pairwise
from statistics import median

_INTERVAL_S = 0.4  # of arrival time; each interval contributes its least delayed frame
_MIN_SAMPLES, _MAX_SAMPLES = 5, 50
_MIN_DRIFT_S = 0.15  # over the sampled window, so that a short window needs a larger rate error
_MIN_RATE_ERROR = 0.015
_MIN_AGREEMENT = 0.75  # the fraction of intervals that must show the drift
_MIN_STEP_S = 1e-4


class StreamClock:
    """Advances by the timestamps while they keep pace with arrival, and by arrival times while they do not.

    Network jitter, an initial burst and a stall each disturb a few intervals. A wrong rate shows in nearly all.
    """

    def __init__(self, has_timestamps: bool) -> None:
        self.drift_rate: float | None = None  # timestamp seconds per real second, while that is not 1
        self._has_timestamps = has_timestamps
        self._samples: deque[tuple[float, float]] = deque(maxlen=_MAX_SAMPLES)  # (timestamp_s, arrival_s)
        self._interval: list[tuple[float, float]] = []
        self._previous: tuple[float, float] | None = None
        self._time_s = 0.0

    def advance(self, timestamp_s: float, arrival_s: float) -> float:
        """Return the next frame's time, in seconds from the first frame."""
        if self._has_timestamps:
            self._add_sample(timestamp_s, arrival_s)
        if self._previous:
            uses_timestamps = self._has_timestamps and self.drift_rate is None
            step_s = timestamp_s - self._previous[0] if uses_timestamps else arrival_s - self._previous[1]
            self._time_s += max(step_s, _MIN_STEP_S)
        self._previous = timestamp_s, arrival_s
        return self._time_s

    def _add_sample(self, timestamp_s: float, arrival_s: float) -> None:
        if self._interval and arrival_s - self._interval[0][1] >= _INTERVAL_S:
            self._samples.append(min(self._interval, key=lambda sample: sample[1] - sample[0]))
            self._interval = []
            self.drift_rate = self._estimate_drift_rate()
        self._interval.append((timestamp_s, arrival_s))

    def _estimate_drift_rate(self) -> float | None:
        if len(self._samples) < _MIN_SAMPLES:
            return None
        rates = [(after[0] - before[0]) / (after[1] - before[1]) for before, after in pairwise(self._samples)]
        tolerance = max(_MIN_RATE_ERROR, _MIN_DRIFT_S / (self._samples[-1][1] - self._samples[0][1]))
        drifting_count = max(sum(rate > 1 + tolerance for rate in rates), sum(rate < 1 - tolerance for rate in rates))
        return median(rates) if drifting_count >= _MIN_AGREEMENT * len(rates) else None
