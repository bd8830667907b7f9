"""Rebuilding a damaged database in memory, from a snapshot and the rows that are still readable."""

import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any

from poseclock_devices.station.storage.commit_marker import CommitMarker, read_marker
from poseclock_devices.station.storage.files import (
    check_integrity,
    connect_memory,
    connect_read_only,
    get_sidecar_path,
    load_into_memory,
)
from poseclock_devices.station.storage.schema import (
    DATABASE_FILENAME,
    RECOVERY_REPORT_KEY,
    REVISION_KEY,
    SCHEMA_VERSION,
    advance_sequence,
    get_pragma,
    get_sequence,
    get_setting,
    insert_row,
    migrate_schema,
    put_setting,
)
from poseclock_devices.station.storage.snapshots import list_snapshots

_MAX_CONSECUTIVE_READ_ERRORS = 10_000  # rowids; about 250 pages of holds


@dataclass(frozen=True)
class Recovery:
    connection: sqlite3.Connection  # to the rebuilt database, in memory
    quarantine_path: Path  # for the damaged file
    report: str


def rebuild_database(directory: Path, damage: str, stroke_labels: Collection[str]) -> Recovery:
    """Return a rebuilt database with the current schema and the report for the owner. No file is modified."""
    path, marker = directory / DATABASE_FILENAME, read_marker(directory)
    rebuilt, base_path = _load_newest_intact_copy(path, marker)
    last_hold_seq = marker.last_hold_seq if marker else None
    base_seq, base_row_count = (get_sequence(rebuilt, "holds"), _count_holds(rebuilt)) if base_path else (0, 0)
    athlete_seq = get_sequence(rebuilt, "athletes") if base_path else 0
    for ignore_wal in (False,) if base_path == path else (True, False):  # older rows first
        # With writable_schema, SQLite also reads a file that is shorter than its header states.
        with (
            suppress(sqlite3.Error),
            closing(connect_read_only(path, "PRAGMA writable_schema = ON", ignore_wal=ignore_wal)) as damaged,
        ):
            if 0 < (version := get_pragma(damaged, "user_version")) <= SCHEMA_VERSION:
                migrate_schema(rebuilt, stroke_labels, version)
                _copy_readable_rows(damaged, rebuilt)
                last_hold_seq = max(last_hold_seq or 0, get_sequence(damaged, "holds")) or last_hold_seq
    migrate_schema(rebuilt, stroke_labels)
    advance_sequence(rebuilt, "holds", last_hold_seq or 0)
    advance_sequence(rebuilt, "athletes", marker.last_athlete_id if marker else 0)

    now = datetime.now()
    quarantine_paths = (directory / f"damaged-{now:%Y%m%d-%H%M%S}-{number}.db" for number in count(1))
    quarantine_path = next(candidate for candidate in quarantine_paths if not [*directory.glob(f"{candidate.name}*")])
    sentences = [f"On {now:%Y-%m-%d at %H:%M} the database was found damaged: {damage}."]
    if base_path is None:
        sentences.append("There was no intact snapshot, so only the rows that could still be read were recovered.")
    elif base_path == path:
        sentences.append("It was recovered up to its last intact commit.")
    else:
        snapshot_time = datetime.fromtimestamp(base_path.stat().st_mtime)
        sentences.append(
            f"It was recovered from the snapshot of {snapshot_time:%Y-%m-%d %H:%M} and the newer rows that could still "
            "be read. Other changes since then may be lost."
        )
    lost_count = "unknown"
    if last_hold_seq is not None:
        missing_count = last_hold_seq - base_seq - (_count_holds(rebuilt) - base_row_count)
        lost_count = f"up to {missing_count}" if missing_count > 0 else "none"
    sentences.append(f"Holds lost: {lost_count}.")
    salvaged_count = rebuilt.execute("SELECT count(*) FROM athletes WHERE id > ?", [athlete_seq]).fetchone()[0]
    if marker and (lost_athlete_count := marker.last_athlete_id - athlete_seq - salvaged_count) > 0:
        sentences.append(f"Athletes lost: up to {lost_athlete_count}; their holds are kept without a name.")
    if path.exists() or get_sidecar_path(path, "wal").exists():
        sentences.append(f"The damaged file is kept as {quarantine_path.name}.")
    report = " ".join(sentences)
    put_setting(rebuilt, RECOVERY_REPORT_KEY, report)
    return Recovery(rebuilt, quarantine_path, report)


