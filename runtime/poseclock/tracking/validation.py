"""Which pose estimates can show a skill."""

from poseclock.config import TrackerConfig
from poseclock.pose import joints
from poseclock.pose.backend import PoseEstimate
from poseclock.sources.frame import Frame
from poseclock.track import Track
from poseclock.types import Pose, RejectionReason


class PoseValidator:
    """Without `rejects_flawed_poses`, poor poses and poses with hidden legs pass."""

    def __init__(self, config: TrackerConfig, rejects_flawed_poses: bool) -> None:
        self._config = config
        self._rejects_flawed_poses = rejects_flawed_poses

    def validate_pose(
        self, track: Track, frame: Frame, estimate: PoseEstimate | None
    ) -> tuple[Pose | None, RejectionReason | None]:
        """Return the pose, or None if the person counts as unseen, and any reason why it shows no skill."""
        # With no pose just before, the ROI is a guess, and the model hallucinates a body that fits it.
        is_guess = track.status.observation is None or track.status.observation.pose is None
        min_quality = track.estimate.quality - self._config.max_guess_quality_drop if is_guess else 0
        if estimate is None or estimate.quality < min_quality:
            return None, None
        if not self._rejects_flawed_poses:
            return estimate.pose, None
        if self._are_legs_outside(estimate.pose, frame.size_wh):
            return estimate.pose, "legs outside"
        return estimate.pose, "poor" if estimate.quality < self._config.min_pose_quality else None

    def _are_legs_outside(self, pose: Pose, size_wh: tuple[int, int]) -> bool:
        """BlazePose hallucinates legs that it cannot see, and the legs tell most skills from exercises."""
        legs = pose.xy_px[[*joints.KNEES, *joints.ANKLES]]
        shins = (legs[2:] + self._config.ankle_margin * (legs[:2] - legs[2:])).tolist()
        return not any(0 <= x <= size_wh[0] and 0 <= y <= size_wh[1] for x, y in shins)
