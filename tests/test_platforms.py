"""Declared dependencies, the Makefile's environment, and commands on other systems, which are imitated here."""

import ast
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import replace
from functools import partial
from importlib.metadata import packages_distributions
from pathlib import PureWindowsPath

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from platform_support import run_statement
from poseclock import PoseclockError, Settings
from poseclock_devices.bench.measurement.worker import run_in_new_process
from poseclock_devices.bench.plan import Footage, Plan
from support import ROOT, find_program, find_python

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
CREATE_VENV = ROOT / "tools/create_venv.py"

_RUN_AS_WINDOWS = """
import asyncio, multiprocessing, platform, signal, subprocess, sys
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
del signal.SIGHUP, signal.SIGKILL, signal.SIGPIPE
platform.system = lambda: "Windows"
from poseclock.cli import main
main()
"""


def get_declared_distributions(extras):
    requirements = PROJECT["dependencies"] + [
        line for extra in extras for line in PROJECT["optional-dependencies"][extra]
    ]
    names = set()
    for requirement in map(Requirement, requirements):
        if requirement.name == "poseclock":
            names |= get_declared_distributions(requirement.extras)
        names.add(canonicalize_name(requirement.name))
    return names


def find_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize(
    ("directory", "extras"),
    [
        ("runtime", ["mediapipe"]),
        ("devices/poseclock_devices/bench", []),
        ("devices/poseclock_devices/package", []),
        ("devices/poseclock_devices", ["station"]),
        ("train", ["train", "cluster"]),
        ("export", ["export"]),
        ("tests", ["dev"]),
        ("benchmarks", ["dev", "mediapipe"]),
    ],
)
def test_every_import_is_a_declared_dependency(directory, extras):
    declared, distributions = get_declared_distributions(extras), packages_distributions()
    local_modules = {path.stem for name in ("tests", "benchmarks") for path in (ROOT / name).glob("*.py")}
    exempt = {*sys.stdlib_module_names, *local_modules, "picamera2"}  # picamera2 comes from apt
    imported = {module for path in (ROOT / directory).rglob("*.py") for module in find_imported_modules(path)}
    third_party = {module for module in imported - exempt if not module.startswith("poseclock")}
    assert third_party
    assert not [
        module
        for module in third_party
        if not declared & {*map(canonicalize_name, distributions.get(module, [module]))}
    ]


def test_pip_ignores_the_date_versioned_flatbuffers_wheel(tmp_path):
    for version in ("20181003210633", "25.2.10"):
        with zipfile.ZipFile(tmp_path / f"flatbuffers-{version}-py3-none-any.whl", "w") as wheel:
            directory = f"flatbuffers-{version}.dist-info"
            wheel.writestr(f"{directory}/METADATA", f"Metadata-Version: 2.1\nName: flatbuffers\nVersion: {version}\n")
            wheel.writestr(f"{directory}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")

    def resolve_version(*requirements):
        options = "--isolated install --dry-run --ignore-installed --no-index --quiet --report - --find-links".split()
        command = [sys.executable, "-m", "pip", *options, tmp_path, *requirements]
        report = subprocess.check_output(command, env=os.environ | {"PIP_CONFIG_FILE": os.devnull})
        return json.loads(report)["install"][0]["metadata"]["version"]

    assert resolve_version("flatbuffers") == "20181003210633"  # LiteRT's own requirement has no bound
    declared = [line for line in PROJECT["dependencies"] if Requirement(line).name == "flatbuffers"]
    assert resolve_version("flatbuffers", *declared) == "25.2.10"


def test_the_installers_accept_the_python_versions_of_pyproject():
    minors = [minor for minor in range(30) if f"3.{minor}" in SpecifierSet(PROJECT["requires-python"])]
    script = runpy.run_path(str(CREATE_VENV))
    assert (script["MIN_VERSION"], script["MAX_VERSION"]) == ((3, minors[0]), (3, minors[-1]))
    assert (
        f"(3, {minors[0]}) <= sys.version_info < (3, {minors[-1] + 1})" in (ROOT / "devices/pi/install.sh").read_text()
    )


