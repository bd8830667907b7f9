"""Runs every script in examples/."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from station_support import StationProcess, wait_until
from support import POSECLOCK, RALLY, ROOT

EXAMPLES = ROOT / "examples"
HOLD_EXAMPLES = {
    "time_holds.py": r"planche \(\w+\): (1\.[89]|2\.[012]) s, from 1\.\d s\n",
    "stream_frames.py": r"planche: (1\.[89]|2\.[012]) s\n",
    "stream_poses.py": r"planche: (1\.[89]|2\.[012]) s\n",
    "analyze_many_files.py": r".*planche.mp4: 1 holds in 4.2 s\nabsent.mp4: skipped, no such file\n",
}


def run_example(name, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True)


def test_every_example_has_a_test():
    others = "count_strokes.py", "read_station.py", "train_and_export.sh"
    assert {path.name for path in EXAMPLES.iterdir() if path.is_file()} == {*HOLD_EXAMPLES, *others}


@pytest.mark.parametrize("name", HOLD_EXAMPLES)
def test_an_example_prints_the_hold(planche_clip, name):
    assert re.fullmatch(HOLD_EXAMPLES[name], run_example(name, planche_clip, "absent.mp4"))


def test_the_stroke_example_counts_the_rally():
    counts = re.findall(r"player [01]: (\d+) (?:forehand|backhand)", run_example("count_strokes.py", RALLY))
    assert sum(map(int, counts)) == 12


def test_the_station_example_reads_a_hold(planche_clip, tmp_path):
    with StationProcess(tmp_path, "--source", planche_clip) as station:
        assert wait_until(lambda: run_example("read_station.py", station.url)).startswith("unclaimed: planche")


def test_the_training_example_writes_both_formats(tmp_path):
    environment = {**os.environ, "PATH": f"{Path(POSECLOCK).parent}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run([EXAMPLES / "train_and_export.sh", tmp_path, "--examples", "10000"], env=environment, check=True)
    assert {".tflite", ".onnx"} <= {path.suffix for path in (tmp_path / "export").iterdir()}
