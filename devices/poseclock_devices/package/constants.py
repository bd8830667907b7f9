"""The constants that the phone runtime needs. Python is their home, and a packaged bundle has a copy."""

import json
from contextlib import suppress
from typing import Any

from poseclock import engine, track
from poseclock.metrics import form, framing, tally
from poseclock.pose import backend, blazepose, joints
from poseclock.sampling import motion
from poseclock.segmentation import viterbi
from poseclock.sources import frame, frame_rate, resolution, timeline, validation, video
from poseclock.tracking import search, tracker

# Each comes after those that it imports constants from.
_MODULES = (
    *(values, frame, joints, backend, blazepose, motion, framing, form, viterbi, holds, settling, timer, track, finder),
    *(tracker, search, scheduler, live_scheduler, stroke_scheduler, tally, engine, pipeline, timeline, thinning, video),
    frame_rate,
    *(live, resolution, validation),
)


def pipeline_constants() -> dict[str, dict[str, Any]]:
    """By module and by name, with no leading underscore. Tables that only speed Python up are left out."""
    constants: dict[str, dict[str, Any]] = {}
    earlier: dict[str, object] = {}
    for module in _MODULES:
        own = constants[module.__name__.rpartition(".")[2]] = {}
        for name, value in vars(module).items():
            if name.isupper() and earlier.get(name) is not value:
                earlier[name] = value
                with suppress(TypeError):
                    own[name.lstrip("_")] = json.loads(json.dumps(value))
    return constants
