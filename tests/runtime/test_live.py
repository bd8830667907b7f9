"""Live sources. The stream comes from a real server on loopback; the two cameras are fakes."""

import json
import os
import pty
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from poseclock import Frame, Segment, SourceError
from poseclock.sources.live.source import open_live
from poseclock.sources.prefetch import FramePrefetcher
from support import PLANCHE_HOLD, POSECLOCK, assert_holds, run, run_ffmpeg

RED = np.full((48, 64, 3), (255, 0, 0), np.uint8)


def parse_finished_holds(output):
    events = [json.loads(line) for line in output.splitlines()]
    assert events[0]["event"] == "start"
    return [Segment(event["label"], event["start"], event["end"]) for event in events if event["event"] == "end"]


def test_a_file_plays_in_real_time(planche_clip):
    started_s = time.monotonic()
    done = run("live", "--json", planche_clip)
    assert time.monotonic() - started_s > 4.1
    assert_holds(parse_finished_holds(done.stdout), [PLANCHE_HOLD], 0.4)
    assert (done.stderr.split()[0], done.returncode) == ("101", 0)


def test_a_terminal_shows_a_running_clock(planche_clip):
    screen, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen([POSECLOCK, "live", planche_clip], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    readings = [float(reading) for reading in re.findall(rb"Planche  (\d\.\d) s", shown)]
    assert len(set(readings)) >= 5
    assert max(readings) > 1.5
    assert b"held" in shown


def test_a_slow_reader_gets_the_newest_frame_and_no_backlog():
    taken, sent = threading.Event(), threading.Event()

    def generate_frames():
        yield Frame.from_rgb(0, RED)
        taken.wait()
        yield from (Frame.from_rgb(step, RED) for step in range(1, 31))
        sent.set()

    with FramePrefetcher(generate_frames(), newest_only=True) as newest:
        frames = iter(newest)
        assert next(frames).time_s == 0
        taken.set()
        sent.wait()
        assert [frame.time_s for frame in frames] == [30]


def test_a_stream_is_timed_and_its_end_is_reported_without_its_password(planche_clip):
    content = run_ffmpeg(
        "-i",
        planche_clip,
        "-c:v",
        "mpeg2video",
        "-b:v",
        "1M",
        "-minrate",
        "1M",
        "-maxrate",
        "1M",
        "-bufsize",
        "200k",
        "-f",
        "mpegts",
        "-",
    )

    class Camera(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            for part in np.array_split(np.frombuffer(content, np.uint8), 100):
                self.wfile.write(part.tobytes())
                time.sleep(0.042)

    with HTTPServer(("127.0.0.1", 0), Camera) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        done = run("live", "--json", f"http://coach:secret@127.0.0.1:{server.server_port}/gym?key=secret")
    assert_holds(parse_finished_holds(done.stdout), [PLANCHE_HOLD], 0.4)
    assert done.stderr == f"poseclock: http://127.0.0.1:{server.server_port}: the stream has stopped\n"
    assert done.returncode == 1


def test_a_server_that_never_answers_times_out(monkeypatch):
    monkeypatch.setattr("poseclock.sources.live.network.STREAM_TIMEOUT_S", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"rtsp://coach:secret@127.0.0.1:{silent.getsockname()[1]}/gym"
        with pytest.raises(SourceError, match="no answer") as raised, open_live(address):
            pass
    assert "secret" not in str(raised.value)


class FakeWebcam(SimpleNamespace):
    """A V4L2 camera that starts at 640x480 YUYV."""

    def __init__(self, formats=("YUYV", "MJPG"), is_opened=True, **methods):
        super().__init__(**{"isOpened": lambda: is_opened, "release": lambda: None, **methods})
        self.fourccs = [cv2.VideoWriter.fourcc(*name) for name in formats]
        self.properties = {cv2.CAP_PROP_FOURCC: self.fourccs[0], cv2.CAP_PROP_FRAME_HEIGHT: 480}
        self.get = self.properties.get

    def set(self, name, value):
        if name != cv2.CAP_PROP_FOURCC or value in self.fourccs:
            self.properties[name] = value


@pytest.mark.parametrize(("formats", "expected_height"), [(("YUYV", "MJPG"), 720), (("YUYV",), 480)])
def test_a_webcam_is_opened_at_720p_only_if_it_compresses(monkeypatch, formats, expected_height):
    webcam = FakeWebcam(formats)
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: webcam)
    with open_live("0"):
        assert webcam.get(cv2.CAP_PROP_FOURCC) == webcam.fourccs[-1]
        assert webcam.get(cv2.CAP_PROP_FRAME_HEIGHT) == expected_height


def test_a_webcam_on_macos_is_retried_until_permission_is_granted(monkeypatch):
    attempts = [FakeWebcam(is_opened=False), FakeWebcam(read=lambda: (True, RED))]
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: attempts.pop(0))
    with open_live("0") as frames:
        assert next(frames).size_wh == (64, 48)


def assert_two_frames_then_an_error(source):
    with open_live(source) as frames:
        first, second = next(frames), next(frames)
        with pytest.raises(SourceError, match="stopped sending"):
            next(frames)
    assert np.array_equal(first.to_rgb(), RED)
    assert first.time_s == 0 < second.time_s
    return second


@pytest.mark.parametrize("source", ["0", "/dev/v4l/by-id/usb-camera-video-index0"])
def test_a_webcam_gives_rgb_and_is_released(monkeypatch, source):
    reads, released = [(True, RED[..., ::-1].copy())] * 2 + [(False, None)], []
    webcam = FakeWebcam(read=lambda: reads.pop(0), release=lambda: released.append(True))
    monkeypatch.setattr(cv2, "VideoCapture", lambda *_: webcam)
    assert_two_frames_then_an_error(source)
    assert released


def test_a_long_number_is_no_cameras_index():
    with pytest.raises(SourceError, match="no such file"), open_live("20270104163000"):
        pass


@pytest.fixture
def picamera(monkeypatch):
    """A Camera Module 3 that sends two frames. Its rows are padded, as the real one's may be."""
    stamps_ns = [5_000_000_000, 5_040_000_000]

    class Picamera2:
        sensor_resolution = (4608, 2592)

        def __init__(self):
            self.camera_properties, self.calls = {"ColorFilterArrangement": 0}, []

        def create_video_configuration(self, main, raw):
            return {"main": main, "raw": raw}

        def configure(self, config):
            rgb = {"BGR888": RED, "RGB888": RED[..., ::-1]}[config["main"]["format"]]
            self.config, self.pixels = config, np.pad(rgb, ((0, 0), (0, 8), (0, 0)))[:, :-8]

        @contextmanager
        def captured_request(self, wait):
            if not stamps_ns:
                raise TimeoutError
            metadata = {"SensorTimestamp": stamps_ns.pop(0)}
            yield SimpleNamespace(get_metadata=lambda: metadata, make_array=lambda name: self.pixels)

        def __getattr__(self, name):
            return lambda: self.calls.append(name)

    camera = Picamera2()
    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=lambda: camera))
    return camera


def test_a_pi_camera_gives_its_whole_view_in_rgb_at_its_sensors_times(picamera):
    assert assert_two_frames_then_an_error("picamera").time_s == pytest.approx(0.04)
    assert picamera.calls == ["start", "cancel_all_and_flush", "close"]
    assert [stream["size"] for stream in picamera.config.values()] == [(1280, 720), (2304, 1296)]


def raise_out_of_memory():
    raise OSError(12, "Cannot allocate memory")


@pytest.mark.parametrize(
    ("name", "value", "cause"), [("start", raise_out_of_memory, "Cannot allocate"), ("camera_properties", {}, "USB")]
)
def test_a_pi_camera_that_cannot_start_is_freed_for_the_next_try(picamera, name, value, cause):
    setattr(picamera, name, value)
    with pytest.raises(SourceError, match=cause), open_live("picamera"):
        pass
    assert picamera.calls == ["close"]


def test_a_picamera2_that_was_built_for_another_numpy_gets_one_line(tmp_path, monkeypatch):
    (tmp_path / "picamera2.py").write_text("raise ValueError('numpy.dtype size changed')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SourceError, match="pip uninstall numpy"), open_live("picamera"):
        pass
