"""Inputs for each stage of a port, with this runtime's outputs. docs/embedding.md gives the format.

Except in the replay cases, the models' outputs are synthetic, so that they reach cases that are rare in footage.
"""

import math
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

import numpy as np

from poseclock.engine import Engine
from poseclock.formats.bundle import open_bundle, read_member
from poseclock.formats.files import parse_json
from poseclock.pipeline import PosePipeline
from poseclock.pose import blazepose
from poseclock.pose.backend import Roi
from poseclock.segmentation.events import SegmentEventEmitter
from poseclock.sources.video import Video
from poseclock.types import Floats, Pose
from poseclock_devices.package.replay import (
    Case,
    record_replay,
    round_values,
    serialize_estimate,
    serialize_events,
    serialize_roi,
)

FORMAT = 1
_BACKGROUND_LOGIT = -20.0
_STEP_S = 0.1
_REPLAY_S = 4.0  # of the demo clip, which has one hold or several strokes in that time
_REPLAY_MODES = (False, 1), (True, 1), (True, 5)  # is_live and frame step: a file, a camera, and an overloaded device


def build_conformance_vectors(engine: Engine) -> dict[str, Any]:
    random = np.random.default_rng(0)
    with open_bundle(engine.bundle.path) as archive:
        rows = parse_json(read_member(archive, "vectors.json", engine.bundle.manifest))
        examples = [(np.array(row["poses"], np.float32), np.array(row["ages"], np.float32)) for row in rows]
    outputs = [engine.classifier(*example) for example in examples]
    by_label = {int(output.argmax()): example for example, output in zip(examples, outputs, strict=True)}
    # The examples are borderline, so some give no hold.
    hold_cases = (_build_hold_case(engine, *sequence) for sequence in _generate_sequences(engine, by_label))
    with Video.from_file(engine.bundle.demo_clip) as video:
        frames = [*takewhile(lambda frame: frame.time_s < _REPLAY_S, video)]
    return {
        "format": FORMAT,
        "detector": [_build_detector_case(random, person_count) for person_count in (0, 1, 1, 2, 3)],
        "landmarks": [_build_landmark_case(random) for _ in range(3)],
        "classifier": [
            {"poses": poses.tolist(), "ages": ages_s.tolist(), "probabilities": output.tolist()}
            for (poses, ages_s), output in zip(examples, outputs, strict=True)
        ],
        "segmenter": [_build_segmenter_case(random, engine, step_s) for step_s in (1 / 30, 0.1, 0.2, 0.4)],
        "holds": [*islice((case for case in hold_cases if any(row["kind"] == "end" for row in case["events"])), 3)],
        "replay": [record_replay(engine, frames[::step], is_live) for is_live, step in _REPLAY_MODES],
    }


def _sample_roi(random: np.random.Generator) -> Roi:
    return Roi(*random.uniform((0, 0, 100, -math.pi), (960, 540, 900, math.pi)).round(3).tolist())


def _to_sparse(array: Floats, fill: float) -> Case:
    indexes = np.flatnonzero(array != fill)
    return {"fill": fill, "indexes": indexes.tolist(), "values": array.ravel()[indexes].tolist()}


def _build_detector_case(random: np.random.Generator, person_count: int) -> Case:
    boxes, logits = np.zeros(blazepose.BOXES[1:]), np.full(blazepose.SCORES[1], _BACKGROUND_LOGIT)
    roi = _sample_roi(random)
    for first in random.integers(len(logits) - 8, size=person_count):
        body = random.uniform(-40, 40, boxes.shape[1])
        body[2:4] = 45  # a face size at which only some neighbouring anchors overlap enough
        boxes[first : first + 8] = round_values(body + random.normal(0, 2, (8, len(body))), 2)
        logits[first : first + 8] = round_values(random.uniform(-1, 4, 8), 4)
    return {
        "view": serialize_roi(roi),
        "boxes": _to_sparse(boxes, 0),
        "scores": _to_sparse(logits, _BACKGROUND_LOGIT),
        "regions": [*map(serialize_roi, blazepose.decode_detector_output(boxes, logits, roi))],
    }


