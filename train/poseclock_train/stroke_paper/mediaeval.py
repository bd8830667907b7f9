"""Reads TTStroke-21 in MediaEval's layouts, and writes submissions in MediaEval's format."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from poseclock.errors import PoseclockError
from poseclock.formats.bundle import Label
from poseclock.formats.files import (
    MAX_NESTING,
    find_media_files,
    is_video,
    make_directory,
    read_limited,
    write_atomically,
)
from poseclock.formats.labels import Vocabulary
from poseclock.formats.spreadsheets import normalize_name
from poseclock_train.stroke_paper.actions import Action, Experiment, read_frame_times_s

TASK = "classificationTask"
MAX_XML_BYTES = 8 * 2**20
MAX_ELEMENTS = 100_000
_TECHNIQUES = {
    "Serve": ("Backspin", "Loop", "Sidespin", "Topspin"),
    "Offensive": ("Hit", "Loop", "Flip"),
    "Defensive": ("Push", "Block", "Backspin"),
}
CLASSES = [
    f"{kind} {hand} {technique}"
    for kind, techniques in _TECHNIQUES.items()
    for hand in ("Forehand", "Backhand")
    for technique in techniques
]
NEGATIVE = "Negative"  # the class for no stroke, added in 2022
_VOCABULARY = Vocabulary([Label(name, name) for name in (*CLASSES, NEGATIVE)])
_UNKNOWN = "unknown"


def find_task_directory(path: Path) -> Path | None:
    return next(
        (candidate for candidate in (path / TASK, path / "data" / TASK, path) if (candidate / "train").is_dir()), None
    )


def read_task(task_directory: Path) -> Experiment:
    """Return an experiment that scores the test set if it has labels, and otherwise the validation set."""
    training, valid, test = (
        [action for name in names for action in _read_set(task_directory / name)]
        for names in (["train"], ["valid", "validation"], ["test"])
    )
    is_scored = bool(test) and all(action.label for action in test)
    fold = (training + valid, test) if is_scored else (training, valid)
    if not all(fold):
        raise PoseclockError(f"{task_directory}: needs strokes in train, and labelled ones in valid or test")
    classes = [*CLASSES, *[NEGATIVE] * any(action.label == NEGATIVE for split in fold for action in split)]
    description = (
        f"{len(fold[0])} strokes to train on, and {len(fold[1])} to score from {'test' if is_scored else 'valid'}."
    )
    return Experiment(classes, [fold], test, description)


def write_submission(task_directory: Path, actions: Sequence[Action], labels: Sequence[str], directory: Path) -> None:
    """Write the test set's XML files with each `move` filled in, or for a set of clips one file with their classes."""
    files: dict[str, ElementTree.Element] = defaultdict(lambda: ElementTree.Element("video"))
    if xml_paths := _list_xml_files(task_directory / "test"):
        files |= {path.stem: files[path.stem] for path in xml_paths}
        for action, label in zip(actions, labels, strict=True):
            ElementTree.SubElement(
                files[action.video.stem], "action", begin=str(action.begin), end=str(action.end), move=label
            )
    else:
        files["test"] = ElementTree.Element("videos")
        for action, label in zip(actions, labels, strict=True):
            ElementTree.SubElement(files["test"], "video", {"name": action.video.name, "class": label})
    make_directory(directory)
    for stem, root in files.items():
        ElementTree.indent(root)
        with write_atomically(directory / f"{stem}.xml") as temporary_path:
            ElementTree.ElementTree(root).write(temporary_path, "utf-8", xml_declaration=True)


def get_coarse_labels(label: str) -> dict[str, str]:
    """Return the parts of `label` that the paper's three coarse scores compare."""
    kind, hand, *_ = label.split() * 2
    return {"hand": hand, "type": kind, "hand and type": f"{kind} {hand}"}


def _list_xml_files(directory: Path) -> list[Path]:
    return sorted(path for path in directory.glob("[!.]*") if path.suffix.lower() == ".xml")


def _group_videos_by_stem(directory: Path) -> dict[str, list[Path]]:
    videos: dict[str, list[Path]] = {}
    for path in filter(is_video, find_media_files(directory)):
        videos.setdefault(path.stem, []).append(path)
    return videos


