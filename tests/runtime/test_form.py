"""Variants, angles and steadiness, against the body model and the renderer."""

import math
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from poseclock import Pose, Stream, analyze_file
from poseclock.analysis import get_finished_segments
from poseclock.metrics.form import measure_angles_deg
from poseclock_train import scenes
from poseclock_train.scenes import Actor, Scene, Step
from poseclock_train.simulation.body import ANGLES
from poseclock_train.simulation.skills import find_shape
from support import ENTRIES, PLANCHE, SKILLS, find_holds_in_frames, find_holds_in_poses, get_true_pose, render_frames


def build_exact_shape(name, **degrees):
    """Return a shape whose only pose is the typical one, with the angles `degrees` on both sides."""
    shape = find_shape(SKILLS, name)
    angles = shape.compute_mean_angles()
    for key, value in degrees.items():
        angles[[index for index, angle_name in enumerate(ANGLES) if angle_name.rpartition(".")[2] == key]] = value
    return shape.with_fixed_angles(angles)


def compute_true_angles_deg(actor):
    """Return the body, elbow and hip angles, computed from the 3D world coordinates."""
    points = actor.compute_points_m(0).astype(float)
    shoulders, hips, knees, ankles = (points[[index, index + 1]].mean(axis=0) for index in (11, 23, 25, 27))

    def compute_bend_deg(first, joint, last):
        before, after = joint - first, last - joint
        return math.degrees(math.atan2(np.linalg.norm(np.cross(before, after)), before @ after))

    line = ankles - shoulders
    return (
        math.degrees(math.asin(line[1] / np.linalg.norm(line))),
        compute_bend_deg(*points[[11, 13, 15]]),
        compute_bend_deg(shoulders, hips, knees),
    )


def build_centred_scene(actor, **camera):
    points = actor.compute_points_m(0)
    return Scene([replace(actor, x_m=-float(points[[23, 24], 0].mean()))], centre_m=float(points[23, 1]), **camera)


POSES = {
    "planche": build_exact_shape("planche", pitch=96, elbow=15, hip=20, arm_turn=0),
    "low planche": build_exact_shape("planche", pitch=83, elbow=4, hip=3, arm_turn=0),
    "front lever": build_exact_shape("front_lever", pitch=-84, elbow=25, hip=15, arm_turn=0),
    "back lever": build_exact_shape("back_lever", pitch=97, elbow=5, hip=10, arm_turn=0),
    "handstand": build_exact_shape("handstand", pitch=170, elbow=10, hip=12, arm_turn=0),
    "l-sit": build_exact_shape("l_sit", hip=95, elbow=6, arm_turn=0),
    "flag": build_exact_shape("human_flag", roll=100),
    "iron cross": build_exact_shape("iron_cross", elbow=15),
}


@pytest.mark.parametrize("name", POSES)
def test_an_angle_is_within_five_degrees_or_is_omitted(name):
    measured = set()
    for facing_deg in range(0, 360, 6):
        for tilt_deg in (-5, 0, 8):
            scene = build_centred_scene(Actor([Step(POSES[name], 1)], facing_deg=facing_deg), tilt_deg=tilt_deg)
            angles = measure_angles_deg(get_true_pose(scene, 0).landmarks[None])[0]
            for index, (angle, true) in enumerate(zip(angles, compute_true_angles_deg(scene.actors[0]), strict=True)):
                if not np.isnan(angle):
                    assert angle == pytest.approx(true, abs=5), (index, facing_deg, tilt_deg)
                    measured.add((index, facing_deg))
    expected = {"flag": {(0, 0)}, "iron cross": {(0, 90), (2, 90)}}.get(name, {(0, 90), (1, 90), (2, 90)})
    assert expected <= measured
    assert not {facing_deg for _, facing_deg in measured} & {48, 132}


@pytest.mark.parametrize("name", ["planche", "low planche", "front lever", "back lever", "handstand", "l-sit"])
def test_angles_from_rendered_video(engine, name):
    """BlazePose places an elbow up to 3 cm off, which is 12 degrees of bend."""
    scene = build_centred_scene(Actor([Step(POSES[name], 1)], on_rings="lever" in name, facing_deg=84), tilt_deg=0)
    (hold,) = find_holds_in_frames(engine, render_frames(scene, 8))
    body, elbow, hip = compute_true_angles_deg(scene.actors[0])
    assert (hold.body_angle_deg, hold.hip_bend_deg) == pytest.approx((body, hip), abs=5)
    assert hold.elbow_bend_deg == pytest.approx(elbow, abs=12)


def test_a_slanted_view_gives_no_angle(engine):
    (hold,) = find_holds_in_frames(
        engine, render_frames(build_centred_scene(Actor([Step(POSES["planche"], 1)], facing_deg=45)), 8)
    )
    assert (hold.body_angle_deg, hold.elbow_bend_deg, hold.hip_bend_deg, hold.variant) == (None, None, None, "full")


@pytest.mark.parametrize("label", ["planche", "front_lever", "back_lever", "human_flag"])
@pytest.mark.parametrize("variant", ["full", "straddle", "half_lay", "one_leg", "tuck"])
def test_each_variant_is_named(engine, label, variant):
    """The planche goes through the pose model, and the others are the renderer's own landmarks."""
    scene = scenes.create_skill_scene(SKILLS, f"{label}.{variant}", ENTRIES[label])
    holds = (
        find_holds_in_frames(engine, render_frames(scene, 8))
        if label == "planche"
        else find_holds_in_poses(engine, scene, 8)
    )
    assert [(hold.label, hold.variant) for hold in holds] == [(label, variant)]


def test_a_photo_has_a_variant_and_no_sway(engine, tmp_path):
    Image.fromarray(scenes.create_skill_scene(SKILLS, "planche.half_lay", "crouch").render(2)).save(
        tmp_path / "photo.png"
    )
    (hold,) = analyze_file(tmp_path / "photo.png", engine).segments
    assert (hold.variant, hold.sway_percent) == ("half_lay", None)


@pytest.mark.parametrize("swing_deg", [0, 1, 3])
def test_sway_measures_body_motion_and_ignores_camera_motion(engine, swing_deg):
    held, stream, events = get_true_pose(PLANCHE, 2).landmarks, Stream(engine), []
    points = held[:, 0] + 1j * held[:, 1]
    for time_s in np.arange(120) / 30:
        turned = points * np.exp(1j * np.radians(swing_deg) * np.sin(np.pi * time_s))
        filmed = turned * (1 + time_s / 20) + 40 * time_s  # zooming and panning
        events += stream.push(Pose(time_s, np.column_stack([filmed.real, filmed.imag, held[:, 2:]])))
    spine = np.array([points[index : index + 2].mean() for index in (11, 23, 25, 27)])
    expected = 100 * np.radians(swing_deg) / math.sqrt(2) * spine.std() / abs(np.diff(spine)).sum()
    assert get_finished_segments(events + stream.close())[0].sway_percent == pytest.approx(expected, rel=0.1, abs=0.01)