def quarantine_database(path: Path, quarantine_path: Path) -> None:
    """Rename the database and its WAL. A connection that is closed afterwards does not checkpoint into it."""
    for suffix in ("", "-wal", "-journal"):
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").rename(f"{quarantine_path}{suffix}")
    get_sidecar_path(path, "shm").unlink(missing_ok=True)


def _load_newest_intact_copy(path: Path, marker: CommitMarker | None) -> tuple[sqlite3.Connection, Path | None]:
    """Return the copy and its path. The database is a candidate: without its WAL it is intact but outdated.

    While a station runs, the WAL index still refers to a lost WAL, so only a read that ignores both succeeds.
    """
    candidates = [(revision, snapshot, False) for revision, snapshot in list_snapshots(path.parent).items()]
    for ignore_wal in (True, False):
        with suppress(sqlite3.Error), closing(connect_read_only(path, ignore_wal=ignore_wal)) as connection:
            candidates.insert(0, (get_setting(connection, REVISION_KEY) or 0, path, ignore_wal))
    for _, candidate, ignore_wal in sorted(candidates, key=lambda item: -item[0]):
        with suppress(sqlite3.Error):
            memory_copy = load_into_memory(candidate, ignore_wal=ignore_wal)
            check_integrity(memory_copy)
            station_id = CommitMarker.from_database(memory_copy).station_id
            if marker is None or marker.station_id == station_id:
                return memory_copy, candidate
    return connect_memory(), None


def _copy_readable_rows(damaged: sqlite3.Connection, rebuilt: sqlite3.Connection) -> None:
    """Copy the settings, and the athletes, phones and holds that are newer than `rebuilt`."""
    settings = {}
    for row in _read_rows(damaged, "settings", 0):
        with suppress(TypeError, ValueError):
            settings[row["key"]] = json.loads(row["value"])
    if settings.get(REVISION_KEY, float("inf")) >= (get_setting(rebuilt, REVISION_KEY) or 0):
        for key, value in settings.items():
            put_setting(rebuilt, key, value)
    for table, first_rowid in (("athletes", get_sequence(rebuilt, "athletes") + 1), ("phones", 0)):
        for row in _read_rows(damaged, table, first_rowid):
            _try_insert_row(rebuilt, table, row)
    athlete_ids = {row[0] for row in rebuilt.execute("SELECT id FROM athletes")}
    for row in _read_rows(damaged, "holds", get_sequence(rebuilt, "holds") + 1):
        _try_insert_row(rebuilt, "holds", row if row["athlete_id"] in athlete_ids else row | {"athlete_id": None})


def _read_rows(damaged: sqlite3.Connection, table: str, first_rowid: int) -> Iterator[dict[str, Any]]:
    """Seek to each row separately, so that a corrupt page loses only its own rows."""
    query = f"SELECT rowid AS source_rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    rowid, error_count = first_rowid, 0
    while error_count < _MAX_CONSECUTIVE_READ_ERRORS:
        try:
            row = damaged.execute(query, [rowid]).fetchone()
        except sqlite3.Error:
            rowid, error_count = rowid + 1, error_count + 1
            continue
        if row is None or row["source_rowid"] < rowid:
            return
        values = dict(row)
        rowid, error_count = values.pop("source_rowid") + 1, 0
        yield values


def _try_insert_row(rebuilt: sqlite3.Connection, table: str, row: dict[str, Any]) -> None:
    """Skip a row that is already present or violates a constraint."""
    with suppress(sqlite3.IntegrityError):
        insert_row(rebuilt, table, row)


def _count_holds(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT count(*) FROM holds").fetchone()[0])
