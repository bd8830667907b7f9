"""One person's joints at a fixed frame rate, with the times of their strokes: recorded, synthetic or joined."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.signal import find_peaks

from poseclock.pose import joints
from poseclock.types import Floats, Ints, Segment
from poseclock_train.data.annotated_clips import DEPTH_GAIN, MAX_SINGLE_STROKE_S, AnnotatedClip, group_rows_by_track
from poseclock_train.data.pose_files import Recording
from poseclock_train.scenes import smooth_step
from poseclock_train.simulation.body import BodyProportions
from poseclock_train.simulation.camera import compute_magnification, to_camera_coordinates
from poseclock_train.simulation.pose_noise import add_pose_noise
from poseclock_train.simulation.rallies import Animation

FPS = 30
JOINTS = [*joints.BODY, *joints.PINKIES, *joints.INDEXES, *joints.THUMBS]
HANDS = slice(len(joints.BODY), None)  # a source without hands has them at the wrists
FLIP = np.array([-1, 1, 1, 1], np.float32)
MIRRORED = [JOINTS.index(joints.MIRRORED[index]) for index in JOINTS]
TRUNK = [JOINTS.index(index) for index in (joints.NOSE, *joints.TORSO)]
WRISTS = [JOINTS.index(index) for index in joints.WRISTS]

_MIN_POSE_COUNT = 5
_SMOOTHING_S = 0.07
_PEAK_PRIOR_MEAN, _PEAK_PRIOR_STD = 0.57, 0.22  # fractions of a segment's duration; the swing follows the backswing
_MIN_STROKE_INTERVAL_S = 0.55
_MIN_PEAK_RATIO = 0.4  # a peak in wrist speed below this fraction of a typical peak is not a stroke
_JOIN_CANDIDATE_COUNT = 12


@dataclass(frozen=True)
class Stroke:
    """`label` applies from `start_s` to `end_s`, and the swing is fastest at `peak_s`."""

    label: str
    peak_s: float
    start_s: float
    end_s: float


@dataclass(frozen=True, eq=False)
class Motion:
    points: Floats  # (n, len(JOINTS), 4) on BlazePose's axes, in trunk radii
    strokes: Sequence[Stroke] = ()

    @classmethod
    def from_points(cls, points: Floats, strokes: Sequence[Stroke] = ()) -> "Motion":
        """Centre `points` on the first pose's trunk, and scale them to trunk radii."""
        radius = np.sqrt(points[:, TRUNK, :2].var(axis=1).sum(axis=1).mean()) + 1e-9
        normalized = points.astype(np.float32)
        normalized[..., :3] = (points - points[0, TRUNK].mean(axis=0))[..., :3] / radius
        return cls(normalized, strokes)

    @property
    def mirrored(self) -> "Motion":
        return replace(self, points=self.points[:, MIRRORED] * FLIP)


def measure_wrist_travel_px(times_s: Floats, landmarks: Floats) -> float:
    """Return the wrists' path length. It distinguishes a player from spectators, who are smaller or move less."""
    if len(times_s) < _MIN_POSE_COUNT:
        return 0.0
    points = _resample_points(times_s, landmarks)
    return float(_compute_wrist_speeds(points).sum() * np.median(points[:, TRUNK, :2].std(axis=1)))


def find_player_track(recording: Recording, segment: Segment) -> int | None:
    is_inside = (recording.times_s >= segment.start) & (recording.times_s <= segment.end)
    return _find_most_active_track(recording, np.flatnonzero(is_inside))


def group_segments_by_player(clip: AnnotatedClip) -> dict[int | None, list[Segment]]:
    """Group the clip's segments by the player's track. Those in which no track is long enough have the key None."""
    segments_by_track: dict[int | None, list[Segment]] = {}
    for segment in clip.segments:
        track = _find_most_active_track(clip.recording, clip.find_rows_between(segment.start, segment.end))
        segments_by_track.setdefault(track, []).append(segment)
    return segments_by_track


