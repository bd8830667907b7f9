"""The contents of the SQLite file: erasure, integrity and compatibility."""

import random
import shutil
import sqlite3
import string
from contextlib import closing

import pytest

from poseclock import PoseclockError
from poseclock_devices.station.config import read_config
from poseclock_devices.station.layout import Layout
from poseclock_devices.station.storage.athletes import Athletes
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.holds import Holds
from poseclock_devices.station.storage.inspection import find_damage
from poseclock_devices.station.storage.maintenance import Maintenance
from support import ROOT


@pytest.fixture
def database(tmp_path):
    with closing(Database(tmp_path)) as database:
        yield database


def read_data_files(database: Database):
    return b"".join(path.read_bytes() for path in database.path.parent.iterdir())


def test_names_that_moved_between_pages_leave_no_copies(database: Database):
    rng, athletes = random.Random(0), Athletes(database)
    names = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(8, 24))) for _ in range(2000)]
    last, *removed = rng.sample(range(len(names)), 1200)
    with database.open_transaction() as connection:
        connection.executemany("INSERT INTO athletes VALUES (?1, ?2, ?2)", enumerate(names))
        connection.executemany("DELETE FROM athletes WHERE id = ?", [[number] for number in removed])
    kept = athletes.add("Kept")
    athletes.remove(last)
    assert Maintenance(database).wait_for_purge(60)
    content = read_data_files(database)
    assert [names[number] for number in (last, *removed) if names[number].encode() in content] == []
    assert (len(athletes.list_all()), athletes.find_by_token(kept.token).id, athletes.add("New").id) == (
        801,
        2000,
        2001,
    )


def test_a_purge_times_out_behind_a_reader_and_resumes_after_a_restart(tmp_path):
    with closing(Database(tmp_path)) as database:
        athletes, maintenance = Athletes(database), Maintenance(database)
        athlete_id = athletes.add("Removed-Zo").id
        maintenance.run_pending_tasks()
        with database.open_connection() as reader:
            reader.executescript("BEGIN; SELECT * FROM athletes")
            athletes.remove(athlete_id)
            assert (maintenance.wait_for_purge(0.1), maintenance.is_purge_pending) == (False, True)
            athletes.add("Meanwhile")
    assert b"Removed-Zo" in read_data_files(database)
    with closing(Database(tmp_path)) as database:
        Maintenance(database).run_pending_tasks()
        assert b"Removed-Zo" not in read_data_files(database)
        assert len([*tmp_path.glob("snapshot-*.db")]) == 1


def test_an_index_that_differs_from_its_table_is_damage(tmp_path):
    with closing(Database(tmp_path)) as database:
        Athletes(database).add("Zebediah")
        assert find_damage(tmp_path) is None
    before, _, after = database.path.read_bytes().rpartition(b"zebediah")
    database.path.write_bytes(before + b"xebediah" + after)
    assert find_damage(tmp_path) == "it fails SQLite's integrity check"
    with closing(Database(tmp_path)) as database:
        assert Maintenance(database).run_pending_tasks()
        assert (find_damage(tmp_path), [athlete.name for athlete in Athletes(database).list_all()]) == (
            None,
            ["Zebediah"],
        )


def test_a_released_database_and_config_keep_their_values(tmp_path):
    shutil.copy(ROOT / "tests/released/station-1.db", tmp_path / "station.db")
    with closing(Database(tmp_path)) as database:
        (hold,) = Holds(database).list_latest(10)
        assert (hold.athlete, hold.label, hold.zone, hold.duration) == ("Athlete A", "planche", "Rings", 2.5)
        assert Athletes(database).find_by_token("released").name == "Athlete A"
        assert Layout.model_validate(database.get_setting("layout")).zones[0].box == (0, 0, 0.5, 1)
    config = read_config(ROOT / "tests/released/station-1.toml", {})
    assert ([camera.name for camera in config.cameras], config.mqtt.topic) == (["Rings", "Floor"], "poseclock")


@pytest.mark.parametrize(
    ("change", "cause"),
    [("PRAGMA user_version = 9", "needs a newer"), ("PRAGMA application_id = 0", "another program")],
)
def test_a_newer_or_foreign_database_is_not_modified(tmp_path, change, cause):
    shutil.copy(ROOT / "tests/released/station-1.db", path := tmp_path / "station.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(change)
    before = path.read_bytes()
    with pytest.raises(PoseclockError, match=cause):
        Database(tmp_path)
    assert path.read_bytes() == before