@pytest.mark.parametrize(
    ("patch", "expected"),
    [
        ("sys.version_info = (3, 9, 6)", "needs Python 3.11 to 3.14"),
        ("sys.maxsize = 2**31 - 1", "64-bit"),
        ("platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "Apple silicon"),
    ],
)
def test_an_unsupported_python_is_refused_in_one_line(tmp_path, patch, expected):
    code = f"import platform, runpy, sys; {patch}; runpy.run_path({str(CREATE_VENV)!r}, run_name='__main__')"
    result = subprocess.run([sys.executable, "-c", code, tmp_path / "venv"], capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n"), expected in result.stderr) == (1, 1, True)
    assert not (tmp_path / "venv").exists()


@pytest.fixture
def run_make(tmp_path):
    shutil.copytree(ROOT / "tools", tmp_path / "tools")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHON", "MAKEFLAGS")}
    return lambda *arguments: subprocess.check_output(
        [find_program("make"), *arguments], cwd=tmp_path, env=environment, text=True
    )


def test_make_replaces_the_environment_only_for_another_python(run_make, tmp_path):
    other_version = "3.14" if sys.version_info[:2] == (3, 11) else "3.11"
    other_python = find_python(other_version)
    assert "Creating .venv" in run_make(".venv/pyvenv.cfg", f"PYTHON={sys.executable}")
    (stamp := tmp_path / ".venv/plain").touch()
    for arguments in ([], [f"PYTHON={sys.executable}"]):
        assert "pip install" not in run_make(".venv/plain", *arguments)
    assert stamp.exists()
    assert "Replacing .venv" in run_make(".venv/pyvenv.cfg", f"PYTHON={other_python}")
    assert not stamp.exists()
    assert other_version in subprocess.check_output([tmp_path / ".venv/bin/python", "-V"], text=True)


def test_make_uses_the_scripts_directory_on_windows(run_make):
    commands = run_make("--dry-run", "demo", "benchmark", "OS=Windows_NT")
    assert ".venv/Scripts/poseclock demo" in commands
    assert "/bin/" not in commands
    assert commands.count("pip install") == commands.count("pip install --prefer-binary") == 2


def run_as_windows(*arguments):
    return subprocess.run([sys.executable, "-c", _RUN_AS_WINDOWS, *arguments], capture_output=True, text=True)


def test_help_and_saved_bench_results_work_without_posix_modules():
    result = run_as_windows("--help")
    assert (result.returncode, "bench" in result.stdout, "serve" in result.stdout) == (0, True, True), result.stderr
    result = run_as_windows("bench", "--load", ROOT / "tests/released/bench-1.json")
    assert (result.returncode, "AMD EPYC" in result.stdout) == (0, True), result.stderr


def test_bench_refuses_to_measure_on_windows_in_one_line():
    result = run_as_windows("bench")
    assert (result.returncode, result.stderr.count("\n"), "cannot measure on Windows" in result.stderr) == (1, 1, True)


def test_a_remote_plan_has_posix_paths(engine):
    footage = Footage.from_demo(engine.bundle)
    clip = replace(footage.clips[0], path=PureWindowsPath("files/0/a.mp4"))
    plan = Plan(Settings(), replace(footage, clips=(clip,)))
    assert json.loads(plan.to_json())["footage"]["clips"][0]["path"] == "files/0/a.mp4"


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("import a_missing_module", "exited with status 1; see its error above"),
        ("import signal; signal.raise_signal(signal.SIGTERM)", f"died of signal {signal.SIGTERM:d}"),
        ("import signal; signal.raise_signal(signal.SIGKILL)", "perhaps out of memory"),
    ],
)
def test_bench_suggests_memory_only_when_its_worker_was_killed(statement, expected):
    with pytest.raises(PoseclockError, match=expected):
        run_in_new_process(partial(run_statement, statement), lambda fraction: None)
