"""The annotated video: the source with skeletons, labels and durations drawn on it."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from poseclock.analysis import Analysis, Progress
from poseclock.formats.bundle import Bundle
from poseclock.formats.files import write_atomically
from poseclock.metrics.tally import Tally
from poseclock.outputs.drawing import ACTIVE_COLOUR, IDLE_COLOUR, Canvas, draw_skeleton_on_rgb
from poseclock.outputs.encode import convert_to_upright_yuv, fit_size, write_video
from poseclock.outputs.formatters import create_formatter
from poseclock.segmentation.baselines import group_by_track
from poseclock.sources.video import Video, open_container
from poseclock.types import Floats, Observation, Pixels, Segment

LONG_SIDE_PX = 1920
_CAPTION_TIMEOUT_S = 1.5  # a finished segment's caption stays visible this long


def write_overlay(analysis: Analysis, bundle: Bundle, target: Path, progress: Progress | None = None) -> None:
    """Write the annotated video to `target`. `analysis` must have been made with `record=True`."""
    size_wh = fit_size(analysis.size_wh, LONG_SIDE_PX)
    scale = np.divide(size_wh, analysis.size_wh)
    pending_tracks = sorted(group_by_track(analysis.looks).values(), key=lambda observations: -observations[0].time_s)
    pending_segments, names, tally, formatter = analysis.segments[::-1], bundle.names, Tally(), create_formatter(bundle)

    def render_frames(video: Video) -> Iterator[tuple[float, av.VideoFrame]]:
        tracks: list[list[Observation]] = []
        visible_segments: list[Segment] = []
        for now_s, frame in convert_to_upright_yuv(video, size_wh):
            canvas = Canvas(frame)
            while pending_tracks and pending_tracks[-1][0].time_s <= now_s:
                tracks.append(pending_tracks.pop())
            while pending_segments and pending_segments[-1].start <= now_s:
                tally.add(pending_segments[-1])
                visible_segments = [
                    *(segment for segment in visible_segments if segment.end > now_s),
                    pending_segments.pop(),
                ]
            tracks = [observations for observations in tracks if observations[-1].time_s >= now_s]
            visible_segments = [segment for segment in visible_segments if now_s < segment.end + _CAPTION_TIMEOUT_S]
            active_track_ids = {
                segment.track for segment in visible_segments if now_s < segment.end or analysis.is_photo
            }
            for observations in tracks:
                if (xy_px := _interpolate_pose(observations, now_s)) is not None:
                    canvas.draw_skeleton(
                        xy_px * scale, ACTIVE_COLOUR if observations[0].track in active_track_ids else IDLE_COLOUR
                    )
            if total := formatter.format_running_total(tally):
                canvas.draw_caption(0, total, IDLE_COLOUR)
            for row, segment in enumerate(visible_segments, 1 if total else 0):
                caption = names[segment.label] if analysis.is_photo else formatter.format_caption(segment, now_s)
                canvas.draw_caption(row, caption, ACTIVE_COLOUR if segment.track in active_track_ids else IDLE_COLOUR)
            if progress:
                progress(now_s, analysis.duration)
            yield now_s, frame

    with (
        analysis.open_video() as video,
        open_container(Path(analysis.source)) as audio_container,
        write_atomically(target) as temporary_path,
    ):
        write_video(
            temporary_path,
            render_frames(video),
            size_wh,
            audio_source=audio_container if analysis.slow_motion == 1 else None,
        )


def render_frame_at(analysis: Analysis, time_s: float, long_side_px: int = 560) -> Pixels:
    """Return the first frame at or after `time_s` as an RGB image, with its skeletons."""
    size_wh = fit_size(analysis.size_wh, long_side_px)
    with analysis.open_video() as video:
        image = next(frame for frame in video if frame.time_s >= time_s).to_rgb(size_wh)
    for observations in group_by_track(analysis.looks).values():
        if observations[0].time_s <= time_s and (xy_px := _interpolate_pose(observations, time_s)) is not None:
            draw_skeleton_on_rgb(image, xy_px * np.divide(size_wh, analysis.size_wh), ACTIVE_COLOUR)
    return image


def _interpolate_pose(observations: Sequence[Observation], time_s: float) -> Floats | None:
    """Return the joint positions at `time_s`, interpolated linearly between two observations."""
    index = bisect_right(observations, time_s, key=lambda observation: observation.time_s)
    before, after = observations[index - 1].pose, observations[index].pose if index < len(observations) else None
    if before is None or after is None:
        return before.xy_px if before else None
    return before.xy_px + (time_s - before.time_s) / (after.time_s - before.time_s) * (after.xy_px - before.xy_px)
