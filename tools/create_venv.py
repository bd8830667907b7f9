"""Create a virtual environment for the Makefile, or exit with one line if this Python cannot run poseclock.

This script also runs on older Python 3 versions, in order to refuse them.
"""

import argparse
import os
import platform
import subprocess
import sys
from pathlib import Path

MIN_VERSION, MAX_VERSION = (3, 11), (3, 14)

_PRINT_IDENTITY = (
    "import os, platform, sys; print(os.path.realpath(sys.base_prefix), sys.version_info[:2], platform.machine())"
)


def find_incompatibility() -> str:
    """Return why this interpreter cannot install poseclock, or an empty string if it can."""
    if not MIN_VERSION <= sys.version_info[:2] <= MAX_VERSION:
        versions = " to ".join(f"{major}.{minor}" for major, minor in (MIN_VERSION, MAX_VERSION))
        return (
            f"poseclock needs Python {versions}, got {platform.python_version()}; "
            "select another, as in `make demo PYTHON=python3.13`"
        )
    if sys.maxsize < 2**32:
        return "poseclock needs a 64-bit Python, because LiteRT has no 32-bit wheel"
    if platform.system() == "Darwin" and platform.machine() != "arm64":
        return "on macOS poseclock needs Apple silicon and an arm64 Python, because LiteRT has no Intel wheel"
    return ""


def run_python(python: Path, *arguments: str) -> str:
    """Return the standard output, or an empty string if `python` is missing or fails."""
    try:
        return subprocess.check_output([str(python), *arguments], stderr=subprocess.DEVNULL).decode(errors="replace")
    except (OSError, subprocess.CalledProcessError):
        return ""


def is_reusable(directory: Path, must_match: bool) -> bool:
    python = directory / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (python.parent / ("pip.exe" if os.name == "nt" else "pip")).exists():  # an earlier creation failed
        return False
    if must_match and run_python(python, "-c", _PRINT_IDENTITY) != run_python(
        Path(sys.executable), "-c", _PRINT_IDENTITY
    ):
        return False
    return bool(run_python(python, __file__))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, nargs="?", help="If omitted, only check this interpreter.")
    parser.add_argument("--match", action="store_true", help="Replace an environment of any other interpreter.")
    options = parser.parse_args()
    incompatibility = find_incompatibility()
    if options.directory and not (options.match and incompatibility) and is_reusable(options.directory, options.match):
        return
    if incompatibility:
        sys.exit(incompatibility)
    if not options.directory:
        print("supported")
        return
    is_environment = (options.directory / "pyvenv.cfg").exists()  # no other directory is ever cleared
    print(f"{'Replacing' if is_environment else 'Creating'} {options.directory} with {sys.executable}", flush=True)
    # The base interpreter, since this one may belong to the environment that is cleared.
    python = getattr(sys, "_base_executable", sys.executable)
    sys.exit(subprocess.call([python, "-m", "venv", *["--clear"] * is_environment, str(options.directory)]))


if __name__ == "__main__":
    main()
