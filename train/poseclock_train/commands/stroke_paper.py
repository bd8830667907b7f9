"""`poseclock paper-strokes`."""

import json
from pathlib import Path
from typing import Any

import click

from poseclock.cli.options import PATH, load_pose_models, make_engine, pose_options
from poseclock.cli.terminal import print_status, show_progress
from poseclock.errors import PoseclockError
from poseclock_train.commands.common import create_seed_option, load_tensorflow, require_tensorflow, workers_option
from poseclock_train.commands.paper import create_output_option
from poseclock_train.stroke_paper.presets import RUNS, SIZES


@click.command("paper-strokes")
@click.argument("data", type=PATH)
@create_output_option("stroke-results")
@click.option(
    "--size",
    type=click.Choice([*SIZES]),
    default="small",
    show_default=True,
    help="The size of the network and its inputs.",
)
@click.option(
    "--flow",
    type=click.Choice(["deepflow", "dis"]),
    help="The optical flow method.  [default: deepflow where OpenCV has it, or else dis]",
)
@click.option(
    "--epochs",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help=f"Epochs in each run.  [default: {', '.join(f'{size.epochs} if {name}' for name, size in SIZES.items())}]",
)
@click.option(
    "--folds",
    type=click.IntRange(2, 20),
    default=5,
    show_default=True,
    metavar="N",
    help="Cross-validation folds, for data with no split.",
)
@create_seed_option(0)
@workers_option
@pose_options
def paper_strokes(
    data: Path,
    output_directory: Path,
    size: str,
    flow: str | None,
    epochs: int | None,
    folds: int,
    seed: int,
    workers: int | None,
    **options: Any,
) -> None:
    """Compare the five runs of Sato and Aono.

    DATA is TTStroke-21 in MediaEval's layout, a label file, or a directory with a subdirectory of clips for each class.
    The command writes strokes.html, strokes.json, the models and any submission. Repeat it to resume after a stop.
    """
    require_tensorflow("The paper's model")  # before the imports, because SciPy comes with the same extra
    from poseclock.formats.files import write_atomically
    from poseclock.outputs.pages import BASE_TEMPLATE, write_page
    from poseclock.outputs.tables import print_tables
    from poseclock_train.stroke_paper import comparison, mediaeval
    from poseclock_train.stroke_paper.actions import create_cross_validation
    from poseclock_train.stroke_paper.inputs import InputCache
    from poseclock_train.stroke_paper.signals import has_deepflow

    if flow == "deepflow" and not has_deepflow():
        raise PoseclockError("DeepFlow needs opencv-contrib-python-headless in place of opencv-python-headless")
    if not data.exists():
        raise PoseclockError(f"{data}: no such file or directory")
    flow, epochs = flow or ("deepflow" if has_deepflow() else "dis"), epochs or SIZES[size].epochs
    print_status(f"Reading {data}...")
    task_directory = mediaeval.find_task_directory(data)
    experiment = mediaeval.read_task(task_directory) if task_directory else create_cross_validation(data, folds)
    notes = [experiment.description, f"Size: {size}. Flow: {flow}. Epochs: {epochs}. Seed: {seed}."]
    load_pose_models(engine := make_engine(options))
    inputs = InputCache(output_directory / "inputs", SIZES[size], flow, engine.settings)
    with show_progress("Extracting poses and flow", announce=True) as progress:
        inputs.prepare_inputs(experiment.actions, workers, progress)

    load_tensorflow()
    from poseclock_train.stroke_paper.study import Study

    study, runs, inputs_cpu_s = (
        Study(experiment, inputs, epochs, seed, output_directory),
        [],
        inputs.compute_mean_cpu_s(experiment.actions),
    )
    with show_progress("Training", announce=True) as progress:
        for run_index in range(len(RUNS)):
            results = [
                study.load_or_train(run_index, fold_index, progress) for fold_index in range(len(experiment.folds))
            ]
            runs.append(comparison.score_run(run_index, experiment, results, inputs_cpu_s))
            if task_directory and experiment.to_submit:
                submission_directory = output_directory / "submission" / mediaeval.TASK / str(run_index + 1)
                mediaeval.write_submission(
                    task_directory, experiment.to_submit, results[0].submitted, submission_directory
                )

    tables, conclusion = (
        comparison.build_comparison_tables(runs, experiment.classes),
        comparison.format_conclusion(runs),
    )
    print_tables(*tables)
    click.echo("\n".join([*notes, conclusion]))
    settings = {"size": size, "flow": flow, "epochs": epochs, "seed": seed, "classes": experiment.classes}
    with write_atomically(output_directory / "strokes.json") as temporary_path:
        temporary_path.write_text(
            json.dumps({"format": 1, **settings, "inputs_cpu_s": inputs_cpu_s, "runs": [run.to_dict() for run in runs]})
        )
    title = f"The five runs on {data.resolve().name}"
    write_page(
        BASE_TEMPLATE,
        output_directory / "strokes.html",
        title,
        notes=notes,
        findings=[conclusion],
        tables=tables,
        plots={},
    )
    print_status(
        f"Wrote strokes.html, strokes.json{', a submission' * bool(experiment.to_submit)} "
        f"and the models in {output_directory}"
    )
