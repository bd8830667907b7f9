"""The best labelling of a whole sequence: the probabilistic segmenter of Finocchiaro et al., with costs per second.

A path scores the integral over time of its labels' log-probabilities, less a cost for each change of label.
"""

import math
from collections.abc import Sequence

import numpy as np

from poseclock.config import Costs
from poseclock.types import Floats, Ints

_MIN_PROBABILITY = 1e-12


def compute_evidence(probabilities: Sequence[float], costs: Costs) -> list[float]:
    """Return each label's score per second. For a dozen numbers, plain Python is several times faster than NumPy."""
    none, *skills = [
        probability if probability > _MIN_PROBABILITY else _MIN_PROBABILITY for probability in probabilities
    ]
    weight, floor = costs.which_weight, -costs.skill_cap
    none_score, any_score = math.log(none), (1 - weight) * math.log(sum(skills))
    best = max(none_score, any_score + weight * math.log(max(skills)))
    skill_scores = [any_score - best + weight * log for log in map(math.log, skills)]
    return [max(none_score - best, -costs.none_cap), *[score if score > floor else floor for score in skill_scores]]


def decode_viterbi(times_s: Floats, probabilities: Floats, costs: Costs) -> Ints:
    """Return the best label for each of n observations, from (n,) times and (n, labels) probabilities."""
    path = np.zeros(len(times_s), int)
    if not len(path):
        return path
    steps_s = np.pad(np.diff(times_s), 1, constant_values=costs.edge_step_s)
    gains = (
        np.array([compute_evidence(row, costs) for row in probabilities.tolist()])
        * (steps_s[:-1] + steps_s[1:])[:, None]
        / 2
    )
    back_pointers = np.zeros(gains.shape, int)
    scores = np.zeros(gains.shape[1])
    changes = np.full((len(scores), len(scores)), costs.swap_cost)
    changes[0] = changes[:, 0] = costs.switch_cost
    np.fill_diagonal(changes, 0)
    for step, gain in enumerate(gains):
        arrivals = scores[:, None] - changes
        back_pointers[step] = arrivals.argmax(axis=0)
        scores = arrivals.max(axis=0) + gain
    path[-1] = scores.argmax()
    for step in range(len(path) - 1, 0, -1):
        path[step - 1] = back_pointers[step, path[step]]
    return path
