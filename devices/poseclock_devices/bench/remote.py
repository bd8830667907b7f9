"""Run a plan on a board with the user's ssh. One connection uploads the code and footage, and returns the result."""

import hashlib
import json
import shlex
import subprocess
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from poseclock.errors import PoseclockError
from poseclock.formats.bundle import ASSETS, load_bundle
from poseclock.pose.store import find_detector
from poseclock_devices.bench.board import MESSAGE_PREFIX
from poseclock_devices.bench.measurement.runner import ProgressReporter
from poseclock_devices.bench.plan import Plan
from poseclock_devices.bench.result import Result

_PACKAGES = ("poseclock", "poseclock_devices", "poseclock_export", "poseclock_train")
_SSH_ERROR_EXIT_CODE = 255

# The arguments are the install directory, the wheel's file name, its extras, and a digest of the wheel and the extras.
_SCRIPT = """
set -e
umask 077
mkdir -p -- "$1"
cd -- "$1"
home=$PWD
for old in run.*.*; do  # a directory whose process no longer exists was left by a power failure
    owner=${old#run.}
    [ ! -d "$old" ] || kill -0 "${owner%.*}" 2>/dev/null || rm -rf "$old"
done
run=$(mktemp -d "$home/run.$$.XXXXXX")
trap 'rm -rf "$run"' EXIT
trap 'exit 1' HUP INT PIPE TERM
tar -xf - -C "$run"
if [ "$(cat installed 2>/dev/null)" != "$4" ]; then
    echo 'MARK{"progress": [0, 1, "Installing on the device"]}'
    rm -f installed
    shared=$(python3 -c 'import picamera2' 2>/dev/null && echo --system-site-packages || true)
    python3 -m venv $shared venv >&2
    export PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
    venv/bin/python -m pip install -q --force-reinstall --no-deps "$run/$2"
    [ -z "$shared" ] || numpy=$(python3 -c 'import numpy; print("numpy==" + numpy.__version__)')
    venv/bin/python -m pip install -q --prefer-binary "$run/$2$3" $numpy
    echo "$4" > installed
fi
cd "$run"
POSECLOCK_CACHE="$home/cache" "$home/venv/bin/python" -m poseclock_devices.bench.board plan.json
""".replace("MARK", MESSAGE_PREFIX)


def run_remote_plan(address: str, plan: Plan, report_progress: ProgressReporter) -> Result:
    destination, directory = _parse_address(address)
    uploads: dict[str, Path] = {}
    remote_plan = _to_remote_plan(plan, uploads)
    with tempfile.TemporaryDirectory(prefix="poseclock-") as temporary_directory:
        wheel, extras = _build_wheel(Path(temporary_directory)), _format_extras(plan)
        (plan_file := Path(temporary_directory, "plan.json")).write_text(remote_plan.to_json())
        digest = hashlib.sha256(wheel.read_bytes() + extras.encode()).hexdigest()
        script = shlex.join(["sh", "-c", _SCRIPT, "poseclock", directory, wheel.name, extras, digest])
        files = {wheel.name: wheel, plan_file.name: plan_file, **uploads}
        result_json = _run_ssh(["ssh", "-T", "--", destination, script], files, address, report_progress)

    def restore_local_paths(options: list[str]) -> list[str]:
        return [str(uploads.get(option, option)) for option in options]

    result = Result.from_json(result_json, address)
    trials = [replace(trial, options=trial.options and restore_local_paths(trial.options)) for trial in result.trials]
    return replace(result, options=restore_local_paths(result.options), trials=trials)


def _parse_address(address: str) -> tuple[str, str]:
    """Return the ssh destination and the install directory, which is absolute or relative to the user's home."""
    with suppress(ValueError):
        parts = urlsplit(address)
        if parts.password:
            raise PoseclockError("--device takes no password; ssh prompts for one if it is needed")
        if parts.scheme == "ssh" and parts.hostname and parts.port != 0:
            return f"ssh://{parts.netloc}", f"{unquote(parts.path).rstrip('/') or '.cache'}/poseclock-bench"
    raise PoseclockError(f"--device must be ssh://user@host, with an optional :port and /directory, got {address!r}")


