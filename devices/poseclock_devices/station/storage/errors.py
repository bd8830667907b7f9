"""Classification of storage errors."""

import errno
import os
import shutil
import sqlite3
from pathlib import Path

STORAGE_ERRORS = (sqlite3.Error, OSError)
DISK_FULL = "the disk is full"
_DISK_FAILING = "the disk is full or failing"
_FULL_DISK_BYTES = 2**20
_CAUSES_BY_ERRNO = {
    errno.ENOSPC: DISK_FULL,
    errno.EDQUOT: DISK_FULL,
    errno.EFBIG: DISK_FULL,
    errno.EROFS: "the disk is read-only",
    errno.EIO: _DISK_FAILING,
}


class StorageUnavailableError(sqlite3.OperationalError):
    """The database cannot be used now. The message is the cause, as shown on the TV."""


class DatabaseDamagedError(sqlite3.DatabaseError):
    """The database is corrupt, or lacks committed transactions."""


def get_primary_code(error: BaseException) -> int:
    """Return SQLite's primary result code, or 0 if `error` has none."""
    return (getattr(error, "sqlite_errorcode", None) or 0) & 0xFF


def is_corruption(error: BaseException) -> bool:
    # The sqlite3 module raises the base class for SQLITE_CORRUPT and SQLITE_NOTADB only.
    if type(error) in (sqlite3.DatabaseError, DatabaseDamagedError):
        return True
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_IOERR_SHORT_READ  # the WAL was removed while open


def get_free_bytes(directory: Path) -> int:
    """Return the free space of the file system that contains, or would contain, `directory`."""
    existing = next(path for path in (directory, *directory.absolute().parents) if os.path.exists(path))
    return shutil.disk_usage(existing).free


def get_transient_cause(error: BaseException, directory: Path) -> str | None:
    """Return the cause of an error that can end while the station runs, or None for any other error."""
    if isinstance(error, StorageUnavailableError):
        return str(error)
    if isinstance(error, OSError):
        return _CAUSES_BY_ERRNO.get(error.errno or 0)
    if is_corruption(error):
        return "the database is damaged"
    code = get_primary_code(error)
    if code == sqlite3.SQLITE_BUSY:
        return "another program has locked the database"
    if code == sqlite3.SQLITE_FULL:
        return DISK_FULL
    if code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN) and get_free_bytes(directory) < _FULL_DISK_BYTES:
        return DISK_FULL
    return _DISK_FAILING if code == sqlite3.SQLITE_IOERR else None


def describe_error(error: BaseException, directory: Path) -> str:
    return get_transient_cause(error, directory) or str(getattr(error, "strerror", None) or error)
