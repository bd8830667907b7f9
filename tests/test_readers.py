"""The file readers, with realistic input and with fuzzed input."""

import copy
import io
import json
import math
import os
import re
import zipfile
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poseclock import PoseclockError
from poseclock.formats.bundle import MANIFEST, Label, create_zip, load_bundle
from poseclock.formats.labels import Vocabulary, read_labelled_directory, read_labels
from poseclock.formats.openpose import read_openpose
from poseclock.pose.openpose import BODY_25B
from poseclock_devices.bench.result import Result, read_result
from poseclock_devices.station.config import read_config
from poseclock_train.data.pose_files import read_recording
from poseclock_train.simulation.skills import load_skills, read_skill
from poseclock_train.stroke_paper import mediaeval
from support import RALLY, ROOT, run

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

RELEASED = ROOT / "tests/released"
VOCABULARY = Vocabulary([Label("none", "None"), Label("planche", "Planché", ("pl",), ("full", "tuck"))])
NOTES_HEADER = "video,label,start,end,notes\n"
LABELS = 'video,label,start,end,variant,athlete\na.mp4,pl,1.5,1:03,tuck,"A, B"\na.mp4,none,70,0:01:20,,\nb.mp4,pl,,\n'
COLUMNS = ",".join(f"{joint}{axis}" for joint in BODY_25B for axis in "XYC") + ",video_name,video_frame,skill_id"
TABLE = COLUMNS + "".join(f"\n{'0.5,' * 75}a,{frame},pl" for frame in range(2))
FRAME = {"version": 1.3, "people": [{"pose_keypoints_2d": [10.5, 20, 0.5] * 25}]}
SKILL = 'name = "A"\nweight = 2\nentries = []\n[pose]\npitch = [76, 106]\nleft.hip = 5\n[variants.tuck]\nknee = 90\n'
CONFIG = (RELEASED / "station-1.toml").read_text()
XML = '<?xml version="1.0"?>\n<video>\n<action begin="10" end="90" move="Serve Forehand Loop"/>\n</video>'


@pytest.fixture(scope="module")
def fuzz_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("readers")


def write_file(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def expect_error(cause):
    return pytest.raises(PoseclockError, match=re.escape(cause))


def read_label_rows(path):
    return [row for labelled in read_labels(path, VOCABULARY) for row in labelled.rows]


def load_config(path):
    return read_config(path, {})


def read_actions(path):
    return list(mediaeval._read_xml(path, RALLY))


@cache
def read_members(name):
    with zipfile.ZipFile(RELEASED / name) as archive:
        return {
            member: archive.read(member)
            for member in archive.namelist()
            if not member.startswith(("source/", "vectors"))
        }


def build_bundle(new_manifest):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in (read_members("bundle-3.poseclock") | {MANIFEST: json.dumps(new_manifest)}).items():
            archive.writestr(name, content)
    return buffer.getvalue()


def read_manifest():
    released = json.loads(read_members("bundle-3.poseclock")[MANIFEST])
    return released | {"provenance": {"trained_on": released["provenance"]["trained_on"][:1]}, "measured": {}}


def serialize_array(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NOTES_HEADER + 'a.mp4,pl,1,2,"good\na.mp4,pl,3,4\n', 'row 2: a quote (") is not closed'),
        (NOTES_HEADER + 'a.mp4,pl,1,2,good\na.mp4,pl,3,4,"\na.mp4,pl,5,6,"\n', 'row 3: a quote (") is not closed'),
        ("file,label,from,to\na.mp4,pl,1,2\n", "has no start column"),
        ("file,label,start_frame,end_frame\na.mp4,pl,1,2\n", "has no start column"),
        ("photo,label,variant,Variant\na.jpg,pl,tuck,full\n", "has two variant columns"),
        (NOTES_HEADER + "a.mp4,pl,1,1:75:00\n", "'1:75:00' is not a time"),
        (NOTES_HEADER + f"a.mp4,pl,1,{'9' * 400}:00\n", "is not a time"),
    ],
    ids=range(7),
)
def test_a_label_file_that_would_be_misread_is_rejected(tmp_path, text, cause):
    with expect_error(cause):
        read_label_rows(write_file(tmp_path / "labels.csv", text))


