"""Names of athletes, zones and cameras must be visible and distinct."""

import json
import sqlite3
from contextlib import closing

import pytest
from pydantic import ValidationError

from poseclock_devices.station.config import StationConfig
from poseclock_devices.station.layout import Layout
from station_support import StationProcess

BLANK_NAMES = ["\u3164", "\u2800\u2800", "\u115f\u1160", "\uffa0", "\U0001d159", "\ufe0f", "\u200d \u3164\u0301"]
DUPLICATE_NAMES = [
    "Zoé Li\ufe0f",
    "Zoé\u034f Li",
    "Zoé Li\u3164",
    "Zoé\u2800Li",
    "Zoé \u200b Li",
    "\u200b Zoé Li",
    "Zoe\u200d\u0301 Li",
    "Zoé Li\U000e0100",
    "Zo\u17b4é Li\u180b",
]
VALID_NAMES = [
    "\u0639\u0644\u06cc\u200c\u0631\u0636\u0627",  # Persian, with a zero-width non-joiner
    "\u0dc1\u0dca\u200d\u0dbb\u0dd3",  # Sinhala, with a zero-width joiner
    "\u845b\U000e0100\u57ce",  # Japanese, with an ideographic variation selector
    "\U0001f938\U0001f3fd\u200d\u2640\ufe0f",  # an emoji sequence with a joiner
    "\U0001f3f4\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",  # the flag of Scotland
    "김민수",
    "Zoe Li",
    "ZoéLi",
]


def make_layout(names, camera="Camera"):
    boxes = [[index / 16, 0, (index + 1) / 16, 1] for index in range(len(names))]
    zones = [{"name": name, "camera": camera, "box": box} for name, box in zip(names, boxes, strict=True)]
    return {"min_hold": 1, "zones": zones}


@pytest.fixture
def station(tmp_path, planche_clip):
    with StationProcess(tmp_path, "--source", planche_clip) as running_station:
        yield running_station


def test_athlete_names_are_visible_and_distinct(station: StationProcess):
    def add_athlete(name):
        return station.local.post("/api/athletes", json={"name": name})

    assert add_athlete("Zoé Li").status_code == 201
    assert [add_athlete(name).status_code for name in BLANK_NAMES] == [422] * len(BLANK_NAMES)
    assert [add_athlete(name).status_code for name in DUPLICATE_NAMES] == [409] * len(DUPLICATE_NAMES)
    assert [add_athlete(name).json().get("name") for name in VALID_NAMES] == VALID_NAMES


@pytest.mark.parametrize("name", BLANK_NAMES + DUPLICATE_NAMES, ids=ascii)
def test_zone_and_camera_names_are_visible_and_distinct(name):
    expected_error = "must be visible" if name in BLANK_NAMES else "two zones are named|a unique name"
    with pytest.raises(ValidationError, match=expected_error):
        Layout.model_validate(make_layout(["Zoé Li", name]))
    with pytest.raises(ValidationError, match=expected_error):
        StationConfig.model_validate({"cameras": [{"source": "0", "name": "Zoé Li"}, {"source": "1", "name": name}]})


def test_stored_zones_with_invalid_names_are_renamed():
    stored = make_layout(["Rings", "Rings\ufe0f", "Rings 2", "\u3164", "\u2800", *VALID_NAMES])
    expected_names = ["Rings", "Rings\ufe0f 3", "Rings 2", "Zone", "Zone 2", *VALID_NAMES]
    assert Layout.load_stored(stored) == Layout.model_validate(make_layout(expected_names))
    assert Layout.load_stored(make_layout(["Rings"], camera="\u3164")).zones == []


def test_stored_names_with_invisible_characters_still_open(tmp_path, planche_clip):
    with StationProcess(tmp_path, "--source", planche_clip) as station:
        station.owner.put("/api/owner/layout", json=make_layout(["Rings"])).raise_for_status()
    athlete_names = ["Ann\ufe0f", "\u3164"]
    with closing(sqlite3.connect(tmp_path / "data/station.db")) as connection, connection:
        layout = json.dumps(make_layout(["Rings", "Rings\ufe0f", "\u3164"]))
        connection.execute("UPDATE settings SET value = ? WHERE value LIKE '%Rings%'", [layout])
        connection.executemany("INSERT INTO athletes (name, folded) VALUES (?1, lower(?1))", zip(athlete_names))
    with StationProcess(tmp_path, "--source", planche_clip) as station:
        layout = station.owner.get("/api/owner/layout").json()
        assert [zone["name"] for zone in layout["zones"]] == ["Rings", "Rings\ufe0f 2", "Zone"]
        assert station.owner.put("/api/owner/layout", json=layout).status_code == 204
        assert [athlete["name"] for athlete in station.local.get("/api/athletes").json()] == athlete_names
        assert station.local.post("/api/athletes", json={"name": "Ann"}).status_code == 409
