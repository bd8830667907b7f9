"""`analyze` and `demo`, as users call them."""

import csv
import io
import json
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile

import av
import numpy as np
import pytest

from poseclock import PoseclockError, Segment
from poseclock.formats.bundle import ASSETS, load_bundle
from poseclock.formats.labels import Vocabulary, read_labels
from poseclock.outputs.encode import write_video
from poseclock.sources.video import Video
from support import PLANCHE_HOLD, POSECLOCK, assert_holds, run, run_ffmpeg


def parse_segments(line):
    return [Segment(hold["label"], hold["start"], hold["end"]) for hold in json.loads(line)["segments"]]


def test_text_output_lists_the_hold(planche_clip):
    result = run("analyze", planche_clip)
    start, end, held = map(float, re.search(r"Planche, (\S+) s to (\S+) s, held (\S+) s", result.stdout).groups())
    assert_holds([Segment("planche", start, end)], [PLANCHE_HOLD])
    assert (held, result.stderr, result.returncode) == (pytest.approx(end - start, abs=0.011), "", 0)


def test_json_has_a_line_for_each_input_and_continues_after_an_error(planche_clip, planche_holds, tmp_path):
    result = run("analyze", "--json", "absent.mp4", planche_clip, cwd=tmp_path)
    bad, good = result.stdout.splitlines()
    assert json.loads(bad) == {"source": "absent.mp4", "error": "no such file"}
    assert json.loads(good)["duration"] == pytest.approx(101 / 24, abs=0.001)
    assert_holds(parse_segments(good), planche_holds, 0.001)
    assert (result.stderr, result.returncode) == ("poseclock: absent.mp4: no such file\n", 1)


def test_csv_keeps_names_as_text_and_reads_back_as_labels(engine, planche_clip, planche_holds, tmp_path):
    name = '=1+1,"x".mp4'
    shutil.copy(planche_clip, tmp_path / name)
    result = run("analyze", "--csv", name, cwd=tmp_path)
    assert next(csv.DictReader(io.StringIO(result.stdout)))["video"] == f"'{name}"
    (tmp_path / "labels.csv").write_text(result.stdout)
    (labelled,) = read_labels(tmp_path / "labels.csv", Vocabulary(engine.bundle.labels))
    assert labelled.path == tmp_path / name
    assert_holds(labelled.to_segments(4.2, 4.1), planche_holds, 0.001)


@pytest.mark.parametrize("options", ["--segmenter heuristic", "--segmenter raw", "--every-frame --threads 2"])
def test_other_settings_find_the_hold(planche_clip, options):
    assert_holds(parse_segments(run("analyze", "--json", *options.split(), planche_clip).stdout), [PLANCHE_HOLD], 0.3)


@pytest.mark.parametrize("options", ["--min-hold 3", "--zone 0,0,1,0.3"])
def test_settings_can_exclude_the_hold(planche_clip, options):
    assert parse_segments(run("analyze", "--json", *options.split(), planche_clip).stdout) == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--video clip.mp4", "is also an input"),
        ("--video link.mp4", "is also an input"),
        ("--report other.mp4", "must end in .html"),
        ("--report absent/out.html", "no directory"),
        ("--model absent", "neither a bundle"),
        ("--model clip.mp4", "not a bundle"),
        ("--min-hold nan", "0 seconds or more"),
        ("--backend mediapipe", 'pip install ".[mediapipe]"'),
    ],
)
def test_invalid_options_print_one_error_line_and_change_no_file(planche_clip, tmp_path, options, cause):
    shutil.copy(planche_clip, tmp_path / "clip.mp4")
    (tmp_path / "link.mp4").symlink_to("clip.mp4")
    result = run("analyze", "clip.mp4", *options.split(), cwd=tmp_path)
    assert cause in result.stderr
    assert (result.stderr.count("\n"), result.stdout, result.returncode) == (1, "", 1)
    assert (tmp_path / "clip.mp4").read_bytes() == planche_clip.read_bytes()
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 4}, "needs a newer poseclock"),
        ({"sha256": {}}, "damaged"),
        ({"segmenter": {"switch_cost": -1}}, "damaged"),
    ],
)
def test_invalid_bundle_is_rejected(tmp_path, change, cause):
    with zipfile.ZipFile(load_bundle().path) as source, zipfile.ZipFile(tmp_path / "b.poseclock", "w") as target:
        target.writestr("manifest.json", json.dumps(json.loads(source.read("manifest.json")) | change))
        target.writestr("classifier.int8.tflite", source.read("classifier.int8.tflite"))
    with pytest.raises(PoseclockError, match=cause):
        load_bundle(tmp_path / "b.poseclock")


