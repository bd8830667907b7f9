"""The options shared by every command that runs the pipeline."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from poseclock.cli.terminal import show_progress
from poseclock.errors import PoseclockError
from poseclock.formats.classifier_names import CLASSIFIERS

if TYPE_CHECKING:
    from poseclock.engine import Engine, Settings
    from poseclock.types import Zone

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)  # the code that opens the path reports a more specific error
CLASSIFIER = click.Choice(CLASSIFIERS, case_sensitive=False)


def _parse_zone(context: click.Context, option: click.Parameter, text: str | None) -> "Zone | None":
    if text is None:
        return None
    from poseclock.types import Zone

    try:
        x0, y0, x1, y1 = map(float, text.split(","))
        return Zone(x0, y0, x1, y1)
    except (ValueError, PoseclockError) as error:
        raise click.BadParameter(
            f"expected four fractions, such as 0,0,0.5,1 for the left half, got {text!r}"
        ) from error


def _parse_size(context: click.Context, option: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if size := re.fullmatch(r"([1-9]\d{0,4})\s*[x,]\s*([1-9]\d{0,4})", text.strip(), re.I):
        return int(size[1]), int(size[2])
    raise click.BadParameter(f"expected the width and height in pixels, such as 960x540, got {text!r}")


def combine_options(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def apply_options(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply_options


model_option = click.option(
    "--model", metavar="NAME|BUNDLE", help="table-tennis, or a bundle file.  [default: calisthenics]"
)

pose_models_option = click.option(
    "--pose-models",
    metavar="DIRECTORY|FILE",
    envvar="POSECLOCK_POSE_MODELS",
    show_envvar=True,
    help="Use these BlazePose models, and download nothing.",
)

pose_options = combine_options(
    click.option(
        "--zone",
        metavar="X0,Y0,X1,Y1",
        callback=_parse_zone,
        help="Track only people whose hips are in this part of the frame, given in fractions.",
    ),
    click.option(
        "--frame-rate", type=float, metavar="FPS", help="For video files with no timestamps, such as .h264 and .mjpeg."
    ),
    pose_models_option,
)

openpose_options = combine_options(
    click.option("--openpose-fps", type=float, metavar="FPS", help="The frame rate of OpenPose's source video."),
    click.option("--openpose-size", metavar="WxH", callback=_parse_size, help="The frame size of that video."),
)

engine_options = combine_options(
    model_option,
    click.option("--classifier", type=CLASSIFIER, help="The bundle's classifier to run.  [default: its first]"),
    click.option("--min-hold", type=float, metavar="SECONDS", help="Leave out shorter holds.  [default: 0.5]"),
    click.option(
        "--sample-interval",
        type=float,
        metavar="SECONDS",
        help="The usual time between two poses of a person.  [default: the model's, 0.4 for holds]",
    ),
    click.option("--every-frame", is_flag=True, help="Estimate the pose in every frame. Several times slower."),
    click.option(
        "--threads", type=click.IntRange(1, 64), metavar="N", help="Threads for the pose model.  [default: 1]"
    ),
    pose_options,
    click.option(
        "--backend",
        type=click.Choice(["litert", "mediapipe"]),
        help="The library that runs BlazePose.  [default: litert]",
    ),
)

segmenter_option = click.option(
    "--segmenter",
    type=click.Choice(["viterbi", "heuristic", "raw"]),
    default="viterbi",
    show_default=True,
    help="The algorithm that turns probabilities into holds.",
)


def make_settings(options: dict[str, Any]) -> "Settings":
    from poseclock.engine import Settings

    return Settings(**{name: value for name, value in options.items() if value is not None})


def make_engine(options: dict[str, Any]) -> "Engine":
    from poseclock.engine import Engine

    return Engine(make_settings(options))


def load_pose_models(engine: "Engine") -> None:
    with show_progress("Fetching the pose models (36 MB, once)", announce=True) as progress:
        engine.load_backend(progress)
