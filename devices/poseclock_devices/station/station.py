"""The station's state, on one event loop. It turns worker messages into saved holds and live events."""

import asyncio
import logging
import time
import uuid
from collections import deque
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import Any

import segno

from poseclock.engine import Settings
from poseclock.formats.bundle import Bundle
from poseclock.metrics.tally import COUNT_RESET_TIMEOUT_S, Tally
from poseclock.pose.joints import BONES
from poseclock.types import Segment
from poseclock_devices.station.broadcaster import EventBroadcaster
from poseclock_devices.station.camera.messages import (
    HoldMessage,
    StatusMessage,
    WorkerConfig,
    WorkerMessage,
    ZoneSettings,
)
from poseclock_devices.station.camera.supervisor import CameraSupervisor
from poseclock_devices.station.claims import ZoneClaims
from poseclock_devices.station.config import StationConfig
from poseclock_devices.station.integrations.mqtt import MqttPublisher
from poseclock_devices.station.layout import MAX_MIN_HOLD_S, Area, Layout
from poseclock_devices.station.links import get_network_url
from poseclock_devices.station.names import fold_name
from poseclock_devices.station.storage.athletes import Athletes
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.errors import STORAGE_ERRORS, describe_error
from poseclock_devices.station.storage.holds import Hold, Holds
from poseclock_devices.station.storage.maintenance import MAINTENANCE_INTERVAL_S, Maintenance
from poseclock_devices.station.types import VERSION, ApiError

log = logging.getLogger("poseclock")

MAX_UNSAVED_HOLDS = 10_000
_RECENT_HOLD_COUNT = 8
_SAVE_RETRY_DELAY_S = 2.0


