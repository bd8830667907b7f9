"""The `poseclock bench` command. No test depends on the speed of the machine."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import time
import zipfile
from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from poseclock import Settings
from poseclock.cli import cli
from poseclock_devices.bench.comparison import compare_results
from poseclock_devices.bench.measurement import runs, summary
from poseclock_devices.bench.measurement.worker import WorkerResult
from poseclock_devices.bench.plan import Footage, Plan
from poseclock_devices.bench.report import write_report
from poseclock_devices.bench.result import read_result
from poseclock_devices.device import SensorReading
from support import PLANCHE, POSECLOCK, ROOT, render_frames, run, write_video

RELEASED_RESULT = ROOT / "tests/released/bench-1.json"


def invoke_bench(*arguments):
    return CliRunner().invoke(cli, ["bench", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def short_clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("short") / "short.mp4", islice(render_frames(PLANCHE), 12))


def test_a_sustained_run_repeats_labelled_clips(planche_clip, tmp_path):
    shutil.copy(planche_clip, tmp_path)
    (tmp_path / "labels.csv").write_text("video,label,start,end\nplanche.mp4,planche,1.1,3.1\n")
    options = ("--rounds", 2, "--sustain", 6, "--json", "-o", "out.json", "--budget", "peak_mb=10", "--budget", "fps=0")
    process = run("bench", "--clips", ".", *options, cwd=tmp_path)
    assert (process.returncode, process.stderr.count("its budget"), "peak_mb is" in process.stderr) == (3, 1, True)
    assert json.loads(process.stdout) == json.loads((tmp_path / "out.json").read_text())
    result = read_result(tmp_path / "out.json")
    figures = result.figures
    assert (len(result.rounds), figures["frame_calls"], figures["holds_missed"]) == (2, 101, 0)
    assert figures["masf1"] > 0.8
    assert 0 < figures["landmarks_p50_ms"] <= figures["landmarks_p90_ms"] <= figures["landmarks_p99_ms"]
    assert 100 < figures["peak_mb"] < 400
    assert [delay.label for delay in result.delays] == ["planche"]  # the second playback stops during its hold
    assert result.timeline[-1].time_s > 4.2
    assert result.libraries["numpy"] == np.__version__
    assert result.trials == []


def test_a_sweep_prints_options_that_live_accepts(short_clip, exported, wheel, tmp_path):
    with (
        zipfile.ZipFile(exported / "calisthenics.poseclock") as source,
        zipfile.ZipFile(tmp_path / "a b.poseclock", "w") as bundle,
    ):
        manifest = json.loads(source.read("manifest.json"))
        manifest["sha256"] = {name: digest for name, digest in manifest["sha256"].items() if "int8" in name}
        bundle.writestr("manifest.json", json.dumps(manifest))
        for name in manifest["sha256"]:
            bundle.writestr(name, source.read(name))
    landmarks = zipfile.Path(wheel, "mediapipe/modules/pose_landmark/pose_landmark_full.tflite").read_bytes()
    for size in ("full", "lite"):
        (tmp_path / f"pose_landmark_{size}.tflite").write_bytes(landmarks)
    options = ("--model", "a b.poseclock", "--pose-models", ".", "--fps", 1, "--rounds", 1, "-o", "out.json")
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    process = run("bench", "--sweep", "--clips", short_clip, "--threads", 2, *options, cwd=tmp_path, **one_core)
    assert process.returncode == 0, process.stderr
    trial_options = [trial.option_values for trial in read_result(tmp_path / "out.json").trials]
    assert [(row["--pose-models"][14:18], row.get("--threads"), row.get("--classifier")) for row in trial_options] == [
        ("full", "2", None),
        ("full", None, None),
        ("lite", None, None),
        ("lite", "2", None),
        ("full", "2", "int8.onnx"),
    ]
    best = shlex.split(process.stdout.partition("holds 1 fps: ")[2].splitlines()[0])
    assert run("live", short_clip, *best, cwd=tmp_path).returncode == 0


def test_the_mediapipe_option_adds_a_stock_trial(stock_python, short_clip):
    command = [
        stock_python,
        "-m",
        "poseclock",
        "bench",
        "--clips",
        short_clip,
        "--rounds",
        "1",
        "--mediapipe",
        "--json",
    ]
    default_trial, stock_trial = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["trials"]
    assert (default_trial["options"], stock_trial["options"], stock_trial["figures"]["frame_calls"]) == ([], None, 12)
    assert 'pip install ".[mediapipe]"' in invoke_bench("--mediapipe").stderr


def test_both_measurements_run_on_a_mock_camera(monkeypatch):
    image = PLANCHE.render(2)[..., ::-1].copy()
    capture = SimpleNamespace(isOpened=lambda: True, read=lambda: (True, image), release=lambda: None)
    capture.get, capture.set = lambda key: 0, lambda key, value: False  # a camera with no settable property
    monkeypatch.setattr(cv2, "VideoCapture", lambda index: capture)
    monkeypatch.setattr(runs, "CAMERA_ROUND_S", 1.5)
    plan = Plan(Settings(), Footage.from_camera("0"), fps=30, sustain=2)
    throughput = runs.measure_throughput(plan, lambda fraction: None)
    assert summary.summarize_rounds([WorkerResult(throughput, 0, 0)], plan.footage)["landmarks_calls"] > 0
    real_time = runs.measure_real_time(plan, [], lambda fraction: None)
    assert [delay.label for delay in summary.collect_delays(real_time, plan.footage, throughput.clips)] == ["planche"]
    assert Footage.from_camera("rtsp://me:secret@host/1?key=secret").title == "camera rtsp://host"


def test_a_comparison_distinguishes_noise_from_change():
    base, rng = read_result(RELEASED_RESULT), np.random.default_rng(0)

    def make_result(factor, spread, rounds=4):
        values = factor * rng.normal(1, spread, rounds)
        figures = {"frame_p90_ms": values.mean(), "fps": values.mean()}
        return replace(base, figures=figures, rounds=[dict.fromkeys(figures, value) for value in values])

    def sample_verdicts(factor, *noise):
        pairs = ((make_result(1, *noise), make_result(factor, *noise)) for _ in range(200))
        return [tuple(change.verdict for change in compare_results(before, after)) for before, after in pairs]

    assert sum(latency in ("noise", "unsure") for latency, _ in sample_verdicts(1, 0.15)) >= 196
    assert all(fps in ("worse", "unsure") for _, fps in sample_verdicts(0.2, 0.15, 3))
    assert sample_verdicts(1.05, 0.001).count(("noise", "noise")) == 200
    assert sample_verdicts(1.3, 0.03).count(("worse", "better")) >= 196
    assert {*sample_verdicts(2, 0.01, 1)} == {("untested", "untested")}


def test_the_report_plots_sensors_and_escapes_html(page, tmp_path):
    result = read_result(RELEASED_RESULT)
    hot_timeline = [
        replace(sample, sensors=SensorReading(60 + 2 * sample.time_s, 1500, 6 * (sample.time_s > 10)))
        for sample in result.timeline
    ]
    name = "<script>alert(1)</script>"
    write_report(replace(result, timeline=hot_timeline, warnings=[name]), result, tmp_path / "out.html")
    page.goto((tmp_path / "out.html").as_uri())
    assert page.locator(".finding").last.inner_text() == name
    assert page.evaluate("[...document.images].map((image) => image.naturalWidth > 0 && image.alt)") == [
        "Time for each call",
        "Latency over time",
        "Temperature, °C",
        "Clock speed, MHz",
    ]


def test_a_released_result_is_loaded_compared_and_checked_against_a_budget():
    process = invoke_bench(
        "--load",
        RELEASED_RESULT,
        "--compare",
        RELEASED_RESULT,
        "--budget",
        "masf1=0.5",
        "--budget",
        "frame_p99_ms=1000",
    )
    assert (process.exit_code, "landmarks" in process.stdout, "worse" in process.stdout) == (0, True, False)
    assert invoke_bench("--load", RELEASED_RESULT, "--budget", "masf1=0.99").exit_code == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format": 2}', "not a result"),
        ('{"format": 2, "taken_at": ""}', "needs a newer poseclock"),
        ('{"format": 1}', "taken_at"),
        ("[" * 100_000, "not a result"),
        (RELEASED_RESULT.read_text().replace('"best": null', '"best": 3'), "not a result"),
    ],
    ids=range(5),
)
def test_an_invalid_result_file_is_rejected_in_one_line(content, cause, tmp_path):
    (tmp_path / "a.json").write_text(content)
    process = invoke_bench("--compare", tmp_path / "a.json")
    assert (process.exit_code, process.stderr.count("\n"), cause in process.stderr) == (1, 1, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--budget speed=1", "NAME=LIMIT"),
        ("--budget fps=9 --budget fps=1", "twice"),
        ("--budget fps=20ms", "not a number"),
        ("--budget fps=nan", "not a number"),
        ("--clips absent", "no such file"),
        ("--clips .", "has no videos"),
        ("--camera clip.mp4", "use --clips"),
        ("--load a.json --sweep", "--sweep does not go"),
        ("--compare a.json -o a.json", "is also an input"),
        ("--device pi.local", "ssh://user@host"),
        ("--device ssh://me:secret@127.0.0.1", "takes no password"),
    ],
)
def test_invalid_options_are_rejected_before_measuring(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED_RESULT, "a.json")
    process = invoke_bench(*arguments.split())
    assert (process.exit_code != 0, cause in process.stderr, "secret" in process.stderr) == (True, True, False)


def test_ctrl_c_stops_a_sustained_run_and_keeps_its_result(short_clip):
    command = [POSECLOCK, "bench", "--clips", short_clip, "--rounds", "1", "--sustain", "600", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if "real time" in line)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert "age_p50_ms" in json.loads(process.stdout.read())["figures"]


def test_the_error_names_a_corrupt_clip(tmp_path):
    (tmp_path / "a.mp4").write_text("no video")
    process = run("bench", "--clips", tmp_path)
    assert (process.returncode, "a.mp4: not a video" in process.stderr, "Traceback" in process.stderr) == (
        1,
        True,
        False,
    )
