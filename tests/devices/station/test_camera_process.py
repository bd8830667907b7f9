"""The camera workers of a real station: stored times, zones, and holds in progress when something changes."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat

import psutil
import pytest

from mjpeg_server import encode_multipart, serve_stream
from poseclock import Segment
from poseclock_devices.station.camera.messages import HoldMessage, InterruptionMessage, StatusMessage
from poseclock_devices.station.camera.supervisor import CameraSupervisor
from station_support import StationProcess, wait_until
from support import (
    PLANCHE,
    PLANCHE_HOLD,
    assert_holds,
    build_skill_scene,
    move_actor,
    render_frames,
    run_ffmpeg,
    write_video,
)

SHORT_TIMEOUT_COMMAND = (
    sys.executable,
    "-c",
    "import poseclock.cli, poseclock_devices.station.camera.supervisor as supervisor; "
    "supervisor.READ_TIMEOUT_S = 5; poseclock.cli.main()",
)


@contextmanager
def run_station(directory, parts, fps, **options) -> Iterator[StationProcess]:
    with (
        serve_stream(parts, fps) as port,
        StationProcess(directory, "--source", f"http://127.0.0.1:{port}/", **options) as station,
    ):
        yield station


def find_camera_process(station: StationProcess):
    children = psutil.Process(station.process.pid).children()
    return next((child for child in children if "--multiprocessing-fork" in child.cmdline()), None)


def wait_for_clock(station: StationProcess, min_duration_s):
    """Return the first clock reading above `min_duration_s`."""
    hold_lists = (content["zones"][0]["holds"] for kind, content in station.iter_events() if kind == "live")
    return next(holds[0]["duration"] for holds in hold_lists if holds and holds[0]["duration"] > min_duration_s)


@pytest.mark.parametrize("fps", [10, 30])
def test_an_mjpeg_camera_stores_real_seconds(tmp_path, planche_holds, fps):
    parts = [encode_multipart(rgb) for _, rgb in render_frames(PLANCHE, fps)]
    with run_station(tmp_path, [*parts[:1] * fps, *parts], fps) as station:
        (hold,) = wait_until(station.get_holds)
    assert hold["duration"] == pytest.approx(planche_holds[0].duration, abs=0.3)


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_hold_ends_at_its_last_frame_if_the_camera_process_dies(tmp_path, signal_number):
    parts = repeat(encode_multipart(PLANCHE.render(2)), 900)
    with run_station(tmp_path, parts, 15, command=SHORT_TIMEOUT_COMMAND) as station:
        wait_until(lambda: station.get_camera_states() == ["live"])
        camera_process = find_camera_process(station)
        reading_s = wait_for_clock(station, 2)
        camera_process.send_signal(signal_number)
        (hold,) = wait_until(station.get_holds)
    assert hold["label"] == "planche"
    assert reading_s - 0.001 <= hold["duration"] < reading_s + 2


def test_saving_the_minimum_hold_does_not_split_a_hold(tmp_path):
    holding_part, crouching_part = (encode_multipart(PLANCHE.render(time_s)) for time_s in (2, 0))
    state = {"part": holding_part}
    parts = (state["part"] for _ in range(900))
    with run_station(tmp_path, parts, 15) as station:
        reading_s = wait_for_clock(station, 1.5)
        station.owner.put("/api/owner/layout", json={"min_hold": 1, "zones": []}).raise_for_status()
        reading_s = wait_for_clock(station, reading_s + 2)
        state["part"] = crouching_part
        (hold,) = wait_until(station.get_holds)
    assert hold["duration"] > reading_s - 0.3


def test_a_hold_that_the_camera_process_finished_is_not_saved_again():
    first, second = (HoldMessage("Camera", {"track": 0, "start": start, "end": start + 2}, start) for start in (1, 3))
    camera = CameraSupervisor("Camera", None, None)
    camera._update_unfinished_holds(StatusMessage(0, (640, 480), 1, 0, {}, (first, second)))
    camera._update_unfinished_holds(HoldMessage("Camera", {"track": 0, "start": 1.2, "end": 2.9}, 1.2))
    assert camera._unfinished_holds == [second]
    camera._update_unfinished_holds(InterruptionMessage("lost", "the stream has stopped"))
    assert camera._unfinished_holds == []


def test_a_file_is_not_played_again_after_damage_or_the_death_of_its_process(tmp_path, planche_clip):
    run_ffmpeg(
        "-stream_loop", 1, "-i", planche_clip, "-c", "copy", "-movflags", "faststart", clip := tmp_path / "cut.mp4"
    )
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 6 // 10])
    with StationProcess(tmp_path, "--source", clip) as station:
        wait_until(lambda: station.get_camera_states() == ["ended"])
        assert "cut short" in station.get_health()["cameras"][0]["cause"]
        camera_process = find_camera_process(station)
        camera_process.kill()
        time.sleep(3)  # longer than the delay before a restart
        assert (station.get_camera_states(), len(station.get_holds()), find_camera_process(station)) == (
            ["ended"],
            1,
            None,
        )


def test_two_zones_and_a_second_camera_time_holds_independently(tmp_path, planche_clip):
    lever = build_skill_scene("front_lever")
    scene = replace(PLANCHE, actors=[move_actor(PLANCHE, -1.3), move_actor(lever, 1.3)], size_wh=(1024, 480))
    idle_frames = [(step / 2, scene.render(0)) for step in range(10)]
    clip = write_video(
        tmp_path / "both.mp4", [*idle_frames, *((5 + time_s, image) for time_s, image in render_frames(scene, 12))]
    )
    with StationProcess(tmp_path, "--source", clip, "--source", planche_clip) as station:
        zones = [
            {"name": name, "camera": "Camera 1", "box": [x, 0, x + 0.5, 1]} for name, x in (("Left", 0), ("Right", 0.5))
        ]
        station.owner.put("/api/owner/layout", json={"min_hold": 1, "zones": zones}).raise_for_status()
        for name, zone in (("A", "Left"), ("B", "Right")):
            station.add_athlete(name)[1].put("/api/me/claim", json={"zone": zone}).raise_for_status()
        wait_until(lambda: station.get_camera_states() == ["ended"] * 2)
        holds = wait_until(
            lambda: len(stored := station.get_holds()) >= 3 and sorted(stored, key=lambda hold: hold["zone"])
        )
    assert [(hold["zone"], hold["label"], hold["athlete"]) for hold in holds] == [
        ("Camera 2", "planche", None),
        ("Left", "planche", "A"),
        ("Right", "front_lever", "B"),
    ]
    assert_holds([Segment("planche", holds[0]["start"], holds[0]["end"])], [PLANCHE_HOLD], 0.4)


@pytest.mark.parametrize(("camera_keys", "options"), [("frame_rate = 10", ()), ("", ("--frame-rate", 10))])
def test_a_bare_file_takes_its_frame_rate_from_the_config_or_the_option(tmp_path, planche_clip, camera_keys, options):
    run_ffmpeg("-i", planche_clip, "-r", 10, "-q:v", 3, tmp_path / "clip.mjpeg")
    with StationProcess(tmp_path, *options, config=f"[[cameras]]\nsource = 'clip.mjpeg'\n{camera_keys}") as station:
        assert wait_until(station.get_holds)[0]["duration"] == pytest.approx(2, abs=0.4)
