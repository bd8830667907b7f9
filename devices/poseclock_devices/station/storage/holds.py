"""Queries of the `holds` table. Each uses an index, so its time does not grow with the table."""

import sqlite3
from collections.abc import Iterator, Mapping
from datetime import date
from typing import Any

from pydantic import BaseModel

from poseclock.tasks import SegmentKind
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.schema import insert_row, put_setting
from poseclock_devices.station.types import ApiError

PROGRESS_DAYS = 365  # counting only days with a hold
MQTT_SENT_KEY = "mqtt_sent"
_PAGE_SIZE = 1000
_SELECT = "SELECT holds.*, name AS athlete FROM holds LEFT JOIN athletes ON athletes.id = athlete_id"


class Hold(BaseModel):
    """A hold or stroke. `start` and `end` are seconds since the camera was opened. `time` is the start's Unix time."""

    id: str
    seq: int | None = None  # increases with each saved hold
    time: float
    camera: str
    zone: str
    athlete_id: int | None = None
    athlete: str | None = None
    label: str
    start: float
    end: float
    duration: float
    confidence: float
    track: int
    variant: str | None
    body_angle_deg: float | None
    elbow_bend_deg: float | None
    hip_bend_deg: float | None
    sway_percent: float | None
    corrected: bool = False
    kind: SegmentKind


class Day(BaseModel):
    day: date
    best: float


class Count(BaseModel):
    day: date
    label: str
    count: int


