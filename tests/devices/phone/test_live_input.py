"""The phone runtime's handling of pushed frames, camera gaps and stroke times."""

import av
import cv2
import numpy as np
import pytest

from phone_support import add_test_script, analyze_clip, load_runtime, open_phone_page, parse_segments, serve_directory
from poseclock import Segment, analyze_file
from poseclock.metrics.tally import Tally
from poseclock.sources.live.source import GAP_S
from support import PLANCHE, assert_holds, run_ffmpeg

# Pushes [time, width, height] steps of one image through one reused canvas, and returns the final segments.
_PUSH_FRAMES = """async (steps) => {
    const image = await createImageBitmap(document.querySelector("input").files[0]);
    const canvas = new OffscreenCanvas(1, 1);
    const events = [];
    try {
        for (const [time, width, height] of steps) {
            Object.assign(canvas, { width, height }).getContext("2d").drawImage(image, 0, 0, width, height);
            const update = clock.push(canvas, time);
            canvas.getContext("2d").clearRect(0, 0, width, height);
            events.push(...(await update).events);
        }
    } finally {
        events.push(...(await clock.endHolds()).events);
    }
    return { segments: events.filter(({ kind }) => kind === "end").map(({ segment }) => segment) };
}"""

# Calls `watch` with a fake video and a fake clock. Each batch of [time, index] arrives while the worker is busy.
_WATCH_FRAMES = """async (batches) => {
    const calls = [];
    let callback;
    const video = Object.assign(new EventTarget(), {
        requestVideoFrameCallback: (next) => (callback = next),
        cancelVideoFrameCallback() {},
    });
    const fakeClock = {
        about: { ...clock.about, maxGap: 3600 },
        push: async (_, time, index) => void calls.push([time, index]),
        endHolds: async () => void calls.push("end"),
    };
    const stop = internals.watch(fakeClock, video, () => {}, reportError);
    for (const batch of batches) {
        for (const [time, presentedFrames] of batch) callback(1000 * time, { presentedFrames });
        await new Promise((resolve) => setTimeout(resolve));
    }
    const beforeStop = [...calls];
    await stop();
    return beforeStop;
}"""

HOLD_IMAGE = PLANCHE.render(2.0)
HEIGHT, WIDTH = HOLD_IMAGE.shape[:2]


@pytest.fixture(scope="module")
def runtime(site):
    with serve_directory(site) as server, open_phone_page() as page:
        load_runtime(page, server.url)
        add_test_script(page, "internals")
        yield page


def push_frames(page, steps):
    png = cv2.imencode(".png", HOLD_IMAGE[..., ::-1])[1].tobytes()
    page.set_input_files("input", {"name": "hold.png", "mimeType": "image/png", "buffer": png})
    return parse_segments(page.evaluate(_PUSH_FRAMES, steps))


def test_a_reused_canvas_is_copied_and_an_ended_stream_restarts_at_zero(runtime):
    for start_s in (100, 0):
        steps = [[start_s + index / 10, WIDTH, HEIGHT] for index in range(21)]
        assert_holds(push_frames(runtime, steps), [Segment("planche", start_s, start_s + 2)])


def test_invalid_times_and_indices_are_refused(runtime):
    with pytest.raises(Exception, match="time must be in seconds, but it advances by about 33"):
        push_frames(runtime, [[33 * index, 64, 36] for index in range(40)])
    for arguments, message in (("NaN", "time must be a finite number"), ("0, 0.5", "index must be an integer")):
        assert message in runtime.evaluate(f"clock.push(new ImageData(8, 8), {arguments}).catch((e) => e.message)")


@pytest.mark.parametrize(("x_scale", "y_scale", "hold_count"), [(0.75, 0.75, 1), (0.75, 1, 1), (0.625, 1, 2)])
def test_a_resolution_change_in_a_hold_gives_one_hold(runtime, x_scale, y_scale, hold_count):
    """A stretch beyond the limit is a scene cut."""
    sizes = [[WIDTH, HEIGHT]] * 15 + [[round(WIDTH * x_scale), round(HEIGHT * y_scale)]] * 16
    holds = push_frames(runtime, [[index / 10, *size] for index, size in enumerate(sizes)])
    assert len(holds) == hold_count
    assert sum(hold.duration for hold in holds) == pytest.approx(3, abs=0.2)


