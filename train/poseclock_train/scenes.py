"""Rendered clips with exact ground truth, for the demo and for end-to-end tests of the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from poseclock.pose import joints
from poseclock.types import NONE, Floats, Pixels, Segment
from poseclock_train.simulation.body import compute_landmarks_m, is_hanging
from poseclock_train.simulation.camera import compute_magnification, to_camera_coordinates
from poseclock_train.simulation.mannequin import Capsule, Outfit, draw_capsules, generate_body_capsules
from poseclock_train.simulation.skills import PoseRange, Skill, find_shape

MOVE_S = 0.5
_RING_HEIGHT_M = 2.15
_SOLE_THICKNESS_M = 0.03
_WALL_COLOUR, _FLOOR_COLOUR, _STRAP_COLOUR = (206, 212, 218), (150, 128, 104), (70, 70, 75)


@dataclass(frozen=True)
class Step:
    """A transition of `move_s` into a pose, followed by `stay_s` at rest. The first step has no transition."""

    shape: PoseRange
    stay_s: float
    move_s: float = MOVE_S


@dataclass(frozen=True)
class Actor:
    steps: Sequence[Step]
    on_rings: bool = False
    facing_deg: float = 90.0  # 0 faces the camera, and 90 faces the right of the image
    x_m: float = 0.0
    z_m: float = 0.0  # towards the camera
    speed_m_s: float = 0.0  # along x
    outfit: Outfit = field(default_factory=Outfit)

    @cached_property
    def _keyframes(self) -> tuple[Floats, Floats]:
        """The start and end time of each step's rest, and the joint angles at those times."""
        times_s = np.cumsum([(step.move_s, step.stay_s) for step in self.steps]) - self.steps[0].move_s
        return times_s, np.repeat([step.shape.compute_mean_angles() for step in self.steps], 2, axis=0)

    @property
    def duration_s(self) -> float:
        return float(self._keyframes[0][-1])

    @property
    def holds(self) -> list[Segment]:
        """The ground truth. A hold lasts while the actor is at rest in a skill."""
        stays = self._keyframes[0].reshape(-1, 2).tolist()
        return [
            Segment(step.shape.label, start_s, end_s, variant=step.shape.variant)
            for step, (start_s, end_s) in zip(self.steps, stays, strict=True)
            if step.shape.label != NONE
        ]

    def compute_points_m(self, time_s: float) -> Floats:
        """Return the (33, 3) landmarks in world coordinates, where the floor is y = 0."""
        times_s, angles = self._keyframes
        index, fraction = divmod(float(np.interp(time_s, times_s, np.arange(len(times_s)))), 1)
        start, end = angles[int(index)], angles[min(int(index) + 1, len(angles) - 1)]
        points = compute_landmarks_m(start + smooth_step(np.array(fraction)) * (end - start))
        points = to_camera_coordinates(points, self.facing_deg, 0) * (1, -1, -1)
        hands = points[list(joints.WRISTS)].mean(axis=0)
        lift_m = (
            _RING_HEIGHT_M - points[list(joints.WRISTS), 1].max()
            if self.on_rings
            else _SOLE_THICKNESS_M - points[:, 1].min()
        )
        world_points: Floats = points + np.array(
            [self.x_m + self.speed_m_s * time_s - hands[0], lift_m, self.z_m - hands[2]]
        )
        return world_points

    def generate_capsules(self, time_s: float) -> Iterator[Capsule]:
        points = self.compute_points_m(time_s)
        yield from generate_body_capsules(points, self.outfit)
        hands = points[list(joints.INDEXES)]
        for hand in hands[hands[:, 1] > _RING_HEIGHT_M - 0.2] if self.on_rings else ():
            yield Capsule(hand, np.array([hand[0], 5.0, hand[2]]), 0.008, 0.008, _STRAP_COLOUR)


