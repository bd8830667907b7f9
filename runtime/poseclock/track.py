"""The state that is kept for each person. It has no logic: the stages read and update it."""

import math
from dataclasses import dataclass

from poseclock.pose.backend import PoseEstimate
from poseclock.types import Observation, Pixels, Segment


@dataclass(frozen=True)
class TrackStatus:
    """What the classifier and segmenter have concluded about a person. It is the pipeline's only feedback."""

    observation: Observation | None = None  # the latest
    sampled_s: float = -math.inf  # its time
    unseen_since_s: float | None = None
    evidence_s: float = -math.inf  # when a skill last had some probability
    is_in_skill: bool = False  # in the latest pose that was seen
    is_far: bool = False  # from any skill
    is_uncertain: bool = False
    hold: Segment | None = None  # provisional
    is_ending: bool = False  # a hold is over on the best path, and its end is not yet certain
    can_finish: bool = False  # any observation of the newest frame would make that end certain

    @property
    def is_seen(self) -> bool:
        return self.unseen_since_s is None

    @property
    def held_s(self) -> float:
        """How long the current skill has been shown."""
        return self.hold.duration if self.hold and self.is_in_skill else 0.0


@dataclass(eq=False)
class Track:
    id: int
    estimate: PoseEstimate  # the latest that was accepted
    previous_estimate: PoseEstimate
    status: TrackStatus = TrackStatus()

    # For the pose cache.
    cache_reference: tuple[float, Pixels] | None = None  # when the pose model last converged, and the thumbnail then
    valid_thumbnail: Pixels | None = None  # of the latest sample, if that gave a new and valid pose

    # For occlusion.
    hold_reference: tuple[PoseEstimate, Pixels] | None = None  # the latest estimate in the hold, and its thumbnail
    occluder_s: float = -math.inf  # when something last moved close to the hold
