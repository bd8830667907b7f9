"""Connections to the station's SQLite file, with a read-only fallback in memory while the file cannot be written."""

import logging
import secrets
import sqlite3
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from poseclock.errors import PoseclockError
from poseclock_devices.station.storage import files
from poseclock_devices.station.storage.commit_marker import CommitMarker, read_marker, write_marker
from poseclock_devices.station.storage.errors import (
    STORAGE_ERRORS,
    StorageUnavailableError,
    describe_error,
    get_transient_cause,
    is_corruption,
)
from poseclock_devices.station.storage.inspection import find_damage, has_station_data
from poseclock_devices.station.storage.lock import lock_directory
from poseclock_devices.station.storage.recovery import Recovery, quarantine_database, rebuild_database
from poseclock_devices.station.storage.schema import (
    DATABASE_FILENAME,
    PURGE_KEY,
    RECOVERY_REPORT_KEY,
    REVISION_KEY,
    get_setting,
    migrate_schema,
    put_setting,
)
from poseclock_devices.station.storage.snapshots import list_snapshots
from poseclock_devices.station.types import Role

log = logging.getLogger("poseclock")

_REWRITE_ATHLETES = """
    PRAGMA foreign_keys = OFF; PRAGMA temp_store = MEMORY; BEGIN IMMEDIATE;
    CREATE TEMP TABLE kept AS SELECT * FROM athletes; DELETE FROM athletes; INSERT INTO athletes SELECT * FROM kept;
    COMMIT
"""


def generate_secret() -> str:
    return secrets.token_urlsafe(16)


def request_purge(connection: sqlite3.Connection) -> None:
    """Make `Maintenance` erase what this transaction removes from the WAL and the snapshots, even after a restart."""
    put_setting(connection, PURGE_KEY, secrets.token_hex(8))


