"""The viewer limit and the request head limit, on a real station."""

import signal
import socket
from collections import Counter
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from station_support import StationProcess, wait_until


@pytest.fixture(scope="module")
def station(tmp_path_factory, planche_clip):
    with StationProcess(tmp_path_factory.mktemp("station"), "--source", planche_clip) as running_station:
        yield running_station


def connect(station: StationProcess):
    return socket.create_connection(("127.0.0.1", urlsplit(station.url).port), 60)


def read_status(connection):
    with connection.makefile("rb") as response:
        return int(response.readline().split()[1])


def test_concurrent_viewers_are_limited_and_their_slots_are_released(station: StationProcess):
    for _ in range(2):
        with ExitStack() as stack:
            connections = [stack.enter_context(connect(station)) for _ in range(200)]
            station.process.send_signal(signal.SIGSTOP)  # so that one event loop iteration reads every request
            try:
                for connection in connections:
                    connection.sendall(b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            finally:
                station.process.send_signal(signal.SIGCONT)
            assert Counter(map(read_status, connections)) == {200: 128, 503: 72}
        wait_until(lambda: station.get_health()["viewers"] == 0)


@pytest.mark.parametrize(("size_bytes", "expected_status"), [(16_384, 200), (16_385, 431), (60_000, 431)])
@pytest.mark.parametrize(
    ("template", "padding"),
    [
        (b"GET /api/athletes HTTP/1.1\r\nHost: localhost\r\nX-Padding: %b\r\n\r\n", b"a"),
        (b"GET /api/athletes HTTP/1.1\r\nHost: localhost\r\nX-Padding: %ba\r\n\r\n", b" "),
        (b"GET /api/athletes?padding=%b HTTP/1.1\r\nHost: localhost\r\n\r\n", b"a"),
    ],
    ids=["value", "whitespace", "query"],
)
def test_request_head_size_is_limited(station: StationProcess, template, padding, size_bytes, expected_status):
    with connect(station) as connection:
        connection.sendall(template % (padding * (size_bytes - len(template % b""))))
        assert read_status(connection) == expected_status


def test_head_limit_applies_to_each_request_and_excludes_the_body(station: StationProcess):
    headers = {"X-Padding": "a" * 12_000, "Content-Type": "application/json"}
    response = station.local.post("/api/athletes", headers=headers, content=b'{"name": "Padded"}'.ljust(12_000))
    assert response.status_code == 201
    response = station.local.get("/api/athletes", headers={"X-Padding": "a" * 20_000})
    assert (response.status_code, "16384 bytes" in response.json()["detail"]) == (431, True)
