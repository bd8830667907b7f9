"""Renders a skill description with the mannequin, as a contact sheet or a clip."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from poseclock.formats.files import write_atomically
from poseclock.outputs.encode import write_video
from poseclock.types import NONE, Floats, Pixels
from poseclock_train.scenes import Actor, Scene, Step, create_skill_scene
from poseclock_train.simulation.body import compute_landmarks_m, is_hanging
from poseclock_train.simulation.skills import PoseRange, Skill

_CELL_PX = 300
_SAMPLE_COUNT = 3
_FPS = 24


def write_preview_sheet(skill: Skill, output_path: Path) -> None:
    """Write a PNG with a row for each variant: its mean pose from the side and the front, then random poses."""
    rng, rows = np.random.default_rng(0), []
    for name, shape in skill.shapes.items():
        typical = shape.compute_mean_angles()
        cells = [(typical, 90, f"{name}: side"), (typical, 0, "front")]
        cells += [(angles, 60, "in its ranges") for angles in shape.sample(rng, _SAMPLE_COUNT)]
        rows.append(
            np.hstack(
                [_render_cell(shape, *cell, on_rings=bool(is_hanging(compute_landmarks_m(typical)))) for cell in cells]
            )
        )
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(".png", np.vstack(rows)[..., ::-1])[1].tobytes())


def write_preview_clip(
    skills: Mapping[str, Skill], skill: Skill, output_path: Path, progress: Callable[[float, float], None]
) -> None:
    """Write a clip that moves from the skill's first entry to its first variant, holds it for 2 s and returns."""
    entry = next(iter(skill.entries or skills[NONE].shapes))
    scene = create_skill_scene(skills, skill.label, entry)

    def render_frame(time_s: float) -> tuple[float, Pixels]:
        progress(time_s, scene.duration_s)
        return time_s, scene.render(time_s)

    with write_atomically(output_path) as temporary_path:
        write_video(
            temporary_path,
            map(render_frame, (np.arange(round(scene.duration_s * _FPS)) / _FPS).tolist()),
            scene.size_wh,
        )


def _render_cell(shape: PoseRange, angles: Floats, facing_deg: float, caption: str, *, on_rings: bool) -> Pixels:
    actor = Actor([Step(shape.with_fixed_angles(angles), 1)], on_rings, facing_deg)
    points_m = actor.compute_points_m(0)
    x_m, y_m, z_m = ((points_m.min(axis=0) + points_m.max(axis=0)) / 2).tolist()
    image = Scene([replace(actor, x_m=-x_m, z_m=-z_m)], (_CELL_PX, _CELL_PX), 2.5, y_m).render(0)
    cv2.putText(image, caption, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (20, 24, 30), 1, cv2.LINE_AA)
    image[-1] = image[:, -1] = 255
    return image
