"""Every tuned threshold of the pipeline, as frozen classes. The phone runtime's copy is generated from these.

Distances between ROIs are in ROI sides. Pose quality is from 0 to 1: correct poses mostly score 0.6 to 0.8, and
hallucinated ones 0.4 to 0.5. Unless a comment names another origin, a value was tuned on the development footage.
"""

import math
from dataclasses import dataclass

MAX_GAP_S = 2.0  # no hold is timed across a longer gap in the input
TIME_TOLERANCE_S = 1e-3  # for timestamp rounding


@dataclass(frozen=True)
class MotionConfig:
    """Motion and scene cuts, measured on grey thumbnails. Sizes are in thumbnail pixels."""

    min_level_change: int = 20  # of 255; above sensor and codec noise
    camera_motion_fraction: float = 0.4  # if more of the image changes, the camera has moved
    occluder_erosion_px: int = 5  # wider than the edges that camera shake changes
    min_occluder_fraction: float = 0.02  # of the box around the athlete
    min_patch_area_px: int = 12
    patch_dilation_px: int = 5  # changed pixels this close form one patch
    min_cut_difference: float = 20  # mean grey levels; a fast pan reaches it too, but stays correlated
    max_cut_correlation: float = 0.4
    max_sudden_cut_correlation: float = 0.83  # two scenes in one room are strongly correlated
    sudden_change_ratio: float = 4  # to the recent peak difference
    peak_half_life_s: float = 0.3
    correlation_side_px: int = 16


@dataclass(frozen=True)
class SamplerConfig:
    """Which frames get a pose. A `_factor` multiplies the bundle's sample interval."""

    buffer_bytes: int = 36 * 2**20
    min_buffered_frames: int = 5
    max_frame_step_factor: float = 0.215  # a file's decoded frames may be this far apart; two frames at 24 fps
    uncertain_factor: float = 0.5
    relaxed_factor: float = 2  # in a steady hold, far from any skill, or idle among several people
    empty_search_factor: float = 1  # between detector runs, with nobody in view
    idle_search_factor: float = 3
    holding_search_factor: float = 8
    idle_after_s: float = 1.5  # without evidence of a skill
    steady_after_s: float = 0.4  # of a hold
    established_after_s: float = 1.0  # of a hold; later uncertainty comes from the view, and more poses do not help

    # Bisection between two observations.
    tie_margin: float = 0.3  # between probabilities; within it the label flickers, and no frame is the boundary
    tie_resolution_s: float = 0.13
    holding_tie_resolution_s: float = 0.3
    min_fade: float = 0.1  # a rise in the probability of `none` that may start an exit
    min_displacement: float = 0.16  # in body radii, about 8 cm; above BlazePose's jitter
    near_skill_probability: float = 0.25  # at rest
    history_resolution_s: float = 0.22  # samples this close give the classifier an adequate history

    # The pose cache. A change is the fraction of the body's box whose pixels differ.
    max_cache_age_s: float = 2.0
    max_still_change: float = 0.01  # about a forearm moved by its own width
    max_far_change: float = 0.04  # less than it takes to reach a skill from a pose that is far from any
    max_steady_change: float = 0.3  # a tremble, or a hand-held camera

    # Live input.
    min_interval_s: float = 0.1
    live_steady_intervals: float = 2
    live_idle_intervals: float = 2
    overloaded_idle_intervals: float = 4
    max_search_delay_s: float = 3.2  # on an overloaded device; doubled while a hold is being decided
    max_uncertain_cache_age_s: float = 0.35  # a second estimate is often closer to the truth
    dropped_step_ratio: float = 1.7  # to the shortest step; one dropped frame gives 2, and jitter gives less

    # Uniform sampling.
    uniform_empty_search_s: float = 0.2
    uniform_search_s: float = 1.0


@dataclass(frozen=True)
class TrackerConfig:
    """Pose estimation, validation and recovery."""

    max_tracks: int = 4
    max_track_age_s: float = 1.5  # while unseen
    same_person_iou: float = 0.5
    same_person_distance: float = 0.15  # a detection this close to a track is that track's person
    max_jump: float = 0.25  # further than a body moves out of a hold between two frames
    zone_margin: float = 0.15  # how far a person who was found inside the zone may leave it
    photo_duplicate_distance: float = 0.1  # a detection this close to an earlier one gives the same pose

    min_new_track_quality: float = 0.35
    min_pose_quality: float = 0.46  # a poorer pose shows no skill
    redetection_quality: float = 0.55  # a drop below this runs the detector again
    good_quality: float = 0.65  # no other estimate of this person would be much better
    min_quality_gain: float = 0.1  # a difference above noise
    max_guess_quality_drop: float = 0.15  # for a pose from a guessed ROI, below the last accepted pose
    ankle_margin: float = 0.5  # of a shin; feet just outside the image are still placed well

    # ROI refinement: the model runs again while its output ROI is further than this from its input ROI.
    converged_distance: float = 0.06
    stale_distance: float = 0.1
    entry_distance: float = 0.04  # before a hold, where a mediocre pose would be cached for the hold's start
    max_far_lag: float = 0.2
    max_near_lag: float = 0.06
    max_holding_lag: float = 0.1
    redetection_scale: float = 1.3  # the side of the detection ROI around a drifted track

    # ROI prediction, on live input.
    min_roi_motion: float = 0.04  # the ROI of a still body jitters by less
    prediction_gain: float = 0.5  # the fraction of the last step that is expected again
    max_prediction_age_s: float = 0.35


