"""Reading OpenPose's JSON files and the keypoint table of Finocchiaro et al. docs/openpose.md specifies both."""

import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from poseclock.errors import PoseclockError, SourceError, get_first_line
from poseclock.formats.files import parse_json, read_limited
from poseclock.formats.spreadsheets import normalize_name, read_rows
from poseclock.pose.openpose import BODY_25B, convert_to_body_25b, select_main_person
from poseclock.types import Floats, Ints

TABLE_FPS = 24
TABLE_SIZE_WH = (960, 540)
MAX_TABLE_BYTES = 2**30
MAX_JSON_BYTES = 16 * 2**20
MAX_FRAME = 10**7
MAX_PEOPLE = 1000
MAX_NORMALIZED_COORDINATE = 2.0  # OpenPose writes pixels, or optionally fractions of the image

_JSON_NAME = re.compile(r"(.*?)(?:_(\d+))?(?:_keypoints)?\.json", re.I)
_FEATURES = [normalize_name(f"{joint}{axis}") for joint in BODY_25B for axis in "XYC"]
# `nomevideo` and `framevideo` come from an early version of the table.
_COLUMN_ALIASES = {
    "videoname": "video",
    "nomevideo": "video",
    "videoframe": "frame",
    "framevideo": "frame",
    "skillid": "label",
}


@dataclass(frozen=True, eq=False)
class Keypoints:
    """One video's poses. `points` is (n, 25, 3): x, y and confidence in BODY_25B's order, and 0 where missing."""

    source: str
    video: str
    frames: Ints  # frame numbers, ascending
    points: Floats
    is_body_25b: bool = True  # other models lack two of its joints
    fps: float | None = None
    size_wh: tuple[int, int] | None = None
    labels: tuple[str, ...] = ()  # one per frame, as spelled in the table
    rows: tuple[int, ...] = ()  # each frame's row number in the table


def is_openpose(path: Path) -> bool:
    """Return whether the file or directory at `path` is OpenPose output, judging by file names."""
    return any(_find_json_files(path)) if os.path.isdir(path) else path.suffix.lower() in (".json", ".csv")


def parse_openpose_path(path: Path) -> tuple[Path, str] | None:
    """Split a path such as `table.csv#flag1` into the OpenPose output and the video name, or return None."""
    file_name, _, video = path.name.rpartition("#")
    for source, name in ((path, ""), (path.parent / file_name, video)) if file_name else ((path, ""),):
        if os.path.exists(source) and is_openpose(source):
            return source, name
    return None


def is_table(path: Path) -> bool:
    """Return whether the file starts with the header of a keypoint table."""
    try:
        with path.open("rb") as file:
            cells = re.split(r"[,;\t|\r\n]", file.read(2**14).decode("ascii", "ignore"))
            return _FEATURES[0] in map(normalize_name, cells)
    except OSError:
        return False


def read_openpose(path: Path) -> list[Keypoints]:
    """Return the videos in a keypoint table, a directory of JSON files, or one JSON file."""
    if not os.path.exists(path):
        raise SourceError(str(path), "no such file")
    try:
        suffix = path.suffix.lower()
        is_table_file = path.is_file() and suffix != ".json" and (suffix == ".csv" or is_table(path))
        videos = _read_table(path) if is_table_file else _read_json(path)
    except SourceError:
        raise
    except PoseclockError as error:
        raise SourceError(str(path), str(error).removeprefix(f"{path}: ")) from error
    if not videos:
        raise SourceError(str(path), "contains no OpenPose frames")
    return videos


def _parse_header(cells: list[str], path: Path) -> list[str] | None:
    names = [_COLUMN_ALIASES.get(name, name) for name in map(normalize_name, cells)]
    if _FEATURES[0] not in names:
        return None
    for name, column_name in zip(
        (*_FEATURES, "video", "frame"), (*_FEATURES, "video_name", "video_frame"), strict=True
    ):
        if names.count(name) != 1:
            raise PoseclockError(f"{path}: needs one {column_name} column, and has {names.count(name)}")
    if names.count("label") > 1:
        raise PoseclockError(f"{path}: has two skill_id columns")
    return names


