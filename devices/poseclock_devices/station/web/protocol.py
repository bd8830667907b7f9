"""Limits on HTTP connections: their number, their idle time and the size of a request head."""

import asyncio
import json
import re

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from poseclock_devices.station.links import is_loopback

MAX_CONNECTIONS, MAX_CONNECTIONS_PER_ADDRESS = 400, 64  # loopback is exempt from the second
CLIENT_TIMEOUT_S = 10.0
_MAX_HEAD_BYTES = 16_384
_HEAD_END = re.compile(rb"\n\r?\n")


class _HeadLimitedConnection(h11.Connection):
    """Limits the request line and headers. h11's own limit applies only to a head that is still incomplete."""

    def __init__(self) -> None:
        super().__init__(h11.SERVER, max_incomplete_event_size=_MAX_HEAD_BYTES)
        self.is_head_too_large = False

    def next_event(self) -> h11.Event | type[h11.NEED_DATA] | type[h11.PAUSED]:
        if self.their_state is h11.IDLE:
            buffered = self.trailing_data[0]
            if len(buffered) > _MAX_HEAD_BYTES and not _HEAD_END.search(buffered, 0, _MAX_HEAD_BYTES):
                self.is_head_too_large = True
                raise h11.RemoteProtocolError(f"the request head exceeds {_MAX_HEAD_BYTES} bytes", 431)
        return super().next_event()


class LimitedProtocol(H11Protocol):
    """Closes a stalled connection. uvicorn never times out a client that sends half a request or reads nothing."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.conn = self._limited_connection = _HeadLimitedConnection()
        self._stalled_cycle: object = None
        self._timer = self.loop.call_later(CLIENT_TIMEOUT_S / 2, self._check_progress)
        peers = [(getattr(other, "client", None) or [""])[0] for other in self.connections]
        address = self.client[0] if self.client else ""
        if len(peers) > MAX_CONNECTIONS or (
            peers.count(address) > MAX_CONNECTIONS_PER_ADDRESS and not is_loopback(address)
        ):
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        """Send 431 for an oversized head. uvicorn calls this for every protocol error."""
        if not self._limited_connection.is_head_too_large:
            super().send_400_response(msg)
            return
        body = json.dumps({"detail": f"The request line and headers must be at most {_MAX_HEAD_BYTES} bytes."}).encode()
        headers = [("content-type", "application/json"), ("content-length", str(len(body))), ("connection", "close")]
        response = h11.Response(status_code=431, headers=headers, reason="Request Header Fields Too Large")
        for event in (response, h11.Data(body), h11.EndOfMessage()):
            self.transport.write(self.conn.send(event) or b"")
        self.transport.close()

    def resume_writing(self) -> None:
        self._stalled_cycle = None
        super().resume_writing()

    def _check_progress(self) -> None:
        cycle = self.cycle
        is_progressing = cycle and not (cycle.response_complete or cycle.more_body or self.flow.write_paused)
        previous, self._stalled_cycle = self._stalled_cycle, None if is_progressing else cycle or self
        if previous is not None and previous is self._stalled_cycle:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(CLIENT_TIMEOUT_S / 2, self._check_progress)
