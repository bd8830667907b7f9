"""Writing H.264 in MP4, with a timestamp for each frame."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer, OutputContainer
from av.video.reformatter import VideoReformatter

from poseclock.errors import PoseclockError
from poseclock.sources.frame import Frame, get_plane_views
from poseclock.sources.video import open_container
from poseclock.types import Pixels

CRF, PRESET = 21, "veryfast"
_TIME_BASE = Fraction(1, 90_000)
_COPIED_AUDIO_CODECS = {"aac", "mp3", "mp3float", "opus", "libopus"}  # those that players expect in an MP4
_MIN_COPIED_HZ = 16_000  # MP4 does not support MP3 at a lower sample rate
_RGB, _BT709 = 0, 1  # FFmpeg's AVColorSpace
_SIGNATURE = "Written by poseclock"


def fit_size(size_wh: tuple[int, int], long_side_px: int) -> tuple[int, int]:
    """Scale `size_wh` down to at most `long_side_px`, and round it to the even sides that H.264 requires."""
    scale = min(1.0, long_side_px / max(size_wh))
    width, height = (max(2, round(side * scale / 2) * 2) for side in size_wh)
    return width, height


def check_video_overwrite(target: Path) -> None:
    """Raise if `target` is a file that poseclock did not write. `--video *.mp4` makes an input the output."""
    if target.exists() and target.stat().st_size:
        with suppress(av.FFmpegError, OSError), open_container(target) as container:
            if container.metadata.get("comment") == _SIGNATURE:
                return
        raise PoseclockError(f"{target}: exists, and poseclock did not write it; choose another name for the output")


def convert_to_upright_yuv(frames: Iterable[Frame], size_wh: tuple[int, int]) -> Iterator[tuple[float, av.VideoFrame]]:
    """Yield each frame's time and its upright YUV 4:2:0 image, in one reused buffer.

    The source's colour matrix is kept, because a conversion through RGB is expensive.
    """
    scaler, output_frame = VideoReformatter(), av.VideoFrame(*size_wh, "yuv420p")
    for frame in frames:
        stored = frame.stored
        is_rgb = stored.format.is_rgb or stored.format.has_palette or stored.colorspace == _RGB
        scaled = scaler.reformat(
            stored,
            *frame.orientation.to_stored_order(*size_wh),
            "yuv420p",
            dst_colorspace="ITU709" if is_rgb else None,
            dst_color_range="MPEG" if is_rgb or frame.is_full_range else None,
            interpolation="AREA",
            threads=1,
        )
        for plane, source in zip(get_plane_views(output_frame), get_plane_views(scaled), strict=True):
            plane[:] = frame.orientation.orient_pixels(source)
        output_frame.colorspace = _BT709 if is_rgb else stored.colorspace
        yield frame.time_s, output_frame


def write_video(
    target: Path | BinaryIO,
    frames: Iterable[tuple[float, Pixels | av.VideoFrame]],
    size_wh: tuple[int, int],
    *,
    quality_crf: int = CRF,
    preset: str = PRESET,
    audio_source: InputContainer | None = None,
) -> None:
    """Encode `frames`, which pair a time with an RGB array or a YUV 4:2:0 frame. The source's audio is copied."""
    with _open_output(target) as output:
        output.metadata["comment"] = _SIGNATURE
        video = output.add_stream("libx264", options={"crf": str(quality_crf), "preset": preset})
        encoder = video.codec_context
        encoder.width, encoder.height = size_wh
        encoder.pix_fmt = "yuv420p"
        video.time_base = encoder.time_base = _TIME_BASE
        encoder.thread_type = "FRAME"
        audio_packets = _add_audio_stream(audio_source, output) if audio_source else iter(())
        audio_time_s = previous_s = 0.0
        for time_s, frame in frames:
            if not isinstance(frame, av.VideoFrame):
                ((_, frame),) = convert_to_upright_yuv([Frame.from_rgb(time_s, frame)], size_wh)
            if not encoder.is_open:
                encoder.colorspace = frame.colorspace
            frame.pts, frame.time_base = round(time_s / _TIME_BASE), _TIME_BASE
            frame.duration, previous_s = round((time_s - previous_s) / _TIME_BASE), time_s
            output.mux(video.encode(frame))
            while audio_time_s <= time_s and (timed_packet := next(audio_packets, None)):
                audio_time_s = timed_packet[0]
                output.mux(timed_packet[1])
        output.mux(video.encode(None))


@contextmanager
def _open_output(target: Path | BinaryIO) -> Iterator[OutputContainer]:
    try:
        with av.open(f"file:{target}" if isinstance(target, Path) else target, "w", format="mp4") as output:
            yield output
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise PoseclockError(f"the video cannot be encoded, so its source may be damaged: {error.strerror}") from error


def _add_audio_stream(
    source: InputContainer, output: OutputContainer
) -> "Iterator[tuple[float, av.Packet[av.AudioStream]]]":
    """Add an audio stream to `output` immediately. Return its packets, with times on the video's clock."""
    original = next((stream for stream in source.streams.audio if stream.codec_context), None)
    if original is None:
        return iter(())
    video_stream = source.streams.video[0]
    start_s = (video_stream.start_time or 0) * (video_stream.time_base or Fraction(0))
    if is_copied := original.codec_context.name in _COPIED_AUDIO_CODECS and original.sample_rate >= _MIN_COPIED_HZ:
        stream = output.add_stream_from_template(original)
    else:
        stream = output.add_stream("aac", 48_000)

    def iter_packets() -> "Iterator[tuple[float, av.Packet[av.AudioStream]]]":
        last_pts = None
        try:
            for source_packet in source.demux(original):
                for packet in (
                    [source_packet]
                    if is_copied
                    else [encoded for frame in source_packet.decode() for encoded in stream.encode(frame)]
                ):
                    if (
                        packet.pts is None
                        or packet.time_base is None
                        or (last_pts is not None and packet.pts <= last_pts)
                    ):
                        continue
                    last_pts = packet.pts
                    packet.pts = packet.dts = last_pts - round(start_s / packet.time_base)
                    packet.stream = stream
                    yield float(packet.pts * packet.time_base), packet
        except av.FFmpegError:
            return  # the analysis has already warned about the corrupt data

    return iter_packets()
