"""Detection of damage and recovery from it, on real SQLite files."""

import os
import shutil
import sqlite3
import uuid
from contextlib import closing, suppress
from datetime import date
from pathlib import Path

import pytest

from poseclock_devices.station.storage.athletes import Athletes
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.errors import STORAGE_ERRORS
from poseclock_devices.station.storage.holds import Hold, Holds
from poseclock_devices.station.storage.inspection import find_damage
from poseclock_devices.station.storage.maintenance import MIN_RECOVERY_INTERVAL_S, Maintenance
from poseclock_devices.station.storage.snapshots import get_snapshot_interval_s, list_snapshots
from poseclock_devices.station.types import ApiError
from station_support import zero_table_page
from support import ROOT


class FakeClock:
    now_s = 0.0

    def __call__(self):
        return self.now_s


def add_holds(database: Database, hold_count, **overrides):
    fields = {"time": 1798900000, "camera": "Camera", "zone": "Camera", "label": "planche", "kind": "hold"}
    fields |= {"start": 0, "end": 2, "duration": 2, "confidence": 1, "track": 0}
    fields |= dict.fromkeys(("variant", "body_angle_deg", "elbow_bend_deg", "hip_bend_deg", "sway_percent"))
    return [Holds(database).add(Hold(id=uuid.uuid4().hex, **fields | overrides), None) for _ in range(hold_count)]


def count_holds(database: Database):
    return len(Holds(database).list_latest(1000))


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if not path.name.endswith("-shm")}


def write_zeros(path, offset, byte_count=4096):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(byte_count))


@pytest.fixture
def crashed_directory(tmp_path):
    """Return the files after a kill: 10 holds in the snapshot, 20 in the main file and 8 more in the WAL."""
    with closing(Database(tmp_path / "running")) as database:
        add_holds(database, 10)
        Maintenance(database).run_pending_tasks()
        add_holds(database, 10)
        assert database.checkpoint()
        add_holds(database, 8)
        return shutil.copytree(tmp_path / "running", tmp_path / "crashed"), database.get_keys()


DAMAGES = {
    "WAL removed": (lambda directory: (directory / "station.db-wal").unlink(), 20),
    "WAL header zeroed": (lambda directory: write_zeros(directory / "station.db-wal", 0), 20),
    "WAL block zeroed": (lambda directory: write_zeros(directory / "station.db-wal", 4096), 20),
    "file emptied": (lambda directory: (directory / "station.db").write_bytes(b""), 10),
    "file removed": (lambda directory: (directory / "station.db").unlink(), 10),
    "file header zeroed": (lambda directory: write_zeros(directory / "station.db", 0), 10),
}


@pytest.mark.parametrize("name", DAMAGES)
def test_lost_commits_are_reported_and_the_damaged_files_are_kept(crashed_directory, name):
    (directory, keys), (apply_damage, expected_count) = crashed_directory, DAMAGES[name]
    apply_damage(directory)
    damaged_files = read_files(directory)
    assert find_damage(directory)
    assert read_files(directory) == damaged_files
    with closing(Database(directory)) as database:
        assert (count_holds(database), database.get_keys()) == (expected_count, keys)
        assert f"Holds lost: up to {28 - expected_count}." in database.get_setting("recovery_report")
        assert add_holds(database, 1)[0][0].seq == 29
    assert {path.read_bytes() for path in directory.glob("damaged-*")} == {
        content for filename, content in damaged_files.items() if filename.startswith("station.db")
    }
    assert find_damage(directory) is None


def test_a_kill_alone_is_not_reported_as_damage(crashed_directory):
    directory, keys = crashed_directory
    with closing(Database(directory)) as database:
        assert (count_holds(database), database.get_keys(), database.get_setting("recovery_report")) == (28, keys, None)


def test_an_empty_file_is_reported_without_a_marker_or_snapshot(tmp_path):
    (tmp_path / "station.db").touch()
    (tmp_path / "station.db-wal").write_bytes(b"frames")
    with closing(Database(tmp_path)) as database:
        assert "Holds lost: unknown." in database.get_setting("recovery_report")
    assert next(tmp_path.glob("damaged-*-wal")).read_bytes() == b"frames"


