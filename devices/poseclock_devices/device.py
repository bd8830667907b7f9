"""Identify the device, and read its temperature, clock speed and throttle flags."""

import platform
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Self

from poseclock.workers import count_cpus

ROOT = Path("/")
PI_THROTTLE_TEMPERATURE_C = 80
# The low bits of `vcgencmd get_throttled` are the current flags. From bit 16 on, the same flags latch until a reboot.
UNDER_VOLTAGE, SOFT_LIMIT = "under-voltage", "the soft temperature limit"
_FLAGS = (UNDER_VOLTAGE, "a capped clock", "throttling", SOFT_LIMIT)
SINCE_BOOT_SHIFT = 16
_LIBRARIES = ("poseclock", "ai-edge-litert", "av", "mediapipe", "numpy", "onnxruntime", "opencv-python-headless")


@dataclass(frozen=True)
class Device:
    name: str
    machine: str
    cores: int
    system: str
    emulated: bool

    @classmethod
    def from_host(cls) -> Self:
        # An emulator reports the emulated processor in `uname` and /proc/cpuinfo, but the host's in `modalias`.
        machine, modalias = platform.machine(), _read_text("sys/devices/system/cpu/modalias")
        emulated = modalias.startswith("cpu:type:x86") and not re.search("x86|amd64|i.86", machine, re.I)
        processor = re.search(r"^model name\s*:\s*(.+)", _read_text("proc/cpuinfo"), re.M)
        name = _read_text("proc/device-tree/model") or (processor[1] if processor else platform.processor() or machine)
        system = f"{platform.system()} {platform.release()}, Python {platform.python_version()}"
        return cls(f"Emulated {machine}" if emulated else name, machine, count_cpus(), system, emulated)


def get_library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions


@dataclass(frozen=True)
class SensorReading:
    """One sample of the sensors. A field is None if the device has no such sensor."""

    temperature_c: float | None = None
    clock_mhz: float | None = None
    throttled: int | None = None

    @classmethod
    def from_sensors(cls) -> Self:
        millidegrees = _parse_integer(_read_text("sys/class/thermal/thermal_zone0/temp"))
        clock_paths = (ROOT / "sys/devices/system/cpu").glob("cpu[0-9]*/cpufreq/scaling_cur_freq")
        clock_khz = max(filter(None, (_parse_integer(_read_text(path)) for path in clock_paths)), default=None)
        throttled = _parse_integer(_run_vcgencmd("get_throttled"))
        # A Pi's firmware lowers the clock speed without notifying the kernel.
        clock_hz = _parse_integer(_run_vcgencmd("measure_clock", "arm")) if throttled is not None else None
        clock_mhz = clock_hz / 1e6 if clock_hz else clock_khz and clock_khz / 1000
        return cls(millidegrees and millidegrees / 1000, clock_mhz, throttled)

    @property
    def flags(self) -> list[str]:
        return _decode_flags(self.throttled or 0)

    @property
    def is_hot(self) -> bool:
        return (self.temperature_c or 0) >= PI_THROTTLE_TEMPERATURE_C or _is_heat_indicated(self.flags)


def describe_throttling(readings: Sequence[SensorReading], device: Device) -> list[str]:
    """Return a warning for under-voltage and one for heat, if either occurred between the first and last reading."""
    raised_bits = 0
    for reading in readings:
        bits = reading.throttled or 0
        raised_bits |= bits | (bits & ~(readings[0].throttled or 0)) >> SINCE_BOOT_SHIFT
    flags, max_temperature_c = (
        _decode_flags(raised_bits),
        max((reading.temperature_c or 0 for reading in readings), default=0),
    )
    is_hot = device.name.startswith("Raspberry Pi") and max_temperature_c >= PI_THROTTLE_TEMPERATURE_C
    warnings = []
    if UNDER_VOLTAGE in flags:
        warnings.append("A weak power supply spoilt this result: the Pi reported under-voltage.")
    if is_hot or _is_heat_indicated(flags):
        symptoms = [
            *(flag for flag in flags if flag != UNDER_VOLTAGE),
            *([f"{max_temperature_c:.0f} °C"] if max_temperature_c else []),
        ]
        warnings.append(f"Heat spoilt this result: the Pi reported {', '.join(symptoms)}.")
    return warnings


def _is_heat_indicated(flags: Sequence[str]) -> bool:
    """Return whether `flags` indicate heat. Under-voltage also sets the capped clock and throttling flags."""
    return SOFT_LIMIT in flags or (bool(flags) and UNDER_VOLTAGE not in flags)


def _decode_flags(bits: int) -> list[str]:
    return [name for bit, name in enumerate(_FLAGS) if bits >> bit & 1]


def _read_text(path: str | Path) -> str:
    try:
        return (ROOT / path).read_text("utf-8", "replace").strip("\0\n ")
    except OSError:
        return ""


def _run_vcgencmd(*arguments: str) -> str:
    """Return the text after `=` in the output, or an empty string if the command is missing or fails."""
    try:
        output = subprocess.check_output(["vcgencmd", *arguments], stderr=subprocess.DEVNULL, text=True, timeout=2)
    except (OSError, subprocess.SubprocessError):
        return ""
    return output.partition("=")[2]


def _parse_integer(text: str) -> int | None:
    try:
        return int(text, 0)
    except ValueError:
        return None
