"""A camera's worker process, which runs one stream for each zone.

It is a separate process so that viewers cannot slow it down, and so that a blocked camera call can be killed.
"""

import time
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

import cv2
import numpy as np

from poseclock.analysis import get_finished_segments
from poseclock.engine import Engine
from poseclock.errors import PoseclockError, SourceError
from poseclock.live import LiveUpdate, run_live_loop
from poseclock.metrics.framing import are_legs_cropped
from poseclock.outputs.encode import fit_size
from poseclock.outputs.text import serialize_segment
from poseclock.pose.joints import HIPS
from poseclock.segmentation.events import is_long_enough
from poseclock.sources.frame import Frame
from poseclock.sources.live.cameras import STOPPED
from poseclock.sources.live.source import RETRY_S, LiveSource
from poseclock.stream import Stream
from poseclock.types import Box, Event, Observation, Segment, Zone
from poseclock.workers import initialize_worker
from poseclock_devices.station.camera.messages import (
    ActiveHold,
    HoldMessage,
    ImageMessage,
    InterruptionMessage,
    StatusMessage,
    WorkerConfig,
    ZoneSettings,
    ZoneStatus,
)
from poseclock_devices.throttled_backend import ThrottledBackend

_MAX_ATTEMPTS = 30  # consecutive; the process then exits, because picamera2 leaks a pipe with each failure
_MAX_STATUS_INTERVAL_S = 0.25
_MAX_IMAGE_SIDE_PX = 1280


class _StopRequestedError(Exception):
    """The supervisor has sent the `stop` command."""


class _ZoneStream:
    def __init__(self, engine: Engine, box: Box, min_hold: float) -> None:
        self.box = box
        self.region = Zone(*box)
        self.hips_px: dict[int, tuple[float, float]] = {}  # by track, when last seen in a skill
        self.stream = Stream(engine.with_settings(zone=self.region, min_hold=min_hold), self._record_hips, live=True)

    def _record_hips(self, observation: Observation) -> None:
        if observation.pose and observation.label:
            self.hips_px[observation.track] = tuple(observation.pose.xy_px[[*HIPS]].mean(axis=0).tolist())


def run_worker(config: WorkerConfig, pipe: Connection) -> None:
    initialize_worker()
    with suppress(_StopRequestedError, EOFError, ConnectionError):
        _CameraWorker(config, pipe).run()


