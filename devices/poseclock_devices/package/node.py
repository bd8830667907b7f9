"""Build the TypeScript sources with the user's Node and npm."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from poseclock.errors import PoseclockError
from poseclock.formats.files import make_directory
from poseclock.pose.store import get_cache_directory

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
# A wheel has the sources inside the package, and a checkout has them beside it.
MOBILE_SOURCE_DIRECTORY = (
    _PACKAGE_DIRECTORY / "mobile" if (_PACKAGE_DIRECTORY / "mobile").is_dir() else _PACKAGE_DIRECTORY.parent / "mobile"
)
NPM_FLAGS = ("--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "--prefer-offline")

_MIN_NODE_VERSION = 20
_TIMEOUT_S = 900
_SOURCE_PATTERNS = ("package.json", "package-lock.json", "tsconfig.json", "build.js", "runtime/**/*.ts", "app/**/*")


def check_node() -> None:
    advice = f"`package` needs Node {_MIN_NODE_VERSION} or later with npm; get it from nodejs.org"
    if missing := [name for name in ("node", "npm") if not shutil.which(name)]:
        raise PoseclockError(f"{missing[0]} was not found. {advice}")
    version = run_command(MOBILE_SOURCE_DIRECTORY, "node", "--version").strip()
    if not (major := re.match(r"v(\d+)", version)) or int(major[1]) < _MIN_NODE_VERSION:
        raise PoseclockError(f"found Node {version}. {advice}")


def run_command(directory: Path, program: str, *arguments: str | Path, check: bool = True) -> str:
    """Run `program` and return its output. It gets no terminal, so that Capacitor neither prompts nor reports usage."""
    title = f"`{' '.join([program, *(Path(argument).name for argument in arguments[:1])])}`"
    try:
        process = subprocess.run(
            [shutil.which(program) or program, *arguments],
            cwd=directory,
            env={**os.environ, "CI": "true", "NO_COLOR": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise PoseclockError(f"{title} did not complete: {error}") from error
    if check and process.returncode:
        lines = [line.strip() for line in (process.stderr or process.stdout).splitlines() if "error" in line.lower()]
        raise PoseclockError(f"{title} failed: {'; '.join(lines[:4]) or f'status {process.returncode}'}")
    return process.stdout


def build_app(report_step: Callable[[str], None]) -> Path:
    """Return the cached directory that build.js wrote, and build it first if it is missing or corrupt.

    The directory's name contains the hash of the sources and the hash of its contents, which detects corruption.
    """
    cache, sources = get_cache_directory().absolute(), _read_files(MOBILE_SOURCE_DIRECTORY, _SOURCE_PATTERNS)

    def get_cache_path(build_directory: Path) -> Path:
        return cache / f"app-{_hash_files(sources)}-{_hash_files(_read_files(build_directory, ['**/*']))}"

    for cached in cache.glob(f"app-{_hash_files(sources)}-*"):
        if cached == get_cache_path(cached):
            return cached
        shutil.rmtree(cached, ignore_errors=True)
    make_directory(cache)
    with tempfile.TemporaryDirectory(dir=cache) as name:
        workspace = Path(name)
        for path, content in sources.items():
            (workspace / path).parent.mkdir(parents=True, exist_ok=True)
            (workspace / path).write_bytes(content)
        report_step("Fetching the app's libraries through npm (once)")
        run_command(workspace, "npm", "ci", "--omit=dev", *NPM_FLAGS)
        report_step("Building the app")
        run_command(workspace, "node", "build.js", "out")
        if not (
            build_directory := get_cache_path(workspace / "out")
        ).is_dir():  # a concurrent process may have stored it already
            (workspace / "out").rename(build_directory)
    return build_directory


def _read_files(directory: Path, patterns: Iterable[str]) -> dict[Path, bytes]:
    paths = sorted(path for pattern in patterns for path in directory.glob(pattern) if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


def _hash_files(contents: dict[Path, bytes]) -> str:
    digests = [(path.as_posix(), hashlib.sha256(content).hexdigest()) for path, content in contents.items()]
    return hashlib.sha256(repr(digests).encode()).hexdigest()[:16]
