"""Supervision of a camera's worker process, on the station's event loop."""

import asyncio
import logging
import math
import multiprocessing
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Literal

from poseclock.sources.live.source import READ_TIMEOUT_S
from poseclock_devices.station.camera.messages import (
    HoldMessage,
    ImageMessage,
    InterruptionMessage,
    StatusMessage,
    WorkerCommand,
    WorkerConfig,
    WorkerMessage,
    ZoneSettings,
)
from poseclock_devices.station.camera.worker import run_worker

log = logging.getLogger("poseclock")

_STARTUP_TIMEOUT_S = 40.0
_RESTART_DELAY_S, _STOP_TIMEOUT_S, _IMAGE_TIMEOUT_S = 1.0, 4.0, 3.0
_MAX_STATUS_AGE_S = 5.0

CameraState = Literal["starting", "live", "lost", "ended"]


def _is_same_hold(provisional: HoldMessage, final: HoldMessage) -> bool:
    is_same_track = provisional.zone == final.zone and provisional.record["track"] == final.record["track"]
    return bool(is_same_track and provisional.record["start"] < final.record["end"])


class CameraSupervisor:
    def __init__(
        self, name: str, config: WorkerConfig, on_message: Callable[["CameraSupervisor", WorkerMessage], None]
    ) -> None:
        self.name = name
        self.state: CameraState = "starting"
        self.cause = ""
        self.status: StatusMessage | None = None
        self.frame_count = self.dropped_count = self.restart_count = 0
        self._config, self._on_message = config, on_message
        self._zone_settings = ZoneSettings({}, 0)
        self._pipe: Connection | None = None
        self._last_message_s = self._last_status_s = -math.inf
        self._is_stopping = False
        self._unfinished_holds: list[HoldMessage] = []
        self._pending_image: asyncio.Future[bytes | None] | None = None

    @property
    def is_streaming(self) -> bool:
        return self.state == "live" and time.monotonic() - self._last_status_s < _MAX_STATUS_AGE_S

    def set_zones(self, zone_settings: ZoneSettings) -> None:
        self._zone_settings = zone_settings
        self._send_command(zone_settings)

    def stop(self) -> None:
        """Stop the worker. `run` returns after the holds in progress have been reported."""
        self._is_stopping = True
        self._last_message_s = time.monotonic() - READ_TIMEOUT_S + _STOP_TIMEOUT_S
        self._send_command("stop")

    async def fetch_image(self) -> bytes | None:
        if not self.is_streaming:
            return None
        if self._pending_image is None or self._pending_image.done():
            self._pending_image = asyncio.get_running_loop().create_future()
            self._send_command("send_image")
        done, _ = await asyncio.wait([future := self._pending_image], timeout=_IMAGE_TIMEOUT_S)
        self._pending_image = None
        return future.result() if done else None

    async def run(self) -> None:
        while not self._is_stopping:
            try:
                await self._run_once()
            except OSError as error:
                self._handle_message(InterruptionMessage("lost", f"cannot be started: {error.strerror}"))
            if self._config.plays_once and self.frame_count and not self._is_stopping:
                self._handle_message(
                    InterruptionMessage("ended", self.cause if self.state == "ended" else "its process has exited")
                )
                while not self._is_stopping:
                    await asyncio.sleep(_RESTART_DELAY_S)
            if not self._is_stopping:
                self.restart_count += 1
                if self.state != "lost":
                    self._handle_message(InterruptionMessage("lost", "has stopped responding"))
                await asyncio.sleep(_RESTART_DELAY_S)

    async def _run_once(self) -> None:
        context, loop, closed = multiprocessing.get_context("spawn"), asyncio.get_running_loop(), asyncio.Event()
        pipe, worker_pipe = context.Pipe()
        process = context.Process(target=run_worker, args=(self._config, worker_pipe), daemon=True)
        with worker_pipe:
            process.start()
        self._pipe = pipe
        self._last_message_s = time.monotonic() + _STARTUP_TIMEOUT_S - READ_TIMEOUT_S

        def receive_message() -> None:
            try:
                message = pipe.recv()
            except (EOFError, OSError):
                loop.remove_reader(pipe)
                closed.set()
                return
            self._last_message_s = self._last_message_s if self._is_stopping else time.monotonic()
            self._update_unfinished_holds(message)
            self._handle_message(message)

        loop.add_reader(pipe, receive_message)
        self._send_command(self._zone_settings)
        try:
            while not closed.is_set() and time.monotonic() - self._last_message_s < READ_TIMEOUT_S:
                with suppress(TimeoutError):
                    await asyncio.wait_for(closed.wait(), 1)
                if self.state == "live" and not self.is_streaming:
                    self._handle_message(InterruptionMessage("lost", "has stopped responding"))
        finally:
            loop.remove_reader(pipe)
            self._pipe = None
            pipe.close()
            process.kill()
            unfinished_holds, self._unfinished_holds = self._unfinished_holds, []
            for hold in unfinished_holds:
                self._on_message(self, hold)
            await asyncio.to_thread(process.join, _STOP_TIMEOUT_S)  # a process that is stuck in a driver never exits

    def _update_unfinished_holds(self, message: WorkerMessage) -> None:
        """Keep the holds that the worker has not finished, so that each is saved exactly once if it dies."""
        if isinstance(message, StatusMessage):
            self._unfinished_holds = [*message.unfinished_holds]
        elif isinstance(message, InterruptionMessage):
            self._unfinished_holds = []
        elif isinstance(message, HoldMessage):
            self._unfinished_holds = [hold for hold in self._unfinished_holds if not _is_same_hold(hold, message)]

    def _handle_message(self, message: WorkerMessage) -> None:
        previous = self.state, self.cause
        if isinstance(message, StatusMessage):
            self.state, self.cause = "live", message.warning
            self.status, self._last_status_s = message, time.monotonic()
            self.frame_count += message.frame_count
            self.dropped_count += message.dropped_count
        elif isinstance(message, InterruptionMessage):
            self.state, self.cause, self.status = message.state, message.cause, None
        elif isinstance(message, ImageMessage) and self._pending_image and not self._pending_image.done():
            self._pending_image.set_result(message.jpeg)
        if (self.state, self.cause) != previous:
            log.warning("%s: %s", self.name, self.cause or "frames are arriving")
        self._on_message(self, message)

    def _send_command(self, command: WorkerCommand) -> None:
        with suppress(OSError):  # the worker has died; a new one receives the zone settings at its start
            if self._pipe:
                self._pipe.send(command)
