import hashlib
import io
import json
import shutil
import subprocess
import zipfile
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from poseclock import Engine, PoseclockError, Settings, analyze, analyze_file
from poseclock.analysis import reclassify
from poseclock.cli import cli
from poseclock.formats.bundle import load_bundle
from poseclock.formats.classifier_names import CLASSIFIERS
from poseclock.pose.store import load_models
from poseclock_export.output_directory import write_output_directory
from poseclock_export.trained import ExportSource
from poseclock_train.commands import export as command
from support import PLANCHE_HOLD, assert_holds, find_program


def run_export(*arguments):
    """Run the command in this process, to avoid importing TensorFlow again."""
    return CliRunner().invoke(cli, ["export", *map(str, arguments)], catch_exceptions=False)


def write_modified_bundle(target, members, compression=zipfile.ZIP_STORED):
    """Write the built-in bundle with `members` replaced, and with matching hashes. An empty member is removed."""
    with zipfile.ZipFile(load_bundle().path) as source, zipfile.ZipFile(target, "w", compression) as archive:
        contents = {name: source.read(name) for name in source.namelist()} | members
        manifest = json.loads(contents.pop("manifest.json"))
        manifest["sha256"] = {name: hashlib.sha256(data).hexdigest() for name, data in contents.items() if data}
        for name, content in {"manifest.json": json.dumps(manifest), **contents}.items():
            if content:
                archive.writestr(name, content)
    return target