def extract_motions(clip: AnnotatedClip) -> Iterator[Motion]:
    """Yield the players' tracks, or all tracks of a clip without strokes. Others may be playing unlabelled strokes."""
    recording, segments_by_track = clip.recording, group_segments_by_player(clip)
    for track, rows in clip.rows_by_track.items():
        if len(rows) >= _MIN_POSE_COUNT and (track in segments_by_track or not clip.segments):
            points = _resample_points(recording.times_s[rows], recording.landmarks[rows])
            first_s, speeds = float(recording.times_s[rows[0]]), _compute_wrist_speeds(points)
            segments = (
                replace(segment, start=segment.start - first_s, end=segment.end - first_s)
                for segment in segments_by_track.get(track, ())
            )
            strokes = [stroke for segment in segments for stroke in _locate_strokes(points, speeds, segment)]
            yield Motion.from_points(points, strokes)


def synthesize_motion(play: Animation, duration_s: float, rng: np.random.Generator) -> Motion:
    """Project `play` through a random camera, most often at the side, and add BlazePose-like noise."""
    times_s = np.arange(round(duration_s * FPS)) / FPS
    points_m = replace(play, proportions=BodyProportions.sample(rng)).compute_points_m(times_s)
    points_m += gaussian_filter1d(rng.normal(0, 0.5, (len(times_s), 1, 3)), FPS / 3, axis=0) * (1, 0.2, 0.6)
    yaw_deg = rng.choice([-90, 90]) + rng.normal(0, 25) if rng.random() < 0.6 else rng.uniform(0, 360)
    camera_m = to_camera_coordinates(points_m, yaw_deg, rng.normal(8, 9))
    camera_m[..., :2] *= compute_magnification(camera_m, rng.uniform(2, 7))
    points = add_pose_noise(camera_m[None], times_s[None], rng, may_crop_feet=False, swaps_sides=False)[0]
    points[..., 2] = (camera_m[..., 2] - camera_m[:, joints.HIPS, 2].mean(axis=1, keepdims=True)) / DEPTH_GAIN
    strokes = [Stroke(stroke.label, stroke.middle, stroke.start - 0.1, stroke.end + 0.15) for stroke in play.strokes]
    # The body model's forearms do not rotate as a player's do, so random hand rotations keep the hands uninformative.
    for fingers in zip(joints.PINKIES, joints.INDEXES, joints.THUMBS, strict=True):
        centre = points[:, fingers, :3].mean(axis=1, keepdims=True)
        points[:, fingers, :3] = centre + to_camera_coordinates(
            points[:, fingers, :3] - centre, *rng.uniform(0, 360, 3)
        )
    return Motion.from_points(points[:, JOINTS], strokes)


def remove_hands(points: Floats) -> Floats:
    """Move the hand joints to the wrists, in place, and return `points`."""
    points[..., HANDS, :] = points[..., WRISTS * 3, :]
    return points


def simulate_lost_track(first: Motion, second: Motion, rng: np.random.Generator) -> Motion:
    """Return a motion that alternates between two bodies and whose joints drift."""
    length = min(len(first.points), len(second.points))

    def sample_noise(*shape: int) -> Floats:
        values: Floats = gaussian_filter1d(rng.normal(0, 1, (length, *shape)), rng.uniform(0.7, 4), axis=0)
        values /= values.std()
        return values

    weights = (rng.uniform(0.3, 3) * sample_noise(1, 1) + rng.uniform(-1, 0.5)).clip(0, 1)
    points = first.points[:length] + weights * (second.points[:length] - first.points[:length])
    points[..., :3] += rng.uniform(0, 0.35) * sample_noise(len(JOINTS), 3) * rng.uniform(0.3, 1.5, (len(JOINTS), 1))
    return Motion.from_points(points)


