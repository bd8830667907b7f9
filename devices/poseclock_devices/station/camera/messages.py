"""The messages between the station and a camera's worker process."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from poseclock.engine import Settings
from poseclock.sources.live.source import is_camera
from poseclock.types import Box


@dataclass(frozen=True, repr=False)
class WorkerConfig:
    source: str
    loop: bool
    speed: float
    settings: Settings
    pose_rate: float | None
    ca_file: Path | None = None

    @property
    def plays_once(self) -> bool:
        """Return whether the source is a file without `loop`, whose holds a second run would save again."""
        return not (self.loop or is_camera(self.source))


@dataclass(frozen=True)
class ZoneSettings:
    zones: dict[str, Box]  # in fractions of the frame
    min_hold: float


WorkerCommand = ZoneSettings | Literal["send_image", "stop"]


@dataclass(frozen=True)
class ActiveHold:
    label: str
    duration: float
    is_seen: bool  # the clock is paused while this is False


@dataclass(frozen=True)
class ZoneStatus:
    people: list[list[list[float]]]  # each person's landmarks, as x and y in fractions of the frame
    too_close: bool
    holds: list[ActiveHold]


@dataclass(frozen=True)
class HoldMessage:
    zone: str
    record: dict[str, Any]
    started_s: float  # on the monotonic clock


@dataclass(frozen=True)
class StatusMessage:
    """The state of every zone at one frame, which arrived at `arrived_s` on the monotonic clock.

    `frame_count` and `dropped_count` count from the previous status.
    `unfinished_holds` are the holds in progress, ended at this frame. They are saved if the worker dies.
    """

    arrived_s: float
    size_wh: tuple[int, int]
    frame_count: int
    dropped_count: int
    zones: dict[str, ZoneStatus]
    unfinished_holds: tuple[HoldMessage, ...] = ()
    warning: str = ""


@dataclass(frozen=True)
class InterruptionMessage:
    """The source delivers no frames."""

    state: Literal["lost", "ended"]
    cause: str


@dataclass(frozen=True)
class ImageMessage:
    jpeg: bytes | None


WorkerMessage = StatusMessage | HoldMessage | InterruptionMessage | ImageMessage
