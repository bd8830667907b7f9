"""The stroke paper: its inputs against direct arithmetic, and the whole comparison on a rendered data set."""

import hashlib
import json
import shutil
import subprocess
import zipfile
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from poseclock import PoseclockError
from poseclock_train.stroke_paper import mediaeval, network, signals
from poseclock_train.stroke_paper.actions import create_cross_validation
from poseclock_train.stroke_paper.comparison import FoldResult, score_run
from poseclock_train.stroke_paper.presets import RUNS, SIZES, compute_result_key
from support import RALLY, RALLY_STROKES, run, run_ffmpeg

MOVES = {"forehand": "Offensive Forehand Loop", "backhand": "Defensive Backhand Push"}
ACTIONS = [(round(30 * stroke.start) - 8, round(30 * stroke.end) + 6, MOVES[stroke.label]) for stroke in RALLY_STROKES]


def format_xml(actions):
    return "<video>" + "".join(f'<action begin="{a}" end="{b}" move="{move}"/>' for a, b, move in actions) + "</video>"


@pytest.fixture
def task_data(tmp_path):
    """Return a data set in the 2021 layout, which has one XML file for each video."""
    sets = {"train": ACTIONS[::2], "valid": ACTIONS[:4:2], "test": [(a, b, "Unknown") for a, b, _ in ACTIONS[4:8:2]]}
    (tmp_path / "data/videos").mkdir(parents=True)
    for number, (name, actions) in enumerate(sets.items()):
        (directory := tmp_path / "data/classificationTask" / name).mkdir(parents=True)
        (directory / f"{number}.xml").write_text(format_xml(actions))
        shutil.copy(RALLY, tmp_path / f"data/videos/{number}.mp4")
    return tmp_path / "data"


def test_command_compares_all_runs_and_resumes(task_data, tmp_path):
    command = ("paper-strokes", task_data, "-o", tmp_path / "out", "--epochs", 25, "--zone", "0,0,0.5,1")
    result = run(*command)
    assert "6 strokes to train on, and 2 to score from valid" in result.stdout, result.stderr
    results = json.loads((tmp_path / "out/strokes.json").read_text())
    assert list(results) == ["format", "size", "flow", "epochs", "seed", "classes", "inputs_cpu_s", "runs"]
    assert list(results["inputs_cpu_s"]) == ["decoding", "poses", "flow"]
    assert (
        list(results["runs"][0])
        == "run inputs accuracy by_fold coarse by_class confusion training_loss weights latency_ms cpu_ms".split()
    )
    assert list(results["runs"][0]["coarse"]) == ["hand", "type", "hand and type"]
    with np.load(next((tmp_path / "out/inputs").glob("*.npz"))) as cached:
        assert list(cached) == ["pose", "cpu_s", "rgb_by_pose", "flow_by_pose", "rgb_by_flow", "flow_by_flow"]
    assert (len(results["classes"]), results["flow"]) == (20, "dis")
    # Those two strokes are in the training set too, so this shows only that each network learns.
    assert [(run_scores["accuracy"], *run_scores["coarse"].values()) for run_scores in results["runs"]] == [
        (1, 1, 1, 1)
    ] * 5
    weights = [run_scores["weights"] for run_scores in results["runs"]]
    assert weights[1] > weights[2] > weights[0] > weights[3] > weights[4]
    assert "sstcnn_small_dis" in zipfile.Path(tmp_path / "out/run2.keras", "config.json").read_text()
    for number in range(1, 6):
        root = ElementTree.parse(tmp_path / f"out/submission/classificationTask/{number}/2.xml").getroot()
        submitted = [(int(element.get("begin")), int(element.get("end")), element.get("move")) for element in root]
        assert (root.tag, submitted) == ("video", ACTIONS[4:8:2])
    second_result = run(*command)
    assert (second_result.stdout, "Run 1" in second_result.stderr) == (result.stdout, False)


def test_stored_result_keys_and_file_name_are_stable():
    stored = {"said": ["a"], "submitted": ["b"], "training_loss": 0.1, "weights": 2, "latency_s": 0.3, "cpu_s": 0.4}
    result = FoldResult(["a"], ["b"], 0.1, 2, 0.3, 0.4)
    assert (result.to_dict(), FoldResult.from_dict(stored)) == (stored, result)
    hashed_text = (
        b"([[('a.npz', 'x')], []], Switches(flow=True, pose=True, separable=False), "
        b"Size(name='small', frames=16, side_px=32, filters=(8, 16, 24), units=64, epochs=15), 3, 7)"
    )
    key = compute_result_key([[("a.npz", "x")], []], RUNS[1], SIZES["small"], 3, 7)
    assert key == hashlib.sha256(hashed_text).hexdigest()


