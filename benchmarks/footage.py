"""Labelled footage, and the videos that FFmpeg makes from it. Those are cached."""

import hashlib
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from measuring import Context

from poseclock import Segment
from poseclock.formats.bundle import ASSETS, load_bundle
from poseclock.formats.files import find_media_files, is_video, write_atomically
from poseclock.formats.labels import LabelledFile, Vocabulary, read_labelled_directory
from poseclock.pose.store import get_cache_directory
from poseclock.sources.video import Video

DEMO = ASSETS / "demo.mp4"
CACHE_DIRECTORY = get_cache_directory() / "benchmarks"
LETTERBOX = "scale={0}:{1}:force_original_aspect_ratio=decrease:force_divisible_by=2,pad={0}:{1}:-1:-1,setsar=1,fps={2}"
X264_720P = f"-vf {LETTERBOX.format(1280, 720, 30)} -pix_fmt yuv420p"
# Android's recorders write no B-frames, so every frame is a reference and none can be skipped.
PHONE_1080P = (
    f"-vf {LETTERBOX.format(1920, 1080, 30)},format=yuv420p,noise=alls=4:allf=t -preset superfast "
    "-b:v 16M -maxrate 16M -bufsize 16M -bf 0 -g 30 -sc_threshold 0"
)

LabelledVideo = tuple[Path, list[Segment]]


def encode_video(source: Path, options: str, input_options: str = "") -> Path:
    """Return FFmpeg's output for `source`. Encoders use their default settings, except for `options`."""
    status = source.stat()
    key = hashlib.sha256(repr((status.st_size, status.st_mtime, options, input_options)).encode()).hexdigest()[:12]
    if not (target := CACHE_DIRECTORY / f"{source.stem}-{key}.mp4").exists():
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        with write_atomically(target) as temporary_path:
            arguments = [*input_options.split(), "-i", str(source), *options.split(), "-an", "-f", "mp4"]
            subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-y", *arguments, temporary_path], check=True)
    return target


def repeat_video(source: Path, duration_s: float) -> Path:
    """Return `source` repeated or cut to `duration_s`, without encoding it again."""
    return encode_video(source, f"-t {duration_s} -c copy", "-stream_loop -1")


def get_duration_s(video_path: Path) -> float:
    with Video.from_file(video_path) as video:
        return video.stated_duration_s or 0.0


def list_videos(directory: Path | None) -> list[Path]:
    """Return the videos in `directory`, or the demo clip if it is None."""
    return [*filter(is_video, find_media_files(directory))] if directory else [DEMO]


def read_dataset(directory: Path) -> list[LabelledFile]:
    """Return the files of `directory`, sorted by name. Without a labels.csv, no video has a labelled hold."""
    if not (directory / "labels.csv").exists():
        return [LabelledFile(path, path) for path in list_videos(directory)]
    return sorted(read_labelled_directory(directory, Vocabulary(load_bundle().labels)), key=lambda item: item.path.name)


def read_labelled_videos(directory: Path) -> list[LabelledVideo]:
    durations_s = ((item, get_duration_s(item.path)) for item in read_dataset(directory))
    return [(item.path, item.to_segments(duration_s, duration_s - 0.1)) for item, duration_s in durations_s]


def concatenate_videos(videos: Iterable[LabelledVideo], encoding: str, min_duration_s: float) -> LabelledVideo:
    """Join `videos` until they last `min_duration_s`, and return the result with its shifted labels."""
    listing, holds, start_s = "", list[Segment](), 0.0
    for path, labels in videos:
        part = encode_video(path, encoding)
        listing += f"file '{part.name}'\n"
        holds += [replace(hold, start=start_s + hold.start, end=start_s + hold.end) for hold in labels]
        if (start_s := start_s + get_duration_s(part)) >= min_duration_s:
            break
    listing_path = CACHE_DIRECTORY / f"workout-{hashlib.sha256(listing.encode()).hexdigest()[:12]}.txt"
    if not listing_path.exists():
        listing_path.write_text(listing)
    return encode_video(listing_path, "-c copy", "-f concat -safe 0"), holds


def make_workout(context: Context, encoding: str) -> LabelledVideo:
    """Return about a minute of clips from holds_train and reps in turn, in the order of their names."""
    pairs: Iterable[Sequence[LabelledVideo]] = zip(
        *(read_labelled_videos(context.get_data_path(name)) for name in ("holds_train", "reps")), strict=False
    )
    return concatenate_videos((video for pair in pairs for video in pair), encoding, 1 if context.is_quick else 60)
