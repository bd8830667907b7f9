"""One formatter for each task. Every output gets its task-specific content from `create_formatter`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from poseclock.analysis import Analysis
from poseclock.engine import Engine
from poseclock.errors import escape_unprintable
from poseclock.formats.bundle import Bundle
from poseclock.metrics.tally import Tally, count_strokes_by_track
from poseclock.outputs.text import format_form, serialize_analysis
from poseclock.segmentation.baselines import segment_with_baseline
from poseclock.tasks import TaskKind
from poseclock.types import Segment


@dataclass(frozen=True)
class HoldFormatter:
    """Shows each hold with its duration and form."""

    names: Mapping[str, str]  # display names by label id

    def serialize_analysis(self, analysis: Analysis) -> dict[str, Any]:
        """Return the object that `analyze --json` prints."""
        return serialize_analysis(analysis)

    def format_analysis(self, analysis: Analysis) -> list[str]:
        """Return the text that `analyze` prints: a heading, and then the lines to indent under it."""
        holds, is_photo = analysis.segments, analysis.is_photo
        prefixes = [self.names[hold.label] for hold in holds] if is_photo else self._format_times(holds)
        lines = [
            f"{escape_unprintable(prefix)}  (confidence {hold.confidence:.0%})  {format_form(hold)}".rstrip()
            for prefix, hold in zip(prefixes, holds, strict=True)
        ]
        extent, placeholder = ("photo", "No skill") if is_photo else (f"{analysis.duration:.2f} s", "No hold")
        return [f"{escape_unprintable(analysis.source)} ({extent})", *(lines or [placeholder])]

    def format_segment(self, segment: Segment) -> str:
        """Return the line that `live` prints for a finished segment."""
        return f"{self._format_times([segment])[0]}  {format_form(segment)}".rstrip()

    def format_caption(self, segment: Segment, time_s: float) -> str:
        """Return the video's caption for `segment` at `time_s`."""
        return f"{self.names[segment.label]}  {min(time_s, segment.end) - segment.start:.2f} s"

    def format_running_total(self, tally: Tally) -> str:
        """Return the running total for the video and for `live`, or "" if the task has none."""
        return ""

    def format_totals(self, segments: Sequence[Segment]) -> list[str] | None:
        """Return the report's summary lines, or None if the task has none."""
        return None

    def build_timelines(self, analysis: Analysis, engine: Engine) -> dict[str, list[Segment]]:
        """Return the report's timelines by title."""
        if analysis.is_photo:
            return {"Viterbi": analysis.viterbi_segments}
        return {
            "Raw": segment_with_baseline("raw", analysis.looks, engine.bundle.label_ids, 0),
            "Heuristic": segment_with_baseline(
                "heuristic", analysis.looks, engine.bundle.label_ids, engine.settings.min_hold
            ),
            "Viterbi": analysis.viterbi_segments,
        }

    def _format_times(self, holds: Sequence[Segment]) -> list[str]:
        """Return lines such as "Planche, 1.71 s to 3.54 s, held 1.83 s", in aligned columns."""
        rows = [
            (
                escape_unprintable(self.names[hold.label]) + ",",
                *(f"{time_s:.2f}" for time_s in (hold.start, hold.end, hold.duration)),
            )
            for hold in holds
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return [
            f"{name:<{widths[0]}} {start:>{widths[1]}} s to {end:>{widths[2]}} s, held {duration:>{widths[3]}} s"
            for name, start, end, duration in rows
        ]


@dataclass(frozen=True)
class StrokeFormatter:
    """Shows each stroke as an instant, with counts and tempo. It has the same methods as `HoldFormatter`."""

    names: Mapping[str, str]

    def serialize_analysis(self, analysis: Analysis) -> dict[str, Any]:
        strokes = analysis.segments
        tracks = [{"track": track, **tally.to_dict()} for track, tally in count_strokes_by_track(strokes).items()]
        return {**serialize_analysis(analysis), "strokes": {**Tally(strokes).to_dict(), "tracks": tracks}}

    def format_analysis(self, analysis: Analysis) -> list[str]:
        heading = f"{escape_unprintable(analysis.source)} ({analysis.duration:.2f} s)"
        return [heading, *map(self.format_segment, analysis.segments), *self.format_totals(analysis.segments)]

    def format_segment(self, segment: Segment) -> str:
        name = escape_unprintable(self.names[segment.label])
        return f"{segment.middle:7.2f} s  {name}  (confidence {segment.confidence:.0%}, track {segment.track})"

    def format_caption(self, segment: Segment, time_s: float) -> str:
        return self.names[segment.label]

    def format_running_total(self, tally: Tally) -> str:
        return escape_unprintable(tally.format_summary(self.names))

    def format_totals(self, segments: Sequence[Segment]) -> list[str]:
        """Return the overall total, followed by each track's if there are several tracks."""
        tallies = count_strokes_by_track(segments)
        lines = [f"track {track}: {self.format_running_total(tally)}" for track, tally in tallies.items()]
        return [self.format_running_total(Tally(segments)), *(lines if len(lines) > 1 else [])]

    def build_timelines(self, analysis: Analysis, engine: Engine) -> dict[str, list[Segment]]:
        return {
            f"Track {track}": [stroke for stroke in analysis.segments if stroke.track == track]
            for track in sorted({stroke.track for stroke in analysis.segments})
        } or {"Viterbi": analysis.viterbi_segments}


TaskFormatter = HoldFormatter | StrokeFormatter
_FORMATTERS: dict[TaskKind, type[TaskFormatter]] = {"holds": HoldFormatter, "strokes": StrokeFormatter}


def create_formatter(bundle: Bundle) -> TaskFormatter:
    return _FORMATTERS[bundle.task.kind](bundle.names)
