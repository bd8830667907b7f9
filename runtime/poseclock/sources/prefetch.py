"""Reads a source on its own thread, so that decoding overlaps inference."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Self

from poseclock.sources.frame import Frame

MAX_FRAMES = 32
MAX_BYTES = 48 * 2**20
_MIN_FRAMES = 3
_REFILL_FRACTION = 0.7  # of the capacity; decoding in bursts keeps the CPU cache warm


class FramePrefetcher:
    """Yields every frame in order, or with `newest_only` the latest frame, dropping the backlog."""

    def __init__(self, frames: Iterable[Frame], *, newest_only: bool = False) -> None:
        self._newest_only = newest_only
        self._queue: deque[Frame] = deque()
        self._condition = threading.Condition()
        self._capacity = _MIN_FRAMES
        self._is_done = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._read, args=(frames,), name="poseclock-source", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        self._finish()
        self._thread.join()

    def __iter__(self) -> Iterator[Frame]:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._queue or self._is_done)
                if not self._queue:
                    break
                frame = self._queue.popleft()
                if self._needs_refill():
                    self._condition.notify()
            yield frame
        if self._error:
            raise self._error

    def wait(self, timeout_s: float) -> bool:
        """Return whether a frame or the end of the source arrived within `timeout_s`."""
        with self._condition:
            return bool(self._condition.wait_for(lambda: self._queue or self._is_done, timeout_s))

    def _read(self, frames: Iterable[Frame]) -> None:
        try:
            for frame in frames:
                _ = frame.thumbnail  # cheapest now, while the pixels are in this core's cache
                with self._condition:
                    if self._newest_only:
                        self._queue.clear()
                    self._queue.append(frame)
                    self._condition.notify()
                    self._capacity = max(_MIN_FRAMES, min(MAX_FRAMES, MAX_BYTES // frame.size_bytes))
                    if len(self._queue) >= self._capacity:
                        self._condition.wait_for(self._needs_refill)
                    if self._is_done:
                        return
        except BaseException as error:  # raised again on the reader's thread
            self._error = error
        finally:
            self._finish()

    def _needs_refill(self) -> bool:
        return len(self._queue) <= _REFILL_FRACTION * self._capacity or self._is_done

    def _finish(self) -> None:
        with self._condition:
            self._is_done = True
            self._condition.notify_all()