class Station:
    def __init__(self, config: StationConfig, settings: Settings, bundle: Bundle, database: Database) -> None:
        self.config, self.bundle, self.database = config, bundle, database
        self.holds, self.athletes = Holds(database), Athletes(database)
        self.maintenance = Maintenance(database)
        self.segment_kind = bundle.task.segment_kind
        self.claims, self.broadcaster = ZoneClaims(config.leave_s), EventBroadcaster()
        self.keys = database.get_keys()
        self.publisher = MqttPublisher(config.mqtt, config.name, database, self.segment_kind) if config.mqtt else None
        self.unsaved_holds: deque[Hold] = deque(maxlen=MAX_UNSAVED_HOLDS)
        self._save_error: str | None = None
        self.saved_count = 0
        self._tallies: dict[str, tuple[Tally, float]] = {}  # by zone: the current set, and its last stroke's time
        self.cameras = {
            camera.name: CameraSupervisor(
                camera.name,
                WorkerConfig(
                    camera.source.get_secret_value(),
                    camera.loop,
                    camera.speed,
                    replace(settings, frame_rate=camera.frame_rate or settings.frame_rate),
                    config.pose_rate,
                    camera.ca_file,
                ),
                self._handle_message,
            )
            for camera in config.cameras
        }
        self._default_box = settings.zone.x0, settings.zone.y0, settings.zone.x1, settings.zone.y1
        self._has_unsaved_holds, self._refresh_lock = asyncio.Event(), asyncio.Lock()
        default_layout = {"min_hold": min(settings.min_hold, MAX_MIN_HOLD_S), "zones": []}
        self._apply_layout(Layout.load_stored(database.get_setting("layout") or default_layout))

    @property
    def storage_error(self) -> str | None:
        """Return the reason why holds cannot be saved, or None."""
        return self.database.write_error or self._save_error

    async def set_layout(self, layout: Layout) -> None:
        if unknown := {area.camera for area in layout.zones} - {*self.cameras}:
            raise ApiError(422, f"There is no camera named {min(unknown)}.")
        unzoned_camera_keys = {fold_name(name) for name in {*self.cameras} - {area.camera for area in layout.zones}}
        if conflicts := [area.name for area in layout.zones if fold_name(area.name) in unzoned_camera_keys]:
            raise ApiError(422, f"{conflicts[0]} is the name of another camera.")
        await asyncio.to_thread(self.database.put_setting, "layout", layout.model_dump())
        self._apply_layout(layout)
        await self.refresh()

    async def refresh(self) -> None:
        """Reload the records and the board. Call this after any change to the database."""
        async with self._refresh_lock:
            with suppress(*STORAGE_ERRORS):
                for claim in [*self.claims.by_zone.values()]:
                    records = await asyncio.to_thread(self.holds.list_records, claim.athlete.id)
                    claim.records = {hold.label: hold.duration for hold in records}
                self.broadcaster.set_state("board", await asyncio.to_thread(self._build_board_event))
            self.publish_live_state()

    def publish_live_state(self) -> None:
        self.claims.expire_claims(time.monotonic())
        zones = [self._build_zone_state(area) for area in self.areas]
        storage = {"unsaved": len(self.unsaved_holds) if self.storage_error else 0, "storage_error": self.storage_error}
        self.broadcaster.set_state("live", {"time": round(time.time(), 3), "zones": zones, **storage})

    async def run_maintenance(self) -> None:
        while True:
            if await asyncio.to_thread(self.maintenance.run_pending_tasks):
                with suppress(*STORAGE_ERRORS):
                    self.keys.update(await asyncio.to_thread(self.database.get_keys))
                    if layout := await asyncio.to_thread(self.database.get_setting, "layout"):
                        self._apply_layout(Layout.load_stored(layout))
                await self.refresh()
            await asyncio.sleep(MAINTENANCE_INTERVAL_S)

    async def save_new_holds(self) -> None:
        while True:
            await self._has_unsaved_holds.wait()
            self._has_unsaved_holds.clear()
            while not await self.save_pending_holds():
                await asyncio.sleep(_SAVE_RETRY_DELAY_S)

    async def save_pending_holds(self) -> bool:
        """Save the holds in memory, and return whether all were saved. Each is announced only after its commit."""
        while self.unsaved_holds:
            hold = self.unsaved_holds[0]
            try:
                saved, is_personal_best = await asyncio.to_thread(
                    self.holds.add, hold, self.publisher.sent_seq if self.publisher else None
                )
            except STORAGE_ERRORS as error:
                if not self._save_error:
                    log.error("Holds cannot be saved, and are kept in memory: %s", error)
                self._save_error = describe_error(error, self.database.path.parent)
                self.publish_live_state()
                return False
            if self._save_error:
                log.warning("Holds are being saved again")
            self._save_error, self.saved_count = None, self.saved_count + 1
            with suppress(ValueError):
                self.unsaved_holds.remove(hold)
            self.broadcaster.publish_hold({**saved.model_dump(), "personal_best": is_personal_best})
            if self.publisher:
                self.publisher.notify_pending_holds()
        await self.refresh()
        return True

    def _apply_layout(self, layout: Layout) -> None:
        self.layout = layout
        self.areas: list[Area] = []
        for name, camera in self.cameras.items():
            areas = [area for area in layout.zones if area.camera == name]
            areas = areas or [Area.model_construct(name=name, camera=name, box=self._default_box)]
            camera.set_zones(ZoneSettings({area.name: area.box for area in areas}, layout.min_hold))
            self.areas += areas
        self.claims.release(lambda zone, claim: all(area.name != zone for area in self.areas))

    def _handle_message(self, camera: CameraSupervisor, message: WorkerMessage) -> None:
        now_s = time.monotonic()
        if isinstance(message, HoldMessage):
            claim = self.claims.get_claim_at(message.zone, message.started_s)
            metadata = {
                "id": uuid.uuid4().hex,
                "time": round(time.time() - (now_s - message.started_s), 3),
                "kind": self.segment_kind,
                "camera": camera.name,
                "zone": message.zone,
                "athlete_id": claim and claim.athlete.id,
            }
            self.unsaved_holds.append(Hold.model_validate(metadata | message.record))
            self._has_unsaved_holds.set()
            if self.segment_kind == "stroke":
                tally = self._get_tally(message.zone)
                tally.add(Segment(*(message.record[key] for key in ("label", "start", "end", "confidence", "track"))))
                self._tallies[message.zone] = tally, now_s
            return
        for zone, status in message.zones.items() if isinstance(message, StatusMessage) else ():
            if status.people:
                self.claims.mark_seen(zone, bool(status.holds), now_s)
        self.publish_live_state()

    def _get_tally(self, zone: str) -> Tally:
        """Return the zone's stroke count, which restarts after a long rest and for a new athlete."""
        (tally, last_stroke_s), claim = self._tallies.get(zone, (Tally(), 0.0)), self.claims.by_zone.get(zone)
        return (
            Tally()
            if time.monotonic() - last_stroke_s > COUNT_RESET_TIMEOUT_S or (claim and claim.since_s > last_stroke_s)
            else tally
        )

    def _build_zone_state(self, area: Area) -> dict[str, Any]:
        camera, claim = self.cameras[area.camera], self.claims.by_zone.get(area.name)
        zone = {**area.model_dump(), "state": camera.state, "athlete": claim and claim.athlete.model_dump()}
        if self.segment_kind == "stroke":
            zone["strokes"] = self._get_tally(area.name).to_dict()
        if not camera.status or not (status := camera.status.zones.get(area.name)):
            return zone | {"people": [], "too_close": False, "holds": []}
        age_s = round(time.monotonic() - camera.status.arrived_s, 3)
        holds = [
            {
                "label": hold.label,
                "duration": hold.duration,
                "is_seen": hold.is_seen,
                "record": claim and claim.records.get(hold.label),
            }
            for hold in status.holds
        ]
        return zone | {
            "people": status.people,
            "too_close": status.too_close,
            "holds": holds,
            "size": camera.status.size_wh,
            "age_s": age_s,
        }

    def _build_board_event(self) -> dict[str, Any]:
        url = get_network_url(self.config)
        link = url and f"{url}/phone?key={self.keys['gym']}"
        counts = self.holds.count_by_day("stroke", date.today()) if self.segment_kind == "stroke" else []
        return {
            "name": self.config.name,
            "version": VERSION,
            "labels": [
                {"id": label.id, "name": label.name, "aliases": label.aliases, "variants": label.variants}
                for label in self.bundle.labels[1:]
            ],
            "kind": self.bundle.task.kind,
            "bones": BONES,
            "min_hold": self.layout.min_hold,
            "invite": link and {"url": link, "qr": _render_qr_code(link)},
            "recent": [
                hold.model_dump() for hold in self.holds.list_latest(_RECENT_HOLD_COUNT, kind=self.segment_kind)
            ],
            "today": [hold.model_dump() for hold in self.holds.list_best_of_day(date.today())],
            "counts": {count.label: count.count for count in counts},
        }


@lru_cache(1)
def _render_qr_code(link: str) -> str:
    return str(segno.make(link, error="m").svg_data_uri(border=3, light="#fff", omitsize=True))
