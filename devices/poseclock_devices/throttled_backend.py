"""Simulate a slower device."""

import time
from typing import TypeVar

from poseclock.pose.backend import PoseBackend, PoseEstimate, Roi
from poseclock.sources.frame import Frame

Value = TypeVar("Value")


class ThrottledBackend:
    """Wraps a back end so that each run of the detector or the landmark model takes at least 1 / `rate_hz` seconds."""

    def __init__(self, backend: PoseBackend, rate_hz: float) -> None:
        self._backend, self._min_duration_s = backend, 1 / rate_hz

    def detect(self, frame: Frame, roi: Roi) -> list[Roi]:
        return self._pad_duration(time.perf_counter(), self._backend.detect(frame, roi))

    def estimate(self, frame: Frame, roi: Roi) -> PoseEstimate | None:
        return self._pad_duration(time.perf_counter(), self._backend.estimate(frame, roi))

    def _pad_duration(self, started_s: float, value: Value) -> Value:
        time.sleep(max(0.0, started_s + self._min_duration_s - time.perf_counter()))
        return value
