"""Write the app as a static site."""

import base64
import hashlib
import json
import shutil
from importlib.metadata import version
from pathlib import Path

import jinja2

from poseclock.engine import Engine
from poseclock.sources.video import Video
from poseclock_devices.bench.plan import Footage, format_options
from poseclock_devices.package import runtime
from poseclock_devices.package.identity import BACKGROUND_HEX, Identity
from poseclock_devices.package.node import MOBILE_SOURCE_DIRECTORY
from poseclock_devices.package.output_directory import write_checksums

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; media-src 'self' blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'none'"
)
OUTDATED_PAGE = "outdated.html"  # Capacitor shows it in a web view that is too old
_MASKABLE_ICON_SCALE = 0.9  # a launcher may crop 10% from each side, and the icon already has a margin


def write_site(directory: Path, build_directory: Path, engine: Engine, identity: Identity) -> None:
    libraries = json.loads((build_directory / "libraries.json").read_text("utf-8"))
    shutil.copytree(build_directory, directory, ignore=shutil.ignore_patterns("libraries.json"), dirs_exist_ok=True)
    runtime.complete_runtime(directory / runtime.DIRECTORY_NAME, engine, libraries)
    template = jinja2.Template((MOBILE_SOURCE_DIRECTORY / "app/index.html").read_text("utf-8"), autoescape=True)
    (directory / "index.html").write_text(
        template.render(
            strokes=engine.bundle.task.kind == "strokes",
            name=identity.name,
            policy=_CONTENT_SECURITY_POLICY,
            colour=BACKGROUND_HEX,
        ),
        "utf-8",
    )
    _write_manifest(directory, identity)
    litert = {library["name"]: library["version"] for library in libraries if library["name"] == "@litertjs/core"}
    _write_bench_files(directory, engine, {"poseclock": version("poseclock"), **litert})
    _write_precache_list(directory)
    shutil.copyfile(
        MOBILE_SOURCE_DIRECTORY / "app" / OUTDATED_PAGE, directory / OUTDATED_PAGE
    )  # after the list, since no browser caches it
    write_checksums(directory)


def _write_manifest(directory: Path, identity: Identity) -> None:
    icons = []
    for stem, side_px, purpose in (("192", 192, "any"), ("512", 512, "any"), ("maskable", 512, "maskable")):
        name, scale = f"icon-{stem}.png", _MASKABLE_ICON_SCALE if purpose == "maskable" else 1
        identity.write_icon(directory / name, (side_px, side_px), scale)
        icons.append({"src": name, "sizes": f"{side_px}x{side_px}", "type": "image/png", "purpose": purpose})
    manifest = {
        "name": identity.name,
        "short_name": identity.name,
        "start_url": ".",
        "display": "standalone",
        "background_color": BACKGROUND_HEX,
        "theme_color": BACKGROUND_HEX,
        "icons": icons,
    }
    (directory / "manifest.json").write_text(json.dumps(manifest, indent=2))


def _write_bench_files(directory: Path, engine: Engine, libraries: dict[str, str]) -> None:
    """Write the Latency page's clip, and bench.json with the clip's labels and the metadata of the result."""
    footage, truth = Footage.from_demo(engine.bundle), None
    shutil.copyfile(engine.bundle.demo_clip, directory / "demo.mp4")
    if footage.is_labelled:
        with Video.from_file(directory / "demo.mp4") as video:
            last_s = max(frame.time_s for frame in video)
        holds = footage.clips[0].to_segments(video.duration_s, last_s)
        truth = [{"label": hold.label, "start": hold.start, "end": hold.end} for hold in holds]
    options = [Path(option).name for option in format_options(engine.settings)]  # no local path is published
    metadata = {"footage": footage.title, "truth": truth, "options": options, "libraries": libraries}
    (directory / "bench.json").write_text(json.dumps(metadata))


def _write_precache_list(directory: Path) -> None:
    """Prepend the list of files to cache to the service worker.

    index.html has no integrity hash, because some hosts rewrite HTML.
    """
    worker, files, release_hash = directory / "service-worker.js", [], hashlib.sha256()
    for path in sorted(directory.rglob("*")):
        if path.is_file() and path != worker and not any(map(path.match, runtime.DEVELOPER_FILE_PATTERNS)):
            digest = hashlib.sha256(content := path.read_bytes()).digest()
            release_hash.update(digest)
            name, integrity = path.relative_to(directory).as_posix(), f"sha256-{base64.b64encode(digest).decode()}"
            name, integrity = ("./", "") if name == "index.html" else (name, integrity)
            files.append({"path": name, "bytes": len(content), "integrity": integrity})
    release_hash.update(script := worker.read_bytes())
    release = {"id": release_hash.hexdigest()[:16], "policy": _CONTENT_SECURITY_POLICY, "files": files}
    worker.write_bytes(f"const RELEASE = {json.dumps(release)};\n".encode() + script)
