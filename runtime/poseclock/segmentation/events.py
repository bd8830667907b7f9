"""Converts one person's Viterbi path into `start`, `end` and `withdraw` events."""

import math
from collections.abc import Sequence
from copy import copy
from itertools import pairwise

import numpy as np

from poseclock.config import Costs
from poseclock.segmentation.streaming import Run, StreamingViterbi
from poseclock.types import Event, Floats, Segment

_EPSILON_S = 1e-6


def is_long_enough(segment: Segment, min_hold_s: float) -> bool:
    return segment.duration > 0 and segment.duration >= min_hold_s - _EPSILON_S


class SegmentEventEmitter:
    """A hold starts as soon as the best path has it, and ends once its end is certain."""

    def __init__(self, labels: Sequence[str], costs: Costs, track: int = 0) -> None:
        self._labels = labels
        self._track = track
        self._viterbi = StreamingViterbi(len(labels), costs)
        self._committed: list[Run] = []  # the last certain run, whose end is not
        self._started: dict[Run, Segment] = {}
        self.current: Segment | None = None  # the provisional hold, up to the last observation

    @property
    def open_since_s(self) -> float:
        """The start of the earliest hold that has neither ended nor been withdrawn."""
        return min((run.start_s for run in self._started), default=math.inf)

    @property
    def ending(self) -> list[Segment]:
        """The holds that are over on the best path, and whose ends are not yet certain."""
        return [segment for segment in self._started.values() if segment is not self.current]

    @property
    def is_ending(self) -> bool:
        return bool(self.ending)

    def can_finish(self, time_s: float) -> bool:
        """Return whether an observation at `time_s` would make an end certain, whatever its probabilities."""
        if not self.is_ending:
            return False
        certain = [*self._committed, *copy(self._viterbi).push(time_s, np.ones(len(self._labels)))]
        return any(run.label for run in certain[:-1])

    def push(self, time_s: float, probabilities: Floats) -> list[Event]:
        self._committed += self._viterbi.push(time_s, probabilities)
        runs = [*self._committed, *self._viterbi.provisional]
        events = self._emit_events(runs, len(self._committed) - 1, time_s)
        self._committed = self._committed[-1:]
        self.current = self._started.get(runs[-1])
        return events

    def close(self, end_s: float) -> list[Event]:
        """Take the best path as final, up to `end_s`."""
        runs = [run for run in (*self._committed, *self._viterbi.provisional) if run.start_s < end_s]
        self.current = None
        return self._emit_events(runs, len(runs), end_s)

    def _emit_events(self, runs: list[Run], finished: int, now_s: float) -> list[Event]:
        events = [Event("withdraw", self._started.pop(run)) for run in list(self._started) if run not in runs]
        for index, (run, after) in enumerate(pairwise([*runs, Run(0, now_s, self._viterbi.mass)])):
            if not run.label:
                continue
            before, since = run.mass_before, after.mass_before
            confidence = (since[run.label] - before[run.label]) / max(sum(since) - sum(before), _EPSILON_S)
            segment = Segment(self._labels[run.label], run.start_s, after.start_s, confidence, self._track)
            if run not in self._started:
                events.append(Event("start", segment))
            self._started[run] = segment
            if index < finished:
                events.append(Event("end", self._started.pop(run)))
        return events
