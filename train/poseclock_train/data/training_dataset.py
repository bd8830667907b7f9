"""The training inputs, read and validated before training starts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from poseclock.engine import Settings
from poseclock.errors import PoseclockError, SourceError
from poseclock.formats.bundle import Label
from poseclock.formats.files import find_media_files, is_photo
from poseclock.formats.labels import Vocabulary, find_label_file, to_id
from poseclock.formats.openpose import Keypoints
from poseclock.formats.spreadsheets import normalize_name
from poseclock.sources.keypoints import convert_keypoints
from poseclock.types import NONE
from poseclock_train.data.annotated_clips import AnnotatedClip
from poseclock_train.data.examples import LabelSet
from poseclock_train.data.extraction import Extractor, ProgressCallback
from poseclock_train.data.labelled_inputs import LabelledInput, read_labelled_inputs
from poseclock_train.data.pose_files import Recording, read_recording
from poseclock_train.simulation.rallies import SIMULATED_STROKES
from poseclock_train.simulation.skills import BUILT_IN_DIRECTORY, Skill, load_skills

_UNKNOWN_LABEL_HINT = "To teach a new skill from footage, give --skill exactly that name"
_DEFAULT_VARIANT = "full"
NO_STROKE = Label(NONE, "None", ("no stroke", "neutral", "background"))


@dataclass(frozen=True)
class TrainingDataset:
    skills: Mapping[str, Skill]  # those that have a description
    clips: Sequence[AnnotatedClip]
    label_set: LabelSet


@dataclass(frozen=True)
class TrainingInputs:
    """The descriptions and labelled inputs, validated as far as is possible without decoding any footage."""

    skills: Mapping[str, Skill]
    labels: Mapping[str, Label]  # every label that the footage may use
    items: Sequence[LabelledInput]

    @classmethod
    def read_holds(
        cls, inputs: Sequence[Path], new_names: Sequence[str], use_built_in: bool, settings: Settings
    ) -> "TrainingInputs":
        """Read the inputs of a hold model. `new_names` are the skills that only the footage defines."""
        descriptions, labelled_paths = _partition_inputs(inputs)
        skills = load_skills(
            [BUILT_IN_DIRECTORY if use_built_in else BUILT_IN_DIRECTORY / f"{NONE}.toml", *descriptions]
        )
        labels = {
            label: Label(label, skill.name, skill.aliases, skill.variants if label in skills else ())
            for label, skill in (load_skills() | skills).items()
        }
        new_labels = []
        for name in new_names:
            if not to_id(name):
                raise PoseclockError(f"--skill {name!r}: a name needs a letter or a digit")
            matches = (label.id for label in labels.values() if normalize_name(name) in _get_spellings(label))
            new_labels.append(next(matches, to_id(name)))
            display_name = name.strip() if name != to_id(name) else name.replace("_", " ").capitalize()
            labels.setdefault(new_labels[-1], Label(to_id(name), display_name))
        _check_unique_spellings(list(labels.values()))
        vocabulary = Vocabulary(list(labels.values()), _UNKNOWN_LABEL_HINT)
        items = [
            item for path in labelled_paths for item in read_labelled_inputs(path, vocabulary, settings.openpose_fps)
        ]
        used = {row.label for item in items for row in item.labelled.rows}
        if unused := [label for label in new_labels if label not in used and label not in skills]:
            raise PoseclockError(f"--skill {unused[0]}: no video or photo has this label")
        if {*skills, *used} == {NONE}:
            raise PoseclockError("there is no skill to learn; give a description, or labelled footage")
        return cls(skills, labels, items)

    @classmethod
    def read_strokes(cls, inputs: Sequence[Path], settings: Settings) -> "TrainingInputs":
        """Read the inputs of a stroke model. Every label in the footage is a stroke."""
        descriptions, labelled_paths = _partition_inputs(inputs)
        if descriptions:
            raise PoseclockError(f"{descriptions[0]}: describes a hold; strokes are learnt from labelled videos")
        labels, vocabulary = {NONE: NO_STROKE}, Vocabulary([NO_STROKE], allow_unknown=True)
        items = [
            item for path in labelled_paths for item in read_labelled_inputs(path, vocabulary, settings.openpose_fps)
        ]
        if photos := [item.source for item in items if isinstance(item.source, Path) and is_photo(item.source)]:
            raise PoseclockError(f"{photos[0]}: is a photo, and strokes are learnt from video")
        label_ids = {normalize_name(row.label): to_id(row.label) for item in items for row in item.labelled.rows}
        for label in sorted(label_ids.values() if items else SIMULATED_STROKES):
            labels.setdefault(label, Label(label, label.replace("_", " ").capitalize()))
        if len(labels) == 1:
            raise PoseclockError("there is no stroke to learn; give a directory with a subdirectory for each stroke")

        def normalize_labels(item: LabelledInput) -> LabelledInput:
            rows = [replace(row, label=label_ids[normalize_name(row.label)]) for row in item.labelled.rows]
            return replace(item, labelled=replace(item.labelled, rows=rows))

        return cls({}, labels, [*map(normalize_labels, items)])

    @property
    def files(self) -> list[Path]:
        return list(dict.fromkeys(item.source for item in self.items if isinstance(item.source, Path)))

    def load_dataset(
        self, extractor: Extractor, progress: ProgressCallback, warn: Callable[[str], None]
    ) -> TrainingDataset:
        """Extract the footage's poses, or read them from the cache, and attach the labels."""
        recordings = {}
        for result in extractor.extract(self.files, progress) if self.files else ():
            if isinstance(result, SourceError):
                labelled = next(item.labelled for item in self.items if str(item.source) == result.source)
                location = f"{labelled.origin}: row {labelled.rows[0].line}: " if labelled.rows[0].line else ""
                raise PoseclockError(f"{location}{result}")
            recordings[result.source] = result.sha256, read_recording(result.pose_file)
        has_variants, clips = {row.label for item in self.items for row in item.labelled.rows if row.variant}, []
        for item in self.items:
            if isinstance(source := item.source, Path):
                sha256, recording = recordings[source]
            else:
                sha256, recording = item.compute_sha256(), _create_recording(source, extractor.settings)
            segments = [
                replace(hold, variant=hold.variant or _DEFAULT_VARIANT) if hold.label in has_variants else hold
                for hold in item.labelled.to_segments(recording.duration_s, recording.frame_times_s[-1])
            ]
            athletes = (normalize_name(row.athlete) for row in item.labelled.rows if row.athlete)
            clips.append(clip := AnnotatedClip(item.name, sha256, frozenset(athletes), recording, segments))
            name = source if isinstance(source, Path) else source.source
            if missing := sorted({segment.label for segment in segments} - clip.labels):
                warn(f"{name}: no usable pose of its {missing[0]} was found; the whole athlete must be in the frame")
            elif not clip.subsets:
                warn(f"{name}: no person was detected, so the file is skipped")
        return TrainingDataset(self.skills, [clip for clip in clips if clip.subsets], self._build_label_set(clips))

    def _build_label_set(self, clips: Sequence[AnnotatedClip]) -> LabelSet:
        subsets = [subset for clip in clips for subset in clip.subsets]
        required = {NONE, *self.skills, *(segment.label for clip in clips for segment in clip.segments)}
        if missing := sorted(required - {NONE, *self.skills, *(subset.label for subset in subsets)}):
            raise PoseclockError(f"{missing[0]}: no usable pose was found in any of its footage")
        labels = []
        for label in (self.labels[name] for name in sorted(required, key=lambda name: (name != NONE, name))):
            variants = (subset.variant for subset in subsets if subset.label == label.id and subset.variant)
            labels.append(replace(label, variants=tuple(dict.fromkeys((*label.variants, *variants)))))
        return LabelSet(tuple(labels))


