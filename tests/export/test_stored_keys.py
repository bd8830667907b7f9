"""The keys that an export stores. They are literals here, so that renaming code cannot change a format."""

import json
import zipfile

import pytest

from poseclock.formats.bundle import load_bundle
from poseclock_export.trained import ExportSource


def test_manifest_and_test_vector_keys(exported):
    manifest = json.loads((exported / "manifest.json").read_text())
    assert " ".join(manifest) == "format kind labels input scheduler segmenter classifier sha256 provenance measured"
    assert {" ".join(label) for label in manifest["labels"]} == {"id name aliases variants"}
    assert " ".join(manifest["input"]) == "skeleton poses min_gap_s delay_s"
    assert " ".join(manifest["scheduler"]) == "look_s"
    metric_keys = "held_out_accuracy agreement_with_keras frame_accuracy masf1"
    assert {" ".join(metrics) for metrics in manifest["measured"]["classifiers"].values()} == {metric_keys}
    assert " ".join(manifest["measured"]).removeprefix("held_out_footage_recall ") == f"{metric_keys} classifiers"
    vectors = json.loads((exported / "vectors.json").read_text())
    assert {" ".join(vector) for vector in vectors} == {"poses ages probabilities variants by_classifier"}


@pytest.mark.parametrize(
    ("model_name", "expected_entries"),
    [
        ("calisthenics", ['"poseclock>features"']),
        (
            "table-tennis",
            ['"registered_name": "poseclock>BothWays"', '"axes": 2', '"registered_name": "poseclock>Vote"'],
        ),
    ],
)
def test_keras_files_store_the_registered_names(model_name, expected_entries, tmp_path):
    from poseclock_train.models.rebuild import rebuild_from_bundle

    rebuild_from_bundle(ExportSource.from_bundle(load_bundle(model_name))).trained.model.save(tmp_path / "model.keras")
    config = zipfile.Path(tmp_path / "model.keras", "config.json").read_text()
    assert [entry for entry in expected_entries if entry not in config] == []


@pytest.mark.parametrize(("class_name", "config"), [("BothWays", {"axes": 2}), ("Vote", {})])
def test_layers_load_from_the_class_names_of_released_keras_files(class_name, config):
    import keras

    import poseclock_train.strokes.network  # noqa: F401

    layer = keras.saving.deserialize_keras_object(
        {
            "module": "poseclock_train.strokes.network",
            "class_name": class_name,
            "registered_name": f"poseclock>{class_name}",
            "config": config,
        }
    )
    assert config.items() <= layer.get_config().items()