def test_layout_with_a_directory_for_each_class_is_read(tmp_path):
    run_ffmpeg("-i", RALLY, "-frames:v", 9, clip := tmp_path / "clip.mp4")
    names = ["train/Serve Forehand Loop/a", "train/negative/b", "validation/serve_backhand_topspin/c", "test/d"]
    for path in (tmp_path / "classificationTask" / f"{name}.mp4" for name in names):
        path.parent.mkdir(parents=True)
        shutil.copy(clip, path)
    experiment = mediaeval.read_task(task := mediaeval.find_task_directory(tmp_path))
    labels = ["Serve Forehand Loop", "Negative", "Serve Backhand Topspin", None]
    assert [(action.begin, action.end, action.label) for action in experiment.actions] == [
        (0, 9, label) for label in labels
    ]
    mediaeval.write_submission(task, experiment.to_submit, ["Negative"], tmp_path / "out")
    root = ElementTree.parse(tmp_path / "out/test.xml").getroot()
    assert (root.tag, [element.attrib for element in root]) == ("videos", [{"name": "d.mp4", "class": "Negative"}])

    scores = score_run(
        0, experiment, [FoldResult(["Serve Forehand Loop"], [], 0, 1, 0, 0)], {"decoding": 0, "poses": 0, "flow": 0}
    )
    assert (scores.accuracy, scores.coarse) == (0, {"hand": 0, "type": 1, "hand and type": 0})
    (task / "train/negative").rename(task / "train/Serve Forehand Lop")
    with pytest.raises(PoseclockError, match=r"Lop: unknown label.*Serve Forehand Loop"):
        mediaeval.read_task(task)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<video><action begin="1"', "malformed XML"),
        ("", "malformed XML"),
        ("<html/>", "the root element must be <video>, got <html>"),
        (format_xml([(1, 9, "Offensive Forehand Smash")]), "action 1: unknown label 'Offensive Forehand Smash'"),
        (
            format_xml([ACTIONS[0], (280, 292, MOVES["forehand"])]),
            "action 2: frame 292 is past the end of 0.mp4, which has 291",
        ),
        (format_xml([(9, 9, MOVES["forehand"])]), "action 1: end must be greater than begin, got begin=9 and end=9"),
        (format_xml([("1.5", 9, MOVES["forehand"])]), "action 1: begin and end must be non-negative integer"),
        (format_xml([(1, 9, "Unknown")]), "action 1: the class is missing"),
    ],
)
def test_xml_error_names_the_file(task_data, text, message):
    (task_data / "classificationTask/train/0.xml").write_text(text)
    with pytest.raises(PoseclockError, match=f"0.xml: {message}"):
        mediaeval.read_task(mediaeval.find_task_directory(task_data))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_xml_with_windows_encodings_is_read(task_data, encoding):
    task = mediaeval.find_task_directory(task_data)
    expected = mediaeval.read_task(task)
    text = format_xml([(a, f" {b} ", move.upper()) for a, b, move in ACTIONS[::2]]).replace("/>", "/>\r\n")
    (task / "train/0.xml").write_text(text, encoding)
    assert mediaeval.read_task(task) == expected


def test_folds_keep_a_scene_in_one_split(tmp_path):
    for number in range(8):
        (tmp_path / f"{number}.mp4").symlink_to(RALLY)
    (tmp_path / "index.csv").write_text(
        "file,label,scene\n" + "".join(f"{n}.mp4,{'ab'[n % 2]},s{n // 2}\n" for n in range(8))
    )
    folds = create_cross_validation(tmp_path / "index.csv", 4).folds
    assert sorted([int(action.video.stem) // 2 for action in test] for _, test in folds) == [[n, n] for n in range(4)]


def test_pose_series_is_relative_smoothed_and_padded():
    xy_px = np.tile(np.arange(5.0)[:, None, None] * (10, -5), (1, 17, 1)) + np.arange(17)[:, None]
    series = signals.compute_pose_series(xy_px, 8)
    expected = np.array([1, 3, 6, 9, 11, 0, 0, 0]) / 11  # averaged in threes, with the ends repeated
    assert series == pytest.approx(np.tile(np.outer(expected, (1, -0.5)), 17))
    xy_px[0] = np.nan
    assert signals.compute_pose_series(xy_px, 5)[2, 1] / signals.compute_pose_series(xy_px, 5)[2, 0] == pytest.approx(
        100 / 140
    )
    assert not signals.compute_pose_series(xy_px[:1], 3).any()


def render_moving_square():
    rng = np.random.default_rng(0)
    background, square = (
        cv2.GaussianBlur(rng.integers(0, 100, (*size, 3), np.uint8), (5, 5), 1) for size in ((180, 320), (40, 40))
    )
    frames = [background.copy() for _ in range(40)]
    for step, frame in enumerate(frames):
        frame[100:140, 20 + 4 * step : 60 + 4 * step] = square + 150
    return frames


def test_flow_is_masked_to_the_foreground_and_crops_follow_it():
    frames, frame_indices = render_moving_square(), [10, 20, 30]
    flows = signals.compute_masked_flows(frames, frame_indices, "dis")
    assert np.median(flows[1, 105:135, 105:135], axis=(0, 1)) == pytest.approx((4, 0), abs=0.5)
    assert not flows[:, :90].any()
    centres = signals.compute_flow_centres(flows)
    assert centres == pytest.approx(np.array([(40 + 4 * step, 120) for step in frame_indices]), abs=10)
    assert 0.7 < abs(signals.normalize_flows(flows)[..., 0]).max() <= 1
    crops = signals.crop_images([frames[20]] * 2, np.array([(120, 120), (-50, 0)]), 120)
    assert (crops == [frames[20][60:180, 60:180], frames[20][:120, :120]]).all()


def test_deepflow_runs_only_with_opencv_contrib(stock_python, tmp_path):
    np.save(tmp_path / "frames.npy", render_moving_square())
    script = """import numpy as np
from poseclock_train.stroke_paper.signals import compute_masked_flows
print(np.median(compute_masked_flows(np.load("frames.npy"), [20], "deepflow")[0, 105:135, 105:135, 0]))"""
    result = subprocess.run([stock_python, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert float(result.stdout) == pytest.approx(4, abs=0.3), result.stderr
    assert "needs opencv-contrib" in run("paper-strokes", tmp_path, "--flow", "deepflow").stderr


def test_the_published_size_has_its_221_million_weights():
    import keras

    with keras.StatelessScope():
        assert round(network.build_model(SIZES["published"], RUNS[0], 20, "deepflow").count_params() / 1e6) == 221
