"""`bench`'s measurements, checked against known delays and a mock Raspberry Pi."""

import os
import time
from dataclasses import replace

import numpy as np
import pytest

from poseclock import Engine, Event, Frame, Segment, Settings, Stream
from poseclock.classification.classifier import Classifier
from poseclock.formats.labels import LabelledFile
from poseclock.pose.blazepose import BlazePose
from poseclock.segmentation.events import SegmentEventEmitter
from poseclock.sources.video import Video
from poseclock_devices import device
from poseclock_devices.bench import sweep
from poseclock_devices.bench.measurement import runs, summary
from poseclock_devices.bench.measurement.delays import Delay, DisplayRecorder
from poseclock_devices.bench.measurement.runner import describe_slowdown
from poseclock_devices.bench.measurement.stage_timer import StageTimer
from poseclock_devices.bench.measurement.worker import WorkerResult
from poseclock_devices.bench.metric_names import STAGES
from poseclock_devices.bench.plan import Footage, Plan
from poseclock_devices.bench.result import TimelineSample, Trial
from poseclock_devices.device import Device, SensorReading, describe_throttling


def test_each_stage_records_its_injected_delay_and_the_stages_sum_to_the_total(planche_clip, monkeypatch):
    """The timer reads a fake clock, which only the injected delays advance."""
    now_s = [0.0]
    delays = {
        "crop": (Frame, "crop", 1),
        "detector": (BlazePose, "detect", 20),
        "landmarks": (BlazePose, "estimate", 300),
        "classifier": (Classifier, "__call__", 4000),
        "segmenter": (SegmentEventEmitter, "push", 50_000),
        "tracking": (Stream, "push", 600_000),
    }

    def add_delay(function, delay_s):
        def call_delayed(*arguments, **keywords):
            now_s[0] += delay_s
            return function(*arguments, **keywords)

        return call_delayed

    for owner, name, delay_s in delays.values():
        monkeypatch.setattr(owner, name, add_delay(getattr(owner, name), delay_s))
    engine, timer, crop = Engine(), StageTimer(lambda: now_s[0]), Frame.crop
    stream = Stream(engine)
    with timer.patch_stages(engine.load_backend()), Video.from_file(planche_clip) as video:
        for frame in video:
            stream.push(frame)
    assert {stage: {*timer.times_s[stage]} for stage in delays} == {
        stage: {delay_s} for stage, (_, _, delay_s) in delays.items()
    }
    assert sum(map(sum, timer.times_s.values())) == now_s[0]
    assert Frame.crop is crop


def test_a_real_delay_shows_in_its_stage_and_in_the_wall_time(planche_clip):
    footage = Footage("", (LabelledFile(planche_clip, planche_clip),))
    started_s = time.monotonic()
    run = runs.measure_throughput(Plan(Settings(), footage, fps=6, pose_rate=10), lambda fraction: None)
    figures = summary.summarize_rounds([WorkerResult(run, started_s, 0)], footage)
    assert min(run.stages_s["landmarks"]) + max(run.stages_s["crop"]) >= 0.1
    assert figures["frame_calls"] == 26
    assert 90 < sum(figures[f"{stage}_percent"] for stage in STAGES) <= 100


def test_delays_count_from_the_last_time_that_the_clock_started():
    display, hold = DisplayRecorder(), Segment("planche", 1.1, 3.0)
    for now_s, active_holds in ((0.5, [hold]), (0.6, []), (1.3, [hold]), (3.2, [hold]), (3.3, [])):
        display.record_frame(now_s, active_holds, [])
    display.record_frame(3.7, [], [Event("withdraw", hold), Event("end", hold)])
    detected, missed = display.compute_delays([Segment("planche", 1, 3), Segment("l_sit", 1, 3)])
    assert (detected.clock_s, detected.final_s) == pytest.approx((0.3, 0.7))
    assert missed == Delay("l_sit", 1, None, None)
    assert display.compute_delays(None)[0].clock_s == pytest.approx(0.2)


@pytest.fixture
def mock_pi(tmp_path, monkeypatch):
    """Mock a Pi's sensor files and `vcgencmd`, in the formats that its documentation gives."""
    files = {
        "proc/device-tree/model": "Raspberry Pi 4 Model B Rev 1.4\0",
        "sys/class/thermal/thermal_zone0/temp": "61350\n",
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "1500000\n",
        "vcgencmd": '#!/bin/sh\n[ "$1" = get_throttled ] && echo throttled=0x50005 || echo "frequency(48)=600117184"\n',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "vcgencmd").chmod(0o755)
    monkeypatch.setattr(device, "ROOT", tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


def test_the_sensors_of_a_pi_are_read(mock_pi):
    assert Device.from_host().name == "Raspberry Pi 4 Model B Rev 1.4"
    assert SensorReading.from_sensors() == SensorReading(61.35, 600.117184, 0x50005)
    assert SensorReading.from_sensors().flags == ["under-voltage", "throttling"]
    (mock_pi / "vcgencmd").write_text("#!/bin/sh\necho 'VCHI initialization failed'; exit 255\n")
    assert SensorReading.from_sensors() == SensorReading(61.35, 1500, None)


@pytest.mark.parametrize(
    ("readings", "causes"),
    [
        ([(60, 0x50000), (70, 0x50000)], []),  # latched before the run
        ([(60, 0), (60, 0x50005)], ["A weak"]),
        ([(60, 0), (60, 0x50000)], ["A weak"]),  # latched between two readings
        ([(60, 0), (79, 0x60006)], ["Heat s"]),
        ([(60, None), (82, None)], ["Heat s"]),
        ([(60, 0), (60, 0x9)], ["A weak", "Heat s"]),
    ],
)
def test_throttling_warnings_name_the_cause(mock_pi, readings, causes):
    warnings = describe_throttling(
        [SensorReading(temperature, None, flags) for temperature, flags in readings], Device.from_host()
    )
    assert [line[:6] for line in warnings] == causes


def test_a_slowdown_is_detected_without_throttle_flags():
    def describe_run(times_ms):
        return describe_slowdown(
            [TimelineSample(time_s, 1, 1, ms, SensorReading(50 + time_s)) for time_s, ms in enumerate(times_ms)]
        )

    assert describe_run(np.random.default_rng(0).normal(12, 1, 40)) == []
    assert "heat, from 59 to 89 °C" in describe_run(np.linspace(12, 20, 40))[0]


def test_the_best_trial_is_ranked_by_accuracy_and_then_cpu():
    def make_trial(options, fps, cpu, masf1):
        return Trial(options, {"fps": fps, "cpu_percent": cpu, "masf1": masf1})

    trials = [
        make_trial([], 25, 100, 0.9),
        make_trial(["--threads", "2"], 40, 120, 0.9),
        make_trial(["--threads", "4"], 50, 180, 0.905),
        make_trial(["--pose-models", "lite"], 70, 50, 0.895),
        make_trial(["--classifier", "int8.onnx"], 26, 97, 0.9),
        make_trial(None, 100, 1, 1),
    ]
    real_footage = Footage("", is_labelled=True)
    assert [sweep.select_best_trial(trials, fps, real_footage) for fps in (20, 60, 80)] == [3, 3, None]
    assert [sweep.select_best_trial(trials, fps, replace(real_footage, is_rendered=True)) for fps in (20, 30, 60)] == [
        0,
        1,
        3,
    ]
    trials[3].figures["masf1"] = 0.8
    assert [sweep.select_best_trial(trials, fps, real_footage) for fps in (20, 30, 45, 60)] == [0, 1, 2, 3]
