"""The result of a benchmark, and its JSON file. docs/bench.md describes the format."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from poseclock.errors import PoseclockError, get_first_line
from poseclock.formats.files import parse_json, read_limited
from poseclock_devices.bench.measurement.delays import Delay
from poseclock_devices.device import Device, SensorReading

FORMAT = 1
MAX_BYTES = 16 * 2**20
_MAX_LISTED_ERRORS = 1000  # pydantic formats either all errors or none, and each takes about 1 kB

Metrics = dict[str, FiniteFloat]


@dataclass(frozen=True)
class Trial:
    """The metrics of one configuration. `options` are arguments of `poseclock live`, or None for stock MediaPipe."""

    options: list[str] | None
    figures: Metrics

    @property
    def option_values(self) -> dict[str, str]:
        """Map each option that takes a value to that value."""
        pairs = pairwise(self.options or ())
        return {name: value for name, value in pairs if name.startswith("--") and not value.startswith("--")}


@dataclass(frozen=True)
class TimelineSample:
    time_s: FiniteFloat
    age_p50_ms: FiniteFloat
    age_p90_ms: FiniteFloat
    landmarks_p50_ms: FiniteFloat | None
    sensors: SensorReading


@dataclass(frozen=True, kw_only=True)
class Result:
    """pydantic validates a file against these fields and their parts' fields, so each is named after its JSON key."""

    format: int = FORMAT
    taken_at: str
    device: Device
    libraries: dict[str, str]
    footage: str
    is_labelled: bool
    options: list[str]
    fps: FiniteFloat | None = None
    pose_rate: FiniteFloat | None = None
    figures: Metrics
    rounds: list[Metrics]
    delays: list[Delay] = field(default_factory=list)
    timeline: list[TimelineSample] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    best: int | None = None  # an index into `trials`, or None if no trial reaches `fps`
    warnings: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, object]:
        return {
            "format": self.format,
            "taken_at": self.taken_at,
            "device": {
                "name": self.device.name,
                "machine": self.device.machine,
                "cores": self.device.cores,
                "system": self.device.system,
                "emulated": self.device.emulated,
            },
            "libraries": self.libraries,
            "footage": self.footage,
            "is_labelled": self.is_labelled,
            "options": self.options,
            "fps": self.fps,
            "pose_rate": self.pose_rate,
            "figures": self.figures,
            "rounds": self.rounds,
            "delays": [
                {"label": delay.label, "start_s": delay.start_s, "clock_s": delay.clock_s, "final_s": delay.final_s}
                for delay in self.delays
            ],
            "timeline": [
                {
                    "time_s": sample.time_s,
                    "age_p50_ms": sample.age_p50_ms,
                    "age_p90_ms": sample.age_p90_ms,
                    "landmarks_p50_ms": sample.landmarks_p50_ms,
                    "sensors": {
                        "temperature_c": sample.sensors.temperature_c,
                        "clock_mhz": sample.sensors.clock_mhz,
                        "throttled": sample.sensors.throttled,
                    },
                }
                for sample in self.timeline
            ],
            "trials": [{"options": trial.options, "figures": trial.figures} for trial in self.trials],
            "best": self.best,
            "warnings": self.warnings,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_json(cls, text: str | bytes, origin: object) -> "Result":
        """Parse and validate `text`. Error messages start with `origin`, which is its path or address."""
        try:
            content = parse_json(text.encode() if isinstance(text, str) else text)
            if content["format"] > FORMAT and "taken_at" in content:
                raise PoseclockError(f"{origin}: result format {content['format']} needs a newer poseclock")
            result = TypeAdapter(cls).validate_python(content)
            if result.best is not None and result.best not in range(len(result.trials)):
                raise ValueError(f"best must be an index into the {len(result.trials)} trials, got {result.best}")
        except ValidationError as error:
            cause = f"{error.error_count():,} faults"
            if error.error_count() <= _MAX_LISTED_ERRORS:
                first_error = error.errors()[0]
                cause = f"{'.'.join(map(str, first_error['loc']))}: {first_error['msg']}"
            raise PoseclockError(f"{origin}: not a result of poseclock bench ({cause})") from error
        except ValueError as error:
            raise PoseclockError(f"{origin}: not a result of poseclock bench ({get_first_line(error)})") from error
        except (LookupError, TypeError) as error:
            raise PoseclockError(f"{origin}: not a result of poseclock bench") from error
        return result


def read_result(path: Path) -> Result:
    return Result.from_json(read_limited(path, MAX_BYTES), path)
