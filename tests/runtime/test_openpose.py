"""OpenPose's JSON files, and the paper's table."""

import json

import numpy as np
import pytest

from poseclock import SourceError, analyze, sources_in
from poseclock.formats.openpose import is_table, read_openpose
from poseclock.pose.openpose import BODY_25B
from poseclock_train.paper.generated import write_table
from support import PLANCHE, PLANCHE_HOLD, assert_holds, get_openpose_points, get_shared_data_path, run, write_openpose

FRAMES = [get_openpose_points(PLANCHE, step / 20) for step in range(84)]
# From OpenPose's own list of BODY_25's joints. 17 stands in for the neck, and 11 for the middle of the hips.
BODY_25 = [0, 17, 6, 8, 10, 5, 7, 9, 11, 12, 14, 16, 11, 13, 15, 2, 1, 4, 3, 19, 20, 21, 22, 23, 24]


@pytest.mark.parametrize(
    "order", [range(25), BODY_25, BODY_25[:8] + BODY_25[9:19]], ids=["BODY_25B", "BODY_25", "COCO"]
)
def test_each_skeleton_is_identified_and_timed(tmp_path, order):
    onlooker = FRAMES[0] * (0.3, 0.3, 1)
    directory = write_openpose(tmp_path / "json", ([onlooker[order], points[order]] for points in FRAMES))
    assert read_openpose(directory)[0].points[40, :17] == pytest.approx(FRAMES[40][:17], abs=1e-3)
    assert_holds(analyze(directory, openpose_fps=20), [PLANCHE_HOLD], 0.25)


def test_missing_joints_and_empty_frames_do_not_lose_the_hold(tmp_path):
    frames = np.array(FRAMES)
    frames[:, [index for index, name in enumerate(BODY_25B) if name[0] == "R" or name == "Nose"]] = 0
    directory = write_openpose(
        tmp_path / "json", ([] if step in (0, 40, 41, 83) else [frames[step]] for step in range(84))
    )
    assert_holds(analyze(directory, openpose_fps=20), [PLANCHE_HOLD], 0.25)


def test_missing_frame_rate_and_size_raise_errors_that_name_the_option(tmp_path):
    directory = write_openpose(tmp_path / "json", ([points / (640, 480, 1)] for points in FRAMES))
    with pytest.raises(SourceError, match="--openpose-fps"):
        analyze(directory)
    with pytest.raises(SourceError, match="--openpose-size"):
        analyze(directory, openpose_fps=20)
    result = run("analyze", "--json", directory, "--openpose-fps", 20, "--openpose-size", "640x480")
    assert [hold["label"] for hold in json.loads(result.stdout)["segments"]] == ["planche"]


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"people": [{}]}',
        '{"people": [{"pose_keypoints_2d": [1, 2]}]}',
        "[" * 100_000,
        '{"people": [{"pose_keypoints_2d": [1, NaN, 1]}]}',
        '{"people": [{"pose_keypoints_2d": [1, 2, 1]}]}',
    ],
    ids=range(7),
)
def test_other_json_is_rejected(tmp_path, content):
    (tmp_path / "a_keypoints.json").write_text(content)
    with pytest.raises(SourceError, match=r"OpenPose's JSON|expected BODY_25, BODY_25B or COCO"):
        analyze(tmp_path / "a_keypoints.json")


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    write_table(path := tmp_path_factory.mktemp("table") / "table.csv", 300)
    return path


def test_each_video_of_a_table_is_analysed(table):
    lines = [json.loads(line) for line in run("analyze", "--json", table).stdout.splitlines()]
    actual = [(line["source"].partition("#")[2], line["segments"][0]["label"]) for line in lines]
    assert actual == [("bl1", "back_lever"), ("fl1", "front_lever")]
    assert analyze(sources_in(table)[1])[0].label == "front_lever"


def test_the_csv_of_several_videos_is_their_label_file(tmp_path):
    for video in ("one", "two"):
        write_openpose(tmp_path / "json", ([points] for points in FRAMES), video)
    (tmp_path / "labels.csv").write_text(run("analyze", "--csv", "json", "--openpose-fps", 20, cwd=tmp_path).stdout)
    scores = json.loads(run("evaluate", "--json", tmp_path, "--openpose-fps", 20).stdout)
    assert ([clip["name"] for clip in scores["clips"]], scores["masf1"]) == (["json#one", "json#two"], 1)


def test_a_table_from_a_spreadsheet_reads_the_same(table, tmp_path):
    header, *rows = table.read_text().splitlines()
    text = "\r\n".join(["Keypoints", header.upper(), "", *reversed(rows), ",,,"]).replace(",", ";").replace(".", ",")
    (tmp_path / "saved.csv").write_text(text, "utf-8-sig")
    for clean, saved in zip(read_openpose(table), reversed(read_openpose(tmp_path / "saved.csv")), strict=True):
        assert (saved.points.tolist(), saved.labels) == (clean.points.tolist(), clean.labels)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows[:3], "x" + rows[3], *rows[4:]], "row 4: 'x.*' is not a number"),
        (lambda rows: [*rows[:3], "50" + rows[3], *rows[4:]], "row 4: .*must be fractions"),
        (lambda rows: [*rows, rows[1]], "row 302: repeats the video and frame of row 2"),
        (lambda rows: [rows[0].replace("video_frame", "n"), *rows[1:]], "needs one video_frame column"),
        (lambda rows: rows[:1], "contains no OpenPose frames"),
    ],
)
def test_invalid_table_error_names_the_cause(table, tmp_path, change, message):
    (tmp_path / "bad.csv").write_text("\n".join(change(table.read_text().splitlines())))
    with pytest.raises(SourceError, match=message):
        read_openpose(tmp_path / "bad.csv")


def test_the_authors_json_and_table_agree():
    (frame,) = read_openpose(get_shared_data_path("paper/flag1_000000000063_keypoints.json"))
    video = read_openpose(get_shared_data_path("paper/openpose_rows.csv"))[0]
    assert (frame.is_body_25b, frame.video, frame.frames[0]) == (True, "flag1", 63)
    assert frame.points[0] == pytest.approx(video.points[video.frames == 63][0])


def test_a_label_file_that_only_mentions_a_nose_is_not_a_table(tmp_path):
    (tmp_path / "labels.csv").write_text("video,label,note\nnose_x2.mp4,planche,nose x-ray\n")
    assert not is_table(tmp_path / "labels.csv")
