"""The HTTP API and its access control, on one real station with stored holds."""

import csv
import io
import socket
import sqlite3
from contextlib import ExitStack, closing
from itertools import islice
from urllib.parse import urlsplit

import cv2
import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.requests import Request

from poseclock_devices.station.broadcaster import MAX_VIEWERS
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.web.auth import get_role
from station_support import StationProcess, fill_database, wait_until
from support import write_video


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("station")


@pytest.fixture(scope="module")
def station(directory):
    with closing(Database(directory / "data")) as database:
        fill_database(database, 3000, ["First", "Second", "Removed-Zoë"])
    clip = write_video(
        directory / "still.mp4", ((step / 2, np.full((48, 64, 3), (200, 0, 0), np.uint8)) for step in range(1200))
    )
    with StationProcess(directory, "--source", clip) as running_station:
        wait_until(lambda: running_station.get_health()["ok"])
        # Loopback is exempt from the write rate limit, which these tests would otherwise share.
        running_station.owner = running_station.create_client(Authorization=f"Bearer {running_station.keys['owner']}")
        yield running_station


def sign_in(station: StationProcess, athlete_id):
    code = station.owner.post(f"/api/owner/athletes/{athlete_id}/code").json()["code"]
    token = station.local.post(f"/api/athletes/{athlete_id}/phones", json={"code": code}).json()["token"]
    return station.create_client(**{"X-Athlete-Token": token})


def list_routes(station: StationProcess):
    paths = station.local.get("/openapi.json").json()["paths"]
    routes = [(method, path.format(hold_id="x", athlete_id=1, role="gym")) for path in paths for method in paths[path]]
    return [*routes, *(("get", path) for path in ("/", "/phone", "/owner", "/openapi.json", "/absent"))]


def test_network_requests_need_a_key_and_owner_routes_need_the_owner_key(station: StationProcess):
    assert len(list_routes(station)) > 25
    proxied = station.create_client(**{"X-Forwarded-For": "192.0.2.1"})
    for method, path in list_routes(station):
        assert station.visitor.request(method, path, params={"key": "é"}).status_code == 401, path
        assert proxied.request(method, path).status_code == 401, path
        if "owner" in path:
            assert (station.gym.request(method, path).status_code, station.local.request(method, path).status_code) == (
                403,
                403,
            )
    assert station.visitor.get("/phone", params={"key": station.keys["gym"]}).status_code == 200
    scope = {"type": "http", "headers": [(b"host", b"localhost")], "query_string": b""}
    assert [get_role(Request(scope | {"client": (peer, 1)}), station.keys) for peer in ("::1", "192.0.2.1")] == [
        "gym",
        None,
    ]


def test_the_station_listens_on_loopback_only_and_its_files_are_private(station: StationProcess, directory):
    assert {connection.laddr.ip for connection in psutil.Process(station.process.pid).net_connections()} == {
        "127.0.0.1"
    }
    assert [path.stat().st_mode & 0o077 for path in (directory / "data", *directory.glob("data/station.db*"))] == [
        0
    ] * 4


def test_queries_agree_with_the_exported_rows(station: StationProcess):
    rows = list(csv.DictReader(io.StringIO(station.gym.get("/api/holds.csv?athlete_id=2").content.decode("utf-8-sig"))))
    paged = station.gym.get("/api/holds?athlete_id=2&limit=500").json()
    paged += station.gym.get(f"/api/holds?athlete_id=2&limit=500&before={paged[-1]['seq']}").json()
    assert [hold["id"] for hold in paged] == [row["id"] for row in rows]
    records, days = {}, {}
    for row in rows:
        records[row["label"]] = max(records.get(row["label"], 0), float(row["duration"]))
        if row["label"] == "planche":
            days[row["time"][:10]] = max(days.get(row["time"][:10], 0), float(row["duration"]))
    assert {hold["label"]: hold["duration"] for hold in station.gym.get("/api/athletes/2/records").json()} == records
    assert [
        (day["day"], day["best"]) for day in station.gym.get("/api/athletes/2/progress?label=planche").json()
    ] == sorted(days.items())


def test_a_phone_changes_only_its_own_athletes_holds(station: StationProcess):
    first, (first_hold,), (second_hold,) = (
        sign_in(station, 1),
        *(station.gym.get(f"/api/holds?athlete_id={athlete_id}&limit=1").json() for athlete_id in (1, 2)),
    )
    for client in (first, station.gym, station.create_client(**{"X-Athlete-Token": "guess"})):
        assert client.patch(f"/api/holds/{second_hold['id']}", json={"duration": 1}).status_code == 403
        assert client.delete(f"/api/holds/{second_hold['id']}").status_code == 403
    for invalid_body in (
        {"athlete_id": 2},
        {"label": "none"},
        {"duration": -1},
        {"label": "planche", "variant": "<b>"},
    ):
        assert first.patch(f"/api/holds/{first_hold['id']}", json=invalid_body).status_code == 422
    corrected = first.patch(
        f"/api/holds/{first_hold['id']}", json={"label": "planche", "variant": "tuck", "duration": 99}
    ).json()
    assert (corrected["label"], corrected["variant"], corrected["end"], corrected["corrected"]) == (
        "planche",
        "tuck",
        99,
        True,
    )
    assert station.gym.get("/api/athletes/1/records").json()[0]["id"] == first_hold["id"]
    assert [first.delete(f"/api/holds/{first_hold['id']}").status_code for _ in range(2)] == [204, 404]


