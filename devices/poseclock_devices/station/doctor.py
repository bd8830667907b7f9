"""The checks of `poseclock doctor`. Each returns its result as text, or raises PoseclockError."""

import json
import os
import socket
import timeit
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

import click
import numpy as np

from poseclock.engine import Engine, Settings
from poseclock.errors import PoseclockError, SourceError, escape_unprintable
from poseclock.pose.backend import Roi
from poseclock.sources.frame import Frame
from poseclock.sources.live.source import open_live
from poseclock_devices.bench.measurement.worker import ProgressCallback, run_in_new_process
from poseclock_devices.device import SINCE_BOOT_SHIFT, SensorReading
from poseclock_devices.station.config import CameraConfig, MqttConfig, StationConfig
from poseclock_devices.station.health import LOW_DISK_MB
from poseclock_devices.station.integrations.mqtt import check_host
from poseclock_devices.station.links import get_local_url, get_network_url, is_loopback
from poseclock_devices.station.startup import check_sources
from poseclock_devices.station.storage.errors import STORAGE_ERRORS, describe_error, get_free_bytes
from poseclock_devices.station.storage.files import connect_read_only
from poseclock_devices.station.storage.inspection import find_damage, has_station_data
from poseclock_devices.station.storage.lock import LOCK_FILENAME
from poseclock_devices.station.storage.schema import DATABASE_FILENAME, RECOVERY_REPORT_KEY, get_setting
from poseclock_devices.station.web.server import open_listener

_CAPTURE_DURATION_S, _CAMERA_TIMEOUT_S = 2.0, 30.0
_MIN_RATE_HZ = 5  # frames or poses; below it, hold times are inaccurate
_MIN_PEAK_LEVEL = 12  # of 255; a frame with no brighter pixel counts as black


def run_checks(config: StationConfig, settings: Settings) -> bool:
    """Print the result of each check, and return whether all passed."""
    check_sources(config)
    has_passed = True
    for name, check in _iter_checks(config, settings):
        try:
            result = check()
            verdict = "--" if result.startswith("not checked") else "ok"
        except PoseclockError as error:
            verdict, result, has_passed = "FAIL", str(error), False
        click.echo(escape_unprintable(f"{verdict:<4}  {name}: {result}"))
    return has_passed


def _iter_checks(config: StationConfig, settings: Settings) -> Iterator[tuple[str, Callable[[], str]]]:
    health_by_camera = _fetch_camera_health(config)
    yield "Models", partial(_check_models, settings)
    for camera in config.cameras:
        health = health_by_camera.get(camera.name)
        yield camera.name, partial(_check_running_camera, health) if health else partial(_check_camera, camera)
    yield "Address", partial(_check_address, config, bool(health_by_camera))
    if config.mqtt:
        yield "MQTT", partial(_check_broker, config.mqtt)
    yield "Database", partial(_check_database, config)
    reading = SensorReading.from_sensors()
    yield "Power", partial(_check_power, reading)
    yield "Heat", partial(_check_temperature, reading)
    yield "Disk", partial(_check_disk, config)


def _fetch_camera_health(config: StationConfig) -> dict[str, dict[str, str]]:
    """Return each camera's health from a running station, which has the cameras open. Return {} if none runs."""
    if not os.path.exists(config.data / LOCK_FILENAME):
        return {}
    with suppress(OSError, HTTPException, ValueError, LookupError, TypeError):
        connection = HTTPConnection(urlsplit(get_local_url(config)).netloc, timeout=3)
        connection.request("GET", "/api/health")
        return {camera["name"]: camera for camera in json.load(connection.getresponse())["cameras"]}
    return {}


def _check_running_camera(camera: dict[str, str]) -> str:
    if camera["state"] == "lost":
        raise PoseclockError(f"the running station reports: {camera['cause']}")
    return f"{camera['state']}, in the running station"