def join_motions(motions: Sequence[Motion], count: int, rng: np.random.Generator) -> Motion:
    """Join `count` motions into a rally, with a short interpolation between each two.

    Each is the one of several random candidates whose first pose is nearest to the previous last pose.
    """
    motion = motions[int(rng.integers(len(motions)))]
    sections, strokes = [motion.points], [*motion.strokes]
    for _ in range(count - 1):
        last_pose = sections[-1][-1]
        candidates = [motions[index] for index in rng.integers(len(motions), size=_JOIN_CANDIDATE_COUNT)]
        motion = min(
            [*candidates, *(candidate.mirrored for candidate in candidates)],
            key=lambda candidate: float((candidate.points[0] - last_pose)[: HANDS.start, :3].var(axis=0).sum()),
        )
        points = motion.points + (last_pose - motion.points[0])[TRUNK].mean(axis=0) * (1, 1, 1, 0)
        weights = smooth_step(np.linspace(0, 1, round(FPS * rng.uniform(0.15, 0.6)), dtype=np.float32))
        sections.append(last_pose + weights[:, None, None] * (points[0] - last_pose))
        offset_s = sum(map(len, sections)) / FPS
        strokes += [
            Stroke(stroke.label, stroke.peak_s + offset_s, stroke.start_s + offset_s, stroke.end_s + offset_s)
            for stroke in motion.strokes
        ]
        sections.append(points)
    return Motion(np.concatenate(sections, dtype=np.float32), strokes)


def _find_most_active_track(recording: Recording, rows: Ints) -> int | None:
    travel_px = {
        track: measure_wrist_travel_px(recording.times_s[track_rows], recording.landmarks[track_rows])
        for track, track_rows in group_rows_by_track(recording, rows).items()
    }
    return max(travel_px, key=travel_px.__getitem__) if any(travel_px.values()) else None


def _resample_points(times_s: Floats, landmarks: Floats) -> Floats:
    grid_s = np.arange(times_s[0], times_s[-1] + 1e-3, 1 / FPS)
    points: Floats = make_interp_spline(times_s, landmarks[:, JOINTS], 1)(grid_s)
    return points


def _compute_limb_positions(points: Floats) -> Floats:
    """Return the body joints relative to the trunk. A median filter removes single outlier poses."""
    filtered: Floats = median_filter(points - points[:, TRUNK].mean(axis=1, keepdims=True), (3, 1, 1), mode="nearest")
    return filtered[:, : HANDS.start, :3] * (1, 1, DEPTH_GAIN)


def _compute_wrist_speeds(points: Floats) -> Floats:
    wrists = _compute_limb_positions(points)[:, WRISTS]
    velocities = gaussian_filter1d(wrists, _SMOOTHING_S * FPS, axis=0, order=1, mode="nearest")
    speeds: Floats = np.linalg.norm(velocities, axis=-1).max(axis=1)
    return speeds


def _locate_strokes(points: Floats, speeds: Floats, segment: Segment) -> list[Stroke]:
    """Find the swings in `segment` from the wrist speeds, because a label does not give their times."""
    times_s = np.arange(len(points)) / FPS
    rows = np.arange(np.searchsorted(times_s, segment.start), np.searchsorted(times_s, segment.end, "right"))
    if not len(rows):
        return []
    if segment.duration <= MAX_SINGLE_STROKE_S:
        z_scores = ((times_s[rows] - segment.start) / segment.duration - _PEAK_PRIOR_MEAN) / _PEAK_PRIOR_STD
        peaks = [(speeds[rows] * np.exp(-(z_scores**2) / 2)).argmax()]
    else:
        smoothed = gaussian_filter1d(speeds[rows], _SMOOTHING_S * FPS)
        period = _estimate_period(_compute_limb_positions(points[rows]))
        maxima = find_peaks(smoothed, distance=max(0.65 * period, _MIN_STROKE_INTERVAL_S * FPS))[0]
        peaks = maxima[smoothed[maxima] > _MIN_PEAK_RATIO * np.quantile(smoothed[maxima], 0.8)] if len(maxima) else []
    return [Stroke(segment.label, peak_s, segment.start, segment.end) for peak_s in times_s[rows[peaks]].tolist()]


def _estimate_period(limbs: Floats) -> float:
    """Return the first lag, in frames, at which the autocorrelation has a peak near its highest."""
    centred = limbs.reshape(len(limbs), -1) - limbs.reshape(len(limbs), -1).mean(axis=0)
    correlation = np.array(
        [np.sum(centred[lag:] * centred[: len(centred) - lag]) for lag in range(min(len(centred), 6 * FPS))]
    )
    lags = find_peaks(correlation, height=0)[0]
    lags = lags[lags >= _MIN_STROKE_INTERVAL_S * FPS]
    return float(lags[correlation[lags] >= 0.7 * correlation[lags].max()][0]) if len(lags) else 2.0 * FPS
