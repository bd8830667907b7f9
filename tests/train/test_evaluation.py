import itertools
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import precision_recall_fscore_support

from poseclock import Segment
from poseclock_train.evaluation.metrics import compute_sf1, find_spans, match_spans
from poseclock_train.evaluation.scores import Clip, score_holds
from poseclock_train.evaluation.stroke_scores import score_strokes
from support import run


def create_clip(truth, predicted):
    return Clip("clip", np.arange(100) / 10, 10, truth, predicted)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 1)), min_size=1, max_size=10))
def test_matching_equals_brute_force(frames):
    true, predicted = (find_spans(np.array(column), 1) for column in zip(*frames, strict=True))
    fewer, more = sorted(([set(range(*span)) for span in side] for side in (true, predicted)), key=len)
    pairings = (zip(fewer, order, strict=True) for order in itertools.permutations(more, len(fewer)))
    best = max(sum(len(a & b) / len(a | b) for a, b in pairs) for pairs in pairings)
    assert match_spans(true, predicted)[2].sum() == pytest.approx(best)


@pytest.mark.parametrize("seed", range(20))
def test_matching_equals_scipys_assignment(seed):
    rng = np.random.default_rng(seed)
    true, predicted = (
        np.sort(rng.choice(10**6, 2 * rng.integers(1, 60), replace=False)).reshape(-1, 2) for _ in range(2)
    )
    ious = np.array([[max(min(b, d) - max(a, c), 0) / (max(b, d) - min(a, c)) for c, d in predicted] for a, b in true])
    pairs = zip(*linear_sum_assignment(ious, maximize=True), strict=True)
    expected = [(row, column, ious[row, column]) for row, column in pairs if ious[row, column]]
    assert list(zip(*match_spans(true, predicted), strict=True)) == expected


def test_evaluation_and_rendering_import_without_scipy():
    modules = ("evaluation.report", "evaluation.stroke_scores", "evaluation.tables", "simulation.preview", "demo_clip")
    script = "import sys; sys.modules['scipy'] = None; import " + ", ".join(
        f"poseclock_train.{name}" for name in modules
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_hold_score_keys_are_stable():
    scores = score_holds([create_clip([Segment("planche", 2, 7)], [])]).to_dict()
    expected_keys = """frames frame_accuracy masf1 right_skill median_hold_time_error_s false_holds
        clips_with_false_holds counted_as_none thresholds labels clips confusion_labels confusion by_edge_distance
        variants right_variants"""
    assert list(scores) == expected_keys.split()
    assert list(scores["labels"]["planche"]) == ["segments", "asf1", "sf1", "frames", "precision", "recall", "f1"]
    assert list(scores["clips"][0]) == [
        "name",
        "true_skill",
        "found_skill",
        "hold_time_errors_s",
        "false_holds",
        "frame_accuracy",
    ]
    assert list(scores["by_edge_distance"][0]) == ["from_s", "to_s", "frames", "accuracy"]


def test_stroke_score_keys_are_stable():
    strokes = [Segment("forehand", 2, 3)]
    assert score_strokes([create_clip(strokes, strokes)]).to_dict() == {
        "labels": 1,
        "accuracy": 1,
        "labelled_strokes": 1,
        "counted_strokes": 1,
        "missed": 0,
        "false_strokes": 0,
        "false_per_minute": 0,
        "confusion_labels": ["none", "forehand"],
        "confusion": [[0, 0], [0, 1]],
        "clips": [{"name": "clip", "labelled": 1, "counted": 1, "named_right": 1}],
    }


def test_segments_are_pooled_but_never_joined_across_clips():
    ones, zeros = np.ones(10, int), np.zeros(10, int)
    assert compute_sf1([ones, ones], [ones, zeros], 1) == pytest.approx(np.full(100, 2 / 3))


def test_scores_match_a_worked_example():
    predicted = [Segment("planche", 2, 6), Segment("maltese", 8, 9), Segment("handstand", 0, 1)]
    scores = score_holds([create_clip([Segment("planche", 2, 7)], predicted)])
    assert scores.frame_accuracy == pytest.approx(0.8)
    assert scores.labels["planche"].asf1 == pytest.approx(0.8)  # an IoU of 0.8 passes 80 of the 100 thresholds
    # `none` has 2 true segments and 3 found. One pair has an IoU of 1, and the other of 1/3.
    assert scores.labels["none"].asf1 == pytest.approx(0.34 * 4 / 5 + 0.66 * 2 / 5)
    assert scores.masf1 == pytest.approx((0.8 + 0.536) / 2)
    assert (scores.median_hold_time_error_s, scores.false_hold_count, scores.correct_skill_count) == (
        pytest.approx(1),
        1,
        1,
    )


def test_missed_hold_error_is_its_duration_and_a_labelled_handstand_is_scored():
    scores = score_holds([create_clip([Segment("handstand", 1, 4)], [])])
    assert (scores.labels["handstand"].asf1, scores.clips[0].hold_time_errors_s) == (0, [pytest.approx(-3)])


def test_evaluate_scores_a_directory_and_skips_an_unreadable_file(planche_clip, tmp_path):
    for name in ("right.mp4", "wrong.mp4"):
        shutil.copy(planche_clip, tmp_path / name)
    (tmp_path / "labels.csv").write_text("video,label,start,end\nright.mp4,planche,1.1,3.1\n")
    table = run("evaluate", tmp_path)
    assert ("1 of 1 clips" in table.stdout, table.returncode) == (True, 0)

    (tmp_path / "empty.mp4").touch()
    with (tmp_path / "labels.csv").open("a") as labels:
        labels.write("wrong.mp4,none,,\nempty.mp4,none,,\n")
    result = run("evaluate", "--json", tmp_path)
    scores = json.loads(result.stdout)
    assert (scores["right_skill"], scores["false_holds"], scores["frames"]) == (1, 1, 202)
    assert scores["median_hold_time_error_s"] < 0.4
    assert ("empty.mp4: the file is empty" in result.stderr, result.returncode) == (True, 1)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=100, max_size=100))
