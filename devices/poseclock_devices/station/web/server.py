"""The listening socket, and the start and orderly shutdown of the station's tasks."""

import asyncio
import logging
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from poseclock.errors import PoseclockError
from poseclock.workers import get_termination_signals, start_resource_tracker
from poseclock_devices.station.config import StationConfig
from poseclock_devices.station.health import HealthMonitor
from poseclock_devices.station.integrations.systemd import notify_systemd
from poseclock_devices.station.station import Station
from poseclock_devices.station.web.app import create_app
from poseclock_devices.station.web.protocol import LimitedProtocol

log = logging.getLogger("poseclock")

_SEND_BUFFER_BYTES = 2**16  # small, so that little stale data is queued for a stalled viewer


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to `serve`, which stops the cameras first so that viewers receive the last holds."""
        yield


def open_listener(config: StationConfig) -> socket.socket:
    family = socket.AF_INET6 if ":" in config.listen else socket.AF_INET
    try:
        listener = socket.create_server(
            (config.listen, config.port), family=family, dualstack_ipv6=config.listen == "::"
        )
    except (OSError, ValueError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise PoseclockError(f"listen and port: cannot listen on {config.listen}:{config.port}: {cause}") from error
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER_BYTES)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def serve(station: Station, listener: socket.socket) -> None:
    """Run until SIGINT or a termination signal. If any task fails, the process exits and systemd restarts it."""
    monitor, stop = HealthMonitor(station), asyncio.Event()
    server = _Server(
        uvicorn.Config(
            create_app(station, monitor),
            http=LimitedProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # a logged URL would contain its key
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=2,
        )
    )
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    for signal_number in (signal.SIGINT, *get_termination_signals()):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
    start_resource_tracker()
    await station.refresh()
    if station.publisher:
        station.publisher.start()
    async with asyncio.TaskGroup() as group:
        cameras = [group.create_task(camera.run()) for camera in station.cameras.values()]
        background_tasks = [
            group.create_task(task) for task in (station.save_new_holds(), station.run_maintenance(), monitor.run())
        ]
        group.create_task(server.serve([listener]))
        notify_systemd("READY=1")
        await stop.wait()
        notify_systemd("STOPPING=1")
        for camera in station.cameras.values():
            camera.stop()
        await asyncio.wait(cameras)
        for task in background_tasks:
            task.cancel()
        if not await station.save_pending_holds():
            log.error("%d holds could not be saved, and are lost", len(station.unsaved_holds))
        station.broadcaster.close()
        server.should_exit = True
    if station.publisher:
        station.publisher.close()
