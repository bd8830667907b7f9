"""The `poseclock serve` and `poseclock doctor` commands. The station's dependencies are imported on use."""

from importlib.util import find_spec
from typing import Any

import click

from poseclock.cli.options import PATH, combine_options, engine_options
from poseclock.errors import MissingExtraError, PoseclockError

_EXTRA_MODULES = ("fastapi", "paho", "prometheus_client", "psutil", "segno", "uvicorn")

station_options = combine_options(
    click.option("--config", type=PATH, envvar="POSECLOCK_CONFIG", metavar="FILE.toml", help="The station's settings."),
    click.option(
        "--source",
        multiple=True,
        metavar="SOURCE",
        help="A camera's index, picamera, an rtsp:// address, or a file to try it on. Repeatable.",
    ),
    click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="[default: 8080]"),
    click.option("--listen", metavar="ADDRESS", help="0.0.0.0 opens it to the network.  [default: 127.0.0.1]"),
    click.option(
        "--data", type=PATH, metavar="DIRECTORY", help="The database's directory.  [default: the user's data directory]"
    ),
    engine_options,
)


def _check_requirements() -> None:
    try:
        import fcntl  # noqa: F401
    except ImportError:
        raise PoseclockError("the station runs on Linux; this system has no POSIX file locks (fcntl)") from None
    if not all(map(find_spec, _EXTRA_MODULES)):
        raise MissingExtraError("The station", "station")


@click.command()
@station_options
@click.option("--links", is_flag=True, help="Print the links to the pages, with their keys, and stop.")
def serve(links: bool, **options: Any) -> None:
    """Run the gym station: a clock for a TV, a page for athletes' phones, and one for the owner."""
    _check_requirements()
    from poseclock_devices.station.startup import load_config, load_keys, print_links, run_station

    config, settings = load_config(**options)
    if links:
        print_links(config, load_keys(config, settings))
    else:
        run_station(config, settings, has_layout_options=bool(options["zone"]) or options["min_hold"] is not None)


@click.command()
@station_options
def doctor(**options: Any) -> None:
    """Check the station's config, models, cameras, address, broker, database, power, heat and disk."""
    if not (options["config"] or options["source"]):
        options["source"] = ("picamera" if find_spec("picamera2") else "0",)
    _check_requirements()
    from poseclock_devices.station.doctor import run_checks
    from poseclock_devices.station.startup import load_config

    if not run_checks(*load_config(**options)):
        click.get_current_context().exit(1)
