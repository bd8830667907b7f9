"""Read-only detection of a damaged database or lost transactions."""

import sqlite3
from contextlib import closing
from pathlib import Path

from poseclock_devices.station.storage.commit_marker import CommitMarker, read_marker
from poseclock_devices.station.storage.errors import DatabaseDamagedError, get_primary_code, is_corruption
from poseclock_devices.station.storage.files import check_integrity, connect_read_only, get_file_size, get_sidecar_path
from poseclock_devices.station.storage.schema import DATABASE_FILENAME, check_compatibility, get_pragma, get_setting
from poseclock_devices.station.storage.snapshots import list_snapshots


def has_station_data(directory: Path) -> bool:
    """Return whether `directory` contains a database, or evidence that it once did."""
    path = directory / DATABASE_FILENAME
    return path.exists() or bool(
        get_file_size(get_sidecar_path(path, "wal")) or read_marker(directory) or list_snapshots(directory)
    )


def find_damage(directory: Path, *, compare_indexes: bool = True) -> str | None:
    """Return a description of the damage to the database in `directory`, or None if it is intact and current."""
    path, marker = directory / DATABASE_FILENAME, read_marker(directory)  # first: a running station may commit
    try:
        with closing(connect_read_only(path)) as connection:
            check_compatibility(connection, path)
            check_integrity(connection, compare_indexes=compare_indexes)
            _check_no_commit_lost(connection, marker)
    except sqlite3.Error as error:
        # SQLITE_ERROR is a missing table or an invalid header.
        if is_corruption(error) or get_primary_code(error) == sqlite3.SQLITE_ERROR:
            return str(error)
        raise
    return None


def _check_no_commit_lost(connection: sqlite3.Connection, marker: CommitMarker | None) -> None:
    if (
        not get_pragma(connection, "user_version")
        or (state := CommitMarker.from_database(connection)).station_id is None
    ):
        raise DatabaseDamagedError("it has no station id, so its write-ahead log was lost")
    # A downloaded backup has no keys. Like another station's database, it was installed deliberately.
    is_replacement = get_setting(connection, "owner_key") is None or (marker and marker.station_id != state.station_id)
    if marker and not is_replacement and state.revision < marker.revision:
        raise DatabaseDamagedError(f"it lacks the last {marker.revision - state.revision} of its commits")
