"""The keys that `analyze` and `live` publish, and the manifest keys that the runtime reads, as literals."""

import json
import math
import zipfile

import pytest

from poseclock import PoseclockError, Segment
from poseclock.analysis import Analysis
from poseclock.config import Costs
from poseclock.formats.bundle import Label, load_bundle
from poseclock.outputs import text
from poseclock.outputs.formatters import create_formatter
from support import run

SEGMENT = Segment("planche", 1.0, 3.5, 0.9, 2, "tuck", 4.0, 5.0, 6.0, 0.0)
SEGMENT_FIELDS = {
    "label": "planche",
    "start": 1.0,
    "end": 3.5,
    "duration": 2.5,
    "confidence": 0.9,
    "track": 2,
    "variant": "tuck",
    "body_angle_deg": 4.0,
    "elbow_bend_deg": 5.0,
    "hip_bend_deg": 6.0,
    "sway_percent": 0.0,
}
ANALYSIS_FIELDS = {"source": "a.mp4", "duration": 9.0, "segments": [SEGMENT_FIELDS], "warnings": ["a warning"]}
ANALYSIS = Analysis("a.mp4", 9.0, [SEGMENT], ["a warning"], False, (640, 480), [SEGMENT], [], [])
MANIFEST = {
    "format": 3,
    "kind": "strokes",
    "labels": [{"id": "none", "name": "None"}, {"id": "a", "name": "A", "aliases": ["b"], "variants": ["c"]}],
    "input": {"skeleton": "openpose", "poses": 9, "min_gap_s": 0.1, "delay_s": 0.2},
    "scheduler": {"look_s": 0.3},
    "segmenter": {
        "switch_cost": 1,
        "swap_cost": 2,
        "none_cap": 3,
        "skill_cap": 4,
        "which_weight": 5,
        "max_lag_s": 6,
        "edge_step_s": 7,
        "settle_nats": 8,
    },
    "classifier": "classifier.int8.tflite",
    "sha256": {"classifier.int8.tflite": "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"},
}


def load_manifest(directory, **changes):
    with zipfile.ZipFile(directory / "a.poseclock", "w") as archive:
        archive.writestr("manifest.json", json.dumps(MANIFEST | changes))
        archive.writestr("classifier.int8.tflite", b"")
    return load_bundle(directory / "a.poseclock")


def test_json_keys_for_holds():
    serialized = create_formatter(load_bundle()).serialize_analysis(ANALYSIS)
    assert json.dumps(serialized) == json.dumps(ANALYSIS_FIELDS)


def test_json_keys_for_strokes():
    totals = {"total": 1, "counts": {"planche": 1}, "per_minute": None}
    expected = ANALYSIS_FIELDS | {"strokes": {**totals, "tracks": [{"track": 2, **totals}]}}
    serialized = create_formatter(load_bundle("table-tennis")).serialize_analysis(ANALYSIS)
    assert json.dumps(serialized) == json.dumps(expected)


def test_csv_columns():
    assert ("video", *SEGMENT_FIELDS) == text.CSV_COLUMNS
    assert text.build_csv_rows(ANALYSIS) == [["a.mp4", *SEGMENT_FIELDS.values()]]


def test_live_json_keys(planche_clip):
    events = [json.loads(line) for line in run("live", "--json", planche_clip).stdout.splitlines()]
    assert {tuple(event) for event in events} == {("event", *SEGMENT_FIELDS)}
    assert {event["event"] for event in events} <= {"start", "end", "withdraw"}


def test_manifest_keys(tmp_path):
    bundle = load_manifest(tmp_path)
    assert (bundle.task.kind, bundle.skeleton, bundle.classifier_name) == ("strokes", "openpose", "int8.tflite")
    assert (bundle.pose_count, bundle.min_gap_s, bundle.delay_s, bundle.look_s) == (9, 0.1, 0.2, 0.3)
    assert bundle.labels == (Label("none", "None"), Label("a", "A", ("b",), ("c",)))
    assert bundle.costs == Costs(1, 2, 3, 4, 5, 6, 7, 8)
    assert bundle.costs.to_manifest() == MANIFEST["segmenter"]


def test_optional_costs_have_the_documented_defaults(tmp_path):
    costs = load_manifest(tmp_path, segmenter={"switch_cost": 1, "swap_cost": 2}).costs
    assert costs == Costs(1, 2, math.inf, math.inf, 1, math.inf, 1 / 30, math.inf)


def test_unknown_cost_is_rejected(tmp_path):
    with pytest.raises(PoseclockError, match="unknown key 'exit_cost'"):
        load_manifest(tmp_path, segmenter=MANIFEST["segmenter"] | {"exit_cost": 1})
