"""Server-sent events for any number of viewers. A slow viewer skips to the newest state and blocks no other."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Callable

MAX_VIEWERS = 128
_MAX_BUFFERED_HOLDS = 100
_MIN_WRITE_INTERVAL_S = 1 / 30  # for each viewer


class EventBroadcaster:
    def __init__(self) -> None:
        self.viewer_count = 0  # `AuthMiddleware` counts and limits the open streams
        self.is_closed = False
        self._states: dict[str, tuple[int, bytes]] = {}
        self._holds: deque[tuple[int, bytes]] = deque(maxlen=_MAX_BUFFERED_HOLDS)
        self._sequence = 0
        self._changed = asyncio.Event()

    def set_state(self, kind: str, content: object) -> None:
        """Replace the state event named `kind`."""
        event = _encode_event(kind, content)
        if kind not in self._states or self._states[kind][1] != event:
            self._states[kind] = self._advance_sequence(), event

    def publish_hold(self, content: object) -> None:
        self._holds.append((self._advance_sequence(), _encode_event("hold", content)))

    def close(self) -> None:
        self.is_closed = True
        self._advance_sequence()

    async def stream_events(self, is_allowed: Callable[[], bool]) -> AsyncIterator[bytes]:
        """Yield the current states, and then each change for as long as `is_allowed` returns True."""
        sent_sequence, pending = self._sequence, [*self._states.values()]
        while is_allowed():
            yield b"".join(event for _, event in pending)
            await asyncio.sleep(_MIN_WRITE_INTERVAL_S)
            if sent_sequence == self._sequence:
                if self.is_closed:
                    return
                await self._changed.wait()
            pending = sorted(item for item in (*self._holds, *self._states.values()) if item[0] > sent_sequence)
            sent_sequence = self._sequence

    def _advance_sequence(self) -> int:
        self._sequence += 1
        self._changed.set()
        self._changed = asyncio.Event()
        return self._sequence


def _encode_event(kind: str, content: object) -> bytes:
    return f"event: {kind}\ndata: {json.dumps(content, separators=(',', ':'))}\n\n".encode()