def serialize_array(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def build_unbounded_model():
    """Return dense layers on the raw landmarks, with unbounded activations."""
    import keras

    keras.utils.set_random_seed(0)
    poses, ages = keras.Input((6, 33, 4)), keras.Input((6,))
    flat = keras.ops.concatenate([keras.ops.reshape(poses, (-1, 792)), ages], axis=1)
    hidden = keras.layers.Dense(32, "relu", name="hidden")(flat)
    variants = keras.ops.expand_dims(keras.layers.Dense(5, "softmax")(hidden), 1)
    return keras.Model([poses, ages], [keras.layers.Dense(12, "softmax")(hidden), variants])


def test_json_table_matches_the_output_directory(exported):
    table = {row["classifier"]: row for row in json.loads((exported.parent / "table.json").read_text())}
    assert list(table) == ["keras", *CLASSIFIERS]
    assert {tuple(row) for row in table.values()} == {
        (
            "classifier",
            "size_bytes",
            "latency_ms",
            "agreement_with_keras",
            "largest_error",
            "held_out_accuracy",
            "frame_accuracy",
            "masf1",
            "float_layers",
        )
    }
    for name in CLASSIFIERS:
        row = table[name]
        assert row["size_bytes"] == (exported / f"classifier.{name}").stat().st_size
        assert row["agreement_with_keras"] >= 0.99
        assert row["masf1"] > 0.8
        assert "features" in row["float_layers"]
        assert ("dense_1" in row["float_layers"]) == ("logits" in row["float_layers"]) == ("float32" in name)
    assert (
        table["int8.tflite"]["size_bytes"]
        < table["float16.tflite"]["size_bytes"]
        < 0.6 * table["float32.tflite"]["size_bytes"]
    )
    subprocess.run([find_program("sha256sum"), "--check", "--strict", "SHA256SUMS"], cwd=exported, check=True)


def test_reclassifying_recorded_poses_gives_the_same_segments(planche_clip, engine):
    analysis = analyze_file(planche_clip, engine, record=True)
    assert reclassify(analysis, engine) == analysis.segments != []


def test_degenerate_calibration_poses_do_not_degrade_int8():
    from poseclock_export.classifiers import Exporter
    from poseclock_train.models.rebuild import rebuild_from_bundle

    trained = rebuild_from_bundle(ExportSource.from_bundle(load_bundle())).trained
    assert len(Exporter(trained).calibration[0]) == len(trained.calibration[0])
    poses, ages = (array.copy() for array in trained.calibration)
    poses[0], poses[1], poses[2], poses[3, 0, 11], poses[4, 0, 15] = 0, np.nan, 1e30, np.inf, 1e9
    ages[5] = np.nan
    exporter = Exporter(replace(trained, calibration=(poses, ages)))
    assert [exporter.convert_model(name).failure for name in ("int8.tflite", "int8.onnx")] == [None, None]


def test_a_calibration_set_without_a_finite_pose_is_reported(tmp_path):
    poses = np.full_like(ExportSource.from_bundle(load_bundle()).calibration[0], np.nan)
    bundle = write_modified_bundle(tmp_path / "b.poseclock", {"source/calibration/poses.npy": serialize_array(poses)})
    result = run_export(bundle, "-o", tmp_path / "out", "--only", "int8.tflite")
    assert (result.exit_code, "no finite result for any calibration pose" in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


def test_no_tensors_of_the_sparse_pose_detector_are_listed(exported, tmp_path, monkeypatch):
    """Listing them crashed TensorFlow 2.14, and this command loads both the detector and TensorFlow."""
    detector = load_models()[0]
    assert any(tensor.sparsity for tensor in schema.ModelT.InitFromPackedBuf(detector, 0).subgraphs[0].tensors)
    original_init, opened = Interpreter.__init__, []

    def init_with_guard(interpreter, **options):
        original_init(interpreter, **options)
        if options.get("model_content") == detector:
            opened.append(interpreter)
            interpreter.get_tensor_details = lambda *_: pytest.fail("the detector's tensors were listed")

    monkeypatch.setattr(Interpreter, "__init__", init_with_guard)
    result = run_export("calisthenics", "-o", tmp_path, "--data", exported.parent, "--only", "float32.tflite")
    assert (result.exit_code, len(opened)) == (0, 1)


def test_an_outlier_pose_is_removed_from_the_calibration_of_an_unbounded_model():
    from poseclock_export.calibration import remove_outliers
    from poseclock_export.tflite import to_float32

    poses, ages = ExportSource.from_bundle(load_bundle()).calibration
    poses[7, 0, 15] = 1e6
    assert np.array_equal(
        remove_outliers(to_float32(build_unbounded_model()), (poses, ages))[0], np.delete(poses, 7, 0)
    )


def test_a_keras_file_becomes_a_bundle_that_can_be_exported_again(exported, tmp_path, planche_clip):
    shutil.copy(exported / "classifier.keras", tmp_path / "tuned.keras")
    result = run_export(tmp_path / "tuned.keras", "-o", tmp_path, "--only", "int8.tflite")
    assert result.exit_code == 0, result.stderr
    assert_holds(analyze(planche_clip, model=tmp_path / "tuned.poseclock"), [PLANCHE_HOLD])
    assert run_export(tmp_path / "tuned.poseclock", "-o", tmp_path / "again", "--only", "float16.tflite").exit_code == 0
    assert load_bundle(tmp_path / "again/tuned.poseclock").classifier_name == "float16.tflite"


def test_a_model_that_quantization_degrades_writes_nothing(tmp_path):
    """One huge weight, on an input that is always 0, makes int8 round all the other weights to 0."""
    model = build_unbounded_model()
    kernel, biases = model.get_layer("hidden").get_weights()
    kernel[2] = 1000
    model.get_layer("hidden").set_weights([kernel, biases])
    model.save(tmp_path / "model.keras")
    result = run_export(
        tmp_path / "model.keras", "-o", tmp_path / "out", "--only", "dynamic.tflite", "--only", "float32.tflite"
    )
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "dynamic.tflite agrees with Keras on" in result.stderr
    assert result.stderr.endswith("add --only float32.tflite\n")
    assert not (tmp_path / "out").exists()


def test_a_loss_of_masf1_writes_nothing(exported, tmp_path, monkeypatch):
    """The scores are offset, because no valid classifier loses that much."""
    score = command._score_footage

    def score_with_offset(footage, engine):
        scores = score(footage, engine)
        return scores | {"masf1": scores["masf1"] - 0.011 * (engine.classifier.bundle.classifier_name != "keras")}

    monkeypatch.setattr(command, "_score_footage", score_with_offset)
    result = run_export("calisthenics", "-o", tmp_path / "out", "--data", exported.parent, "--only", "float32.tflite")
    assert (result.exit_code, "float32.tflite loses 0.011 mASF1" in result.stderr) == (1, True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ({"source/weights/0.npy": b""}, "no source directory"),
        ({"source/weights/2.npy": serialize_array(np.zeros((320, 160), np.float32))}, "from its Keras file"),
        ({"source/weights/7.npy": b""}, "from its Keras file"),
        ({"source/held_out/ages.npy": serialize_array(np.zeros((3, 6)))}, "do not match its manifest"),
        ({"source/held_out/ages.npy": serialize_array(np.array([print]))}, "damaged"),
        (
            {
                "source/held_out/ages.npy": serialize_array(np.zeros((1, 1))).replace(
                    b"(1, 1), }" + b" " * 12, b"(1, 9999999999999), }"
                )
            },
            "damaged",
        ),
        ({"source/held_out/ages.npy": bytes(65 * 2**20)}, "over the limit"),
    ],
    ids=range(7),
)
def test_an_invalid_source_directory_is_rejected(members, cause, tmp_path):
    result = run_export(write_modified_bundle(tmp_path / "b.poseclock", members), "-o", tmp_path / "out")
    assert (result.exit_code, result.stderr.count("\n"), cause in result.stderr) == (1, 1, True), result.stderr


def test_a_members_name_is_never_a_path(tmp_path):
    bundle = write_modified_bundle(tmp_path / "b.poseclock", {"../escaped": b"x", "classifier./../../escaped": b"x"})
    assert run_export(bundle, "-o", tmp_path / "a/out", "--only", "float32.tflite").exit_code == 0
    assert not [*tmp_path.parent.rglob("escaped")]


def test_a_compression_method_with_unbounded_output_is_rejected(tmp_path):
    with pytest.raises(PoseclockError, match="neither stored nor deflated"):
        load_bundle(write_modified_bundle(tmp_path / "b.poseclock", {}, zipfile.ZIP_BZIP2))


@settings(max_examples=100)
@given(st.lists(st.tuples(st.integers(-1500, 1500), st.integers(0, 255)), min_size=1, max_size=4))
def test_a_corrupted_bundle_is_rejected_or_loads_the_same_classifier(tmp_path_factory, engine, changes):
    content = bytearray(engine.bundle.path.read_bytes())
    for offset, value in changes:
        content[offset] = value
    (path := tmp_path_factory.getbasetemp() / "damaged.poseclock").write_bytes(content)
    with suppress(PoseclockError):
        assert Engine(Settings(path)).bundle.classifier == engine.bundle.classifier


def test_a_keras_file_with_other_shapes_or_with_code_is_rejected(tmp_path):
    import keras

    keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)]).save(tmp_path / "other.keras")
    assert "has inputs [(1, 3)]" in run_export(tmp_path / "other.keras", "-o", tmp_path).stderr
    keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: x)]).save(tmp_path / "code.keras")
    assert "safe mode" in run_export(tmp_path / "code.keras", "-o", tmp_path).stderr


def test_an_export_replaces_only_what_an_export_wrote(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    write_output_directory(tmp_path, {"a.poseclock": b"1", "classifier.keras": b"1", "classifier.int8.onnx": b"1"})
    write_output_directory(tmp_path, {"a.poseclock": b"2", "classifier.keras": b"2"})
    assert {path.name for path in tmp_path.iterdir()} == {"notes.txt", "a.poseclock", "classifier.keras", "SHA256SUMS"}
    (tmp_path / "classifier.keras").write_text("tuned in place")
    (tmp_path / "b.poseclock").write_text("trained here")
    for name in ("classifier.keras", "b.poseclock"):
        with pytest.raises(PoseclockError, match="would be lost"):
            write_output_directory(tmp_path, {"a.poseclock": b"3", name: b"3"})
    assert (tmp_path / "a.poseclock").read_bytes() == b"2"


def test_a_file_that_cannot_be_written_leaves_none(tmp_path):
    with pytest.raises(PoseclockError, match="cannot be written"):
        write_output_directory(tmp_path, {"a.poseclock": b"1", "absent/b": b"1"})
    assert not [*tmp_path.iterdir()]
