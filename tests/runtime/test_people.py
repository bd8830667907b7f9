"""The whole pipeline on rendered people, against the renderer's truth."""

import sys
from dataclasses import replace
from itertools import islice

import cv2
import numpy as np
import pytest

from poseclock import Engine, Segment, Settings, Zone, analyze, analyze_file
from poseclock.metrics.framing import CROPPED_LEGS_WARNING
from poseclock_train.scenes import Actor, Scene
from support import (
    PLANCHE,
    PLANCHE_HOLD,
    SKILLS,
    assert_holds,
    build_bystander,
    build_skill_scene,
    build_steps,
    find_holds_in_frames,
    move_actor,
    render_frames,
    write_video,
)

WIDE = {"size_wh": (960, 540), "view_m": 3.2}


@pytest.mark.parametrize("label", list(SKILLS)[1:])
def test_each_skill_is_found_and_timed(tmp_path, label):
    scene = build_skill_scene(label)
    assert_holds(analyze(write_video(tmp_path / "clip.mp4", render_frames(scene))), scene.actors[0].holds, 0.2)


@pytest.mark.parametrize(
    "name", ["stand", "arms_out", "plank", "planche_lean", "inverted_row", "bench_press", "side_plank", "hang"]
)
def test_ordinary_exercises_are_no_hold(engine, name):
    facing_deg = 15 if name in ("arms_out", "side_plank") else 70
    assert (
        find_holds_in_frames(engine, render_frames(Scene([Actor(build_steps((name, 1.5)), facing_deg=facing_deg)]), 10))
        == []
    )


@pytest.mark.parametrize("label", ["handstand", "front_lever", "human_flag"])
def test_a_hold_in_the_first_frame_is_found_at_once(engine, label):
    image = build_skill_scene(label).render(2)
    assert_holds(
        find_holds_in_frames(engine, ((step / 10, image) for step in range(15))), [Segment(label, 0, 1.5)], 0.001
    )


@pytest.mark.parametrize("label", ["planche", "handstand", "front_lever"])
def test_a_hidden_head_does_not_split_a_hold(engine, label):
    scene = build_skill_scene(label, hold_s=3)
    head = scene.to_pixels(scene.actors[0].compute_points_m(2))[[7, 8], :2].mean(axis=0).astype(int)

    def hide_head():
        for time_s, image in render_frames(scene):
            yield time_s, cv2.circle(image, head.tolist(), 45, (60, 60, 60), -1) if 2.2 <= time_s < 2.7 else image

    assert_holds(find_holds_in_frames(engine, hide_head()), scene.actors[0].holds)


def test_a_short_loss_is_bridged_and_a_long_one_is_not_timed(engine):
    scene = build_skill_scene("planche", hold_s=4)

    def find_holds(blank_from_s, blank_to_s):
        return find_holds_in_frames(
            engine, ((t, rgb * (not blank_from_s <= t < blank_to_s)) for t, rgb in render_frames(scene, 12))
        )

    assert_holds(find_holds(2.5, 3.3), scene.actors[0].holds)
    assert_holds(find_holds(2.5, 9), [replace(PLANCHE_HOLD, end=2.5)])


@pytest.mark.parametrize("label", ["planche", "handstand", "front_lever"])
def test_a_larger_bystander_does_not_take_the_athletes_place(engine, label):
    scene = build_skill_scene(label)
    scene = replace(scene, actors=[move_actor(scene, 1.1), build_bystander(x_m=-1.1, z_m=1.5)], **WIDE)
    assert_holds(find_holds_in_frames(engine, render_frames(scene)), scene.actors[0].holds, 0.3)


@pytest.mark.parametrize("label", ["planche", "handstand", "iron_cross"])
def test_a_bystander_who_walks_across_does_not_take_the_hold(engine, label):
    scene = build_skill_scene(label, hold_s=4)
    scene = replace(
        scene, actors=[scene.actors[0], build_bystander(x_m=-3.6, z_m=1.2, speed_m_s=1.2, facing_deg=70)], **WIDE
    )
    assert_holds(find_holds_in_frames(engine, render_frames(scene)), scene.actors[0].holds)


@pytest.mark.parametrize(("label", "x_m"), [("handstand", 0), ("iron_cross", -4.5), ("planche", 3)])
def test_an_athlete_a_fifth_of_the_image_height_is_found(engine, label, x_m):
    scene = build_skill_scene(label)
    scene = replace(scene, actors=[move_actor(scene, x_m)], size_wh=(1280, 720), view_m=5 * 1.75, distance_m=14)
    assert_holds(find_holds_in_frames(engine, render_frames(scene)), scene.actors[0].holds, 0.3)


def test_two_athletes_are_timed_apart_and_a_zone_picks_one(engine):
    handstand, cross = build_skill_scene("handstand", rest_s=1), build_skill_scene("iron_cross", hold_s=3)
    scene = replace(cross, actors=[move_actor(handstand, -1.4), move_actor(cross, 1.4)], **WIDE)
    frames = list(render_frames(scene, 12))
    both = find_holds_in_frames(engine, frames)
    assert_holds(both, scene.actors[0].holds + scene.actors[1].holds, 0.25)
    assert both[0].track != both[1].track
    for zone, actor in zip((Zone(0, 0, 0.5, 1), Zone(0.5, 0, 1, 1)), scene.actors, strict=True):
        assert_holds(find_holds_in_frames(Engine(Settings(zone=zone)), frames), actor.holds, 0.25)


