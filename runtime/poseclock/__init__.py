"""poseclock names the skill that an athlete holds, and times it. docs/python.md is the guide."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from poseclock.analysis import Analysis, analyze, analyze_file, sources_in
    from poseclock.engine import Engine, Settings
    from poseclock.errors import PoseclockError, SourceError
    from poseclock.sources.frame import Frame
    from poseclock.stream import Stream
    from poseclock.types import Event, Observation, Pose, Segment, Zone

__all__ = [
    "Analysis",
    "Engine",
    "Event",
    "Frame",
    "Observation",
    "Pose",
    "PoseclockError",
    "Segment",
    "Settings",
    "SourceError",
    "Stream",
    "Zone",
    "analyze",
    "analyze_file",
    "sources_in",
]


def __getattr__(name: str) -> object:
    """Import on first use, so that `poseclock --help` loads no numerical library."""
    if name in __all__:
        for module in ("errors", "types", "analysis", "stream"):
            if value := getattr(import_module(f"poseclock.{module}"), name, None):
                return value
    raise AttributeError(f"module 'poseclock' has no attribute {name!r}")
