"""Reading and writing bundles, the model files that training produces. docs/bundles.md specifies the format."""

import hashlib
import io
import os
import zipfile
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from poseclock.config import Costs
from poseclock.errors import PoseclockError
from poseclock.formats.classifier_names import CLASSIFIERS
from poseclock.formats.files import open_member, open_zip, parse_json
from poseclock.tasks import HOLDS, TASKS, Task
from poseclock.types import NONE

SUFFIX = ".poseclock"
MANIFEST = "manifest.json"
ASSETS = Path(__file__).parent.parent / "assets"
DEFAULT_MODEL = "calisthenics"
STROKE_MODEL = "table-tennis"
MAX_FILE_BYTES = 2**30
MAX_MEMBER_BYTES = 64 * 2**20
MAX_LABELS = 1000
MAX_POSES = 1000
_MAX_FORMAT = max(task.bundle_format for task in TASKS.values())

Skeleton = Literal["blazepose", "openpose"]


@dataclass(frozen=True)
class Label:
    id: str
    name: str
    aliases: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()


def list_variants(labels: Iterable[Label]) -> list[str]:
    """Return every variant name, in the order of the classifier's second output."""
    return sorted({variant for label in labels for variant in label.variants})


@dataclass(frozen=True)
class Bundle:
    path: Path
    manifest: Mapping[str, Any]
    labels: tuple[Label, ...]
    skeleton: Skeleton
    pose_count: int  # in the classifier's input
    min_gap_s: float  # between the past poses in that input
    look_s: float  # the maximum sample interval for a moving athlete
    costs: Costs
    classifier_name: str
    classifier: bytes
    task: Task = HOLDS
    delay_s: float = 0.0  # each output describes the time this long before the newest pose

    @property
    def demo_clip(self) -> Path:
        """The path of the task's rendered clip. Its label file has the same stem."""
        return ASSETS / self.task.demo_clip_name

    @property
    def classifier_names(self) -> list[str]:
        return _list_classifiers(self.manifest)

    @property
    def label_ids(self) -> list[str]:
        return [label.id for label in self.labels]

    @property
    def names(self) -> dict[str, str]:
        return {label.id: label.name for label in self.labels}


def get_classifier_member_name(name: str) -> str:
    return f"classifier.{name}"


def load_bundle(model: str | Path = DEFAULT_MODEL, classifier: str | None = None) -> Bundle:
    """Load the bundle with the built-in name or path `model`. Nothing is extracted to disk."""
    built_in_paths = {path.stem: path for path in ASSETS.glob(f"*{SUFFIX}")}
    path = built_in_paths.get(str(model), Path(model))
    if not os.path.isfile(path):
        raise PoseclockError(
            f"{model}: neither a bundle file nor a built-in model ({', '.join(sorted(built_in_paths))})"
        )
    if path.suffix.lower() == ".toml":
        raise PoseclockError(f"{path}: is a skill description; create a bundle from it with `poseclock train`")
    if path.suffix.lower() in (".tflite", ".onnx", ".keras"):
        raise PoseclockError(
            f"{path}: is not a bundle; pass the {SUFFIX} file, and select a classifier with --classifier"
        )
    with open_bundle(path) as archive:
        return _read_bundle(path, archive, classifier)


def open_bundle(path: Path) -> AbstractContextManager[zipfile.ZipFile]:
    """Open the archive at `path`. Errors that corrupt contents cause in the block become a PoseclockError."""
    return open_zip(path, "a bundle", MAX_FILE_BYTES)


def read_member(archive: zipfile.ZipFile, name: str, manifest: Mapping[str, Any] | None = None) -> bytes:
    """Return the content of member `name`. If `manifest` is given, verify the member's SHA-256 against it."""
    if archive.getinfo(name).file_size > MAX_MEMBER_BYTES:
        raise ValueError(f"{name} is over the limit of {MAX_MEMBER_BYTES // 2**20} MB")
    with open_member(archive, name) as member:
        content = member.read(MAX_MEMBER_BYTES)
    if manifest and hashlib.sha256(content).hexdigest() != manifest["sha256"][name]:
        raise ValueError(f"{name} does not match its SHA-256")
    return content


def create_zip(contents: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in contents.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, 9)  # no timestamp: reproducible
    return buffer.getvalue()