class Database:
    """Each use opens a new connection, so the methods are thread-safe. A commit is on the disk before it returns.

    The constructor locks `directory`, recovers a damaged file and migrates the schema; see `migrate_schema` for
    `stroke_labels`. If the disk cannot be written, reads use a copy in memory and writes fail until `reopen` succeeds.
    """

    def __init__(self, directory: Path, stroke_labels: Collection[str] = ()) -> None:
        self.path = directory / DATABASE_FILENAME
        self.revision = 0
        self.damage: str | None = None  # detected, and not yet recovered from
        self._stroke_labels = stroke_labels
        self._identity = {
            "station_id": secrets.token_hex(4),
            "gym_key": generate_secret(),
            "owner_key": generate_secret(),
        }
        self._open_error: str | None = None
        self._lock_file: IO[bytes] | None = None
        self._idle_connection: sqlite3.Connection | None = None  # keeps the WAL index alive between uses
        self._memory_copy: sqlite3.Connection | None = None
        self._recovery: Recovery | None = None  # rebuilt, and not yet on the disk
        self._file_signature: tuple[int, ...] | None = None
        self._write_lock = threading.Lock()  # up to SQLite 3.51.2, a checkpoint during a commit can lose pages
        self._memory_lock = threading.RLock()
        self._connections_changed = threading.Condition()
        self._connection_count = 0
        try:
            self._open_or_fall_back()
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise PoseclockError(f"{directory}: {error.strerror}") from error
            if isinstance(error, sqlite3.Error):
                raise PoseclockError(f"{self.path}: cannot be opened: {error}") from error
            raise

    @property
    def write_error(self) -> str | None:
        """Return the reason why every write is refused, or None."""
        return self._open_error or ("the database is damaged" if self.damage or self._memory_copy else None)

    @contextmanager
    def open_connection(self) -> Iterator[sqlite3.Connection]:
        with self._connections_changed:
            memory_copy = self._memory_copy
            self._connection_count += memory_copy is None
        if memory_copy is not None:
            with self._memory_lock, memory_copy:
                yield memory_copy
            return
        try:
            with closing(files.connect_read_write(self.path)) as connection:
                yield connection
        except sqlite3.Error as error:
            if is_corruption(error):
                self.mark_damaged(str(error))
            raise
        finally:
            with self._connections_changed:
                self._connection_count -= 1
                self._connections_changed.notify_all()

    @contextmanager
    def open_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a write transaction, which is committed on exit."""
        with self._connect_writer() as connection, self._run_transaction(connection):
            yield connection

    def query(self, sql: str, parameters: Sequence[object] | Mapping[str, object] = ()) -> list[sqlite3.Row]:
        with self.open_connection() as connection:
            return connection.execute(sql, parameters).fetchall()

    def get_setting(self, key: str) -> Any:
        with self.open_connection() as connection:
            return get_setting(connection, key)

    def get_keys(self) -> dict[Role, str]:
        return {"gym": self.get_setting("gym_key"), "owner": self.get_setting("owner_key")}

    def put_setting(self, key: str, value: object) -> None:
        with self.open_transaction() as connection:
            put_setting(connection, key, value)

    def rotate_key(self, role: Role) -> str:
        with self.open_transaction() as connection:
            put_setting(connection, f"{role}_key", key := generate_secret())
            request_purge(connection)  # a recovery must not restore the revoked key
        self._identity[f"{role}_key"] = key
        return key

    def rewrite_athletes(self) -> None:
        """Rewrite the table, because `secure_delete` misses the copies of rows that B-tree rebalancing leaves."""
        with self._connect_writer() as connection:
            connection.executescript(_REWRITE_ATHLETES)

    def checkpoint(self) -> bool:
        """Move the WAL into the main file and truncate it. Return False, without waiting, if a reader prevents that."""
        if not files.get_file_size(files.get_sidecar_path(self.path, "wal")):
            return True
        with self._connect_writer() as connection:
            connection.execute("PRAGMA busy_timeout = 0")
            was_unchanged = self._file_signature == self._get_file_signature()
            is_busy = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            if was_unchanged:
                self._file_signature = self._get_file_signature()
        return not is_busy

    def detect_external_change(self) -> bool:
        """Return whether anything but `checkpoint` has modified the file or replaced the WAL since the last call."""
        previous, self._file_signature = self._file_signature, self._get_file_signature()
        return previous != self._file_signature

    def open_backup(self) -> IO[bytes]:
        """Return a verified copy as an unlinked file. It has no keys, so it discloses none and restores none."""
        if self.write_error:
            raise StorageUnavailableError(self.write_error)
        script = f"DELETE FROM settings WHERE key IN ('gym_key', 'owner_key', '{RECOVERY_REPORT_KEY}')"
        with (
            self.open_connection() as connection,
            files.create_verified_copy(connection, self.path.parent, script) as path,
        ):
            return path.open("rb")

    def mark_damaged(self, damage: str) -> None:
        if not self.damage:
            log.error("The database is damaged: %s", damage)
            self.damage = damage

    def reopen(self) -> None:
        """Recover from `damage`, or leave the fallback in memory. `write_error` remains set if that fails."""
        try:
            with self._write_lock:
                self._open_or_fall_back()
        except (*STORAGE_ERRORS, PoseclockError) as error:
            self._open_error = describe_error(error, self.path.parent)

    def close(self) -> None:
        if self._idle_connection is not None:
            with suppress(*STORAGE_ERRORS):  # SQLite checkpoints on close only if no other program has the file open
                self.checkpoint()
        for resource in (self._idle_connection, self._memory_copy, self._lock_file):
            if resource is not None:
                resource.close()

    @contextmanager
    def _connect_writer(self) -> Iterator[sqlite3.Connection]:
        if not self._write_lock.acquire(timeout=files.BUSY_TIMEOUT_S):
            raise StorageUnavailableError(self.write_error or "the database is busy")
        try:
            if self.write_error:
                raise StorageUnavailableError(self.write_error)
            with self.open_connection() as connection:
                yield connection
        finally:
            self._write_lock.release()

    @contextmanager
    def _run_transaction(self, connection: sqlite3.Connection) -> Iterator[None]:
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            yield
            put_setting(connection, REVISION_KEY, self.revision + 1)
            marker = CommitMarker.from_database(connection)
        self.revision = marker.revision
        with suppress(OSError):  # the commit has succeeded, and an outdated marker reports no false loss
            write_marker(self.path.parent, marker)

    def _open_or_fall_back(self, may_retry: bool = True) -> None:
        try:
            self._open_file()
        except STORAGE_ERRORS as error:
            if is_corruption(error) and may_retry:  # a migration found what the quick check does not
                self.mark_damaged(str(error))
                self._open_or_fall_back(may_retry=False)
                return
            if (cause := get_transient_cause(error, self.path.parent)) is None:
                raise
            if self._memory_copy is None:
                self._rebuild_if_damaged()
            if self._memory_copy is None:
                exists = self.path.exists()
                self._use_memory_copy(files.load_into_memory(self.path) if exists else files.connect_memory())
            if cause != self._open_error:
                log.error("Nothing can be saved: %s", cause)
            self._open_error = cause

    def _open_file(self) -> None:
        directory = self.path.parent
        if self._lock_file is None:
            self._lock_file = lock_directory(directory)
            files.remove_temporary_files(directory)
        if self._memory_copy is None or self.damage:
            self._rebuild_if_damaged()
        if self._memory_copy is None and not self.path.exists():
            self._use_memory_copy(files.connect_memory())
        if self._memory_copy is not None and (self._recovery or not self.path.exists()):
            self._install_memory_copy(self._memory_copy)
        self.path.chmod(0o600)
        connection = files.connect_read_write(self.path)
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            migrate_schema(connection, self._stroke_labels)
            marker = read_marker(directory)
            revisions = (get_setting(connection, REVISION_KEY) or 0, marker.revision if marker else 0)
            self.revision = max(*revisions, *list_snapshots(directory))
            with self._run_transaction(connection):  # also proves that the disk is writable
                is_restored_backup = get_setting(connection, "owner_key") is None
                if is_restored_backup or (marker and marker.station_id != get_setting(connection, "station_id")):
                    request_purge(connection)  # the snapshots belong to the database that this one replaced
                self._initialize_identity(connection)
        except BaseException:
            connection.close()
            raise
        if self._open_error:
            log.warning("The database is writable again")
        self._idle_connection, self._memory_copy, self._open_error = connection, None, None

    def _rebuild_if_damaged(self) -> None:
        directory = self.path.parent
        if not self.damage and has_station_data(directory):
            self.damage = find_damage(directory, compare_indexes=False)
        if self.damage:
            self._recovery = rebuild_database(directory, self.damage, self._stroke_labels)
            log.error("%s", self._recovery.report)
            self._use_memory_copy(self._recovery.connection)
            self.damage = None

    def _use_memory_copy(self, memory_copy: sqlite3.Connection) -> None:
        migrate_schema(memory_copy, self._stroke_labels)
        self._initialize_identity(memory_copy)
        with self._connections_changed:
            self._memory_copy = memory_copy

    def _install_memory_copy(self, memory_copy: sqlite3.Connection) -> None:
        """Write `memory_copy` to the disk. The damaged file is renamed only after its replacement is complete."""
        with self._connections_changed:
            if not self._connections_changed.wait_for(lambda: not self._connection_count, files.BUSY_TIMEOUT_S):
                raise StorageUnavailableError("the database is busy")
        with self._memory_lock, files.create_verified_copy(memory_copy, self.path.parent) as copy_path:
            if self._recovery:
                quarantine_database(self.path, self._recovery.quarantine_path)
            if self._idle_connection is not None:
                self._idle_connection.close()
            self._recovery = None
            files.rename_durably(copy_path, self.path)

    def _initialize_identity(self, connection: sqlite3.Connection) -> None:
        """Store the station id and keys where they are missing, and remember them for a recovery."""
        for key, value in self._identity.items():
            if (stored := get_setting(connection, key)) is None:
                put_setting(connection, key, value)
            self._identity[key] = stored or value

    def _get_file_signature(self) -> tuple[int, ...] | None:
        with suppress(FileNotFoundError):
            status = self.path.stat()
            return (
                status.st_ino,
                status.st_size,
                status.st_mtime_ns,
                files.get_sidecar_path(self.path, "wal").stat().st_ino,
            )
        return None
