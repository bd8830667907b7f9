"""`bench --device`, against a real sshd on loopback."""

import getpass
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from poseclock.formats.bundle import load_bundle
from support import find_program, run


@pytest.fixture
def board(tmp_path, monkeypatch):
    """Start an sshd and yield its address. The system's ssh runs with a test configuration instead of the user's."""
    for key in ("host", "user"):
        subprocess.run([find_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    environment = {name: value for name, value in os.environ.items() if name.startswith(("PIP_", "SSL_"))}
    (slow_rm_directory := tmp_path / "bin").mkdir()  # imitates an SD card, on which removing files is slow
    (slow_rm_directory / "rm").write_text(f'#!/bin/sh\nsleep 1\nexec {find_program("rm")} "$@"\n')
    (slow_rm_directory / "rm").chmod(0o755)
    environment["PATH"] = f"{slow_rm_directory}:{sys.base_prefix}/bin:/usr/bin:/bin"
    settings = [
        f"ListenAddress 127.0.0.1:{port}",
        f"HostKey {tmp_path}/host",
        f"AuthorizedKeysFile {tmp_path}/user.pub",
        "SetEnv " + " ".join(f'"{name}={value}"' for name, value in environment.items()),
        *("PidFile none", "StrictModes no", "PasswordAuthentication no", "KbdInteractiveAuthentication no"),
    ]
    (tmp_path / "sshd_config").write_text("\n".join(settings))
    (tmp_path / "known_hosts").write_text(f"[127.0.0.1]:{port} {(tmp_path / 'host.pub').read_text()}")
    (tmp_path / "config").write_text(
        f"IdentityFile {tmp_path}/user\nUserKnownHostsFile {tmp_path}/known_hosts\nBatchMode yes"
    )
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {find_program("ssh")} -F {tmp_path}/config "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen([find_program("sshd"), "-D", "-e", "-f", tmp_path / "sshd_config"]) as sshd:
        while sshd.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}{tmp_path}/it's $HOME"
        sshd.terminate()


def test_a_board_installs_once_measures_and_keeps_no_footage(board, planche_clip, tmp_path):
    (clips := tmp_path / "my clips").mkdir()
    shutil.copy(planche_clip, clips / "$(a) b.mp4")
    shutil.copy(load_bundle().path, model := tmp_path / "mine.poseclock")
    (clips / "labels.csv").write_text("video,label,start,end\n$(a) b.mp4,planche,1.1,3.1\n")
    process = run(
        "bench", "--device", board, "--clips", clips, "--model", model, "--rounds", 1, "--sustain", 1, "--json"
    )
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["figures"]["masf1"] > 0.8
    assert result["options"] == ["--model", str(model)]
    assert "onnxruntime" not in result["libraries"]  # this shows that it ran in the board's environment
    home = tmp_path / "it's $HOME/poseclock-bench"
    assert {path.name for path in home.iterdir()} == {"cache", "installed", "venv"}

    with subprocess.Popen(["true"]) as exited_process:
        pass
    (stale_directory := home / f"run.{exited_process.pid}.abcdef").mkdir()  # as after a power failure
    shutil.copy(planche_clip, stale_directory)
    (active_directory := home / f"run.{os.getpid()}.abcdef").mkdir()
    (clips / "$(a) b.mp4").write_text("damaged")
    second_process = run("bench", "--device", board, "--clips", clips)
    assert ("Installing" in process.stderr, "Installing" in second_process.stderr) == (True, False)
    assert (second_process.returncode, "$(a) b.mp4: not a video" in second_process.stderr) == (1, True)
    assert {path.name for path in home.iterdir()} == {"cache", "installed", "venv", active_directory.name}


def test_host_key_verification_is_not_bypassed(board, tmp_path):
    (tmp_path / "known_hosts").write_text("")
    process = run("bench", "--device", board)
    assert (process.returncode, "Host key verification failed" in process.stderr) == (1, True)
    assert not (tmp_path / "it's $HOME").exists()


def test_nothing_is_installed_if_the_directory_cannot_be_created(board, tmp_path):
    (tmp_path / "it's $HOME").write_text("a file")
    process = run("bench", "--device", board)
    assert (process.returncode, "Installing" in process.stderr, "the set-up failed" in process.stderr) == (
        1,
        False,
        True,
    )
