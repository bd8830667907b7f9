"""What differs between timing holds and counting strokes. The bundle selects the task.

Each task's formatter is in outputs/formatters.py.
"""

from dataclasses import dataclass
from typing import Literal

TaskKind = Literal["holds", "strokes"]
SegmentKind = Literal["hold", "stroke"]


@dataclass(frozen=True)
class Task:
    kind: TaskKind  # the manifest's `kind`
    segment_kind: SegmentKind
    bundle_format: int  # newer for strokes, so that an older release cannot take them for holds
    demo_clip_name: str
    sampling: Literal["adaptive", "uniform"]
    validates_poses: bool  # rejects poor poses, hidden legs and other people's poses
    has_clock: bool  # segments have a minimum duration, and continue while the person is briefly unseen
    has_output_delay: bool  # the classifier's output lags its newest pose by the manifest's `delay_s`
    measures_form: bool
    accepts_photos: bool
    segmenters: tuple[str, ...]

    def get_min_duration_s(self, min_hold_s: float) -> float:
        return min_hold_s if self.has_clock else 0.0


HOLDS = Task(
    kind="holds",
    segment_kind="hold",
    bundle_format=2,
    demo_clip_name="demo.mp4",
    sampling="adaptive",
    validates_poses=True,
    has_clock=True,
    has_output_delay=False,
    measures_form=True,
    accepts_photos=True,
    segmenters=("raw", "heuristic", "viterbi"),
)

STROKES = Task(
    kind="strokes",
    segment_kind="stroke",
    bundle_format=3,
    demo_clip_name="rally.mp4",
    sampling="uniform",  # a stroke shows only in its movement, and can come at any time
    validates_poses=False,  # its poses are blurred, and a table hides the legs
    has_clock=False,
    has_output_delay=True,
    measures_form=False,
    accepts_photos=False,
    segmenters=("viterbi",),
)

TASKS = {task.kind: task for task in (HOLDS, STROKES)}
