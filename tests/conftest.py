import os
import shutil
import subprocess

# Each core already has a test process, so more threads only get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import sync_playwright

from poseclock import Engine, analyze_file
from poseclock.pose.download import download_wheel
from support import OFFLINE_CHROMIUM, PLANCHE, ROOT, find_program, render_frames, run, skip_or_fail, write_video

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def engine():
    return Engine()


@pytest.fixture(scope="session")
def planche_clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clips") / "planche.mp4", render_frames(PLANCHE))


@pytest.fixture(scope="session")
def planche_holds(planche_clip, engine):
    return analyze_file(planche_clip, engine).segments


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Google's wheel, which holds the pose models."""
    with download_wheel(None) as downloaded:
        kept = tmp_path_factory.mktemp("wheel") / downloaded.name
        kept.write_bytes(downloaded.read_bytes())
    return kept


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory, worker_id):
    """The same for all the test processes."""
    base = tmp_path_factory.getbasetemp()
    return base if worker_id == "master" else base.parent


@pytest.fixture(scope="session")
def exported(shared_directory, planche_clip):
    """The built-in model's export, scored on one clip, and its table."""
    root = shared_directory / "export"
    with FileLock(root.with_suffix(".lock")):
        if not (root / "table.json").exists():
            root.mkdir(exist_ok=True)
            shutil.copy(planche_clip, root)
            (root / "labels.csv").write_text("video,label,start,end\nplanche.mp4,planche,1.1,3.1\n")
            done = run("export", "calisthenics", "-o", root / "out", "--data", root, "--json")
            assert (done.returncode, done.stderr.count("\n")) == (0, 1), done.stderr
            (root / "table.json").write_text(done.stdout)
    return root / "out"


@pytest.fixture
def stock_python():
    python = ROOT / ".venv-mediapipe/bin/python"
    if not (python.exists() and subprocess.run([python, "-c", "import mediapipe"]).returncode == 0):
        skip_or_fail("mediapipe 0.10.21 in .venv-mediapipe, which `make test` sets up on Python 3.11 and 3.12")
    return python


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_program("chromium"), args=OFFLINE_CHROMIUM)
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        local = ("file:", "blob:", "data:", "http://127.0.0.1:")
        page.on("request", lambda request: request.url.startswith(local) or errors.append(request))
        yield page
        browser.close()
    assert not errors
