"""Occlusion during a hold: telling the athlete's exit from the pose of somebody who passes in front."""

import numpy as np

from poseclock.config import OcclusionConfig, TrackerConfig
from poseclock.pose.backend import PoseEstimate
from poseclock.pose.joints import BODY, MIRRORED
from poseclock.sampling.motion import MotionEstimator
from poseclock.sources.frame import Frame
from poseclock.track import Track
from poseclock.types import Observation


class OcclusionDetector:
    """Compares each sample with the track's `hold_reference`, and does nothing for a track without one."""

    def __init__(self, config: OcclusionConfig, tracker_config: TrackerConfig, motion: MotionEstimator) -> None:
        self._config, self._tracker_config, self._motion = config, tracker_config, motion

    def is_identity_switch(self, track: Track, frame: Frame, estimate: PoseEstimate, observation: Observation) -> bool:
        """Return whether a pose that would end a hold is poor, has jumped, or moves joints that have not moved."""
        if track.hold_reference is None or observation.pose is None or observation.label:
            return False
        config, status = self._config, track.status
        is_exiting = status.is_seen and not status.is_in_skill
        max_jump = self._tracker_config.max_jump + is_exiting * config.exit_speed * (frame.time_s - status.sampled_s)
        is_poor = estimate.quality < self._tracker_config.min_pose_quality
        if is_poor or estimate.roi.measure_distance(track.estimate.roi) > max_jump:
            return True
        held, thumbnail = track.hold_reference
        old_px, new_px = held.pose.xy_px, estimate.pose.xy_px
        distances_px = np.minimum(*(np.linalg.norm(old_px - xy, axis=1) for xy in (new_px, new_px[MIRRORED])))[BODY]
        vacated_px = old_px[BODY][distances_px > config.min_joint_displacement * held.roi.side_px]
        # An occluder corrupts the pose well before hiding it, so then only a clear exit is accepted.
        is_occluded = frame.time_s - track.occluder_s < config.occluder_memory_s
        if (is_occluded or self._has_occluder(track, frame, estimate)) and (
            len(vacated_px) < config.min_exit_joints
            or self._motion.count_static_points(thumbnail, frame, vacated_px)
            or not observation.is_far
        ):
            return True
        # Whatever hid an unseen athlete may still corrupt the pose, so then every joint is checked.
        checked_px = vacated_px if status.is_seen else old_px[BODY]
        min_static_count = max(config.min_static_joints, len(checked_px) / config.static_joint_divisor)
        return self._motion.count_static_points(thumbnail, frame, checked_px) >= min_static_count

    def update_track(self, track: Track, frame: Frame, observation: Observation) -> None:
        """Record occluders and the hold's reference. An unseen track returns to where it last showed the hold."""
        if self._has_occluder(track, frame, track.estimate):
            track.occluder_s = frame.time_s
        if observation.pose is None:
            track.estimate = track.hold_reference[0] if track.hold_reference else track.estimate
        elif not track.status.hold:
            track.hold_reference = None
        elif observation.label:
            track.hold_reference = track.estimate, frame.thumbnail

    def _has_occluder(self, track: Track, frame: Frame, estimate: PoseEstimate) -> bool:
        """Return whether something other than the athlete has moved nearby since the hold's reference."""
        if track.hold_reference is None:
            return False
        held, thumbnail = track.hold_reference
        x, y, reach = held.roi.x_px, held.roi.y_px, held.roi.side_px / 2
        surroundings = x - reach, y - reach, x + reach, y + reach
        return self._motion.has_occluder(thumbnail, frame, surroundings, (held.box, estimate.box))
