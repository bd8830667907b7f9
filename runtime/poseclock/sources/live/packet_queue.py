"""Receives a network stream's packets on a thread, so that arrival times and latency do not depend on decoding."""

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import av

MAX_LAG_S = 1.0
_MAX_BYTES = 64 * 2**20


@dataclass(frozen=True)
class ReceivedPacket:
    packet: "av.Packet[av.VideoStream]"
    arrival_s: float  # by time.perf_counter
    skipped_count: int = 0  # packets that were dropped just before this one


class PacketQueue:
    """Yields packets in order. Once the oldest has waited `max_lag_s`, it skips to the newest keyframe."""

    def __init__(self, packets: "Iterable[av.Packet[av.VideoStream]]", max_lag_s: float) -> None:
        self._max_lag_s = max_lag_s
        self._packets: deque[ReceivedPacket] = deque()
        self._size_bytes = self._skipped_count = 0
        self._condition = threading.Condition()
        self._is_done = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._receive, args=(packets,), name="poseclock-packets", daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[ReceivedPacket]:
        while True:
            with self._condition:
                self._condition.wait_for(lambda: self._packets or self._is_done)
                if not self._packets:
                    break
                if time.perf_counter() - self._packets[0].arrival_s > self._max_lag_s:
                    keyframes = (index for index, item in enumerate(self._packets) if item.packet.is_keyframe)
                    self._drop(max(keyframes, default=0))
                first = self._packets.popleft()
                self._size_bytes -= first.packet.size
                skipped_count, self._skipped_count = self._skipped_count, 0
            yield ReceivedPacket(first.packet, first.arrival_s, skipped_count)
        if self._error:
            raise self._error

    def close(self) -> None:
        """Wait for the receiver's current read to return. FFmpeg crashes if a container is closed during one."""
        self._finish()
        self._thread.join()

    def _receive(self, packets: "Iterable[av.Packet[av.VideoStream]]") -> None:
        needs_keyframe = False
        try:
            for packet in packets:
                arrival_s = time.perf_counter()
                with self._condition:
                    if self._is_done:
                        return
                    if self._size_bytes > _MAX_BYTES:
                        self._drop(len(self._packets))
                        needs_keyframe = True
                    if needs_keyframe := needs_keyframe and not packet.is_keyframe:
                        self._skipped_count += 1
                        continue
                    self._packets.append(ReceivedPacket(packet, arrival_s))
                    self._size_bytes += packet.size
                    self._condition.notify()
        except Exception as error:  # raised again on the consumer's thread
            self._error = error
        finally:
            self._finish()

    def _drop(self, count: int) -> None:
        self._skipped_count += count
        self._size_bytes -= sum(self._packets.popleft().packet.size for _ in range(count))

    def _finish(self) -> None:
        with self._condition:
            self._is_done = True
            self._condition.notify_all()
