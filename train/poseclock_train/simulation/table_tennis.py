"""Rendered table tennis scenes, viewed from the side as a club films them, with a player at each end."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from poseclock.types import Floats, Segment
from poseclock_train.scenes import Actor, Scene
from poseclock_train.simulation.camera import to_camera_coordinates
from poseclock_train.simulation.mannequin import Capsule, Outfit
from poseclock_train.simulation.rallies import Animation

_HALF_LENGTH_M, _HALF_WIDTH_M, _HEIGHT_M = 1.37, 0.76, 0.76
_TOP_COLOUR, _LEG_COLOUR, _NET_COLOUR = (30, 80, 150), (50, 50, 55), (235, 235, 235)


@dataclass(frozen=True, kw_only=True)
class Player(Actor):
    """An actor that follows a keyframe animation."""

    animation: Animation
    steps: tuple[()] = ()

    @property
    def duration_s(self) -> float:
        return self.animation.duration_s

    @property
    def holds(self) -> list[Segment]:
        return [*self.animation.strokes]

    def compute_points_m(self, time_s: float) -> Floats:
        points = to_camera_coordinates(self.animation.compute_points_m(np.array([time_s]))[0], self.facing_deg, 0) * (
            1,
            -1,
            -1,
        )
        world_points: Floats = points + np.array([self.x_m + self.speed_m_s * time_s, -points[:, 1].min(), self.z_m])
        return world_points


@dataclass(frozen=True)
class _Table(Actor):
    steps: tuple[()] = ()

    @property
    def duration_s(self) -> float:
        return 0.0

    @property
    def holds(self) -> list[Segment]:
        return []

    def generate_capsules(self, time_s: float) -> Iterator[Capsule]:
        def create_bar(
            start: tuple[float, ...], end: tuple[float, ...], radius_m: float, colour: tuple[int, int, int]
        ) -> Capsule:
            return Capsule(np.array(start), np.array(end), radius_m, radius_m, colour)

        for z_m in np.linspace(-_HALF_WIDTH_M, _HALF_WIDTH_M, 7).tolist():
            yield create_bar((-_HALF_LENGTH_M, _HEIGHT_M, z_m), (_HALF_LENGTH_M, _HEIGHT_M, z_m), 0.03, _TOP_COLOUR)
        for x_m, z_m in ((-1.1, -0.6), (-1.1, 0.6), (1.1, -0.6), (1.1, 0.6)):
            yield create_bar((x_m, 0, z_m), (x_m, _HEIGHT_M - 0.05, z_m), 0.025, _LEG_COLOUR)
        yield create_bar((0, _HEIGHT_M + 0.15, -_HALF_WIDTH_M), (0, _HEIGHT_M, _HALF_WIDTH_M), 0.015, _NET_COLOUR)


def create_table_scene(left: Animation, right: Animation | None = None, size_wh: tuple[int, int] = (960, 540)) -> Scene:
    players = [Player(animation=left, x_m=-2.05, facing_deg=90)]
    if right:
        players.append(Player(animation=right, x_m=2.05, facing_deg=-90, outfit=Outfit(shirt=(40, 130, 70))))
    return Scene([*players, _Table()], size_wh, view_m=3.2, centre_m=1.0, distance_m=5.5, tilt_deg=6)