def _partition_inputs(inputs: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Return the paths of the descriptions and of the labelled footage. A directory may contain both."""
    descriptions, labelled_paths = [], []
    for path in {path.resolve(): path for path in inputs}.values():
        if not path.exists():
            raise PoseclockError(f"{path}: no such file or directory")
        if path.is_dir():
            descriptions += (toml_paths := sorted(path.glob("[!.]*.toml")))
            if find_label_file(path) or not toml_paths or any(map(find_media_files, path.glob("[!.]*/"))):
                labelled_paths.append(path)
        elif ".toml" in map(str.lower, path.suffixes):  # Notepad appends .txt
            descriptions.append(path)
        elif path.suffix.lower() in (".csv", ".tsv", ".txt"):
            labelled_paths.append(path)
        else:
            raise PoseclockError(f"{path}: has no label; list it in a labels.csv, and give that file or its directory")
    return descriptions, labelled_paths


def _get_spellings(label: Label) -> set[str]:
    return {normalize_name(name) for name in (label.id, label.name, *label.aliases)}


def _check_unique_spellings(labels: Sequence[Label]) -> None:
    ids_by_spelling: dict[str, str] = {}
    for label in labels:
        for spelling in sorted(_get_spellings(label)):
            if (other := ids_by_spelling.setdefault(spelling, label.id)) != label.id:
                raise PoseclockError(f"{label.id} and {other} are both called {spelling!r}; change a name or an alias")


def _create_recording(keypoints: Keypoints, settings: Settings) -> Recording:
    clip = convert_keypoints(keypoints, "blazepose", settings.openpose_fps, settings.openpose_size)
    rows = np.flatnonzero(clip.usable)
    poses = (np.zeros(len(rows), np.int32), clip.times_s[rows], clip.landmarks[rows], clip.usable[rows])
    return Recording(keypoints.video, clip.duration_s, clip.size_wh, (), clip.times_s, *poses)
