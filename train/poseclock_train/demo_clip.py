"""Regenerates the bundled clips and their labels: `python -m poseclock_train.demo_clip`."""

from pathlib import Path

import numpy as np

from poseclock.formats.bundle import ASSETS
from poseclock.outputs.encode import write_video
from poseclock.outputs.text import format_csv
from poseclock_train.scenes import Actor, Scene, Step
from poseclock_train.simulation.rallies import SIMULATED_STROKES, generate_rally
from poseclock_train.simulation.skills import find_shape, load_skills
from poseclock_train.simulation.table_tennis import create_table_scene

FPS = 30
_ROUTINE = (
    ("hang", 0.5),
    ("front_lever.tuck", 2.2),
    ("hang", 0.3),
    ("support", 0.4),
    ("l_sit", 1.6),
    ("support", 0.3),
    ("planche.straddle", 2.5),
    ("support", 0.3),
    ("iron_cross", 2.0),
    ("ring_hang", 0.6),
)


def write_demo(output_directory: Path) -> None:
    skills = load_skills()
    athlete = Actor([Step(find_shape(skills, name), stay_s, 0.6) for name, stay_s in _ROUTINE], True, facing_deg=48)
    scene = Scene([athlete], (800, 600), view_m=3.5, centre_m=1.6, tilt_deg=0)
    _write_labelled_clip(scene, output_directory / "demo.mp4")


def write_rally(output_directory: Path) -> None:
    rng = np.random.default_rng(4)
    near, far = (
        generate_rally([SIMULATED_STROKES[letter == "f"] for letter in strokes], rng, wait_s=wait_s, period_s=1.3)
        for strokes, wait_s in (("ffbfbb", 0.3), ("bbffbf", 0.95))
    )
    _write_labelled_clip(create_table_scene(near, far), output_directory / "rally.mp4")


def _write_labelled_clip(scene: Scene, output_path: Path) -> None:
    times_s = (index / FPS for index in range(round(scene.duration_s * FPS)))
    frames = ((time_s, scene.render(time_s)) for time_s in times_s)
    write_video(output_path, frames, scene.size_wh, quality_crf=24, preset="slow")
    holds = sorted((hold for actor in scene.actors for hold in actor.holds), key=lambda hold: hold.start)
    rows = [(output_path.name, hold.label, round(hold.start, 3), round(hold.end, 3), hold.variant) for hold in holds]
    output_path.with_suffix(".csv").write_text(
        format_csv([("video", "label", "start", "end", "variant"), *rows]), "utf-8"
    )


if __name__ == "__main__":
    write_demo(ASSETS)
    write_rally(ASSETS)
