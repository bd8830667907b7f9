"""The time and peak memory of each command, on inputs of two sizes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

from footage import LETTERBOX, X264_720P, encode_video, list_videos, make_workout, repeat_video
from measuring import ROOT, USAGE_HEADER, Context, Figure, Usage, format_table, measure_command, measure_poseclock
from station import measure_throughput

from poseclock import Engine
from poseclock.formats.files import find_media_files, is_photo
from poseclock_train.paper.generated import PAPER_ROW_COUNT, write_table

_API_SCRIPT = "import poseclock, sys; poseclock.analyze(sys.argv[1])"
_HEVC_4K = f"-vf {LETTERBOX.format(3840, 2160, 60)} -t 5 -c:v libx265 -preset ultrafast -b:v 40M"


@dataclass(frozen=True)
class InputSize:
    video_s: int
    long_video_s: int  # for plain `analyze`, whose memory must not grow with it
    live_s: int  # played in real time
    file_count: int
    example_count: int
    row_count: int
    stroke_clip_count: int | None  # `paper-strokes` is slow to start, so it runs at one size


SMALL = InputSize(3, 3, 3, 10, 10_000, PAPER_ROW_COUNT // 100, 12)
MEDIUM = InputSize(30, 300, 10, 100, 100_000, PAPER_ROW_COUNT // 10, None)
LARGE = InputSize(360, 3600, 30, 1000, 3_000_000, PAPER_ROW_COUNT, 120)

Measurements = Iterator[tuple[str, str, Usage]]  # the interface, its input, and the resources that it used


def _create_links(directory: Path, sources: Sequence[Path], count: int) -> list[Path]:
    """Create `count` links in `directory`, repeating `sources` if there are too few."""
    directory.mkdir(parents=True)
    for index, source in enumerate(islice(cycle(sources), count)):
        (directory / f"{index}{source.suffix}").symlink_to(source)
    return find_media_files(directory)


def _measure_runtime(context: Context, size: InputSize) -> Measurements:
    workout, _ = make_workout(context, X264_720P)
    video, title, scratch = repeat_video(workout, size.video_s), f"{size.video_s} s", context.scratch
    yield "`analyze`", f"{size.long_video_s} s", measure_poseclock("analyze", repeat_video(workout, size.long_video_s))
    for option, value in (
        ("--report", scratch / "a.html"),
        ("--video", scratch / "a.mp4"),
        ("--model", "table-tennis"),
    ):
        name = f"`analyze {option}`".replace("--model", f"--model {value}")
        yield name, title, measure_poseclock("analyze", video, option, value)
    yield "`poseclock.analyze`", title, measure_command(sys.executable, "-c", _API_SCRIPT, video)
    yield "`live`", f"{size.live_s} s", measure_poseclock("live", repeat_video(workout, size.live_s))
    yield "`serve`, unthrottled", title, measure_throughput(context, video)
    for kind, sources in (
        ("clips", list_videos(context.get_data_path("strokes/tennis_clips/forehand"))),
        ("photos", [*filter(is_photo, find_media_files(context.get_data_path("photos")))]),
    ):
        links = _create_links(scratch / kind, sources, size.file_count)
        yield "`analyze`", f"{size.file_count:,} {kind}", measure_poseclock("analyze", *links)


def _measure_training(context: Context, size: InputSize) -> Measurements:
    scratch, tennis_clips = context.scratch, context.get_data_path("strokes/tennis_clips")
    clip_count = size.file_count // 5
    _create_links(scratch / "clips/none", list_videos(tennis_clips / "forehand"), clip_count)
    yield (
        "`extract`",
        f"{clip_count} clips",
        measure_poseclock("extract", scratch / "clips/none", "-o", scratch / "poses"),
    )
    yield "`evaluate`", f"{clip_count} clips", measure_poseclock("evaluate", scratch / "clips")
    usage = measure_poseclock("train", "--examples", size.example_count, "-o", scratch / "a.poseclock")
    yield "`train`", f"{size.example_count:,} examples", usage
    write_table(table := scratch / "table.csv", size.row_count)
    usage = measure_poseclock("paper", table, "--main-only", "--epochs", 1, "-o", scratch / "paper")
    yield "`paper`, one epoch", f"{size.row_count:,} generated rows", usage
    if size.stroke_clip_count:
        for label in ("forehand", "backhand", "serve", "smash"):
            _create_links(scratch / "strokes" / label, list_videos(tennis_clips / label), size.stroke_clip_count // 4)
        usage = measure_poseclock(
            "paper-strokes", scratch / "strokes", "--epochs", 1, "--folds", 2, "-o", scratch / "b"
        )
        yield "`paper-strokes`, one epoch", f"{size.stroke_clip_count} clips", usage


def _measure_sizes(
    context: Context, measure: Callable[[Context, InputSize], Measurements], *sizes: InputSize
) -> list[list[tuple[str, str, Usage]]]:
    """Return the measurements at each size. A quick run measures `SMALL` once, in place of every size."""
    Engine().load_backend()  # so that the model cache is filled before anything is timed
    results = []
    for index, size in enumerate([SMALL] if context.is_quick else sizes):
        (scratch := context.scratch / f"{measure.__name__}{index}").mkdir()
        results.append([*measure(replace(context, scratch=scratch), size)])
    return [[*results[0]] for _ in sizes] if context.is_quick else results


def _format_sizes(small: Sequence[tuple[str, str, Usage]], larger: Sequence[tuple[str, str, Usage]]) -> str:
    """Return a table with both sizes side by side. The last interfaces may have no larger input."""
    larger_cells = [[title, *usage.cells] for _, title, usage in larger] + [[""] * 4] * len(small)
    rows = ([name, title, *usage.cells, *more] for (name, title, usage), more in zip(small, larger_cells, strict=False))
    return format_table(("Interface", "Small input", *USAGE_HEADER, "Larger input", *USAGE_HEADER), rows)


def take_interface_figures(context: Context) -> Figure:
    small, larger = _measure_sizes(context, _measure_runtime, SMALL, MEDIUM)
    small.append(("`--help`", "", measure_poseclock("--help")))
    small.append(("`demo`", "", measure_poseclock("demo", "--report", context.scratch / "demo.html")))
    peak_mb = max(usage.peak_mb for name, _, usage in larger if name.startswith("`analyze"))
    return Figure(
        "One run of each whole process, with default settings. The video is a 720p30 x264 workout of real clips, "
        "looped if necessary. The separate clips last 2 s. `live` plays in real time.",
        _format_sizes(small, larger),
        f"`analyze` needs {larger[0][2].peak_mb:.0f} MB for {larger[0][1]} of 720p video, and up to {peak_mb:.0f} MB "
        "in its largest process with many files or `--video` ([table](benchmarks/README.md)).",
    )


def take_training_figures(context: Context) -> Figure:
    small, larger = _measure_sizes(context, _measure_training, SMALL, MEDIUM)
    description = ROOT / "docs/examples/dragon_flag.toml"
    small.append(("`preview`", "one skill", measure_poseclock("preview", description, "-o", context.scratch / "a.mp4")))
    small.append(
        ("`export`", "`calisthenics`", measure_poseclock("export", "calisthenics", "-o", context.scratch / "a"))
    )
    return Figure("One run of each whole process. The clips last 2 s.", _format_sizes(small, larger))


def measure_large_inputs(context: Context) -> str:
    rows = [
        row for measure in (_measure_runtime, _measure_training) for row in _measure_sizes(context, measure, LARGE)[0]
    ]
    video = repeat_video(encode_video(make_workout(context, X264_720P)[0], _HEVC_4K), 30)
    rows.append(("`analyze`", "30 s of 4K HEVC at 60 fps", measure_poseclock("analyze", video)))
    return format_table(("Interface", "Input", *USAGE_HEADER), ([*titles, *usage.cells] for *titles, usage in rows))
