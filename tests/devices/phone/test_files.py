"""Video files in the phone runtime, against Python."""

from dataclasses import replace

import pytest

from phone_support import (
    REAL_TOLERANCE_S,
    RENDERED_TOLERANCE_S,
    analyze_clip,
    load_runtime,
    open_phone_page,
    parse_segments,
    serve_directory,
)
from poseclock import analyze_file
from poseclock.formats.bundle import ASSETS
from real_cases import HARD, load_sample_clip
from support import (
    PLANCHE,
    assert_holds,
    build_bystander,
    build_skill_scene,
    get_shared_data_path,
    move_actor,
    render_frames,
    run_ffmpeg,
    write_android_slow_motion,
    write_video,
)


@pytest.fixture(scope="module")
def runtime(site):
    with serve_directory(site) as server, open_phone_page() as page:
        load_runtime(page, server.url)
        yield page


def assert_matches_python(runtime, engine, clip, within_s=RENDERED_TOLERANCE_S):
    actual, expected = analyze_clip(runtime, clip), analyze_file(clip, engine)
    assert_holds(parse_segments(actual), expected.segments, within_s)
    assert [hold.variant for hold in parse_segments(actual)] == [hold.variant for hold in expected.segments]
    assert (actual["duration"], actual["warnings"]) == (pytest.approx(expected.duration, abs=0.05), expected.warnings)
    return parse_segments(actual)


def test_the_demo_clip(runtime, engine):
    """The planche's variant is not compared: in Python too, it differs between encodings of this clip."""
    actual, expected = (
        parse_segments(analyze_clip(runtime, ASSETS / "demo.mp4")),
        analyze_file(ASSETS / "demo.mp4", engine).segments,
    )
    assert_holds(actual, expected, RENDERED_TOLERANCE_S)
    assert [hold.variant for hold in actual if hold.label != "planche"] == ["tuck", "full", "full"]


def test_real_holds(runtime, engine):
    clips = get_shared_data_path("holds").glob("*.mp4")
    assert sum(len(assert_matches_python(runtime, engine, clip, REAL_TOLERANCE_S)) for clip in clips) >= 11


def test_cropped_legs_give_pythons_warning(runtime, engine, tmp_path):
    frames = render_frames(replace(PLANCHE, actors=[build_bystander(x_m=0)]), 8)
    clip = write_video(tmp_path / "a.mp4", ((time_s, rgb[: len(rgb) // 4 * 2]) for time_s, rgb in frames), last_s=1 / 8)
    (warning,) = analyze_clip(runtime, clip)["warnings"]
    assert "legs" in warning
    assert [warning] == analyze_file(clip, engine).warnings


# Whether the model hallucinates the cropped legs inside the image differs between encodings. Replay covers that case.
@pytest.mark.parametrize("name", [name for name in HARD if name != "legs outside"])
def test_real_people_in_hard_cases(runtime, engine, shared_directory, name):
    assert_matches_python(
        runtime, engine, load_sample_clip().make_case(name, shared_directory / "cases")[0], REAL_TOLERANCE_S
    )


def test_slow_motion(runtime, engine, planche_clip, tmp_path):
    run_ffmpeg("-itsscale", 4, "-i", planche_clip, "-c", "copy", slow := tmp_path / "slow.mp4")
    expected = analyze_file(slow, engine.with_settings(slow_motion=4)).segments
    assert_holds(parse_segments(analyze_clip(runtime, slow, slowMotion=4)), expected, RENDERED_TOLERANCE_S)
    assert_holds(expected, PLANCHE.actors[0].holds)
    assert "slowMotion must be between 1 and 1000, got 0" in analyze_clip(runtime, slow, slowMotion=0)


def test_androids_slow_motion_needs_no_option(runtime, engine, planche_clip, tmp_path):
    run_ffmpeg("-i", planche_clip, "-vf", "setpts=4*PTS,fps=30", "-preset", "ultrafast", tmp_path / "slow.mp4")
    clip = write_android_slow_motion(tmp_path / "slow.mp4", tmp_path / "android.mp4", 120)
    assert_holds(analyze_file(clip, engine).segments, PLANCHE.actors[0].holds)
    assert_holds(parse_segments(analyze_clip(runtime, clip)), PLANCHE.actors[0].holds)


@pytest.mark.parametrize("turn_deg", [90, 180, 270])
def test_rotated_video(runtime, engine, tmp_path, turn_deg):
    assert assert_matches_python(
        runtime, engine, write_video(tmp_path / "a.mov", render_frames(PLANCHE), turn_deg=turn_deg)
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.webm", "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -crf 20"),
        ("ten bits.mkv", "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -crf 20 -pix_fmt yuv420p10le"),
        ("narrow pixels.mp4", "-vf scale=iw*0.75:ih -preset ultrafast"),
        ("full range.mp4", "-pix_fmt yuvj420p -preset ultrafast"),
        ("late.mp4", "-c copy -output_ts_offset 3600"),
        ("uneven.mp4", "-vf select='lt(t,2)+not(mod(n,3))' -fps_mode vfr -preset ultrafast"),
        ("from the middle.mp4", "-c copy"),
        ("empty room.mp4", "-vf crop=100:100:0:0 -t 1"),
    ],
)
def test_other_files(runtime, engine, planche_clip, tmp_path, name, options):
    run_ffmpeg(*["-ss", 1.5] * ("middle" in name), "-i", planche_clip, *options.split(), tmp_path / name)
    assert bool(assert_matches_python(runtime, engine, tmp_path / name)) == ("empty" not in name)


def test_a_bystander_a_hidden_head_and_a_cut(runtime, engine, tmp_path):
    crowded = replace(PLANCHE, actors=[move_actor(PLANCHE, -0.5), build_bystander(x_m=1.1)])

    def generate_frames():
        for time_s, rgb in render_frames(crowded, 8):
            rgb = rgb.copy()
            if 2 <= time_s < 2.5:
                rgb[:, : rgb.shape[1] // 3] = 90
            yield time_s, rgb
        yield from ((4.25 + time_s, 255 - rgb[::-1]) for time_s, rgb in render_frames(build_skill_scene("l_sit"), 1))

    assert assert_matches_python(runtime, engine, write_video(tmp_path / "a.mp4", generate_frames(), last_s=1 / 8))


def test_bad_files_get_one_line_and_the_next_still_runs(runtime, planche_clip, planche_holds, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("hello")
    run_ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.mp4")
    run_ffmpeg("-i", planche_clip, "-frames:v", 1, tmp_path / "still.mp4")
    run_ffmpeg("-i", planche_clip, "-c:v", "mpeg4", tmp_path / "old.mp4")
    causes = {"empty": "is empty", "text": "not an MP4", "sound": "sound only", "still": "one picture", "old": "H.264"}
    for name, cause in causes.items():
        assert cause in analyze_clip(runtime, tmp_path / f"{name}.mp4")

    run_ffmpeg("-i", planche_clip, "-c", "copy", "-movflags", "faststart", whole := tmp_path / "whole.mp4")
    (short := tmp_path / "short.mp4").write_bytes(whole.read_bytes()[: whole.stat().st_size * 3 // 5])
    assert " s of 4.2" in analyze_clip(runtime, short)["warnings"][0]

    cancelled = """async () => {
        const work = new AbortController();
        const options = { signal: work.signal, onProgress: () => work.abort() };
        return clock.analyze(document.querySelector("input").files[0], options).catch((error) => error.name);
    }"""
    assert runtime.evaluate(cancelled) == "AbortError"
    assert_holds(parse_segments(analyze_clip(runtime, planche_clip)), planche_holds, RENDERED_TOLERANCE_S)
