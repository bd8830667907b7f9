import re

import numpy as np
import pytest

from poseclock import PoseclockError
from poseclock.pose import joints
from poseclock_train.simulation.body import ANGLES, BodyProportions, compute_landmarks_m
from poseclock_train.simulation.skills import BUILT_IN_DIRECTORY, find_shape, load_skills
from support import SKILLS


def compute_pose(**degrees):
    return compute_landmarks_m(np.array([degrees.get(name.rpartition(".")[2], 0) for name in ANGLES], np.float32))


def measure_angle_deg(points, first, middle, last):
    a, b = (points[..., end, :] - points[..., middle, :] for end in (first, last))
    return np.degrees(np.arccos((a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)))


def test_bones_keep_their_lengths_and_joints_their_angles():
    angles = np.random.default_rng(0).uniform(5, 150, (200, len(ANGLES))).astype(np.float32)
    points, lengths_m = compute_landmarks_m(angles), BodyProportions.create_average().lengths_m
    for name, (a, b) in {"arm": (11, 13), "forearm": (14, 16), "thigh": (24, 26), "shin": (25, 27)}.items():
        assert np.linalg.norm(points[:, a] - points[:, b], axis=1) == pytest.approx(float(lengths_m[name]), abs=1e-5)
    assert 180 - measure_angle_deg(points, 11, 13, 15) == pytest.approx(angles[:, ANGLES.index("left.elbow")], abs=0.05)
    assert 180 - measure_angle_deg(points, 24, 26, 28) == pytest.approx(angles[:, ANGLES.index("right.knee")], abs=0.05)


def test_angles_have_their_documented_directions():
    up, forward, left = np.eye(3)[[1, 2, 0]]
    for degrees, (start, end), direction in [
        ({"pitch": 90}, (joints.HIPS, joints.SHOULDERS), forward),
        ({"pitch": 180}, (joints.HIPS, joints.SHOULDERS), -up),
        ({"roll": 90}, (joints.HIPS, joints.SHOULDERS), -left),
        ({"shoulder": 90}, (joints.SHOULDERS, joints.WRISTS), forward),
        ({"arm_spread": 90}, ((11,), (15,)), left),
        ({"hip": 90}, (joints.HIPS, joints.ANKLES), forward),
        ({"knee": 90}, (joints.KNEES, joints.ANKLES), -forward),
    ]:
        points = compute_pose(**degrees)
        vector = points[list(end)].mean(axis=0) - points[list(start)].mean(axis=0)
        assert vector / np.linalg.norm(vector) == pytest.approx(direction, abs=1e-4), degrees


def test_an_arm_overhead_lifts_its_shoulder():
    assert compute_pose(shoulder=180)[11, 1] > compute_pose()[11, 1] == pytest.approx(0.5)


def test_foot_height_distinguishes_a_planche_from_a_lean():
    def measure_feet_above_hands(name):
        points = compute_landmarks_m(find_shape(SKILLS, name).sample(np.random.default_rng(0), 300))
        return points[:, 29:, 1].min(axis=1) - points[:, [15, 16], 1].min(axis=1)

    assert measure_feet_above_hands("planche").min() > 0.05 > 0 > measure_feet_above_hands("planche_lean").max()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[pose]\nelbo = 10", "pose.elbo: unknown key; did you mean 'elbow'?"),
        ("[pose]\nhip = [90, 10]", "pose.hip: the lowest comes first"),
        ("[variants.tuck]\nleft.knee = 'bent'", "variants.tuck.left.knee: must be"),
        ("entries = ['plnk']\n[pose]", "entries: no pose is called 'plnk'; did you mean 'plank'?"),
        ("name = 'Crow'", "pose: a [pose] table"),
        ("[variants.left]\nleft.kne = 1", "variants.left.left.kne: unknown key; did you mean 'knee'?"),
        ("[pose]\nleft_knee = 1", "pose.left_knee: unknown key; did you mean 'left.knee'?"),
        ("[pose]\nname = 'Crow'", "pose.name: must be at the top of the file"),
        ("[pose]\nhip = 400", "pose.hip: must be between -360 and 360, got [395, 405]"),
        ("[pose]\nhip = true", "pose.hip: must be a number or [lowest, highest], got True"),
        ("weight = 0\n[pose]", "weight: must be greater than 0"),
        ("needs_feet = 1\n[pose]", "needs_feet: must be true or false"),
        ("label = 'Crow'\n[pose]", "label: must be lower-case letters, digits and underscores, got 'Crow'"),
        ("[pose", "line 1"),
    ],
)
def test_description_error_names_the_file_and_key(tmp_path, text, message):
    (tmp_path / "crow.toml").write_text(text + "\n")
    with pytest.raises(PoseclockError, match=r"crow\.toml: .*" + re.escape(message)):
        load_skills([BUILT_IN_DIRECTORY, tmp_path])


def test_user_none_description_extends_the_built_in_one(tmp_path):
    (tmp_path / "none.toml").write_text("[variants.bow]\npitch = 60")
    assert {"bow", "hang"} <= load_skills([BUILT_IN_DIRECTORY, tmp_path])["none"].shapes.keys()