@dataclass(frozen=True)
class Scene:
    actors: Sequence[Actor]
    size_wh: tuple[int, int] = (640, 480)
    view_m: float = 2.8  # the height that the image covers, at the actors' distance
    centre_m: float = 1.1  # the height at which the camera points
    distance_m: float = 5.0
    tilt_deg: float = 5.0

    @property
    def duration_s(self) -> float:
        return max(actor.duration_s for actor in self.actors)

    def to_pixels(self, points_m: Floats) -> Floats:
        """Convert (n, 3) world points to (n, 4): x, y and depth in pixels, and the scale in pixels per metre."""
        camera_points_m = to_camera_coordinates(points_m - (0, self.centre_m, 0), 0, self.tilt_deg)
        px_per_m = self.size_wh[1] / self.view_m
        scale = compute_magnification(camera_points_m, self.distance_m) * px_per_m
        return np.hstack(
            [camera_points_m[:, :2] * scale + np.divide(self.size_wh, 2), camera_points_m[:, 2:] * px_per_m, scale]
        )

    def render(self, time_s: float) -> Pixels:
        """Return the RGB image at `time_s`. If nothing has moved since the last call, the cached image is copied."""
        capsules = [capsule for actor in self.actors for capsule in actor.generate_capsules(time_s)]
        ends = self.to_pixels(np.reshape([(capsule.start, capsule.end) for capsule in capsules], (-1, 3)))
        if (cache_key := ends.tobytes()) not in self._image_cache:
            self._image_cache.clear()
            self._image_cache[cache_key] = self._draw_image(capsules, ends)
        return self._image_cache[cache_key].copy()

    @cached_property
    def _image_cache(self) -> dict[bytes, Pixels]:
        return {}

    def _draw_image(self, capsules: Sequence[Capsule], ends: Floats) -> Pixels:
        capsules_px = [
            Capsule(
                start[:3], end[:3], float(part.start_radius * start[3]), float(part.end_radius * end[3]), part.colour
            )
            for part, start, end in zip(capsules, ends[::2], ends[1::2], strict=True)
        ]
        image = self._background.copy()
        draw_capsules(image, capsules_px)
        cv2.GaussianBlur(image, (3, 3), 0.6, image)
        return image

    @cached_property
    def _background(self) -> Pixels:
        width, height = self.size_wh
        skirting_px = self.to_pixels(np.array([[0, 0, -2.0]]))[0, 1]
        rows = np.arange(height)[:, None, None]
        column = np.where(rows < skirting_px, _WALL_COLOUR, _FLOOR_COLOUR) * (1.05 - 0.2 * rows / height)
        return np.repeat(column.astype(np.uint8), width, axis=1)


def smooth_step(fraction: Floats) -> Floats:
    """Return the cubic easing of `fraction`, which runs from 0 to 1 with zero slope at both ends."""
    fraction = fraction.clip(0, 1)
    return fraction * fraction * (3 - 2 * fraction)


def create_skill_scene(
    skills: Mapping[str, Skill], name: str, entry_name: str, hold_s: float = 2.0, rest_s: float = 0.6
) -> Scene:
    """Return a scene that enters the skill `name` from `entry_name`, holds it and exits, in the most revealing view."""
    shape, entry = find_shape(skills, name), find_shape(skills, entry_name)
    points = compute_landmarks_m(shape.compute_mean_angles())
    width_m, _, length_m = np.ptp(points, axis=0)
    on_rings = bool(is_hanging(points))
    steps = [Step(entry, rest_s), Step(shape, hold_s), Step(entry, rest_s)]
    actor = Actor(steps, on_rings, facing_deg=15 if width_m > length_m else 115 if on_rings else 65)
    held_points_m = actor.compute_points_m(rest_s + MOVE_S)
    return Scene(
        [replace(actor, x_m=-float(held_points_m[list(joints.HIPS), 0].mean()))],
        centre_m=1.4 if on_rings else 1.1,
        tilt_deg=15 if on_rings else 5,
    )