def _read_table(path: Path) -> list[Keypoints]:
    numbers = array("f")
    videos: dict[str, dict[int, tuple[int, int, str]]] = defaultdict(dict)
    expected_header = "NoseX,NoseY,NoseC,...,video_name,video_frame,skill_id"
    for index, (line, cells) in enumerate(read_rows(path, _parse_header, expected_header, MAX_TABLE_BYTES)):
        try:
            numbers.extend([float(cells[name].replace(",", ".")) for name in _FEATURES])
            frame = float(cells["frame"].replace(",", "."))
        except ValueError as error:
            raise PoseclockError(f"row {line}: {str(error).rpartition(': ')[2]} is not a number") from error
        if not (frame.is_integer() and 0 <= frame <= MAX_FRAME and cells["video"]):
            raise PoseclockError(f"row {line}: video_name must be set, and video_frame must be 0 to {MAX_FRAME:,}")
        first_row = videos[cells["video"]].setdefault(int(frame), (index, line, cells.get("label", "")))
        if first_row[0] != index:
            raise PoseclockError(f"row {line}: repeats the video and frame of row {first_row[1]}")
    points, results = np.frombuffer(numbers, np.float32).reshape(-1, len(BODY_25B), 3), []
    for video, rows_by_frame in videos.items():
        frames = sorted(rows_by_frame)
        indices, lines, labels = zip(*(rows_by_frame[frame] for frame in frames), strict=True)
        video_points = points[list(indices)]
        if (invalid := np.flatnonzero(~(abs(video_points) < MAX_NORMALIZED_COORDINATE).all(axis=(1, 2)))).size:
            raise PoseclockError(f"row {lines[invalid[0]]}: x, y and confidence must be fractions, from 0 to 1")
        source = f"{path}#{video}"
        results.append(
            Keypoints(source, video, np.array(frames), video_points, True, TABLE_FPS, TABLE_SIZE_WH, labels, lines)
        )
    return results


def _find_json_files(directory: Path) -> Iterator[Path]:
    return directory.glob("[!.]*_keypoints.json")


def _read_json(path: Path) -> list[Keypoints]:
    videos: dict[str, dict[int, Floats | None]] = defaultdict(dict)
    for file in sorted(_find_json_files(path)) if path.is_dir() else [path]:
        name = _JSON_NAME.fullmatch(file.name)
        video, frame = (name[1], int(name[2] or 0)) if name else (file.name, 0)
        if frame > MAX_FRAME and file == path:  # the number is a photo's date
            frame = 0
        if frame > MAX_FRAME:
            raise SourceError(str(file), f"its frame number is over the limit of {MAX_FRAME:,}")
        if frame in videos[video]:
            raise SourceError(str(file), f"another file is also frame {frame} of {video}")
        videos[video][frame] = _read_main_person(file)
    results = []
    for video, points_by_frame in videos.items():
        source, frames = f"{path}#{video}" if len(videos) > 1 else str(path), sorted(points_by_frame)
        try:
            points, is_body_25b = convert_to_body_25b([points_by_frame[frame] for frame in frames])
        except ValueError as error:
            raise SourceError(source, str(error)) from error
        results.append(Keypoints(source, video, np.array(frames), points, is_body_25b))
    return results


def _read_main_person(file: Path) -> Floats | None:
    try:
        return select_main_person(_parse_people(parse_json(read_limited(file, MAX_JSON_BYTES))))
    except PoseclockError as error:
        raise SourceError(str(file), str(error).removeprefix(f"{file}: ")) from error
    except ValueError as error:
        raise SourceError(str(file), f"not OpenPose's JSON: {get_first_line(error)}") from error


def _parse_people(frame: Any) -> list[Floats]:
    if not isinstance(frame, dict) or not isinstance(people := frame.get("people"), list):
        raise ValueError("it has no list of people")
    if len(people) > MAX_PEOPLE:
        raise ValueError(f"over the limit of {MAX_PEOPLE:,} people")
    poses = []
    for number, person in enumerate(people, 1):
        try:
            points = np.array(person["pose_keypoints_2d"], float).reshape(-1, 3)
        except (ValueError, LookupError, TypeError, OverflowError) as error:
            raise ValueError(f"person {number} has no pose_keypoints_2d of three numbers for each joint") from error
        if (invalid := points[~(abs(points) < 1e6)]).size:
            raise ValueError(f"person {number} has {invalid[0]:g} among its keypoints; a missing joint is three zeros")
        poses.append(points.astype(np.float32))
    return poses
