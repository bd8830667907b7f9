import itertools
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poseclock.config import Costs
from poseclock.segmentation.events import SegmentEventEmitter
from poseclock.segmentation.heuristic import (
    Candidate,
    apply_heuristic,
    compute_base_window,
    filter_noise,
    find_window_modes,
    merge_candidates,
)
from poseclock.segmentation.streaming import StreamingViterbi
from poseclock.segmentation.viterbi import decode_viterbi
from poseclock_train.evaluation.metrics import compute_sf1
from support import get_shared_data_path

LABELS = ["none", "planche", "maltese"]


@st.composite
def draw_problems(draw, most_steps, most_labels):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    count, labels = draw(st.integers(1, most_steps)), draw(st.integers(2, most_labels))
    caps = [rng.uniform(0.5, 4), math.inf] if draw(st.booleans()) else [math.inf, math.inf]
    costs = Costs(rng.uniform(0.01, 0.6), rng.uniform(0.01, 1.2), *caps, which_weight=rng.choice([1, 0.4]))
    lasting = np.repeat(rng.dirichlet([0.4] * labels, count), rng.integers(1, 1 + max(1, count // 5), count), axis=0)
    probabilities = 0.6 * lasting[:count] + 0.4 * rng.dirichlet([0.4] * labels, count)
    return np.cumsum(rng.uniform(0.01, 0.4, count)), probabilities, costs


def score_path(path, times_s, probabilities, costs):
    """The definition, with none of the product's code."""
    total, padded_s = 0, [times_s[0] - costs.edge_step_s, *times_s, times_s[-1] + costs.edge_step_s]
    for step, label in enumerate(path):
        none, *skills = probabilities[step]
        weighted = [none, *(sum(skills) * (skill / sum(skills)) ** costs.which_weight for skill in skills)]
        evidence = math.log(weighted[label] / max(weighted))
        evidence = max(evidence, -(costs.skill_cap if label else costs.none_cap))
        total += evidence * (padded_s[step + 2] - padded_s[step]) / 2
        if step and label != path[step - 1]:
            total -= costs.swap_cost if label and path[step - 1] else costs.switch_cost
    return total


def stream_viterbi(times_s, probabilities, costs):
    decoder = StreamingViterbi(probabilities.shape[1], costs)
    runs = [run for step in zip(times_s, probabilities, strict=True) for run in decoder.push(*step)]
    runs += decoder.provisional
    return [runs[np.searchsorted([run.start_s for run in runs], time_s, "right") - 1].label for time_s in times_s]


@given(draw_problems(6, 4), st.floats(0.3, 3))
def test_offline_is_the_best_of_all_paths(problem, skill_cap):
    times_s, probabilities, costs = problem
    problem = times_s, probabilities, replace(costs, skill_cap=skill_cap)
    every_path = itertools.product(range(probabilities.shape[1]), repeat=len(times_s))
    best = max(score_path(path, *problem) for path in every_path)
    assert score_path(decode_viterbi(*problem), *problem) == pytest.approx(best)


@given(draw_problems(120, 6), st.floats(0.3, 3))
def test_streaming_equals_offline(problem, skill_cap):
    assert stream_viterbi(*problem) == decode_viterbi(*problem).tolist()
    capped = *problem[:2], replace(problem[2], skill_cap=skill_cap)  # capped skills can tie, so compare the scores
    assert score_path(stream_viterbi(*capped), *capped) == pytest.approx(score_path(decode_viterbi(*capped), *capped))


@given(draw_problems(120, 5), st.floats(0.05, 2))
def test_nothing_stays_undecided_past_the_lag(problem, lag_s):
    times_s, probabilities, costs = problem
    decoder, committed = StreamingViterbi(probabilities.shape[1], replace(costs, max_lag_s=lag_s)), []
    for time_s, row in zip(times_s, probabilities, strict=True):
        new = decoder.push(time_s, row)
        assert all(time_s - run.start_s <= lag_s + 0.4 for run in new)
        assert all(time_s - run.start_s <= lag_s for path in decoder._paths for run in path)
        committed += new
    runs = [*committed, *decoder.provisional]
    assert runs[0].start_s == times_s[0]
    assert all(a.start_s < b.start_s and a.label != b.label for a, b in itertools.pairwise(runs))


def test_an_endless_tie_is_forced_and_keeps_no_backlog():
    decoder = StreamingViterbi(3, Costs(0.3, 0.6, max_lag_s=3))
    committed = [run for step in range(20_000) for run in decoder.push(step / 30, np.array([0.1, 0.45, 0.45]))]
    assert [(run.label, run.start_s) for run in committed] == [(1, 0)]
    assert max(map(len, decoder._paths)) <= 2


@given(st.integers(0, 2**32))
def test_the_papers_form_is_a_special_case(seed):
    probabilities, epsilon = np.random.default_rng(seed).dirichlet([0.2] * 3, 6), 0.05

    def compute_likelihood(path):
        moves = (epsilon if a != b else 1 - 3 * epsilon for a, b in itertools.pairwise(path))
        return math.prod(moves) * math.prod(probabilities[np.arange(6), path])

    best = max(itertools.product(range(3), repeat=6), key=compute_likelihood)
    assert (
        tuple(decode_viterbi(np.arange(6) / 24, probabilities, Costs.from_transition_probability(epsilon, 3, 24)))
        == best
    )


def test_the_authors_paths_and_scores():
    cases = json.loads(get_shared_data_path("paper/reference_cases.json").read_text())["cases"]
    assert len(cases) == 9
    for case in cases:
        probabilities, truth = np.array(case["probabilities"]), np.array(case["truth"])
        problem = np.arange(len(truth)) / 24, probabilities, Costs.from_transition_probability(case["epsilon"], 10, 24)
        assert decode_viterbi(*problem).tolist() == stream_viterbi(*problem) == case["viterbi"]
        for key, path in (("asf1_raw", probabilities.argmax(axis=1)), ("asf1_viterbi", decode_viterbi(*problem))):
            scores = [compute_sf1([truth], [path], label).mean() for label in case["classes_scored"]]
            assert scores == pytest.approx(case[key], abs=0.01)


def collect_events(engine, spans, fps=30, end_s=8):
    """`spans` are (start, end, label) of near-certain probabilities, over a background of `none`."""
    clock, events = SegmentEventEmitter(LABELS, engine.bundle.costs), []
    for time_s in np.arange(round(end_s * fps)) / fps:
        label = next((label for start, end, label in spans if start <= time_s < end), 0)
        events += [(time_s, event) for event in clock.push(time_s, 0.01 + 0.97 * np.eye(3)[label])]
    return events + [(end_s, event) for event in clock.close(end_s)]


@pytest.mark.parametrize("fps", [5, 10, 24, 60, 240])
def test_holds_do_not_depend_on_the_frame_rate(engine, fps):
    events = collect_events(engine, [(1, 2.6, 1), (3, 4, 1), (6, 7, 2)], fps)
    ends = [(event.segment.label, event.segment.start, event.segment.end) for _, event in events if event.kind == "end"]
    assert ends == [("planche", 1, 4), ("maltese", 6, 7)]


def test_a_hold_is_announced_early_and_ended_soon(engine):
    (started_s, start), (ended_s, end) = collect_events(engine, [(1, 4, 1)])
    assert (start.kind, start.segment.start, end.kind, end.segment.end) == ("start", 1, "end", 4)
    assert started_s < 1.2
    assert ended_s < 4.7
    assert end.segment.confidence == pytest.approx(0.98, abs=0.02)


@given(draw_problems(120, 3))
def test_every_start_is_settled_once_and_the_ends_are_the_offline_holds(problem):
    times_s, probabilities, costs = problem
    clock, end_s = SegmentEventEmitter(LABELS[: probabilities.shape[1]], costs), times_s[-1] + 0.1
    events = [event for step in zip(times_s, probabilities, strict=True) for event in clock.push(*step)]
    running, ended = set(), []
    for event in events + clock.close(end_s):
        key = event.segment.label, event.segment.start
        assert (key in running) == (event.kind != "start")
        running ^= {key}
        ended += [(*key, event.segment.end)] if event.kind == "end" else []
    assert not running
    edges_s, first, expected = [*times_s, end_s], 0, []
    for label, run in itertools.groupby(decode_viterbi(*problem)):
        after = first + len(list(run))
        expected += [(LABELS[label], edges_s[first], edges_s[after])] if label else []
        first = after
    assert ended == expected


def test_the_heuristics_window_spans_the_papers_range():
    assert (compute_base_window([1] * 1000), compute_base_window([0, 1] * 500)) == (11, 19)


def test_the_heuristics_steps_on_examples_worked_out_from_the_text():
    frames = [0] * 14 + [1] * 13  # s = 0.5 + (25 x 0.14 - 0.11) / 27, so windows have 11 frames, and start 8 apart
    assert find_window_modes(frames) == [Candidate(0, 0, 10), Candidate(0, 8, 13), Candidate(1, 16, 26)]
    tied = [0] * 6 + [1] * 7
    assert compute_base_window(tied) == 12
    assert find_window_modes(tied) == [Candidate(1, 6, 12)]
    noisy = [Candidate(label, 10 * index, 10 * index + 9) for index, label in enumerate([0, 0, 2, 2, 1, 2, 2])]
    assert merge_candidates(filter_noise(noisy)) == [Candidate(0, 0, 19), Candidate(2, 20, 69)]


def test_the_heuristic_removes_flicker_and_keeps_the_last_segment():
    truth = np.repeat([0, 3, 0, 5], [50, 80, 60, 45])
    noisy = truth.copy()
    noisy[4::9] = 7
    noisy[85:93] = 2
    assert np.count_nonzero(apply_heuristic(noisy.tolist()) != truth) <= 4
    assert [label for label, _ in itertools.groupby(apply_heuristic(noisy.tolist()))] == [0, 3, 0, 5]


@given(st.lists(st.integers(0, 3), max_size=150))
def test_the_heuristic_labels_every_frame(frames):
    cleaned = apply_heuristic(frames)
    assert len(cleaned) == len(frames)
    assert set(cleaned) <= set(frames)