class _CameraWorker:
    def __init__(self, config: WorkerConfig, pipe: Connection) -> None:
        self._config, self._pipe = config, pipe
        self._engine = Engine(config.settings)
        backend = self._engine.load_backend()
        self._engine.backend = ThrottledBackend(backend, config.pose_rate) if config.pose_rate else backend
        self._zones: dict[str, _ZoneStream] = {}
        self._streams: dict[str, Stream] = {}  # the live loop's view of `_zones`
        self._frame_count = self._dropped_count = 0
        self._min_hold = config.settings.min_hold
        self._frame: Frame | None = None
        self._arrived_s = self._last_status_s = 0.0
        self._attempt_count = 0
        self._sent_observations: list[Observation] = []

    def run(self) -> None:
        while self._attempt_count < _MAX_ATTEMPTS:
            self._attempt_count += 1
            try:
                self._process_source()
                if self._config.loop:
                    continue
                message = InterruptionMessage("ended", "the file has ended")
            except SourceError as error:  # only `cause` is sent, because the message contains the address
                has_ended = self._config.plays_once and not self._attempt_count  # a frame resets the count
                message = InterruptionMessage("ended" if has_ended else "lost", error.cause)
            except (_StopRequestedError, EOFError, ConnectionError):
                raise
            except Exception as error:  # a library's message may quote the address, and its password
                message = InterruptionMessage(
                    "lost", str(error) if isinstance(error, PoseclockError) else type(error).__name__
                )
            while True:
                self._pipe.send(message)
                self._process_commands(RETRY_S)
                if message.state == "lost":
                    break

    def _process_source(self) -> None:
        config = self._config
        source = LiveSource(config.source, config.speed, frame_rate=config.settings.frame_rate, ca_file=config.ca_file)
        self._frame_count = self._dropped_count = 0
        self._process_commands(0)  # the first frame needs the zones
        run_live_loop(source, self._streams, partial(self._handle_update, source))

    def _handle_update(self, source: LiveSource, update: LiveUpdate) -> None:
        if frame := update.frame:
            self._frame, self._arrived_s, self._attempt_count = frame, source.arrivals.at_s[frame], 0
            self._frame_count += 1
        for name, events in update.events.items():
            self._send_finished_holds(name, events)
        if frame:
            self._send_status(source, frame)
        else:
            if update.interruption == "stall" and self._frame:  # the supervisor kills a process that sends no message
                self._pipe.send(InterruptionMessage("lost", STOPPED))
            self._frame = None
            for zone in self._zones.values():
                zone.hips_px = {}
        if update.interruption != "end":
            self._process_commands(0)

    def _send_status(self, source: LiveSource, frame: Frame) -> None:
        observations = [observation for stream in self._streams.values() for observation in stream.looks]
        if observations != self._sent_observations or time.monotonic() - self._last_status_s >= _MAX_STATUS_INTERVAL_S:
            statuses = {name: self._get_zone_status(zone, frame) for name, zone in self._zones.items()}
            counts = self._frame_count, source.dropped - self._dropped_count
            self._pipe.send(
                StatusMessage(
                    self._arrived_s, frame.size_wh, *counts, statuses, self._get_unfinished_holds(), source.warning
                )
            )
            self._sent_observations, self._last_status_s = observations, time.monotonic()
            self._frame_count, self._dropped_count = 0, source.dropped

    def _get_zone_status(self, zone: _ZoneStream, frame: Frame) -> ZoneStatus:
        observations = [
            observation
            for observation in zone.stream.looks
            if not self._is_in_adjacent_zone(zone, observation.track, frame)
        ]
        poses = {observation.track: observation.pose for observation in observations if observation.pose}
        zone.hips_px = {
            observation.track: zone.hips_px[observation.track]
            for observation in zone.stream.looks
            if observation.track in zone.hips_px
        }
        people = [np.round(pose.xy_px / frame.size_wh, 3).tolist() for pose in poses.values()]
        tracks = {observation.track for observation in observations}
        holds = [
            ActiveHold(hold.label, hold.duration, hold.track in poses)
            for hold in zone.stream.holds
            if hold.track in tracks
        ]
        return ZoneStatus(people, bool(poses) and are_legs_cropped(observations), holds)

    def _is_in_adjacent_zone(self, zone: _ZoneStream, track: int, frame: Frame) -> bool:
        """Return whether another zone owns the track. A zone follows people slightly past its own edge."""
        if (hips_px := zone.hips_px.get(track)) is None or zone.region.contains(*hips_px, frame.size_wh):
            return False
        return any(
            other.region.contains(*hips_px, frame.size_wh) and (other.hips_px or other.stream.holds)
            for other in self._zones.values()
        )

    def _send_finished_holds(self, name: str, events: list[Event]) -> None:
        for message in self._build_messages(name, get_finished_segments(events)):
            self._pipe.send(message)

    def _get_unfinished_holds(self) -> tuple[HoldMessage, ...]:
        min_hold_s = self._engine.bundle.task.get_min_duration_s(self._min_hold)
        return tuple(
            message
            for name, zone in self._zones.items()
            for message in self._build_messages(
                name, [hold for hold in zone.stream.unfinished_holds if is_long_enough(hold, min_hold_s)]
            )
        )

    def _build_messages(self, name: str, holds: list[Segment]) -> list[HoldMessage]:
        """Return a message for each hold that belongs to the zone `name`."""
        if (frame := self._frame) is None:
            return []
        return [
            HoldMessage(
                name, serialize_segment(hold), self._arrived_s - (frame.time_s - hold.start) / self._config.speed
            )
            for hold in holds
            if not self._is_in_adjacent_zone(self._zones[name], hold.track, frame)
        ]

    def _process_commands(self, timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while self._pipe.poll(max(0, deadline_s - time.monotonic())):
            command = self._pipe.recv()
            if isinstance(command, ZoneSettings):
                self._apply_zone_settings(command)
            elif command == "send_image":
                rgb = self._frame.to_rgb(fit_size(self._frame.size_wh, _MAX_IMAGE_SIDE_PX)) if self._frame else None
                self._pipe.send(
                    ImageMessage(None if rgb is None else cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes())
                )
            else:
                raise _StopRequestedError

    def _apply_zone_settings(self, settings: ZoneSettings) -> None:
        """Apply new zones and a new minimum hold. A zone whose box is unchanged keeps its holds in progress."""
        kept = {name: zone for name, zone in self._zones.items() if settings.zones.get(name) == zone.box}
        for name in self._zones.keys() - kept.keys():
            zone = self._zones[name]
            if new_name := next(
                (key for key, box in settings.zones.items() if box == zone.box and key not in kept), None
            ):
                kept[new_name] = zone
            else:
                self._send_finished_holds(name, zone.stream.close())
        for zone in kept.values():
            zone.stream.set_min_hold(settings.min_hold)
        self._min_hold = settings.min_hold
        self._zones = {
            name: kept.get(name) or _ZoneStream(self._engine, box, settings.min_hold)
            for name, box in settings.zones.items()
        }
        self._streams.clear()
        self._streams.update({name: zone.stream for name, zone in self._zones.items()})
