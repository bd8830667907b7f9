"""The plan of a benchmark: its settings, its footage, and the JSON form in which it is sent to a board."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from poseclock.engine import Settings
from poseclock.errors import PoseclockError
from poseclock.formats.bundle import ASSETS, Bundle
from poseclock.formats.files import find_media_files, is_video
from poseclock.formats.labels import LabelledFile, Row, Vocabulary, find_label_file, read_labelled_directory
from poseclock.sources.live.address import redact_url
from poseclock.types import Zone


@dataclass(frozen=True)
class Footage:
    """The input of a benchmark, which is either `clips` or a `camera`."""

    title: str
    clips: tuple[LabelledFile, ...] = ()
    is_labelled: bool = False
    camera: str | None = None
    is_rendered: bool = False

    @classmethod
    def from_camera(cls, source: str) -> "Footage":
        return cls(f"camera {redact_url(source) if '://' in source else source}", camera=source)

    @classmethod
    def from_demo(cls, bundle: Bundle) -> "Footage":
        title = f"the {bundle.demo_clip.stem} clip (rendered)"
        try:
            clips = read_labelled_directory(bundle.demo_clip.with_suffix(".csv"), Vocabulary(bundle.labels))
        except PoseclockError:  # the bundle does not have the demo's labels
            return cls(title, (LabelledFile(bundle.demo_clip, ASSETS),), is_rendered=True)
        return cls(title, tuple(clips), is_labelled=True, is_rendered=True)

    @classmethod
    def from_path(cls, path: Path, bundle: Bundle) -> "Footage":
        """Read a directory, a label file or one video. Photos are skipped, because they have no latency."""
        if not path.exists():
            raise PoseclockError(f"{path}: no such file or directory")
        if is_labelled := bool(find_label_file(path)) if path.is_dir() else not is_video(path):
            media = read_labelled_directory(path, Vocabulary(bundle.labels))
        else:
            media = [LabelledFile(file, path) for file in (find_media_files(path) if path.is_dir() else [path])]
        if not (clips := tuple(clip for clip in media if is_video(clip.path))):
            raise PoseclockError(f"{path}: has no videos")
        title = f"{len(clips)} videos in {path.resolve().name}" if len(clips) > 1 else clips[0].path.name
        return cls(title, clips, is_labelled)


@dataclass(frozen=True)
class Plan:
    """What to measure. The fields from `fps` to `mediapipe` are the `bench` options of the same name."""

    settings: Settings
    footage: Footage
    fps: float | None = None
    pose_rate: float | None = None
    rounds: int | None = None
    sustain: float | None = None
    sweep: bool = False
    mediapipe: bool = False
    other_pose_models: tuple[str, ...] = ()  # the sweep tries these after `settings.pose_models`

    def to_json(self) -> str:
        """Return JSON with POSIX paths, which the board needs whatever the local system is."""
        data = {
            "settings": _serialize_settings(self.settings),
            "footage": {
                "title": self.footage.title,
                "clips": [*map(_serialize_clip, self.footage.clips)],
                "is_labelled": self.footage.is_labelled,
                "camera": self.footage.camera,
                "is_rendered": self.footage.is_rendered,
            },
            "fps": self.fps,
            "pose_rate": self.pose_rate,
            "rounds": self.rounds,
            "sustain": self.sustain,
            "sweep": self.sweep,
            "mediapipe": self.mediapipe,
            "other_pose_models": self.other_pose_models,
        }
        return json.dumps(data, default=lambda path: path.as_posix())

    @classmethod
    def from_json(cls, text: str) -> "Plan":
        """Parse the output of `to_json`. The board runs the same code as the sender, so there is one version."""
        data = json.loads(text)
        footage, settings, zone = data["footage"], data["settings"], data["settings"]["zone"]
        clips = tuple(map(_deserialize_clip, footage["clips"]))
        return cls(
            Settings(
                model=settings["model"],
                zone=Zone(zone["x0"], zone["y0"], zone["x1"], zone["y1"]),
                min_hold=settings["min_hold"],
                every_frame=settings["every_frame"],
                threads=settings["threads"],
                backend=settings["backend"],
                pose_models=settings["pose_models"],
                openpose_fps=settings["openpose_fps"],
                openpose_size=settings["openpose_size"] and tuple(settings["openpose_size"]),
                classifier=settings["classifier"],
                slow_motion=settings["slow_motion"],
                frame_rate=settings["frame_rate"],
                sample_interval=settings["sample_interval"],
            ),
            Footage(footage["title"], clips, footage["is_labelled"], footage["camera"], footage["is_rendered"]),
            fps=data["fps"],
            pose_rate=data["pose_rate"],
            rounds=data["rounds"],
            sustain=data["sustain"],
            sweep=data["sweep"],
            mediapipe=data["mediapipe"],
            other_pose_models=tuple(data["other_pose_models"]),
        )


def format_options(settings: Settings) -> Iterator[str]:
    """Yield the command-line arguments that give `settings` to `poseclock live`. Defaults are omitted."""
    defaults = _serialize_settings(Settings())
    for key, value in _serialize_settings(settings).items():
        if value != defaults[key]:
            yield f"--{key.replace('_', '-')}"
            if value is not True:
                yield ",".join(map(str, value.values())) if key == "zone" else str(value)


def _serialize_settings(settings: Settings) -> dict[str, Any]:
    return {
        "model": settings.model,
        "zone": {"x0": settings.zone.x0, "y0": settings.zone.y0, "x1": settings.zone.x1, "y1": settings.zone.y1},
        "min_hold": settings.min_hold,
        "every_frame": settings.every_frame,
        "threads": settings.threads,
        "backend": settings.backend,
        "pose_models": settings.pose_models,
        "openpose_fps": settings.openpose_fps,
        "openpose_size": settings.openpose_size,
        "classifier": settings.classifier,
        "slow_motion": settings.slow_motion,
        "frame_rate": settings.frame_rate,
        "sample_interval": settings.sample_interval,
    }


def _serialize_clip(clip: LabelledFile) -> dict[str, Any]:
    return {
        "path": clip.path,
        "origin": clip.origin,
        "rows": [
            {
                "line": row.line,
                "label": row.label,
                "start_s": row.start_s,
                "end_s": row.end_s,
                "variant": row.variant,
                "athlete": row.athlete,
            }
            for row in clip.rows
        ],
    }


def _deserialize_clip(data: dict[str, Any]) -> LabelledFile:
    return LabelledFile(
        Path(data["path"]),
        Path(data["origin"]),
        [
            Row(row["line"], row["label"], row["start_s"], row["end_s"], row["variant"], row["athlete"])
            for row in data["rows"]
        ],
    )
