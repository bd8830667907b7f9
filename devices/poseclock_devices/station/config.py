"""The station's TOML config file. docs/station.md lists its keys."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import BeforeValidator, Field, SecretStr, ValidationError, model_validator

from poseclock.errors import PoseclockError
from poseclock.formats.files import read_toml
from poseclock.formats.spreadsheets import normalize_name
from poseclock.sources.frame_rate import MAX_FRAME_RATE
from poseclock.sources.live.cameras import PICAMERA
from poseclock.sources.live.source import is_camera
from poseclock_devices.station.names import Name, fold_name
from poseclock_devices.station.types import StrictModel

CONFIG_FORMAT = 1
MAX_CAMERAS = 8

_DIGITS_AS_TEXT = BeforeValidator(lambda value: str(value) if type(value) is int else value)
Text = Annotated[str, _DIGITS_AS_TEXT]
Secret = Annotated[SecretStr, _DIGITS_AS_TEXT]
Port = Annotated[int, Field(ge=0, le=65535)]
_HOST_PATTERN = r"^([\w.-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*)$"
_DEFAULT_DISCOVERY_PREFIX = "homeassistant"
_DISCOVERY_BY_BOOLEAN = {"true": _DEFAULT_DISCOVERY_PREFIX, "false": False}
_BOOLEAN_AS_TOPIC = BeforeValidator(lambda value: _DISCOVERY_BY_BOOLEAN.get(str(value).lower(), value))
Topic = Annotated[str, Field(pattern=r"^[\w-]+(/[\w-]+)*$", max_length=200)]


class CameraConfig(StrictModel):
    """`source` may contain a password, so logs and routes identify the camera by `name`."""

    source: Secret
    name: Name = "Camera"
    loop: bool = False
    speed: float = Field(1.0, ge=1, le=10_000)
    frame_rate: float | None = Field(None, gt=0, le=MAX_FRAME_RATE)
    ca_file: Path | None = None


class MqttConfig(StrictModel):
    host: str = Field(pattern=_HOST_PATTERN)
    port: Port | None = None
    username: Text | None = None
    password: Secret | None = None
    tls: bool = False
    topic: Topic = "poseclock"
    discovery: Annotated[Topic | Literal[False], _BOOLEAN_AS_TOPIC] = _DEFAULT_DISCOVERY_PREFIX

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.tls else 1883)


class StationConfig(StrictModel):
    format: int = Field(CONFIG_FORMAT, le=CONFIG_FORMAT)
    name: Name = "poseclock"
    listen: str = Field("127.0.0.1", pattern=_HOST_PATTERN)
    port: Port = 8080
    url: str | None = Field(None, pattern=r"^https?://[\w.:\[\]-]+/?$")
    data: Path = user_data_path("poseclock", appauthor=False) / "station"
    cameras: list[CameraConfig] = Field([], max_length=MAX_CAMERAS)
    leave_s: float = Field(20, ge=1, le=3600)
    model: str | None = None
    classifier: str | None = None
    pose_models: str | None = None
    threads: int | None = Field(None, ge=1, le=64)
    pose_rate: float | None = Field(None, ge=1, le=1000)
    mqtt: MqttConfig | None = None

    @model_validator(mode="after")
    def _validate_camera_names(self) -> Self:
        if len({fold_name(camera.name) for camera in self.cameras}) < len(self.cameras):
            raise ValueError("cameras: each needs a unique name")
        return self


def read_config(path: Path | None, overrides: dict[str, Any]) -> StationConfig:
    """Read `path` and apply the command line's `overrides`. Paths in the file are relative to its directory."""
    table = _read_table(path) if path else {}
    try:
        return StationConfig.model_validate(table | overrides)
    except ValidationError as error:
        details = "; ".join(
            _describe_error(detail["loc"], detail["type"], detail["msg"]) for detail in error.errors()[:5]
        )
        raise PoseclockError(f"{path or 'the options'}: {details}") from None  # the cause quotes passwords


def _read_table(path: Path) -> dict[str, Any]:
    table: dict[str, Any] = _normalize_keys(read_toml(path), path)
    if isinstance(version := table.get("format"), int) and version > CONFIG_FORMAT:
        raise PoseclockError(
            f"{path}: config format {version} needs a newer poseclock; this version reads {CONFIG_FORMAT}"
        )
    if isinstance(cameras := table.get("cameras", []), dict):  # [cameras] for [[cameras]]
        cameras = table["cameras"] = [cameras]
    for key in ("data", "pose_models", "model"):
        if isinstance(value := table.get(key), str) and (key != "model" or Path(value).suffix):
            table[key] = _resolve_path(path, key, value)
    for number, camera in enumerate(cameras if isinstance(cameras, list) else (), 1):
        if isinstance(camera, dict) and isinstance(source := camera.get("source"), str):
            source = PICAMERA if normalize_name(source) == PICAMERA and "/" not in source else source.strip(" ")
            camera["source"] = source if is_camera(source) else _resolve_path(path, f"cameras[{number}].source", source)
        if isinstance(camera, dict) and isinstance(ca_file := camera.get("ca_file"), str):
            camera["ca_file"] = _resolve_path(path, f"cameras[{number}].ca_file", ca_file)
    return table


def _resolve_path(path: Path, key: str, name: str) -> str:
    if any(character < " " for character in name):  # such as the \n in "clips\new"
        raise PoseclockError(f"{path}: {key}: has a control character; a path with a \\ goes in single quotes")
    try:
        return str(path.parent / Path(name).expanduser())
    except RuntimeError:
        raise PoseclockError(f"{path}: {key}: no user has the name after its ~") from None


def _normalize_keys(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_normalize_keys(item, path) for item in value]
    if not isinstance(value, dict):
        return value
    table: dict[str, Any] = {}
    for key, item in value.items():
        if (name := key.lower().replace("-", "_")) in table:
            raise PoseclockError(f"{path}: {name} is given twice")
        table[name] = _normalize_keys(item, path)
    return table


def _describe_error(location: tuple[int | str, ...], error_type: str, message: str) -> str:
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")
    if error_type == "extra_forbidden":
        model = StationConfig if len(location) == 1 else MqttConfig if location[0] == "mqtt" else CameraConfig
        if location[-1] in ("min_hold", "zone", "zones"):
            return f"{key}: is set on the owner's page"
        suggestions = difflib.get_close_matches(str(location[-1]), model.model_fields, 1)
        if model is not StationConfig and location[-1] in StationConfig.model_fields:
            return f"{key}: belongs at the top of the file, above every [section]"
        message = (
            f"unknown key; did you mean {suggestions[0]}?"
            if suggestions
            else f"unknown key; there are {', '.join(model.model_fields)}"
        )
    elif error_type == "string_pattern_mismatch":
        message = {
            "host": "a name or an address, with no mqtt:// and no port",
            "listen": "an address with no port, such as 0.0.0.0",
            "url": "such as http://gym.local:8080",
        }.get(str(location[-1]), "letters, digits and dashes, in parts between slashes")
    return f"{key}: {message.removeprefix('Value error, ')}".removeprefix(": ")
