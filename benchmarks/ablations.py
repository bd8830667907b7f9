"""Train and score the hold model with one change in each row.

A row that trains on footage has two folds by source repository. Each file is scored by the model that did not see its
source.
"""

import csv
import json
import math
import zipfile
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np
from accuracy import analyze_datasets, format_hold_scores, make_hold_variants, read_datasets
from measuring import Context, format_table

from poseclock import Settings
from poseclock.cli.terminal import print_status
from poseclock.formats.bundle import MANIFEST
from poseclock.formats.openpose import TABLE_FPS
from poseclock.types import Floats
from poseclock_train.commands.common import load_tensorflow, make_extractor
from poseclock_train.data.examples import POSE_COUNT, sample_pose_ages
from poseclock_train.data.training_dataset import TrainingInputs
from poseclock_train.evaluation.scores import LABELS_NOT_IN_PAPER, score_holds
from poseclock_train.simulation.pose_noise import add_pose_noise

BASELINE = "the shipped recipe"
_HEADER = ("", "Holds found", "mASF1", "Frame accuracy", "Time error", "At 6 fps", "Mirrored", "False holds", "Photos")
_FOOTAGE = {"with ordinary clips": ("ordinary",), "with ordinary clips and photos": ("ordinary", "photos")}


def _add_full_visibility(points_m: Floats, *_: object, **__: object) -> Floats:
    return np.concatenate([points_m, np.ones_like(points_m[..., :1])], axis=-1)


# The attributes of poseclock_train that each row replaces.
PATCHES: dict[str, dict[str, object]] = {
    BASELINE: {},
    "no motion": {
        f"simulation.synthetic.{sample_pose_ages.__name__}": lambda rng, size: np.zeros((size, POSE_COUNT), np.float32),
        "network._MOTION_GAIN": 0.0,
    },
    "no pose noise": {f"simulation.synthetic.{add_pose_noise.__name__}": _add_full_visibility},
    "no entries, exits, swings or near misses": {"simulation.synthetic._MOVEMENT_PROBABILITIES": {"hold": 1.0}},
    "no prior for the skills": {"models.hold_training.SKILL_PRIOR": 0.0},
}


@dataclass(frozen=True)
class TrainingRun:
    patch_name: str = BASELINE
    seed: int = 0
    directories: tuple[Path, ...] = ()
    file_names: Collection[str] = ()  # of the files in `directories` that are trained on


def _train_model(run: TrainingRun, example_count: int, bundle_path: Path) -> Path:
    """Train one model. Each call runs in a new process."""
    load_tensorflow()
    from poseclock_train.models import hold_training, training

    plan = TrainingInputs.read_holds([*run.directories], (), True, Settings())
    plan = replace(plan, items=[item for item in plan.items if item.name in run.file_names])
    dataset = plan.load_dataset(make_extractor(None, Settings(), None, None, plan.files), lambda *_: None, print_status)
    with ExitStack() as patches:
        for name, value in PATCHES[run.patch_name].items():
            patches.enter_context(patch(f"poseclock_train.{name}", value))
        hold_training.train_hold_bundle(
            dataset, training.TrainingConfig(run.seed, example_count, 0), bundle_path, {}, lambda *_: None
        )
    return bundle_path


def _copy_with_costs(source_path: Path, target_path: Path, edit: Callable[[dict[str, float]], object]) -> Path:
    with zipfile.ZipFile(source_path) as source, zipfile.ZipFile(target_path, "w") as target:
        edit((manifest := json.loads(source.read(MANIFEST)))["segmenter"])
        target.writestr(MANIFEST, json.dumps(manifest))
        target.writestr(manifest["classifier"], source.read(manifest["classifier"]))
    return target_path


def _fit_costs(segments_path: Path) -> dict[str, float]:
    """Return costs from the label changes in the paper's videos. No skill there follows another, so one is assumed."""
    rows = list(csv.DictReader(segments_path.read_text().splitlines()))
    frame_count = sum(int(row["last_frame"]) - int(row["first_frame"]) + 1 for row in rows)
    change_count, skill_count = len(rows) - len({row["video"] for row in rows}), len({row["label"] for row in rows}) - 1
    switch_nats = math.log(frame_count / change_count) + math.log(skill_count) / 2  # an entry also chooses a skill
    return {"switch_cost": switch_nats / TABLE_FPS, "swap_cost": math.log(frame_count * (skill_count - 1)) / TABLE_FPS}


def _assign_folds(sources_path: Path) -> dict[str, int]:
    """Return fold 0 or 1 for each file name. Repositories alternate between the folds, from the largest down."""
    rows = csv.DictReader(sources_path.read_text().splitlines())
    files = [row for row in rows if row["file"].startswith(("holds/", "ordinary/", "handstands/", "photos/"))]
    ranking = [repository for repository, _ in Counter(row["repository"] for row in files).most_common()]
    return {Path(row["file"]).name: ranking.index(row["repository"]) % 2 for row in files}


def run_ablations(context: Context) -> str:
    folds, example_count = _assign_folds(context.get_data_path("sources.csv")), 10_000 if context.is_quick else 100_000
    runs = {name: [TrainingRun(name)] for name in PATCHES} | {"another seed": [TrainingRun(seed=1)]}
    for name, dataset_names in _FOOTAGE.items():
        other_folds = ({file for file in folds if folds[file] != fold} for fold in (0, 1))
        directories = tuple(map(context.get_data_path, dataset_names))
        runs[name] = [TrainingRun(directories=directories, file_names=file_names) for file_names in other_folds]
    with ProcessPoolExecutor(mp_context=get_context("spawn"), max_tasks_per_child=1) as pool:
        futures = {
            name: [
                pool.submit(_train_model, run, example_count, context.scratch / f"{name} {fold}.poseclock")
                for fold, run in enumerate(runs[name])
            ]
            for name in context.limit_items([*runs])
        }
        models = {name: [future.result() for future in futures[name]] for name in futures}
    fitted_costs = _fit_costs(context.get_data_path("paper/segments.csv"))
    cost_edits: dict[str, Callable[[dict[str, float]], object]] = {
        "no boundary refinement": lambda costs: costs.pop("settle_nats"),
        "costs fitted to the paper's segments": lambda costs: costs.update(fitted_costs),
    }
    for name, edit in cost_edits.items():
        models[name] = [_copy_with_costs(models[BASELINE][0], context.scratch / f"{name}.poseclock", edit)]
    datasets = read_datasets(context, "holds", "ordinary", "handstands", "photos")
    variants = make_hold_variants(datasets["holds"])
    for items in variants.values():
        folds |= {copy.path.name: folds[item.path.name] for copy, item in zip(items, datasets["holds"], strict=True)}

    def score_models(paths: list[Path]) -> list[object]:
        clips = analyze_datasets(datasets | variants, lambda item: str(paths[folds[item.path.name] % len(paths)]))
        return [
            *format_hold_scores(clips["holds"]),
            *(f"{score_holds(clips[name]).masf1:.2f}" for name in variants),
            score_holds(clips["ordinary"] + clips["handstands"], LABELS_NOT_IN_PAPER).false_hold_count,
            f"{score_holds(clips['photos']).correct_skill_count} of {len(clips['photos'])}",
        ]

    return format_table(_HEADER, ([name, *score_models(paths)] for name, paths in models.items()))
