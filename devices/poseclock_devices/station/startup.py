"""Start-up of the station: its config, sources, database and links."""

import asyncio
import logging
import os
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from poseclock.cli.options import load_pose_models, make_settings
from poseclock.cli.terminal import print_error, print_status
from poseclock.engine import Engine, Settings
from poseclock.errors import PoseclockError
from poseclock.formats.bundle import Bundle
from poseclock.formats.files import is_video
from poseclock.sources.live.source import is_camera
from poseclock_devices.station.config import StationConfig, read_config
from poseclock_devices.station.links import build_links, is_loopback
from poseclock_devices.station.station import Station
from poseclock_devices.station.storage.database import Database
from poseclock_devices.station.storage.errors import STORAGE_ERRORS
from poseclock_devices.station.storage.files import connect_read_only
from poseclock_devices.station.storage.schema import DATABASE_FILENAME, get_setting
from poseclock_devices.station.types import Role
from poseclock_devices.station.web import server


def load_config(config: Path | None, source: tuple[str, ...], **options: Any) -> tuple[StationConfig, Settings]:
    """Return the station's config and the engine's settings. An option overrides the key in the file."""
    overrides = {key: value for key in ("port", "listen", "data") if (value := options.pop(key)) is not None}
    if source:
        names = ["Camera"] if len(source) == 1 else [f"Camera {number + 1}" for number in range(len(source))]
        overrides["cameras"] = [{"name": name, "source": value} for name, value in zip(names, source, strict=True)]
    station_config = read_config(config, overrides)
    for key in ("model", "classifier", "pose_models", "threads"):
        options[key] = options[key] or getattr(station_config, key)
    return station_config, make_settings(options)


def run_station(config: StationConfig, settings: Settings, has_layout_options: bool) -> None:
    """Run until a termination signal. `has_layout_options` is True if --zone or --min-hold was given."""
    check_sources(config)
    engine = Engine(settings)
    load_pose_models(engine)
    engine.backend = None  # each worker process loads a separate one
    logging.basicConfig(format="poseclock: %(message)s")
    with closing(_open_database(config, engine.bundle)) as database, server.open_listener(config) as listener:
        config = config.model_copy(update={"port": listener.getsockname()[1]})
        station = Station(config, settings, engine.bundle, database)
        if database.get_setting("layout") and has_layout_options:
            print_error("zones and the minimum hold have been set on the owner's page, which overrides the options")
        if "NOTIFY_SOCKET" in os.environ:  # keys must not reach the system log
            print_status(f"Serving on {config.listen}:{config.port}. `poseclock serve --links` prints the links.")
        else:
            print_links(config, station.keys)
        asyncio.run(server.serve(station, listener))


def _open_database(config: StationConfig, bundle: Bundle) -> Database:
    return Database(
        config.data, [label.id for label in bundle.labels[1:]] if bundle.task.segment_kind == "stroke" else []
    )


def load_keys(config: StationConfig, settings: Settings) -> dict[Role, str]:
    """Read the keys without disturbing a running station. If there are none, initialize the database first."""
    with suppress(*STORAGE_ERRORS), closing(connect_read_only(config.data / DATABASE_FILENAME)) as connection:
        if owner_key := get_setting(connection, "owner_key"):
            return {"gym": get_setting(connection, "gym_key"), "owner": owner_key}
    with closing(_open_database(config, Engine(settings).bundle)) as database:
        if database.write_error:
            raise PoseclockError(f"{database.path}: the keys cannot be stored: {database.write_error}")
        return database.get_keys()


def check_sources(config: StationConfig) -> None:
    if not config.cameras:
        raise PoseclockError("no camera is configured: give --source, or [[cameras]] in a --config file")
    for number, camera in enumerate(config.cameras, 1):
        if not is_camera(source := camera.source.get_secret_value()) and not os.path.isfile(source):
            if is_video(Path(source)) and not {*source} & {*"@?"}:
                raise PoseclockError(f"{source}: no such file")
            # The value is not quoted, because it may be a mistyped address with a password.
            raise PoseclockError(f"cameras[{number}].source: not a file, an index, picamera or an address with ://")


def print_links(config: StationConfig, keys: dict[Role, str]) -> None:
    titles = {"tv": "TV:   ", "phone": "Phone:", "owner": "Owner:"}
    click.echo("\n".join(f"{titles[name]} {link}" for name, link in build_links(config, keys).items()))
    if is_loopback(config.listen):
        print_status('It listens on this machine only. For phones, set listen = "0.0.0.0" or give --listen 0.0.0.0.')
