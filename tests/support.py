"""Rendered footage, and the checks that tests share."""

import csv
import json
import os
import shutil
import struct
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cache
from pathlib import Path

import av
import numpy as np
import pytest

from poseclock import Frame, Pose, Segment, Stream
from poseclock.analysis import get_finished_segments
from poseclock.formats.bundle import ASSETS
from poseclock_train import scenes
from poseclock_train.paper.generated import to_body_25b
from poseclock_train.scenes import Actor, Scene, Step
from poseclock_train.simulation.mannequin import Outfit
from poseclock_train.simulation.skills import find_shape, load_skills

ROOT = Path(__file__).parent.parent
SKILLS = load_skills()
POSECLOCK = str(Path(sys.executable).with_name("poseclock"))
OFFLINE_CHROMIUM = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


def skip_or_fail(what):
    """Skip the test, or fail it in CI, which must install everything."""
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def find_program(name):
    return shutil.which(name) or shutil.which(name, path=f"/usr/sbin:{ROOT}/.venv-mediamtx/bin") or skip_or_fail(name)


def find_python(version):
    """Return the interpreter of that version on the PATH, where it may be a pyenv shim."""
    command = [f"python{version}", "-c", "import ensurepip, sys; print(sys.executable)"]
    with suppress(OSError, subprocess.CalledProcessError):
        environment = {**os.environ, "PYENV_VERSION": version}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout.strip()
    return skip_or_fail(f"python{version} on the PATH")


def run_ffmpeg(*arguments):
    command = [find_program("ffmpeg"), "-v", "error", "-y", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def run(*arguments, **options):
    return subprocess.run([POSECLOCK, *map(str, arguments)], capture_output=True, text=True, timeout=400, **options)


def build_steps(*pairs):
    return [Step(find_shape(SKILLS, name), stay_s) for name, stay_s in pairs]


ENTRIES = {
    "back_lever": "german_hang",
    "front_lever": "hang",
    "handstand": "pike",
    "human_flag": "flag_stand",
    "iron_cross": "ring_hang",
    "l_sit": "support",
    "maltese": "support",
    "one_arm_front_lever": "hang",
    "one_arm_handstand": "pike",
    "planche": "crouch",
    "v_sit": "tuck_support",
}


def build_skill_scene(label, **times):
    return scenes.create_skill_scene(SKILLS, label, ENTRIES[label], **times)


def build_bystander(**where):
    return Actor(
        build_steps(("stand", 1)), outfit=Outfit(shirt=(40, 130, 70), hair=(120, 90, 40)), **{"facing_deg": 10, **where}
    )


def move_actor(scene, x_m):
    return replace(scene.actors[0], x_m=scene.actors[0].x_m + x_m)


PLANCHE = build_skill_scene("planche")  # held from 1.1 s to 3.1 s, of 4.2 s
(PLANCHE_HOLD,) = PLANCHE.actors[0].holds
RALLY = ASSETS / "rally.mp4"  # the players take turns, the left one first
RALLY_STROKES = [
    Segment(row["label"], float(row["start"]), float(row["end"]))
    for row in csv.DictReader(RALLY.with_suffix(".csv").read_text().splitlines())
]


@cache
def _render_planche(time_s):
    return PLANCHE.render(time_s)


def render_frames(scene: Scene, fps=24):
    times_s = [index / fps for index in range(round(scene.duration_s * fps))]
    return (
        (time_s, _render_planche(time_s) if scene is PLANCHE and fps == 24 else scene.render(time_s))
        for time_s in times_s
    )


def write_video(path, timed_frames, codec="libx264", pixels="yuv420p", turn_deg=0, last_s=1 / 24, options=None):
    """With `turn_deg`, pictures are stored turned clockwise, under a display matrix that turns them back."""
    with av.open(str(path), "w") as output:
        stream = None
        for time_s, rgb in timed_frames:
            rgb = np.ascontiguousarray(np.rot90(rgb, -turn_deg // 90))
            if stream is None:
                quick = {"preset": "veryfast"} if codec.startswith("libx26") else {}
                stream = output.add_stream(codec, rate=round(1 / last_s), options=options or quick)
                encoder = stream.codec_context
                encoder.height, encoder.width = rgb.shape[:2]
                encoder.pix_fmt, encoder.time_base = pixels, Fraction(1, 24_000)
                if turn_deg:
                    stream.set_display_rotation(turn_deg)
            frame = av.VideoFrame.from_ndarray(rgb, format="rgb24")
            frame.pts, frame.time_base = round(time_s * 24_000), Fraction(1, 24_000)
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return path


def write_android_slow_motion(clip, target, capture_fps):
    """Copy `clip` with its capture rate as Android stores it: a big-endian float32, of data type 23."""
    run_ffmpeg(
        "-i", clip, "-c", "copy", "-movflags", "use_metadata_tags", "-metadata", "com.android.capture.fps=RATE", target
    )
    as_text, as_float = struct.pack(">II4s", 1, 0, b"RATE"), struct.pack(">IIf", 23, 0, capture_fps)
    target.write_bytes(target.read_bytes().replace(as_text, as_float))
    return target


def find_holds_in_frames(engine, timed_frames, on_observation=lambda observation: None):
    stream = Stream(engine, on_observation)
    events = [event for time_s, rgb in timed_frames for event in stream.push(Frame.from_rgb(time_s, rgb))]
    return get_finished_segments(events + stream.close())


def get_true_pose(scene, time_s):
    """The renderer's own landmarks."""
    xyz = scene.to_pixels(scene.actors[0].compute_points_m(time_s))[:, :3]
    return Pose(time_s, np.column_stack([xyz, np.ones(33)]))


def find_holds_in_poses(engine, scene, fps=24):
    """From the renderer's own landmarks, with no pose model."""
    stream = Stream(engine)
    poses = (get_true_pose(scene, step / fps) for step in range(round(scene.duration_s * fps)))
    return get_finished_segments([event for pose in poses for event in stream.push(pose)] + stream.close())


def get_openpose_points(scene, time_s):
    """(25, 3) in pixels and in BODY_25B's order."""
    return np.column_stack([to_body_25b(get_true_pose(scene, time_s).xy_px), np.full(25, 0.7)])


def write_openpose(directory, frames, video="clip"):
    """`frames` has a list of people for each frame."""
    directory.mkdir(exist_ok=True)
    for number, people in enumerate(frames):
        content = {"version": 1.3, "people": [{"pose_keypoints_2d": np.ravel(points).tolist()} for points in people]}
        (directory / f"{video}_{number:012}_keypoints.json").write_text(json.dumps(content))
    return directory


def get_shared_data_path(name):
    """Return a path in the real data, which is not distributed. Skip only if all of it is absent."""
    if not (directory := ROOT.parent / "shared/data").exists():
        pytest.skip("needs ../shared/data")
    assert (directory / name).exists(), f"../shared/data has no {name}"
    return directory / name


def assert_strokes(found, expected, within_s=0.2):
    assert [stroke.label for stroke in found] == [stroke.label for stroke in expected], found
    middles_s = [[(stroke.start + stroke.end) / 2 for stroke in side] for side in (found, expected)]
    assert middles_s[0] == pytest.approx(middles_s[1], abs=within_s)


def assert_holds(found, expected, within_s=0.2):
    assert [hold.label for hold in found] == [hold.label for hold in expected], found
    for hold, truth in zip(found, expected, strict=True):
        assert (hold.start, hold.end) == pytest.approx((truth.start, truth.end), abs=within_s)
