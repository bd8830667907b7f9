"""Boundary refinement: when a finished hold really started and ended.

A hold must be detected on weak evidence, since some views give no more. So in a good view, the best path enters it
during a slow entry. After a sudden stop it enters late, since the classifier's window still shows movement.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poseclock.classification.classifier import Classifier, PoseHistory
from poseclock.config import Costs, SegmenterConfig
from poseclock.types import Floats, Observation, Pose, Segment


def refine_start_s(
    hold: Segment, observations: Sequence[Observation], model: Classifier, earliest_s: float, config: SegmenterConfig
) -> float:
    """Return when the log-odds of a skill stepped up to near their median over the hold's opening."""
    tolerance_nats, end_s = model.bundle.costs.settle_nats, min(hold.end, hold.start + config.opening_s)
    context = replace(hold, start=hold.start - config.context_s, end=min(hold.end, end_s + config.context_s))
    valid = [observation for observation in context.select_observations(observations) if not observation.flaw]
    if not valid or math.isinf(tolerance_nats):
        return hold.start
    first_s = min(hold.start, max(hold.start - config.max_start_advance_s, valid[0].time_s, earliest_s))
    grid_s = np.arange(first_s, end_s + config.start_resolution_s / 2, config.start_resolution_s)
    odds = np.interp(grid_s, [observation.time_s for observation in valid], _compute_log_odds(valid, model, config))
    # The gains are clipped, or a few wrong poses would cut off everything before them.
    gains = (odds - np.median(odds) + tolerance_nats).clip(-tolerance_nats)[: len(odds) // 2]
    # Once the athlete has stopped, a step in the odds comes from the pose model converging, and not from the entry.
    stops_s = (each.time_s for each in valid if each.has_stopped and each.label and each.time_s >= hold.start)
    return min([float(grid_s[np.append(0, np.cumsum(gains)).argmin()]), *stops_s])


def refine_end_s(hold: Segment, observations: Sequence[Observation], costs: Costs, config: SegmenterConfig) -> float:
    """Return a time between the hold's last observation and the first after it, where the best path leaves."""
    seen = hold.select_observations(observations)
    if len(seen) < 2 or seen[-1].time_s != hold.end or seen[-1].label or math.isinf(costs.settle_nats):
        return hold.end
    before, after = seen[-2:]
    # Midway if both are certain, and at a tied observation on whichever side of it the best path fell.
    fraction = max(0.0, 1.5 - float(before.probabilities[0] + after.probabilities[0]))
    return min(hold.end, before.time_s + fraction * (hold.end - before.time_s) + config.frame_interval_s / 2)


def _compute_log_odds(observations: Sequence[Observation], model: Classifier, config: SegmenterConfig) -> Floats:
    """Return each observation's log-odds of a skill, averaged over its past, its future and rest."""
    future = PoseHistory(model.bundle.pose_count, model.bundle.min_gap_s)
    none = np.ones((len(observations), len(config.context_weights)))
    for row, observation in reversed(list(enumerate(observations))):
        if observation.pose:
            reversed_pose = Pose(-observation.time_s, observation.pose.landmarks)
            windows = future.build_window(reversed_pose), model.build_rest_window(reversed_pose.landmarks)
            none[row] = observation.probabilities[0], *(model(*window)[0] for window in windows)
            future.add(reversed_pose)
    floor = config.probability_floor
    odds: Floats = np.log((1 - none + floor) / (none + floor)) @ config.context_weights
    return odds
