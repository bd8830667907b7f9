"""Loads skill descriptions: TOML files that define a skill as ranges of joint angles."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from poseclock.errors import PoseclockError
from poseclock.formats.files import read_toml
from poseclock.formats.labels import to_id
from poseclock.types import NONE, Floats
from poseclock_train.simulation.body import (
    ANGLES,
    LIMB_ANGLES,
    MEASURES,
    SIDES,
    compute_landmarks_m,
    compute_measures_cm,
)
from poseclock_train.simulation.skill_schema import (
    DEFAULT_HALF_RANGE,
    SkillDescription,
    format_suggestion,
    format_validation_error,
)

BUILT_IN_DIRECTORY = Path(__file__).parent.parent / "descriptions"

_DEFAULT_RANGES = {
    "neck": (-30, 30),
    "head_turn": (-25, 25),
    "arm_turn": (-40, 40),
    "wrist": (-40, 40),
    "ankle": (0, 75),
    "elbow": (0, 10),
    "knee": (0, 10),
    "leg_spread": (-4, 5),
    "arm_spread": (0, 15),
}
_DEFAULT_BOUNDS = {
    **{key: _DEFAULT_RANGES.get(key.rpartition(".")[2], (-DEFAULT_HALF_RANGE, DEFAULT_HALF_RANGE)) for key in ANGLES},
    **dict.fromkeys(MEASURES, (-np.inf, np.inf)),
}
_COSMETIC_ANGLES = ("neck", "head_turn", "arm_turn", "wrist", "ankle")  # these vary a pose, but never change its label
_AFFECTS_LABEL = np.array([key.rpartition(".")[2] not in _COSMETIC_ANGLES for key in _DEFAULT_BOUNDS])
_LIMB_SYMMETRY = 0.9  # the blend between two limbs with the same range, unless `uneven` is set
_MAX_SAMPLING_ROUNDS = 60


@dataclass(frozen=True, eq=False)
class PoseRange:
    """One variant of a skill: an axis-aligned box in the space of ANGLES and MEASURES."""

    name: str
    low: Floats
    high: Floats
    weight: float
    uneven: bool
    variant: str  # the variant that is reported for a hold in this range

    @property
    def label(self) -> str:
        return self.name.partition(".")[0]

    def sample(self, rng: np.random.Generator, count: int) -> Floats:
        """Return (count, len(ANGLES)) random poses inside the box, with a higher density near its centre."""
        low, high = self.low[: len(ANGLES)], self.high[: len(ANGLES)]
        left, right = ([ANGLES.index(f"{side}.{name}") for name in LIMB_ANGLES] for side in SIDES)
        symmetry = (low[left] == low[right]) * (high[left] == high[right]) * (0 if self.uneven else _LIMB_SYMMETRY)
        accepted = np.empty((0, len(ANGLES)), np.float32)
        for _ in range(_MAX_SAMPLING_ROUNDS):
            fractions = rng.beta(1.5, 1.5, (max(count, 500), len(ANGLES)))
            fractions[:, right] += symmetry * (fractions[:, left] - fractions[:, right])
            angles = (low + fractions * (high - low)).astype(np.float32)
            if np.isfinite(self.low[len(ANGLES) :]).any():
                angles = angles[self.measure_distance(append_measures(angles)) < 1e-3]
            accepted = np.concatenate([accepted, angles])
            if len(accepted) >= count:
                return accepted[:count]
        raise PoseclockError(f"{self.name}: too few poses satisfy both its angles and its measures; widen a range")

    def measure_distance(self, angles_and_measures: Floats) -> Floats:
        """Return each pose's largest distance outside the box on any axis, in degrees or centimetres; 0 inside."""
        violations = np.maximum(self.low - angles_and_measures, angles_and_measures - self.high)
        distance: Floats = violations[..., _AFFECTS_LABEL].max(axis=-1).clip(0)
        return distance

    def with_fixed_angles(self, angles_deg: Floats) -> "PoseRange":
        """Return a copy that contains only the pose `angles_deg`."""
        unbounded = np.full(len(MEASURES), np.inf)
        return replace(self, low=np.append(angles_deg, -unbounded), high=np.append(angles_deg, unbounded))

    def compute_mean_angles(self) -> Floats:
        return np.asarray(self.sample(np.random.default_rng(0), 500).mean(axis=0))


@dataclass(frozen=True, eq=False)
class Skill:
    label: str
    name: str
    aliases: tuple[str, ...]
    shapes: Mapping[str, PoseRange]
    entries: tuple[str, ...]  # the poses from which an athlete enters this skill, and to which they exit
    weight: float  # its frequency relative to the other skills
    still_cm_s: float  # the joint speed, relative to the body's centre, at which the hold probability is 0.5
    needs_feet: bool  # only the feet distinguish it from an ordinary pose
    is_built_in: bool

    @property
    def variants(self) -> tuple[str, ...]:
        return () if self.label == NONE else tuple(dict.fromkeys(shape.variant for shape in self.shapes.values()))


