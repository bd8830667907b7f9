"""Write a package's output directory completely or not at all. Only an unmodified earlier package is replaced."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from poseclock.errors import PoseclockError
from poseclock.formats.files import hash_file, make_directory
from poseclock_export.output_directory import check_writable_directory, format_checksums, read_checksums

_CHECKSUM_FILE = "poseclock.sha256"
_STAGING_PREFIX = ".poseclock-draft-"
_GIT = ".git"  # is never checked or replaced
_IGNORED_NAMES = (".DS_Store", "Thumbs.db")  # file managers create these in any directory that they open


def check_output_directory(directory: Path, target: str) -> None:
    """Raise if writing a package for `target` to `directory` would lose a file or another platform's project."""
    check_writable_directory(directory)
    try:
        checksums = read_checksums(directory / _CHECKSUM_FILE)
        for name in _list_files(directory) if directory.is_dir() else ():
            if name not in checksums or checksums[name] != _hash_file(directory / name):
                cause = "has been changed since it was packaged" if name in checksums else "is not part of a package"
                raise PoseclockError(f"{directory / name}: {cause}, and would be lost; choose a new or empty directory")
        if other_targets := [name for name in ("android", "ios") if name != target and os.path.isdir(directory / name)]:
            raise PoseclockError(
                f"{directory}: contains an {other_targets[0]} project, which would be lost; choose another directory"
            )
    except OSError as error:
        raise PoseclockError(f"{error.filename}: {error.strerror}") from error


def write_checksums(directory: Path) -> None:
    (directory / _CHECKSUM_FILE).write_bytes(
        format_checksums({name: _hash_file(directory / name) for name in _list_files(directory)})
    )


@contextmanager
def replace_package(directory: Path, target: str) -> Iterator[Path]:
    """Yield an empty staging directory. On success, its contents replace those of `directory`."""
    is_new = not directory.exists()
    make_directory(directory)
    try:
        with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=directory.absolute()) as name:
            (new := Path(name, "new")).mkdir()
            (old := Path(name, "old")).mkdir()
            yield new
            write_checksums(new)
            check_output_directory(directory, target)
            for path in [*directory.iterdir()]:
                if path.name not in (Path(name).name, _GIT):
                    shutil.move(path, old)
            # The checksums move first, so that the next run can replace what an interrupted one left.
            for path in sorted(new.iterdir(), key=lambda path: path.name != _CHECKSUM_FILE):
                shutil.move(path, directory)
    except OSError as error:
        raise PoseclockError(f"{directory}: cannot be written: {error.strerror or error}") from error
    finally:
        if is_new:
            with suppress(OSError):
                directory.rmdir()


def _list_files(directory: Path, prefix: str = "") -> Iterator[str]:
    for path in sorted(directory.iterdir()):
        if path.name in _IGNORED_NAMES or (
            not prefix and (path.name in (_CHECKSUM_FILE, _GIT) or path.name.startswith(_STAGING_PREFIX))
        ):
            continue
        if path.is_dir() and not path.is_symlink():
            yield from _list_files(path, f"{prefix}{path.name}/")
        else:
            yield prefix + path.name


def _hash_file(path: Path) -> str:
    return hash_file(path) if path.is_file() else "-"