def test_hips_that_leave_the_zone_by_a_little_keep_their_hold(planche_clip, planche_holds):
    start_x, held_x = (
        PLANCHE.to_pixels(PLANCHE.actors[0].compute_points_m(time_s))[23:25, 0].mean() / 640 for time_s in (0, 2)
    )
    edge = held_x + 0.01 * np.sign(start_x - held_x)
    assert_holds(analyze(planche_clip, zone=(0, 0, edge, 1) if start_x < edge else (edge, 0, 1, 1)), planche_holds, 0.1)


@pytest.mark.parametrize(("name", "facing_deg", "kept"), [("arms_out", 0, np.s_[:300]), ("plank", 80, np.s_[:, 230:])])
def test_legs_outside_the_image_give_no_hold_and_advice(engine, tmp_path, name, facing_deg, kept):
    scene = Scene([Actor(build_steps((name, 2)), facing_deg=facing_deg)])
    analysis = analyze_file(
        write_video(tmp_path / "close.mp4", ((t, rgb[kept]) for t, rgb in render_frames(scene))), engine
    )
    assert (analysis.segments, analysis.warnings) == ([], [CROPPED_LEGS_WARNING])


def test_no_hold_spans_a_cut_or_a_gap(engine):
    image = PLANCHE.render(2)
    elsewhere = np.where((image == PLANCHE._background).all(axis=2, keepdims=True), PLANCHE._background[::-1], image)
    cut = ((step / 10, image if step < 15 else elsewhere) for step in range(30))
    assert_holds(find_holds_in_frames(engine, cut), [Segment("planche", 0, 1.5), Segment("planche", 1.5, 3)], 0.001)
    gap = ((step / 10 + 60 * (step >= 15), image) for step in range(30))
    assert_holds(find_holds_in_frames(engine, gap), [Segment("planche", 0, 1.5), Segment("planche", 61.5, 63)], 0.001)


def test_a_cut_within_one_room_ends_a_hold_and_a_light_or_a_pan_does_not(engine):
    image = PLANCHE.render(2) // 2 + np.linspace(0, 120, 480, dtype=np.uint8)[:, None, None]
    elsewhere = image.copy()
    elsewhere[:, :130] //= 3
    elsewhere[:, -130:] //= 3

    def find_holds(after):
        return find_holds_in_frames(
            engine, ((step / 10, image if step < 15 else after(step - 14)) for step in range(30))
        )

    assert_holds(find_holds(lambda step: elsewhere), [Segment("planche", 0, 1.5), Segment("planche", 1.5, 3)], 0.001)
    assert_holds(find_holds(lambda step: image // 4 * 3), [Segment("planche", 0, 3)], 0.001)
    assert_holds(find_holds(lambda step: np.roll(image, 4 * step, axis=1)), [Segment("planche", 0, 3)], 0.001)


@pytest.mark.parametrize("skipped", range(0, 12, 3))
def test_a_short_hold_is_found_wherever_the_samples_fall(engine, skipped):
    scene = build_skill_scene("planche", hold_s=0.6, rest_s=1.2)
    assert_holds(find_holds_in_frames(engine, islice(render_frames(scene, 15), skipped, None)), scene.actors[0].holds)


class CountingBackend:
    def __init__(self, backend):
        self.backend, self.runs = backend, 0

    def __getattr__(self, name):
        self.runs += 1
        return getattr(self.backend, name)


def create_counting_engine(**settings):
    engine = Engine(Settings(**settings))
    engine.backend = CountingBackend(engine.load_backend())
    return engine


def test_a_profiler_that_keeps_stack_frames_breaks_nothing(engine):
    frames = []
    sys.setprofile(lambda frame, event, argument: frames.append(frame))
    try:
        find_holds = find_holds_in_frames(engine, ((step / 5, PLANCHE.render(2)) for step in range(5)))
    finally:
        sys.setprofile(None)
    assert [hold.label for hold in find_holds] == ["planche"]


def test_the_sampler_takes_few_poses_in_time_order_and_keeps_the_boundaries():
    frames, observations = list(render_frames(build_skill_scene("planche", hold_s=5), 30)), []
    scheduled, every_frame = create_counting_engine(), create_counting_engine(every_frame=True)
    assert_holds(
        find_holds_in_frames(scheduled, frames, observations.append), find_holds_in_frames(every_frame, frames), 0.11
    )
    assert every_frame.backend.runs >= len(frames) > 5 * scheduled.backend.runs
    assert (np.diff([observation.time_s for observation in observations]) > 0).all()
    edges = np.flatnonzero(np.diff([observation.label for observation in observations]))
    assert min(observations[edge + 1].time_s - observations[edge].time_s for edge in edges) == pytest.approx(1 / 30)


def test_an_empty_room_is_searched_once_and_then_not_again():
    engine, room = create_counting_engine(), Scene([Actor(build_steps(("stand", 1)), x_m=30)]).render(0)
    assert find_holds_in_frames(engine, ((step / 10, room) for step in range(250))) == []
    assert engine.backend.runs < 20
