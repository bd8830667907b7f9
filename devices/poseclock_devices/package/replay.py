"""Records a run of the pipeline as a replay case for a port. docs/embedding.md gives the format.

Results are rounded before the pipeline gets them, so that it runs on exactly the values in the file.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any, cast

import numpy as np

from poseclock.classification.classifier import Classifier
from poseclock.engine import Engine
from poseclock.pose.backend import PoseEstimate, Roi
from poseclock.sampling.motion import MotionEstimator
from poseclock.sources.frame import Frame
from poseclock.stream import Stream
from poseclock.types import Event, Floats, Pixels, Pose

Case = dict[str, Any]

# The published name of each measurement.
_MOTION_CALLS: dict[Callable[..., Any], str] = {
    MotionEstimator.measure_change: "measure_change",
    MotionEstimator.count_static_points: "count_static_points",
    MotionEstimator.has_occluder: "has_occluder",
    MotionEstimator.find_moving_patch: "find_moving_patch",
    MotionEstimator.measure_difference: "measure_difference",
    MotionEstimator.measure_correlation: "measure_correlation",
}


def record_replay(engine: Engine, frames: Iterable[Frame], is_live: bool) -> Case:
    """Run `frames`, which must have one size, through a stream. Return its calls and events."""
    recorder, classifier, engine = _CallRecorder(engine), _RecordingClassifier(engine), copy(engine)
    engine.backend, engine.motion, engine.classifier = recorder, cast(MotionEstimator, recorder), classifier
    stream, zone = Stream(engine, live=is_live), engine.settings.zone
    steps = [*(stream.push(recorder.add_frame(frame)) for frame in frames), stream.close()]
    tracks = [event.segment.track for events in steps for event in events]
    return {
        "live": is_live,
        "min_hold": engine.settings.min_hold,
        "zone": [zone.x0, zone.y0, zone.x1, zone.y1],
        "frames": recorder.frames,
        "calls": recorder.calls,
        "classifier": [*classifier.rows.values()],
        "events": [event | {"track": track} for event, track in zip(serialize_events(steps), tracks, strict=True)],
    }


def serialize_events(steps: Iterable[list[Event]]) -> Iterator[Case]:
    for step, events in enumerate(steps):
        for event in events:
            hold = event.segment
            fields = {"label": hold.label, "start": hold.start, "end": hold.end, "confidence": hold.confidence}
            yield {"step": step, "kind": event.kind, **fields, "variant": hold.variant}


def serialize_roi(roi: Roi) -> list[float]:
    return [round(value, 5) for value in (roi.x_px, roi.y_px, roi.side_px, roi.angle_rad)]


def serialize_estimate(estimate: PoseEstimate) -> Case:
    pose = round_values(estimate.pose.landmarks, 3).tolist()
    return {"pose": pose, "next_region": serialize_roi(estimate.roi), "quality": estimate.quality}


def round_values(values: Floats, digits: int) -> Floats:
    return values.astype(float).round(digits)


class _CallRecorder:
    """A proxy for both the pose back end and the motion estimator, so that their calls are recorded in order."""

    def __init__(self, engine: Engine) -> None:
        self.frames: list[Case] = []
        self.calls: list[Case] = []
        self.config, self._motion, self._backend = engine.motion.config, engine.motion, engine.load_backend()
        self._times_s: dict[int, float] = {}  # by the `id` of a thumbnail

    def add_frame(self, frame: Frame) -> Frame:
        self._times_s[id(frame.thumbnail)] = frame.time_s
        self.frames += [{"time": frame.time_s, "index": frame.index, "size": frame.size_wh, "bytes": frame.size_bytes}]
        return frame

    def detect(self, frame: Frame, roi: Roi) -> list[Roi]:
        regions = [*map(serialize_roi, self._backend.detect(frame, roi))]
        self._record_call("detect", frame, serialize_roi(roi), regions)
        return [Roi(*region) for region in regions]

    def estimate(self, frame: Frame, roi: Roi) -> PoseEstimate | None:
        estimate = self._backend.estimate(frame, roi)
        self._record_call("estimate", frame, serialize_roi(roi), row := estimate and serialize_estimate(estimate))
        return PoseEstimate(Pose(frame.time_s, row["pose"]), Roi(*row["next_region"]), row["quality"]) if row else None

    def __getattr__(self, attribute: str) -> Callable[..., Any]:
        def measure_motion(reference: Pixels, frame: Frame, *arguments: Any) -> Any:
            result = getattr(self._motion, attribute)(reference, frame, *arguments)
            values = [round(float(value), 3) for argument in arguments for value in np.ravel(argument)]
            name = _MOTION_CALLS[getattr(MotionEstimator, attribute)]
            self._record_call(name, frame, [self._times_s[id(reference)], *values], np.asarray(result).tolist())
            return result

        return measure_motion

    def _record_call(self, name: str, frame: Frame, arguments: list[float], result: object) -> None:
        self.calls.append({"name": name, "time": frame.time_s, "arguments": arguments, "result": result})


class _RecordingClassifier(Classifier):
    """Quantized classifiers differ slightly between runtimes, which is enough to change which frames are sampled."""

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.bundle)
        self.rows: dict[str, Case] = {}

    def __call__(self, landmarks: Floats, ages_s: Floats) -> Floats:
        probabilities = round_values(super().__call__(landmarks, ages_s), 6)
        sums = round_values(landmarks.sum(axis=(1, 2), dtype=float), 5)
        inputs = {"sums": sums.tolist(), "ages": round_values(ages_s, 5).tolist()}
        row = self.rows.setdefault(str(inputs), {**inputs, "probabilities": probabilities.tolist()})
        return np.array(row["probabilities"], np.float32)