def test_a_note_may_have_lines_and_commas(tmp_path):
    text = NOTES_HEADER + 'a.mp4,pl,1,2,"good,\nbut low, and short"\na.mp4,pl,3,4,5" blocks'
    assert [(row.line, row.start_s) for row in read_label_rows(write_file(tmp_path / "labels.csv", text))] == [
        (2, 1),
        (3, 3),
    ]


def test_unicode_variants_and_null_markers_are_normalized(tmp_path):
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "tuck")
    text = f"photo,label,variant,from\na.jpg,Planche\u0301,{wide},web\nb.jpg,Planch\u00e9,NA\nc.jpg,pl,n/a\n"
    actual = [(row.label, row.variant) for row in read_label_rows(write_file(tmp_path / "labels.csv", text))]
    assert actual == [("planche", "tuck"), ("planche", None), ("planche", None)]


def test_directory_lookup_ignores_case(tmp_path):
    (tmp_path / "Week 1").mkdir()
    write_file(tmp_path / "Labels.CSV", NOTES_HEADER + "week 1\\A.MP4,pl,1,2\n")
    clip = write_file(tmp_path / "Week 1/a.mp4", "")
    assert read_labelled_directory(tmp_path, VOCABULARY)[0].path.samefile(clip)


def test_minutes_converted_to_hours_get_a_hint(tmp_path):
    (labelled,) = read_labels(
        write_file(tmp_path / "labels.csv", NOTES_HEADER + "a.mp4,pl,01:03:00,01:08:00\n"), VOCABULARY
    )
    with expect_error("takes 1:03 for hours and minutes"):
        labelled.to_segments(70, 69.9)


def test_tab_separated_table_is_read(tmp_path):
    (video,) = read_openpose(write_file(tmp_path / "table.txt", TABLE.replace(",", "\t")))
    assert (video.frames.tolist(), video.labels) == ([0, 1], ("pl", "pl"))


def test_table_with_two_label_columns_is_rejected(tmp_path):
    with expect_error("two skill_id columns"):
        read_openpose(write_file(tmp_path / "table.csv", TABLE.replace("skill_id", "skill_id,label")))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"people": [],}', "line 1 column 15"),
        ('{"people": {}}', "it has no list of people"),
        (json.dumps(FRAME).replace("10.5", "null"), "person 1 has nan"),
        (json.dumps(FRAME).replace("10.5", "1e300"), "person 1 has 1e+300"),
    ],
    ids=range(4),
)
def test_invalid_frame_error_names_the_cause(tmp_path, text, cause):
    with expect_error(cause):
        read_openpose(write_file(tmp_path / "a_keypoints.json", text))


def test_date_in_a_file_name_is_not_a_frame_number(tmp_path):
    (photo,) = read_openpose(write_file(tmp_path / "PXL_20240101_093000123_keypoints.json", json.dumps(FRAME)))
    assert photo.points[0, 0].tolist() == [10.5, 20, 0.5]


def test_duplicate_frame_files_are_rejected(tmp_path):
    for number in ("1", "001"):
        write_file(tmp_path / f"a_{number}_keypoints.json", json.dumps(FRAME))
    with expect_error("another file is also frame 1 of a"):
        read_openpose(tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("weight = 2", "weight =\u00a02", "no-break or invisible space"),
        ("weight = 2", "weight = 1,5", "a decimal point"),
        ("76", "\u221276", "minus sign"),
        ("76", "9" * 400, "pose.pitch: must be a number"),
        ("variants.tuck", 'variants."?"', "needs a letter or a digit"),
    ],
    ids=range(5),
)
def test_invalid_description_error_names_the_cause(tmp_path, old, new, cause):
    with expect_error(cause):
        read_skill(write_file(tmp_path / "a.toml", SKILL.replace(old, new)))


