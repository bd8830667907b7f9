"""Reading label files. docs/evaluating.md specifies the format."""

import difflib
import filecmp
import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

from poseclock.errors import PoseclockError
from poseclock.formats.bundle import Label, list_variants
from poseclock.formats.files import find_media_files
from poseclock.formats.openpose import parse_openpose_path
from poseclock.formats.spreadsheets import normalize_name, read_rows
from poseclock.types import NONE, Segment

MAX_FILE_BYTES = 64 * 2**20
END_TOLERANCE_S = 0.001  # labels are rounded to milliseconds
_MIN_TYPO_SIMILARITY = 0.85  # an unknown variant this similar to a known one is a typo
_FILE_COLUMNS = ("video", "photo", "file", "source")
_NULL_VALUES = ("na", "nan", "null")  # as R, pandas and databases write an empty cell
_OTHER_TIME_COLUMNS = (
    r"start.*|begin.*|from|in|onset|firstframe",
    r"end.*|stop.*|finish.*|to|until|out|offset|duration.*|lastframe",
)
_TIME = re.compile(
    r"(?:(?:(\d{1,9}):)?(\d{1,9}):)?(\d+(?:[.,]\d*)?(?:e[-+]?\d+)?|[.,]\d+)\s*(?:s|sec|secs|seconds)?", re.I
)


@dataclass(frozen=True)
class Row:
    line: int
    label: str
    start_s: float
    end_s: float  # infinite if the row extends to the end of the file
    variant: str | None = None
    athlete: str = ""


class Vocabulary:
    """Resolves a label from its id, display name or alias, ignoring case and spacing.

    An unknown label raises ValueError, with `advice` appended, unless unknown labels are allowed.
    """

    def __init__(self, labels: Sequence[Label], advice: str = "", *, allow_unknown: bool = False) -> None:
        self._ids_by_name = {normalize_name(name): item.id for item in labels for name in (*item.aliases, item.name)}
        self._ids_by_name |= {normalize_name(item.id): item.id for item in labels}
        self._variants = {normalize_name(name): name for name in list_variants(labels)}
        self._advice = advice
        self._allow_unknown = allow_unknown

    def resolve_label(self, word: str) -> str:
        if not (name := normalize_name(word)):
            raise ValueError("it has no label")
        if name in self._ids_by_name or self._allow_unknown:
            return self._ids_by_name.get(name, word)
        close_matches = difflib.get_close_matches(name, self._ids_by_name, 1)
        hint = (
            f"did you mean {self._ids_by_name[close_matches[0]]}?"
            if close_matches
            else f"the labels are {', '.join(sorted({*self._ids_by_name.values()}))}."
        )
        raise ValueError(f"unknown label {word!r}; {hint} {self._advice}".rstrip(". "))

    def resolve_variant(self, word: str) -> str | None:
        """Return the variant id for `word`. An unknown name is accepted unless it resembles a typo of a known one."""
        if normalize_name(word) in _NULL_VALUES:
            return None
        if normalize_name(word).isdigit():
            raise ValueError(f"the variant is {word}; a time with a decimal comma needs quotes")
        close_matches = difflib.get_close_matches(normalize_name(word), self._variants, 1, _MIN_TYPO_SIMILARITY)
        if close_matches and close_matches[0] != normalize_name(word):
            raise ValueError(f"unknown variant {word!r}; did you mean {self._variants[close_matches[0]]}?")
        return self._variants[close_matches[0]] if close_matches else to_id(word) or None


@dataclass(frozen=True)
class LabelledFile:
    """One video or photo, and its rows in the label file at `origin`."""

    path: Path
    origin: Path
    rows: list[Row] = field(default_factory=list)

    def to_segments(self, duration_s: float, last_frame_s: float) -> list[Segment]:
        """Return the labelled segments. A row's times may exceed `duration_s` by at most one frame."""
        for row in self.rows:
            latest_s = row.start_s if math.isinf(row.end_s) else row.end_s
            if latest_s > 2 * duration_s - last_frame_s + END_TOLERANCE_S:
                cause = f"{latest_s:g} s is past the end of {self.path.name} ({duration_s:.2f} s)"
                if latest_s % 60 == 0 and latest_s / 60 <= duration_s + 1:
                    cause += "; a spreadsheet takes 1:03 for hours and minutes, so write 63 or 0:01:03"
                raise PoseclockError(f"{self.origin}: row {row.line}: {cause}")
        return [
            Segment(row.label, row.start_s, min(row.end_s, duration_s), variant=row.variant)
            for row in self.rows
            if row.label != NONE
        ]


