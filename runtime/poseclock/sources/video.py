"""Video files and photos, through PyAV."""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from heapq import heappop, heappush
from pathlib import Path
from typing import Any, Self

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer, Type

from poseclock.errors import SourceError
from poseclock.sources.frame import Frame, Orientation
from poseclock.sources.frame_rate import has_timestamps, read_slow_motion_factor
from poseclock.sources.frame_skipper import FrameSkipper
from poseclock.sources.resolution import ResolutionNormalizer
from poseclock.sources.tiled_photo import has_tiles, read_tiled_photo
from poseclock.sources.timeline import Timeline

MAX_PIXELS = 2**27  # 134 million: past 8K video and 108-megapixel photos
_FALLBACK_FPS = 25  # FFmpeg's own choice for a stream that states no rate
_LARGE_PIXELS, _MAX_THREADS = 1920 * 1088, 4
_DURATION_TOLERANCE_S = 0.5  # headers round their durations, so a smaller difference is no sign of damage
_TEXT_CODECS = {"ansi", "bintext", "idf", "xbin"}  # FFmpeg draws text files as video
_MATRICES, _UNSPECIFIED = {0, 1, 2, 4, 5, 6, 7, 9}, 2  # of FFmpeg's AVColorSpace; its scaler refuses the others
PIXEL_LIMIT = {"max_pixels": str(MAX_PIXELS)}


def open_container(path: Path) -> InputContainer:
    """Open a local file. Neither its name nor its contents can make FFmpeg reach the network."""
    options = {"protocol_whitelist": "file", "pattern_type": "none"}
    return open_input(f"file:{path}", container_options=options, options=PIXEL_LIMIT)


def open_input(address: str, **keywords: Any) -> InputContainer:
    # Each format uses only some of the options. The filter is permanent, since `catch_warnings` is not thread-safe.
    warnings.filterwarnings("ignore", ".*did not use these options", module=__name__)
    container: InputContainer = av.open(address, "r", **keywords)
    return container


