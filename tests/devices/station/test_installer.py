"""devices/pi/install.sh with DESTDIR, on the system's Python and NumPy. Commands that need root are stubs."""

import os
import re
import subprocess

import pytest

from station_support import StationProcess, wait_until
from support import ROOT, find_program, skip_or_fail

PI_DIRECTORY = ROOT / "devices/pi"


@pytest.fixture
def install(tmp_path):
    if subprocess.run(
        [find_program("/usr/bin/python3"), "-Ic", "import ensurepip, numpy"], capture_output=True
    ).returncode:
        skip_or_fail("Debian's python3-venv and python3-numpy")
    (stub_directory := tmp_path / "bin").mkdir()
    for name in ("apt-get", "apt-cache", "useradd", "chgrp", "chown", "systemctl", "raspi-config", "runuser"):
        (stub_directory / name).write_text(
            f'#!/bin/sh\necho {name} "$@" >> {tmp_path}/calls\n' + 'shift 3; exec "$@"' * (name == "runuser")
        )
        (stub_directory / name).chmod(0o755)
    environment = {
        **os.environ,
        "DESTDIR": str(tmp_path / "root"),
        "PATH": f"{stub_directory}{os.pathsep}{os.environ['PATH']}",
    }
    environment.pop("POSECLOCK_CACHE", None)

    def run(*options, answer="", expected_status=0):
        result = subprocess.run(
            [PI_DIRECTORY / "install.sh", *options], input=answer, env=environment, capture_output=True, text=True
        )
        assert result.returncode == expected_status, result.stderr
        return result.stdout + result.stderr

    return run


def test_kiosk_without_a_desktop_is_refused_before_any_change(install, tmp_path):
    output = install("--kiosk", "--local", expected_status=1)
    assert (output.count("\n"), "--kiosk needs the desktop edition" in output) == (1, True)
    assert [path.name for path in tmp_path.iterdir()] == ["bin"]


def test_install_run_offline_upgrade_and_uninstall(install, planche_clip, tmp_path):
    root = tmp_path / "root"
    config, database, venv = (
        root / "etc/poseclock/station.toml",
        root / "var/lib/poseclock/station.db",
        root / "opt/poseclock/venv",
    )
    (display_manager := root / "etc/init.d/lightdm").parent.mkdir(parents=True)
    display_manager.touch()
    (tmp_path / "bin/raspi-config").write_text('#!/bin/sh\n[ "$2" != do_blanking ]\n')
    first_output = install("--source", planche_clip, "--kiosk", answer="\n")
    display_manager.unlink()
    assert ("could not disable screen blanking" in first_output, "autologin" in first_output) == (True, False)
    assert "Owner: http://127.0.0.1:8080/owner?key=" in first_output
    assert "systemctl restart poseclock" in (tmp_path / "calls").read_text()
    assert not [*venv.glob("lib/*/site-packages/numpy*")]
    assert config.stat().st_mode & 0o007 == 0
    subprocess.run([find_program("shellcheck"), *PI_DIRECTORY.glob("*.sh")], check=True)

    unit = (root / "etc/systemd/system/poseclock.service").read_text()
    assert re.findall(r"(?m)^(\w+)=.*modprobe@videodev", unit) == ["Wants", "After"]
    (tmp_path / "poseclock.service").write_text(unit.replace("=/opt/poseclock/venv", f"={venv}"))
    verify_command = [
        find_program("systemd-analyze"),
        "verify",
        "--recursive-errors=no",
        tmp_path / "poseclock.service",
    ]
    subprocess.run(verify_command, check=True)

    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "", "XDG_CACHE_HOME": str(tmp_path / "empty")}
    with StationProcess(
        tmp_path, "--data", database.parent, env=offline, command=[root / "usr/local/bin/poseclock"]
    ) as station:
        assert wait_until(station.get_holds)[0]["label"] == "planche"
        assert station.keys["owner"] in first_output

    live_command = [root / "usr/local/bin/poseclock", "live", planche_clip]
    assert subprocess.check_output(live_command, env=os.environ | offline, text=True).startswith("Planche")

    config.write_text(config.read_text() + "loop = true\n")
    (source := next(venv.glob("lib/*/site-packages/poseclock/errors.py"))).write_text("# from an older release")
    stored = database.read_bytes()
    assert station.keys["owner"] in install("--network")
    assert source.read_text() == (ROOT / "runtime/poseclock/errors.py").read_text()
    assert ('listen = "0.0.0.0"' in config.read_text(), "loop = true" in config.read_text()) == (True, True)
    assert (root / "etc/xdg/autostart/poseclock.desktop").exists()
    data_files = {path for path in database.parent.rglob("*") if path.is_file()}
    install("--uninstall")
    remaining_files = {path for path in root.rglob("*") if path.is_file()}
    assert remaining_files == {*data_files, database, config, config.with_name("trial-video")}
    assert database.read_bytes() == stored