def test_frame_scores_match_scikit_learn(frames):
    names, sides = ["none", "maltese", "planche"], np.array(frames).T
    scores = score_holds(
        [
            create_clip(
                *(
                    [Segment(names[label], index / 10, (index + 1) / 10) for index, label in enumerate(side) if label]
                    for side in sides
                )
            )
        ]
    )
    true, predicted = np.array(names)[sides]
    assert scores.confusion == [
        [sum((true == a) & (predicted == b)) for b in scores.confusion_labels] for a in scores.confusion_labels
    ]
    expected = precision_recall_fscore_support(true, predicted, labels=list(scores.labels), zero_division=0)
    assert [
        (label_score.precision, label_score.recall, label_score.f1, label_score.frame_count)
        for label_score in scores.labels.values()
    ] == pytest.approx(np.transpose(expected))


def test_accuracy_by_distance_from_an_edge_and_variants():
    scores = score_holds(
        [create_clip([Segment("planche", 2, 10, variant="tuck")], [Segment("planche", 2.3, 10, variant="full")])]
    )
    bands = [(band.title, band.frame_count, band.accuracy) for band in scores.by_edge_distance]
    assert bands[:4] == [("0-0.1", 2, 0.5), ("0.1-0.2", 2, 0.5), ("0.2-0.4", 4, 0.75), ("0.4-0.8", 8, 1)]
    assert (scores.correct_variant_count, scores.variant_count) == (0, 1)


def test_report_shows_the_worst_clip_first_and_escapes_names(page, planche_clip, tmp_path):
    name = "<img src=x onerror=boom()>$x$.mp4"
    for file_name in ("right.mp4", name):
        shutil.copy(planche_clip, tmp_path / file_name)
    (tmp_path / "labels.csv").write_text(f"video,label,start,end\nright.mp4,planche,1.1,3.1\n{name},maltese,1.1,3.1\n")
    scores = json.loads(run("evaluate", "--json", tmp_path, "--report", tmp_path / "out.html").stdout)
    page.goto((tmp_path / "out.html").as_uri())
    expect(page.locator(".clip h3").first).to_have_text(name)
    expect(page.locator(".clip p").first).to_contain_text("labelled maltese and found planche")
    assert page.locator("#confusion tr", has_text="maltese").last.locator("td").last.inner_text() == str(
        scores["confusion"][1][2]
    )
    expect(page.locator(".plot img")).to_have_count(3)
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