def test_a_name_cannot_be_taken_over(station: StationProcess):
    assert station.local.post("/api/athletes", json={"name": " ｆIRST\u200b "}).status_code == 409  # noqa: RUF001
    for name in ("", "  ", "\u200b", "a\x00", "a\u202eb", "x" * 41):
        assert station.local.post("/api/athletes", json={"name": name}).status_code == 422
    code = station.owner.post("/api/owner/athletes/2/code").json()["code"]
    statuses = [
        station.local.post("/api/athletes/2/phones", json={"code": guess}).status_code for guess in (*"abcde", code)
    ]
    assert statuses == [403] * 6


def test_a_zone_has_one_athlete(station: StationProcess):
    first, second = sign_in(station, 1), sign_in(station, 2)
    claim = {"url": "/api/me/claim", "json": {"zone": "Camera"}}
    assert [first.put(**claim).status_code, second.put(**claim).status_code] == [204, 409]
    second.delete("/api/me/claim")
    assert (
        next(content for kind, content in station.iter_events() if kind == "live")["zones"][0]["athlete"]["name"]
        == "First"
    )
    first.delete("/api/me/claim")
    assert second.put(**claim).status_code == 204
    station.owner.delete("/api/owner/claims?zone=Camera")


def test_removing_an_athlete_leaves_no_trace_on_the_disk_or_in_a_backup(station: StationProcess, directory):
    phone, hold_id = sign_in(station, 3), station.gym.get("/api/holds?athlete_id=3").json()[0]["id"]
    assert station.owner.delete("/api/owner/athletes/3").status_code == 204
    assert (phone.get("/api/me").status_code, station.gym.get("/api/holds?athlete_id=3").json()) == (403, [])
    (directory / "station.db").write_bytes(station.owner.get("/api/owner/backup").content)
    for path in (directory / "station.db", *(directory / "data").iterdir()):
        assert not any(trace.encode() in path.read_bytes() for trace in ("Removed-Zo", "removed-zo", hold_id)), path
    assert not any(key.encode() in (directory / "station.db").read_bytes() for key in station.keys.values())
    with closing(sqlite3.connect(directory / "station.db")) as backup:
        assert backup.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        assert backup.execute("SELECT max(seq) FROM holds").fetchone()[0] == station.get_holds()[-1]["seq"]


def test_the_owner_gets_an_uncached_camera_image(station: StationProcess):
    jpeg = station.owner.get("/api/owner/picture?camera=Camera")
    assert cv2.imdecode(np.frombuffer(jpeg.content, np.uint8), cv2.IMREAD_COLOR)[20, 20].tolist() == pytest.approx(
        (0, 0, 200), abs=8
    )
    assert jpeg.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("zones", "cause"),
    [
        ([("A", [0, 0, 0.6, 1]), ("B", [0.5, 0, 1, 1])], "overlap"),
        ([("A", [0, 0, 0.5, 1]), ("a", [0.5, 0, 1, 1])], "named"),
        ([("A", [0.5, 0, 0.1, 1])], "x0, y0"),
    ],
)
def test_invalid_zones_are_rejected(station: StationProcess, zones, cause):
    layout = {"min_hold": 2, "zones": [{"name": name, "camera": "Camera", "box": box} for name, box in zones]}
    assert cause in station.owner.put("/api/owner/layout", json=layout).json()["detail"]


def test_key_rotation_revokes_the_old_key_and_closes_its_streams(tmp_path, directory, station: StationProcess):
    with StationProcess(tmp_path, "--source", directory / "still.mp4") as new_station:
        events = new_station.iter_events(new_station.gym)
        next(events)
        key = new_station.owner.post("/api/owner/keys/gym").json()["key"]
        assert not any(key in str(event) for event in events)
        assert new_station.gym.get("/api/holds").status_code == 401
        assert new_station.visitor.get("/api/holds", params={"key": key}).status_code == 200
        statuses = [new_station.visitor.post("/api/athletes").status_code for _ in range(80)]
        assert (statuses[0], 429 in statuses) == (401, True)
    assert not any(secret in "".join(new_station.log) for secret in (key, *new_station.keys.values()))


def test_metrics_report_a_live_camera(station: StationProcess):
    families = text_string_to_metric_families(station.gym.get("/metrics").text)
    samples = {sample.name: sample for family in families for sample in family.samples}
    assert (samples["poseclock_camera_up"].labels, samples["poseclock_camera_up"].value) == ({"camera": "Camera"}, 1)
    assert samples["poseclock_camera_frames_total"].value > 0


def test_requests_and_connections_are_bounded(station: StationProcess):
    assert station.local.post("/api/athletes", json={"name": "x" * 20_000}).status_code == 413
    assert station.local.post("/api/athletes", content=iter([b"{}"])).status_code == 411
    for query in ("limit=1001", f"before={10**30}", "athlete_id=x", "athlete=First"):
        assert station.local.get(f"/api/holds?{query}").status_code == 422
    for body in (b"[" * 10_000, b'{"name": "\\ud800"}', b"\xff"):
        assert station.local.post(
            "/api/athletes", content=body, headers={"content-type": "application/json"}
        ).is_client_error
    with ExitStack() as open_sockets:

        def send_request(text):
            connection = open_sockets.enter_context(
                socket.create_connection(("127.0.0.1", urlsplit(station.url).port), 30)
            )
            connection.sendall(text.encode())
            return connection

        incomplete_requests = [
            send_request(""),
            send_request("GET / HT"),
            send_request("POST /api/athletes HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"),
        ]
        viewer = station.iter_events()
        next(viewer)
        statuses = [
            send_request("GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n").recv(12)[9:]
            for _ in range(MAX_VIEWERS + 1)
        ]
        assert (statuses[0], statuses[-1]) == (b"200", b"503")
        assert [connection.recv(1) for connection in incomplete_requests] == [b""] * 3
        assert len([*islice(viewer, 25)]) == 25
    viewer.close()
    wait_until(lambda: station.get_health()["viewers"] == 0)
