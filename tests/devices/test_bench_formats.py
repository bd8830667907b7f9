"""The keys of `bench`'s result file, and of the plan that it sends to a board."""

import json
import math
from dataclasses import fields, replace
from pathlib import Path

from poseclock import Settings, Zone
from poseclock.formats.labels import LabelledFile, Row
from poseclock_devices.bench.comparison import compare_results
from poseclock_devices.bench.metric_names import METRIC_NAMES
from poseclock_devices.bench.plan import Footage, Plan, format_options
from poseclock_devices.bench.result import Result, Trial, read_result
from poseclock_devices.device import SensorReading
from support import ROOT

RELEASED_RESULT = ROOT / "tests/released/bench-1.json"

# No field has its default, so that a key that is lost or swapped changes the parsed plan.
PLAN = Plan(
    Settings(
        model="a.poseclock",
        zone=Zone(0.1, 0.2, 0.8, 0.9),
        min_hold=2.0,
        every_frame=True,
        threads=3,
        backend="mediapipe",
        pose_models="models",
        openpose_fps=25.0,
        openpose_size=(640, 480),
        classifier="int8.onnx",
        slow_motion=4.0,
        frame_rate=50.0,
        sample_interval=0.25,
    ),
    Footage(
        "title",
        (LabelledFile(Path("files/0/a.mp4"), Path("labels.csv"), [Row(2, "planche", 1.5, math.inf, "tuck", "Jo")]),),
        is_labelled=True,
        camera="0",
        is_rendered=True,
    ),
    fps=15.0,
    pose_rate=8.0,
    rounds=2,
    sustain=60.0,
    sweep=True,
    mediapipe=True,
    other_pose_models=("lite.tflite",),
)


def test_a_released_result_is_written_back_unchanged():
    assert json.loads(read_result(RELEASED_RESULT).to_json()) == json.loads(RELEASED_RESULT.read_text())


def test_result_keys():
    result = read_result(RELEASED_RESULT)
    result = replace(
        result,
        fps=30,
        pose_rate=8,
        timeline=[replace(result.timeline[0], sensors=SensorReading(61.5, 1500, 5))],
        trials=[Trial(["--threads", "2"], {"fps": 40})],
        best=0,
        warnings=["a warning"],
    )
    data = json.loads(result.to_json())
    assert [*data] == [
        *("format", "taken_at", "device", "libraries", "footage", "is_labelled", "options", "fps", "pose_rate"),
        *("figures", "rounds", "delays", "timeline", "trials", "best", "warnings"),
    ]
    assert [*data["device"]] == ["name", "machine", "cores", "system", "emulated"]
    assert [*data["delays"][0]] == ["label", "start_s", "clock_s", "final_s"]
    assert [*data["timeline"][0]] == ["time_s", "age_p50_ms", "age_p90_ms", "landmarks_p50_ms", "sensors"]
    assert data["timeline"][0]["sensors"] == {"temperature_c": 61.5, "clock_mhz": 1500, "throttled": 5}
    assert data["trials"] == [{"options": ["--threads", "2"], "figures": {"fps": 40}}]
    assert Result.from_json(result.to_json(), "test") == result


def test_change_keys():
    result = read_result(RELEASED_RESULT)
    before, after = (replace(result, figures={"masf1": masf1}) for masf1 in (0.5, 0.9))
    (change,) = compare_results(before, after)
    assert change.to_dict() == {"name": "masf1", "before": 0.5, "after": 0.9, "verdict": "better"}


def test_metric_names():
    timed = ("decode", "crop", "detector", "landmarks", "classifier", "segmenter", "tracking", "frame", "age")
    assert {*METRIC_NAMES} == {
        *(f"{name}_{suffix}" for name in timed for suffix in ("p50_ms", "p90_ms", "p99_ms")),
        *("fps", "cpu_percent", "peak_mb", "cold_start_s", "masf1"),
        *("dropped_percent", "clock_start_s", "final_time_s", "holds_missed"),
    }


def test_plan_keys():
    row = {"line": 2, "label": "planche", "start_s": 1.5, "end_s": math.inf, "variant": "tuck", "athlete": "Jo"}
    assert json.loads(PLAN.to_json()) == {
        "settings": {
            "model": "a.poseclock",
            "zone": {"x0": 0.1, "y0": 0.2, "x1": 0.8, "y1": 0.9},
            "min_hold": 2,
            "every_frame": True,
            "threads": 3,
            "backend": "mediapipe",
            "pose_models": "models",
            "openpose_fps": 25,
            "openpose_size": [640, 480],
            "classifier": "int8.onnx",
            "slow_motion": 4,
            "frame_rate": 50,
            "sample_interval": 0.25,
        },
        "footage": {
            "title": "title",
            "clips": [{"path": "files/0/a.mp4", "origin": "labels.csv", "rows": [row]}],
            "is_labelled": True,
            "camera": "0",
            "is_rendered": True,
        },
        "fps": 15,
        "pose_rate": 8,
        "rounds": 2,
        "sustain": 60,
        "sweep": True,
        "mediapipe": True,
        "other_pose_models": ["lite.tflite"],
    }


def test_a_plan_reaches_the_board_with_every_setting():
    assert all(getattr(PLAN.settings, field.name) != getattr(Settings(), field.name) for field in fields(Settings))
    for plan in (PLAN, Plan(Settings(), Footage.from_camera("0"))):
        assert Plan.from_json(plan.to_json()) == plan


def test_only_changed_settings_become_options():
    settings = Settings(zone=Zone(0.0, 0.0, 0.5, 1.0), every_frame=True, threads=2)
    assert [*format_options(settings)] == ["--zone", "0.0,0.0,0.5,1.0", "--every-frame", "--threads", "2"]
    assert [*format_options(Settings())] == []
