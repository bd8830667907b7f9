"""The port's sampler and tracker: from Python's recorded measurements, they must make the same calls and events."""

import numpy as np
import pytest

from phone_support import add_test_script, assert_replays_match, compute_conformance_results, open_phone_page
from poseclock import Frame
from poseclock.sources.video import Video
from poseclock_devices.package.replay import record_replay
from real_cases import HARD, load_sample_clip
from scripted_backend import Person, ScriptedBackend

# is_live, and the step between the frames that are pushed. With gaps in the indices, the device is overloaded.
MODES = {"file": (False, 1), "live": (True, 1), "overloaded": (True, 5)}
ATHLETE = Person(start_s=1, end_s=3.5)


def draw_occluder(time_s, rgb):
    if 1.8 <= time_s < 3:
        left_px = round(200 + 200 * (time_s - 1.8))
        rgb[:, left_px : left_px + 60] = 60
    return rgb


def apply_cut(time_s, rgb):
    return 255 - rgb if time_s >= 2.5 else rgb


# People, an edit of each frame, and settings.
SCRIPTS = {
    "two people": ([Person(160, 1, 3), Person(480, 2, 4, visible_s=(1.2, 9))], None, {}),
    "zone": ([Person(160, 1, 3), Person(480, 2, 4)], None, {"zone": (0.5, 0, 1, 1)}),
    "occlusion": ([Person(start_s=1, end_s=4, hidden_s=(2.2, 2.7))], draw_occluder, {}),
    "lost track": ([Person(start_s=0.6, end_s=9, hidden_s=(1.5, 3.8))], None, {}),
    "poor poses": ([Person(start_s=1, end_s=3, quality=0.5)], None, {}),
    "cut": ([ATHLETE], apply_cut, {}),
    "short minimum": ([Person(start_s=1.3, end_s=1.7, move_s=0.3)], None, {"min_hold": 0.1}),
}


def record_script(engine, name, mode):
    (people, edit_image, settings), (is_live, step) = SCRIPTS[name], MODES[mode]
    engine = engine.with_settings(**settings)
    engine.backend = ScriptedBackend(*people)

    def draw_frame(index):
        frame = engine.backend.draw_frame(index / 30)
        frame = Frame.from_rgb(frame.time_s, edit_image(frame.time_s, frame.to_rgb())) if edit_image else frame
        return Frame(frame.time_s, frame.stored, index=index)

    return record_replay(engine, map(draw_frame, range(0, 150, step)), is_live)


def test_scripted_scenes(site, engine):
    cases = {f"{name}, {mode}": record_script(engine, name, mode) for name in SCRIPTS for mode in MODES}
    assert {event["track"] for event in cases["two people, file"]["events"]} == {0, 1}
    assert {event["track"] for event in cases["cut, file"]["events"]} == {0, 1}
    assert any(call["name"] == "has_occluder" and call["result"] for call in cases["occlusion, file"]["calls"])
    assert {call["name"] for case in cases.values() for call in case["calls"]} == {
        *("detect", "estimate", "measure_change", "count_static_points", "has_occluder", "find_moving_patch"),
        *("measure_difference", "measure_correlation"),
    }
    assert_replays_match(cases, compute_conformance_results(site, {"replay": [*cases.values()]}))


def test_real_people_in_hard_cases(site, engine, shared_directory):
    cases = {}
    for name in HARD:
        for mode, (is_live, step) in MODES.items():
            with Video.from_file(load_sample_clip().make_case(name, shared_directory / "cases")[0]) as video:
                frames = (frame for index, frame in enumerate(video) if index % step == 0)
                cases[f"{name}, {mode}"] = record_replay(engine, frames, is_live)
    assert_replays_match(cases, compute_conformance_results(site, {"replay": [*cases.values()]}))


@pytest.mark.parametrize("name", ["estimate", "measure_change"])
def test_a_different_call_fails_the_replay(site, engine, name):
    case = record_script(engine, "cut", "file")
    next(call for call in case["calls"] if call["name"] == name)["arguments"][1] += 0.1
    (result,) = compute_conformance_results(site, {"replay": [case]})["replay"]
    assert f'expected ["{name}"' in result["error"]


def test_the_motion_measurements_agree_on_pixels(engine):
    """Replay bypasses the port's estimator. These images have a thumbnail's size, so neither runtime resamples them."""
    before = np.add.outer(np.arange(90), np.arange(160) // 2).astype(np.uint8)
    after = before.copy()
    after[20:60, 30:50] = after[70:74, 100:104] = after[10:12, 80:150] = 255
    first, second = (Frame.from_rgb(0, np.dstack([image] * 3)) for image in (before, after))
    whole, patch, motion = (0, 0, 160, 90), (25, 15, 55, 65), engine.motion
    calls = [
        ("measureChange", motion.measure_change, [(20, 10, 60, 40)]),
        ("measureChange", motion.measure_change, [(200, 10, 260, 40)]),
        ("countStaticPoints", motion.count_static_points, [np.array([(40, 40), (50.5, 40), (70, 70)])]),
        ("hasOccluder", motion.has_occluder, [whole, []]),
        ("hasOccluder", motion.has_occluder, [whole, [patch]]),
        ("findMovingPatch", motion.find_moving_patch, [whole, []]),
        ("findMovingPatch", motion.find_moving_patch, [whole, [patch]]),
        ("measureDifference", motion.measure_difference, []),
        ("measureCorrelation", motion.measure_correlation, []),
    ]
    script = """async ([images, calls]) => {
        const [first, second] = await Promise.all(images.map(async (levels) => {
            const rgba = Uint8ClampedArray.from(levels.flatMap((level) => [level, level, level, 255]));
            const bitmap = await createImageBitmap(new ImageData(rgba, 160));
            return new internals.Frame(0, internals.drawImage(bitmap, [160, 90]));
        }));
        return calls.map(([name, values]) => new internals.MotionEstimator()[name](first.thumbnail, second, ...values));
    }"""
    inputs = [[name, [np.array(value).tolist() for value in values]] for name, _, values in calls]
    with open_phone_page() as page:
        add_test_script(page, "internals")
        results = page.evaluate(script, [[before.ravel().tolist(), after.ravel().tolist()], inputs])
    for (name, measure, values), result in zip(calls, results, strict=True):
        expected = np.asarray(measure(first.thumbnail, second, *values)).tolist()
        assert result == pytest.approx(expected, abs=0.01), name
