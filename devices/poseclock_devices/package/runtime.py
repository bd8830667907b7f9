"""The `poseclock` directory of a package: the phone runtime with its models, as an npm package."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from importlib.metadata import distribution, version
from pathlib import Path
from typing import Any

from poseclock.engine import Engine
from poseclock.formats.bundle import MANIFEST, Bundle, create_zip, get_classifier_member_name, open_bundle, read_member
from poseclock.pose.store import load_models
from poseclock_devices.package.conformance import build_conformance_vectors

DIRECTORY_NAME = "poseclock"
DEVELOPER_FILE_PATTERNS = ("*.d.ts", "conformance.json", "package.json")  # the app never requests these

Library = Mapping[str, Any]  # as build.js lists it


def complete_runtime(directory: Path, engine: Engine, libraries: Sequence[Library]) -> None:
    """Add the models, the conformance vectors and the package's metadata to the output of build.js."""
    source = engine.settings.pose_models
    for name, content in zip(("detector", "landmarks"), load_models(Path(source) if source else None), strict=True):
        (directory / f"{name}.tflite").write_bytes(content)
    _write_bundle(directory / "model.poseclock", engine.bundle)
    (directory / "conformance.json").write_text(json.dumps(build_conformance_vectors(engine), separators=(",", ":")))
    (directory / "LICENSES.txt").write_text(_format_licences(libraries), "utf-8")
    metadata = {
        "name": "poseclock",
        "version": version("poseclock"),
        "description": "Frames in, hold events out, with its models.",
        "license": "SEE LICENSE IN LICENSES.txt",
        "type": "module",
        "main": "index.js",
        "types": "index.d.ts",
    }
    (directory / "package.json").write_text(json.dumps(metadata, indent=2) + "\n")


def _write_bundle(path: Path, bundle: Bundle) -> None:
    """Write the bundle with one classifier, and without the details of its training data, which may be private."""
    member = get_classifier_member_name(bundle.classifier_name)
    with open_bundle(bundle.path) as archive:
        contents = {name: read_member(archive, name, bundle.manifest) for name in (member, "vectors.json")}
    manifest = {
        **{key: bundle.manifest[key] for key in ("format", "labels", "input", "scheduler")},
        "kind": bundle.task.kind,
        "segmenter": bundle.costs.to_manifest(),
        "classifier": member,
        "sha256": {name: bundle.manifest["sha256"][name] for name in contents},
    }
    path.write_bytes(create_zip(serialize_manifest(manifest) | contents))


def serialize_manifest(manifest: Mapping[str, Any]) -> dict[str, bytes]:
    """Return the manifest and its hash, by which the phone knows that its values are the ones validated here."""
    content = json.dumps(manifest, indent=2).encode()
    return {MANIFEST: content, "manifest.sha256": hashlib.sha256(content).hexdigest().encode()}


def _format_licences(libraries: Sequence[Library]) -> str:
    apache = distribution("poseclock").read_text("licenses/LICENSE")
    parts = [
        "poseclock is under the Apache License 2.0, which is at the end.",
        "detector.tflite and landmarks.tflite are Google's BlazePose models from MediaPipe, under the same licence."
        " They have been changed: the outputs that poseclock does not use are cut from them, and"
        " the default landmark model is quantized.",
        "These libraries are in the runtime or the app, unchanged. The source of each is the npm package of that name.",
        *(f"{row['name']} {row['version']} ({row['license']})\n\n{row['text'] or ''}".strip() for row in libraries),
        str(apache),
    ]
    return f"\n\n{'-' * 20}\n\n".join(parts)
