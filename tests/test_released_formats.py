"""Files that a released version wrote must still open. Those in tests/released are unmodified."""

import json
import shutil
import zipfile
from contextlib import closing

import numpy as np
import pytest

from poseclock import analyze
from poseclock.formats.bundle import load_bundle
from poseclock_devices.station.storage.athletes import Athletes
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.holds import Holds
from poseclock_train.data.pose_files import read_recording, write_recording
from support import PLANCHE_HOLD, RALLY, RALLY_STROKES, ROOT, assert_holds, assert_strokes

RELEASED = ROOT / "tests/released"


def test_a_bundle_of_format_1_finds_holds(planche_clip):
    holds = analyze(planche_clip, model=RELEASED / "bundle-1.poseclock")
    assert_holds(holds, [PLANCHE_HOLD])
    assert holds[0].variant is None


def test_a_bundle_of_format_2_finds_holds_and_variants(planche_clip):
    holds = analyze(planche_clip, model=RELEASED / "bundle-2.poseclock")
    assert_holds(holds, [PLANCHE_HOLD])
    assert holds[0].variant


@pytest.mark.parametrize("name", ["bundle-1", "bundle-2", "bundle-3"])
def test_a_released_bundles_rebuilt_keras_model_reproduces_its_test_vectors(name):
    from poseclock_export.trained import ExportSource
    from poseclock_train.models.rebuild import rebuild_from_bundle

    path = RELEASED / f"{name}.poseclock"
    classifier = rebuild_from_bundle(ExportSource.from_bundle(load_bundle(path))).reference.classifier
    for vector in json.loads(zipfile.Path(path, "vectors.json").read_text()):
        probabilities = classifier(np.float32(vector["poses"]), np.float32(vector["ages"]))
        assert probabilities == pytest.approx(vector["probabilities"], abs=0.1 if name == "bundle-3" else 0.03)


def test_a_bundle_of_format_3_finds_strokes():
    assert_strokes(analyze(RALLY, model=RELEASED / "bundle-3.poseclock", zone=(0, 0, 0.5, 1)), RALLY_STROKES[::2])


def test_a_pose_file_of_format_1_is_read():
    recording = read_recording(RELEASED / "poses-1.npz")
    assert (recording.source, recording.duration_s, recording.size_wh) == ("planche.mp4", 0.5, (640, 480))
    assert np.allclose(recording.times_s, [0, 0.25])
    assert recording.landmarks.shape == (2, 33, 4)


def test_a_pose_file_is_written_with_the_released_array_names(tmp_path):
    write_recording(read_recording(RELEASED / "poses-1.npz"), tmp_path / "poses.npz")
    with np.load(tmp_path / "poses.npz") as actual, np.load(RELEASED / "poses-1.npz") as expected:
        assert " ".join(actual) == (
            "format source duration_s size_wh warnings frame_times_s tracks times_s landmarks usable"
        )
        assert all(np.array_equal(actual[name], expected[name]) for name in expected)


@pytest.mark.parametrize(
    ("name", "expected_rows"),
    [("station-1", [("hold", "planche", 2.5)]), ("station-2", [("stroke", "forehand", 0.4), ("hold", "planche", 2.5)])],
)
def test_a_released_station_database_opens_without_a_recovery(tmp_path, name, expected_rows):
    shutil.copy(RELEASED / f"{name}.db", tmp_path / "station.db")
    with closing(Database(tmp_path)) as database:
        assert [(hold.kind, hold.label, hold.duration) for hold in Holds(database).list_latest(10)] == expected_rows
        assert Athletes(database).find_by_token("released").name == "Athlete A"
        assert (database.get_keys()["gym"], database.get_setting("recovery_report")) == ("not-a-real-gym_key", None)
