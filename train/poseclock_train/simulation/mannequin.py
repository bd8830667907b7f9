"""Renders a body as shaded, tapered capsules. It has a face and hair, because BlazePose detects people by the face."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from poseclock.pose import joints
from poseclock.types import Floats, Pixels

Colour = tuple[float, float, float]

_LIGHT_DIRECTION = np.array([-0.35, -0.6, -0.72], np.float32)  # towards the light: up, left and behind the camera


@dataclass(frozen=True)
class Capsule:
    start: Floats
    end: Floats
    start_radius: float
    end_radius: float
    colour: Colour


@dataclass(frozen=True)
class Outfit:
    skin: Colour = (224, 172, 140)
    hair: Colour = (50, 34, 24)
    shirt: Colour = (205, 60, 50)
    shorts: Colour = (35, 48, 90)
    shoes: Colour = (235, 235, 235)


def generate_body_capsules(points_m: Floats, outfit: Outfit) -> Iterator[Capsule]:
    """Yield the capsules of a body with the (33, 3) landmarks `points_m`."""
    shoulders, hips, ears = (points_m[list(pair)] for pair in (joints.SHOULDERS, joints.HIPS, joints.EARS))
    neck, pelvis, head = shoulders.mean(axis=0), hips.mean(axis=0), ears.mean(axis=0)
    left, forward = _normalize_vector(ears[0] - ears[1]), _normalize_vector(points_m[joints.NOSE] - head)
    head_axes = np.stack([left, np.cross(forward, left), forward])

    def create_head_capsule(
        start: Colour, end: Colour, start_radius: float, end_radius: float, colour: Colour
    ) -> Capsule:
        return Capsule(
            head + np.array(start) @ head_axes, head + np.array(end) @ head_axes, start_radius, end_radius, colour
        )

    yield Capsule(neck, head, 0.055, 0.048, outfit.skin)
    yield create_head_capsule((0, 0.025, 0.01), (0, -0.05, 0.04), 0.083, 0.055, outfit.skin)
    yield create_head_capsule((0, 0.052, 0.002), (0, 0.02, -0.025), 0.083, 0.077, outfit.hair)
    yield create_head_capsule((0, 0.025, 0.088), (0, -0.008, 0.103), 0.008, 0.014, outfit.skin)
    yield create_head_capsule((-0.018, -0.042, 0.091), (0.018, -0.042, 0.091), 0.008, 0.008, (160, 70, 70))
    yield Capsule(
        0.85 * shoulders[0] + 0.15 * shoulders[1], 0.15 * shoulders[0] + 0.85 * shoulders[1], 0.06, 0.06, outfit.shirt
    )
    for side, sign in enumerate((1, -1)):
        yield create_head_capsule((sign * 0.078, 0.008, 0), (sign * 0.074, -0.015, 0.004), 0.016, 0.012, outfit.skin)
        yield create_head_capsule(
            (sign * 0.026, 0.026, 0.079), (sign * 0.04, 0.026, 0.074), 0.011, 0.011, (245, 245, 245)
        )
        yield create_head_capsule(
            (sign * 0.032, 0.026, 0.084), (sign * 0.033, 0.026, 0.084), 0.008, 0.008, (30, 22, 18)
        )
        yield create_head_capsule((sign * 0.017, 0.047, 0.088), (sign * 0.05, 0.047, 0.073), 0.005, 0.005, outfit.hair)

        shoulder, hip = shoulders[side], hips[side]
        elbow, wrist, index, pinky, thumb, knee, ankle, heel, toe = (
            points_m[pair[side]]
            for pair in (
                joints.ELBOWS,
                joints.WRISTS,
                joints.INDEXES,
                joints.PINKIES,
                joints.THUMBS,
                joints.KNEES,
                joints.ANKLES,
                joints.HEELS,
                joints.TOES,
            )
        )
        chest = _interpolate_point(_interpolate_point(neck, shoulder, 0.38), pelvis, 0.17)
        waist = _interpolate_point(_interpolate_point(pelvis, hip, 0.45), neck, 0.22)
        seat, sleeve, hem = (
            _interpolate_point(pelvis, hip, 0.7),
            _interpolate_point(shoulder, elbow, 0.35),
            _interpolate_point(hip, knee, 0.6),
        )
        calf = _interpolate_point(knee, ankle, 0.3)
        yield Capsule(chest, waist, 0.108, 0.09, outfit.shirt)
        yield Capsule(waist, seat, 0.086, 0.095, outfit.shorts)
        yield Capsule(shoulder, sleeve, 0.06, 0.054, outfit.shirt)
        yield Capsule(sleeve, elbow, 0.05, 0.04, outfit.skin)
        yield Capsule(elbow, wrist, 0.042, 0.026, outfit.skin)
        for finger in (index, pinky, thumb):
            yield Capsule(wrist, _interpolate_point(wrist, finger, 1.3), 0.026, 0.016, outfit.skin)
        yield Capsule(seat, hem, 0.092, 0.074, outfit.shorts)
        yield Capsule(hem, knee, 0.068, 0.052, outfit.skin)
        yield Capsule(knee, calf, 0.05, 0.056, outfit.skin)
        yield Capsule(calf, ankle, 0.056, 0.032, outfit.skin)
        yield Capsule(ankle, heel, 0.036, 0.034, outfit.shoes)
        yield Capsule(_interpolate_point(ankle, heel, 0.5), toe, 0.04, 0.026, outfit.shoes)


def draw_capsules(image: Pixels, capsules_px: list[Capsule]) -> None:
    """Draw `capsules_px` (x right, y down, z away from the camera) on `image`, with a depth buffer."""
    height, width = image.shape[:2]
    depth = np.full((height, width), np.inf, np.float32)
    for capsule in capsules_px:
        ends = np.stack([capsule.start, capsule.end]).astype(np.float32)
        margin_px = max(capsule.start_radius, capsule.end_radius) + 1
        x0, y0 = np.floor(ends[:, :2].min(axis=0) - margin_px).clip(0).astype(int)
        x1, y1 = np.minimum(np.ceil(ends[:, :2].max(axis=0) + margin_px), (width, height)).astype(int)
        if x0 >= x1 or y0 >= y1:
            continue
        x = np.arange(x0, x1, dtype=np.float32) + 0.5 - ends[0, 0]
        y = np.arange(y0, y1, dtype=np.float32)[:, None] + 0.5 - ends[0, 1]
        axis = ends[1] - ends[0]
        axis_fraction = ((x * axis[0] + y * axis[1]) / max(axis[:2] @ axis[:2], 1e-6)).clip(0, 1)
        radius = capsule.start_radius + axis_fraction * (capsule.end_radius - capsule.start_radius)
        x, y = (x - axis_fraction * axis[0]) / radius, (y - axis_fraction * axis[1]) / radius
        normal_z = np.sqrt((1 - x * x - y * y).clip(0))
        surface_depth = ends[0, 2] + axis_fraction * axis[2] - normal_z * radius
        is_visible = (normal_z > 0) & (surface_depth < depth[y0:y1, x0:x1])
        depth[y0:y1, x0:x1][is_visible] = surface_depth[is_visible]
        diffuse = (
            x[is_visible] * _LIGHT_DIRECTION[0]
            + y[is_visible] * _LIGHT_DIRECTION[1]
            - normal_z[is_visible] * _LIGHT_DIRECTION[2]
        ).clip(0)
        image[y0:y1, x0:x1][is_visible] = (0.45 + 0.55 * diffuse)[:, None] * capsule.colour


def _interpolate_point(start: Floats, end: Floats, fraction: float) -> Floats:
    return start + fraction * (end - start)


def _normalize_vector(vector: Floats) -> Floats:
    return vector / float(np.linalg.norm(vector))
