"""The live loop, which `live`, the station and `bench` share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from poseclock.sources.frame import Frame
from poseclock.sources.live.source import LiveSource
from poseclock.stream import Stream
from poseclock.types import Event


@dataclass(frozen=True)
class LiveUpdate:
    """One step of the loop. Without a frame, every stream was closed, and `interruption` gives the reason."""

    events: dict[str, list[Event]]  # by stream
    frame: Frame | None = None
    interruption: Literal["gap", "stall", "end"] | None = None


def run_live_loop(
    source: LiveSource, streams: Mapping[str, Stream], on_update: Callable[[LiveUpdate], bool | None]
) -> None:
    """Push the newest frame to each stream until the source ends or `on_update` returns True.

    `on_update` may change `streams`. However the loop ends, a last update has the holds that were in progress.
    """

    def close_streams(interruption: Literal["gap", "stall", "end"]) -> LiveUpdate:
        return LiveUpdate({name: stream.close() for name, stream in streams.items()}, None, interruption)

    with source:
        try:
            for item in source:
                if isinstance(item, Frame):
                    update = LiveUpdate({name: stream.push(item) for name, stream in streams.items()}, item)
                else:
                    update = close_streams(item)
                if on_update(update):
                    break
        finally:  # before the source is closed, which can block on a stuck camera
            on_update(close_streams("end"))
