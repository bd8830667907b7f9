"""Pose files: every pose in one video or photo, as NumPy arrays. docs/extracting.md gives the format."""

import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from poseclock.analysis import Analysis
from poseclock.errors import PoseclockError
from poseclock.formats.files import open_member, open_zip, write_atomically
from poseclock.types import LANDMARK_COUNT, Floats, Ints

FORMAT = 1
SUFFIX = ".npz"
MAX_FILE_BYTES = 2 * 2**30
MAX_WARNINGS = 1000


@dataclass(frozen=True, eq=False)
class Recording:
    """The last four fields have one row for each pose, and each track's rows are in time order."""

    source: str
    duration_s: float  # 0 for a photo
    size_wh: tuple[int, int]
    warnings: tuple[str, ...]
    frame_times_s: Floats
    tracks: Ints
    times_s: Floats
    landmarks: Floats
    usable: NDArray[np.bool_]  # false for a poor pose, or one with both legs outside the frame

    @classmethod
    def from_analysis(cls, analysis: Analysis) -> "Recording":
        rows = [(observation, observation.pose) for observation in analysis.looks if observation.pose]
        return cls(
            Path(analysis.source).name,
            analysis.duration,
            analysis.size_wh,
            tuple(analysis.warnings),
            np.array(analysis.frame_times_s),
            np.array([observation.track for observation, _ in rows], np.int32),
            np.array([observation.time_s for observation, _ in rows]),
            np.array([pose.landmarks for _, pose in rows], np.float32).reshape(-1, LANDMARK_COUNT, 4),
            np.array([observation.flaw is None for observation, _ in rows], bool),
        )


def write_recording(recording: Recording, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        np.savez_compressed(
            temporary_path,
            format=FORMAT,
            source=recording.source,
            duration_s=recording.duration_s,
            size_wh=recording.size_wh,
            warnings=recording.warnings,
            frame_times_s=recording.frame_times_s,
            tracks=recording.tracks,
            times_s=recording.times_s,
            landmarks=recording.landmarks,
            usable=recording.usable,
        )


def read_recording(path: Path) -> Recording:
    with open_zip(path, "a pose file", MAX_FILE_BYTES) as archive:
        if (file_format := int(_read_array(archive, "format", "iu", ()))) > FORMAT:
            raise PoseclockError(f"{path}: pose file format {file_format} needs a newer poseclock")
        width, height = _read_array(archive, "size_wh", "iu", (2,)).tolist()
        duration_s = float(_read_array(archive, "duration_s", "fiu", ()))
        # NumPy stores an empty tuple with a float dtype.
        if len(warnings := _read_array(archive, "warnings", "Uf", (None,))) > MAX_WARNINGS:
            raise ValueError(f"over the limit of {MAX_WARNINGS:,} warnings")
        frame_times_s = _read_array(archive, "frame_times_s", "fiu", (None,))
        tracks = _read_array(archive, "tracks", "iu", (None,))
        times_s = _read_array(archive, "times_s", "fiu", tracks.shape)
        if not len(frame_times_s) or not all(np.isfinite(time).all() for time in (duration_s, frame_times_s, times_s)):
            raise ValueError("its times are missing or not finite")
        return Recording(
            str(_read_array(archive, "source", "U", ())),
            duration_s,
            (width, height),
            tuple(map(str, warnings.tolist())),
            frame_times_s,
            tracks,
            times_s,
            _read_array(archive, "landmarks", "f", (len(tracks), LANDMARK_COUNT, 4)),
            _read_array(archive, "usable", "b", tracks.shape),
        )


def _read_array(
    archive: zipfile.ZipFile, name: str, dtype_kinds: str, expected_shape: tuple[int | None, ...]
) -> NDArray[Any]:
    """Validate the header before NumPy allocates the declared size. None in `expected_shape` matches any length."""
    with open_member(archive, member_name := f"{name}.npy") as member:
        if np.lib.format.read_magic(member) != (1, 0):  # later versions allow a header of 4 GB
            raise ValueError(f"{name} is not in version 1 of NumPy's format")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        has_expected_shape = len(shape) == len(expected_shape) and all(
            expected in (None, size) for expected, size in zip(expected_shape, shape, strict=True)
        )
        if not (has_expected_shape and dtype.kind in dtype_kinds and dtype.itemsize):
            raise ValueError(f"{name} is {dtype} of shape {shape}")
        if math.prod(shape) * dtype.itemsize != archive.getinfo(member_name).file_size - member.tell():
            raise ValueError(f"{name} does not have the size that it declares")
        member.seek(0)
        return np.asarray(np.lib.format.read_array(member))
