"""Stroke counts and tempo."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from poseclock.types import Segment

MAX_STROKE_INTERVAL_S = 4.0  # a longer interval separates two rallies, and is excluded from the tempo
COUNT_RESET_TIMEOUT_S = 30.0  # a live display resets its count after this long without a stroke


class Tally:
    def __init__(self, strokes: Iterable[Segment] = ()) -> None:
        self.counts: Counter[str] = Counter()
        self._last_times_s: dict[int, float] = {}  # by track
        self._interval_count, self._interval_sum_s = 0, 0.0
        for stroke in strokes:
            self.add(stroke)

    def add(self, stroke: Segment) -> None:
        """Count a stroke. One that is not later than its track's previous stroke adds no interval to the tempo."""
        time_s = stroke.middle
        self._last_times_s = {
            track: last_s
            for track, last_s in self._last_times_s.items()
            if abs(time_s - last_s) <= MAX_STROKE_INTERVAL_S
        }
        if (interval_s := time_s - self._last_times_s.get(stroke.track, time_s)) > 0:
            self._interval_count += 1
            self._interval_sum_s += interval_s
        self._last_times_s[stroke.track] = time_s
        self.counts[stroke.label] += 1

    @property
    def per_minute(self) -> float | None:
        """The strokes of one player per minute of rally time, or None without any interval."""
        return 60 * self._interval_count / self._interval_sum_s if self._interval_sum_s > 0 else None

    def to_dict(self) -> dict[str, object]:
        return {
            "total": self.counts.total(),
            "counts": dict(sorted(self.counts.items())),
            "per_minute": self.per_minute and round(self.per_minute, 1),
        }

    def format_summary(self, names: Mapping[str, str]) -> str:
        """Return a summary such as "12 strokes: 4 backhand, 8 forehand; 58 a minute"."""
        total = self.counts.total()
        label_counts = ", ".join(f"{count} {names[label].lower()}" for label, count in sorted(self.counts.items()))
        tempo = f"; {self.per_minute:.0f} a minute" if self.per_minute else ""
        return f"{total} stroke{'s' * (total != 1)}: {label_counts}{tempo}" if total else "No stroke"


def count_strokes_by_track(strokes: Sequence[Segment]) -> dict[int, Tally]:
    """Return each track's tally, in the order of the track ids."""
    track_ids = sorted({stroke.track for stroke in strokes})
    return {track: Tally(stroke for stroke in strokes if stroke.track == track) for track in track_ids}
