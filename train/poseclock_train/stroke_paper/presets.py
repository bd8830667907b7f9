"""The configurations of the five runs, and the two network sizes."""

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class RunConfig:
    flow: bool
    pose: bool
    separable: bool

    @property
    def title(self) -> str:
        return " + ".join(["RGB", *["flow"] * self.flow, *["separable pose" if self.separable else "pose"] * self.pose])


# The available text of the paper lacks the table that numbers the runs, so this order is ours. Run 1 is the baseline.
RUNS = (
    RunConfig(flow=True, pose=False, separable=False),
    RunConfig(flow=True, pose=True, separable=False),
    RunConfig(flow=True, pose=True, separable=True),
    RunConfig(flow=False, pose=True, separable=False),
    RunConfig(flow=False, pose=True, separable=True),
)


@dataclass(frozen=True)
class NetworkSize:
    name: str
    frame_count: int
    side_px: int  # to which the crop of 120 px is scaled
    filters: tuple[int, int, int]
    units: int
    epochs: int


SIZES = {
    size.name: size
    for size in (
        NetworkSize("small", 16, 32, (8, 16, 24), 64, 15),
        NetworkSize("published", 100, 120, (30, 60, 80), 500, 500),
    )
}


def compute_result_key(split_contents: object, run: RunConfig, size: NetworkSize, epochs: int, seed: int) -> str:
    """Return the hash that names a stored result. The hashed text is a stored format, so its names must not change."""
    text = (
        f"({split_contents!r}, Switches(flow={run.flow}, pose={run.pose}, separable={run.separable}), "
        f"Size(name={size.name!r}, frames={size.frame_count}, side_px={size.side_px}, filters={size.filters}, "
        f"units={size.units}, epochs={size.epochs}), {epochs}, {seed})"
    )
    return hashlib.sha256(text.encode()).hexdigest()
