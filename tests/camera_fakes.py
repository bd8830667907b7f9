"""Fake cameras for a real station, and helpers that start and end a hold on them."""

import sys
from itertools import islice, pairwise

import numpy as np

from station_support import StationProcess, wait_until
from support import PLANCHE, write_video

# It has picamera2's signatures. A test controls it through the file `state`.
_FAKE_PICAMERA2_SOURCE = """
import atexit, contextlib, pathlib, time, types, numpy as np
HERE = pathlib.Path(__file__).parent
def state(): return (HERE / "state").read_text()
class Picamera2:
    sensor_resolution, camera_properties = (3280, 2464), {"ColorFilterArrangement": 0}
    def __init__(self, camera_num=0):
        if state() == "unplugged": raise IndexError("list index out of range")
        self.image = np.load(HERE / "image.npy")
        atexit.register(self.close)
    def create_video_configuration(self, main={}, raw={}): return {"main": main}
    def configure(self, camera_config="preview"):
        self.order = {"BGR888": 1, "RGB888": -1}[camera_config["main"]["format"]]
    def start(self): pass
    def cancel_all_and_flush(self): pass
    def close(self):
        atexit.unregister(self.close)
        time.sleep(1e6 * (state() == "blocked"))
    @contextlib.contextmanager
    def captured_request(self, wait=None, flush=None):
        time.sleep({"blocked": 1e6, "stalled": 1.3}.get(state(), 0.05))
        if state() == "unplugged": raise TimeoutError
        stamp = {"SensorTimestamp": time.monotonic_ns()}
        yield types.SimpleNamespace(get_metadata=lambda: stamp, make_array=lambda name: self.image[..., ::self.order])
"""
_RUN_WITH_CLOCK_JUMP = """
import sys, time, pathlib, poseclock.cli, poseclock_devices.station.camera.supervisor as supervisor
supervisor.READ_TIMEOUT_S = 5
real, jump = time.time, pathlib.Path(sys.argv.pop(1))
time.time = lambda: real() - 86_400 * jump.exists()
poseclock.cli.main()
"""


def install_fake_pi_camera(directory):
    """Install a fake picamera2 that shows one endless planche, and return the options that start a station on it."""
    (directory / "picamera2.py").write_text(_FAKE_PICAMERA2_SOURCE)
    (directory / "state").write_text("")
    np.save(directory / "image.npy", PLANCHE.render(2))
    return {
        "env": {"PYTHONPATH": str(directory)},
        "command": (sys.executable, "-c", _RUN_WITH_CLOCK_JUMP, directory / "jump"),
    }


def write_empty_clip(directory):
    return write_video(directory / "empty.mp4", ((step / 5, np.full((48, 64, 3), 90, np.uint8)) for step in range(5)))


def wait_for_running_clock(station: StationProcess, min_duration_s=0.8):
    """Return the first clock reading that has increased from above `min_duration_s`."""
    hold_lists = (
        content["zones"][0]["holds"] for kind, content in islice(station.iter_events(), 2000) if kind == "live"
    )
    times_s = (holds[0]["duration"] if holds else 0 for holds in hold_lists)
    return next(after_s for before_s, after_s in pairwise(times_s) if after_s > before_s > min_duration_s)


def end_hold(station: StationProcess, directory):
    wait_for_running_clock(station)
    (directory / "state").write_text("unplugged")
    wait_until(lambda: station.get_camera_states() == ["lost"])
    (directory / "state").write_text("")