def read_labelled_directory(directory: Path, vocabulary: Vocabulary) -> list[LabelledFile]:
    """Read a label file, a directory with a labels.csv, or a directory with one subdirectory per label.

    Every file that a row names must exist.
    """
    path = find_label_file(directory) if directory.is_dir() else directory
    if path is None:
        return _read_label_directories(directory, vocabulary)
    labelled = read_labels(path, vocabulary)
    for item in labelled:
        if not (os.path.isfile(item.path) or parse_openpose_path(item.path)):
            raise PoseclockError(f"{item.origin}: row {item.rows[0].line}: there is no file {item.path}")
    return labelled


def find_label_file(directory: Path) -> Path | None:
    return path if os.path.exists(path := _find_path(directory, "labels.csv", _list_directory)) else None


def read_labels(path: Path, vocabulary: Vocabulary) -> list[LabelledFile]:
    """Read the label file at `path`. File names are relative to its directory, and the files need not exist."""
    files: dict[str, LabelledFile] = {}
    get_file_key = cache(_resolve_parent)
    find_path, resolve_variant = (
        cache(partial(_find_path, path.parent, list_directory=cache(_list_directory))),
        cache(vocabulary.resolve_variant),
    )
    for line, cells in read_rows(path, _parse_header, "video,label,start,end or photo,label", MAX_FILE_BYTES):
        try:
            name = re.sub(r"^'(?=[-=+@])", "", cells["file"]).replace("\\", "/")  # undoes `--csv`'s escaping
            if not name:
                raise ValueError("it names no video or photo")
            interval, variant = _parse_interval(cells.get("start", ""), cells.get("end", "")), cells.get("variant", "")
            row = Row(
                line,
                vocabulary.resolve_label(cells["label"]),
                *interval,
                resolve_variant(variant),
                cells.get("athlete") or cells.get("scene", ""),
            )
        except ValueError as error:
            raise PoseclockError(f"{path}: row {line}: {error}") from error
        file = find_path(name)
        files.setdefault(get_file_key(file), LabelledFile(file, path)).rows.append(row)
    if not files:
        raise PoseclockError(f"{path}: has a header and no rows")
    for labelled in files.values():
        labelled.rows.sort(key=lambda row: row.start_s)
        for first, second in pairwise(labelled.rows):
            if second.start_s < first.end_s - END_TOLERANCE_S:
                raise PoseclockError(f"{path}: row {second.line}: overlaps row {first.line} in {labelled.path.name}")
    return list(files.values())


def match_labels(labelled: Sequence[LabelledFile], sources: Sequence[Path]) -> list[LabelledFile | None]:
    """Return the entry of `labelled` that describes each source, or None. A shared base name is not sufficient.

    A source matches an entry that names the same file, or a byte-identical copy with the same base name. An entry whose
    file does not exist matches the source whose path ends with the entry's relative path, if there is exactly one.
    """
    by_target = {os.path.realpath(item.path): item for item in labelled if os.path.exists(item.path)}
    by_path = {_resolve_parent(item.path): item for item in labelled}
    by_name: dict[str, list[LabelledFile]] = defaultdict(list)
    for item in labelled:
        by_name[_normalize_case(item.path.name)].append(item)
    matches = {
        source: by_path.get(_resolve_parent(source)) or by_target.get(os.path.realpath(source)) for source in sources
    }
    sources_by_missing_path: dict[Path, list[Path]] = defaultdict(list)
    for source in [source for source, match in matches.items() if match is None]:
        candidates = by_name[_normalize_case(source.name)]
        if len(copies := [item for item in candidates if _has_same_content(item.path, source)]) == 1:
            matches[source] = copies[0]
            continue
        missing = [item for item in candidates if not os.path.exists(item.path)]
        suffix_lengths = [_count_suffix_parts(item, source) for item in missing]
        if (longest := max(suffix_lengths, default=0)) and suffix_lengths.count(longest) == 1:
            matches[source] = item = missing[suffix_lengths.index(longest)]
            sources_by_missing_path[item.path].append(source)
    for matched_sources in sources_by_missing_path.values():
        if len({os.path.realpath(source) for source in matched_sources}) > 1:
            matches.update(dict.fromkeys(matched_sources))
    return [matches[source] for source in sources]


