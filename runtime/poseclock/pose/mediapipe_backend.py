"""The `mediapipe` package's own pose solution, as an opt-in back end."""

from typing import Any

import numpy as np

from poseclock.errors import MissingExtraError
from poseclock.pose import joints
from poseclock.pose.backend import PoseEstimate, Roi
from poseclock.sources.frame import Frame
from poseclock.types import Floats, Pixels, Pose

_CROP_PX = 512
_ROI_SCALE = 1.2  # MediaPipe runs its detector on every crop, and takes its ROI from inside the crop


def create_solution(*, static_image_mode: bool) -> Any:
    try:
        from mediapipe.python.solutions.pose import Pose as Solution
    except ImportError as error:
        raise MissingExtraError("MediaPipe's own package (Python 3.11 or 3.12)", "mediapipe") from error
    return Solution(static_image_mode=static_image_mode, model_complexity=1)


def estimate_landmarks(pose_solution: Any, rgb: Pixels) -> Floats | None:
    """Return (33, 4) landmarks with x, y and z in fractions of the image, or None if there is no person."""
    result = pose_solution.process(rgb).pose_landmarks
    return None if result is None else np.array([(p.x, p.y, p.z, p.visibility) for p in result.landmark])


class StockMediaPipe:
    """A stateless back end, because the tracker follows several people and revisits earlier frames."""

    def __init__(self) -> None:
        self._solution = create_solution(static_image_mode=True)

    def detect(self, frame: Frame, roi: Roi) -> list[Roi]:
        estimate = self._estimate_in_roi(frame, roi)
        return [estimate.roi] if estimate else []

    def estimate(self, frame: Frame, roi: Roi) -> PoseEstimate | None:
        return self._estimate_in_roi(frame, Roi(roi.x_px, roi.y_px, _ROI_SCALE * roi.side_px, roi.angle_rad))

    def _estimate_in_roi(self, frame: Frame, roi: Roi) -> PoseEstimate | None:
        landmarks = estimate_landmarks(self._solution, frame.crop(roi.to_image, _CROP_PX, black_border=True))
        if landmarks is None:
            return None
        landmarks[:, 2] *= roi.side_px
        xy_px = landmarks[:, :2] = roi.to_image_coordinates(landmarks[:, :2])
        hips, shoulders = xy_px[list(joints.HIPS)].mean(axis=0), xy_px[list(joints.SHOULDERS)].mean(axis=0)
        radius_ratio = np.linalg.norm(xy_px - hips, axis=1).max() / max(float(np.linalg.norm(shoulders - hips)), 1e-6)
        next_roi = Roi.from_keypoints(hips, hips + radius_ratio * (shoulders - hips))
        return PoseEstimate(Pose(frame.time_s, landmarks), next_roi, float(landmarks[joints.BODY, 3].mean()))
