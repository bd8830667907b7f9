"""The classifier with one person's pose history."""

from dataclasses import replace

import numpy as np

from poseclock.classification.classifier import Classifier, PoseHistory
from poseclock.types import Floats, Observation, Pose, RejectionReason


class TrackClassifier:
    def __init__(self, model: Classifier, track_id: int, min_skill_probability: float) -> None:
        self.model, self.track_id = model, track_id
        self.none_probabilities: Floats = np.eye(1, len(model.bundle.labels), dtype=np.float32)[0]
        self._min_skill_probability = min_skill_probability
        self._history = PoseHistory(model.bundle.pose_count, model.bundle.min_gap_s)
        self._last_pose: Pose | None = None

    def classify(self, time_s: float, pose: Pose | None, reason: RejectionReason | None = None) -> Observation:
        """Return what `pose` would mean if it came next. The history is not changed."""
        if pose is None or reason:
            return Observation(self.track_id, time_s, pose, self.none_probabilities, reason)
        return Observation(self.track_id, time_s, pose, self.model(*self._history.build_window(pose)))

    def add_rest_probability(self, observation: Observation) -> Observation:
        """Return `observation` with how close its pose is to a skill, if the task samples by that."""
        if observation.pose is None or self.model.bundle.task.sampling == "uniform":
            return observation
        probability = self._compute_rest_probability(observation.pose)
        return replace(observation, rest_probability=probability, is_far=probability < self._min_skill_probability)

    def is_far(self, pose: Pose) -> bool:
        """Return whether `pose` is a whole movement away from any skill."""
        return self._compute_rest_probability(pose) < self._min_skill_probability

    def update_history(self, observation: Observation) -> None:
        if observation.pose:
            self._history.add(observation.pose)
            self._last_pose = observation.pose

    def extrapolate(self, time_s: float) -> Floats | None:
        """Return a delayed classifier's output for the last poses, as if the body had stopped. None once it is done."""
        if self._last_pose is None or time_s - self._last_pose.time_s > self.model.bundle.delay_s:
            return None
        self._history.add(stopped := Pose(time_s, self._last_pose.landmarks))
        return self.model(*self._history.build_window(stopped))

    def _compute_rest_probability(self, pose: Pose) -> float:
        return 1 - float(self.model(*self.model.build_rest_window(pose.landmarks))[0])
