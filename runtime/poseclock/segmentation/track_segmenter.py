"""One person's segmenter: streaming Viterbi, then boundary refinement and the minimum hold."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from poseclock.classification.track_classifier import TrackClassifier
from poseclock.config import SegmenterConfig
from poseclock.metrics.form import measure_form
from poseclock.segmentation.boundaries import refine_end_s, refine_start_s
from poseclock.segmentation.events import SegmentEventEmitter, is_long_enough
from poseclock.track import TrackStatus
from poseclock.types import Event, Floats, Observation


class TrackSegmenter:
    def __init__(
        self,
        classifier: TrackClassifier,
        config: SegmenterConfig,
        min_hold_s: float,
        on_observation: Callable[[Observation], None],
        is_live: bool,
    ) -> None:
        self._bundle = bundle = classifier.model.bundle
        self._classifier, self._config, self._on_observation = classifier, config, on_observation
        is_eager = is_live and bundle.task.has_clock
        costs = replace(bundle.costs, edge_step_s=config.live_edge_step_s) if is_eager else bundle.costs
        self.emitter = SegmentEventEmitter(bundle.label_ids, costs, classifier.track_id)
        self.min_hold_s = min_hold_s
        self.observation: Observation | None = None  # the latest
        self._seen: list[Observation] = []  # those with a pose, from before any unfinished hold
        self._unseen_since_s: float | None = None
        self._first_s = self._no_skill_since_s = math.inf
        self._evidence_s = self._last_end_s = -math.inf
        skill_odds = (len(bundle.labels) - 1) ** (1 - bundle.costs.which_weight)  # as the segmenter weighs even odds
        odds = 1 + (config.unseen_none_odds * skill_odds - 1) * classifier.none_probabilities
        self._unseen_probabilities: Floats = odds / odds.sum()

    def push(self, observation: Observation) -> list[Event]:
        time_s, self.observation = observation.time_s, observation
        self._on_observation(observation)
        self._first_s = min(self._first_s, time_s)
        self._no_skill_since_s = math.inf if observation.label else min(self._no_skill_since_s, time_s)
        if observation.pose is None:
            self._unseen_since_s = time_s if self._unseen_since_s is None else self._unseen_since_s
            return self._decode(time_s, self._get_unseen_probabilities(time_s))
        self._unseen_since_s = None
        if 1 - observation.probabilities[0] > self._config.min_evidence_probability:
            self._evidence_s = time_s
        self._keep_observation(observation)
        return self._decode(time_s, observation.probabilities)

    def get_status(self, next_time_s: float | None = None) -> TrackStatus:
        """Return the feedback for the sampler and tracker. `can_finish` is about an observation at `next_time_s`."""
        if (observation := self.observation) is None:
            return TrackStatus()
        return TrackStatus(
            observation=observation,
            sampled_s=observation.time_s,
            unseen_since_s=self._unseen_since_s,
            evidence_s=self._evidence_s,
            is_in_skill=bool(self._seen and self._seen[-1].label),
            is_far=observation.is_far and observation.flaw != "poor",
            is_uncertain=bool(observation.probabilities.max() < self._config.min_certain_probability),
            hold=self.emitter.current,
            is_ending=self.emitter.is_ending,
            can_finish=next_time_s is not None and self.emitter.can_finish(next_time_s),
        )

    def get_clock_time_s(self, now_s: float) -> float:
        """Return `now_s`, or for an unseen person the time at which they last showed a skill."""
        return now_s if self._unseen_since_s is None or not self._bundle.task.has_clock else self._no_skill_since_s

    def close(self, now_s: float, max_end_s: float = math.inf) -> list[Event]:
        """End the track. Nothing after `max_end_s` counts as held."""
        self._on_observation(self._classifier.classify(now_s, None))
        events, bundle = [], self._bundle
        if self.observation and max_end_s >= now_s:  # flush a delayed classifier
            for step in range(1, int(bundle.delay_s / bundle.min_gap_s) + 1):
                time_s = self.observation.time_s + step * bundle.min_gap_s
                events += self._decode(time_s, self._get_unseen_probabilities(time_s))
        return events + self._finalize_events(self.emitter.close(min(max_end_s, self.get_clock_time_s(now_s))))

    def _decode(self, time_s: float, probabilities: Floats) -> list[Event]:
        target_s = time_s - self._bundle.delay_s
        return self._finalize_events(self.emitter.push(target_s, probabilities)) if target_s >= self._first_s else []

    def _get_unseen_probabilities(self, time_s: float) -> Floats:
        if (extrapolated := self._classifier.extrapolate(time_s)) is not None:
            return extrapolated
        is_bridged = self.emitter.current and self._bundle.task.has_clock
        return self._unseen_probabilities if is_bridged else self._classifier.none_probabilities

    def _keep_observation(self, observation: Observation) -> None:
        seen, limit = self._seen, self._config.max_kept_observations
        seen.append(observation)
        open_s = min(self.emitter.open_since_s, observation.time_s - self._bundle.costs.max_lag_s)
        del seen[: bisect_left(seen, open_s - self._config.context_s, key=lambda kept: kept.time_s)]
        if len(seen) > limit:
            del seen[limit // 5 : -limit // 5 : 2]

    def _finalize_events(self, events: list[Event]) -> list[Event]:
        return [final for event in events for final in (self._finalize_end(event) if event.kind == "end" else [event])]

    def _finalize_end(self, event: Event) -> list[Event]:
        """Refine a finished hold's boundaries and measure its form. A start that moves is withdrawn and sent again."""
        provisional, model = event.segment, self._classifier.model
        start_s = refine_start_s(provisional, self._seen, model, self._last_end_s, self._config)
        end_s = refine_end_s(provisional, self._seen, self._bundle.costs, self._config)
        hold = replace(provisional, start=start_s, end=end_s)
        if not is_long_enough(hold, self._bundle.task.get_min_duration_s(self.min_hold_s)):
            return [Event("withdraw", provisional)]
        self._last_end_s = hold.end
        restart = [Event("withdraw", provisional), Event("start", hold)] if start_s != provisional.start else []
        return [*restart, Event("end", measure_form(hold, self._seen, model))]
