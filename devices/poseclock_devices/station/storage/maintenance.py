"""Periodic work on the database: checkpoints, integrity checks, snapshots, purges and recovery."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.errors import STORAGE_ERRORS, describe_error, is_corruption
from poseclock_devices.station.storage.files import get_file_size
from poseclock_devices.station.storage.inspection import find_damage
from poseclock_devices.station.storage.schema import PURGE_KEY, RECOVERY_REPORT_KEY, delete_setting, get_setting
from poseclock_devices.station.storage.snapshots import (
    get_snapshot_interval_s,
    list_snapshots,
    remove_snapshots_before,
    write_snapshot,
)

log = logging.getLogger("poseclock")

MAINTENANCE_INTERVAL_S = 2.0
INTEGRITY_CHECK_INTERVAL_S = 600.0
MIN_RECOVERY_INTERVAL_S = 600.0  # each recovery keeps a file, so a failing disk must not recover in a loop
_MAX_CHECK_DUTY_CYCLE = 0.01
_MAX_REOPEN_DUTY_CYCLE = 0.1  # a failed attempt may have written a large copy or migration
_PURGE_RETRY_S = 0.05


class Maintenance:
    """The methods block, so the event loop calls them in a thread. The attributes are safe to read from the loop."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.monotonic) -> None:
        self._database, self._directory, self._clock = database, database.path.parent, clock
        self._lock = threading.Lock()
        self.snapshot_error: str | None = None
        self.recovery_report: str | None = database.get_setting(RECOVERY_REPORT_KEY)
        self.is_purge_pending = False
        self._next_check_s = self._next_recovery_s = self._next_reopen_s = self._last_snapshot_s = -math.inf
        if newest := next(iter(list_snapshots(self._directory).values()), None):
            self._last_snapshot_s = clock() - abs(time.time() - newest.stat().st_mtime)

    def run_pending_tasks(self) -> bool:
        """Return whether the database was reopened, so that its settings may have changed."""
        database = self._database
        with self._lock:
            if database.write_error is None:
                with suppress(*STORAGE_ERRORS):  # retried on the next call; `Database` records corruption
                    self._check_integrity_if_due()
                with suppress(*STORAGE_ERRORS):
                    self._purge_if_pending()
                    database.checkpoint()
                    self._write_snapshot_if_due()
            if database.write_error is None or (started_s := self._clock()) < self._next_reopen_s:
                return False
            if database.damage:
                if started_s < self._next_recovery_s:
                    return False
                self._next_recovery_s = started_s + MIN_RECOVERY_INTERVAL_S
            database.reopen()
            self._next_reopen_s = started_s + (self._clock() - started_s) / _MAX_REOPEN_DUTY_CYCLE
            with suppress(*STORAGE_ERRORS):
                self.recovery_report = database.get_setting(RECOVERY_REPORT_KEY)
            return database.write_error is None

    def wait_for_purge(self, timeout_s: float) -> bool:
        """Return whether removed data was erased from the WAL and the snapshots within `timeout_s`."""
        deadline_s = time.monotonic() + timeout_s
        while (remaining_s := deadline_s - time.monotonic()) > 0 and self._lock.acquire(timeout=remaining_s):
            try:
                with suppress(*STORAGE_ERRORS):
                    if self._purge_if_pending():
                        return True
            finally:
                self._lock.release()
            time.sleep(_PURGE_RETRY_S)
        self.is_purge_pending = True
        return False

    def clear_recovery_report(self) -> None:
        with self._database.open_transaction() as connection:
            delete_setting(connection, RECOVERY_REPORT_KEY)
        self.recovery_report = None

    def _check_integrity_if_due(self) -> None:
        if not self._database.detect_external_change() and self._clock() < self._next_check_s:
            return
        started_s = self._clock()
        if damage := find_damage(self._directory):
            self._database.mark_damaged(damage)
        duration_s = self._clock() - started_s
        self._next_check_s = started_s + max(INTEGRITY_CHECK_INTERVAL_S, duration_s / _MAX_CHECK_DUTY_CYCLE)

    def _purge_if_pending(self) -> bool:
        """Return False while a reader of the database prevents the purge."""
        database = self._database
        token = database.get_setting(PURGE_KEY)
        self.is_purge_pending = token is not None
        if token is None:
            return True
        if not database.checkpoint():
            return False
        database.rewrite_athletes()
        if not database.checkpoint():
            return False
        revision = database.revision
        self._write_snapshot()
        if database.damage:  # recovery needs the old snapshots
            return False
        remove_snapshots_before(self._directory, revision)
        with database.open_transaction() as connection:
            if get_setting(connection, PURGE_KEY) != token:  # another purge was requested meanwhile
                return False
            delete_setting(connection, PURGE_KEY)
        self.is_purge_pending = False
        return True

    def _write_snapshot_if_due(self) -> None:
        has_changed = self._database.revision > max(list_snapshots(self._directory), default=0)
        interval_s = get_snapshot_interval_s(get_file_size(self._database.path))
        if has_changed and self._clock() - self._last_snapshot_s >= interval_s:
            self._write_snapshot()

    def _write_snapshot(self) -> None:
        self._last_snapshot_s = self._clock()
        try:
            with self._database.open_connection() as connection:
                write_snapshot(connection, self._directory)
        except STORAGE_ERRORS as error:
            cause = describe_error(error, self._directory)
            if cause != self.snapshot_error and not is_corruption(error):
                log.warning("No snapshot of the database can be written: %s", cause)
            self.snapshot_error = cause
        else:
            self.snapshot_error = None