def _check_models(settings: Settings) -> str:
    backend, frame = Engine(settings).load_backend(), Frame.from_rgb(0, np.zeros((480, 640, 3), np.uint8))
    times_s = timeit.repeat(lambda: backend.estimate(frame, Roi(320, 240, 480)), number=1, repeat=5)
    if (rate := 1 / min(times_s)) < _MIN_RATE_HZ:
        raise PoseclockError(f"only {rate:.1f} poses a second; see what `poseclock bench --sweep` advises")
    return f"loaded; {rate:.0f} poses a second"


def _check_camera(camera: CameraConfig) -> str:
    return run_in_new_process(partial(_capture_frames, camera), lambda fraction: None, _CAMERA_TIMEOUT_S).value


def _capture_frames(camera: CameraConfig, tick: ProgressCallback) -> str:
    try:
        with open_live(
            camera.source.get_secret_value(), frame_rate=camera.frame_rate, ca_file=camera.ca_file
        ) as frames:
            for frame_index, frame in enumerate(frames):  # noqa: B007
                if frame.time_s >= _CAPTURE_DURATION_S:
                    break
    except SourceError as error:
        raise PoseclockError(error.cause) from None
    if (fps := frame_index / max(frame.time_s, 1e-3)) < _MIN_RATE_HZ:
        raise PoseclockError(f"only {fps:.1f} frames a second; more light often helps")
    if frame.thumbnail.max() < _MIN_PEAK_LEVEL:
        raise PoseclockError("the image is black; is the lens covered?")
    return f"{frame.size_wh[0]}x{frame.size_wh[1]} at {fps:.0f} frames a second"


def _check_address(config: StationConfig, is_running: bool) -> str:
    if not is_running:
        open_listener(config).close()
    return (
        f"{get_local_url(config)}, for this machine only"
        if is_loopback(config.listen)
        else f"{get_network_url(config)}"
    )


def _check_broker(mqtt: MqttConfig) -> str:
    check_host(mqtt)
    try:
        socket.create_connection(mqtt.address, 5).close()
    except OSError as error:
        raise PoseclockError(f"{mqtt.host} cannot be reached: {error.strerror or error}") from error
    return "the broker is reachable; the owner's page shows whether it accepts the password"


def _check_database(config: StationConfig) -> str:
    """Check the database without modifying it. Only `serve` migrates and recovers it."""
    path = config.data / DATABASE_FILENAME
    try:
        if not os.access(config.data, os.R_OK | os.X_OK) or not has_station_data(config.data):
            return f"not checked: there is none in {config.data} that this user can see"
        if damage := find_damage(config.data):
            raise PoseclockError(f"{path} is damaged: {damage}; `poseclock serve` recovers it and keeps this file")
        with closing(connect_read_only(path)) as connection:
            if report := get_setting(connection, RECOVERY_REPORT_KEY):
                raise PoseclockError(f"{report} Acknowledge this on the owner's page.")
    except STORAGE_ERRORS as error:
        raise PoseclockError(f"{path} cannot be read: {describe_error(error, config.data)}") from error
    return "intact"


def _check_power(reading: SensorReading) -> str:
    if reading.throttled is None:
        return "not checked: there is no vcgencmd, or this user is not in the video group"
    if reading.throttled & (1 | 1 << SINCE_BOOT_SHIFT):
        raise PoseclockError(f"under-voltage {'now' if reading.throttled & 1 else 'since boot'}; use a stronger supply")
    return "no under-voltage since boot"


def _check_temperature(reading: SensorReading) -> str:
    if reading.temperature_c is None:
        return "not checked: there is no temperature sensor"
    if reading.is_hot:
        raise PoseclockError(
            f"{reading.temperature_c:.0f} °C, at which a Pi slows down; improve the airflow or add a fan"
        )
    return f"{reading.temperature_c:.0f} °C"


def _check_disk(config: StationConfig) -> str:
    if (free_mb := get_free_bytes(config.data) / 1e6) < LOW_DISK_MB:
        raise PoseclockError(f"only {free_mb:.0f} MB is free")
    return f"{free_mb / 1000:.1f} GB free"
