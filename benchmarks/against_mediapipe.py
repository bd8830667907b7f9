"""poseclock beside stock MediaPipe. Each side is one process for all the videos, start-up included."""

import json
import math
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from accuracy import count_matched_holds
from footage import (
    DEMO,
    PHONE_1080P,
    X264_720P,
    LabelledVideo,
    concatenate_videos,
    get_duration_s,
    make_workout,
    read_labelled_videos,
)
from measuring import USAGE_HEADER, Context, Figure, Usage, format_table, measure_command, measure_poseclock

from poseclock import Engine, Pose, Segment, Stream
from poseclock.analysis import get_finished_segments
from poseclock.outputs.encode import CRF, PRESET
from poseclock.sources.video import Video
from poseclock.types import Floats
from poseclock_train.evaluation.scores import Clip, score_holds

PEER = "stock MediaPipe"


def find_holds_in_landmarks(engine: Engine, landmarks: Floats, times_s: Floats, duration_s: float) -> list[Segment]:
    stream = Stream(engine)
    poses = [Pose(time_s, row) for time_s, row in zip(times_s, landmarks, strict=False) if not np.isnan(row).any()]
    events = [event for pose in poses for event in stream.push(pose)]
    return [hold for hold in get_finished_segments(events + stream.close()) if hold.start < duration_s]


def parse_holds(usage: Usage) -> list[list[Segment]]:
    """Return each file's holds from the output of `analyze --json`."""
    return [
        [Segment(row["label"], row["start"], row["end"], row["confidence"]) for row in result["segments"]]
        for result in map(json.loads, usage.stdout.splitlines())
    ]


def read_timeline(path: Path) -> tuple[Floats, float]:
    with Video.from_file(path) as video:
        return np.array([frame.time_s for frame in video]), video.duration_s


def compare_videos(context: Context, videos: Sequence[LabelledVideo], *variants: Sequence[object]) -> tuple[str, float]:
    """Return a table with a row for each list of options in `variants`, and the peer's CPU time over a plain run's."""
    engine, paths = Engine(), [path for path, _ in videos]
    engine.load_backend()  # so that the model cache is filled before anything is timed
    timelines = [*map(read_timeline, paths)]
    peer = measure_command(context.peer_python, Path(__file__).with_name("peer.py"), context.scratch, *paths)
    landmarks = (np.load(context.scratch / f"{index}.npy") for index in range(len(paths)))
    peer_holds = [find_holds_in_landmarks(engine, rows, *line) for rows, line in zip(landmarks, timelines, strict=True)]
    results, rows = {PEER: (peer, peer_holds)}, []
    for options in ((), *variants):
        usage = measure_poseclock("analyze", "--json", *paths, *options)
        results[f"`analyze {options[0]}`" if options else "`analyze`"] = usage, parse_holds(usage)
    for name, (usage, holds) in results.items():
        by_video = zip(videos, timelines, holds, strict=True)
        clips = [Clip(path.name, *timeline, truth, predicted) for (path, truth), timeline, predicted in by_video]
        has_labels = any(clip.truth for clip in clips)
        scores = (count_matched_holds(clips), f"{score_holds(clips).masf1:.2f}") if has_labels else ("", "")
        rows.append([name, *usage.cells, f"{peer.cpu_s / usage.cpu_s:.1f}x", *scores])
    table = format_table(("", *USAGE_HEADER, "Less CPU", "Holds found", "mASF1"), rows)
    return table, peer.cpu_s / results["`analyze`"][0].cpu_s


def take_hold_figures(context: Context) -> Figure:
    videos = context.limit_items(read_labelled_videos(context.get_data_path("holds")))
    table, ratio = compare_videos(context, videos, ["--every-frame"])
    duration_s = sum(get_duration_s(path) for path, _ in videos)
    return Figure(
        f"One run on `holds`: {len(videos)} low-bitrate x264 clips, {duration_s:.0f} s, which the speed was tuned on.",
        table,
        f"On the low-bitrate x264 clips that it was tuned on, video to holds takes **{ratio:.1f} times less CPU** than "
        "stock MediaPipe spends on poses alone ([method](docs/measurements.md)).",
    )


def take_workout_figures(context: Context) -> Figure:
    workout = make_workout(context, PHONE_1080P)
    table, ratio = compare_videos(context, [workout])
    return Figure(
        f"One run on {get_duration_s(workout[0]):.0f} s of `holds_train` and `reps`, which it was not tuned on, "
        "encoded as Android phones record: 1080p30 H.264 at 16 Mbit/s, no B-frames, a 1 s GOP, and added noise.",
        table,
        f"On 1080p video encoded as Android phones record it, it takes **{ratio:.1f} times less CPU** than MediaPipe.",
    )


def compare_clips(context: Context) -> str:
    return compare_videos(context, read_labelled_videos(context.clips or DEMO.parent), ["--every-frame"])[0]


def compare_long_workout(context: Context) -> str:
    """Compare on every clip of holds and ordinary, and compare `--video` with FFmpeg's decoding and encoding alone."""
    videos = [video for name in ("holds", "ordinary") for video in read_labelled_videos(context.get_data_path(name))]
    random.Random(2).shuffle(videos)  # the sampler was tuned on the order of seed 1
    workout = concatenate_videos(videos, X264_720P, 1 if context.is_quick else math.inf)
    outputs = ["--report", context.scratch / "report.html"], ["--video", context.scratch / "timed.mp4"]
    table, _ = compare_videos(context, [workout], *outputs)
    ffmpeg = measure_command("ffmpeg", "-i", workout[0], "-crf", CRF, "-preset", PRESET, context.scratch / "plain.mp4")
    return f"{table}\n|FFmpeg, decoding and encoding alone|{'|'.join(ffmpeg.cells)}||||"
