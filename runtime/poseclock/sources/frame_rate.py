"""What a container says about real time: whether it has timestamps, and whether it is slow motion."""

import math

import av
from av.container import InputContainer

from poseclock.errors import PoseclockError

MAX_FRAME_RATE = 10_000
_CAPTURE_RATE_TAG = "com.android.capture.fps"
_PLAYBACK_RATES = (24, 25, 30, 50, 60)
_PLAYBACK_TOLERANCE = 0.1  # phones drop a few frames
_MIN_RATIO = 1.9
_MIN_HIGH_SPEED_RATE = 100


def check_frame_rate(frame_rate: float | None) -> None:
    if frame_rate is not None and not 0 < frame_rate <= MAX_FRAME_RATE:
        raise PoseclockError(f"the frame rate must be above 0 and at most {MAX_FRAME_RATE:,}, got {frame_rate}")


def has_timestamps(container: InputContainer) -> bool:
    """Return False for bare streams and concatenated images, to which FFmpeg assigns 25 fps."""
    name = container.format.name
    is_bare = container.format.flags & av.format.Flags.no_timestamps.value
    return not (is_bare or name.endswith("_pipe") or name == "image2pipe")


def read_slow_motion_factor(container: InputContainer, stream: av.VideoStream) -> float:
    """Return the capture rate in Android's metadata over the playback rate, or 1 for real-time video.

    The factor is below 1 for a time lapse. Ordinary recordings have the tag too, with the requested rate, which a
    camera in dim light does not reach. So a ratio counts only at a standard playback rate, and with a high-speed
    capture rate or no sound.
    """
    try:
        capture_rate = float(container.metadata.get(_CAPTURE_RATE_TAG, ""))
    except ValueError:
        return 1.0
    average_rate = float(stream.average_rate or 0)
    playback_rate = min(_PLAYBACK_RATES, key=lambda rate: abs(rate - average_rate))
    if not (0 < capture_rate <= MAX_FRAME_RATE and abs(average_rate / playback_rate - 1) < _PLAYBACK_TOLERANCE):
        return 1.0
    factor = capture_rate / playback_rate
    is_retimed = capture_rate >= _MIN_HIGH_SPEED_RATE or not container.streams.audio
    return factor if is_retimed and abs(math.log(factor)) >= math.log(_MIN_RATIO) else 1.0