@pytest.mark.parametrize(("table", "leaf_index"), [("holds", 0), ("history", None), ("settings", None)])
def test_rows_newer_than_the_snapshot_are_salvaged(tmp_path, table, leaf_index):
    with closing(Database(tmp_path)) as database:
        add_holds(database, 60)
        Maintenance(database).run_pending_tasks()
        athlete = Athletes(database).add("After the snapshot")
        add_holds(database, 60, athlete_id=athlete.id)
        expected = Holds(database).list_latest(1000), database.get_keys()
    zero_table_page(database.path, table, leaf_index=leaf_index)
    with closing(Database(tmp_path)) as database:
        assert (Holds(database).list_latest(1000), database.get_keys()) == expected
        assert Athletes(database).find_by_token(athlete.token).name == athlete.name
        assert "Holds lost: none." in database.get_setting("recovery_report")


def test_without_a_snapshot_only_the_zeroed_page_is_lost(tmp_path):
    with closing(Database(tmp_path)) as database:
        add_holds(database, 200)
    zero_table_page(database.path, leaf_index=1)
    with closing(Database(tmp_path)) as database:
        assert 140 < (hold_count := count_holds(database)) < 200
        assert f"Holds lost: up to {200 - hold_count}." in database.get_setting("recovery_report")


def test_a_damaged_schema_1_database_is_salvaged_and_migrated(tmp_path):
    shutil.copy(ROOT / "tests/released/station-1.db", tmp_path / "station.db")
    zero_table_page(tmp_path / "station.db", "records")
    with closing(Database(tmp_path)) as database:
        assert [(hold.kind, hold.athlete) for hold in Holds(database).list_records(1)] == [("hold", "Athlete A")]
        assert database.get_keys()["gym"] == "not-a-real-gym_key"


def test_a_damaged_snapshot_is_skipped(tmp_path):
    with closing(Database(tmp_path)) as database:
        maintenance = Maintenance(database, clock := FakeClock())
        for clock.now_s in (0, 60):
            add_holds(database, 3)
            maintenance.run_pending_tasks()
    zero_table_page(next(iter(list_snapshots(tmp_path).values())))
    database.path.write_bytes(b"")
    with closing(Database(tmp_path)) as database:
        assert count_holds(database) == 3


def test_damage_while_open_refuses_backups_and_recoveries_are_rate_limited(tmp_path):
    with closing(Database(tmp_path)) as database:
        maintenance = Maintenance(database, clock := FakeClock())
        add_holds(database, 5)
        maintenance.run_pending_tasks()
        for clock.now_s, is_recovered in ((1, True), (2, False)):
            assert database.checkpoint()
            zero_table_page(database.path)
            with pytest.raises(STORAGE_ERRORS):
                database.open_backup()
            assert database.write_error == "the database is damaged"
            assert maintenance.run_pending_tasks() == is_recovered
        clock.now_s += MIN_RECOVERY_INTERVAL_S
        assert (maintenance.run_pending_tasks(), count_holds(database), database.write_error) == (True, 5, None)
    assert (len([*tmp_path.glob("damaged-*.db")]), [*tmp_path.glob("temporary-*")]) == (2, [])


@pytest.mark.parametrize(("is_checkpointed", "expected_count"), [(True, 5), (False, 2)])
def test_a_wal_removed_while_open_is_reported_if_it_had_commits(tmp_path, is_checkpointed, expected_count):
    with closing(Database(tmp_path)) as database:
        add_holds(database, 2)
        (maintenance := Maintenance(database)).run_pending_tasks()
        add_holds(database, 3)
        if is_checkpointed:
            assert database.checkpoint()
        (tmp_path / "station.db-wal").unlink()
        maintenance.run_pending_tasks()
        assert (count_holds(database), maintenance.recovery_report is None) == (expected_count, is_checkpointed)
        add_holds(database, 1)
    with closing(Database(tmp_path)) as database:
        assert count_holds(database) == expected_count + 1


def test_snapshots_are_bounded_and_an_idle_database_is_not_written(tmp_path):
    with closing(Database(tmp_path)) as database:
        maintenance, revisions = Maintenance(database, clock := FakeClock()), set()
        for clock.now_s in range(0, 301, 10):
            add_holds(database, 1)
            maintenance.run_pending_tasks()
            revisions |= {*list_snapshots(tmp_path)}
        assert (len(revisions), len(list_snapshots(tmp_path))) == (6, 2)
        expected = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
        clock.now_s += 86_400
        maintenance.run_pending_tasks()
        assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == expected
    assert get_snapshot_interval_s(250_000_000) == 12 * 3600


