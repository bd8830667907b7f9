"""`poseclock extract`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from poseclock.cli.options import PATH, make_settings, pose_options
from poseclock.cli.terminal import print_error, print_status, show_progress
from poseclock.errors import PoseclockError, SourceError, escape_unprintable
from poseclock_train.commands.common import extraction_options, make_extractor


@click.command()
@click.argument("inputs", nargs=-1, required=True, type=PATH, metavar="FILE|DIRECTORY...")
@click.option(
    "-o",
    "--output",
    type=PATH,
    metavar="DIRECTORY",
    help="Where to write the pose files.  [default: the cache that train uses]",
)
@click.option("--strokes", is_flag=True, help="Track everyone in every frame, as `train --strokes` does.")
@extraction_options
@pose_options
def extract(
    inputs: Sequence[Path],
    output: Path | None,
    strokes: bool,
    workers: int | None,
    scheduler: str | None,
    **options: Any,
) -> None:
    """Extract every pose from videos and photos into pose files.

    Files that already have a pose file are not processed again, so an interrupted run resumes.
    """
    from poseclock.formats.files import find_media_files

    files = list(
        dict.fromkeys(file for path in inputs for file in (find_media_files(path) if path.is_dir() else [path]))
    )
    if not files:
        raise PoseclockError(f"{inputs[0]}: contains no videos or photos")
    extractor = make_extractor(output, make_settings(options), workers, scheduler, files, strokes)
    cached_count = skipped_count = 0
    with show_progress("Extracting poses") as progress:
        for result in extractor.extract(files, progress):
            if isinstance(result, SourceError):
                skipped_count += 1
                print_error(f"{result}; skipped")
                continue
            cached_count += result.was_cached
            print(f"{escape_unprintable(str(result.source))}\t{escape_unprintable(str(result.pose_file))}", flush=True)
            for warning in result.warnings:
                print_error(f"{result.source}: {warning}")
    print_status(
        f"{len(files) - cached_count - skipped_count} extracted, {cached_count} done before "
        f"and {skipped_count} skipped, in {extractor.output_directory}"
    )
    if skipped_count:
        click.get_current_context().exit(1)
