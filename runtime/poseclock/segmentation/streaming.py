"""Viterbi, one observation at a time.

Each label has one surviving path, kept as its runs of equal labels. A run that begins every path is certain, so the
committed runs are those of the offline path, unless `max_lag_s` has forced a choice.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from poseclock.config import Costs
from poseclock.segmentation.viterbi import compute_evidence
from poseclock.types import Floats


@dataclass(eq=False, slots=True)
class Run:
    """A stretch of one label, which lasts until the next run starts. It is never changed."""

    label: int
    start_s: float
    mass_before: Sequence[float]  # each label's probability, integrated up to `start_s`


class StreamingViterbi:
    """`push` changes no list in place, so a shallow copy can be pushed to."""

    def __init__(self, label_count: int, costs: Costs) -> None:
        self.mass = [0.0] * label_count
        self.provisional: tuple[Run, ...] = ()  # the runs that follow the committed ones, on the best path so far
        self._costs = costs
        self._scores = [0.0] * label_count
        self._evidence = [0.0] * label_count
        self._paths: list[tuple[Run, ...]] = []  # only the part that is not yet committed
        self._time_s = 0.0

    def push(self, time_s: float, probabilities: Floats) -> list[Run]:
        """Take the next observation, and return the runs whose start has become certain."""
        costs, mass, values = self._costs, self.mass, probabilities.tolist()
        step_s = time_s - self._time_s if self._paths else costs.edge_step_s
        paths = [*self._paths] or [(Run(label, time_s, mass),) for label in range(len(mass))]
        # Each observation is scored as if it were the last, and corrected when the next one comes.
        correction_s, weight_s = (step_s - costs.edge_step_s) / 2, (step_s + costs.edge_step_s) / 2
        scores = [score + evidence * correction_s for score, evidence in zip(self._scores, self._evidence, strict=True)]
        skill = scores.index(max(scores[1:]), 1)
        to_none = scores[skill] - costs.switch_cost, paths[skill]
        from_none, from_skill = scores[0] - costs.switch_cost, scores[skill] - costs.swap_cost
        to_skill = (from_none, paths[0]) if from_none >= from_skill else (from_skill, paths[skill])
        self._evidence = compute_evidence(values, costs)
        for label, evidence in enumerate(self._evidence):
            score, path = to_skill if label else to_none
            if scores[label] < score:
                scores[label], paths[label] = score, (*path, Run(label, time_s, mass))
            scores[label] += evidence * weight_s
        self.mass = [before + probability * step_s for before, probability in zip(mass, values, strict=True)]
        self._scores, self._paths, self._time_s = scores, paths, time_s
        return self._commit(time_s - costs.max_lag_s)

    def _commit(self, deadline_s: float) -> list[Run]:
        committed: list[Run] = []
        best = self._scores.index(max(self._scores))
        while True:
            paths = self._paths
            self.provisional = paths[best]
            first, is_common = paths[best][0] if paths[best] else None, True
            is_overdue = first is not None and first.start_s < deadline_s
            for label, path in enumerate(paths):
                if (label_first := path[0] if path else None) is first:
                    continue
                if is_overdue or (label_first is not None and label_first.start_s < deadline_s):
                    self._scores[label] = -math.inf  # it branches off the best path again at the next step
                    paths[label] = paths[best]
                else:
                    is_common = False
            if first is None or not is_common:
                return committed
            committed.append(first)
            self._paths = [path[1:] for path in paths]