def test_a_recovery_does_not_restore_a_revoked_key(tmp_path):
    with closing(Database(tmp_path)) as database:
        (maintenance := Maintenance(database)).run_pending_tasks()
        new_key = database.rotate_key("owner")
        maintenance.run_pending_tasks()
    database.path.write_bytes(b"")
    with closing(Database(tmp_path)) as database:
        assert database.get_keys()["owner"] == new_key


def test_restoring_an_older_backup_is_not_reported_as_damage(tmp_path):
    with closing(Database(tmp_path)) as database:
        add_holds(database, 2)
        with database.open_backup() as backup:
            content, old_keys = backup.read(), database.get_keys()
        add_holds(database, 5)
        Maintenance(database).run_pending_tasks()
    database.path.write_bytes(content)
    with closing(Database(tmp_path)) as database:
        assert (count_holds(database), database.get_setting("recovery_report")) == (2, None)
        assert (new_keys := database.get_keys()) != old_keys
        Maintenance(database).run_pending_tasks()
    database.path.write_bytes(b"")
    with closing(Database(tmp_path)) as database:
        assert (count_holds(database), database.get_keys()) == (2, new_keys)


def test_the_migration_assigns_kinds_and_queries_keep_them_apart(tmp_path):
    shutil.copy(ROOT / "tests/released/station-1.db", tmp_path / "station.db")
    with closing(sqlite3.connect(tmp_path / "station.db")) as connection, connection:
        connection.executemany(
            'INSERT INTO holds (id, time, day, camera, zone, athlete_id, label, start, "end", duration, confidence, '
            "track) VALUES (?1, 0, '2027-01-02', 'Camera', 'Rings', 1, ?1, 0, 9, 9, 1, 0)",
            [["forehand"], ["smash"]],
        )
    with closing(Database(tmp_path, stroke_labels=["smash"])) as database:
        holds, day = Holds(database), date(2027, 1, 2)
        kinds = {hold.label: hold.kind for hold in holds.list_latest(10)}
        assert kinds == {"planche": "hold", "forehand": "stroke", "smash": "stroke"}
        assert [count.label for count in holds.count_by_day("stroke", day)] == ["forehand", "smash"]
        [(_, is_personal_best)] = add_holds(database, 1, kind="stroke", athlete_id=1, duration=99)
        assert not is_personal_best
        assert [hold.duration for hold in (*holds.list_records(1), *holds.list_best_of_day(day))] == [2.5, 2.5]
        assert [row.best for row in holds.list_daily_bests(1, "planche")] == [2.5]
        assert [(count.label, count.count) for count in holds.count_by_day("hold", day, 1)] == [("planche", 1)]
        with pytest.raises(ApiError, match="A stroke cannot be given the label of a hold"):
            holds.correct("forehand", None, {"label": "planche"}, "hold")


@pytest.mark.parametrize("damage_wal", [Path.unlink, lambda path: os.truncate(path, 0)])
def test_losing_the_wal_while_open_keeps_the_rows_that_only_the_main_file_has(tmp_path, damage_wal):
    with closing(Database(tmp_path)) as database:
        (maintenance := Maintenance(database)).run_pending_tasks()
        add_holds(database, 4)
        maintenance.run_pending_tasks()  # a checkpoint, and no new snapshot
        add_holds(database, 1)
        damage_wal(tmp_path / "station.db-wal")
        with suppress(sqlite3.Error):
            count_holds(database)  # a request, which creates an empty WAL
        maintenance.run_pending_tasks()
        assert count_holds(database) == 4
        assert "Holds lost: up to 1." in maintenance.recovery_report


def test_lost_athletes_are_reported(tmp_path):
    with closing(Database(tmp_path)) as database:
        Maintenance(database).run_pending_tasks()
        add_holds(database, 2, athlete_id=Athletes(database).add("After the snapshot").id)
    zero_table_page(database.path, "athletes", leaf_index=None)
    with closing(Database(tmp_path)) as database:
        assert "Holds lost: none. Athletes lost: up to 1;" in database.get_setting("recovery_report")
