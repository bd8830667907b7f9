"""The hyperparameters of stroke training that depend on the footage."""

from dataclasses import dataclass

DEFAULT_EAGERNESS = 1.5  # a model of a few clips fits only their players, and underestimates other players' strokes


@dataclass(frozen=True)
class StrokeHyperparameters:
    turn_deg: float = 35.0  # the standard deviation of the yaw augmentation, for poses that have depth
    eagerness: float | None = None  # nats added to the stroke logit; None is 0 with synthetic strokes, else the default
    depth: bool = False  # whether depth is an input; a depth camera's improves accuracy, and BlazePose's reduces it
    weight_decay: float = 0.05
