"""Network cameras: real seconds, bounded latency, TLS and redacted addresses. The servers are real, on loopback."""

import functools
import json
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mjpeg_server import encode_multipart, serve_stream
from poseclock import Segment, SourceError
from poseclock.sources.live.address import redact_url
from poseclock.sources.live.network import NetworkVideo
from poseclock.sources.live.packet_queue import PacketQueue
from poseclock.sources.live.source import LiveSource, open_live
from poseclock.sources.live.stream_clock import StreamClock
from support import PLANCHE, PLANCHE_HOLD, assert_holds, find_program, render_frames, run, run_ffmpeg

GREY_PART = encode_multipart(np.full((48, 64, 3), 128, np.uint8))


def encode_packets(frame_count, codec="libx264", options=None):
    """Return the packets of a bare stream that claims 25 fps, with a keyframe every ten frames."""
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate, encoder.gop_size = 160, 120, "yuv420p", 25, 10
    encoder.options = options or {"tune": "zerolatency"}
    noise = np.random.default_rng(0).integers(0, 255, (120, 160, 3), np.uint8)
    frames = (av.VideoFrame.from_ndarray(np.roll(noise, shift, 1), "rgb24") for shift in range(frame_count))
    return [bytes(packet) for frame in frames for packet in encoder.encode(frame)]


def read_times(url, **options):
    times_s = []
    with open_live(url, **options) as frames, pytest.raises(SourceError, match="has stopped"):
        times_s.extend(frame.time_s for frame in frames)
    return times_s


@pytest.mark.parametrize("fps", [10, 15, 30])
def test_mjpeg_over_http_gives_a_hold_in_real_seconds(fps):
    parts = [encode_multipart(rgb) for _, rgb in render_frames(PLANCHE, fps)]
    with serve_stream(parts, fps) as port:
        events = map(json.loads, run("live", "--json", f"http://127.0.0.1:{port}/").stdout.splitlines())
    (hold,) = [event for event in events if event["event"] == "end"]
    assert_holds([Segment(hold["label"], hold["start"], hold["end"])], [PLANCHE_HOLD], 0.4)


def test_a_bare_h264_stream_is_timed_on_arrival():
    with serve_stream(encode_packets(40), 10, "video/h264") as port:
        times_s = read_times(f"http://127.0.0.1:{port}/")
    assert times_s[35] - times_s[15] == pytest.approx(2, abs=0.3)


def test_wrong_timestamps_are_corrected_and_reported():
    content = run_ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x120:r=25:d=2.8", "-c:v", "flv", "-f", "flv", "-")
    parts = [part.tobytes() for part in np.array_split(np.frombuffer(content, np.uint8), 70)]
    arrivals = []
    with (
        serve_stream(parts, 10, "video/x-flv") as port,
        LiveSource(f"http://127.0.0.1:{port}/") as feed,
        suppress(SourceError),
    ):
        arrivals.extend((frame.time_s, time.monotonic()) for frame in feed if not isinstance(frame, str))
    timed_s, elapsed_s = np.subtract(arrivals[-2], arrivals[-22])
    assert timed_s == pytest.approx(elapsed_s, abs=0.3)
    assert "slower" in feed.warning


def test_a_file_on_a_web_server_plays_by_its_own_timestamps(tmp_path):
    run_ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x120:r=10:d=1", "-movflags", "faststart", tmp_path / "clip.mp4")
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        with open_live(f"http://127.0.0.1:{server.server_port}/clip.mp4") as frames:
            assert [frame.time_s for frame in frames] == pytest.approx(np.arange(10) / 10)


@pytest.mark.parametrize("true_fps", [5, 10, 15, 20, 24, 26, 30, 60])
def test_the_clock_follows_arrival_once_timestamps_drift(true_fps):
    clock, jitter = StreamClock(has_timestamps=True), np.random.default_rng(0)
    times_s = [clock.advance(index / 25, index / true_fps + jitter.uniform(0, 0.01)) for index in range(30 * true_fps)]
    assert times_s[-1] - times_s[-1 - 20 * true_fps] == pytest.approx(20, abs=0.1)
    assert clock.drift_rate == pytest.approx(true_fps / 25, rel=0.02)


