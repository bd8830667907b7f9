"""Opening and copying SQLite files."""

import errno
import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from poseclock_devices.station.storage.errors import DatabaseDamagedError, get_free_bytes
from poseclock_devices.station.storage.schema import get_pragma

BUSY_TIMEOUT_S = 10.0
_TEMPORARY_PREFIX = "temporary-"


def get_sidecar_path(path: Path, suffix: str) -> Path:
    return path.with_name(f"{path.name}-{suffix}")


def get_file_size(path: Path) -> int:
    """Return 0 for a missing file."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def connect_memory() -> sqlite3.Connection:
    return _connect(":memory:", "PRAGMA foreign_keys = ON")


def connect_read_write(path: Path) -> sqlite3.Connection:
    pragmas = "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
    return _connect(_get_uri(path, "mode=rw"), pragmas)


def connect_read_only(path: Path, pragmas: str = "", *, ignore_wal: bool = False) -> sqlite3.Connection:
    """Open `path` without modifying it or its WAL. This needs no free disk space."""
    pragmas += "; PRAGMA schema_version"  # the first read opens the WAL
    if ignore_wal or not get_sidecar_path(path, "wal").exists():  # without a WAL, no other connection is open
        return _connect(_get_uri(path, "immutable=1"), pragmas)
    try:
        return _connect(_get_uri(path, "mode=ro"), pragmas)
    except sqlite3.OperationalError:  # the WAL index cannot be written, so SQLite must build it on the heap
        return _connect(_get_uri(path, "mode=ro&readonly_shm=1"), pragmas)


def load_into_memory(path: Path, *, ignore_wal: bool = False) -> sqlite3.Connection:
    with closing(connect_read_only(path, ignore_wal=ignore_wal)) as source:
        source.backup(memory_copy := connect_memory())
    return memory_copy


def check_integrity(connection: sqlite3.Connection, *, compare_indexes: bool = True) -> None:
    """Raise an error for which `is_corruption` is true if the database is corrupt."""
    if connection.execute(f"PRAGMA {'integrity' if compare_indexes else 'quick'}_check(1)").fetchone()[0] != "ok":
        raise DatabaseDamagedError("it fails SQLite's integrity check")


@contextmanager
def create_verified_copy(
    source: sqlite3.Connection, directory: Path, script: str = "", reserved_bytes: int = 0
) -> Iterator[Path]:
    """Yield a temporary copy of `source` that has passed the integrity check, with `script` applied.

    Nothing is written unless `reserved_bytes` would remain free.
    """
    if get_free_bytes(directory) < get_pragma(source, "page_count") * get_pragma(source, "page_size") + reserved_bytes:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    descriptor, name = tempfile.mkstemp(prefix=_TEMPORARY_PREFIX, dir=directory)
    os.close(descriptor)
    try:
        with closing(sqlite3.connect(name)) as copy:
            source.backup(copy)
            check_integrity(copy)
            copy.executescript(f"PRAGMA journal_mode = DELETE; PRAGMA secure_delete = ON; {script}")
        yield Path(name)
    finally:
        for path in directory.glob(f"{Path(name).name}*"):
            path.unlink()


def rename_durably(source: Path, target: Path) -> None:
    source.replace(target)
    descriptor = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_temporary_files(directory: Path) -> None:
    """Remove the copies that a crash left, which could contain an athlete who is removed later."""
    for path in (*directory.glob(f"{_TEMPORARY_PREFIX}*"), *directory.glob("backup-*/copy")):
        path.unlink()


def _get_uri(path: Path, query: str) -> str:
    if not get_file_size(path):  # SQLite would take it for a new database and delete its WAL
        raise DatabaseDamagedError("it is empty" if path.exists() else "it is missing")
    return f"{path.absolute().as_uri()}?{query}"


def _connect(uri: str, pragmas: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False, uri=True)
    connection.row_factory = sqlite3.Row
    try:
        connection.executescript(pragmas)
    except sqlite3.Error:
        connection.close()
        raise
    return connection
