"""The database's schema, its migrations and its `settings` table."""

import json
import sqlite3
from collections.abc import Collection
from pathlib import Path
from typing import Any

from poseclock.errors import PoseclockError
from poseclock_devices.station.names import fold_name

DATABASE_FILENAME = "station.db"
REVISION_KEY = "revision"  # incremented by every write transaction
RECOVERY_REPORT_KEY = "recovery_report"  # set until the owner acknowledges it
PURGE_KEY = "purge_token"  # set while the WAL or a snapshot may contain a removed athlete or a revoked key
_APPLICATION_ID = 0x50436C6B  # "PClk"
_BUILT_IN_STROKE_LABELS = ("backhand", "forehand")

# `user_version` is the number of migrations applied. A released migration is never changed.
_MIGRATIONS = (
    """
    CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE athletes (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL, folded TEXT NOT NULL UNIQUE);
    CREATE TABLE phones (
        token_sha256 TEXT PRIMARY KEY,
        athlete_id INTEGER NOT NULL REFERENCES athletes ON DELETE CASCADE
    );
    CREATE TABLE holds (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        time REAL NOT NULL,
        day TEXT NOT NULL,
        camera TEXT NOT NULL,
        zone TEXT NOT NULL,
        athlete_id INTEGER REFERENCES athletes ON DELETE CASCADE,
        label TEXT NOT NULL,
        start REAL NOT NULL,
        "end" REAL NOT NULL,
        duration REAL NOT NULL,
        confidence REAL NOT NULL,
        track INTEGER NOT NULL,
        variant TEXT,
        body_angle_deg REAL,
        elbow_bend_deg REAL,
        hip_bend_deg REAL,
        sway_percent REAL,
        corrected INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX holds_of_label ON holds (label);
    CREATE INDEX best_of_day ON holds (day, label, duration);
    CREATE INDEX history ON holds (athlete_id) WHERE athlete_id IS NOT NULL;
    CREATE INDEX history_of_label ON holds (athlete_id, label) WHERE athlete_id IS NOT NULL;
    CREATE INDEX records ON holds (athlete_id, label, duration) WHERE athlete_id IS NOT NULL;
    CREATE INDEX progress ON holds (athlete_id, label, day, duration) WHERE athlete_id IS NOT NULL;
    """,
    """
    ALTER TABLE holds ADD COLUMN kind TEXT NOT NULL DEFAULT 'hold';
    UPDATE holds SET kind = 'stroke' WHERE is_stroke_label(label);
    UPDATE OR IGNORE athletes SET folded = fold_name(name);
    DROP INDEX best_of_day;
    DROP INDEX records;
    DROP INDEX progress;
    CREATE INDEX holds_of_kind ON holds (kind);
    CREATE INDEX best_of_day ON holds (kind, day, label, duration);
    CREATE INDEX history_of_kind ON holds (athlete_id, kind) WHERE athlete_id IS NOT NULL;
    CREATE INDEX records ON holds (athlete_id, kind, label, duration) WHERE athlete_id IS NOT NULL;
    CREATE INDEX progress ON holds (athlete_id, kind, label, day, duration) WHERE athlete_id IS NOT NULL;
    """,
)
SCHEMA_VERSION = len(_MIGRATIONS)


def get_pragma(connection: sqlite3.Connection, name: str) -> int:
    return int(connection.execute(f"PRAGMA {name}").fetchone()[0])


def check_compatibility(connection: sqlite3.Connection, path: Path) -> None:
    """Raise PoseclockError if the file belongs to another application or has a newer schema."""
    if get_pragma(connection, "application_id") != _APPLICATION_ID and get_pragma(connection, "schema_version"):
        raise PoseclockError(f"{path}: is another program's database")
    if (version := get_pragma(connection, "user_version")) > SCHEMA_VERSION:
        raise PoseclockError(f"{path}: schema {version} needs a newer poseclock; this version reads {SCHEMA_VERSION}")


def migrate_schema(
    connection: sqlite3.Connection, stroke_labels: Collection[str], target_version: int = SCHEMA_VERSION
) -> None:
    """Apply each pending migration in one transaction.

    Schema 1 did not store a row's kind. A row becomes a stroke if its label is in `stroke_labels` or belongs to the
    built-in stroke model.
    """
    connection.create_function("is_stroke_label", 1, {*_BUILT_IN_STROKE_LABELS, *stroke_labels}.__contains__)
    connection.create_function("fold_name", 1, fold_name)
    for version in range(get_pragma(connection, "user_version"), target_version):
        pragmas = f"PRAGMA user_version = {version + 1}; PRAGMA application_id = {_APPLICATION_ID};"
        connection.executescript(f"BEGIN IMMEDIATE; {_MIGRATIONS[version]} {pragmas} COMMIT")


def get_setting(connection: sqlite3.Connection, key: str) -> Any:
    row = connection.execute("SELECT value FROM settings WHERE key = ?", [key]).fetchone()
    try:
        return row and json.loads(row[0])
    except (TypeError, ValueError) as error:
        raise sqlite3.DatabaseError(f"the setting {key} is not JSON") from error


def put_setting(connection: sqlite3.Connection, key: str, value: object) -> None:
    connection.execute("REPLACE INTO settings VALUES (?, ?)", [key, json.dumps(value)])


def delete_setting(connection: sqlite3.Connection, key: str) -> None:
    connection.execute("DELETE FROM settings WHERE key = ?", [key])


def insert_row(connection: sqlite3.Connection, table: str, row: dict[str, Any], conflict_clause: str = "") -> None:
    columns, placeholders = ", ".join(f'"{name}"' for name in row), ", ".join("?" * len(row))
    connection.execute(f"INSERT INTO {table} ({columns}) VALUES ({placeholders}) {conflict_clause}", [*row.values()])


def get_sequence(connection: sqlite3.Connection, table: str) -> int:
    """Return the largest AUTOINCREMENT key that `table` has ever had."""
    row = connection.execute("SELECT seq FROM sqlite_sequence WHERE name = ?", [table]).fetchone()
    return int(row[0]) if row else 0


def advance_sequence(connection: sqlite3.Connection, table: str, minimum: int) -> None:
    """Make every future AUTOINCREMENT key of `table` greater than `minimum`."""
    sequence = max(minimum, get_sequence(connection, table))
    connection.execute("DELETE FROM sqlite_sequence WHERE name = ?", [table])
    connection.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", [table, sequence])
