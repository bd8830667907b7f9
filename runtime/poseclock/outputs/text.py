"""The JSON, CSV and text forms that every task shares. Published keys are written out by name."""

import csv
import io
from collections.abc import Iterable
from typing import Any

from poseclock.analysis import Analysis
from poseclock.errors import escape_unprintable
from poseclock.types import NONE, Segment

CSV_COLUMNS = (
    "video",
    "label",
    "start",
    "end",
    "duration",
    "confidence",
    "track",
    "variant",
    "body_angle_deg",
    "elbow_bend_deg",
    "hip_bend_deg",
    "sway_percent",
)


def serialize_segment(segment: Segment) -> dict[str, Any]:
    """Return the JSON and CSV fields. Each is rounded once from its exact value, so do not round it again."""
    return {
        "label": segment.label,
        "start": round(segment.start, 3),
        "end": round(segment.end, 3),
        "duration": round(segment.duration, 3),
        "confidence": round(segment.confidence, 3),
        "track": segment.track,
        "variant": segment.variant,
        "body_angle_deg": segment.body_angle_deg and round(segment.body_angle_deg, 1),
        "elbow_bend_deg": segment.elbow_bend_deg and round(segment.elbow_bend_deg, 1),
        "hip_bend_deg": segment.hip_bend_deg and round(segment.hip_bend_deg, 1),
        "sway_percent": segment.sway_percent and round(segment.sway_percent, 1),
    }


def serialize_analysis(analysis: Analysis) -> dict[str, Any]:
    """Return the JSON fields that every task has."""
    return {
        "source": analysis.source,
        "duration": round(analysis.duration, 3),
        "segments": [serialize_segment(segment) for segment in analysis.segments],
        "warnings": analysis.warnings,
    }


def format_form(hold: Segment) -> str:
    """Return the form measurements, such as "straddle, body +3°, elbow 6°, hip 12°, sway 1.2%"."""
    parts = (
        ("{}", hold.variant and escape_unprintable(hold.variant.replace("_", " "))),
        ("body {:+z.0f}°", hold.body_angle_deg),
        ("elbow {:.0f}°", hold.elbow_bend_deg),
        ("hip {:.0f}°", hold.hip_bend_deg),
        ("sway {:.1f}%", hold.sway_percent),
    )
    return ", ".join(pattern.format(value) for pattern, value in parts if value is not None)


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV text. A string that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [
            f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell
            for cell in row
        ]
        for row in rows
    )
    return buffer.getvalue()


def build_csv_rows(analysis: Analysis) -> list[list[object]]:
    """Return one row per segment. An input with none gets a `none` row, so that the output is a valid label file."""
    records = [serialize_segment(segment) for segment in analysis.segments] or [{"label": NONE}]
    return [[analysis.source, *(record.get(column, "") for column in CSV_COLUMNS[1:])] for record in records]
