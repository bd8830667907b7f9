"""The station's start, watchdog notifications and shutdown."""

import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress

import pytest

from camera_fakes import write_empty_clip
from station_support import StationProcess, find_free_port, wait_until

_RUN_WITHOUT_FCNTL = "import sys; sys.modules['fcntl'] = None; import poseclock.cli; poseclock.cli.main()"


def test_the_watchdog_is_notified_after_a_file_has_ended(tmp_path):
    empty_clip = write_empty_clip(tmp_path)
    with closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)) as systemd:
        systemd.bind("")  # an unused abstract address
        environment = {"NOTIFY_SOCKET": "@" + systemd.getsockname()[1:].decode()}
        with StationProcess(tmp_path, "--source", empty_clip, "--port", find_free_port(), env=environment) as station:
            wait_until(lambda: station.get_camera_states() == ["ended"])
            with suppress(BlockingIOError):
                while systemd.recv(100, socket.MSG_DONTWAIT):
                    pass
            systemd.settimeout(60)
            assert systemd.recv(100) == b"WATCHDOG=1"


@pytest.mark.parametrize("command", ["serve", "doctor"])
def test_a_system_without_fcntl_gets_help_and_a_one_line_error(command):
    def run_without_fcntl(*arguments):
        return subprocess.run([sys.executable, "-c", _RUN_WITHOUT_FCNTL, *arguments], capture_output=True, text=True)

    assert command in run_without_fcntl("--help").stdout
    assert "--source" in run_without_fcntl(command, "--help").stdout
    result = run_without_fcntl(command)
    assert (result.returncode, result.stderr.count("\n"), "runs on Linux" in result.stderr) == (1, 1, True)


def test_sighup_stops_the_station_cleanly(tmp_path, planche_clip):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # pytest itself may run under nohup
    try:
        station = StationProcess(tmp_path, "--source", planche_clip)
    finally:
        signal.signal(signal.SIGHUP, previous_handler)
    with station:
        wait_until(station.get_health)
        station.process.send_signal(signal.SIGHUP)
        assert station.process.wait(60) == 0
