"""Awkward inputs made from a real clip of one hold. The benchmark uses them too."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import cv2
import numpy as np

from poseclock import Engine, Segment, analyze_file
from poseclock.formats.files import write_atomically
from poseclock.outputs.encode import fit_size
from poseclock.pose import joints
from poseclock.sources.video import Video
from poseclock_train.evaluation.scores import LABELS_NOT_IN_PAPER
from support import get_shared_data_path, run_ffmpeg, write_video

OVERLAP = 0.5  # of a found hold and a true one, over their union
_BYSTANDER = "ordinary/lunge_0363.mp4", np.s_[24:474, 250:370]  # whose first frame has someone upright there
_ENCODING = {"preset": "veryfast", "crf": "20"}


@dataclass
class Case:
    frames: object = None  # or else FFmpeg makes it, with `options`
    holds: list | None = None  # the clip's own, unless given
    options: str = ""
    suffix: str = ".mp4"
    encoding: dict = field(default_factory=dict)
    slow_motion: float = 1


class RealClip:
    def __init__(self, clip, hold):
        self.clip, self.hold = clip, hold

    @cached_property
    def frames(self):
        with Video.from_file(self.clip) as video:
            return [(frame.time_s, frame.to_rgb(fit_size(frame.size_wh, 960))) for frame in video]

    @cached_property
    def xy_px(self):
        """The joints in the middle of the hold."""
        analysis = analyze_file(self.clip, Engine(), record=True)
        seen = (observation for observation in analysis.looks if observation.label)
        pose = min(seen, key=lambda observation: abs(observation.time_s - self.hold.middle)).pose
        return pose.xy_px * self.frames[0][1].shape[1] / analysis.size_wh[0]

    @cached_property
    def length_px(self):
        """Of the body, standing."""
        spine = self.xy_px[[joints.EARS, joints.SHOULDERS, joints.HIPS, joints.KNEES, joints.ANKLES]].mean(axis=1)
        return 1.12 * np.linalg.norm(np.diff(spine, axis=0), axis=1).sum()

    def crop_bystander(self, height_px):
        with Video.from_file(self.clip.parent.parent / _BYSTANDER[0]) as video:
            rgb = next(iter(video)).to_rgb()[_BYSTANDER[1]]
        return cv2.resize(rgb, None, fx=height_px / len(rgb), fy=height_px / len(rgb))

    def place_frames(self, scale, x=0.5):
        """In a 1280x720 image, with the hips at that fraction of its width, and its borders drawn out."""
        shift = np.multiply((x, 0.55), (1280, 720)) - scale * self.xy_px[[*joints.HIPS]].mean(axis=0)
        for time_s, rgb in self.frames:
            small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            yield time_s, cv2.warpAffine(small, np.c_[np.eye(2), shift.round()], (1280, 720), None, 0, 1)

    def make_case(self, name, directory):
        """The file, which is kept, and its case."""
        case = CASES[name](self)
        path = directory / name / self.clip.with_suffix(case.suffix).name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with write_atomically(path) as draft:
                if case.frames:
                    step_s = self.frames[1][0]
                    write_video(draft, case.frames(), **{"last_s": step_s, "options": _ENCODING} | case.encoding)
                else:
                    run_ffmpeg("-i", self.clip, "-an", *case.options.split(), draft)
        return path, replace(case, holds=[self.hold] if case.holds is None else case.holds)


def load_sample_clip():
    return RealClip(get_shared_data_path("holds/fl_close.mp4"), Segment("front_lever", 1.4, 6.0))


def is_right(found, holds):
    """Whether they are those holds and no others, roughly timed. The labels leave out handstands on the way."""
    found = [
        hold for hold in found if hold.label not in {*LABELS_NOT_IN_PAPER} - {expected.label for expected in holds}
    ]
    return [hold.label for hold in found] == [hold.label for hold in holds] and all(
        min(a.end, b.end) - max(a.start, b.start) >= OVERLAP * (max(a.end, b.end) - min(a.start, b.start))
        for a, b in zip(found, holds, strict=True)
    )


def _make_ffmpeg_case(options, suffix=".mp4"):
    return lambda real: Case(options=options, suffix=suffix)


def _make_rotated_case(turn_deg, real):
    return Case(lambda: real.frames, suffix=".mov", encoding={"turn_deg": turn_deg})


def _make_variable_rate_case(real):
    return Case(lambda: (pair for n, pair in enumerate(real.frames) if pair[0] < real.hold.middle or n % 3 == 0))


def _make_slow_motion_case(real):
    return Case(options="-vf setpts=4*PTS,fps=30,scale=-2:540 -preset veryfast", slow_motion=4)


def _make_already_holding_case(real):
    start_s = real.hold.start + real.hold.duration / 3
    return Case(
        lambda: ((time_s - start_s, rgb) for time_s, rgb in real.frames if time_s >= start_s),
        [Segment(real.hold.label, 0, real.hold.end - start_s)],
    )


def _make_hidden_head_case(real):
    def generate_frames():
        head = real.xy_px[[*joints.EARS, joints.NOSE]].mean(axis=0).astype(int).tolist()
        for time_s, rgb in real.frames:
            is_hidden = abs(time_s - real.hold.middle) < 0.25
            yield time_s, cv2.circle(rgb.copy(), head, int(real.length_px / 9), (60, 60, 60), -1) if is_hidden else rgb

    return Case(generate_frames)


def _make_bystander_case(x_px_at, athlete_x, real):
    def generate_frames():
        crop_bystander = real.crop_bystander(680)
        for time_s, rgb in real.place_frames(400 / real.length_px, athlete_x):
            shift = np.array([[1.0, 0, round(x_px_at(time_s - real.hold.middle))], [0, 1, 20]])
            yield time_s, cv2.warpAffine(crop_bystander, shift, (1280, 720), rgb, 0, cv2.BORDER_TRANSPARENT)

    return Case(generate_frames)


def _make_distant_case(real):
    return Case(lambda: real.place_frames(720 / 5 / real.length_px, 0.3))


def _make_legs_outside_case(real):
    def generate_frames():
        hips, shoulders, knees = (
            real.xy_px[[*pair]].mean(axis=0) for pair in (joints.HIPS, joints.SHOULDERS, joints.KNEES)
        )
        axis = int(abs(knees - shoulders).argmax())
        edge = int(hips[axis]) // 2 * 2
        kept = np.s_[:edge] if knees[axis] > shoulders[axis] else np.s_[edge:]
        return ((time_s, np.ascontiguousarray(rgb[kept] if axis else rgb[:, kept])) for time_s, rgb in real.frames)

    return Case(generate_frames, [])


def _make_cut_case(real):
    """To the same hold in a mirror, and nearer."""

    def generate_frames():
        middle = bisect_right(real.frames, real.hold.middle, key=lambda pair: pair[0])
        yield from (
            (time_s, rgb)
            for time_s, rgb in real.place_frames(360 / real.length_px, 0.4)
            if time_s < real.frames[middle][0]
        )
        yield from (
            (time_s, rgb[:, ::-1])
            for time_s, rgb in real.place_frames(500 / real.length_px, 0.4)
            if time_s >= real.frames[middle][0]
        )

    return Case(generate_frames, [replace(real.hold, end=real.hold.middle), replace(real.hold, start=real.hold.middle)])


CASES = {
    "as it is": _make_ffmpeg_case("-c copy"),
    "stored at 90 degrees": partial(_make_rotated_case, 90),
    "stored at 180 degrees": partial(_make_rotated_case, 180),
    "a falling frame rate": _make_variable_rate_case,
    "5 fps": _make_ffmpeg_case("-vf fps=5 -preset veryfast"),
    "60 fps": _make_ffmpeg_case("-vf fps=60,scale=-2:540 -preset veryfast"),
    "timestamps from an hour": _make_ffmpeg_case("-c copy -output_ts_offset 3600", ".mkv"),
    "10-bit HEVC": _make_ffmpeg_case(
        "-vf scale=-2:540 -c:v libx265 -preset ultrafast -crf 22 -x265-params log-level=error -pix_fmt yuv420p10le",
        ".mov",
    ),
    "slow motion": _make_slow_motion_case,
    "mirrored": _make_ffmpeg_case("-vf hflip -preset veryfast"),
    "already holding": _make_already_holding_case,
    "a hidden head": _make_hidden_head_case,
    "a larger bystander": partial(_make_bystander_case, lambda from_middle_s: 260, 0.68),
    "a bystander crosses": partial(_make_bystander_case, lambda from_middle_s: 550 + 450 * from_middle_s, 0.5),
    "a fifth of the height": _make_distant_case,
    "legs outside": _make_legs_outside_case,
    "a cut": _make_cut_case,
}
HARD = [*CASES][[*CASES].index("already holding") :]
