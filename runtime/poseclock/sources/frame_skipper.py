"""Skips the decoding of non-reference frames.

They are about half the frames of most H.264 and HEVC video, and decoding costs as much as the pose model. FFmpeg can
skip them too, but it then also does so at low frame rates, and where a higher temporal layer of HEVC needs them.
"""

import math
from collections import deque

_MAX_REORDERED_FRAMES = 16  # the most frames that either codec reorders
_H264_SLICE, _H264_PREFIXES = 1, (6, 9)  # NAL types. A prefix is an SEI message or an access unit delimiter
_HEVC_SLICES, _HEVC_PREFIXES = (0, 2, 4, 6, 8), (35, 39)  # those slices that their own layer does not refer to


class FrameSkipper:
    """Takes packets in decoding order. It never leaves more than `step_s` between two decoded frames."""

    def __init__(self, codec: str, configuration: bytes, step_s: float) -> None:
        """`configuration` is the avcC or hvcC record. With any other, every frame is decoded."""
        self._step_s = step_s
        self._kept_s: deque[float] = deque(maxlen=_MAX_REORDERED_FRAMES)
        self._length_bytes = self._layers = 0
        if codec == "h264" and len(configuration) > 4 and configuration[0] == 1:
            self._length_bytes = 1 + (configuration[4] & 3)
        if codec == "hevc" and len(configuration) > 21 and configuration[0] == 1:
            self._layers = configuration[21] >> 3 & 7
            self._length_bytes = 1 + (configuration[21] & 3) if self._layers else 0

    def should_skip(self, stamp_s: float, packet: memoryview) -> bool:
        after_s = min((kept_s for kept_s in self._kept_s if kept_s > stamp_s), default=math.inf)
        is_covered = any(after_s - self._step_s <= kept_s < stamp_s for kept_s in self._kept_s)
        if is_covered and self._is_disposable(packet):
            return True
        self._kept_s.append(stamp_s)
        return False

    def _is_disposable(self, packet: memoryview) -> bool:
        offset = self._length_bytes
        while self._length_bytes and offset + 1 < len(packet):
            kind = packet[offset] >> 1 & 63 if self._layers else packet[offset] & 31
            if self._layers and kind not in _HEVC_PREFIXES:
                return kind in _HEVC_SLICES and packet[offset + 1] == self._layers
            if not self._layers and kind not in _H264_PREFIXES:
                return packet[offset] == _H264_SLICE  # whose nal_ref_idc is 0
            offset += int.from_bytes(packet[offset - self._length_bytes : offset]) + self._length_bytes
        return False