@pytest.mark.parametrize(
    ("name", "audio_codec"), [("in.mov", "aac"), ("in.mov", "pcm_s16le"), ("in.mkv", "mp3 -ar 11025")]
)
def test_the_video_has_the_overlay_the_timestamps_and_the_audio(planche_clip, tmp_path, name, audio_codec):
    run_ffmpeg(
        "-i",
        planche_clip,
        "-f",
        "lavfi",
        "-i",
        "sine=d=4.2",
        "-c:v",
        "copy",
        "-c:a",
        *audio_codec.split(),
        tmp_path / name,
    )
    assert run("analyze", name, "--video", "out.mp4", cwd=tmp_path).returncode == 0
    with Video.from_file(tmp_path / "out.mp4") as video:
        frames = [(frame.time_s, frame.to_rgb().astype(int)) for frame in video]
    assert [time_s for time_s, _ in frames] == pytest.approx(np.arange(101) / 24, abs=0.001)
    green = [rgb[..., 1] - rgb[..., 0] > 80 for _, rgb in frames]
    assert not green[5].any()
    assert green[50][:60].sum() > 200  # the caption
    assert green[50][200:].sum() > 200  # the skeleton
    with av.open(tmp_path / "out.mp4") as container:
        assert sum(frame.samples / frame.rate for frame in container.decode(audio=0)) == pytest.approx(4.2, abs=0.15)


def test_an_interrupted_output_leaves_the_old_file_intact(tmp_path):
    write_video(tmp_path / "out.mp4", [(0, np.zeros((16, 16, 3), np.uint8))], (16, 16))
    old = (tmp_path / "out.mp4").read_bytes()
    command = [POSECLOCK, "analyze", ASSETS / "demo.mp4", "--video", tmp_path / "out.mp4"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and len(list(tmp_path.iterdir())) < 2:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [old]
    assert process.returncode == 1


def test_footage_is_never_replaced_by_an_output(planche_clip, tmp_path):
    """A shell that expands `--video *.mp4` passes an input as the output."""
    shutil.copy(planche_clip, tmp_path / "a.mp4")
    result = run("analyze", "--video", "a.mp4", planche_clip, cwd=tmp_path)
    assert ("poseclock did not write it" in result.stderr, result.returncode) == (True, 1)
    assert (tmp_path / "a.mp4").read_bytes() == planche_clip.read_bytes()


def test_inputs_with_one_name_get_a_report_each(planche_clip, tmp_path):
    shutil.copy(planche_clip, tmp_path / "planche.mov")
    run("analyze", planche_clip, "planche.mov", "--report", "out.html", cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.glob("*.html")) == ["out-planche-2.html", "out-planche.html"]


def test_the_demo_finds_what_was_rendered(engine, tmp_path):
    result = run("demo", cwd=tmp_path)
    ids = {name: label for label, name in engine.bundle.names.items()}
    printed_holds = re.findall(r"  (\S.*?), +(\S+) s to +(\S+) s", result.stdout)
    expected = read_labels(ASSETS / "demo.csv", Vocabulary(engine.bundle.labels))[0].to_segments(100, 100)
    assert_holds([Segment(ids[name], float(start), float(end)) for name, start, end in printed_holds], expected, 0.3)
    assert (tmp_path / "poseclock-demo.html").stat().st_size > 50_000


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "poseclock", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in ("demo", "analyze", "live", "train", "evaluate"))
    assert not re.search(r"\| +(numpy|av|cv2|rich|tensorflow)\b", result.stderr)


def test_timestamps_outside_the_mp4_range_raise_an_error(tmp_path):
    frames = [(time_s, np.zeros((16, 16, 3), np.uint8)) for time_s in (0, 3e5, 6e5, 9e5)]
    with pytest.raises(PoseclockError, match="cannot be encoded"):
        write_video(tmp_path / "out.mp4", frames, (16, 16))


@pytest.mark.parametrize(
    "arguments",
    [
        ("analyze", "clip.mp4", "--model", "calisthenics", "--model=table-tennis"),
        ("live", "clip.mp4", "--zone", "0,0,0.5,1", "--zone", "0.5,0,1,1"),
        ("serve", "--model", "calisthenics", "--model", "table-tennis"),
    ],
)
def test_a_repeated_option_is_refused(arguments):
    result = run(*arguments)
    assert result.returncode == 2
    assert "takes one value, and was given 2 times" in result.stderr


@pytest.mark.parametrize("command", ["analyze --json", "extract", "evaluate", "serve", "bench", "live 0"])
def test_a_misplaced_address_is_refused_without_its_password(command):
    result = run(*command.split(), "rtsp://coach:secret@camera.invalid/1")
    assert (result.returncode, result.stdout) == (2, "")
    assert "an address goes only to" in result.stderr
    assert "secret" not in result.stderr
