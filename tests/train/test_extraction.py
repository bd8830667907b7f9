"""`poseclock extract`, with real processes."""

import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster

from poseclock_train.data.pose_files import read_recording
from support import PLANCHE, POSECLOCK, get_true_pose, render_frames, run, write_video


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    directory = tmp_path_factory.mktemp("footage")
    for frame_count in (10, 20, 30, 40):
        write_video(directory / f"{frame_count}.mp4", islice(render_frames(PLANCHE), frame_count))
    return directory


def parse_pose_file_paths(result):
    return {Path(source).name: Path(file) for source, file in (line.split("\t") for line in result.stdout.splitlines())}


@pytest.fixture(scope="module")
def local_pose_files(clips, tmp_path_factory):
    return parse_pose_file_paths(run("extract", clips, "-o", tmp_path_factory.mktemp("poses")))


def test_every_frame_has_the_renderers_pose(local_pose_files):
    recording = read_recording(local_pose_files["40.mp4"])
    assert recording.times_s == pytest.approx(np.arange(40) / 24, abs=1e-3)
    errors_px = recording.landmarks[..., :2] - [get_true_pose(PLANCHE, time_s).xy_px for time_s in recording.times_s]
    assert np.median(np.linalg.norm(errors_px, axis=-1)) < 8


def test_only_changed_files_are_extracted_again_and_an_invalid_file_is_skipped(clips, local_pose_files, tmp_path):
    footage = shutil.copytree(clips, tmp_path / "footage")
    poses = shutil.copytree(local_pose_files["10.mp4"].parent, tmp_path / "poses")
    (footage / "10.mp4").rename(footage / "renamed.mp4")
    write_video(footage / "20.mp4", islice(render_frames(PLANCHE), 5))
    (poses / local_pose_files["30.mp4"].name).write_bytes(b"damaged")
    (footage / "bad.mp4").write_text("not a video")
    result = run("extract", footage, "absent.mp4", "-o", poses)
    assert "2 extracted, 2 done before and 2 skipped" in result.stderr
    assert ("bad.mp4: not a video" in result.stderr, result.returncode) == (True, 1)
    lengths = {name: len(read_recording(file).times_s) for name, file in parse_pose_file_paths(result).items()}
    assert lengths == {"renamed.mp4": 10, "20.mp4": 5, "30.mp4": 30, "40.mp4": 40}
    assert "1 extracted" in run("extract", footage / "20.mp4", "-o", poses, "--zone", "0,0,0.9,1").stderr


def test_a_killed_run_leaves_no_worker_and_resumes(clips, tmp_path):
    command = [POSECLOCK, "extract", clips, "-o", tmp_path, "--workers", "1"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            process.stdout.readline()
            process.kill()
            process.communicate(timeout=60)  # the pipe stays open for as long as any worker lives
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    completed_count = len(list(tmp_path.glob("[!.]*.npz")))
    assert 0 < completed_count < 4
    assert (
        f"{4 - completed_count} extracted, {completed_count} done before"
        in run("extract", clips, "-o", tmp_path).stderr
    )


def test_a_dask_cluster_gives_the_same_poses(clips, local_pose_files, tmp_path):
    (tmp_path / "bad.mp4").write_text("not a video")
    with LocalCluster(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        result = run("extract", clips, "bad.mp4", "-o", "poses", "--scheduler", cluster.scheduler_address, cwd=tmp_path)
        assert cluster.scheduler.n_tasks == 5
    assert "bad.mp4: not a video" in result.stderr
    assert parse_pose_file_paths(result).keys() == local_pose_files.keys(), result.stderr
    for name, file in parse_pose_file_paths(result).items():
        assert np.array_equal(
            read_recording(tmp_path / file).landmarks, read_recording(local_pose_files[name]).landmarks
        )


def test_an_unresponsive_scheduler_gives_a_one_line_error(clips, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        result = run(
            "extract", clips, "-o", tmp_path, "--scheduler", f"tcp://127.0.0.1:{silent_server.getsockname()[1]}"
        )
    assert (result.stderr.count("\n"), "no Dask scheduler answers" in result.stderr, result.returncode) == (1, True, 1)
