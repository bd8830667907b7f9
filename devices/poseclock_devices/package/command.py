"""The `poseclock package` command."""

import shlex
from pathlib import Path
from typing import Any

import click

from poseclock.cli.options import PATH, load_pose_models, make_engine, model_option, pose_models_option
from poseclock.cli.terminal import print_status, show_progress
from poseclock.errors import PoseclockError, escape_unprintable
from poseclock.formats.classifier_names import CLASSIFIERS

_TFLITE_CHOICE = click.Choice([name for name in CLASSIFIERS if name.endswith(".tflite")], case_sensitive=False)
# For each target: what to do next, and the command for it, in which {} is the output directory.
_NEXT_STEPS = {
    "web": ("To try it, run this and open http://localhost:8000", "python3 -m http.server -b 127.0.0.1 -d {} 8000"),
    "android": (
        "With JDK 21 and Android's SDK, this builds android/app/build/outputs/apk/debug/app-debug.apk in it",
        "cd {}/android && ./gradlew assembleDebug",
    ),
    "ios": (
        "On a Mac with Xcode 16 or later, this builds it for the simulator",
        "cd {}/ios/App && xcodebuild -scheme App -destination 'generic/platform=iOS Simulator' build",
    ),
}


@click.command()
@click.argument("target", type=click.Choice([*_NEXT_STEPS], case_sensitive=False))
@click.option(
    "-o", "--output", type=PATH, metavar="DIRECTORY", required=True, help="A new directory, or an earlier package."
)
@model_option
@click.option("--classifier", type=_TFLITE_CHOICE, help="The bundle's classifier to ship.  [default: its first]")
@pose_models_option
@click.option("--name", default="poseclock", show_default=True, help="The app's name.")
@click.option("--id", "app_id", metavar="ID", help="The app's id on Android or iOS.  [default: com.example.poseclock]")
@click.option("--icon", type=PATH, metavar="PICTURE", help="A square image for the app's icon.")
def package(target: str, output: Path, name: str, app_id: str | None, icon: Path | None, **options: Any) -> None:
    """Write the phone app as a static site, or as a Capacitor project.

    Its `poseclock` directory is the runtime alone, as an npm package for your own app. The command needs Node 20.
    """
    from poseclock_devices.package import native
    from poseclock_devices.package.identity import Identity
    from poseclock_devices.package.node import build_app, check_node
    from poseclock_devices.package.output_directory import check_output_directory, replace_package
    from poseclock_devices.package.site import write_site

    if app_id is not None and target == "web":
        raise click.UsageError("--id applies only to android and ios; a site is identified by its address")
    identity = Identity.from_options(target, name, app_id, icon)
    check_output_directory(output, target)
    check_node()
    engine = make_engine(options)
    if engine.bundle.skeleton != "blazepose":
        raise PoseclockError(
            f"{engine.bundle.path}: this model takes OpenPose's output, which is not available on a phone"
        )
    load_pose_models(engine)
    with show_progress("Packaging", announce=True) as progress, replace_package(output, target) as staging:
        build_directory = build_app(lambda step: progress(0, None, step))
        write_site(staging if target == "web" else staging / native.SITE_DIRECTORY, build_directory, engine, identity)
        if target != "web":
            progress(0, None, "Making the Capacitor project")
            native.write_project(staging, target, identity)
    advice, command = _NEXT_STEPS[target]
    print_status(f"Wrote {output}. {advice}:")
    click.echo(
        escape_unprintable(command.format(shlex.quote(f"./{output}" if str(output).startswith("-") else str(output))))
    )