def test_a_name_left_empty_comes_from_the_label(tmp_path):
    assert read_skill(write_file(tmp_path / "dragon_flag.toml", SKILL.replace('"A"', '""'))).name == "Dragon flag"


def test_appledouble_files_are_ignored(tmp_path):
    write_file(tmp_path / "a.toml", SKILL)
    write_file(tmp_path / "._a.toml", b"\0\5\x16\7\xff")
    assert list(load_skills([tmp_path])) == ["a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[cameras]]\nsource = "clips\\new.mp4"', "cameras[1].source: has a control character"),
        ('data = "a\\u0000"', "data: has a control character"),
        ('data = "~no such user/holds"', "data: no user has the name"),
        ('data = "~\\u0000"', "data: has a control character"),
        ('[mqtt]\nhost = "broker.local:1883"', "mqtt.host: a name or an address, with no mqtt:// and no port"),
        ('format = "2"', "format: Input should be less"),
    ],
    ids=range(6),
)
def test_invalid_config_error_names_the_cause(tmp_path, text, cause):
    with expect_error(cause):
        load_config(write_file(tmp_path / "station.toml", text))


@pytest.mark.parametrize(("value", "expected"), [('"false"', False), ("false", False), ("true", "homeassistant")])
def test_discovery_accepts_a_boolean(tmp_path, value, expected):
    assert load_config(write_file(tmp_path / "station.toml", f"{CONFIG}discovery = {value}")).mqtt.discovery == expected


@pytest.mark.parametrize(("old", "new"), [('"rtsp', '" rtsp'), ("picamera", "Pi Camera"), ("picamera", "picamera.")])
def test_source_spelling_is_normalized(tmp_path, old, new):
    assert load_config(write_file(tmp_path / "station.toml", CONFIG.replace(old, new))) == load_config(
        RELEASED / "station-1.toml"
    )


@pytest.mark.skipif(not os.path.isdir("/dev/fd"), reason="needs /dev/fd")
def test_config_is_read_from_a_pipe():
    source, sink = os.pipe()
    os.write(sink, b"port = 81")
    os.close(sink)
    with os.fdopen(source):
        assert load_config(Path(f"/dev/fd/{source}")).port == 81


def test_xml_with_a_namespace_and_a_doctype(tmp_path):
    text = XML.replace("<video>", '<!DOCTYPE video SYSTEM "video.dtd"><video xmlns="urn:strokes">')
    assert [(action.begin, action.end) for action in read_actions(write_file(tmp_path / "a.xml", text))] == [(10, 90)]


def test_a_stroke_under_another_tag_is_not_dropped(tmp_path):
    with expect_error("a stroke is an <action>, and not <acton>"):
        read_actions(write_file(tmp_path / "a.xml", XML.replace("action", "acton")))


NONE_ROW = {"id": "none", "name": "None"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": math.nan}, "format must be a number between 1e-06 and 1e+06, got nan"),
        ({"labels": [NONE_ROW, {"id": "a", "name": "A", "variants": "tuck"}]}, "variants must be a list, got 'tuck'"),
        ({"labels": [NONE_ROW, {"id": "a", "name": None}]}, "name must be a string, got None"),
        ({"labels": [NONE_ROW, NONE_ROW]}, "label ids must be unique"),
        ({"labels": [{"id": "none"}]}, "it lacks 'name'"),
        ({"input": {"poses": 6.5, "min_gap_s": 1, "delay_s": 1}}, "poses must be an integer, got 6.5"),
        ({"provenance": {"trained_on": ["a.mp4"]}}, "trained_on must be a list of files"),
    ],
    ids=range(7),
)
def test_invalid_manifest_error_names_the_cause(tmp_path, change, cause):
    with expect_error(cause):
        load_bundle(write_file(tmp_path / "a.poseclock", build_bundle(read_manifest() | change)))