def _build_landmark_case(random: np.random.Generator) -> Case:
    heatmap, roi = np.full(blazepose.HEATMAP[1:], _BACKGROUND_LOGIT), _sample_roi(random)
    cells, _, count = heatmap.shape
    points = round_values(np.column_stack([random.uniform(-12, 268, (count, 3)), random.normal(0, 3, (count, 2))]), 2)
    for index, cell in enumerate(points[:, :2] * cells // blazepose.LANDMARK_PX):
        columns, rows = (cell + random.integers(-4, 5, (5, 2))).clip(0, cells - 1).astype(int).T
        heatmap[rows, columns, index] = round_values(random.uniform(-4, 2, 5), 3)
    return {
        "region": serialize_roi(roi),
        "points": points.tolist(),
        "heatmap": _to_sparse(heatmap, _BACKGROUND_LOGIT),
        **serialize_estimate(blazepose.decode_landmark_output(points, heatmap, roi, 0)),
    }


def _build_segmenter_case(random: np.random.Generator, engine: Engine, step_s: float) -> Case:
    """Return intervals of `none`, of a skill, and of a tie that lasts until a decision is forced."""
    labels, rows = engine.bundle.label_ids, []
    for length_s, none in ((1, 1), (2, 0), (0.3, 1), (1.5, 0), (1.5, 0), (1, 1), (0.3, 0), (1, 1), (5, 0.5), (1, 0)):
        weights = np.full(len(labels), 0.1)
        weights[[0, int(random.integers(1, len(labels)))]] += 30 * none, 30 * (1 - none)
        rows += [*round_values(random.dirichlet(weights, math.ceil(length_s / step_s)), 4)]
    *times_s, end_s = round_values(np.cumsum(step_s * random.uniform(0.5, 1.5, len(rows) + 1)), 4).tolist()
    emitter = SegmentEventEmitter(labels, engine.bundle.costs)
    steps = [emitter.push(time_s, row.astype(np.float32)) for time_s, row in zip(times_s, rows, strict=True)]
    events = [*serialize_events([*steps, emitter.close(end_s)])]
    return {"times": times_s, "probabilities": np.array(rows).tolist(), "end": end_s, "events": events}


def _generate_sequences(
    engine: Engine, by_label: dict[int, tuple[Floats, Floats]]
) -> Iterator[tuple[Floats, list[Floats | None]]]:
    """Yield times and poses: a stroke's example, or an entry, a hold with two missing poses, and an exit."""
    rest, times_s = by_label[0][0][0] if 0 in by_label else 0, np.arange(42) * _STEP_S
    fractions = np.interp(times_s, (0.3, 1, 2.8, 3.1), (0, 1, 1, 0))
    for poses, ages_s in [example for label, example in by_label.items() if label]:
        if engine.bundle.task.segment_kind == "stroke":
            yield ages_s[-1] - ages_s[::-1], [*poses[::-1]]
        else:
            blended = (rest + fraction * (poses[0] - rest) for fraction in fractions)
            yield times_s, [None if step in (19, 20) else pose for step, pose in enumerate(blended)]


def _build_hold_case(engine: Engine, exact_times_s: Floats, exact_poses: list[Floats | None]) -> Case:
    poses: list[Any] = [None if pose is None else round_values(pose, 4).tolist() for pose in exact_poses]
    *times_s, end_s = round_values(np.append(exact_times_s, exact_times_s[-1] + _STEP_S), 4).tolist()
    pipeline = PosePipeline(engine, 0)
    steps = [
        pipeline.push_pose(time_s, pose and Pose(time_s, pose)) for time_s, pose in zip(times_s, poses, strict=True)
    ]
    events = [*serialize_events([*steps, pipeline.segmenter.close(end_s)])]
    return {"times": times_s, "poses": poses, "end": end_s, "events": events}
