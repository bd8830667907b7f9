"""Each exported file is compared with Keras in each library that supports it."""

import json
import os
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema

from poseclock import Engine, Settings, analyze
from poseclock.formats.classifier_names import CLASSIFIERS
from support import assert_holds, find_program, find_python, run

TFLITE = [name for name in CLASSIFIERS if name.endswith(".tflite")]


@pytest.fixture(scope="module")
def examples(exported):
    """Return held-out poses, including a degenerate one, and the exported Keras model's probabilities for them."""
    import keras

    import poseclock_train.network  # noqa: F401

    archive = np.load(exported / "calisthenics.poseclock")
    poses, ages = (archive[f"source/held_out/{name}"][:40] for name in ("poses", "ages"))
    poses[0] = ages[0] = 0
    model = keras.saving.load_model(exported / "classifier.keras")
    return poses, ages, model.predict([poses, ages], batch_size=1, verbose=0)[0]


def assert_matches_keras(name, actual, examples):
    tolerance = {"float32": 1e-4, "float16": 2e-3}.get(name.split(".")[0], 0.1)
    assert np.array(actual) == pytest.approx(examples[2], abs=tolerance), name


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_classifier_gives_the_same_holds(name, exported, examples, planche_clip, planche_holds):
    settings = {"model": exported / "calisthenics.poseclock", "classifier": name}
    classifier = Engine(Settings(**settings)).classifier
    assert classifier.bundle.classifier == (exported / f"classifier.{name}").read_bytes()
    assert_matches_keras(name, [classifier(*example) for example in zip(*examples[:2], strict=True)], examples)
    holds = analyze(planche_clip, **settings)
    assert_holds(holds, planche_holds, 0.05)
    assert holds[0].variant == planche_holds[0].variant


def test_all_operators_are_built_in(exported):
    for name in TFLITE:
        model = schema.ModelT.InitFromPackedBuf((exported / f"classifier.{name}").read_bytes(), 0)
        assert not any(code.customCode for code in model.operatorCodes)
    for name in {*CLASSIFIERS} - {*TFLITE}:
        model = onnx.load(exported / f"classifier.{name}")
        onnx.checker.check_model(model, full_check=True)
        assert {node.domain for node in model.graph.node} == {""}


_TFLITE_RUNTIME_SCRIPT = """
import json, sys, numpy as np
from tflite_runtime.interpreter import Interpreter
rows = list(zip(np.load("poses.npy"), np.load("ages.npy")))
for path in sys.argv[1:]:
    run = Interpreter(path).get_signature_runner()
    print(json.dumps([run(poses=poses[None], ages=ages[None])["output_0"][0].tolist() for poses, ages in rows]))
"""


def test_tflite_runtime_2_14(exported, examples, tmp_path):
    python = find_python("3.11")  # the newest version for which tflite-runtime has a wheel
    call = partial(subprocess.run, cwd=tmp_path, check=True, capture_output=True)
    call([python, "-m", "pip", "install", "--no-compile", "--target", ".", "tflite-runtime==2.14.0", "numpy<2"])
    np.save(tmp_path / "poses.npy", examples[0])
    np.save(tmp_path / "ages.npy", examples[1])
    lines = call([python, "-c", _TFLITE_RUNTIME_SCRIPT, *(exported / f"classifier.{name}" for name in TFLITE)]).stdout
    for name, line in zip(TFLITE, lines.splitlines(), strict=True):
        assert_matches_keras(name, json.loads(line), examples)


_PAGE = """<script type="importmap">
{"imports": {"@litertjs/wasm-utils": "/node_modules/@litertjs/wasm-utils/dist/index.js"}}
</script>"""
_BROWSER_SCRIPT = """async ([names, rows]) => {
    const { loadLiteRt, loadAndCompile, Tensor } = await import("/node_modules/@litertjs/core/dist/index.js");
    await loadLiteRt("/node_modules/@litertjs/core/wasm/");
    const actual = {};
    for (const name of names) {
        const model = await loadAndCompile(`/out/classifier.${name}`, { accelerator: "wasm" });
        actual[name] = [];
        for (const [poses, ages] of rows) {
            const inputs = model.getInputDetails().map(
                ({ shape }) => new Tensor(new Float32Array(shape.length === 4 ? poses : ages), [...shape]));
            const outputs = await model.run(inputs);
            const labels = model.getOutputDetails().findIndex(({ shape }) => shape.length === 2);
            actual[name].push([...outputs[labels].toTypedArray()]);
        }
    }
    return actual;
}"""


def test_litert_js_in_chromium(exported, examples, page, tmp_path):
    install = [
        find_program("npm"),
        "install",
        "--prefix",
        tmp_path,
        "--ignore-scripts",
        "--no-audit",
        "@litertjs/core@2.5",
    ]
    subprocess.run(install, check=True, capture_output=True)
    (tmp_path / "out").symlink_to(exported)
    (tmp_path / "index.html").write_text(_PAGE)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        rows = [[poses.ravel().tolist(), ages.tolist()] for poses, ages in zip(*examples[:2], strict=True)]
        actual = page.evaluate(_BROWSER_SCRIPT, [TFLITE, rows])
        server.shutdown()
    for name in TFLITE:
        assert_matches_keras(name, actual[name], examples)


def test_onnx_runtime_telemetry_is_disabled_before_import(exported):
    """The import is aborted, so that no telemetry is sent even if this test fails."""
    script = """
import os, sys, poseclock
def audit(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime"):
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(audit)
poseclock.Engine(poseclock.Settings(sys.argv[1], classifier="int8.onnx"))
"""
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    command = [sys.executable, "-c", script, exported / "calisthenics.poseclock"]
    assert subprocess.run(command, env=environment, capture_output=True, text=True).stdout == "1\n"


def test_the_classifier_option_selects_one_or_lists_those_available(exported, planche_clip):
    result = run("analyze", planche_clip, "--model", exported / "calisthenics.poseclock", "--classifier", "INT8.onnx")
    assert ("Planche" in result.stdout, result.stderr) == (True, "")
    assert "only int8.tflite" in run("analyze", planche_clip, "--classifier", "int8.onnx").stderr


def test_each_classifier_reproduces_its_test_vectors(exported):
    bundle = exported / "calisthenics.poseclock"
    for name in CLASSIFIERS:
        classifier = Engine(Settings(bundle, classifier=name)).classifier
        for vector in json.loads(zipfile.Path(bundle, "vectors.json").read_text()):
            assert (
                classifier(np.float32(vector["poses"]), np.float32(vector["ages"])).tolist()
                == vector["by_classifier"][name]
            )