def _resolve_parent(path: Path) -> str:
    """Return one spelling of `path`. The last component is not resolved, so each symlink can have its own rows."""
    try:
        return str(Path(os.path.realpath(path.parent), path.name))
    except ValueError:  # the path contains a null byte
        return str(path)


def _has_same_content(first: Path, second: Path) -> bool:
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False


def _count_suffix_parts(item: LabelledFile, source: Path) -> int:
    """Return the number of components in the path that `item`'s rows give if `source` ends with them, or else 0."""
    directory = item.origin.parent
    path = item.path.relative_to(directory) if item.path.is_relative_to(directory) else item.path
    parts = [_normalize_case(part) for part in path.parts if part != os.pardir]
    source_parts = [_normalize_case(part) for part in Path(os.path.normpath(source.absolute())).parts]
    return len(parts) if source_parts[-len(parts) :] == parts else 0


def _read_label_directories(directory: Path, vocabulary: Vocabulary) -> list[LabelledFile]:
    """Label each whole file with the name of its subdirectory."""
    labelled = []
    for subdirectory in sorted(directory.glob("[!.]*/")):
        if files := find_media_files(subdirectory):
            try:
                row = Row(0, vocabulary.resolve_label(subdirectory.name), 0.0, math.inf)
            except ValueError as error:
                raise PoseclockError(
                    f"{subdirectory}: {directory} has no labels.csv, so this name is a label: {error}"
                ) from error
            labelled += [LabelledFile(file, subdirectory, [row]) for file in files]
    if not labelled:
        raise PoseclockError(f"{directory}: has neither a labels.csv nor a subdirectory of media files per label")
    return labelled


def to_id(name: str) -> str:
    """Convert a display name to an id, such as "Half-Lay" to `half_lay`."""
    return re.sub(r"[\W_]+", "_", _normalize_case(name)).strip("_")


def _find_path(directory: Path, name: str, list_directory: Callable[[Path], dict[str, list[str]]]) -> Path:
    """Resolve `name` in `directory`, ignoring case and Unicode normalization as Windows and macOS do."""
    path, parts = directory, Path(name).parts
    for index, part in enumerate(parts):
        if os.path.exists(path / part):
            path /= part
        elif len(matches := list_directory(path).get(_normalize_case(part), [])) == 1:
            path /= matches[0]
        else:
            return path.joinpath(*parts[index:])
    return path


def _list_directory(directory: Path) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    with suppress(OSError):
        for path in directory.iterdir():
            names.setdefault(_normalize_case(path.name), []).append(path.name)
    return names


def _normalize_case(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _parse_header(cells: list[str], path: Path) -> list[str] | None:
    names = [re.sub(r"^(start|end)(time)?(s|sec|seconds)?$", r"\1", normalize_name(cell)) for cell in cells]
    file_column = next((name for name in _FILE_COLUMNS if name in names), None)
    if file_column is None or "label" not in names:
        return None
    if duplicates := [
        name for name in (file_column, "label", "start", "end", "variant", "athlete") if names.count(name) > 1
    ]:
        raise PoseclockError(f"{path}: has two {duplicates[0]} columns")
    missing = [name for name in ("start", "end") if name not in names]
    has_other_times = all(any(re.fullmatch(pattern, name) for name in names) for pattern in _OTHER_TIME_COLUMNS)
    if missing and (file_column == "video" or len(missing) == 1 or has_other_times):
        raise PoseclockError(f"{path}: has no {missing[0]} column; the header is video,label,start,end, in seconds")
    return ["file" if name == file_column else "" if name == "file" else name for name in names]


def _parse_interval(start: str, end: str) -> tuple[float, float]:
    if not start and not end:
        return 0.0, math.inf
    if not start or not end:
        raise ValueError("give both start and end, or neither for the whole file")
    start_s, end_s = _parse_seconds(start), _parse_seconds(end)
    if start_s == end_s == 0:
        return 0.0, math.inf  # a photo, as `--csv` writes it
    if end_s <= start_s:
        raise ValueError(f"the end, {end}, is not after the start, {start}")
    return start_s, end_s


def _parse_seconds(text: str) -> float:
    match = _TIME.fullmatch(text)
    if match and math.isfinite(seconds := float(match[3].replace(",", "."))):
        hours, minutes = int(match[1] or 0), int(match[2] or 0)
        if (not match[2] or seconds < 60) and (not match[1] or minutes < 60):
            return hours * 3600 + minutes * 60 + seconds
    raise ValueError(f"{text!r} is not a time; write seconds, as 63.5 or 1:03.5")
