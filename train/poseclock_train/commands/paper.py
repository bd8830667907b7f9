"""`poseclock paper`."""

import json
from collections.abc import Callable
from pathlib import Path

import click

from poseclock.cli.options import PATH, Command
from poseclock.cli.terminal import print_status, show_progress
from poseclock_train.commands.common import create_seed_option, load_tensorflow, require_tensorflow
from poseclock_train.paper import published


def create_output_option(default: str) -> Callable[[Command], Command]:
    return click.option(
        "-o",
        "--output",
        "output_directory",
        type=PATH,
        default=default,
        show_default=True,
        metavar="DIRECTORY",
        help="The output directory.",
    )


@click.command()
@click.argument("table", type=PATH, metavar="keypoints_dataset.csv")
@create_output_option("paper-results")
@click.option(
    "--epochs",
    type=click.IntRange(1, 100_000),
    default=published.EPOCHS,
    show_default=True,
    metavar="N",
    help="Epochs in each run.",
)
@click.option("--main-only", is_flag=True, help="Run Adam with LeakyReLU, and not the seven others.")
@create_seed_option(42)
def paper(table: Path, output_directory: Path, epochs: int, main_only: bool, seed: int) -> None:
    """Run the experiments of Finocchiaro et al. on their table.

    It prints their figures beside the measured ones, and writes paper.html, paper.json and the model, paper.poseclock.
    Finished runs are stored, so the same command resumes after a stop.
    """
    from poseclock.analysis import SEGMENTERS
    from poseclock.formats.files import hash_file, make_directory, write_atomically
    from poseclock.outputs.tables import print_tables
    from poseclock_train.evaluation.report import Report, write_score_report
    from poseclock_train.evaluation.scores import Clip, score_holds
    from poseclock_train.paper import comparison
    from poseclock_train.paper.table import read_split

    require_tensorflow("The paper's model")
    print_status(f"Reading {table}...")
    training, test = read_split(table)
    sha256 = hash_file(table)
    make_directory(output_directory / "runs")
    notes = [
        f"Videos: {len(training.clips)} to train ({len(training.labels):,} frames), "
        f"and {len(test.clips)} to test ({len(test.labels):,} frames). Epochs: {epochs}."
    ]
    if sha256 != published.TABLE_SHA256:
        notes.append(
            "This is not the authors' file, so the published figures are of other data and are not comparable."
        )
    if epochs != published.EPOCHS:
        notes.append(f"The published figures are after {published.EPOCHS} epochs.")

    load_tensorflow()
    from poseclock_train.paper.experiments import MAIN_RUN, RUNS, Study

    study, runs = Study(training, test, sha256, epochs, seed, output_directory), {}
    with show_progress("Training", announce=True) as progress:
        for key in [MAIN_RUN] if main_only else RUNS:
            run = study.load_or_train(*key, progress)
            runs[key] = run.training_loss, score_holds(study.segment_clips(run, "raw"))
            if key == MAIN_RUN:
                progress(0, 1, "Exporting")
                exported = study.export_bundle(run, output_directory / "paper.poseclock")
                clips: dict[str, list[Clip]] = {name: study.segment_clips(run, name) for name in SEGMENTERS}

    scores = {name: score_holds(segmenter_clips) for name, segmenter_clips in clips.items()}
    tables = comparison.build_comparison_tables(runs, scores)
    print_tables(*tables)
    click.echo("\n".join(notes))
    results = {
        "format": 1,
        "notes": notes,
        "runs": [
            {"optimizer": key[0], "activation": key[1], "training_loss": loss, "accuracy": raw.frame_accuracy}
            | {"f1": {name: label.f1 for name, label in raw.labels.items()}}
            for key, (loss, raw) in runs.items()
        ],
        "segmenters": {name: segmenter_scores.to_dict() for name, segmenter_scores in scores.items()},
    }
    with write_atomically(output_directory / "paper.json") as temporary_path:
        temporary_path.write_text(json.dumps(results), "utf-8")
    write_score_report(
        Report(f"The paper's method on {table.name}", notes, tables, clips, scores, "viterbi"),
        output_directory / "paper.html",
    )
    print_status(f"Wrote paper.html, paper.json and paper.poseclock ({exported.name}) in {output_directory}")
