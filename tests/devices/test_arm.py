"""Run the installed runtime under qemu as a Cortex-A72, a Pi 4's processor. This checks results, but not speed."""

import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from poseclock import analyze
from poseclock_export.trained import ExportSource
from support import ROOT, build_skill_scene, find_program, write_video

# LiteRT reads this to choose its kernels, and crashes on the x86 host's file.
_CPUINFO = """processor\t: 0
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""
_ARM_SCRIPT = """
import json, sys, dataclasses, numpy as np, poseclock
from poseclock_devices.device import Device
engine, examples = poseclock.Engine(), np.load("examples.npz")
print(json.dumps({
    "device": dataclasses.asdict(Device.from_host()),
    "numpy": np.__version__,
    "holds": [dataclasses.asdict(hold) for hold in poseclock.analyze_file("clip.mp4", engine).segments],
    "probabilities": [engine.classifier(*example).tolist() for example in zip(examples["poses"], examples["ages"])],
}))
"""


def install_arm_python(root):
    """Unpack Debian's arm64 Python into `root`. Return the command that runs it under qemu, and its version."""
    run_process = partial(subprocess.run, check=True, capture_output=True)
    apt = root.with_name("apt")
    for directory in ("lists/partial", "archives/partial"):
        (apt / directory).mkdir(parents=True)
    (apt / "status").touch()
    settings = {
        **{"APT::Architecture": "arm64", "APT::Architectures::": "arm64", "Acquire::Languages": "none"},
        **{"Dir::State": apt, "Dir::State::status": apt / "status", "Dir::Cache": apt, "APT::Sandbox::User": "root"},
    }
    apt_get = [find_program("apt-get"), *(f"-o{name}={value}" for name, value in settings.items())]
    run_process([*apt_get, "update"], check=False)  # an unrelated third-party source may fail
    run_process([*apt_get, "install", "--download-only", "-y", "--no-install-recommends", "python3", "libstdc++6"])
    for package in apt.glob("archives/*.deb"):
        run_process([find_program("dpkg-deb"), "--extract", package, root])
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    (root / "proc").mkdir(exist_ok=True)
    (root / "proc/cpuinfo").write_text(_CPUINFO)
    python = (root / "usr/bin/python3").resolve()
    command = [find_program("qemu-aarch64-static"), "-cpu", "cortex-a72", "-L", root, python]
    return command, python.name.removeprefix("python")


def test_a_cortex_a72_gives_the_same_labels(tmp_path, engine):
    find_program("qemu-aarch64-static")
    python, version = install_arm_python(tmp_path / "root")
    run_process = partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True)
    run_process([sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT], check=True)
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in (*(f"_2_{minor}" for minor in range(17, 37)), "2014")]
    numpy = ["numpy==1.24.2"] if version == "3.11" else []  # the version in Raspberry Pi OS Bookworm
    install = [
        "install",
        "--no-compile",
        "--target=.",
        "--only-binary=:all:",
        f"--python-version={version}",
        *platforms,
    ]
    installed = run_process([sys.executable, "-m", "pip", *install, *tmp_path.glob("*.whl"), *numpy])
    assert installed.returncode == 0, installed.stderr

    image = build_skill_scene("front_lever").render(2)
    clip = write_video(tmp_path / "clip.mp4", [(step / 4, image) for step in range(4)], last_s=1 / 4)
    expected = analyze(clip)
    poses, ages = (part[:200] for part in ExportSource.from_bundle(engine.bundle).held_out)
    np.savez(tmp_path / "examples.npz", poses=poses, ages=ages)
    process = run_process([*python, "-c", _ARM_SCRIPT], timeout=400)
    assert process.returncode == 0, process.stderr
    actual = json.loads(process.stdout)

    assert [(hold["label"], hold["start"], hold["end"]) for hold in actual["holds"]] == [("front_lever", 0, 1)]
    assert [(hold.label, hold.start, hold.end) for hold in expected] == [("front_lever", 0, 1)]
    host_probabilities = np.array([engine.classifier(*example) for example in zip(poses, ages, strict=True)])
    assert np.argmax(actual["probabilities"], axis=1).tolist() == host_probabilities.argmax(axis=1).tolist()
    assert np.array(actual["probabilities"]) == pytest.approx(host_probabilities, abs=0.05)
    assert (actual["device"]["name"], actual["device"]["emulated"]) == ("Emulated aarch64", True)
