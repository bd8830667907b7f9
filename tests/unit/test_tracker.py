"""Creating, keeping and removing tracks."""

from dataclasses import replace

import pytest

from poseclock import Segment
from poseclock.config import PipelineConfig, TrackerConfig
from scripted_backend import Person, run_script
from support import assert_holds

ATHLETE = Person(start_s=1, end_s=5)


def get_track_ids(observations):
    return {observation.track for observation in observations}


def test_two_people_have_their_own_holds_and_a_zone_selects_one():
    people = Person(120, 1, 3), Person(520, 2, 4)
    holds = run_script(*people)[0]
    assert_holds(holds, [Segment("planche", 1, 3), Segment("planche", 2, 4)])
    assert holds[0].track != holds[1].track
    assert_holds(run_script(*people, zone=(0.5, 0, 1, 1))[0], [Segment("planche", 2, 4)])


def test_a_short_loss_keeps_the_track_and_the_hold():
    holds, observations, _ = run_script(replace(ATHLETE, hidden_s=(2.5, 3.2)), duration_s=6)
    assert_holds(holds, [Segment("planche", 1, 5)])
    assert get_track_ids(observations) == {0}


def test_a_long_loss_ends_the_hold_where_it_was_last_seen_and_starts_a_new_track():
    holds = run_script(replace(ATHLETE, end_s=9, hidden_s=(2.5, 6)), duration_s=10)[0]
    assert_holds(holds, [Segment("planche", 1, 2.5), Segment("planche", 6, 9)])
    assert [hold.track for hold in holds] == [0, 1]


@pytest.mark.parametrize(("quality", "expected_flaws"), [(0.3, set()), (0.4, {"poor"})])
def test_a_poor_pose_starts_no_track_or_shows_no_skill(quality, expected_flaws):
    holds, observations, _ = run_script(replace(ATHLETE, quality=quality))
    assert holds == []
    assert {observation.flaw for observation in observations if observation.pose} == expected_flaws


def test_a_fifth_person_displaces_an_idle_one_and_no_hold_is_lost():
    athletes = [Person(x_px, 1, 8) for x_px in (70, 190, 310)]
    idle, newcomer = Person(430), Person(560, 5, 8, visible_s=(2, 99))
    holds, observations, _ = run_script(*athletes, idle, newcomer, duration_s=9)
    assert_holds(
        sorted(holds, key=lambda hold: hold.start), [Segment("planche", 1, 8)] * 3 + [Segment("planche", 5, 8)], 0.3
    )
    assert len(get_track_ids(observations)) >= 5


def test_a_hold_that_loses_its_track_to_the_limit_is_ended_and_not_erased():
    config = PipelineConfig(tracker=TrackerConfig(max_tracks=1))
    holds = run_script(Person(120, 1, 9), Person(520, 0, 9, visible_s=(3, 9)), duration_s=6, config=config)[0]
    assert (holds[0].track, holds[0].start) == (0, pytest.approx(1, abs=0.2))
    assert 3 <= holds[0].end < 6


def test_an_empty_room_is_swept_once_in_each_interval():
    backend = run_script(duration_s=40, fps=5)[2]
    assert backend.estimate_times_s == []
    assert {time_s == 0 or time_s > 30 for time_s in backend.detect_times_s} == {True}
    assert max(backend.detect_times_s) > 30
