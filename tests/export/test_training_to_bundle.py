import io
import json
import zipfile

import numpy as np
import pytest

from poseclock import analyze
from poseclock.formats.bundle import list_variants, load_bundle
from poseclock_train.simulation.skills import hash_skills
from support import PLANCHE_HOLD, SKILLS, assert_holds, run


def test_the_same_seed_gives_the_same_working_bundle(planche_clip, tmp_path):
    for name in ("a.poseclock", "b.poseclock"):
        result = run("train", "--examples", 20_000, "-o", tmp_path / name)
        assert result.returncode == 0, result.stderr
    assert (tmp_path / "a.poseclock").read_bytes() == (tmp_path / "b.poseclock").read_bytes()
    assert_holds(analyze(planche_clip, model=tmp_path / "a.poseclock"), [PLANCHE_HOLD], 0.4)
    provenance = load_bundle(tmp_path / "a.poseclock").manifest["provenance"]
    assert " ".join(provenance) == (
        "poseclock keras seed examples held_out_share zone openpose_fps openpose_size epochs hidden descriptions "
        "descriptions_sha256 trained_on held_out"
    )
    assert (provenance["zone"], provenance["held_out_share"]) == ([0, 0, 1, 1], 0.2)


def test_the_shipped_bundle_is_small_and_made_from_these_descriptions():
    bundle = load_bundle()
    assert bundle.path.stat().st_size < 1_000_000
    assert bundle.manifest["provenance"]["descriptions_sha256"] == hash_skills(SKILLS)
    assert len(bundle.labels) == 12


def test_the_shipped_classifier_reproduces_its_test_vectors(engine):
    with zipfile.ZipFile(engine.bundle.path) as archive:
        vectors = json.loads(archive.read("vectors.json"))
    assert [np.argmax(vector["probabilities"]) for vector in vectors] == [*range(12)]
    for vector in vectors:
        probabilities = engine.classifier(np.float32(vector["poses"]), np.float32(vector["ages"]))
        assert probabilities == pytest.approx(vector["probabilities"], abs=0.02)


def test_the_shipped_bundle_is_int8_and_agrees_with_its_float_weights(engine):
    from poseclock_export.tflite import list_int8_operator_types
    from poseclock_train import network

    model = network.build_classifier(network.build_mlp(12 + len(list_variants(engine.bundle.labels))), 12)
    with zipfile.ZipFile(engine.bundle.path) as archive:

        def load_array(name):
            return np.load(io.BytesIO(archive.read(f"source/{name}.npy")))

        model.set_weights([load_array(f"weights/{index}") for index in range(len(model.weights))])
        poses, ages_s = load_array("held_out/poses"), load_array("held_out/ages")
    quantized = np.array([engine.classifier(*example) for example in zip(poses, ages_s, strict=True)])
    assert np.mean(quantized.argmax(axis=1) == np.argmax(model([poses, ages_s])[0], axis=1)) >= 0.99
    assert list_int8_operator_types(engine.bundle.classifier) == {"QUANTIZE", "FULLY_CONNECTED"}
