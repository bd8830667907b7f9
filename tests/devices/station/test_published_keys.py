"""The keys and names that the station publishes or stores, as literals, so that renaming code cannot change them."""

import json
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from poseclock_devices.station.config import CameraConfig, MqttConfig, StationConfig
from poseclock_devices.station.storage.database import Database
from station_support import StationProcess, find_free_port, wait_until
from support import RALLY

SEGMENT_KEYS = (
    "label start end duration confidence track variant body_angle_deg elbow_bend_deg hip_bend_deg sway_percent"
)
HOLD_KEYS = f"id seq time camera zone athlete_id athlete {SEGMENT_KEYS} corrected kind"
ZONE_KEYS = "name camera box state athlete people too_close holds size age_s"
SCHEMA_KEYS = {
    "Area": "name camera box",
    "Athlete": "id name",
    "CameraHealth": "name state cause frames dropped restarts",
    "Code": "code valid_s",
    "Correction": "label variant duration",
    "Count": "day label count",
    "Day": "day best",
    "Health": "ok problems notices cameras unsaved_holds recovery_report viewers uptime_s free_disk_mb temperature_c "
    "mqtt_connected",
    "Hold": HOLD_KEYS,
    "Layout": "min_hold zones",
    "NewAthlete": "name",
    "SignedIn": "id name token",
    "Wanted": "zone",
}
OPERATION_PARAMETERS = {
    "holds_api_holds_get": "limit before athlete_id label kind key",
    "holds_as_csv_api_holds_csv_get": "athlete_id",
    "correct_hold_api_holds__hold_id__patch": "hold_id X-Athlete-Token",
    "delete_hold_api_holds__hold_id__delete": "hold_id X-Athlete-Token",
    "events_api_events_get": "",
    "athletes_api_athletes_get": "",
    "add_athlete_api_athletes_post": "",
    "pair_phone_api_athletes__athlete_id__phones_post": "athlete_id",
    "records_api_athletes__athlete_id__records_get": "athlete_id",
    "progress_api_athletes__athlete_id__progress_get": "athlete_id label",
    "counts_api_athletes__athlete_id__counts_get": "athlete_id kind",
    "me_api_me_get": "X-Athlete-Token",
    "code_for_another_phone_api_me_code_post": "X-Athlete-Token",
    "claim_zone_api_me_claim_put": "X-Athlete-Token",
    "release_zone_api_me_claim_delete": "X-Athlete-Token",
    "health_api_health_get": "",
    "metrics_metrics_get": "",
    "layout_api_owner_layout_get": "",
    "set_layout_api_owner_layout_put": "",
    "picture_api_owner_picture_get": "camera",
    "links_api_owner_links_get": "",
    "change_key_api_owner_keys__role__post": "role",
    "code_for_a_phone_api_owner_athletes__athlete_id__code_post": "athlete_id",
    "remove_athlete_api_owner_athletes__athlete_id__delete": "athlete_id",
    "acknowledge_recovery_api_owner_recovery_report_delete": "",
    "free_zone_api_owner_claims_delete": "zone",
    "backup_api_owner_backup_get": "",
}
METRIC_NAMES = {
    "poseclock_holds_total",
    "poseclock_healthy",
    "poseclock_unsaved_holds",
    "poseclock_viewers",
    "poseclock_free_disk_bytes",
    "poseclock_camera_up",
    "poseclock_camera_frames_total",
    "poseclock_camera_dropped_total",
    "poseclock_camera_restarts_total",
}


def join_keys(mapping):
    return " ".join(mapping)


@pytest.fixture(scope="module")
def station(tmp_path_factory, planche_clip):
    port = find_free_port()
    config = f"url = 'http://127.0.0.1:{port}'\n[[cameras]]\nsource = '{planche_clip}'\nloop = true"
    with StationProcess(tmp_path_factory.mktemp("station"), "--port", port, config=config) as running_station:
        wait_until(running_station.get_health)
        yield running_station


def test_openapi_operation_ids_parameters_and_schemas(station: StationProcess):
    document = station.local.get("/openapi.json").json()
    assert {
        operation["operationId"]: " ".join(parameter["name"] for parameter in operation.get("parameters", []))
        for operations in document["paths"].values()
        for operation in operations.values()
    } == OPERATION_PARAMETERS
    schemas = document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]  # FastAPI defines these
    assert {name: join_keys(schema["properties"]) for name, schema in schemas.items()} == SCHEMA_KEYS
    assert join_keys(station.owner.get("/api/owner/links").json()) == "tv phone owner"


def test_event_keys(station: StationProcess):
    station.add_athlete("A")[1].put("/api/me/claim", json={"zone": "Camera"}).raise_for_status()
    events = {}
    for kind, content in station.iter_events():
        if kind != "live" or content["zones"][0]["holds"]:
            events[kind] = content
        if len(events) == 3:
            break
    live, board = events["live"], events["board"]
    assert join_keys(events["hold"]) == f"{HOLD_KEYS} personal_best"
    assert join_keys(live) == "time zones unsaved storage_error"
    assert join_keys(live["zones"][0]) == ZONE_KEYS
    assert join_keys(live["zones"][0]["athlete"]) == "id name"
    assert join_keys(live["zones"][0]["holds"][0]) == "label duration is_seen record"
    assert join_keys(board) == "name version labels kind bones min_hold invite recent today counts"
    assert join_keys(board["labels"][0]) == "id name aliases variants"
    assert join_keys(board["invite"]) == "url qr"


def test_stroke_count_keys(tmp_path):
    with StationProcess(tmp_path, "--model", "table-tennis", "--source", RALLY) as station:
        live = next(content for kind, content in station.iter_events() if kind == "live")
    assert join_keys(live["zones"][0]["strokes"]) == "total counts per_minute"


def test_csv_columns(station: StationProcess):
    header = station.local.get("/api/holds.csv").content.decode("utf-8-sig").splitlines()[0]
    assert header.split(",") == f"time id camera zone athlete {SEGMENT_KEYS} corrected kind".split()


def test_prometheus_metric_names(station: StationProcess):
    families = text_string_to_metric_families(station.local.get("/metrics").text)
    names = {sample.name for family in families for sample in family.samples}
    assert names - {"poseclock_temperature_celsius"} == METRIC_NAMES  # that one needs a sensor


def test_config_keys():
    assert [join_keys(model.model_fields) for model in (StationConfig, CameraConfig, MqttConfig)] == [
        "format name listen port url data cameras leave_s model classifier pose_models threads pose_rate mqtt",
        "source name loop speed frame_rate ca_file",
        "host port username password tls topic discovery",
    ]


def test_database_columns_settings_and_commit_marker_keys(tmp_path):
    with closing(Database(tmp_path)) as database, database.open_connection() as connection:
        columns = {
            table: " ".join(row["name"] for row in connection.execute(f"PRAGMA table_info({table})"))
            for table in ("settings", "athletes", "phones", "holds")
        }
        setting_keys = {row["key"] for row in connection.execute("SELECT key FROM settings")}
    assert columns == {
        "settings": "key value",
        "athletes": "id name folded",
        "phones": "token_sha256 athlete_id",
        "holds": f"seq id time day camera zone athlete_id {SEGMENT_KEYS} corrected kind",
    }
    assert setting_keys == {"station_id", "gym_key", "owner_key", "revision"}
    marker = json.loads((tmp_path / "last-commit.json").read_text())
    assert join_keys(marker) == "station_id revision last_hold_seq last_athlete_id"
