"""Files whose times or sizes are not what FFmpeg assumes: bare streams, slow motion, resolution changes and tiles."""

import json

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps

from poseclock import Frame, Segment, SourceError, analyze_file
from poseclock.sources.resolution import ResolutionNormalizer
from poseclock.sources.video import Video, open_container
from support import PLANCHE, PLANCHE_HOLD, assert_holds, find_holds_in_frames, render_frames, run, run_ffmpeg

TEST_PATTERN = ("-f", "lavfi", "-i")
BARE_STREAMS = {
    "clip.mjpeg": "-f mjpeg -q:v 3",
    "clip.mpjpeg": "-f mpjpeg -q:v 3",
    "clip.hevc": "-preset ultrafast -x265-params log-level=none:vui-timing-info=0",
}


def read_duration_s(path, **options):
    with Video.from_file(path, **options) as video:
        list(video)
    return video.duration_s


@pytest.mark.parametrize("name", BARE_STREAMS)
def test_a_file_without_a_frame_rate_asks_for_it(planche_clip, tmp_path, name):
    run_ffmpeg("-i", planche_clip, "-r", 10, *BARE_STREAMS[name].split(), tmp_path / name)
    refused = run("analyze", tmp_path / name)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
    assert "--frame-rate" in refused.stderr
    done = run("analyze", tmp_path / name, "--json", "--frame-rate", 10, "--video", tmp_path / "out.mp4")
    result = json.loads(done.stdout)
    assert result["warnings"] == []
    assert_holds([Segment(row["label"], row["start"], row["end"]) for row in result["segments"]], [PLANCHE_HOLD], 0.3)
    assert read_duration_s(tmp_path / "out.mp4") == pytest.approx(result["duration"], abs=0.11)


@pytest.mark.parametrize(
    ("name", "frame_rate", "expected_s"), [("a.h264", None, 2), ("a.h264", 15, 4), ("a.mp4", 15, 2)]
)
def test_the_frame_rate_option_never_overrides_timestamps(tmp_path, name, frame_rate, expected_s):
    run_ffmpeg(*TEST_PATTERN, "testsrc2=s=160x120:r=30:d=2", tmp_path / name)
    assert read_duration_s(tmp_path / name, frame_rate=frame_rate) == pytest.approx(expected_s)


@pytest.mark.parametrize(
    ("stored_fps", "capture_fps", "has_sound", "slow_motion", "expected_s"),
    [
        (30, "240.000000", True, None, 0.25),
        (30, "120.000000", False, None, 0.5),
        (30, "60.000000", False, None, 1),
        (30, "6.000000", False, None, 10),  # a time lapse
        (30, "240.000000", False, 1, 2),
        (30, "30.000000", True, None, 2),
        (120, "120.000000", True, None, 2),
        (30, "60.000000", True, None, 2),  # the camera did not reach the requested rate
        (15, "30.000000", False, None, 2),
        (30, "nan", False, None, 2),
    ],
)
def test_androids_capture_rate_gives_real_seconds(
    tmp_path, stored_fps, capture_fps, has_sound, slow_motion, expected_s
):
    sound = (*TEST_PATTERN, "sine=d=2") if has_sound else ()
    tag = "-movflags", "use_metadata_tags", "-metadata", f"com.android.capture.fps={capture_fps}"
    run_ffmpeg(*TEST_PATTERN, f"testsrc2=s=160x120:r={stored_fps}:d=2", *sound, *tag, tmp_path / "clip.mp4")
    assert read_duration_s(tmp_path / "clip.mp4", slow_motion=slow_motion) == pytest.approx(expected_s)


@pytest.mark.parametrize("scale", ["320:240", "1280:960", "480:480", "480:480,setsar=1"])
def test_a_resolution_change_does_not_split_a_hold(engine, planche_clip, tmp_path, scale):
    run_ffmpeg("-i", planche_clip, "-t", 2, "-preset", "veryfast", tmp_path / "first.ts")
    run_ffmpeg("-ss", 2, "-i", planche_clip, "-vf", f"scale={scale}", "-preset", "veryfast", tmp_path / "second.ts")
    (tmp_path / "both.ts").write_bytes((tmp_path / "first.ts").read_bytes() + (tmp_path / "second.ts").read_bytes())
    analysis = analyze_file(tmp_path / "both.ts", engine)
    assert_holds(analysis.segments, [PLANCHE_HOLD])
    assert analysis.size_wh == (640, 480)


def test_a_resolution_change_in_pushed_frames_does_not_split_a_hold(engine):
    frames = ((time_s, rgb if time_s < 2 else rgb[::2, ::2].copy()) for time_s, rgb in render_frames(PLANCHE))
    assert_holds(find_holds_in_frames(engine, frames), [PLANCHE_HOLD])


def test_another_field_of_view_is_not_stretched():
    rgb, normalizer = PLANCHE.render(2), ResolutionNormalizer()
    frames = [Frame.from_rgb(time_s, view.copy()) for time_s, view in enumerate((rgb, rgb[:360], np.rot90(rgb)))]
    assert [normalizer.normalize_frame(frame).size_wh for frame in frames] == [(640, 480), (640, 360), (480, 640)]


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_tiled_heic_gives_the_same_as_the_jpeg(engine, tmp_path, orientation):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[0x0112] = orientation
    image = Image.fromarray(np.rot90(PLANCHE.render(2), orientation == 6))
    image.save(tmp_path / "photo.jpg", exif=exif, quality=95)
    image.save(tmp_path / "photo.HEIC", exif=exif.tobytes(), quality=80, tile_size=256, enc_params={"preset": "fast"})
    with open_container(tmp_path / "photo.HEIC") as container:
        assert len(container.streams.video) == 6
    with Video.from_file(tmp_path / "photo.HEIC") as video:
        (frame,) = video
    assert (
        np.abs(frame.to_rgb() - np.array(ImageOps.exif_transpose(Image.open(tmp_path / "photo.jpg")), int)).mean() < 3
    )
    assert [hold.label for hold in analyze_file(tmp_path / "photo.HEIC", engine).segments] == ["planche"]
    (tmp_path / "cut.heic").write_bytes((tmp_path / "photo.HEIC").read_bytes()[:-1500])
    with pytest.raises(SourceError, match="damaged"):
        analyze_file(tmp_path / "cut.heic", engine)
