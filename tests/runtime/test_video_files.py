"""Files as cameras and editors write them. Each is made from one rendered planche."""

import itertools
import json

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from poseclock import Segment, SourceError, analyze_file
from poseclock.metrics.framing import NO_PERSON_WARNING
from poseclock.pose.backend import Roi
from poseclock.sources.timeline import Timeline
from poseclock.sources.video import Video
from poseclock_train.scenes import Actor, Scene
from support import (
    PLANCHE,
    PLANCHE_HOLD,
    assert_holds,
    build_skill_scene,
    build_steps,
    render_frames,
    run,
    run_ffmpeg,
    write_video,
)

SAME_S = 0.13  # another encoding moves the landmarks a little, and so a boundary by up to three frames


def read_first_frame(path):
    with Video.from_file(path) as video:
        return next(iter(video))


@pytest.mark.parametrize("turn_deg", [90, 180, 270])
def test_a_display_matrix_is_applied(engine, planche_holds, tmp_path, turn_deg):
    clip = write_video(tmp_path / "turned.mov", render_frames(PLANCHE), turn_deg=turn_deg)
    upright = np.frombuffer(run_ffmpeg("-i", clip, "-vframes", 1, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"), np.uint8)
    assert np.abs(read_first_frame(clip).to_rgb().astype(int) - upright.reshape(480, 640, 3)).mean() < 2
    assert_holds(analyze_file(clip, engine).segments, planche_holds, SAME_S)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_follows_its_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PLANCHE.render(2)).save(tmp_path / "photo.jpg", exif=exif, quality=95)
    expected = np.array(ImageOps.exif_transpose(Image.open(tmp_path / "photo.jpg")), int)
    frame = read_first_frame(tmp_path / "photo.jpg")
    assert np.abs(frame.to_rgb() - expected).mean() < 2
    assert np.abs(frame.crop(Roi(250, 240, 400).to_image, 400) - expected[40:440, 50:450]).mean() < 2


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p10le", "yuv444p", "gray", "nv12", "bgra"])
@pytest.mark.parametrize(
    ("matrix", "levels"), [("bt470bg", "tv"), ("bt709", "tv"), ("bt709", "pc"), ("bt2020nc", "tv")]
)
def test_crops_have_the_pictures_colours(tmp_path, pixels, matrix, levels):
    image = PLANCHE.render(2) if pixels != "gray" else PLANCHE.render(2)[..., [1, 1, 1]]
    Image.fromarray(image).save(tmp_path / "in.png")
    convert = f"scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={levels},format={pixels}"
    tags = ("-colorspace", matrix, "-color_range", levels) if pixels.startswith(("yuv", "nv")) else ()
    codec = "rawvideo" if pixels == "nv12" else "ffv1"
    run_ffmpeg(
        "-i",
        tmp_path / "in.png",
        "-vf",
        convert if tags else f"format={pixels}",
        *tags,
        "-c:v",
        codec,
        tmp_path / "out.mkv",
    )
    crop = read_first_frame(tmp_path / "out.mkv").crop(Roi(320, 300, 300, np.pi / 2).to_image, 300)
    assert np.abs(crop - np.rot90(image[150:450, 170:470]).astype(int)).mean() < 2.5


def test_a_variable_frame_rate_is_timed_by_its_timestamps(engine, tmp_path):
    image = PLANCHE.render(2)
    times_s = [*np.arange(60) / 30, *2 + np.arange(20) / 10]
    clip = write_video(tmp_path / "variable.mkv", ((time_s, image) for time_s in times_s), last_s=0.1)
    (hold,) = analyze_file(clip, engine).segments
    assert hold.duration == pytest.approx(4.0, abs=0.002)


@pytest.mark.parametrize("fps", [5, 10, 60, 240])
def test_the_frame_rate_does_not_matter(engine, planche_holds, tmp_path, fps):
    clip = write_video(tmp_path / "clip.mp4", render_frames(PLANCHE, fps), last_s=1 / fps)
    assert_holds(analyze_file(clip, engine).segments, planche_holds, max(1 / fps, SAME_S))


def test_slow_motion_gives_real_seconds_in_every_output(planche_holds, tmp_path):
    clip = write_video(
        tmp_path / "slow.mp4", ((4 * time_s, rgb) for time_s, rgb in render_frames(PLANCHE)), last_s=4 / 24
    )
    done = run("analyze", clip, "--slow-motion", 4, "--json", "--video", tmp_path / "out.mp4")
    result = json.loads(done.stdout)
    assert_holds([Segment(row["label"], row["start"], row["end"]) for row in result["segments"]], planche_holds, SAME_S)
    with av.open(tmp_path / "out.mp4") as container:
        assert (result["duration"], container.duration / 1e6) == pytest.approx((4.2, 4.2), abs=0.05)
    for factor in ("0", "0.25", "nan", "inf"):
        assert "between 1 and 1000" in run("analyze", clip, "--slow-motion", factor).stderr


def test_a_hold_to_the_last_of_reordered_frames_ends_with_the_clip(engine, tmp_path):
    clip = write_video(tmp_path / "b.mp4", itertools.islice(render_frames(PLANCHE), 60), options={"bf": "5"})
    with av.open(clip) as container:
        assert container.streams.video[0].codec_context.has_b_frames
    analysis = analyze_file(clip, engine)
    assert analysis.segments[0].end == analysis.duration == pytest.approx(2.5)


@pytest.mark.parametrize(("name", "offset_s"), [("late.ts", 3600), ("late.mkv", 3600), ("early.mkv", -1)])
def test_times_count_from_the_first_frame(engine, planche_clip, planche_holds, tmp_path, name, offset_s):
    run_ffmpeg(
        "-i", planche_clip, "-c", "copy", "-output_ts_offset", offset_s, "-avoid_negative_ts", 0, tmp_path / name
    )
    analysis = analyze_file(tmp_path / name, engine)
    assert_holds(analysis.segments, planche_holds, SAME_S)
    assert not analysis.warnings


@pytest.mark.parametrize("codec", ["libx264", "mpeg4", "mjpeg"])
def test_the_frames_of_an_avi_are_evenly_spaced(tmp_path, codec):
    reordering = ["-bf", 3] * (codec != "mjpeg")
    run_ffmpeg("-f", "lavfi", "-i", "testsrc2=s=160x120:r=25:d=1", "-c:v", codec, *reordering, tmp_path / "a.avi")
    with Video.from_file(tmp_path / "a.avi") as video:
        assert [*(frame.time_s for frame in video), video.duration_s] == pytest.approx(np.arange(26) / 25)


def test_timestamps_that_start_again_carry_on(engine, planche_clip, tmp_path):
    run_ffmpeg("-i", planche_clip, "-c", "copy", tmp_path / "once.ts")
    (tmp_path / "twice.ts").write_bytes((tmp_path / "once.ts").read_bytes() * 2)
    first, second = analyze_file(tmp_path / "twice.ts", engine).segments
    assert (second.start - first.start, second.end - first.end) == pytest.approx((4.2, 4.2), abs=SAME_S)


@given(st.lists(st.none() | st.floats(-4000, 4000) | st.sampled_from([0.0, 0.04, 0.08]), min_size=1, max_size=30))
def test_any_timestamps_give_rising_times_from_zero(stamps_s):
    timeline = Timeline(0.04)
    times_s = [timeline.advance(stamp_s) for stamp_s in stamps_s]
    assert times_s[0] == 0
    assert all(a < b for a, b in itertools.pairwise([*times_s, timeline.end_s]))


def test_repeated_timestamps_do_not_stretch_time():
    timeline = Timeline(0.1)
    assert [timeline.advance(stamp_s) for stamp_s in (5, 5, 5.2, 5.2, 5.4, 5.3, 5.6)] == pytest.approx(
        np.arange(7) / 10
    )


FORMATS = {
    "vp9.webm": "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -b:v 1M",
    "mpeg4.avi": "-c:v mpeg4 -q:v 2 -bf 2",
    "h264.avi": "-c:v libx264 -preset veryfast",
    "mjpeg.avi": "-c:v mjpeg -q:v 2",
    "palette.gif": "-vf split[a][b];[a]palettegen[p];[b][p]paletteuse",
    "odd.mkv": "-vf scale=641:481,setsar=1 -c:v ffv1",
    "anamorphic.mp4": "-vf scale=320:480,setsar=2 -preset veryfast",
    "4k.mp4": "-vf scale=2880:2160,pad=3840:2160:480:0 -preset ultrafast",
    "mirrored é (1) %03d.mp4": "-vf hflip -preset veryfast",
}


@pytest.mark.parametrize("name", FORMATS)
def test_other_formats_give_the_same_holds(engine, planche_clip, planche_holds, tmp_path, name):
    run_ffmpeg("-i", planche_clip, *FORMATS[name].split(), tmp_path / name)
    analysis = analyze_file(tmp_path / name, engine)
    assert_holds(analysis.segments, planche_holds, SAME_S)
    assert not analysis.warnings


def test_a_phones_hdr_recording(engine, planche_holds, tmp_path):
    """10-bit HLG HEVC, rotated, with sound and a timecode track."""
    options = {"preset": "ultrafast", "x265-params": "log-level=none:colorprim=bt2020:transfer=arib-std-b67"}
    video = write_video(tmp_path / "video.mov", render_frames(PLANCHE), "libx265", "yuv420p10le", 90, options=options)
    run_ffmpeg(
        "-i",
        video,
        "-f",
        "lavfi",
        "-i",
        "sine=d=4.2",
        "-c:v",
        "copy",
        "-timecode",
        "01:00:00:00",
        tmp_path / "phone.mov",
    )
    with av.open(tmp_path / "phone.mov") as container:
        assert [stream.type for stream in container.streams] == ["video", "audio", "data"]
    assert_holds(analyze_file(tmp_path / "phone.mov", engine).segments, planche_holds, SAME_S)


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv"])
def test_a_file_cut_short_gives_its_holds_and_a_warning(engine, tmp_path, name):
    routine = Actor(
        build_steps(
            ("crouch", 0.6),
            ("planche", 2),
            ("crouch", 0.2),
            ("plank", 0),
            ("crouch", 0),
            ("plank", 0),
            ("crouch", 0),
        ),
        facing_deg=65,
    )
    whole = write_video(tmp_path / "whole.mp4", render_frames(Scene([routine])))
    run_ffmpeg("-i", whole, "-c", "copy", "-movflags", "faststart", tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 7 // 10])
    analysis = analyze_file(tmp_path / name, engine)
    assert_holds(analysis.segments, [PLANCHE_HOLD])
    assert "cut short" in analysis.warnings[0]


def test_unreadable_files_name_the_cause(engine, planche_clip, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "words.mp4").write_text("not a video\n" * 500)
    (tmp_path / "words.txt").write_text("not a video\n" * 500)
    (tmp_path / "words.jpg").write_text("not a photo\n" * 500)
    (tmp_path / "headless.mp4").write_bytes(planche_clip.read_bytes()[:9000])
    (tmp_path / "huge.pgm").write_bytes(b"P5 15000 15000 255\n" + bytes(1000))
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.m4a")
    cover = (
        "-i",
        planche_clip,
        "-map",
        0,
        "-map",
        1,
        "-vf",
        "trim=end_frame=1",
        "-c:v",
        "mjpeg",
        "-disposition:v",
        "attached_pic",
    )
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", *cover, tmp_path / "song.mp3")
    causes = {"absent.mp4": "no such file", "empty.mp4": "empty", ".": "folder", "sound.m4a": "sound only"}
    causes |= {"song.mp3": "sound only", "headless.mp4": "damaged", "huge.pgm": "limit"}
    causes |= dict.fromkeys(("words.mp4", "words.txt", "words.jpg"), "not a video")
    for name, cause in causes.items():
        with pytest.raises(SourceError) as raised:
            analyze_file(tmp_path / name, engine)
        assert cause in raised.value.cause, name


@pytest.mark.parametrize("matrix", [8, 10, 14])
def test_a_colour_matrix_that_ffmpeg_cannot_convert_still_gives_a_picture(planche_clip, tmp_path, matrix):
    run_ffmpeg(
        "-i", planche_clip, "-c", "copy", "-bsf:v", f"h264_metadata=matrix_coefficients={matrix}", tmp_path / "a.ts"
    )
    with Video.from_file(tmp_path / "a.ts") as video, Video.from_file(planche_clip) as plain:
        assert abs(next(iter(video)).to_rgb().astype(int) - next(iter(plain)).to_rgb()).mean() < 5


def test_tags_that_are_not_utf8_do_no_harm(planche_clip, tmp_path):
    run_ffmpeg(
        "-i", planche_clip, "-c", "copy", "-metadata", "title=cafQQ", "-metadata:s:v", "title=cafQQ", tmp_path / "a.mkv"
    )
    (tmp_path / "a.mkv").write_bytes((tmp_path / "a.mkv").read_bytes().replace(b"cafQQ", b"caf\xe9!"))
    with Video.from_file(tmp_path / "a.mkv") as video:
        assert len(list(video)) == 101


def test_a_video_with_nobody_in_it_says_so(engine, tmp_path):
    room = Scene([Actor(build_steps(("stand", 1)), x_m=30)])
    analysis = analyze_file(write_video(tmp_path / "room.mp4", render_frames(room)), engine)
    assert (analysis.segments, analysis.warnings) == ([], [NO_PERSON_WARNING])


@pytest.mark.parametrize("name", ["photo.jpg", "photo.png", "photo.webp", "100%d: a.png"])
def test_a_photo_has_one_segment_at_time_zero(engine, tmp_path, name):
    Image.fromarray(build_skill_scene("front_lever").render(2)).save(tmp_path / name)
    analysis = analyze_file(tmp_path / name, engine)
    assert [(hold.label, hold.start, hold.end) for hold in analysis.segments] == [("front_lever", 0, 0)]
    assert analysis.duration == 0
