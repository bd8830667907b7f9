"""Frames that are left undecoded, against decoding them all."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poseclock.sources.frame_skipper import FrameSkipper
from poseclock.sources.video import Video
from support import run_ffmpeg

STEP_S = 0.086
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=error:bframes=4:b-adapt=0"
X264 = "-c:v libx264 -preset veryfast -x264-params b-adapt=0"


def read_frames(path, step_s):
    times_s = []
    with Video.from_file(path) as video:
        frames = {frame.time_s: frame.to_rgb().tobytes() for frame in video.iter_frames(step_s, times_s.append)}
    return frames, times_s, video.duration_s, video.warnings


@pytest.mark.parametrize(
    ("name", "fps", "options", "most_kept"),
    [
        ("a.mp4", 24, X264, 0.6),
        ("a.mkv", 30, X264 + ":b-pyramid=none:bframes=2", 0.7),
        ("a.mov", 120, X264 + ":bframes=8:slices=2:aud=1:open-gop=1:keyint=50", 0.35),
        ("interlaced.mp4", 25, X264 + ":tff=1", 0.6),
        ("hevc.mp4", 60, X265, 0.5),
        ("layers.mp4", 60, X265 + ":temporal-layers=1", 0.5),
        ("slow.mp4", 15, X264, 1),
        ("a.ts", 30, X264, 1),
    ],
)
def test_the_frames_that_are_kept_and_all_the_times_are_unchanged(tmp_path, name, fps, options, most_kept):
    run_ffmpeg("-f", "lavfi", "-i", f"testsrc2=s=160x120:r={fps}:d=2", *options.split(), tmp_path / name)
    (every, *rest), (kept, *thinned_rest) = read_frames(tmp_path / name, 0), read_frames(tmp_path / name, STEP_S)
    assert thinned_rest == rest
    assert len(every) == 2 * fps
    assert kept.items() <= every.items()
    assert (min(kept), max(kept)) == (0, max(every))
    assert np.diff([*kept]).max() <= STEP_S
    assert len(kept) == len(every) if most_kept == 1 else len(kept) <= most_kept * len(every)


@pytest.mark.parametrize("start_s", [0.03, 0.07, 0.1, 0.13])
def test_a_trimmed_file_starts_at_its_first_frame(tmp_path, start_s):
    run_ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x120:r=30:d=1", *X264.split(), tmp_path / "whole.mp4")
    run_ffmpeg("-ss", start_s, "-i", tmp_path / "whole.mp4", "-c", "copy", trimmed := tmp_path / "trimmed.mp4")
    (every, *rest), (kept, *thinned_rest) = read_frames(trimmed, 0), read_frames(trimmed, STEP_S)
    assert (kept[0], thinned_rest) == (every[0], rest)


@pytest.mark.parametrize(("layer", "is_skipped"), [(1, False), (2, True)])
def test_a_frame_that_a_higher_layer_may_need_is_decoded(layer, is_skipped):
    thinning = FrameSkipper("hevc", bytes([1, *[0] * 20, 2 << 3 | 3]), STEP_S)
    packet = memoryview(bytes([0, 0, 0, 3, 0, layer, 0]))
    assert [thinning.should_skip(stamp_s, packet) for stamp_s in (0, 0.08, 0.04)] == [False, False, is_skipped]


@given(st.sampled_from(["h264", "hevc"]), st.binary(max_size=30), st.binary(max_size=40))
def test_any_bytes_are_read_and_a_first_or_newest_frame_is_kept(codec, configuration, packet):
    thinning = FrameSkipper(codec, b"\1" + configuration, STEP_S)
    assert not any([thinning.should_skip(stamp_s, memoryview(packet)) for stamp_s in (0, 0.08, 0.04)][:2])