def test_overlong_model_name_is_rejected():
    with expect_error("neither a bundle file nor a built-in model"):
        load_bundle("a" * 5000)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("landmarks", serialize_array(np.zeros((2, 17, 3), np.float32)), "landmarks is float32 of shape (2, 17, 3)"),
        ("usable", serialize_array(np.ones(2, np.int64)), "usable is int64"),
        ("times_s", serialize_array(np.zeros(3)), "times_s is float64 of shape (3,)"),
        ("frame_times_s", serialize_array(np.zeros(0)), "its times are missing"),
        ("tracks", b"text", "damaged"),
        ("tracks", serialize_array(np.zeros(2, int)).replace(b"}", b"("), "damaged"),
        ("format", serialize_array(2), "needs a newer poseclock"),
    ],
    ids=range(7),
)
def test_invalid_pose_file_error_names_the_cause(tmp_path, name, content, cause):
    with expect_error(cause):
        read_recording(
            write_file(tmp_path / "a.npz", create_zip(read_members("poses-1.npz") | {f"{name}.npy": content}))
        )


PIECES = st.sampled_from(
    [
        *"\"'\\,;:.=#~-/<>&[]{}()\t\r\n\0 \u00a0\u00b2\u0663\ufeff",
        *("", "0", "-1", "1e999", "nan", "inf", "true", "[]", "{}", '""', "9" * 400, "9" * 5000, "a" * 300, "\\u0000"),
        *("1979-05-27", "\\ud800", "&#0;", "<!--", ' encoding="utf-7"', ' encoding="hex"', "<a>", "../", "[[a]]"),
    ]
).map(str.encode) | st.binary(max_size=3)
VALUES = st.recursive(
    st.sampled_from([None, True, 0, -1, 10**400, 1e-300, 1e300, "", "none", "\ud800"])
    | st.integers(-2, 40)
    | st.floats()
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "sha256", ""]), inner),
    max_leaves=4,
)


@st.composite
def fuzz_text(draw, sample):
    """Replace up to three tokens of `sample`, or insert text before them."""
    words = re.findall(rb"(?s)[\w.]+|.", sample.encode() if isinstance(sample, str) else sample)
    for position, piece, keeps_word in draw(
        st.lists(st.tuples(st.sampled_from(range(len(words))), PIECES, st.booleans()), min_size=1, max_size=3)
    ):
        words[position] = piece + words[position] * keeps_word
    return b"".join(words)


def list_key_paths(value):
    keys = value if isinstance(value, dict) else range(min(len(value), 3)) if isinstance(value, list) else ()
    return [position for key in keys for position in [(key,), *((key, *inner) for inner in list_key_paths(value[key]))]]


@st.composite
def fuzz_value(draw, sample):
    """Replace or remove one value of `sample`, at any depth."""
    *outer, key = draw(st.sampled_from(list_key_paths(sample)))
    parent = reduce(getitem, outer, changed := copy.deepcopy(sample))
    parent[key] = draw(VALUES)
    if draw(st.integers(0, 5)) == 5:
        del parent[key]
    return changed


@st.composite
def fuzz_bytes(draw, content):
    """Change up to three bytes near the ends of `content`, where a zip's headers are."""
    changed = bytearray(content)
    for position, value in draw(
        st.lists(st.tuples(st.integers(-600, 200), st.integers(0, 255)), min_size=1, max_size=3)
    ):
        changed[position] = value
    return bytes(changed)


def try_read(read, path, content):
    """Return the result of `read`, or None if it raises an error that names the file and a cause."""
    try:
        return read(write_file(path, content))
    except PoseclockError as error:
        assert re.match(rf"{re.escape(str(path))}: \S", str(error))
        return None


@given(fuzz_text(LABELS))
def test_fuzzed_label_file(fuzz_directory, content):
    for row in try_read(read_label_rows, fuzz_directory / "labels.csv", content) or ():
        assert row.label in ("none", "planche")
        assert 0 <= row.start_s < row.end_s