def append_measures(angles_deg: Floats) -> Floats:
    """Return the angles followed by their MEASURES, which are the axes of a pose range."""
    return np.concatenate([angles_deg, compute_measures_cm(compute_landmarks_m(angles_deg))], axis=-1)


def load_skills(paths: Iterable[Path] = (BUILT_IN_DIRECTORY,)) -> dict[str, Skill]:
    """Read description files and directories, and return the skills by label, with `none` first."""
    skills: dict[str, Skill] = {}
    files: dict[str, Path] = {}
    for path in paths:
        for file in sorted(path.glob("[!.]*.toml")) if path.is_dir() else [path]:
            skill = read_skill(file)
            if skill.label == NONE and NONE in skills:
                skill = replace(skills[NONE], shapes={**skills[NONE].shapes, **skill.shapes})
            elif skill.label in skills and not skills[skill.label].is_built_in:
                raise PoseclockError(f"{file}: label: {skill.label} is also described in {files[skill.label]}")
            skills[skill.label], files[skill.label] = skill, file
    for skill in skills.values():
        location = str(files[skill.label])
        try:
            for shape in () if files[skill.label].parent == BUILT_IN_DIRECTORY else skill.shapes.values():
                shape.compute_mean_angles()  # raises if its measures exclude nearly every pose
            location += ": entries"
            for entry in skill.entries:
                find_shape(skills, entry)
        except PoseclockError as error:
            raise PoseclockError(f"{location}: {error}") from error
    return dict(sorted(skills.items(), key=lambda item: (item[0] != NONE, item[0])))


def find_shape(skills: Mapping[str, Skill], name: str) -> PoseRange:
    """Return the pose range for `name`: `label.variant`, a label (its first variant), or a variant of `none`."""
    shapes = dict(skills[NONE].shapes) if NONE in skills else {}
    for label, skill in skills.items():
        shapes[label] = next(iter(skill.shapes.values()))
        shapes |= {shape.name: shape for shape in skill.shapes.values()}
    if name not in shapes:
        names = ", ".join(sorted(known for known in shapes if "." not in known))
        raise PoseclockError(
            f"no pose is called {name!r}{format_suggestion(name, shapes, 0.8) or f'; the poses are {names}'}"
        )
    return shapes[name]


def hash_skills(skills: Mapping[str, Skill]) -> str:
    """Return a SHA-256 of the parsed descriptions, which does not depend on their formatting. Bundles record it."""
    contents = [
        (
            (skill.entries, skill.weight, skill.still_cm_s, skill.needs_feet),
            (shape.name, shape.low.tolist(), shape.high.tolist(), shape.weight, shape.uneven, shape.variant),
        )
        for skill in skills.values()
        for shape in skill.shapes.values()
    ]
    return hashlib.sha256(repr(contents).encode()).hexdigest()


def read_skill(path: Path) -> Skill:
    """Read and validate one description. Its label defaults to the file's name."""
    table = {"label": to_id(path.name.lower().partition(".toml")[0]), **read_toml(path)}
    try:
        description = SkillDescription.model_validate(table)
    except ValidationError as error:
        raise PoseclockError(f"{path}: {format_validation_error(error)}") from error
    if "pose" not in table and "variants" not in table:
        raise PoseclockError(f"{path}: pose: a [pose] table of angles is required")
    base_values = _flatten_pose_table(description.pose)
    return Skill(
        description.label,
        description.name.strip() or description.label.replace("_", " ").capitalize(),
        tuple(description.aliases),
        {
            name: _create_pose_range(description.label, name, base_values | _flatten_pose_table(variant))
            for name, variant in description.variants.items()
        },
        tuple(description.entries),
        description.weight,
        description.still_cm_s,
        description.needs_feet,
        is_built_in=path.parent == BUILT_IN_DIRECTORY,
    )


def _flatten_pose_table(table: BaseModel) -> dict[str, Any]:
    """Return the values that `table` sets, by their names in ANGLES. `left.hip` overrides `hip` for that side."""
    values = table.model_dump(exclude_unset=True)
    return values | {
        f"{side}.{key}": bounds
        for side in SIDES
        for key, bounds in (values | values.get(side, {})).items()
        if key in LIMB_ANGLES
    }


def _create_pose_range(label: str, name: str, values: dict[str, Any]) -> PoseRange:
    low, high = np.array([values.get(key, default) for key, default in _DEFAULT_BOUNDS.items()], np.float32).T
    variant = values.get("variant", to_id(name))
    return PoseRange(f"{label}.{name}", low, high, values.get("weight", 1), values.get("uneven", False), variant)
