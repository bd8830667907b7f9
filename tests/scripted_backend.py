"""A pose back end that answers from a script, so that the sampler and tracker run with no pose model and no video."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from poseclock import Engine, Frame, Pose, Settings, Stream
from poseclock.analysis import get_finished_segments
from poseclock.config import PipelineConfig
from poseclock.pose import joints
from poseclock.pose.backend import PoseEstimate, Roi
from support import PLANCHE, get_true_pose

SIZE_WH = 640, 240
GOOD_QUALITY = 0.7


@cache
def _get_landmarks(scene_time_s):
    landmarks = get_true_pose(PLANCHE, scene_time_s).landmarks.copy()
    landmarks[:, :3] = (landmarks[:, :3] - (320, 300, 0)) * 0.3
    return landmarks


@dataclass(frozen=True)
class Person:
    """Crouches, and holds a planche from `start_s` to `end_s`. Entry and exit take `move_s` each."""

    x_px: float = 320
    start_s: float = 1e3
    end_s: float = 2e3
    move_s: float = 0.5
    visible_s: tuple[float, float] = (0, 1e3)
    hidden_s: tuple[float, float] = (0, 0)
    quality: float = GOOD_QUALITY

    def get_estimate(self, time_s):
        if not self.visible_s[0] <= time_s < self.visible_s[1] or self.hidden_s[0] <= time_s < self.hidden_s[1]:
            return None
        keyframes_s = self.start_s - self.move_s, self.start_s, self.end_s, self.end_s + self.move_s
        scene_time_s = round(float(np.interp(time_s, keyframes_s, (0.6, 1.1, 3.1, 3.6))), 2)
        landmarks = _get_landmarks(scene_time_s) + np.array([self.x_px, 140, 0, 0])
        hips = landmarks[[*joints.HIPS], :2].mean(axis=0)
        return PoseEstimate(Pose(time_s, landmarks), Roi(*hips.tolist(), 150), self.quality)


class ScriptedBackend:
    """Records the time of every call in `detect_times_s` and `estimate_times_s`."""

    def __init__(self, *people):
        self.people, self.detect_times_s, self.estimate_times_s = people, [], []

    def get_estimates(self, time_s):
        return [estimate for person in self.people if (estimate := person.get_estimate(time_s))]

    def detect(self, frame, roi):
        self.detect_times_s.append(frame.time_s)
        return [estimate.roi for estimate in self.get_estimates(frame.time_s) if _is_inside(estimate.roi, roi)]

    def estimate(self, frame, roi):
        self.estimate_times_s.append(frame.time_s)
        return next((estimate for estimate in self.get_estimates(frame.time_s) if _is_inside(estimate.roi, roi)), None)

    def draw_frame(self, time_s):
        """Return a frame of stick figures, so that the motion measurements agree with the poses."""
        rgb = np.full((SIZE_WH[1], SIZE_WH[0], 3), 200, np.uint8)
        for estimate in self.get_estimates(time_s):
            cv2.polylines(rgb, estimate.pose.xy_px[joints.BONES].round().astype(np.int32), False, (0, 0, 0), 6)
        return Frame.from_rgb(time_s, rgb)


def _is_inside(person, roi):
    return max(abs(person.x_px - roi.x_px), abs(person.y_px - roi.y_px)) < roi.side_px / 2


def run_script(*people, duration_s=5, fps=30, live=False, config=None, **settings):
    """Return the finished holds, every observation, and the back end with its record of calls."""
    engine, observations = Engine(Settings(**settings), config or PipelineConfig()), []
    backend = engine.backend = ScriptedBackend(*people)
    stream = Stream(engine, observations.append, live=live)
    frames = (backend.draw_frame(index / fps) for index in range(round(duration_s * fps)))
    events = [event for frame in frames for event in stream.push(frame)]
    return get_finished_segments(events + stream.close()), observations, backend