@given(st.integers(0, 1000), st.floats(0, 3), st.floats(3, 15), st.floats(0, 1.5), st.booleans())
def test_jitter_a_burst_and_a_stall_leave_right_timestamps_unchanged(seed, burst_s, stall_at_s, stall_s, catches_up):
    timestamps_s = np.arange(600) / 30
    arrivals_s = np.maximum(timestamps_s, burst_s) + np.random.default_rng(seed).exponential(0.02, 600)
    is_later = arrivals_s > stall_at_s
    arrivals_s[is_later] = (
        np.maximum(arrivals_s, stall_at_s + stall_s)[is_later] if catches_up else arrivals_s[is_later] + stall_s
    )
    clock = StreamClock(has_timestamps=True)
    assert [*map(clock.advance, timestamps_s, np.maximum.accumulate(arrivals_s))] == pytest.approx(timestamps_s)


def read_queue(packets, max_lag_s):
    """Return (packet index, skipped count) for a consumer that starts after every packet has arrived."""
    has_arrived = threading.Event()

    def receive():
        yield from packets
        has_arrived.set()

    queue = PacketQueue(receive(), max_lag_s)
    has_arrived.wait()
    return [(received.packet.index, received.skipped_count) for received in queue]


@pytest.mark.parametrize(
    ("size", "max_lag_s", "expected"),
    [
        (1, 60, [(index, 0) for index in range(8)]),
        (1, -1, [(6, 6), (7, 0)]),
        (20 * 2**20, 60, [(6, 6), (7, 0)]),
    ],
)
def test_a_backlog_is_skipped_up_to_a_keyframe(size, max_lag_s, expected):
    packets = [SimpleNamespace(index=index, size=size, is_keyframe=index % 3 == 0) for index in range(8)]
    assert read_queue(packets, max_lag_s) == expected


def test_a_decoder_that_is_too_slow_skips_ahead_and_then_fails(monkeypatch):
    monkeypatch.setattr("poseclock.sources.live.network.MAX_LAG_S", 0.1)
    monkeypatch.setattr("poseclock.sources.live.network.MAX_GAP_S", 0.05)
    decode = NetworkVideo._decode
    monkeypatch.setattr(NetworkVideo, "_decode", lambda video, packet: time.sleep(0.2) or decode(video, packet))
    indices = []
    with (
        serve_stream(encode_packets(150), 25, "video/h264") as port,
        open_live(f"http://127.0.0.1:{port}/") as frames,
        pytest.raises(SourceError, match="cannot decode the stream in real time"),
    ):
        indices.extend(frame.index for frame in frames)
    assert indices[-1] >= len(indices) + 2


@pytest.fixture
def tls_camera(tmp_path):
    """Yield the address of an HTTPS camera with its own certificate, and the certificate's path."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    subprocess.run([find_program("openssl"), *request.split(), "-keyout", key, "-out", certificate], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with serve_stream([GREY_PART] * 20, 20, tls_context=context) as port:
        yield f"https://127.0.0.1:{port}/", certificate


def test_an_unknown_certificate_is_refused_until_it_is_given(tls_camera):
    url, certificate = tls_camera
    with pytest.raises(SourceError, match="--ca-file"), open_live(url):
        pass
    assert read_times(url, ca_file=certificate)


def test_the_systems_authorities_are_trusted(tls_camera, monkeypatch):
    url, certificate = tls_camera
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: SimpleNamespace(cafile=str(certificate)))
    assert read_times(url)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://coach:secret@camera.local:554/1", "rtsp://camera.local:554"),
        ("rtsp://192.0.2.1:554/user=admin&password=secret&channel=1", "rtsp://192.0.2.1:554"),
        ("http://192.0.2.1/video?user=a@b.example&password=secret", "http://192.0.2.1"),
        ("http://camera.local:81?password=top@secret", "http://camera.local:81"),
        ("rtsp://coach:top@secret@camera/1", "rtsp://camera"),
        ("rtsp://[2001:db8::1]:554/secret", "rtsp://[2001:db8::1]:554"),
        ("rtsp://coach:top/secret@192.0.2.1/1", "rtsp://..."),
        ("rtsp://coach:1234/secret@192.0.2.1/1", "rtsp://..."),
        ("rtsp://coach:top@secret#1@192.0.2.1/1", "rtsp://..."),
        ("rtmp://camera.local password=secret", "rtmp://..."),
    ],
)
def test_only_the_scheme_host_and_port_are_shown(url, expected):
    assert redact_url(url) == expected


@pytest.mark.parametrize("source", ["coach:secret@192.0.2.1/1", "192.0.2.1:554/secret", "rtsp:/coach:secret@camera"])
def test_an_address_without_a_scheme_is_not_echoed(source):
    with pytest.raises(SourceError, match="scheme") as raised, open_live(source):
        pass
    assert "secret" not in str(raised.value)
