"""Training of stroke models from one directory for each class, and their export."""

import json
import zipfile
from dataclasses import replace

import keras
import numpy as np
import pytest
from click.testing import CliRunner

from poseclock import Engine, Segment, Settings
from poseclock.cli import cli
from poseclock.formats.classifier_names import CLASSIFIERS
from poseclock_export.trained import ExportSource
from poseclock_train.data import motions
from poseclock_train.data.annotated_clips import AnnotatedClip
from poseclock_train.data.pose_files import Recording
from poseclock_train.data.windows import POSE_COUNT
from poseclock_train.models import stroke_training
from poseclock_train.simulation.rallies import generate_rally
from poseclock_train.simulation.table_tennis import create_table_scene
from poseclock_train.strokes import network
from support import RALLY, RALLY_STROKES, get_true_pose, run, run_ffmpeg


def test_finer_classes_are_learnt_from_one_directory_each(tmp_path):
    for index, stroke in enumerate(RALLY_STROKES):
        (directory := tmp_path / "clips" / f"{stroke.label.title()} drive").mkdir(parents=True, exist_ok=True)
        half = f"crop=iw/2:ih:{index % 2}*iw/2:0"
        run_ffmpeg(
            "-ss",
            stroke.start - 0.45,
            "-i",
            RALLY,
            "-t",
            1.1,
            "-vf",
            half,
            "-preset",
            "ultrafast",
            directory / f"{index}.mp4",
        )
    bundle = tmp_path / "mine.poseclock"
    result = run(
        "train", "--strokes", tmp_path / "clips", "-o", bundle, "--examples", 30_000, "--poses", tmp_path / "poses"
    )
    assert "On the 2 of 12 files that were held out" in result.stdout, result.stderr
    manifest = json.loads(zipfile.Path(bundle, "manifest.json").read_text())
    assert (manifest["format"], manifest["kind"]) == (3, "strokes")
    assert [label["name"] for label in manifest["labels"]] == ["None", "Backhand drive", "Forehand drive"]
    actual = json.loads(run("analyze", RALLY, "--model", bundle, "--json").stdout)["segments"]
    assert abs(len(actual) - 12) <= 1
    named = {
        (row["label"], true)
        for row in actual
        for true in RALLY_STROKES
        if row["start"] < true.end and true.start < row["end"]
    }
    assert sum(label == f"{true.label}_drive" for label, true in named) >= 10


def test_unusable_inputs_are_rejected(tmp_path):
    (tmp_path / "none").mkdir()
    run_ffmpeg("-i", RALLY, "-frames:v", 1, tmp_path / "none/still.png")
    (tmp_path / "a.toml").touch()
    for input_path, cause in ((tmp_path / "a.toml", "describes a hold"), (tmp_path / "none", "has neither")):
        assert cause in run("train", "--strokes", input_path, cwd=tmp_path).stderr
    (tmp_path / "a.toml").unlink()
    assert "still.png: is a photo" in run("train", "--strokes", tmp_path, cwd=tmp_path).stderr
    (tmp_path / "none/still.png").rename(tmp_path / "none/still.mp4")
    assert "no stroke to learn" in run("train", "--strokes", tmp_path, cwd=tmp_path).stderr


def invoke_command(*arguments):
    """Run a command in this process, to avoid importing TensorFlow again."""
    return CliRunner().invoke(cli, [*map(str, arguments)], catch_exceptions=False)


def prepare_two_clips(directory, frames_by_label):
    for (label, frames), stroke in zip(frames_by_label.items(), RALLY_STROKES[::2], strict=False):
        (directory / label).mkdir()
        run_ffmpeg(
            "-ss",
            stroke.start - 0.2,
            "-i",
            RALLY,
            "-frames:v",
            frames,
            "-vf",
            "crop=iw/2:ih:0:0",
            directory / label / "a.mp4",
        )
    return (
        "--strokes",
        directory,
        "-o",
        directory / "mine.poseclock",
        "--examples",
        10_000,
        "--poses",
        directory,
        "--workers",
        1,
    )


def test_untrackable_footage_is_rejected_even_for_a_synthetic_stroke_class(tmp_path):
    result = invoke_command("train", *prepare_two_clips(tmp_path, {"forehand": 8, "backhand": 3}))
    assert "backhand/a.mp4: no player was tracked for long enough in 1 of 1 labels" in result.stderr
    assert (result.exit_code, "backhand: no player was tracked" in result.stderr) == (1, True)
    assert "forehand/a.mp4" not in result.stderr


