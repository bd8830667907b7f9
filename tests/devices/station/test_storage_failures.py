"""Storage failures in a real `poseclock serve` process."""

import resource
import shutil
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest
from playwright.sync_api import expect

from camera_fakes import end_hold, install_fake_pi_camera, wait_for_running_clock, write_empty_clip
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.snapshots import list_snapshots
from station_support import StationProcess, fill_database, wait_until, zero_table_page
from support import RALLY, ROOT, run

expect.set_options(timeout=45_000)
# A file size limit of 0 makes every write fail, as a full disk does, and can be lifted from outside.
_RUN_WITH_FULL_DISK = """
import resource, poseclock.cli
resource.setrlimit(resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
poseclock.cli.main()
"""


@pytest.fixture
def empty_clip(tmp_path):
    return write_empty_clip(tmp_path)


def get_problems(station: StationProcess):
    return " ".join(station.get_health()["problems"])


def get_doctor_line(tmp_path, clip):
    output = run("doctor", "--port", 0, "--data", tmp_path / "data", "--source", clip).stdout
    return next(line for line in output.splitlines() if "Database:" in line)


def count_holds_in_main_file(tmp_path):
    with closing(sqlite3.connect(f"{(tmp_path / 'data/station.db').as_uri()}?immutable=1", uri=True)) as connection:
        return connection.execute("SELECT count(*) FROM holds").fetchone()[0]


def wait_for_checkpoint(tmp_path):
    wait_until(lambda: not (tmp_path / "data/station.db-wal").stat().st_size)


def test_an_announced_hold_reaches_the_main_file_and_its_loss_is_reported(tmp_path, planche_clip):
    with StationProcess(tmp_path, "--source", planche_clip) as station:
        wait_until(station.get_holds)
        wait_for_checkpoint(tmp_path)
        station.process.kill()
    assert count_holds_in_main_file(tmp_path) == 1
    (tmp_path / "data/station.db").write_bytes(b"")
    assert "is damaged: it is empty" in get_doctor_line(tmp_path, planche_clip)
    with StationProcess(tmp_path, "--source", planche_clip) as restarted:
        assert (restarted.keys, restarted.local.get("/api/health").status_code) == (station.keys, 503)
        assert "found damaged: it is empty" in get_problems(restarted)
    assert "found damaged: it is empty" in "".join(restarted.log)


def test_a_page_zeroed_at_run_time_is_recovered_and_reported_until_acknowledged(page, tmp_path, empty_clip):
    with closing(Database(tmp_path / "data")) as database:
        fill_database(database, 500, ["A"])
    with StationProcess(tmp_path, "--source", empty_clip) as station:
        expected_holds = station.get_holds()
        wait_until(lambda: list_snapshots(tmp_path / "data"))
        zero_table_page(tmp_path / "data/station.db", leaf_index=0)  # no page or query reads these rows
        report = wait_until(lambda: station.get_health()["recovery_report"])
        assert (station.local.get("/api/health").status_code, station.get_holds()) == (503, expected_holds)
        assert next((tmp_path / "data").glob("damaged-*.db")).name in report
        assert get_doctor_line(tmp_path, empty_clip).startswith(f"FAIL  Database: {report}")
        page.goto(station.links["owner"])
        expect(page.locator("#problems")).to_contain_text(report)
        page.click("#acknowledge")
        expect(page.locator("#verdict")).to_have_text("All is well")
        assert get_doctor_line(tmp_path, empty_clip) == "ok    Database: intact"

        wait_for_checkpoint(tmp_path)
        zero_table_page(tmp_path / "data/station.db")  # too soon for a second recovery
        response = station.owner.get("/api/owner/backup")
        assert (response.status_code, "the database is damaged" in response.json()["detail"]) == (507, True)
        assert (station.local.get("/api/holds").status_code, station.get_health()["ok"]) == (507, False)
    assert report in "".join(station.log)


