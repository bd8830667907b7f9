"""Measure how long an athlete waits for the clock to start, and for the final time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from poseclock.types import Event, Segment


@dataclass(frozen=True)
class Delay:
    """The two delays of one hold. Both are None if the hold was missed."""

    label: str
    start_s: float
    clock_s: float | None  # negative if the clock started early
    final_s: float | None  # also None if the footage stopped before the end event


class DisplayRecorder:
    """Records what a live display would show, and when. All times are on the footage's clock."""

    def __init__(self) -> None:
        self.finished: list[Segment] = []
        self.stopped_s = math.inf  # finite if playback stopped before the end of the footage
        self._end_event_times_s: list[float | None] = []  # one for each segment in `finished`
        self._clock_intervals: list[Segment] = []  # each continuous interval in which one track's label was shown
        self._active_indices: dict[tuple[int, str], int] = {}  # into `_clock_intervals`, by track and label

    def record_frame(self, now_s: float, active_holds: Iterable[Segment], events: Iterable[Event]) -> None:
        previous_indices, self._active_indices = self._active_indices, {}
        for hold in active_holds:
            key = hold.track, hold.label
            index = self._active_indices[key] = previous_indices.get(key, len(self._clock_intervals))
            if index == len(self._clock_intervals):
                self._clock_intervals.append(replace(hold, start=now_s))
            self._clock_intervals[index] = replace(self._clock_intervals[index], end=now_s)
        self.record_events(now_s, events)

    def record_events(self, now_s: float | None, events: Iterable[Event]) -> None:
        """Record the end events. `now_s` is None if they were emitted only because the footage stopped."""
        for event in events:
            if event.kind == "end":
                self.finished.append(event.segment)
                self._end_event_times_s.append(now_s)

    def compute_delays(self, truth: Sequence[Segment] | None) -> list[Delay]:
        """Return the delays of each hold in `truth`, or of each finished hold if the footage has no labels."""
        holds = self.finished if truth is None else [hold for hold in truth if hold.end <= self.stopped_s]
        return [Delay(hold.label, hold.start, *self._measure_delays_s(hold)) for hold in holds]

    def _measure_delays_s(self, hold: Segment) -> tuple[float | None, float | None]:
        if (index := _find_best_match(hold, self.finished)) is None:
            return None, None
        clock_index = _find_best_match(self.finished[index], self._clock_intervals)
        return (
            None if clock_index is None else self._clock_intervals[clock_index].start - hold.start,
            None if (event_s := self._end_event_times_s[index]) is None else event_s - hold.end,
        )


def _find_best_match(hold: Segment, candidates: Sequence[Segment]) -> int | None:
    """Return the index of the candidate with the same label that overlaps `hold` most, or None."""
    overlaps = [
        (min(hold.end, candidate.end) - max(hold.start, candidate.start), index)
        for index, candidate in enumerate(candidates)
        if candidate.label == hold.label
    ]
    overlap_s, index = max(overlaps, default=(-1.0, 0))
    return index if overlap_s >= 0 else None
