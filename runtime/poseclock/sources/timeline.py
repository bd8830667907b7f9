"""Converts a source's timestamps to seconds that start at zero and always increase."""

RESTART_S = 0.5  # a longer step back is a new run of timestamps, as in joined recordings; a shorter one is jitter


class Timeline:
    def __init__(self, default_step_s: float) -> None:
        self._default_step_s = default_step_s
        self._step_s = default_step_s
        self._offset_s: float | None = None
        self._last_s: float | None = None

    @property
    def end_s(self) -> float:
        """The time at which the latest frame ends."""
        return 0.0 if self._last_s is None else self._last_s + self._step_s

    def advance(self, timestamp_s: float | None, duration_s: float | None = None) -> float:
        """Return the next frame's time. A frame with a missing, repeated or early timestamp follows the one before."""
        time_s = self.end_s
        if timestamp_s is not None:
            last_s = self._last_s or 0.0
            if self._offset_s is None or timestamp_s + self._offset_s < last_s - RESTART_S:
                self._offset_s = time_s - timestamp_s
            elif timestamp_s + self._offset_s > last_s + 1e-6:
                time_s = timestamp_s + self._offset_s
        self._step_s = duration_s or self._default_step_s
        self._last_s = time_s
        return time_s
