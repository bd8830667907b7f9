"""Health monitoring, for the owner's page, Prometheus and systemd's watchdog."""

import asyncio
import logging
import time
from contextlib import suppress
from itertools import count

from pydantic import BaseModel

from poseclock_devices.device import UNDER_VOLTAGE, SensorReading
from poseclock_devices.station.camera.supervisor import CameraState
from poseclock_devices.station.integrations.systemd import notify_systemd
from poseclock_devices.station.station import Station
from poseclock_devices.station.storage.errors import get_free_bytes

log = logging.getLogger("poseclock")

LOW_DISK_MB = 100
_MIN_CLOCK_JUMP_S = 5.0
_JUMP_NOTICE_DURATION_S = 3600.0
_REFRESH_INTERVAL_TICKS = 10  # a tick is 1 s; a refresh reads the sensors and rebuilds the board


class CameraHealth(BaseModel):
    name: str
    state: CameraState
    cause: str
    frames: int
    dropped: int
    restarts: int


class Health(BaseModel):
    """`ok` is true if `problems` is empty. `notices` need no immediate action."""

    ok: bool
    problems: list[str]
    notices: list[str]
    cameras: list[CameraHealth]
    unsaved_holds: int
    recovery_report: str | None
    viewers: int
    uptime_s: float
    free_disk_mb: float
    temperature_c: float | None
    mqtt_connected: bool | None


class HealthMonitor:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._started_s = time.monotonic()
        self._offset_s = time.time() - self._started_s
        self._jump_notice: tuple[float, str] | None = None
        self._reading = SensorReading()
        self._free_mb = 0.0

    async def run(self) -> None:
        station = self._station
        for tick in count():
            # A file that has ended is not a stall, and a restart would play it and save its holds again.
            if any(camera.is_streaming or camera.state == "ended" for camera in station.cameras.values()):
                notify_systemd("WATCHDOG=1")
            if self._detect_clock_jump() or not tick % _REFRESH_INTERVAL_TICKS:
                with suppress(OSError):
                    self._free_mb = get_free_bytes(station.database.path.parent) / 1e6
                self._reading = await asyncio.to_thread(SensorReading.from_sensors)
                await station.refresh()
            else:
                station.publish_live_state()
            await asyncio.sleep(1)

    def get_health(self) -> Health:
        station, publisher, maintenance = self._station, self._station.publisher, self._station.maintenance
        cameras = [
            CameraHealth(
                name=camera.name,
                state=camera.state,
                cause=camera.cause,
                frames=camera.frame_count,
                dropped=camera.dropped_count,
                restarts=camera.restart_count,
            )
            for camera in station.cameras.values()
        ]
        problems = [
            f"{camera.name}: {camera.cause or 'starting'}" for camera in cameras if camera.state in ("starting", "lost")
        ]
        notices = [
            f"{camera.name}: {camera.cause}" for camera in cameras if camera.state in ("ended", "live") and camera.cause
        ]
        if station.storage_error:
            problems.append(
                f"Holds cannot be saved ({station.storage_error}). {len(station.unsaved_holds)} wait in memory."
            )
        if maintenance.recovery_report:
            problems.append(maintenance.recovery_report)
        if maintenance.snapshot_error:
            notices.append(f"The last snapshot of the database failed: {maintenance.snapshot_error}.")
        if maintenance.is_purge_pending:
            notices.append("Removed data is still on the disk. It is erased once no other program reads the database.")
        if publisher and publisher.connection_error:
            problems.append(f"The MQTT broker: {publisher.connection_error}. Holds will be sent later.")
        if self._free_mb < LOW_DISK_MB:
            notices.append(f"The disk has {self._free_mb:.0f} MB left.")
        if self._jump_notice and time.monotonic() - self._jump_notice[0] < _JUMP_NOTICE_DURATION_S:
            notices.append(self._jump_notice[1])
        if UNDER_VOLTAGE in self._reading.flags:
            notices.append("The power supply is too weak: the Pi reports under-voltage.")
        if self._reading.is_hot:
            notices.append("The processor is too hot, and may slow down. Improve the airflow or add a fan.")
        return Health(
            ok=not problems,
            problems=problems,
            notices=notices,
            cameras=cameras,
            unsaved_holds=len(station.unsaved_holds),
            recovery_report=maintenance.recovery_report,
            viewers=station.broadcaster.viewer_count,
            uptime_s=round(time.monotonic() - self._started_s),
            free_disk_mb=round(self._free_mb),
            temperature_c=self._reading.temperature_c,
            mqtt_connected=None if publisher is None else not publisher.connection_error,
        )

    def _detect_clock_jump(self) -> bool:
        previous_offset_s, self._offset_s = self._offset_s, time.time() - time.monotonic()
        if has_jumped := abs(jump_s := self._offset_s - previous_offset_s) > _MIN_CLOCK_JUMP_S:
            notice = f"The clock jumped by {jump_s:+.0f} s. Hold times are right, but earlier dates may be wrong."
            self._jump_notice = time.monotonic(), notice
            log.warning(notice)
        return has_jumped
