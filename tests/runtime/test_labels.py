import re
from pathlib import Path

import pytest

from poseclock import PoseclockError, Segment
from poseclock.formats.labels import Vocabulary, match_labels, read_labelled_directory, read_labels

HEADER = "video,label,start,end\n"


def parse_labels(engine, directory, content):
    (directory / "labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_labels(directory / "labels.csv", Vocabulary(engine.bundle.labels))


@pytest.mark.parametrize(
    "content",
    [
        HEADER + "a.mp4,front_lever,1.5,63.5\n",
        "\ufeffVideo;Label;Start;End\r\n;;;\r\na.mp4;Front Lever;1,5;63,5\r\n\r\n",
        "video\tlabel\tstart\tend\na.mp4\tFL\t0:01.5\t1:03.5",
        "sep=;\nMy holds, week 3\n\nlabel;notes;end (s);start (s);video\nfront-lever;good, I think;63.5 s;1.5s;a.mp4\n",
        'video, label, start, end,,\n"a.mp4", "fl" ,"1,5",00:01:03.500,,\n# a comment\n' + HEADER,
        HEADER.replace("\n", "\r") + "a.mp4,none,0,1.5\ra.mp4,FRONT_LEVER,1.5,63.5\r",
    ],
)
def test_csv_dialects_are_read(engine, tmp_path, content):
    (labelled,) = parse_labels(engine, tmp_path, content)
    assert (labelled.path, labelled.to_segments(70, 69.9)) == (tmp_path / "a.mp4", [Segment("front_lever", 1.5, 63.5)])


def test_empty_times_mean_the_whole_file(engine, tmp_path):
    for content in (HEADER + "a.mp4,planche,,\n", HEADER + "a.mp4,planche\n", "photo,label\na.jpg,planche\n"):
        assert parse_labels(engine, tmp_path, content)[0].to_segments(3, 2.9) == [Segment("planche", 0, 3)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "\na.mp4,plance,1,2\n", "row 3: unknown label 'plance'; did you mean planche?"),
        (HEADER + "a.mp4,pl,1,3\na.mp4,fl,2,4\n", "row 3: overlaps row 2"),
        (HEADER + "a.mp4,pl,2,1\n", "row 2: the end, 1, is not after"),
        (HEADER + "a.mp4,pl,1,\n", "row 2: give both"),
        (HEADER + "a.mp4,pl,soon,2\n", "row 2: 'soon' is not a time"),
        (HEADER + "a.mp4,pl,1,1:75\n", "row 2: '1:75' is not a time"),
        (HEADER + "a.mp4,pl,1,5,3,5\n", "row 2: more cells than the header"),
        (HEADER + "a.mp4,pl,1,10.2\n", "row 2: 10.2 s is past the end of a.mp4"),
        (HEADER, "no rows"),
        ("video,label,from,to\na.mp4,pl,1,2\n", "no start column"),
        ("a.mp4,pl,1,2\n", "no header row"),
        ((HEADER + "a.mp4,pl,1,2\n").encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_invalid_file_error_names_the_cause(engine, tmp_path, content, message):
    with pytest.raises(PoseclockError, match=re.escape(message)):
        parse_labels(engine, tmp_path, content)[0].to_segments(10, 9.9)


@pytest.mark.parametrize(
    ("row", "message"),
    [("planche,1,2,3,4", "decimal comma"), ("planche,1,2,stradle", "did you mean straddle"), (",1,2", "no label")],
)
def test_typos_near_the_variant_column_are_reported(engine, tmp_path, row, message):
    (tmp_path / "labels.csv").write_text(f"video,label,start,end,variant,athlete\na.mp4,{row}\n")
    with pytest.raises(PoseclockError, match=f"row 2: .*{message}"):
        read_labels(tmp_path / "labels.csv", Vocabulary(engine.bundle.labels))


def test_end_may_exceed_the_duration_by_one_frame(engine, tmp_path):
    assert parse_labels(engine, tmp_path, HEADER + "a.mp4,pl,1,10.1\n")[0].to_segments(10, 9.9) == [
        Segment("planche", 1, 10)
    ]


def test_file_lookup_ignores_case_and_reports_missing_files(engine, tmp_path):
    (tmp_path / "Cafe\u0301.MOV").touch()
    parse_labels(engine, tmp_path, HEADER + "caf\u00e9.mov,pl,1,2\n")
    assert read_labelled_directory(tmp_path, Vocabulary(engine.bundle.labels))[0].path.exists()
    parse_labels(engine, tmp_path, HEADER + "b.mov,pl,1,2\n")
    with pytest.raises(PoseclockError, match="row 2: there is no file"):
        read_labelled_directory(tmp_path, Vocabulary(engine.bundle.labels))


@pytest.mark.parametrize(
    ("label_path", "names", "sources", "expected_indices"),
    [
        ("labels.csv", ["mon/set1.mp4"], ["mon/set1.mp4", "tue/set1.mp4"], [0, None]),
        ("labels.csv", ["mon/set1.mp4", "tue/set1.mp4"], ["tue/set1.mp4", "tue/../mon/set1.mp4"], [1, 0]),
        ("mon/labels.csv", ["set1.mp4"], ["tue/set1.mp4"], [None]),
        ("mon/labels.csv", ["set1.mp4"], ["copy/set1.mp4", "link.mp4"], [0, 0]),
        ("labels.csv", ["deleted/set1.mp4"], ["tue/set1.mp4"], [None]),
        ("downloads/labels.csv", ["set1.mp4"], ["tue/set1.mp4"], [0]),
        ("downloads/labels.csv", ["set1.mp4"], ["mon/set1.mp4", "tue/set1.mp4"], [None, None]),
        ("downloads/labels.csv", ["Mon\\Set1.mp4", "tue/set1.mp4"], ["tue/set1.mp4", "mon/set1.mp4"], [1, 0]),
        ("downloads/labels.csv", ["set1.mp4", "tue/set1.mp4"], ["tue/set1.mp4"], [1]),
        ("labels.csv", ["a\0/b\0.mp4"], ["tue/set1.mp4"], [None]),
    ],
)
def test_rows_match_only_their_own_file(engine, tmp_path, monkeypatch, label_path, names, sources, expected_indices):
    monkeypatch.chdir(tmp_path)
    for directory, content in (("mon", "Monday"), ("tue", "Tuesday"), ("copy", "Monday")):
        Path(directory).mkdir()
        Path(directory, "set1.mp4").write_text(content)
    Path("downloads").mkdir()
    Path("link.mp4").symlink_to("mon/set1.mp4")
    Path(label_path).write_text(HEADER + "".join(f"{name},planche,1,2\n" for name in names))
    labelled = read_labels(Path(label_path), Vocabulary(engine.bundle.labels))
    matches = match_labels(labelled, [*map(Path, sources)])
    assert [match and labelled.index(match) for match in matches] == expected_indices


def test_two_spellings_of_one_path_are_one_file(engine, tmp_path):
    (labelled,) = parse_labels(engine, tmp_path, f"{HEADER}a.mp4,planche,1,2\n../{tmp_path.name}/a.mp4,planche,3,4\n")
    assert [row.start_s for row in labelled.rows] == [1, 3]
