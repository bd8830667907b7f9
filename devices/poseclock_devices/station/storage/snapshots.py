"""Automatic copies of the database, bounded in number and write rate."""

import re
import sqlite3
from pathlib import Path

from poseclock_devices.station.storage.files import create_verified_copy, rename_durably
from poseclock_devices.station.storage.schema import REVISION_KEY, get_setting

MAX_SNAPSHOT_COUNT = 2
MIN_SNAPSHOT_INTERVAL_S = 60.0
MAX_SNAPSHOT_BYTES_PER_DAY = 500e6
_RESERVED_BYTES = 10**7  # left free for new holds


def list_snapshots(directory: Path) -> dict[int, Path]:
    """Return the snapshots by revision, newest first. The order does not depend on the system clock."""
    matches = (re.fullmatch(r"snapshot-(\d+)\.db", path.name) for path in directory.glob("snapshot-*.db"))
    return dict(sorted(((int(match[1]), directory / match[0]) for match in matches if match), reverse=True))


def get_snapshot_interval_s(database_bytes: int) -> float:
    return max(MIN_SNAPSHOT_INTERVAL_S, 86_400 * database_bytes / MAX_SNAPSHOT_BYTES_PER_DAY)


def write_snapshot(source: sqlite3.Connection, directory: Path) -> None:
    """Write a snapshot. Older ones are removed only after it is verified and on the disk."""
    source.execute("BEGIN")
    revision = get_setting(source, REVISION_KEY)
    with create_verified_copy(source, directory, reserved_bytes=_RESERVED_BYTES) as copy_path:
        rename_durably(copy_path, directory / f"snapshot-{revision}.db")
    for path in [*list_snapshots(directory).values()][MAX_SNAPSHOT_COUNT:]:
        path.unlink()


def remove_snapshots_before(directory: Path, min_revision: int) -> None:
    for revision, path in list_snapshots(directory).items():
        if revision < min_revision:
            path.unlink()