@given(fuzz_text(TABLE))
def test_fuzzed_table(fuzz_directory, content):
    for video in try_read(read_openpose, fuzz_directory / "table.csv", content) or ():
        assert video.points.shape == (len({*video.frames}), 25, 3)
        assert abs(video.points).max() < 2


@given(fuzz_text(json.dumps(FRAME)) | fuzz_value(FRAME).map(json.dumps))
def test_fuzzed_frame(fuzz_directory, content):
    for video in try_read(read_openpose, fuzz_directory / "a_keypoints.json", content) or ():
        assert video.points.shape == (1, 25, 3)
        assert np.isfinite(video.points).all()


@given(fuzz_text(SKILL))
def test_fuzzed_description(fuzz_directory, content):
    for skill in (try_read(lambda path: load_skills([path]), fuzz_directory / "a.toml", content) or {}).values():
        assert skill.weight > 0
        assert all((shape.low <= shape.high).all() and shape.variant for shape in skill.shapes.values())


@given(fuzz_text(CONFIG))
def test_fuzzed_config(fuzz_directory, content):
    if actual := try_read(load_config, fuzz_directory / "station.toml", content):
        assert 0 <= actual.port <= 65535
        assert "\0" not in str(actual.data)


@given(fuzz_text(XML))
def test_fuzzed_xml(fuzz_directory, content):
    for action in try_read(read_actions, fuzz_directory / "a.xml", content) or ():
        assert (action.label, 0 <= action.begin < action.end <= 291) == ("Serve Forehand Loop", True)


@given(fuzz_value(json.loads((RELEASED / "bench-1.json").read_text())).map(json.dumps))
def test_fuzzed_bench_result(fuzz_directory, content):
    if result := try_read(read_result, fuzz_directory / "a.json", content):
        assert Result.from_json(result.to_json(), "again").to_json() == result.to_json()


@given(fuzz_value(read_manifest()).map(build_bundle) | fuzz_bytes(build_bundle(read_manifest())))
def test_fuzzed_bundle(fuzz_directory, content):
    if bundle := try_read(load_bundle, fuzz_directory / "a.poseclock", content):
        assert bundle.classifier in read_members("bundle-3.poseclock").values()
        assert (bundle.label_ids[0], bundle.pose_count > 0, bundle.look_s > 0) == ("none", True, True)


@st.composite
def fuzz_pose_file(draw):
    name, content = draw(st.sampled_from(sorted(read_members("poses-1.npz").items())))
    return create_zip(
        read_members("poses-1.npz") | {name: draw(fuzz_text(content[:128].rstrip())).ljust(128) + content[128:]}
    )


@given(fuzz_pose_file() | fuzz_bytes((RELEASED / "poses-1.npz").read_bytes()))
def test_fuzzed_pose_file(fuzz_directory, content):
    if recording := try_read(read_recording, fuzz_directory / "a.npz", content):
        assert recording.landmarks[recording.usable].shape[1:] == (33, 4)
        assert (
            recording.tracks.shape == recording.times_s.shape == recording.usable.shape == recording.landmarks.shape[:1]
        )


@pytest.mark.parametrize("word", ["True", "FALSE", "yes", "off # for now"])
def test_invalid_boolean_gets_a_hint(tmp_path, word):
    (tmp_path / "station.toml").write_text(f"[[cameras]]\nsource = 0\nloop = {word}\n")
    with pytest.raises(PoseclockError, match="true or false, in lower case"):
        read_config(tmp_path / "station.toml", {})


@pytest.mark.parametrize(("source", "is_named"), [("nope.mp4", True), ("rtsp:/me:secret@camera/live.mp4", False)])
def test_a_missing_video_is_named_and_a_mistyped_address_is_not(tmp_path, source, is_named):
    result = run("serve", "--source", source, "--data", tmp_path, "--port", 0)
    assert (result.returncode, source in result.stderr, "secret" in result.stderr) == (1, is_named, False)