@pytest.mark.parametrize(("initial_state", "stored_count"), [("new", 0), ("schema 1", 1), ("killed", 7)])
def test_a_start_on_a_full_disk_runs_and_saves_later(page, tmp_path, planche_clip, initial_state, stored_count):
    if initial_state == "schema 1":
        (tmp_path / "data").mkdir()
        shutil.copy(ROOT / "tests/released/station-1.db", tmp_path / "data/station.db")
    elif initial_state == "killed":
        with closing(Database(tmp_path / "running")) as database:
            fill_database(database, stored_count, ["A"])
            shutil.copytree(tmp_path / "running", tmp_path / "data")
    with StationProcess(
        tmp_path, "--source", planche_clip, command=(sys.executable, "-c", _RUN_WITH_FULL_DISK)
    ) as station:
        page.goto(station.links["tv"])
        expect(page.locator("#banner")).to_contain_text("Nothing is being saved: the disk is full")
        expect(page.locator("#banner")).to_contain_text("Not yet saved: 1")
        assert ("the disk is full" in get_problems(station), len(station.get_holds())) == (True, stored_count)
        assert station.local.post("/api/athletes", json={"name": "B"}).status_code == 507
        resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        wait_until(lambda: len(station.get_holds()) == stored_count + 1 and station.get_health()["ok"])
        expect(page.locator("#banner")).to_be_hidden()
    with closing(Database(tmp_path / "data")) as database:
        assert (database.get_keys(), database.get_setting("recovery_report")) == (station.keys, None)


def test_changing_the_model_keeps_holds_and_strokes_apart(tmp_path, empty_clip):
    with closing(Database(tmp_path / "data")) as database:
        fill_database(database, 6, ["A"])
    with StationProcess(tmp_path, "--model", "table-tennis", "--zone", "0,0,0.5,1", "--source", RALLY) as station:
        board = next(content for kind, content in station.iter_events() if kind == "board" and content["recent"])
        assert {hold["kind"] for hold in board["recent"]} == {"stroke"}
        assert set() < {*board["counts"]} <= {"forehand", "backhand"}
        assert station.local.get("/api/athletes/1/counts").json() == []
    with StationProcess(tmp_path, "--source", empty_clip) as station:
        board = next(content for kind, content in station.iter_events() if kind == "board")
        assert {hold["kind"] for hold in board["recent"] + board["today"]} == {"hold"}
        assert {hold["kind"] for hold in station.get_holds()} == {"hold", "stroke"}
        assert len(station.local.get("/api/holds?kind=hold").json()) == 6
        assert station.local.get("/api/holds.csv").text.splitlines()[0].endswith(",corrected,kind")


def test_removing_an_athlete_returns_while_another_program_reads(tmp_path, empty_clip):
    with StationProcess(tmp_path, "--source", empty_clip) as station:
        athlete_id, _ = station.add_athlete("Removed-Zo")
        with closing(sqlite3.connect(tmp_path / "data/station.db")) as reader:
            reader.executescript("BEGIN; SELECT * FROM athletes")
            response = station.owner.delete(f"/api/owner/athletes/{athlete_id}")
            assert (response.status_code, "no other program reads" in response.json()["detail"]) == (202, True)
            assert station.local.get("/api/athletes").json() == []
            assert "still on the disk" in " ".join(station.get_health()["notices"])
        wait_until(lambda: "still on the disk" not in " ".join(station.get_health()["notices"]))
        assert [path for path in (tmp_path / "data").iterdir() if b"Removed-Zo" in path.read_bytes()] == []


def test_a_hold_saved_after_a_full_disk_survives_a_kill(tmp_path):
    """A file size limit simulates the full disk."""
    pi_camera = install_fake_pi_camera(tmp_path)
    with StationProcess(tmp_path, "--source", "picamera", **pi_camera) as station:
        wait_for_running_clock(station)
        resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        end_hold(station, tmp_path)
        wait_until(lambda: "1 wait in memory" in "".join(station.get_health()["problems"]))
        assert (station.get_holds(), station.local.post("/api/athletes", json={"name": "A"}).status_code) == ([], 507)
        events = station.iter_events()
        assert next(content for kind, content in events if kind == "live")["unsaved"] == 1
        resource.prlimit(station.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        announced = next(content for kind, content in events if kind == "hold")
        children = psutil.Process(station.process.pid).children()
        station.process.kill()
        wait_until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    with StationProcess(tmp_path, "--source", "picamera", **pi_camera) as restarted:
        assert ([hold["id"] for hold in restarted.get_holds()], restarted.keys) == ([announced["id"]], station.keys)
        assert "another station" in run("serve", "--source", "picamera", "--data", tmp_path / "data").stderr
