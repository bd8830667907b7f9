"""Time the pipeline's stages by patching their methods, so that the pipeline itself contains no timers."""

import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from timeit import timeit
from typing import ParamSpec, TypeVar

from poseclock.classification.classifier import Classifier
from poseclock.pose.backend import PoseBackend
from poseclock.segmentation.events import SegmentEventEmitter
from poseclock.sources.frame import Frame
from poseclock.stream import Stream
from poseclock_devices.bench.metric_names import STAGES

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_CALIBRATION_CALL_COUNT = 2000


class StageTimer:
    """Records the self time of each call of each stage, which excludes nested stages. It is not thread-safe."""

    def __init__(self, clock: Callable[[], float] = time.perf_counter) -> None:
        self.times_s = {stage: array("d") for stage in STAGES}
        self._clock = clock
        self._total_s = 0.0  # the sum of all self times so far

    def wrap_function(self, stage: str, function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        """Return a wrapper of `function` that records each call under `stage`."""
        clock, record_time = self._clock, self.times_s[stage].append

        def call_timed(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
            previous_total_s, started_s = self._total_s, clock()
            value = function(*args, **kwargs)
            elapsed_s = clock() - started_s
            record_time(elapsed_s - (self._total_s - previous_total_s))
            self._total_s = previous_total_s + elapsed_s
            return value

        return call_timed

    @contextmanager
    def patch_stages(self, backend: PoseBackend) -> Iterator[None]:
        """Time every stage in this process except decoding. The self time of `Stream.push` counts as tracking."""
        with ExitStack() as stack:
            for stage, owner, method in (
                ("crop", Frame, "crop"),
                ("detector", type(backend), "detect"),
                ("landmarks", type(backend), "estimate"),
                ("classifier", Classifier, "__call__"),
                ("segmenter", SegmentEventEmitter, "push"),
                ("tracking", Stream, "push"),
            ):
                stack.callback(setattr, owner, method, original := getattr(owner, method))
                setattr(owner, method, self.wrap_function(stage, original))
            yield

    def clear_times(self) -> None:
        for times_s in self.times_s.values():
            del times_s[:]


def measure_timer_overhead_s() -> float:
    """Return the time that the wrapper adds to one call."""
    return timeit(StageTimer().wrap_function(STAGES[0], int), number=_CALIBRATION_CALL_COUNT) / _CALIBRATION_CALL_COUNT
