"""Network streams: RTSP, MJPEG over HTTP, and any other address that FFmpeg reads."""

import errno
import math
import ssl
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av
from av.container import InputContainer

from poseclock.config import MAX_GAP_S
from poseclock.errors import SourceError
from poseclock.sources.frame import Frame
from poseclock.sources.frame_rate import has_timestamps
from poseclock.sources.live.address import redact_url
from poseclock.sources.live.packet_queue import MAX_LAG_S, PacketQueue
from poseclock.sources.live.stream_clock import StreamClock
from poseclock.sources.video import PIXEL_LIMIT, Video, open_input

STREAM_TIMEOUT_S = 10.0
_INTRA_ONLY_LAG_S = 0.1  # every frame is a keyframe, so a skip loses nothing but the frames that are skipped
_OVERLOAD_WINDOW_S = 60.0  # two skips longer than MAX_GAP_S within this time are an error
_TLS_SCHEMES = ("https", "rtsps", "rtmps", "tls")


def open_url(url: str, ca_file: str | Path | None = None) -> InputContainer:
    """Connect to `url`. TLS certificates are verified against `ca_file`, or else the system's authorities."""
    name, started_s = redact_url(url), time.monotonic()
    if ca_file and not Path(ca_file).is_file():
        raise SourceError(name, f"the certificate file {ca_file} does not exist")
    options = {
        "rtsp_transport": "tcp",
        "allowed_media_types": "video",  # sound that continues would keep stalled video from timing out
        "analyzeduration": "200000",  # in microseconds; frames that are read for probing lose their arrival times
        "fpsprobesize": "0",
        **PIXEL_LIMIT,
    }
    if trusted_path := ca_file or ssl.get_default_verify_paths().cafile:
        options["ca_file"] = str(trusted_path)
    try:
        return open_input(url, options=options, timeout=STREAM_TIMEOUT_S)
    except av.FFmpegError as error:
        cause = "no answer" if time.monotonic() - started_s >= STREAM_TIMEOUT_S else error.strerror
        if isinstance(error, av.OSError) and error.errno == errno.EIO and name.lower().startswith(_TLS_SCHEMES):
            cause = (
                f"{cause}; if the camera has its own certificate, give that with --ca-file (ca_file in a station's "
                "config), and address the camera by the name in it"
            )
        raise SourceError(name, f"cannot open the stream: {cause}") from None  # the original quotes the password


class NetworkVideo(Video):
    """A live stream in real seconds, with bounded latency. Its frames never end without a `SourceError`."""

    def __init__(self, name: str, container: InputContainer) -> None:
        super().__init__(name, container, slow_motion=1)
        self._clock = StreamClock(has_timestamps(container))
        self._arrival_s = 0.0  # of the packet that is being decoded
        self._skipped_count = 0
        self._overloaded_s = -math.inf
        is_intra_only = self._stream.codec_context.codec.intra_only
        self._queue = PacketQueue(container.demux(self._stream), _INTRA_ONLY_LAG_S if is_intra_only else MAX_LAG_S)

    @property
    def clock_warning(self) -> str:
        if self._clock.drift_rate is None:
            return ""
        pace = "faster" if self._clock.drift_rate > 1 else "slower"
        return f"the stream's timestamps run {pace} than its frames arrive, so frames are timed on arrival"

    def __iter__(self) -> Iterator[Frame]:
        for index, frame in enumerate(self.iter_frames()):
            time_s = self._clock.advance(frame.time_s, self._arrival_s)
            yield replace(frame, time_s=time_s, index=index + self._skipped_count)
        raise SourceError(self.name, "the stream has stopped")

    def close(self) -> None:
        self._queue.close()
        super().close()

    def _check_frame_rate(self) -> None:
        """A live stream needs no stated rate."""

    def _read_packets(self) -> "Iterator[av.Packet[av.VideoStream]]":
        for received in self._queue:
            if received.skipped_count and self._arrival_s and received.arrival_s - self._arrival_s > MAX_GAP_S:
                self._record_overload(received.arrival_s)
            self._arrival_s = received.arrival_s
            self._skipped_count += received.skipped_count
            yield received.packet

    def _record_overload(self, now_s: float) -> None:
        """A skip this long splits holds. One can follow a network stall; a second shows that decoding is too slow."""
        if now_s - self._overloaded_s < _OVERLOAD_WINDOW_S:
            raise SourceError(
                self.name,
                "this device cannot decode the stream in real time; lower its resolution or frame rate",
            )
        self._overloaded_s = now_s
