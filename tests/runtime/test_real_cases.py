"""The hard cases, on real footage. `make cases` tries every case on every clip."""

from itertools import pairwise

import pytest

from poseclock import Segment, analyze_file
from poseclock.metrics.framing import CROPPED_LEGS_WARNING
from real_cases import HARD, RealClip, is_right, load_sample_clip
from support import assert_holds, get_shared_data_path


@pytest.mark.parametrize("name", HARD)
def test_a_real_hold(engine, shared_directory, name):
    path, case = load_sample_clip().make_case(name, shared_directory / "cases")
    analysis = analyze_file(path, engine)
    assert is_right(analysis.segments, case.holds), analysis.segments
    assert (CROPPED_LEGS_WARNING in analysis.warnings) == (name == "legs outside")


def test_a_turned_hevc_copy_with_a_variable_rate_has_the_same_hold(engine):
    copy, plain = map(get_shared_data_path, ("awkward/fl_parallettes_hevc_rotated_vfr.mov", "holds/fl_parallettes.mp4"))
    assert_holds(analyze_file(copy, engine).segments, analyze_file(plain, engine).segments, 0.5)


def test_kneeling_seen_from_above_is_no_tuck_planche(engine):
    """The athlete's knees leave the ground at about 2.2 s."""
    holds = analyze_file(get_shared_data_path("awkward/planche_press_bystanders.mp4"), engine).segments
    assert "planche" in {hold.label for hold in holds}
    assert min(hold.start for hold in holds) > 2.2


def test_a_deep_lean_with_the_toes_on_the_floor_is_no_planche(engine):
    assert analyze_file(get_shared_data_path("ordinary/planche_lean_0182.mp4"), engine).segments == []


def test_a_passer_by_whose_legs_are_taken_for_the_athletes_does_not_end_the_hold(engine, tmp_path):
    real = RealClip(get_shared_data_path("holds/pl_band.mp4"), Segment("planche", 3.1, 6.7))
    clip, case = real.make_case("a bystander crosses", tmp_path)
    assert is_right(analyze_file(clip, engine).segments, case.holds)


def test_an_athlete_who_is_found_again_is_not_timed_twice(engine, tmp_path):
    """The head and feet are out of the picture, and the track slips as the hold ends."""
    real = RealClip(
        get_shared_data_path("awkward/front_lever_screen_recording.mp4"), Segment("front_lever", 0.72, 3.99)
    )
    holds = analyze_file(real.make_case("a hidden head", tmp_path)[0], engine).segments
    assert {hold.label for hold in holds} == {"front_lever"}
    assert all(one.end <= following.start for one, following in pairwise(holds))
