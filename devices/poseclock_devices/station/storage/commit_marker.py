"""A record of the last commit, stored outside the database.

SQLite treats a missing or damaged WAL as an interrupted write and opens the older state without an error. Comparing
that state with this record detects the loss.
"""

import os
import sqlite3
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from poseclock_devices.station.storage.schema import REVISION_KEY, get_sequence, get_setting

MARKER_FILENAME = "last-commit.json"
_MARKER_BYTES = 256  # a fixed size within one sector: an update in place is atomic and allocates no block


class CommitMarker(BaseModel):
    station_id: str | None
    revision: int
    last_hold_seq: int
    last_athlete_id: int

    @classmethod
    def from_database(cls, connection: sqlite3.Connection) -> Self:
        return cls(
            station_id=get_setting(connection, "station_id"),
            revision=get_setting(connection, REVISION_KEY) or 0,
            last_hold_seq=get_sequence(connection, "holds"),
            last_athlete_id=get_sequence(connection, "athletes"),
        )


def read_marker(directory: Path) -> CommitMarker | None:
    """Return None if the file is missing or invalid."""
    try:
        with (directory / MARKER_FILENAME).open("rb") as file:
            return CommitMarker.model_validate_json(file.read(_MARKER_BYTES))
    except (FileNotFoundError, ValidationError):
        return None


def write_marker(directory: Path, marker: CommitMarker) -> None:
    with os.fdopen(os.open(directory / MARKER_FILENAME, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(marker.model_dump_json().encode().ljust(_MARKER_BYTES))
        file.flush()
        os.fsync(file.fileno())
