"""Cameras that stall, block or disconnect, and clock jumps. The RTSP server is real; the Pi camera is a fake."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest

from camera_fakes import install_fake_pi_camera, wait_for_running_clock
from station_support import StationProcess, find_free_port, run_server, wait_until
from support import PLANCHE, find_program, run, write_video

_RUN_WITH_SHORT_TIMEOUTS = """
import poseclock.cli, poseclock.sources.live.source as live
live.STALL_S, live.READ_TIMEOUT_S, live.RETRY_S = 0.75, 1.5, 0.1
poseclock.cli.main()
"""


def test_holds_end_at_a_stalled_blocked_or_unplugged_camera_despite_a_clock_jump(tmp_path):
    pi_camera = install_fake_pi_camera(tmp_path)
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)) as systemd:
        systemd.bind(f"\0poseclock-test-{os.getpid()}")
        pi_camera["env"]["NOTIFY_SOCKET"] = f"@poseclock-test-{os.getpid()}"

        def receive_notifications():
            messages = []
            while True:
                try:
                    messages.append(systemd.recv(100).decode())
                except BlockingIOError:
                    return messages

        with StationProcess(tmp_path, "--source", "picamera", "--port", find_free_port(), **pi_camera) as station:
            wait_until(lambda: "READY=1" in receive_notifications())
            for index, failure in enumerate(("stalled", "blocked", "unplugged")):
                wait_for_running_clock(station)
                wait_until(lambda: "WATCHDOG=1" in receive_notifications())
                (tmp_path / "jump").touch()
                (tmp_path / "state").write_text(failure)
                failed_s = time.monotonic()
                hold = wait_until(lambda index=index: station.get_holds()[index:])[0]
                ended_ago_s = time.time() - 86_400 - (hold["time"] + hold["duration"])
                assert ended_ago_s > time.monotonic() - failed_s - 0.4  # so the hold excludes the gap
                if failure != "stalled":
                    wait_until(lambda: station.get_camera_states() == ["lost"])
                    assert station.local.get("/api/health").status_code == 503
                    receive_notifications()
                    time.sleep(1.2)
                    assert receive_notifications() == []
                (tmp_path / "state").write_text("")
            wait_for_running_clock(station)
            health = station.get_health()
            assert (health["ok"], health["cameras"][0]["restarts"]) == (True, 1)
            assert "jumped by -86400 s" in health["notices"][0]
    with closing(sqlite3.connect(tmp_path / "data/station.db")) as database:  # the last was in progress at the stop
        assert database.execute("SELECT count(*), max(duration) < 30 FROM holds").fetchone() == (4, 1)


@contextmanager
def run_live_command(*arguments, env=()):
    """Yield a `poseclock live` process, and a function that waits for its next event of a given kind."""
    command, pipes = [sys.executable, "-c", _RUN_WITH_SHORT_TIMEOUTS, "live", "--json", *arguments], subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | dict(env), stdout=pipes, stderr=pipes, text=True) as process:
        (watchdog := threading.Timer(120, process.kill)).start()
        try:
            yield (
                process,
                lambda kind: next(event for event in map(json.loads, process.stdout) if event["event"] == kind),
            )
        finally:
            watchdog.cancel()
            process.kill()


def test_live_reopens_a_blocked_camera_and_still_exits_on_sigint(tmp_path):
    pi_camera = install_fake_pi_camera(tmp_path)
    with run_live_command("picamera", "--reconnect", "--min-hold", "0", env=pi_camera["env"]) as (
        process,
        wait_for_event,
    ):
        wait_for_event("start")
        time.sleep(0.7)
        (tmp_path / "state").write_text("blocked")
        assert wait_for_event("end")["label"] == "planche"
        assert process.stderr.readline().startswith("poseclock: picamera: has stopped sending pictures; trying")
        (tmp_path / "state").write_text("")
        wait_for_event("start")
        (tmp_path / "state").write_text("blocked")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0


def test_an_rtsp_camera_is_reconnected_after_absence_and_a_stall(tmp_path):
    """The station and `live` read the same stream."""
    port, image = find_free_port(), PLANCHE.render(2)
    clip = write_video(
        tmp_path / "still.mp4", ((step / 10, image) for step in range(10)), last_s=0.1, options={"g": "5", "bf": "0"}
    )
    user = {"user": "gym", "pass": "hunter2", "permissions": [{"action": "publish"}, {"action": "read"}]}
    settings = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "authInternalUsers": [user],
        "paths": {"all_others": None},
    }
    (tmp_path / "server.yml").write_text(json.dumps(settings | dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)))
    address = f"rtsp://gym:hunter2@127.0.0.1:{port}/rings"

    @contextmanager
    def run_rtsp_camera():
        ffmpeg_arguments = [
            "-re",
            "-stream_loop",
            "-1",
            "-i",
            clip,
            "-c",
            "copy",
            "-rtsp_transport",
            "tcp",
            "-f",
            "rtsp",
            address,
        ]
        with (
            run_server([find_program("mediamtx"), tmp_path / "server.yml"], port, cwd=tmp_path) as rtsp,
            run_server([find_program("ffmpeg"), "-nostdin", *ffmpeg_arguments], port),
        ):
            yield rtsp

    with (
        StationProcess(tmp_path, "--source", address) as station,
        run_live_command(address, "--reconnect") as (process, wait_for_event),
    ):
        wait_until(lambda: station.get_camera_states() == ["lost"])
        assert "cannot open the stream" in process.stderr.readline()
        output = station.local.get("/api/health").text
        with run_rtsp_camera() as rtsp:
            wait_for_event("start")
            held_s = wait_for_running_clock(station, 3)
            rtsp.send_signal(signal.SIGSTOP)
            assert wait_until(station.get_holds)[0]["duration"] == pytest.approx(held_s, abs=1.5)
            assert station.get_camera_states() == ["lost"]
            assert wait_for_event("end")["label"] == "planche"
        with run_rtsp_camera():
            wait_for_running_clock(station)
            wait_for_event("start")
            process.send_signal(signal.SIGINT)
            output += process.stderr.read()
            assert process.wait() == 0
        output += "".join(station.owner.get(path).text for path in ("/api/health", "/metrics", "/owner", "/api/holds"))
    assert (
        "hunter2"
        not in output
        + "".join(station.log)
        + run("doctor", "--port", 0, "--data", tmp_path, "--source", address).stdout
    )