def _run_ssh(command: list[str], files: dict[str, Path], address: str, report_progress: ProgressReporter) -> str:
    """Run `command`, send it `files` as a tar stream, and return the result's JSON.

    The prompts and the standard error of ssh and of the board go directly to the user's terminal.
    """
    try:
        ssh = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    except OSError as error:
        raise PoseclockError(f"--device needs ssh, which cannot be run: {error.strerror}") from error
    assert ssh.stdin and ssh.stdout
    try:
        with suppress(BrokenPipeError), ssh.stdin, tarfile.open(fileobj=ssh.stdin, mode="w|", dereference=True) as tar:
            for name, path in files.items():
                tar.add(path, name, recursive=False, filter=_strip_metadata)
        messages: dict[str, object] = {}
        for line in ssh.stdout:  # until EOF, by which time the board has removed the footage
            messages |= (message := json.loads(line.decode(errors="replace").partition(MESSAGE_PREFIX)[2] or "{}"))
            if "progress" in message:
                report_progress(*message["progress"])
        if "error" in messages:
            raise PoseclockError(f"{address}: {messages['error']}")
        if "result" in messages:
            return str(messages["result"])
        if ssh.wait() == _SSH_ERROR_EXIT_CODE:
            raise PoseclockError(f"{address}: ssh could not connect, or lost the connection; see above")
        raise PoseclockError(
            f"{address}: the set-up failed; see above. A board needs 1 GB in a writable directory, "
            "and a 64-bit Python 3.11 to 3.14 with venv"
        )
    except (OSError, ValueError) as error:
        raise PoseclockError(f"{address}: {error}") from error
    finally:
        ssh.terminate()
        ssh.wait()


def _strip_metadata(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname, member.mode, member.mtime = 0, 0, "", "", 0o700, 1
    return member


def _to_remote_plan(plan: Plan, uploads: dict[str, Path]) -> Plan:
    """Return `plan` with the paths that its files have on the board.

    Each of those files, and no other, is added to `uploads`, which maps a remote path to the local one.
    """

    def add_upload(path: Path) -> str:
        directory = f"files/{len(uploads)}"
        name = directory if path.is_dir() else f"{directory}/{path.name}"
        models = [*path.rglob("pose_*.tflite"), *path.glob("*.task")] if path.is_dir() else []
        if path.suffix == ".tflite" and (detector := find_detector(path)):
            models.append(detector)
        uploads.update({name: path, **{f"{directory}/{model.name}": model for model in models}})
        return name

    settings, bundle = plan.settings, load_bundle(plan.settings.model)
    model = (
        settings.model
        if bundle.path.parent == ASSETS and str(settings.model) == bundle.path.stem
        else add_upload(bundle.path)
    )
    pose_models = add_upload(Path(settings.pose_models)) if settings.pose_models else None
    clips = tuple(replace(clip, path=Path(add_upload(clip.path))) for clip in plan.footage.clips)
    return replace(
        plan,
        settings=replace(settings, model=model, pose_models=pose_models),
        footage=replace(plan.footage, clips=clips),
        other_pose_models=tuple(add_upload(Path(path)) for path in plan.other_pose_models),
    )


def _format_extras(plan: Plan) -> str:
    """Return the pip extras that `plan` needs, such as `[onnx]`, or an empty string."""
    bundle = load_bundle(plan.settings.model, plan.settings.classifier)
    classifiers = bundle.classifier_names if plan.sweep else [bundle.classifier_name]
    required = {
        "onnx": any(name.endswith(".onnx") for name in classifiers),
        "mediapipe": plan.mediapipe or plan.settings.backend == "mediapipe",
    }
    return f"[{','.join(filter(required.get, required))}]" if any(required.values()) else ""


def _build_wheel(directory: Path) -> Path:
    """Build a wheel of the running code, because poseclock may be in no package index and have no source tree here."""
    installed = distribution("poseclock")
    stem = f"poseclock-{installed.version}"
    with zipfile.ZipFile(path := directory / f"{stem}-py3-none-any.whl", "w") as wheel:
        for package in _PACKAGES:
            root = Path(str((spec := find_spec(package)) and spec.origin)).parent
            for file in sorted(root.rglob("*")):
                if file.is_file() and "__pycache__" not in file.parts:
                    wheel.writestr(zipfile.ZipInfo(file.relative_to(root.parent).as_posix()), file.read_bytes())
        for name in ("METADATA", "WHEEL", "entry_points.txt"):
            wheel.writestr(zipfile.ZipInfo(f"{stem}.dist-info/{name}"), installed.read_text(name) or "")
        wheel.writestr(zipfile.ZipInfo(f"{stem}.dist-info/RECORD"), "".join(f"{name},,\n" for name in wheel.namelist()))
    return path