class Holds:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, hold: Hold, mqtt_sent: int | None) -> tuple[Hold, bool]:
        """Return the saved hold and whether it is a personal best. `mqtt_sent` is stored in the same transaction."""
        row = hold.model_dump(exclude={"seq", "athlete"}) | {"day": date.fromtimestamp(hold.time).isoformat()}
        with self._database.open_transaction() as connection:
            if not connection.execute("SELECT 1 FROM athletes WHERE id = ?", [hold.athlete_id]).fetchone():
                row["athlete_id"] = None  # the athlete was removed during the hold, or there is none
            record = _find_best_hold(connection, "athlete_id", row["athlete_id"], hold.label)
            # A write that reported an error may have been committed, and is then retried.
            insert_row(connection, "holds", row, "ON CONFLICT DO NOTHING")
            if mqtt_sent is not None:
                put_setting(connection, MQTT_SENT_KEY, mqtt_sent)
            (saved,) = _select_holds(connection, "WHERE holds.id = ?", hold.id)
        is_eligible = saved.kind == "hold" and saved.athlete_id is not None
        return saved, is_eligible and (record is None or saved.duration > record.duration)

    def list_latest(
        self,
        limit: int,
        before: int | None = None,
        athlete_id: int | None = None,
        label: str | None = None,
        kind: SegmentKind | None = None,
    ) -> list[Hold]:
        kind_condition = "kind = ?" if label is None else "+kind = ?"  # the + makes SQLite use the label's index
        conditions = {"seq < ?": before, "athlete_id = ?": athlete_id, "label = ?": label, kind_condition: kind}
        active_conditions = {condition: value for condition, value in conditions.items() if value is not None}
        query = f"{_SELECT} WHERE {' AND '.join(active_conditions) or 1} ORDER BY seq DESC LIMIT ?"
        return [Hold(**row) for row in self._database.query(query, [*active_conditions.values(), limit])]

    def list_after(self, seq: int, limit: int) -> list[Hold]:
        return [
            Hold(**row) for row in self._database.query(f"{_SELECT} WHERE seq > ? ORDER BY seq LIMIT ?", [seq, limit])
        ]

    def iter_pages(self, athlete_id: int | None) -> Iterator[list[Hold]]:
        """Yield every hold, or one athlete's, in pages with the newest first."""
        before = None
        while page := self.list_latest(_PAGE_SIZE, before, athlete_id):
            yield page
            before = page[-1].seq

    def list_best_of_day(self, day: date) -> list[Hold]:
        return self._list_best_by_label("day", day.isoformat())

    def count_by_day(self, kind: SegmentKind, since: date, athlete_id: int | None = None) -> list[Count]:
        """Count the rows of `kind` by label and day, for one athlete or for everyone."""
        athlete_condition, order = (
            ("", "day, label") if athlete_id is None else ("athlete_id = :athlete AND", "label, day")
        )
        condition = f"{athlete_condition} kind = :kind AND day >= :since"
        query = f"SELECT day, label, count(*) AS count FROM holds WHERE {condition} GROUP BY {order}"
        parameters = {"athlete": athlete_id, "kind": kind, "since": str(since)}
        return [Count(**row) for row in self._database.query(query, parameters)]

    def list_records(self, athlete_id: int) -> list[Hold]:
        return self._list_best_by_label("athlete_id", athlete_id)

    def list_daily_bests(self, athlete_id: int, label: str) -> list[Day]:
        source = "FROM holds WHERE athlete_id = :athlete AND kind = 'hold' AND label = :label"
        query = f"""
            WITH RECURSIVE days(day) AS (
                SELECT max(day) {source}
                UNION ALL SELECT (SELECT max(day) {source} AND day < days.day) FROM days WHERE day NOT NULL LIMIT :days
            )
            SELECT day, (SELECT max(duration) {source} AND day = days.day) AS best
            FROM days WHERE day NOT NULL ORDER BY day
        """
        parameters = {"athlete": athlete_id, "label": label, "days": PROGRESS_DAYS}
        return [Day(**row) for row in self._database.query(query, parameters)]

    def correct(
        self, hold_id: str, athlete_id: int | None, changes: Mapping[str, Any], label_kind: SegmentKind
    ) -> Hold:
        """Apply `changes`, whose label is of `label_kind`. With `athlete_id`, the hold must belong to that athlete."""
        with self._database.open_transaction() as connection:
            hold = _get_editable_hold(connection, hold_id, athlete_id)
            if "label" in changes and label_kind != hold.kind:
                raise ApiError(422, f"A {hold.kind} cannot be given the label of a {label_kind}.")
            if changes.get("label", hold.label) != hold.label:
                changes = {"variant": None, **changes}
            if (changed := hold.model_copy(update=changes)) != hold:
                connection.execute(
                    'UPDATE holds SET label = ?, variant = ?, duration = ?, "end" = ?, corrected = 1 WHERE id = ?',
                    [
                        changed.label,
                        changed.variant,
                        changed.duration,
                        round(hold.start + changed.duration, 3),
                        hold_id,
                    ],
                )
            return _get_editable_hold(connection, hold_id, athlete_id)

    def delete(self, hold_id: str, athlete_id: int | None) -> None:
        with self._database.open_transaction() as connection:
            connection.execute(
                "DELETE FROM holds WHERE seq = ?", [_get_editable_hold(connection, hold_id, athlete_id).seq]
            )

    def _list_best_by_label(self, column: str, value: object) -> list[Hold]:
        holds: list[Hold] = []
        next_label_query = f"SELECT min(label) FROM holds WHERE {column} = ? AND kind = 'hold' AND label > ?"
        with self._database.open_connection() as connection:
            connection.execute("BEGIN")
            label = ""
            while label := connection.execute(next_label_query, [value, label]).fetchone()[0]:
                holds += filter(None, [_find_best_hold(connection, column, value, label)])
        return sorted(holds, key=lambda hold: -hold.duration)


def _select_holds(connection: sqlite3.Connection, clauses: str, *values: object) -> list[Hold]:
    return [Hold(**row) for row in connection.execute(f"{_SELECT} {clauses}", values)]


def _find_best_hold(connection: sqlite3.Connection, column: str, value: object, label: str) -> Hold | None:
    clauses = f"WHERE {column} = ? AND kind = 'hold' AND label = ? ORDER BY duration DESC LIMIT 1"
    return next(iter(_select_holds(connection, clauses, value, label)), None)


def _get_editable_hold(connection: sqlite3.Connection, hold_id: str, athlete_id: int | None) -> Hold:
    if not (holds := _select_holds(connection, "WHERE holds.id = ?", hold_id)):
        raise ApiError(404, "There is no such hold.")
    if athlete_id is not None and holds[0].athlete_id != athlete_id:
        raise ApiError(403, "That hold is not yours.")
    return holds[0]
