"""The paper's experiments, on a generated table in its format."""

import csv
import json

import numpy as np
import pytest
from playwright.sync_api import expect
from sklearn.model_selection import GroupShuffleSplit

from poseclock import analyze, sources_in
from poseclock_train.paper.generated import write_table
from poseclock_train.paper.table import read_split, select_test_videos
from support import get_shared_data_path, run, write_openpose


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    write_table(path := tmp_path_factory.mktemp("paper") / "table.csv", 6300)
    return path


def test_split_matches_scikit_learn():
    names = [f"video{number}_" for number in range(57)]
    _, test = next(GroupShuffleSplit(1, test_size=0.2, random_state=42).split(names, groups=names))
    assert select_test_videos(names) == {names[index] for index in test}


def test_split_matches_the_published_split():
    with get_shared_data_path("paper/segments.csv").open() as file:
        sides = {row["video"]: row["split"] for row in csv.DictReader(file)}
    assert select_test_videos(list(sides)) == {video for video, split in sides.items() if split == "test"}


def test_optimizer_step_matches_pytorch(table):
    """The expected step follows the formulas in PyTorch's documentation, from a gradient computed in NumPy."""
    from poseclock_train.paper import mlp

    split = read_split(table)[0]
    split = type(split)(split.clips, split.features[::20], split.labels[::20])  # one batch
    initial_weights = mlp.fit_model(split, "SGD", "LeakyReLU", 0, 1, print).get_weights()
    assert sum(weights.size for weights in initial_weights) == 75 * 512 + 2 * 512 * 512 + 512 * 10 + 3 * 512 + 10
    hidden = split.features.astype(float)
    for kernel, bias in zip(initial_weights[:6:2], initial_weights[1:6:2], strict=True):
        hidden = np.maximum(summed := hidden @ kernel + bias, 0.01 * summed)
    odds = np.exp(hidden @ initial_weights[6] + initial_weights[7])
    gradient = (
        hidden.T @ (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[split.labels]) / len(hidden)
        + 1e-4 * initial_weights[6]
    )
    sign, is_significant = np.sign(gradient), abs(gradient) > 1e-4
    for optimizer, step in {"SGD": gradient, "Adam": sign, "Adagrad": sign, "RMSProp": 10 * sign}.items():
        update = (
            initial_weights[6] - mlp.fit_model(split, optimizer, "LeakyReLU", 1, 1, lambda epoch: None).get_weights()[6]
        )
        assert update[is_significant] == pytest.approx(1e-4 * step[is_significant], rel=0.01, abs=5e-9), optimizer


def test_keras_registered_names_are_stable():
    import keras

    from poseclock_train.paper import mlp

    assert keras.saving.get_registered_object("poseclock>leaky_relu") is mlp.ACTIVATIONS["LeakyReLU"]
    assert keras.saving.get_registered_object("poseclock>paper_features") is not None


def test_all_eight_runs_are_compared_and_cached(table, tmp_path, page):
    result = run("paper", table, "--epochs", 1, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    assert len(json.loads((tmp_path / "paper.json").read_text())["runs"]) == result.stderr.count("Training with") == 8
    results = json.loads((tmp_path / "paper.json").read_text())
    assert list(results) == ["format", "notes", "runs", "segmenters"]
    assert list(results["runs"][0]) == ["optimizer", "activation", "training_loss", "accuracy", "f1"]
    assert list(results["segmenters"]) == ["raw", "heuristic", "viterbi"]
    for published in ("68.61%", "(0.110)", "0.91", "(0.114)", "(0.631)", "(0.674)", "not the authors' file"):
        assert published in result.stdout
    second_result = run("paper", table, "--epochs", 1, "-o", tmp_path)
    assert (second_result.stdout, "Training with" in second_result.stderr) == (result.stdout, False)
    page.goto((tmp_path / "paper.html").as_uri())
    expect(page.locator(".plot img")).to_have_count(3)


def test_model_trains_exports_and_runs_on_openpose_output(table, planche_clip, tmp_path):
    assert run("paper", table, "--main-only", "--epochs", 60, "-o", tmp_path).returncode == 0
    scores, model = json.loads((tmp_path / "paper.json").read_text())["segmenters"], tmp_path / "paper.poseclock"
    assert scores["raw"]["frame_accuracy"] > 0.4
    assert scores["viterbi"]["masf1"] > scores["raw"]["masf1"]

    # The bundle in the streaming pipeline reproduces the study's offline scores.
    expected_accuracies = {clip["name"]: clip["frame_accuracy"] for clip in scores["viterbi"]["clips"]}
    clips = json.loads(run("evaluate", table, "--model", model, "--min-hold", 0, "--json").stdout)["clips"]
    assert (
        np.mean(
            [
                abs(clip["frame_accuracy"] - expected_accuracies[clip["name"]])
                for clip in clips
                if clip["name"] in expected_accuracies
            ]
        )
        < 0.02
    )

    video = sources_in(table)[0]
    directory = write_openpose(tmp_path / "json", ([points * (960, 540, 1)] for points in video.points))
    holds = analyze(directory, model=model, openpose_fps=24, openpose_size=(960, 540))
    assert (
        [(hold.label, hold.start) for hold in holds]
        == [(hold.label, hold.start) for hold in analyze(video, model=model)]
        != []
    )
    assert "takes OpenPose's output" in run("analyze", planche_clip, "--model", model).stderr


def test_paper_command_accepts_the_authors_sample_rows(tmp_path):
    result = run("paper", get_shared_data_path("paper/openpose_rows.csv"), "--main-only", "--epochs", 3, "-o", tmp_path)
    assert ("Videos: 1 to train" in result.stdout, result.returncode) == (True, 0), result.stderr
    frame = get_shared_data_path("paper/flag1_000000000063_keypoints.json")
    assert json.loads(run("analyze", "--json", frame, "--model", tmp_path / "paper.poseclock").stdout)["duration"] == 0
