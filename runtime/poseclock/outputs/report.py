"""One self-contained HTML page for a clip, after Figure 6 of Finocchiaro et al."""

import base64
import html
import io
import json
import os
from collections.abc import Iterator
from pathlib import Path
from string import Template
from typing import Any
from urllib.parse import quote

import cv2
import numpy as np

from poseclock.analysis import Analysis, Progress
from poseclock.engine import Engine
from poseclock.errors import escape_unprintable
from poseclock.formats.bundle import list_variants
from poseclock.formats.files import write_atomically
from poseclock.formats.labels import LabelledFile
from poseclock.outputs.encode import convert_to_upright_yuv, fit_size, write_video
from poseclock.outputs.formatters import create_formatter
from poseclock.outputs.text import format_form, serialize_segment
from poseclock.pose.joints import BONES, NOSE
from poseclock.segmentation.baselines import group_by_track
from poseclock.sources.frame import Frame
from poseclock.sources.video import Video
from poseclock.types import Observation, Segment

MAX_EMBEDDED_DURATION_S = 300.0  # a longer video is linked, because browsers fail on pages of hundreds of MB
_PREVIEW_PX = 720
_PREVIEW_CRF = 28
_PREVIEW_STEP_S = 1 / 32
_PAGE_DIRECTORY = Path(__file__).parent / "page"
_DRAWN_JOINTS = sorted({NOSE, *(joint for bone in BONES for joint in bone)})


def write_report(
    analysis: Analysis,
    engine: Engine,
    target: Path,
    ground_truth: LabelledFile | None = None,
    progress: Progress | None = None,
) -> None:
    """Write the report to `target`. `analysis` must have been made with `record=True`."""
    bundle, formatter = engine.bundle, create_formatter(engine.bundle)
    timelines = formatter.build_timelines(analysis, engine)
    if ground_truth is not None:
        timelines["Truth"] = ground_truth.to_segments(analysis.duration, analysis.frame_times_s[-1])
    data = {
        "duration": analysis.duration,
        "size": analysis.size_wh,
        "warnings": analysis.warnings,
        "labels": [{"id": label.id, "name": label.name} for label in bundle.labels],
        "holds": [_serialize_segment(hold) | {"form": format_form(hold)} for hold in analysis.segments],
        "tally": formatter.format_totals(analysis.segments),
        "delay": bundle.delay_s,
        "timelines": {name: [*map(_serialize_segment, row)] for name, row in timelines.items()},
        "bones": [[_DRAWN_JOINTS.index(joint) for joint in bone] for bone in BONES],
        "tracks": [
            {"id": track, "observations": [*map(_serialize_observation, observations)]}
            for track, observations in group_by_track(analysis.looks).items()
        ],
        "step": max(analysis.duration / len(analysis.frame_times_s), _PREVIEW_STEP_S),
        "editor": {
            "file": Path(analysis.source).name,
            "athlete": ground_truth.rows[0].athlete if ground_truth else "",
            "rows": [*map(serialize_segment, timelines.get("Truth", analysis.segments))],
            "variants": list_variants(bundle.labels),
        },
        "media": _encode_media(analysis, target, progress),
    }
    page = Template((_PAGE_DIRECTORY / "report.html").read_text("utf-8")).substitute(
        title=html.escape(escape_unprintable(Path(analysis.source).name)),
        style=(_PAGE_DIRECTORY / "report.css").read_text("utf-8"),
        script="".join((_PAGE_DIRECTORY / name).read_text("utf-8") for name in ("report.js", "editor.js")),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(page, "utf-8")


def _serialize_segment(segment: Segment) -> dict[str, Any]:
    """Return unrounded values, which the page rounds once for display."""
    return {
        "label": segment.label,
        "track": segment.track,
        "start": float(segment.start),
        "end": float(segment.end),
        "duration": float(segment.duration),
        "confidence": float(segment.confidence),
    }


def _serialize_observation(observation: Observation) -> dict[str, Any]:
    return {
        "t": round(observation.time_s, 3),
        "xy": observation.pose and observation.pose.xy_px[_DRAWN_JOINTS].round().astype(int).tolist(),
        "p": np.round(observation.probabilities * 100).astype(int).tolist(),
    }


def _encode_media(analysis: Analysis, target: Path, progress: Progress | None) -> dict[str, str]:
    """Return the page's photo, video or link. Media is re-encoded upright, because browsers play few formats."""
    if analysis.duration > MAX_EMBEDDED_DURATION_S and analysis.slow_motion == 1:
        relative = os.path.relpath(Path(analysis.source).resolve(), target.resolve().parent)
        return {"link": "./" + quote(os.fsencode(Path(relative).as_posix()))}
    size_wh = fit_size(analysis.size_wh, _PREVIEW_PX)

    def iter_preview_frames(video: Video) -> Iterator[Frame]:
        next_s = 0.0
        for frame in video.iter_frames(_PREVIEW_STEP_S):
            if frame.time_s >= next_s:
                next_s = frame.time_s + _PREVIEW_STEP_S
                yield frame
                if progress:
                    progress(frame.time_s, analysis.duration)

    with analysis.open_video() as video:
        if analysis.is_photo:
            jpeg = cv2.imencode(".jpg", next(iter_preview_frames(video)).to_rgb(size_wh)[..., ::-1])[1]
            return {"photo": base64.b64encode(jpeg.tobytes()).decode()}
        encoded = io.BytesIO()
        write_video(
            encoded, convert_to_upright_yuv(iter_preview_frames(video), size_wh), size_wh, quality_crf=_PREVIEW_CRF
        )
    return {"video": base64.b64encode(encoded.getbuffer()).decode()}
