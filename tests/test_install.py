"""The plain install, in a new environment outside the checkout."""

import subprocess
import sys

import pytest

from support import ROOT, find_program, find_python


@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_a_built_wheel_runs_the_demo_without_tensorflow_or_mediapipe(tmp_path, version):
    """Each Python version resolves to different releases of the dependencies, such as NumPy."""
    python = find_python(version)

    def run_process(*command, check=True):
        return subprocess.run(command, cwd=tmp_path, check=check, capture_output=True, text=True)

    run_process(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
    run_process(python, "-m", "venv", "plain")
    run_process("plain/bin/pip", "install", "--no-compile", "--prefer-binary", *tmp_path.glob("*.whl"))
    installed = run_process("plain/bin/pip", "freeze").stdout.lower()
    assert not any(name in installed for name in ("tensorflow", "keras", "mediapipe"))
    demo = run_process("plain/bin/poseclock", "demo", "--video", "demo.mp4")
    assert ("Planche" in demo.stdout, "Warning" in demo.stderr) == (True, False)
    assert not [*tmp_path.glob("plain/lib/*/site-packages/poseclock_devices/mobile/node_modules")]
    find_program("npm")
    run_process("plain/bin/poseclock", "package", "web", "-o", "site")
    assert "Apache License" in (tmp_path / "site/poseclock/LICENSES.txt").read_text()
    train = run_process("plain/bin/poseclock", "train", check=False)
    assert (train.stderr.count("\n"), 'pip install ".[train]"' in train.stderr) == (1, True)
