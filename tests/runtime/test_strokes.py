"""The shipped table-tennis model, on rendered play and on the renderer's own landmarks."""

import csv
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poseclock import Engine, Pose, PoseclockError, Segment, Settings, Stream, analyze_file
from poseclock.analysis import get_finished_segments
from poseclock.metrics.tally import MAX_STROKE_INTERVAL_S, Tally
from poseclock.pose.joints import MIRRORED
from poseclock_train.simulation.rallies import generate_non_stroke_motion, generate_rally
from poseclock_train.simulation.table_tennis import create_table_scene
from support import RALLY, RALLY_STROKES, assert_strokes, get_true_pose, run, run_ffmpeg

PLAY = generate_rally(["forehand"] * 3 + ["backhand"] * 3 + ["forehand"], np.random.default_rng(7))


@pytest.fixture(scope="module")
def counter():
    return Engine(Settings("table-tennis"))


def count_strokes(engine, play, fps=30, change=lambda landmarks: landmarks):
    scene, stream = create_table_scene(play), Stream(engine)
    times_s = np.arange(0, play.duration_s, 1 / fps)
    events = [
        event
        for time_s in times_s
        for event in stream.push(Pose(time_s, change(get_true_pose(scene, time_s).landmarks)))
    ]
    return get_finished_segments(events + stream.close())


def test_it_is_small(counter):
    assert (counter.bundle.classifier_name, counter.bundle.label_ids) == (
        "int8.tflite",
        ["none", "backhand", "forehand"],
    )
    assert len(counter.bundle.classifier) < 100_000


@pytest.mark.parametrize("fps", [10, 15, 24, 120])
def test_strokes_in_a_row_are_each_counted_at_any_frame_rate(counter, fps):
    assert_strokes(count_strokes(counter, PLAY, fps), PLAY.strokes)


def test_a_left_hander_needs_no_setting(counter):
    mirrored = count_strokes(
        counter, PLAY, change=lambda landmarks: landmarks[MIRRORED] * (-3, 3, 3, 1) + (4000, 50, 0, 0)
    )
    assert_strokes(mirrored, count_strokes(counter, PLAY), 0.04)


def test_waiting_walking_and_picking_up_a_ball_are_no_strokes(counter):
    rng = np.random.default_rng(3)
    plays = [generate_non_stroke_motion(rng, 5) for _ in range(30)]
    assert sum(len(count_strokes(counter, play, 15)) for play in plays) < sum(play.duration_s for play in plays) / 60


def test_two_players_from_the_side_as_json_report_and_video(page, tmp_path):
    outputs = ("--report", tmp_path / "out.html", "--video", tmp_path / "out.mp4")
    result = json.loads(run("analyze", RALLY, "--model", "table-tennis", "--json", *outputs).stdout)
    assert_strokes([Segment(row["label"], row["start"], row["end"]) for row in result["segments"]], RALLY_STROKES)
    strokes = result["strokes"]
    assert (strokes["total"], strokes["counts"]) == (12, Counter(stroke.label for stroke in RALLY_STROKES))
    assert [(event["total"], round(event["per_minute"] * 1.3 / 60, 1)) for event in strokes["tracks"]] == [(6, 1.0)] * 2
    assert (tmp_path / "out.mp4").stat().st_size > 10_000
    page.goto((tmp_path / "out.html").as_uri())
    assert page.inner_text(".tally >> nth=0").split()[:4] == ["12", "strokes:", "6", "backhand,"]
    assert page.locator('.lane[aria-label="Track 1"] span').all_inner_texts() == [*"BBFFBF"]


@pytest.mark.parametrize(("zone", "first"), [((0, 0, 0.5, 1), 0), ((0.5, 0, 1, 1), 1)])
def test_a_zone_picks_the_player(counter, zone, first):
    assert_strokes(analyze_file(RALLY, counter.with_settings(zone=zone)).segments, RALLY_STROKES[first::2])


@pytest.mark.parametrize("index", [2, 4])
def test_a_clip_of_one_stroke_and_under_a_second(counter, tmp_path, index):
    stroke = RALLY_STROKES[index]
    run_ffmpeg("-ss", stroke.start - 0.3, "-i", RALLY, "-t", 0.75, tmp_path / "one.mp4")
    (found,) = analyze_file(tmp_path / "one.mp4", counter.with_settings(zone=(0, 0, 0.5, 1))).segments
    assert (found.label, 0 <= found.start < found.end <= 0.8) == (stroke.label, True)


def test_legs_outside_the_image_do_not_matter(counter, tmp_path):
    run_ffmpeg("-i", RALLY, "-vf", "crop=iw/2:ih*0.68:0:0", "-t", 3, tmp_path / "top.mp4")
    analysis = analyze_file(tmp_path / "top.mp4", counter)
    assert ([stroke.label for stroke in analysis.segments], analysis.warnings) == (["forehand"] * 2, [])


def test_live_counts_and_evaluate_scores(tmp_path):
    run_ffmpeg("-i", RALLY, "-t", 3, tmp_path / "short.mp4")
    done = run("live", tmp_path / "short.mp4", "--model", "table-tennis", "--zone", "0,0,0.5,1")
    assert (done.stdout.count("Forehand"), "2 strokes: 2 forehand" in done.stderr) == (2, True)

    rows = [["short.mp4", "forehand", 0.5, 0.9], ["short.mp4", "backhand", 2, 2.3], ["short.mp4", "backhand", 2.7, 3]]
    with (tmp_path / "labels.csv").open("w") as file:
        csv.writer(file).writerows([["video", "label", "start", "end"], *rows])
    options = ("--model", "table-tennis", "--zone", "0,0,0.5,1", "--report", tmp_path / "scores.html")
    scores = json.loads(run("evaluate", tmp_path, "--json", *options).stdout)
    assert (scores["labelled_strokes"], scores["counted_strokes"], scores["missed"]) == (3, 2, 1)
    assert scores["confusion"] == [[0, 0, 0], [1, 0, 1], [0, 0, 1]]
    assert "33.3% of 3 labels" in (tmp_path / "scores.html").read_text()


def test_a_photo_and_the_other_segmenters_are_refused(counter, tmp_path):
    run_ffmpeg("-i", RALLY, "-frames:v", 1, tmp_path / "still.png")
    with pytest.raises(PoseclockError, match="is a photo"):
        analyze_file(tmp_path / "still.png", counter)
    with pytest.raises(PoseclockError, match="segmenter must be viterbi"):
        analyze_file(RALLY, counter, segmenter="heuristic")


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(1, 50)), max_size=30))
def test_the_tempo_is_of_each_players_waits_within_rallies(steps):
    times_s = np.cumsum([gap / 8 for _, gap in steps])
    strokes = [
        Segment("forehand", event, event + 0.25, track=track) for (track, _), event in zip(steps, times_s, strict=True)
    ]
    waits_s = [
        wait for track in range(3) for wait in np.diff([event.start for event in strokes if event.track == track])
    ]
    waits_s = [wait for wait in waits_s if wait <= MAX_STROKE_INTERVAL_S]
    assert Tally(strokes).per_minute == (pytest.approx(60 / np.mean(waits_s)) if waits_s else None)