class Video:
    """Iterate once for the frames. After that, `duration_s`, `is_photo` and `warnings` are known.

    Times are the file's own, divided by `slow_motion`, which defaults to what the file's metadata says. `frame_rate`
    applies only to a file without timestamps.
    """

    def __init__(
        self, name: str, container: InputContainer, slow_motion: float | None = None, frame_rate: float | None = None
    ) -> None:
        self.name = name
        self.warnings: list[str] = []
        self._container = container
        self._frame_count = 0
        self._error_count = 0
        try:
            self._stream = self._choose_stream()
        except SourceError:
            container.close()
            raise
        decoder = self._stream.codec_context
        decoder.thread_count = 1  # more threads cost CPU and memory, and delay a live frame
        decoder.options = {**PIXEL_LIMIT}
        self.slow_motion = slow_motion or read_slow_motion_factor(container, self._stream)
        self._frame_rate = None if has_timestamps(container) else frame_rate
        self._timeline = Timeline(
            1 / float(self._frame_rate or self._stream.guessed_rate or _FALLBACK_FPS) / self.slow_motion
        )
        self._unit_s = 0.0 if self._frame_rate else float(self._stream.time_base or 0) / self.slow_motion

    @classmethod
    def from_file(cls, path: str | Path, slow_motion: float | None = None, frame_rate: float | None = None) -> Self:
        name, path = str(path), Path(path)
        try:
            if path.is_dir():
                raise SourceError(name, "is a folder; name the files in it")
            if path.stat().st_size == 0:
                raise SourceError(name, "the file is empty")
            return cls(name, open_container(path), slow_motion, frame_rate)
        except FileNotFoundError as error:
            raise SourceError(name, "no such file") from error
        except PermissionError as error:
            raise SourceError(name, "no permission to read it") from error
        except (av.FFmpegError, OSError) as error:
            raise SourceError(name, "not a video or a photo, or too damaged to open") from error

    def use_cpus(self, cpu_count: int) -> Self:
        """Decode large frames on several threads, since decoding then dominates. Call this before reading."""
        decoder = self._stream.codec_context
        if decoder.width * decoder.height > _LARGE_PIXELS:
            decoder.thread_count, decoder.thread_type = min(cpu_count, _MAX_THREADS), "FRAME"
        return self

    @property
    def duration_s(self) -> float:
        return 0.0 if self.is_photo else self._timeline.end_s

    @property
    def is_photo(self) -> bool:
        return self._frame_count == 1

    @property
    def stated_duration_s(self) -> float | None:
        """The duration in the header, if there is one."""
        if self._stream.duration and self._unit_s:
            return self._stream.duration * self._unit_s
        if tag := re.fullmatch(r"(\d+):(\d+):(\d+(?:\.\d*)?)", self._stream.metadata.get("DURATION", "")):
            end_s = int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3])  # Matroska's form
            return end_s / self.slow_motion - (self._stream.start_time or 0) * self._unit_s
        return None

    def __iter__(self) -> Iterator[Frame]:
        return self.iter_frames()

    def iter_frames(
        self, step_s: float = 0.0, on_time: Callable[[float], None] = lambda time_s: None
    ) -> Iterator[Frame]:
        """Yield frames up to `step_s` apart, where that saves decoding. `on_time` also gets skipped frames' times."""
        if has_tiles(self._container):
            self._frame_count = 1
            yield read_tiled_photo(Path(self.name), self._container, MAX_PIXELS)
            return
        orientation, unit_s, resolution = None, self._unit_s, ResolutionNormalizer()
        stored_size_wh = 0, 0
        is_avi = self._container.format.name == "avi"  # AVI stores only decoding timestamps
        skipped_s: list[float] = []
        for stored in self._decode_frames(step_s, skipped_s):
            orientation = orientation or _read_orientation(stored, self._get_pixel_aspect())
            if self._frame_count and (stored.width, stored.height) != stored_size_wh:
                pixel_aspect = float(self._stream.codec_context.sample_aspect_ratio or 1)
                orientation = replace(orientation, pixel_aspect=pixel_aspect)
            stored_size_wh = stored.width, stored.height
            if self._frame_count == 1:  # one frame is a photo, which needs no rate
                self._check_frame_rate()
            timestamp = stored.dts if is_avi else stored.pts
            timestamp_s = None if timestamp is None or not unit_s else timestamp * unit_s
            while skipped_s and timestamp_s is not None and skipped_s[0] < timestamp_s:
                on_time(self._timeline.advance(heappop(skipped_s)))
            if stored.colorspace not in _MATRICES:
                stored.colorspace = _UNSPECIFIED
            self._frame_count += 1
            on_time(time_s := self._timeline.advance(timestamp_s, max(stored.duration, 0) * unit_s))
            yield resolution.normalize_frame(Frame(time_s, stored, orientation, self._frame_count - 1))
        if not self._frame_count:
            raise SourceError(self.name, f"damaged, not a video or a photo, or over the limit of {MAX_PIXELS:,} pixels")
        stated_s = self.stated_duration_s or 0.0
        if stated_s - self._timeline.end_s > _DURATION_TOLERANCE_S:
            self.warnings.append(f"the file is cut short: read {self._timeline.end_s:.2f} s of {stated_s:.2f} s")
        elif self._error_count:
            self.warnings.append("the file is damaged: some of its frames are broken or missing")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._container.close()

    def _get_pixel_aspect(self) -> float:
        """A live stream that was joined between keyframes has it only in the decoder."""
        return float(self._stream.sample_aspect_ratio or self._stream.codec_context.sample_aspect_ratio or 1)

    def _check_frame_rate(self) -> None:
        if not (has_timestamps(self._container) or self._frame_rate or self._stream.codec_context.framerate):
            raise SourceError(self.name, "has no timestamps and no frame rate; give its rate, as in --frame-rate 30")

    def _read_packets(self) -> "Iterator[av.Packet[av.VideoStream]]":
        return self._container.demux(self._stream)

    def _decode_frames(self, step_s: float, skipped_s: list[float]) -> Iterator[av.VideoFrame]:
        decoder, unit_s = self._stream.codec_context, self._unit_s
        skipper = FrameSkipper(decoder.name, decoder.extradata or b"", step_s)
        try:
            for packet in self._read_packets():
                self._error_count += packet.is_corrupt
                is_shown = packet.pts is not None and packet.size and not packet.is_discard
                if is_shown and skipper.should_skip(timestamp_s := (packet.pts or 0) * unit_s, memoryview(packet)):
                    heappush(skipped_s, timestamp_s)
                else:
                    yield from self._decode(packet)
        except av.FFmpegError:
            self._error_count += self._container.format.name != "mpjpeg"  # whose closing boundary is read as an error
            yield from self._decode(None)

    def _decode(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        try:
            iter_frames = self._stream.decode(packet)
        except av.FFmpegError:
            self._error_count += 1
            return []
        self._error_count += sum(frame.is_corrupt for frame in iter_frames)
        return iter_frames

    def _choose_stream(self) -> av.VideoStream:
        streams = self._container.streams
        cover = av.stream.Disposition.attached_pic
        videos = [stream for stream in streams.video if not stream.disposition & cover]
        if not videos:
            raise SourceError(self.name, "has sound only, no video" if streams.audio else "has no video in it")
        stream = videos[0]
        if stream.codec_context is None:
            raise SourceError(self.name, "its video is in a format that cannot be decoded")
        if stream.codec_context.name in _TEXT_CODECS:
            raise SourceError(self.name, "is text, not a video or a photo")
        width, height = stream.codec_context.width, stream.codec_context.height
        if width * height > MAX_PIXELS:
            raise SourceError(self.name, f"{width}x{height} is over the limit of {MAX_PIXELS:,} pixels")
        return stream


def _read_orientation(stored: av.VideoFrame, pixel_aspect: float) -> Orientation:
    """Read the display matrix, in which FFmpeg also gives a photo's EXIF orientation."""
    # `stored.side_data` would tie the frame into a reference cycle, and so hold the decoder's buffers.
    data = SideDataContainer(stored).get(Type.DISPLAYMATRIX)  # type: ignore[call-arg]
    if data is None:
        return Orientation(pixel_aspect)
    a, b, _, c, d = np.frombuffer(bytes(data), np.int32)[:5].tolist()  # shown x = a x + c y, shown y = b x + d y
    if abs(a) >= abs(b):
        return Orientation(pixel_aspect, False, a < 0, d < 0)
    return Orientation(pixel_aspect, True, c < 0, b < 0)