def test_a_resolution_change_in_a_file_gives_one_hold(runtime, engine, planche_clip, planche_holds, tmp_path):
    vp9 = "-c:v libvpx-vp9 -deadline realtime -cpu-used 8 -crf 20".split()
    run_ffmpeg("-i", planche_clip, "-t", 2, *vp9, tmp_path / "0.webm")
    run_ffmpeg("-ss", 2, "-i", planche_clip, "-vf", "scale=iw*0.75:-2", *vp9, tmp_path / "1.webm")
    (playlist := tmp_path / "list.txt").write_text("file 0.webm\nfile 1.webm\n")
    run_ffmpeg("-f", "concat", "-i", playlist, "-c", "copy", clip := tmp_path / "joined.webm")
    with av.open(clip) as container:
        assert len({frame.width for frame in container.decode(video=0)}) == 2
    assert_holds(parse_segments(analyze_clip(runtime, clip)), planche_holds)
    assert_holds(parse_segments(analyze_clip(runtime, clip)), analyze_file(clip, engine).segments, 0.1)


@pytest.mark.parametrize(
    ("batches", "expected"),
    [
        ([[[0, 1]], [[0.125, 2]], [[1, 3]]], [[0, 1], [0.125, 2], [1, 3]]),
        ([[[0, 1]], [[0.125, 2]], [[1.25, 3]]], [[0, 1], [0.125, 2], "end", [1.25, 3]]),
        ([[[0, 1]], [[0.125, 2], [1.25, 3]]], [[0, 1], "end", [1.25, 3]]),
        ([[[0, 1]], [[0.125, 2]], [[1.625, 14]]], [[0, 1], [0.125, 2], [1.625, 14]]),
    ],
    ids=["short gap", "long gap", "long gap with a push queued", "busy main thread"],
)
def test_watch_ends_holds_at_a_camera_gap_of_one_second(runtime, batches, expected):
    assert runtime.evaluate("clock.about.maxCameraGap") == GAP_S == 1
    assert runtime.evaluate(_WATCH_FRAMES, batches) == expected


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([[0, 0], [0.1, 1], [0.2, 2]], False),
        ([[0, 0], [0.2, 1], [0.4, 2]], False),
        ([[0, 0], [0.1, 3], [0.2, 6]], True),
        ([[0], [0.1], [0.21]], False),
        ([[0], [0.033], [0.166]], True),
    ],
)
def test_only_dropped_frames_mark_a_device_as_overloaded(runtime, frames, expected):
    script = """(frames) => {
        const sampler = new internals.LiveSampler(null, 0.4, 0.5);
        for (const [timeS, index] of frames) {
            sampler.addFrame({ timeS, index, sizeBytes: 1 }, []);
            sampler.hasRunModel = true;
        }
        return sampler.isOverloaded;
    }"""
    assert runtime.evaluate(script, frames) == expected


def test_both_tallies_ignore_negative_intervals(runtime):
    script = """async (strokes) => {
        const { Tally } = await import("./index.js");
        const tally = new Tally(clock, strokes.map(([track, start]) => ({ label: "a", track, start, end: start })));
        return [tally.total, tally.perMinute];
    }"""

    def get_python_result(strokes):
        tally = Tally(Segment("a", time_s, time_s, track=track) for track, time_s in strokes)
        return [tally.counts.total(), tally.per_minute]

    for times_s in ([0, 1, 2, 0, 1, 2], [50, 51, 52, 0, 1, 2], [0, 1, 1, 2, 3, 4]):
        strokes = [[0, time_s] for time_s in times_s]
        assert runtime.evaluate(script, strokes) == get_python_result(strokes) == [6, 60]
    for strokes in np.random.default_rng(0).integers(0, (3, 12), (30, 10, 2)).tolist():
        assert runtime.evaluate(script, strokes) == pytest.approx(get_python_result(strokes))
