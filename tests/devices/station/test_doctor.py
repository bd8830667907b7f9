"""`poseclock doctor`, with a fake Pi camera and a stub of vcgencmd."""

import os
import re

from camera_fakes import install_fake_pi_camera
from station_support import find_free_port
from support import ROOT, run


def test_doctor_reports_passed_and_failed_checks(tmp_path):
    pi_camera = install_fake_pi_camera(tmp_path)
    (tmp_path / "vcgencmd").write_text("#!/bin/sh\necho throttled=0x50000\n")
    (tmp_path / "vcgencmd").chmod(0o755)
    environment = {**os.environ, **pi_camera["env"], "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    result = run("doctor", "--port", 0, "--data", tmp_path, env=environment)
    assert result.returncode == 1
    for line in ("ok    Models: loaded", "ok    Camera: 640x480", "FAIL  Power: under-voltage since boot"):
        assert line in result.stdout
    (tmp_path / "state").write_text("unplugged")
    (tmp_path / "station.db").write_bytes((ROOT / "tests/released/station-1.db").read_bytes()[:30_000])
    (config := tmp_path / "a.toml").write_text(
        f"port = 0\n[[cameras]]\nsource = 'PiCamera'\n[mqtt]\nhost = '127.0.0.1'\nport = {find_free_port()}"
    )
    failure_output = run("doctor", "--data", tmp_path, "--config", config, env=environment).stdout
    assert re.findall(r"FAIL  (\w+)", failure_output) == ["Camera", "MQTT", "Database", "Power"]
