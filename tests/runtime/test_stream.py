"""The Python API on poses, and what the classifier must not depend on."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poseclock import Engine, Frame, Pose, PoseclockError, Segment, Settings, Stream
from poseclock.analysis import get_finished_segments
from poseclock.formats.bundle import load_bundle
from poseclock.pipeline import PosePipeline
from poseclock.pose.joints import MIRRORED
from poseclock_train.data.examples import LabelSet
from poseclock_train.scenes import Actor, Scene, Step
from poseclock_train.simulation.skills import find_shape
from poseclock_train.simulation.synthetic import synthesize_examples
from support import (
    PLANCHE,
    PLANCHE_HOLD,
    ROOT,
    SKILLS,
    assert_holds,
    build_skill_scene,
    find_holds_in_poses,
    get_true_pose,
)

EXAMPLES = synthesize_examples(SKILLS, LabelSet(load_bundle().labels), 200, np.random.default_rng(1))


@given(st.integers(0, 199), st.floats(10, 3000), st.floats(-4000, 8000), st.floats(-4000, 8000), st.booleans())
def test_position_scale_and_mirroring_change_nothing(engine, row, scale, x, y, mirror):
    poses, ages_s = EXAMPLES.poses[row], EXAMPLES.ages_s[row]
    changed = (poses[:, MIRRORED] * (-1, 1, 1, 1) if mirror else poses) * (scale, scale, scale, 1) + (x, y, 0, 0)
    assert engine.classifier(changed.astype(np.float32), ages_s) == pytest.approx(
        engine.classifier(poses, ages_s), abs=0.05
    )


def test_a_degenerate_pose_gives_probabilities(engine):
    probabilities = engine.classifier(np.zeros((6, 33, 4), np.float32), np.zeros(6, np.float32))
    assert probabilities.sum() == pytest.approx(1)


@pytest.mark.parametrize("fps", [5, 8, 30, 60])
def test_poses_give_events_and_a_running_clock_without_a_pose_model(fps):
    engine = Engine()
    stream, events, clock = Stream(engine), [], {}
    for step in range(round(PLANCHE.duration_s * fps)):
        events += stream.push(get_true_pose(PLANCHE, step / fps))
        clock[step / fps] = [hold.duration for hold in stream.holds]
    running = set()
    for event in events + stream.close():  # a start that moves is withdrawn and announced again
        key = event.segment.track, event.segment.label, event.segment.start
        assert (key in running) == (event.kind != "start")
        running ^= {key}
    assert not running
    assert_holds(get_finished_segments(events), [PLANCHE_HOLD], 0.2 + 1 / fps)
    assert (clock[0], clock[3][0] - clock[2][0], clock[4]) == ([], pytest.approx(1), [])
    assert engine.backend is None


@pytest.mark.parametrize(("hold_s", "kept"), [(1.6, 0), (2.3, 1)])
def test_the_minimum_hold_applies_to_the_final_time(hold_s, kept):
    scene = build_skill_scene("planche", hold_s=hold_s)
    assert len(find_holds_in_poses(Engine(Settings(min_hold=2)), scene)) == kept


def test_a_slow_entry_does_not_start_the_clock_early(engine):
    lowering = [Step(find_shape(SKILLS, "inverted_hang"), 1), Step(find_shape(SKILLS, "front_lever"), 3, move_s=2.5)]
    scene = Scene([Actor(lowering, on_rings=True)])
    unsettled = find_holds_in_poses(Engine(Settings(ROOT / "tests/released/bundle-1.poseclock")), scene)
    assert_holds(holds := find_holds_in_poses(engine, scene), scene.actors[0].holds, 0.5)
    assert holds[0].start > unsettled[0].start + 0.15


def test_wrong_poses_early_in_a_hold_do_not_cut_off_its_start(engine):
    held, crouched, stream = get_true_pose(PLANCHE, 2).landmarks, get_true_pose(PLANCHE, 0).landmarks, Stream(engine)
    events = [
        event for step in range(100) for event in stream.push(Pose(step / 20, crouched if 20 <= step < 23 else held))
    ]
    assert_holds(get_finished_segments(events + stream.close()), [Segment("planche", 0, 5)], 0.001)


def test_memory_is_flat_within_a_long_hold(engine):
    held, stream = get_true_pose(PLANCHE, 2).landmarks, Stream(engine)
    tracemalloc.start()
    for step in range(6000):
        stream.push(Pose(step / 30, held))
        if step == 1500:  # past the limit on the poses that are kept, each of which is a copy
            early_peak = tracemalloc.get_traced_memory()[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - early_peak < 50_000
    assert_holds(get_finished_segments(stream.close()), [Segment("planche", 0, 200)], 0.001)


def test_memory_is_flat_over_many_holds(engine):
    poses, stream, ended = [get_true_pose(PLANCHE, step / 10).landmarks for step in range(42)], Stream(engine), 0
    tracemalloc.start()
    for step in range(42 * 150):
        if step == 420:
            early = tracemalloc.get_traced_memory()[0]
        ended += sum(event.kind == "end" for event in stream.push(Pose(step / 10, poses[step % 42])))
    grown = tracemalloc.get_traced_memory()[0] - early
    tracemalloc.stop()
    assert ended == 150
    assert grown < 50_000


def test_bad_input_is_refused_and_the_hold_is_kept(engine):
    stream, held = Stream(engine), get_true_pose(PLANCHE, 2).landmarks
    for step in range(10):
        stream.push(Pose(step / 10, held))
    for cause, make in {
        "must increase": lambda: Pose(0.5, held),
        "33 rows": lambda: Pose(1, held[:17]),
        "finite": lambda: Pose(1, held * np.nan),
        "uint8": lambda: Frame.from_rgb(1, np.zeros((4, 4, 3))),
        "of object": lambda: Frame.from_rgb(1, None),
        "a Frame or a Pose": lambda: held,
        "four fractions": lambda: Settings(zone="0,0,1,1"),
        "0 seconds or more": lambda: Settings(min_hold=-1),
        "fractions": lambda: Settings(zone=(0, 0, 640, 480)),
    }.items():
        with pytest.raises(PoseclockError, match=cause):
            stream.push(make())
    assert [(event.kind, event.segment.duration) for event in stream.close()] == [("end", pytest.approx(1))]


@pytest.mark.parametrize(("back_at_s", "end_s"), [(3.9, 2.0), (2.5, 4.2)])
def test_time_unseen_counts_only_if_the_skill_is_still_held_after_it(engine, back_at_s, end_s):
    pipeline, events = PosePipeline(engine, 0), []
    for time_s in np.arange(42) / 10:
        shown_s = min(time_s, 2.5) if time_s < 2 else back_at_s
        pose = None if 2 <= time_s < 3.3 else Pose(time_s, get_true_pose(PLANCHE, shown_s).landmarks)
        events += pipeline.push_pose(time_s, pose)
    (hold,) = get_finished_segments(events + pipeline.segmenter.close(4.2))
    assert hold.end == pytest.approx(end_s)
