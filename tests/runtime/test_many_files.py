"""`analyze` with enough files to run concurrently."""

import json
import signal
import subprocess

from PIL import Image

from support import POSECLOCK, build_skill_scene, run, run_ffmpeg


def test_concurrent_results_equal_sequential_results_in_order(tmp_path, planche_clip):
    Image.fromarray(build_skill_scene("handstand").render(2)).save(tmp_path / "a.png")
    (tmp_path / "empty.mp4").touch()
    files = [planche_clip, tmp_path / "a.png", tmp_path / "empty.mp4", tmp_path / "missing.mp4"]
    sequential, concurrent = run("analyze", "--json", *files), run("analyze", "--json", *files * 5)
    labels = [
        [hold["label"] for hold in json.loads(line).get("segments", [])] for line in sequential.stdout.splitlines()
    ]
    assert labels == [["planche"], ["handstand"], [], []]
    assert (concurrent.returncode, concurrent.stdout, concurrent.stderr) == (
        1,
        sequential.stdout * 5,
        sequential.stderr * 5,
    )


def test_ctrl_c_does_not_wait_for_running_jobs(tmp_path, planche_clip):
    run_ffmpeg("-stream_loop", 850, "-i", planche_clip, "-c", "copy", hour := tmp_path / "hour.mp4")
    command = [POSECLOCK, "analyze", "--json", planche_clip, *[hour] * 20]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "planche" in process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=20) == ("", "\nAborted!\n")
        finally:
            process.kill()
