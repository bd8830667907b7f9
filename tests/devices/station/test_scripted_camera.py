"""`live` and the station's worker on the same scripted Pi camera, whose sensor timestamps are the only clock."""

import gc
import json
import math
import multiprocessing
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from poseclock import Engine, Stream
from poseclock.cli.live import live
from poseclock.engine import Settings
from poseclock_devices.station.camera import worker
from poseclock_devices.station.camera.messages import HoldMessage, InterruptionMessage, WorkerConfig, ZoneSettings
from support import PLANCHE

SMALL_SCENE = replace(PLANCHE, size_wh=(320, 240))
HOLDING_IMAGE, EMPTY_IMAGE = SMALL_SCENE.render(2), replace(SMALL_SCENE, actors=[]).render(2)


class ScriptedCamera:
    """Delivers one frame, then `frames_per_push` more for each `Stream.push`. After the last it times out."""

    sensor_resolution, camera_properties = (640, 480), {"ColorFilterArrangement": 0}

    def __init__(self, timed_images, frames_per_push):
        self.images, self.frames_per_push = iter(timed_images), frames_per_push
        self.allowed_count, self.requested_count, self.condition = 1, 0, threading.Condition()

    @contextmanager
    def captured_request(self, wait):
        with self.condition:
            self.requested_count += 1
            self.condition.notify_all()
            assert self.condition.wait_for(lambda: self.requested_count <= self.allowed_count, 60)
            if (timed_image := next(self.images, None)) is None:
                self.requested_count = self.allowed_count = math.inf
                self.condition.notify_all()
                raise TimeoutError
        metadata = {"SensorTimestamp": round(1e9 * timed_image[0])}
        yield SimpleNamespace(get_metadata=lambda: metadata, make_array=lambda name: timed_image[1])

    def release_frames(self):
        with self.condition:
            self.allowed_count += self.frames_per_push
            self.condition.notify_all()
            assert self.condition.wait_for(
                lambda: self.requested_count > self.allowed_count or self.requested_count == math.inf, 60
            )

    def __getattr__(self, name):
        return lambda *_, **__: None


def run_live_command():
    result = CliRunner().invoke(live, ["--json", "picamera"])
    assert str(result.exception) == "picamera: has stopped sending pictures"
    return [event for event in map(json.loads, result.stdout.splitlines()) if event["event"] == "end"]


def iter_worker_messages(source):
    """Yield the messages of a camera worker until it exits."""
    station_pipe, worker_pipe = multiprocessing.Pipe()

    def run_worker():
        with worker_pipe, suppress(EOFError, ConnectionError):
            worker._CameraWorker(WorkerConfig(source, False, 1, Settings(), None), worker_pipe).run()

    station_pipe.send(ZoneSettings({"Camera": (0, 0, 1, 1)}, 0.5))
    (thread := threading.Thread(target=run_worker, daemon=True)).start()
    with station_pipe, suppress(EOFError):
        while True:
            yield station_pipe.recv()
    thread.join()


def run_station_worker():
    holds = []
    for message in iter_worker_messages("picamera"):
        holds += (
            [json.dumps(message.record)] if isinstance(message, HoldMessage) else []
        )  # a string is one allocated block
        if isinstance(message, InterruptionMessage):
            assert message == InterruptionMessage("lost", "has stopped sending pictures")
            return [*map(json.loads, holds)]
    raise AssertionError("the worker exited without an InterruptionMessage")


@pytest.fixture(params=[run_live_command, run_station_worker], ids=["live", "station"])
def record_holds(request, monkeypatch):
    """Return a function that returns the reported holds. `on_push` gets each frame that reaches the pipeline."""

    def record_holds(timed_images, frames_per_push=1, on_push=lambda frame: None):
        camera, push = ScriptedCamera(timed_images, frames_per_push), Stream.push

        def push_and_release(stream, frame):
            on_push(frame)
            events = push(stream, frame)
            camera.release_frames()
            return events

        monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=lambda: camera))
        monkeypatch.setattr(Stream, "push", push_and_release)
        return request.param()

    return record_holds


def get_spans(holds):
    return np.array([(hold["start"], hold["end"]) for hold in holds])


def test_a_slow_device_takes_the_newest_frame_and_dropped_frames_are_not_a_gap(record_holds):
    pushed_times_s = []
    holds = record_holds(
        ((step / 30, HOLDING_IMAGE) for step in range(145)), 36, lambda frame: pushed_times_s.append(frame.time_s)
    )
    assert pushed_times_s == pytest.approx([0, 1.2, 2.4, 3.6, 4.8])
    assert get_spans(holds) == pytest.approx(np.array([(0, 4.8)]), abs=0.05)


def test_no_hold_is_timed_across_a_gap_though_the_frame_after_it_is_dropped(record_holds):
    times_s = [*(step / 10 for step in range(13)), *(2.5 + step / 10 for step in range(15))]
    holds = record_holds(((time_s, HOLDING_IMAGE) for time_s in times_s), 3)
    assert get_spans(holds) == pytest.approx(np.array([(0, 1.2), (2.7, 3.9)]), abs=0.05)


def test_a_wall_clock_that_jumps_changes_no_duration(record_holds, monkeypatch):
    def shift_clock(frame):
        monkeypatch.setattr(time, "time", lambda: 1e9 + 86_400 * (-1) ** round(10 * frame.time_s))

    holds = record_holds(((step / 10, HOLDING_IMAGE) for step in range(16)), on_push=shift_clock)
    assert get_spans(holds) == pytest.approx(np.array([(0, 1.5)]), abs=0.05)


class CachingBackend:
    """Runs the real pose models once for each image and ROI."""

    def __init__(self, backend):
        self.backend, self.results = backend, {}

    def get_cached_result(self, method, frame, roi):
        if (key := (method.__name__, int(frame.thumbnail.sum()), roi)) not in self.results:
            self.results[key] = method(frame, roi)
        return self.results[key]

    def detect(self, frame, roi):
        return self.get_cached_result(self.backend.detect, frame, roi)

    def estimate(self, frame, roi):
        estimate = self.get_cached_result(self.backend.estimate, frame, roi)
        return estimate and replace(estimate, pose=replace(estimate.pose, time_s=frame.time_s))


def test_memory_use_is_constant_as_people_enter_and_leave(record_holds, engine, monkeypatch):
    person_count, visit_frame_count = 200, 15  # each person is in view for a third of these frames
    backend, blocks = CachingBackend(engine.load_backend()), {}
    monkeypatch.setattr(Engine, "load_backend", lambda *_: backend)

    def generate_images():
        for person in range(person_count):
            if person in (person_count // 4, person_count - 1):
                gc.collect()
                blocks[person] = sys.getallocatedblocks()
            yield from (
                (
                    0.25 * (person * visit_frame_count + step),
                    HOLDING_IMAGE if step < visit_frame_count / 3 else EMPTY_IMAGE,
                )
                for step in range(visit_frame_count)
            )

    holds = record_holds(generate_images())
    assert len({hold["track"] for hold in holds}) == person_count
    early, late = blocks.values()
    assert late - early < 3 * person_count


def test_a_camera_that_keeps_failing_gets_a_new_process(monkeypatch):
    def raise_not_found():
        raise IndexError

    monkeypatch.setitem(sys.modules, "picamera2", SimpleNamespace(Picamera2=raise_not_found))
    monkeypatch.setattr(worker, "RETRY_S", 0)
    assert [*iter_worker_messages("picamera")] == [InterruptionMessage("lost", "not found, or in use")] * 30
