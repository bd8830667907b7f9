"""Sources that do not wait: cameras, network streams, and files played in real time."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Literal, Self
from weakref import WeakKeyDictionary

from poseclock.errors import SourceError
from poseclock.sources.frame import Frame
from poseclock.sources.live.address import is_missing_scheme, redact_url
from poseclock.sources.live.cameras import PICAMERA, STOPPED, open_picamera, open_webcam
from poseclock.sources.live.network import STREAM_TIMEOUT_S, NetworkVideo, open_url
from poseclock.sources.prefetch import FramePrefetcher
from poseclock.sources.video import Video
from poseclock.workers import count_cpus

GAP_S = 1.0  # between two of a camera's frames; no hold is timed across it
STALL_S = 2.0  # with no frame, after which holds in progress end
READ_TIMEOUT_S = STREAM_TIMEOUT_S + 5  # with no frame and no error: the call that reads will never return
RETRY_S = 2.0
_INDEX_DIGITS = 4  # a longer number is a file's name, and may overflow OpenCV's integer


class ArrivalTimes:
    """Each frame's arrival on the monotonic clock. A file's frames count as on time, even if decoding lags."""

    def __init__(self, from_camera: bool) -> None:
        self.at_s: WeakKeyDictionary[Frame, float] = WeakKeyDictionary()
        self._from_camera = from_camera
        self._origin_s = math.inf

    def record(self, frame: Frame) -> Frame:
        origin_s = time.monotonic() - frame.time_s
        self._origin_s = origin_s if self._from_camera else min(self._origin_s, origin_s)
        self.at_s[frame] = self._origin_s + frame.time_s
        return frame


class LiveSource:
    """Yields the newest frame, or "gap" or "stall". With a `speed` above 1, no frame of a file is dropped.

    With `has_timeout`, a camera call that never returns is abandoned. Without it, a supervisor must kill the process.
    """

    def __init__(
        self,
        source: str,
        speed: float = 1.0,
        *,
        has_timeout: bool = False,
        frame_rate: float | None = None,
        ca_file: str | Path | None = None,
        max_fps: float | None = None,
    ) -> None:
        self.arrivals = ArrivalTimes(is_camera(source) or speed > 1)
        self.dropped = 0  # frames before the newest that was yielded, whether before or after decoding
        self._source, self._speed, self._max_fps = source, speed, max_fps
        self._opener = open_live(source, speed, frame_rate=frame_rate, ca_file=ca_file)
        self._has_timeout = has_timeout and is_camera(source)
        self._resumed_s: deque[float] = deque()  # the first frame after each gap, which may itself be dropped

    @property
    def warning(self) -> str:
        """A problem with the source that is being corrected, or an empty string."""
        return self._frames.clock_warning if isinstance(self._frames, NetworkVideo) else ""

    def __enter__(self) -> Self:
        with ExitStack() as opened:
            self._frames = opened.enter_context(self._opener)
            self._prefetcher = opened.enter_context(
                FramePrefetcher(self._record_arrivals(self._frames), newest_only=self._speed == 1)
            )
            self._opened = opened.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        # The source is closed only once its reader has returned: FFmpeg crashes if it is closed under one.
        closer = threading.Thread(target=self._opened.close, name="poseclock-closer", daemon=True)
        closer.start()
        closer.join(STALL_S if self._has_timeout else None)

    def __iter__(self) -> Iterator[Frame | Literal["gap", "stall"]]:
        frames, silent_s, yielded_count = iter(self._prefetcher), 0.0, 0
        while True:
            if not self._prefetcher.wait(STALL_S):
                if (silent_s := silent_s + STALL_S) >= READ_TIMEOUT_S and self._has_timeout:
                    raise SourceError(_get_display_name(self._source), STOPPED)
                yield "stall"
                continue
            if (frame := next(frames, None)) is None:
                return
            silent_s = 0.0
            while self._resumed_s and self._resumed_s[0] <= frame.time_s:
                self._resumed_s.popleft()
                yield "gap"
            self.dropped, yielded_count = (frame.index or 0) - yielded_count, yielded_count + 1
            yield frame

    def _record_arrivals(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        last_s, last_index = 0.0, -1
        for frame in limit_frame_rate(frames, self._max_fps):
            index = frame.index or 0
            if frame.time_s - last_s > GAP_S * (index - last_index):  # frames that were skipped here are no gap
                self._resumed_s.append(frame.time_s)
            last_s, last_index = frame.time_s, index
            yield self.arrivals.record(frame)


def limit_frame_rate(frames: Iterable[Frame], fps: float | None) -> Iterator[Frame]:
    """Yield at most `fps` frames a second, or every frame if it is None."""
    due_s, step_s, skipped_count = 0.0, 1 / fps if fps else 0.0, 0
    for frame in frames:
        if frame.time_s >= due_s - step_s / 4:
            due_s = max(due_s, frame.time_s - step_s / 4) + step_s
            yield replace(frame, index=(frame.index or 0) - skipped_count)  # as a camera at `fps` would number them
        else:
            skipped_count += 1


def is_camera(source: str) -> bool:
    return _is_webcam(source) or source == PICAMERA or "://" in source


def _is_webcam(source: str) -> bool:
    return (source.isdecimal() and len(source) <= _INDEX_DIGITS) or source.startswith(("/dev/video", "/dev/v4l/"))


def _get_display_name(source: str) -> str:
    return f"camera {source}" if _is_webcam(source) else source if source == PICAMERA else redact_url(source)


@contextmanager
def open_live(
    source: str, speed: float = 1.0, *, frame_rate: float | None = None, ca_file: str | Path | None = None
) -> Iterator[Iterable[Frame]]:
    """Open a webcam's index or device, `picamera`, an address, or a file at `speed`. Only a file ends with no error."""
    if _is_webcam(source):
        with open_webcam(source, _get_display_name(source)) as frames:
            yield frames
    elif source == PICAMERA:
        with open_picamera() as frames:
            yield frames
    elif "://" in source:
        container = open_url(source, ca_file)
        if container.duration and (container.size or 0) > 0:  # a file on a web server
            with Video(_get_display_name(source), container) as video:
                yield _play_in_real_time(video, 1)
        else:
            with NetworkVideo(_get_display_name(source), container).use_cpus(count_cpus()) as video:
                yield video
    elif is_missing_scheme(source) and not os.path.exists(source):
        raise SourceError("the source", "is no file, and an address must start with a scheme such as rtsp://")
    else:
        with Video.from_file(source, frame_rate=frame_rate) as video:
            yield _play_in_real_time(video, speed)


def _play_in_real_time(video: Video, speed: float) -> Iterator[Frame]:
    started_s = None
    for frame in video:
        started_s = started_s or time.monotonic()
        time.sleep(max(0.0, started_s + frame.time_s / speed - time.monotonic()))
        yield frame
    if video.is_photo:
        raise SourceError(video.name, "is a photo; use `poseclock analyze`")
    if video.warnings:
        raise SourceError(video.name, video.warnings[0])