def _read_set(directory: Path) -> Iterator[Action]:
    if xml_paths := _list_xml_files(directory):
        search_directories = (directory.parent / "videos", directory.parent.parent / "videos", directory)
        videos = {stem: paths for parent in search_directories for stem, paths in _group_videos_by_stem(parent).items()}
        for path in xml_paths:
            if path.stem not in videos:
                raise PoseclockError(
                    f"{path}: there is no video {path.stem} in {search_directories[0]} or {search_directories[1]}"
                )
            first, video = videos[path.stem][0], videos[path.stem][-1]
            if len({candidate.parent for candidate in videos[path.stem]}) > 1:
                raise PoseclockError(f"{path}: matches both {first} and {video}; rename or remove one of them")
            yield from _read_xml(path, video)
        return
    for clip in filter(is_video, find_media_files(directory)):
        try:
            label = _resolve_label(_UNKNOWN if clip.parent == directory else clip.parent.name, directory)
        except ValueError as error:
            raise PoseclockError(f"{clip if clip.parent == directory else clip.parent}: {error}") from error
        yield Action(clip, 0, len(read_frame_times_s(clip)), label)


def _parse_elements(path: Path) -> list[tuple[str, dict[str, str]]]:
    """Return each element's tag and attributes, root first. Plain expat stops as soon as a handler raises."""
    elements: list[tuple[str, dict[str, str]]] = []
    open_tags: list[str] = []

    def on_start_element(tag: str, attributes: dict[str, str]) -> None:
        elements.append((tag, attributes))
        open_tags.append(tag)
        if len(open_tags) > MAX_NESTING:
            raise PoseclockError(f"{path}: its nesting is over the limit of {MAX_NESTING} levels")
        if len(elements) > MAX_ELEMENTS:
            raise PoseclockError(f"{path}: over the limit of {MAX_ELEMENTS:,} elements")

    def on_doctype(name: str, system_id: str | None, public_id: str | None, has_declarations: bool) -> None:
        if has_declarations:  # entities and default attributes expand at each use
            raise PoseclockError(f"{path}: its DOCTYPE has declarations, which are not read; remove it")

    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.StartDoctypeDeclHandler = on_start_element, on_doctype
    parser.EndElementHandler = lambda tag: open_tags.pop()
    try:
        parser.Parse(read_limited(path, MAX_XML_BYTES).lstrip(b" \t\r\n"), True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise PoseclockError(f"{path}: malformed XML: {error}") from error
    return elements


def _read_xml(path: Path, video: Path) -> Iterator[Action]:
    (root, _), *inner = _parse_elements(path)
    if root.lower() != "video":
        raise PoseclockError(f"{path}: the root element must be <video>, got <{root}>")
    elements = [(tag, {name.lower(): value.strip() for name, value in attributes.items()}) for tag, attributes in inner]
    if misnamed := [
        tag for tag, values in elements if "begin" in values and "move" in values and tag.lower() != "action"
    ]:
        raise PoseclockError(f"{path}: a stroke is an <action>, and not <{misnamed[0]}>")
    frame_count = len(read_frame_times_s(video))
    for number, values in enumerate((values for tag, values in elements if tag.lower() == "action"), 1):
        try:
            if not all(values.get(edge, "").isdecimal() for edge in ("begin", "end")):
                raise ValueError("begin and end must be non-negative integer frame indices")
            if not (begin := int(values["begin"])) < (end := int(values["end"])):
                raise ValueError(f"end must be greater than begin, got begin={begin} and end={end}")
            if end > frame_count:
                raise ValueError(f"frame {end} is past the end of {video.name}, which has {frame_count} frames")
            yield Action(video, begin, end, _resolve_label(values.get("move", _UNKNOWN), path.parent))
        except ValueError as error:
            raise PoseclockError(f"{path}: action {number}: {error}") from error


def _resolve_label(word: str, directory: Path) -> str | None:
    if normalize_name(word) != _UNKNOWN:
        return _VOCABULARY.resolve_label(word)
    if directory.name != "test":
        raise ValueError("the class is missing, which is allowed only in the test set")
    return None
