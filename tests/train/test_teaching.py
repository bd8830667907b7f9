"""Both methods of docs/new-skill.md, and the inputs that `train` rejects."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from poseclock import Segment, analyze
from poseclock.formats.bundle import load_bundle
from poseclock_train.data.annotated_clips import AnnotatedClip, split_clips
from poseclock_train.data.pose_files import Recording
from poseclock_train.paper.generated import write_table
from poseclock_train.scenes import Actor, Scene
from poseclock_train.simulation.mannequin import Outfit
from support import (
    PLANCHE,
    PLANCHE_HOLD,
    ROOT,
    assert_holds,
    build_bystander,
    build_steps,
    get_openpose_points,
    get_true_pose,
    render_frames,
    run,
    write_openpose,
    write_video,
)

DRAGON_FLAG = ROOT / "docs/examples/dragon_flag.toml"
QUICK_OPTIONS = ("--examples", 60_000, "--poses", "poses", "-o", "mine.poseclock")


def run_successfully(*arguments, cwd):
    result = run(*arguments, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result


def test_a_skill_is_learnt_from_a_description(planche_clip, tmp_path):
    assert DRAGON_FLAG.read_text() in (ROOT / "docs/new-skill.md").read_text()
    run_successfully("preview", DRAGON_FLAG, cwd=tmp_path)
    assert Image.open(tmp_path / "dragon_flag-preview.png").size == (1500, 600)
    run_successfully("preview", DRAGON_FLAG, "-o", "try.mp4", cwd=tmp_path)
    assert analyze(tmp_path / "try.mp4") == []

    run_successfully("train", DRAGON_FLAG, *QUICK_OPTIONS, cwd=tmp_path)
    holds = analyze(tmp_path / "try.mp4", model=tmp_path / "mine.poseclock")
    assert_holds(holds, [Segment("dragon_flag", 1.1, 3.1)], 0.4)
    assert_holds(analyze(planche_clip, model=tmp_path / "mine.poseclock"), [PLANCHE_HOLD], 0.4)


def build_plank_scene(facing_deg, shirt, *others):
    """Return a plank from 1.5 s to 3.5 s. The built-in descriptions label it `none`."""
    moves = build_steps(("crouch", 1), ("forearm_plank", 2), ("crouch", 1))
    return Scene(
        [Actor(moves, facing_deg=facing_deg, x_m=0.5 * np.sign(facing_deg), outfit=Outfit(shirt=shirt)), *others]
    )


def test_a_skill_is_learnt_from_a_few_clips_mixed_with_other_input_types(tmp_path):
    clips, photos = tmp_path / "clips", tmp_path / "photos"
    for directory in (clips, photos / "Planche", photos / "none"):
        directory.mkdir(parents=True)
    scenes = [
        build_plank_scene(80, (200, 60, 50)),
        build_plank_scene(-65, (40, 90, 200)),
        build_plank_scene(95, (230, 220, 60), build_bystander(x_m=1.3)),
    ]
    for number, scene in enumerate(scenes):
        write_video(clips / f"{number}.mp4", render_frames(scene, 12), last_s=1 / 12)
    write_openpose(clips / "json", ([get_openpose_points(PLANCHE, step / 10)] for step in range(42)))
    rows = [f"{number}.mp4;Plank;1,5;0:03.5;{athlete}" for number, athlete in enumerate("ABb")]
    (clips / "labels.csv").write_text("\n".join(["video;label;start;end;athlete", *rows, "json;PL;1,1;3,1;B"]))
    Image.fromarray(PLANCHE.render(2)).save(photos / "Planche/a.jpg")
    Image.fromarray(PLANCHE.render(0)).save(photos / "none/b.png")
    write_table(tmp_path / "table.csv", 300)

    result = run_successfully(
        "train",
        "clips",
        "photos",
        "table.csv",
        "--skill",
        "Plank",
        "--openpose-fps",
        10,
        *QUICK_OPTIONS,
        "--held-out",
        0.5,
        "--seed",
        3,
        cwd=tmp_path,
    )
    provenance = load_bundle(tmp_path / "mine.poseclock").manifest["provenance"]
    trained_on, held_out = ({file["name"] for file in provenance[side]} for side in ("trained_on", "held_out"))
    assert trained_on | held_out == {"0.mp4", "1.mp4", "2.mp4", "json", "Planche/a.jpg", "none/b.png", "bl1", "fl1"}
    assert ({"1.mp4", "2.mp4", "json"} <= trained_on, "0.mp4" in held_out) == (True, True)
    assert (provenance["seed"], provenance["examples"], "plank" in result.stdout) == (3, 60_000, True)

    unseen = write_video(
        tmp_path / "unseen.mp4", render_frames(build_plank_scene(-105, (60, 160, 90), build_bystander(x_m=-1.4)))
    )
    assert_holds(analyze(unseen, model=tmp_path / "mine.poseclock"), [Segment("plank", 1.5, 3.5)], 0.4)
    scored = run_successfully("evaluate", "photos", "--model", "mine.poseclock", cwd=tmp_path)
    assert ("was trained on" in scored.stderr) == bool(trained_on & {"Planche/a.jpg", "none/b.png"})


def test_training_without_built_in_skills_uses_only_the_footage_labels(planche_clip, tmp_path):
    shutil.copy(planche_clip, tmp_path / "a.mp4")
    (tmp_path / "labels.csv").write_text("video,label,start,end\na.mp4,PL,1.1,3.1\n")
    run_successfully(
        "train", ".", "--no-built-in", "--examples", 10_000, "--poses", "poses", "-o", "a.poseclock", cwd=tmp_path
    )
    assert load_bundle(tmp_path / "a.poseclock").label_ids == ["none", "planche"]
    holds = analyze(planche_clip, model=tmp_path / "a.poseclock")
    assert_holds(holds, [PLANCHE_HOLD], 0.4)
    assert holds[0].variant is None


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("a.mp4,planch,1,2", [], "row 2: unknown label 'planch'; did you mean planche? To teach a new skill"),
        ("a.mp4,planche,1,2\n\na.mp4,none,1.5,3", [], "row 4: overlaps row 2"),
        ("b.mp4,planche,1,2", [], "row 2: there is no file"),
        ("a.mp4,planche,1,1:02", [], "row 2: 62 s is past the end"),
        ("bad.mp4,planche,1,2", [], "row 2: bad.mp4: not a video"),
        ("a.mp4,planche,1,2", ["--skill", "Crow"], "no video or photo has this label"),
        ("a.mp4,planche,1,2", ["bad.toml"], "bad.toml: pose.elbw: unknown key; did you mean 'elbow'?"),
        ("a.mp4,planche,1,2", ["a.mp4"], "a.mp4: has no label"),
        ("a.mp4,none,,", ["--no-built-in"], "there is no skill to learn"),
    ],
)
def test_invalid_input_is_reported_before_training(planche_clip, tmp_path, rows, options, message):
    shutil.copy(planche_clip, tmp_path / "a.mp4")
    (tmp_path / "bad.mp4").write_text("not a video")
    (tmp_path / "bad.toml").write_text("[pose]\nelbw = 90")
    (tmp_path / "labels.csv").write_text(f"video,label,start,end\n{rows}\n")
    result = run("train", "labels.csv", *options, *QUICK_OPTIONS, cwd=tmp_path)
    assert message in result.stderr.splitlines()[-1]
    assert ("Posing" in result.stderr, result.returncode, (tmp_path / "mine.poseclock").exists()) == (False, 1, False)


def build_recording(*people):
    """Return a recording of 1 s in which all `people` are present and still."""
    times_s, tracks = np.repeat(np.arange(10) / 10, len(people)), np.tile(np.arange(len(people)), 10)
    return Recording("", 1, (640, 480), (), times_s, tracks, times_s, np.array(people)[tracks], tracks >= 0)


PLANCHE_LANDMARKS = get_true_pose(PLANCHE, 2).landmarks


@given(
    st.lists(
        st.tuples(st.sampled_from("0123456789"), st.sampled_from(["", *"ABCD"]), st.sampled_from("xyz")), max_size=14
    ),
    st.integers(0, 99),
)
def test_no_athlete_or_copy_is_on_both_sides_of_a_split(files, seed):
    clips = [
        AnnotatedClip("", sha256, frozenset(athlete), build_recording(PLANCHE_LANDMARKS), [Segment(label, 0, 1)])
        for sha256, athlete, label in files
    ]
    trained_on, held_out = split_clips(clips, 0.3, np.random.default_rng(seed))
    assert len(trained_on) + len(held_out) == len(clips)
    assert not {group for clip in trained_on for group in clip.group_keys} & {
        group for clip in held_out for group in clip.group_keys
    }
    assert {clip.segments[0].label for clip in trained_on} == {label for *_, label in files}


def test_a_label_is_assigned_to_the_athlete_and_not_to_a_larger_bystander():
    standing = get_true_pose(replace(PLANCHE, actors=[build_bystander()]), 0).landmarks * 2
    clip = AnnotatedClip(
        "", "", frozenset(), build_recording(standing, PLANCHE_LANDMARKS), [Segment("planche", 0.5, 1)]
    )
    rows = {subset.label: subset.rows.tolist() for subset in clip.subsets}
    assert rows == {"planche": [11, 13, 15, 17, 19], "none": list(range(10))}
