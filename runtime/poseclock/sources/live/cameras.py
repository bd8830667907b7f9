"""Local cameras: webcams through OpenCV, and the Raspberry Pi camera through picamera2."""

import atexit
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from typing import Any, cast

import cv2

from poseclock.errors import SourceError, get_first_line
from poseclock.sources.frame import Frame
from poseclock.sources.timeline import Timeline
from poseclock.types import Pixels

PICAMERA = "picamera"
STOPPED = "has stopped sending pictures"
_DEFAULT_STEP_S = 1 / 30
_WEBCAM_SIZE_WH = 1280, 720
_PERMISSION_TIMEOUT_S, _PERMISSION_POLL_S = 30.0, 0.5
_PICAMERA_HEIGHT = 720
_PICAMERA_TIMEOUT_S = 2.0


@contextmanager
def open_webcam(source: str, name: str) -> Iterator[Iterator[Frame]]:
    """Open a webcam by its index or its V4L2 device path. `name` is used in errors."""
    # On macOS, OpenCV fails at once while the permission dialog is open.
    deadline_s = time.monotonic() + (_PERMISSION_TIMEOUT_S if sys.platform == "darwin" else 0)
    while True:
        capture = cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source, cv2.CAP_V4L2)
        if capture.isOpened():
            break
        if time.monotonic() >= deadline_s:
            raise SourceError(name, "not found, in use, or no permission to open it")
        time.sleep(_PERMISSION_POLL_S)
    try:
        _configure_webcam(capture)
        yield _read_webcam_frames(name, capture)
    finally:
        capture.release()


@contextmanager
def open_picamera() -> Iterator[Iterator[Frame]]:
    with closing(_create_picamera()) as camera:
        _start_picamera(camera)
        yield _read_picamera_frames(camera)


def _configure_webcam(capture: cv2.VideoCapture) -> None:
    """Request 720p MJPG. A V4L2 camera without MJPG keeps its default size: USB 2 carries raw 720p at 10 fps."""
    mjpg = cv2.VideoWriter.fourcc(*"MJPG")
    capture.set(cv2.CAP_PROP_FOURCC, mjpg)
    if sys.platform != "linux" or capture.get(cv2.CAP_PROP_FOURCC) == mjpg:
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, _WEBCAM_SIZE_WH[0])
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, _WEBCAM_SIZE_WH[1])


def _read_webcam_frames(name: str, capture: cv2.VideoCapture) -> Iterator[Frame]:
    """Not every system gives a webcam's timestamps, so frames are stamped on arrival, by a monotonic clock."""
    timeline = Timeline(_DEFAULT_STEP_S)
    for index in count():
        is_delivered, bgr = capture.read()
        if not is_delivered:
            raise SourceError(name, STOPPED)
        rgb = cast(Pixels, cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB))
        yield replace(Frame.from_rgb(timeline.advance(time.perf_counter()), rgb), index=index)


def _create_picamera() -> Any:
    try:
        from picamera2 import Picamera2
    except ImportError as error:
        raise SourceError(
            PICAMERA, "needs apt's python3-picamera2, and a virtual environment made with --system-site-packages"
        ) from error
    except ValueError as error:  # "numpy.dtype size changed"
        raise SourceError(PICAMERA, "needs the system's NumPy, which pip's hides; run: pip uninstall numpy") from error
    try:
        camera = Picamera2()
    except (IndexError, RuntimeError, OSError) as error:
        raise SourceError(PICAMERA, "not found, or in use") from error
    atexit.unregister(camera.close)  # a camera that is stuck would keep the program from ending
    return camera


def _start_picamera(camera: Any) -> None:
    if "ColorFilterArrangement" not in camera.camera_properties:  # libcamera lists webcams too, which give no RGB
        raise SourceError(PICAMERA, "not found; for a USB camera, give its index, such as 0")
    # Half the sensor's size is its whole view, binned. Left to choose, a Camera Module 3 shows only the middle.
    width, height = camera.sensor_resolution
    raw = {"size": (width // 4 * 2, height // 4 * 2)}
    # Format names are the reverse of the bytes, so this gives RGB.
    main = {"format": "BGR888", "size": (32 * round(_PICAMERA_HEIGHT * width / height / 32), _PICAMERA_HEIGHT)}
    try:
        camera.configure(camera.create_video_configuration(main=main, raw=raw))
        camera.start()
    except (RuntimeError, OSError) as error:
        raise SourceError(PICAMERA, f"cannot be started: {get_first_line(error)}") from error


def _read_picamera_frames(camera: Any) -> Iterator[Frame]:
    timeline = Timeline(_DEFAULT_STEP_S)
    for index in count():
        try:
            with camera.captured_request(wait=_PICAMERA_TIMEOUT_S) as request:
                time_s = timeline.advance(request.get_metadata()["SensorTimestamp"] / 1e9)
                frame = Frame.from_rgb(time_s, request.make_array("main"))
        except TimeoutError as error:
            camera.cancel_all_and_flush()
            raise SourceError(PICAMERA, STOPPED) from error
        yield replace(frame, index=index)