def _read_bundle(path: Path, archive: zipfile.ZipFile, classifier_name: str | None) -> Bundle:
    """Validate the manifest, and read the classifier `classifier_name` or else the default one.

    The checks are written out because importing pydantic would slow the start of every command.
    """
    manifest = parse_json(read_member(archive, MANIFEST))
    if (version := _parse_count(manifest["format"], "format")) > _MAX_FORMAT:
        raise PoseclockError(f"{path}: bundle format {version} needs a newer poseclock; this reads {_MAX_FORMAT}")
    if classifier_name and classifier_name not in (available := _list_classifiers(manifest)):
        raise PoseclockError(
            f"{path}: has no classifier {classifier_name}, only {', '.join(available)}; `poseclock export` makes all"
        )
    member = get_classifier_member_name(classifier_name) if classifier_name else manifest["classifier"]
    _validate_metadata(manifest)
    spec = manifest["input"]
    if (task := TASKS.get(manifest.get("kind", "holds"))) is None:
        raise ValueError(f"kind must be one of {', '.join(TASKS)}, got {manifest['kind']!r}")
    bundle = Bundle(
        path=path,
        manifest=manifest,
        classifier=read_member(archive, member, manifest),
        classifier_name=member.removeprefix(get_classifier_member_name("")),
        labels=_parse_labels(manifest["labels"]),
        costs=_parse_costs(manifest["segmenter"]),
        look_s=_parse_positive_number(manifest["scheduler"]["look_s"], "look_s"),
        skeleton=spec.get("skeleton", "blazepose"),
        pose_count=_parse_count(spec["poses"], "poses"),
        min_gap_s=_parse_positive_number(spec["min_gap_s"], "min_gap_s"),
        task=task,
        delay_s=_parse_positive_number(spec["delay_s"], "delay_s") if task.has_output_delay else 0.0,
    )
    if bundle.skeleton not in get_args(Skeleton):
        raise ValueError(f"skeleton must be one of {', '.join(get_args(Skeleton))}, got {bundle.skeleton!r}")
    if bundle.pose_count > MAX_POSES:
        raise ValueError(f"over the limit of {MAX_POSES:,} poses")
    if bundle.delay_s > bundle.pose_count * bundle.min_gap_s:
        raise ValueError(f"delay_s must be at most poses x min_gap_s, got {bundle.delay_s}")
    return bundle


def _parse_costs(segmenter: Mapping[str, Any]) -> Costs:
    """Return the costs in the manifest's `segmenter` object. An optional key defaults to the value in `Costs`."""
    values = {key: _parse_positive_number(value, key) for key, value in segmenter.items()}
    costs = Costs(
        switch_cost=values.pop("switch_cost"),
        swap_cost=values.pop("swap_cost"),
        none_cap=values.pop("none_cap", Costs.none_cap),
        skill_cap=values.pop("skill_cap", Costs.skill_cap),
        which_weight=values.pop("which_weight", Costs.which_weight),
        max_lag_s=values.pop("max_lag_s", Costs.max_lag_s),
        edge_step_s=values.pop("edge_step_s", Costs.edge_step_s),
        settle_nats=values.pop("settle_nats", Costs.settle_nats),
    )
    if values:
        raise ValueError(f"segmenter has the unknown key {min(values)!r}")
    return costs


def _validate_metadata(manifest: Mapping[str, Any]) -> None:
    provenance = manifest.get("provenance", {})
    if not all(isinstance(value, dict) for value in (provenance, manifest.get("measured", {}))):
        raise ValueError("provenance and measured must be objects")
    files = provenance.get("trained_on", [])
    if not (
        isinstance(files, list)
        and all(isinstance(file, dict) and isinstance(file.get("sha256", ""), str) for file in files)
    ):
        raise ValueError("trained_on must be a list of files")


def _parse_labels(rows: list[dict[str, Any]]) -> tuple[Label, ...]:
    if len(rows) > MAX_LABELS:
        raise ValueError(f"over the limit of {MAX_LABELS:,} labels")
    labels = tuple(
        Label(
            _parse_string(row["id"], "id"),
            _parse_string(row["name"], "name"),
            _parse_strings(row.get("aliases", []), "aliases"),
            _parse_strings(row.get("variants", []), "variants"),
        )
        for row in rows
    )
    if not labels or labels[0].id != NONE:
        raise ValueError(f"the first label must be {NONE}")
    if len({label.id for label in labels}) < len(labels):
        raise ValueError("label ids must be unique")
    return labels


def _parse_string(value: object, key: str) -> str:
    if not isinstance(value, str):
        raise ValueError(f"a label's {key} must be a string, got {value!r}")
    return value


def _parse_strings(values: object, key: str) -> tuple[str, ...]:
    if not isinstance(values, list):
        raise ValueError(f"a label's {key} must be a list, got {values!r}")
    return tuple(_parse_string(value, f"{key} entry") for value in values)


def _parse_count(value: Any, key: str) -> int:
    if _parse_positive_number(value, key) % 1:
        raise ValueError(f"{key} must be an integer, got {value!r}")
    return int(value)


def _parse_positive_number(value: Any, key: str) -> float:
    if type(value) not in (int, float) or not 1e-6 < value < 1e6:
        raise ValueError(f"{key} must be a number between 1e-06 and 1e+06, got {value!r}")
    return float(value)


def _list_classifiers(manifest: Mapping[str, Any]) -> list[str]:
    return [name for name in CLASSIFIERS if get_classifier_member_name(name) in manifest["sha256"]]
