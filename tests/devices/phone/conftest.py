import pytest
from filelock import FileLock

from phone_support import serve_directory, write_camera_file
from support import find_program, run


@pytest.fixture(scope="session")
def site(shared_directory):
    find_program("npm")
    with FileLock(shared_directory / "site.lock"):
        if not (shared_directory / "site").exists():
            done = run("package", "web", "-o", shared_directory / "site", "--name", "Holds <b>& co")
            assert done.returncode == 0, done.stderr
    return shared_directory / "site"


@pytest.fixture
def server(site):
    with serve_directory(site) as server:
        yield server


@pytest.fixture(scope="session")
def camera(planche_clip):
    return write_camera_file(planche_clip, planche_clip.parent)