@dataclass(frozen=True)
class OcclusionConfig:
    """Telling an athlete's exit from a hold from somebody else's pose."""

    max_occluded_age_s: float = 2.8  # the segmenter must decide after 3 s
    occluder_memory_s: float = 1.0  # how long somebody who came close may still be in the way
    exit_speed: float = 2.0  # in ROI sides per second
    min_joint_displacement: float = 0.1  # in ROI sides
    min_exit_joints: int = 3
    min_static_joints: int = 2  # joints that the image shows unmoved contradict a pose that moves them
    static_joint_divisor: int = 3  # and they must be one in this many of those that are checked


@dataclass(frozen=True)
class SearchConfig:
    """Where the detector looks for new people."""

    sweep_interval_s: float = 30.0  # a still image is swept again this often
    sweep_period: int = 4  # with somebody in view, one search in this many continues the sweep
    small_tile_fraction: float = 0.55  # of the short side; a person a fifth of the image tall fills a third of it
    large_tile_fraction: float = 0.75  # of the long side, at most
    max_large_tiles: int = 3  # along the long side
    max_small_tiles: int = 6
    min_tile_overhang: float = 0.05  # of a tile; a thinner strip gets no tile
    max_tile_stride: float = 0.7  # of a tile, so that such a person is whole in one of them
    motion_roi_scale: float = 1.6  # to the moving patch's size
    inverted_period: int = 3  # one motion ROI in this many is upside down
    centre_radius: float = 0.12  # of the long side


@dataclass(frozen=True)
class SegmenterConfig:
    """Track status and boundary refinement. The Viterbi costs are the bundle's."""

    min_skill_probability: float = 0.05  # at rest; a pose with less is a whole movement away from any skill
    min_evidence_probability: float = 0.1  # of any skill, for a person not to count as idle
    min_certain_probability: float = 0.8
    unseen_none_odds: float = 1.05  # weak enough to bridge a loss, and enough to keep it out of a hold that ends there
    live_edge_step_s: float = 0.25  # lets one confident pose start the clock; the next observation corrects it
    max_kept_observations: int = 1000  # of one hold; more are subsampled

    opening_s: float = 4.0  # an entry takes up to half of this; later poses may be another variant or view
    max_start_advance_s: float = 0.2
    context_s: float = 1.0  # reaches the observations on both sides of the opening
    start_resolution_s: float = 0.01
    frame_interval_s: float = 1 / 24  # between observations this close, an end is the next frame's time
    probability_floor: float = 1e-3  # keeps log-odds finite
    context_weights: tuple[float, float, float] = (0.2, 0.4, 0.4)  # with past poses, with future poses, and at rest


@dataclass(frozen=True)
class PipelineConfig:
    motion: MotionConfig = MotionConfig()
    sampler: SamplerConfig = SamplerConfig()
    tracker: TrackerConfig = TrackerConfig()
    occlusion: OcclusionConfig = OcclusionConfig()
    search: SearchConfig = SearchConfig()
    segmenter: SegmenterConfig = SegmenterConfig()


@dataclass(frozen=True)
class Costs:
    """A bundle's Viterbi costs. Label 0 is `none`. With only two equal costs given, this is the paper's model.

    switch_cost: of entering or leaving `none`, in nat-seconds.
    swap_cost: of any other change of label.
    none_cap, skill_cap: the most, in nats, that a label can score below the best one. They bound a bad pose's effect.
    which_weight: the weight of the evidence between skills, relative to the evidence for any skill.
    max_lag_s: when streaming, a decision is forced after this long.
    edge_step_s: an observation covers half the step to each neighbour. This is the step past either end.
    settle_nats: a finished hold starts where its evidence comes this close to its usual level.
    """

    switch_cost: float
    swap_cost: float
    none_cap: float = math.inf
    skill_cap: float = math.inf
    which_weight: float = 1.0
    max_lag_s: float = math.inf
    edge_step_s: float = 1 / 30
    settle_nats: float = math.inf

    @classmethod
    def from_transition_probability(cls, epsilon: float, label_count: int, fps: float) -> "Costs":
        """Return the paper's form: each change has probability `epsilon`, and staying 1 - `label_count` x `epsilon`."""
        cost = math.log((1 - label_count * epsilon) / epsilon) / fps
        return cls(cost, cost, edge_step_s=1 / fps)

    def to_manifest(self) -> dict[str, float]:
        """Return the manifest's `segmenter` object, which omits infinite values."""
        costs = {
            "switch_cost": self.switch_cost,
            "swap_cost": self.swap_cost,
            "none_cap": self.none_cap,
            "skill_cap": self.skill_cap,
            "which_weight": self.which_weight,
            "max_lag_s": self.max_lag_s,
            "edge_step_s": self.edge_step_s,
            "settle_nats": self.settle_nats,
        }
        return {key: cost for key, cost in costs.items() if math.isfinite(cost)}
