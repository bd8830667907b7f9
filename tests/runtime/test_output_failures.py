"""Write errors and termination signals, in real processes."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from poseclock import workers
from poseclock.formats.bundle import ASSETS
from support import POSECLOCK, run

needs_dev_full = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
STDOUT_ERROR = "poseclock: standard output: cannot be written: No space left on device\n"


@pytest.fixture
def dataset(planche_clip, planche_holds, tmp_path):
    """A labelled clip. `planche_holds` ensures that the pose models are cached."""
    shutil.copy(planche_clip, tmp_path)
    (tmp_path / "labels.csv").write_text("video,label,start,end\nplanche.mp4,planche,1.1,3.1\n")
    return tmp_path


def run_with_streams(arguments, directory, stdout, stderr=subprocess.PIPE, unbuffered=""):
    environment = {**os.environ, "PYTHONUNBUFFERED": unbuffered}
    command = [POSECLOCK, *arguments.split()]
    return subprocess.run(command, cwd=directory, stdout=stdout, stderr=stderr, text=True, timeout=400, env=environment)


@needs_dev_full
@pytest.mark.parametrize(
    ("arguments", "unbuffered"),
    [
        ("--help", ""),
        ("--version", "1"),
        ("analyze --csv planche.mp4", ""),
        ("analyze --json planche.mp4", "1"),
        ("evaluate .", ""),
        ("extract planche.mp4 -o poses --workers 1", ""),
        ("serve --source planche.mp4 --data data --links", ""),
    ],
)
def test_full_stdout_gives_one_error_line(dataset, arguments, unbuffered):
    with Path("/dev/full").open("w") as full:
        result = run_with_streams(arguments, dataset, full, unbuffered=unbuffered)
    assert result.returncode == 1
    assert result.stderr.endswith(STDOUT_ERROR)
    assert "Traceback" not in result.stderr


@needs_dev_full
def test_full_stderr_does_not_stop_the_results(dataset):
    with Path("/dev/full").open("w") as full:
        result = run_with_streams("analyze --csv absent.mp4 planche.mp4", dataset, subprocess.PIPE, full)
    assert result.returncode == 1
    assert result.stdout.splitlines()[1].startswith("planche.mp4,planche,")


def test_closed_pipe_exits_silently(dataset):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    with os.fdopen(write_descriptor, "w") as pipe:
        result = run_with_streams("analyze --csv planche.mp4", dataset, pipe)
    assert (result.returncode, result.stderr) == (1, "")


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ("analyze planche.mp4 --video out.mp4", "out.mp4: cannot be written: File too large"),
        ("analyze planche.mp4 --report out.html", "out.html: cannot be written: File too large"),
        ("evaluate . --report out.html", "a temporary or cache file cannot be written: File too large"),
    ],
)
def test_failed_file_write_gives_one_error_line_and_leaves_no_file(dataset, arguments, expected_error):
    (temporary_directory := dataset / "tmp").mkdir()
    paths_before = sorted(dataset.rglob("*"))
    result = run(
        *arguments.split(),
        cwd=dataset,
        env={**os.environ, "TMPDIR": str(temporary_directory), "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=partial(resource.setrlimit, resource.RLIMIT_FSIZE, (4096, 4096)),
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert result.stderr.startswith(f"poseclock: {expected_error}")
    assert sorted(dataset.rglob("*")) == paths_before


def send_signal_during_export(directory, number, prefix=()):
    """Send a signal once the temporary file exists. Return the exit status."""
    command = [*prefix, POSECLOCK, "analyze", ASSETS / "demo.mp4", "--video", directory / "out.mp4"]
    reset_handler = partial(signal.signal, number, signal.SIG_DFL)  # pytest itself may run under nohup
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=reset_handler) as process:
        while process.poll() is None and not any(directory.iterdir()):
            time.sleep(0.01)
        process.send_signal(number)
    return process.returncode


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT])
def test_termination_signal_leaves_no_temporary_file(tmp_path, number):
    assert send_signal_during_export(tmp_path, number) == 1
    assert list(tmp_path.iterdir()) == []


def test_nohup_still_ignores_sighup(tmp_path):
    assert send_signal_during_export(tmp_path, signal.SIGHUP, ["nohup"]) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out.mp4"]


def test_signals_that_the_platform_lacks_are_omitted(monkeypatch):
    for name in ("SIGHUP", "SIGQUIT", "SIGXCPU"):
        monkeypatch.delattr(signal, name)
    assert workers.get_termination_signals() == [signal.SIGTERM]


def run_python(script, directory):
    return subprocess.run([sys.executable, "-c", script], cwd=directory, capture_output=True, text=True, timeout=60)


def test_second_signal_does_not_interrupt_cleanup(tmp_path):
    script = """
import signal
from poseclock import workers
workers._CLEANUP_GRACE_S = 3600
workers.install_termination_handlers()
try:
    signal.raise_signal(signal.SIGTERM)
except KeyboardInterrupt:
    signal.raise_signal(signal.SIGTERM)
    print("cleaned up")
"""
    assert run_python(script, tmp_path).stdout == "cleaned up\n"


def test_sighup_to_the_process_group_stops_a_worker_pool_without_a_traceback(tmp_path):
    script = """
import os, signal, time
from poseclock import workers
from poseclock_train.data.extraction import start_local_workers
os.setsid()
signal.signal(signal.SIGHUP, signal.SIG_DFL)
workers.install_termination_handlers()
try:
    with start_local_workers(1) as executor:
        executor.submit(int).result()
        os.killpg(os.getpid(), signal.SIGHUP)
        time.sleep(60)
except KeyboardInterrupt:
    print("interrupted")
"""
    result = run_python(script, tmp_path)
    assert (result.stdout, result.stderr) == ("interrupted\n", "")


def test_terminated_worker_finishes_its_file(tmp_path):
    script = """
import pathlib, signal
from poseclock import workers
from poseclock.formats.files import write_atomically
workers.initialize_worker()
signal.raise_signal(signal.SIGHUP)
with workers.defer_sigterm(), write_atomically(pathlib.Path("out.txt")) as temporary_path:
    temporary_path.write_text("complete")
    signal.raise_signal(signal.SIGTERM)
"""
    assert run_python(script, tmp_path).returncode == -signal.SIGTERM
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.txt": "complete"}
