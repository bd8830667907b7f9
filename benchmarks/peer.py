"""Stock MediaPipe. This script runs in an environment that has `mediapipe` 0.10.21.

peer.py OUTPUT_DIRECTORY CLIP...
    Write N.npy for clip N: (frames, 33, 4) in pixels, with NaN where nobody was detected.
peer.py OUTPUT.task
    Write the full pose models in the format that MediaPipe's JavaScript loads.
"""

import sys
import zipfile
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from mediapipe.python.solutions.pose import Pose

# Each model's source file, and the mean and standard deviation that normalize its input.
_MODELS = {
    "pose_detector.tflite": ("pose_detection/pose_detection.tflite", 127.5, 127.5),
    "pose_landmarks_detector.tflite": ("pose_landmark/pose_landmark_full.tflite", 0.0, 255.0),
}


def write_landmarks(output_directory: Path, clips: list[str]) -> None:
    with Pose(model_complexity=1) as pose:
        for index, clip in enumerate(clips):
            capture, rows = cv2.VideoCapture(clip), []
            while (frame := capture.read())[0]:
                height, width = frame[1].shape[:2]
                body = pose.process(cv2.cvtColor(frame[1], cv2.COLOR_BGR2RGB)).pose_landmarks
                points = [(p.x, p.y, p.z, p.visibility) for p in body.landmark] if body else np.full((33, 4), np.nan)
                rows.append(np.multiply(points, (width, height, width, 1), dtype=np.float32))
            np.save(output_directory / f"{index}.npy", np.array(rows))
            pose.reset()


def write_task_file(path: str) -> None:
    # This import must not count in the time of `write_landmarks`.
    from mediapipe.tasks.python.metadata.metadata_writers.metadata_writer import MetadataWriter

    with zipfile.ZipFile(path, "w") as archive:
        for name, (source, mean, deviation) in _MODELS.items():
            writer = MetadataWriter(bytearray((files("mediapipe") / "modules" / source).read_bytes()))
            archive.writestr(name, bytes(writer.add_image_input([mean], [deviation]).populate()[0]))


if __name__ == "__main__":
    write_landmarks(Path(sys.argv[1]), sys.argv[2:]) if sys.argv[2:] else write_task_file(sys.argv[1])
