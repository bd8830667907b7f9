"""Downloading the wheel in which Google publishes BlazePose. It is only read, never installed."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from poseclock.errors import PoseclockError

# The platform option only selects one wheel. Its models are platform-independent.
_PIP_DOWNLOAD = (
    "-m pip download mediapipe==0.10.21 --no-deps --only-binary :all: --platform manylinux_2_28_x86_64 "
    "--python-version 3.11 --no-cache-dir --no-input --disable-pip-version-check --retries 1 --progress-bar raw"
)


@contextmanager
def download_wheel(progress: Callable[[int, int], None] | None) -> Iterator[Path]:
    """Yield the wheel's temporary path. pip downloads it, so the user's index, proxy and certificates apply."""
    with tempfile.TemporaryDirectory(prefix="poseclock-") as directory:
        command = [sys.executable, "-P", *_PIP_DOWNLOAD.split(), "--dest", directory]
        cause = "pip gave no reason"
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace"
        ) as pip:
            for line in pip.stdout or ():
                if progress and (match := re.match(r"Progress (\d+) of (\d+)", line)):
                    progress(int(match[1]), int(match[2]))
                elif line.lower().startswith("error"):
                    cause = f"pip: {line.partition(':')[2].strip()}"
        wheel = next(Path(directory).glob("*.whl"), None)
        if pip.returncode or wheel is None:
            raise PoseclockError(cause)
        yield wheel