def test_training_footage_is_never_reported_as_held_out(tmp_path, monkeypatch):
    weights = ExportSource.from_bundle(Engine(Settings("table-tennis")).bundle).weights
    monkeypatch.setattr(stroke_training, "_fit_network", lambda *_: [*weights])
    assert invoke_command("train", *prepare_two_clips(tmp_path, {"Loop": 8, "push": 8}), "--held-out", 0).exit_code == 0
    manifest = json.loads(zipfile.Path(tmp_path / "mine.poseclock", "manifest.json").read_text())
    assert manifest["measured"]["held_out_accuracy"] is None
    assert " ".join(manifest["provenance"]) == (
        "poseclock keras seed examples held_out_share turn_deg eagerness depth weight_decay zone openpose_fps "
        "openpose_size described trained_on held_out"
    )
    assert [list(file) for file in manifest["provenance"]["trained_on"]] == [["name", "sha256"]] * 2
    result = invoke_command("export", tmp_path / "mine.poseclock", "-o", tmp_path / "out", "--only", "float32.tflite")
    title, _, header, _, keras_row, *_ = result.stdout.splitlines()
    assert "poses of the training footage" in title
    assert keras_row[header.index("Held out")] == "-"


def test_the_shipped_bundles_held_out_poses_are_reported_as_synthetic():
    trained = ExportSource.from_bundle(Engine(Settings("table-tennis")).bundle).with_model(None)
    with_files = replace(trained, provenance={**trained.provenance, "held_out": [{"name": "a.mp4"}]})
    assert trained.held_out_origin == with_files.held_out_origin == "held-out poses of the body model"
    assert "of footage" in replace(with_files, kind="holds", provenance={"held_out": [{}]}).held_out_origin


def test_every_classifier_format_is_exported_and_matches_keras(tmp_path):
    rows = json.loads(run("export", "table-tennis", "-o", tmp_path, "--json").stdout)
    assert [row["classifier"] for row in rows[1:]] == [*CLASSIFIERS]
    assert [row["float_layers"] for row in rows if row["classifier"] == "int8.tflite"] == [
        ["features", "probabilities"]
    ]
    (vector, *_) = json.loads((tmp_path / "vectors.json").read_text())
    inputs = [np.float32([vector[name]]) for name in ("poses", "ages")]
    exact = np.ravel(keras.saving.load_model(tmp_path / "classifier.keras")(inputs))
    for name in CLASSIFIERS:
        engine = Engine(Settings(tmp_path / "table-tennis.poseclock", classifier=name))
        assert engine.bundle.delay_s == 0.4
        assert engine.classifier(inputs[0][0], inputs[1][0]) == pytest.approx(exact, abs=0.15)


def test_features_are_those_of_poses_interpolated_by_time():
    rng = np.random.default_rng(0)
    points, ages_s = (
        rng.normal(0, 50, (POSE_COUNT, len(motions.JOINTS), 4)),
        np.cumsum([0, *rng.uniform(0.06, 0.12, POSE_COUNT - 1)]),
    )
    resampled_s = network.STEP_S * np.arange(POSE_COUNT)
    resampled = np.apply_along_axis(lambda column: np.interp(resampled_s, ages_s, column), 0, points)
    actual, expected = (
        network.compute_features(np.float32([poses]), np.float32([times_s]), 3)
        for poses, times_s in ((points, ages_s), (resampled, resampled_s))
    )
    assert np.array(actual) == pytest.approx(np.array(expected), abs=0.35)
    assert np.abs(actual - expected).mean() < 0.005


def test_merging_batch_normalization_preserves_the_output():
    trained, folded = (network.build_convolutions(3, 2, for_training=flag) for flag in (True, False))
    rng = np.random.default_rng(0)
    trained.set_weights([array + rng.uniform(0, 0.1, array.shape) for array in trained.get_weights()])
    folded.set_weights(network.merge_batch_normalization(trained))
    rows = np.float32(rng.normal(0, 1, (2, network.STEP_COUNT, network.count_features(2))))
    assert np.array(folded(rows)) == pytest.approx(np.array(trained(rows)), rel=1e-3)


def test_one_label_over_a_run_of_strokes_finds_each_swing_of_the_player():
    play = generate_rally(["forehand"] * 6, np.random.default_rng(1), period_s=1.2)
    scene, times_s = create_table_scene(play), np.arange(0, play.duration_s, 1 / 30)
    player = np.array([get_true_pose(scene, time_s).landmarks for time_s in times_s])
    landmarks, tracks = np.concatenate([1.5 * player[[0] * len(player)], player]), np.repeat([0, 1], len(player))
    recording = Recording(
        "", play.duration_s, (960, 540), (), times_s, tracks, np.tile(times_s, 2), landmarks, tracks >= 0
    )
    (motion,) = motions.extract_motions(
        AnnotatedClip("", "", frozenset(), recording, [Segment("forehand", 0, play.duration_s)])
    )
    assert [stroke.peak_s for stroke in motion.strokes] == pytest.approx(
        [stroke.middle for stroke in play.strokes], abs=0.15
    )
