"""An export's output directory. Its files are written all or none, and replace only those of an earlier export."""

import hashlib
import os
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from poseclock.errors import PoseclockError
from poseclock.formats.bundle import SUFFIX
from poseclock.formats.files import hash_file, make_directory, write_atomically

CHECKSUM_FILE = "SHA256SUMS"
KERAS_FILE = "classifier.keras"


def check_writable_directory(directory: Path) -> None:
    """Raise an error if `directory` can be neither created nor written to."""
    nearest = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise PoseclockError(f"{nearest}: exists and is not a folder")
    if not os.access(nearest, os.W_OK | os.R_OK):
        raise PoseclockError(f"{nearest}: no permission to write there")


def read_checksums(path: Path) -> dict[str, str]:
    """Return each file name's SHA-256 from a file in `sha256sum` format, or an empty dict if `path` is absent."""
    lines = path.read_text("utf-8", "replace").splitlines() if path.is_file() else []
    return dict(line.partition("  ")[::-2] for line in lines)


def format_checksums(hashes: Mapping[str, str]) -> bytes:
    return "".join(f"{sha256}  {name}\n" for name, sha256 in hashes.items()).encode(errors="replace")


def check_output_directory(directory: Path, names: Collection[str]) -> list[Path]:
    """Return the unmodified files of an earlier export. Raise an error if `names` would overwrite any other file."""
    check_writable_directory(directory)
    earlier_paths = []
    if KERAS_FILE in (hashes := read_checksums(directory / CHECKSUM_FILE)):
        listed = (path for path in directory.iterdir() if path.name in hashes and path.is_file())
        earlier_paths = [
            *(path for path in listed if hash_file(path) == hashes[path.name]),
            directory / CHECKSUM_FILE,
        ]
    for path in (directory / name for name in (*names, CHECKSUM_FILE)):
        if os.path.lexists(path) and path not in earlier_paths:
            raise PoseclockError(f"{path}: is not an unmodified export, and would be lost; choose another directory")
    return earlier_paths


def write_output_directory(directory: Path, files: Mapping[str, bytes]) -> None:
    earlier_paths = check_output_directory(directory, files)
    hashes = {path.name: hash_file(path) for path in earlier_paths if path.suffix == SUFFIX}
    hashes |= {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    make_directory(directory)
    with ExitStack() as stack:
        for name, content in {CHECKSUM_FILE: format_checksums(hashes), **files}.items():
            stack.enter_context(write_atomically(directory / name)).write_bytes(content)
    # A stale classifier would be mistaken for part of this export. Another model's bundle is self-contained, and stays.
    for path in earlier_paths:
        if path.name not in files and path.name.startswith("classifier."):
            path.unlink()
