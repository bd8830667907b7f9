"""Scene cut detection."""

from poseclock.sampling.motion import MotionEstimator
from poseclock.sources.frame import Frame


class SceneCutDetector:
    """A cut is a large change that leaves two frames uncorrelated. A change of brightness alone is no cut."""

    def __init__(self, motion: MotionEstimator) -> None:
        self._motion = motion
        self._peak_difference: float | None = None  # the largest recent difference, decaying

    def is_cut(self, before: Frame, after: Frame) -> bool:
        if before.size_wh != after.size_wh:
            return True
        config, difference = self._motion.config, self._motion.measure_difference(before.thumbnail, after)
        peak = difference if self._peak_difference is None else self._peak_difference
        decay = 0.5 ** ((after.time_s - before.time_s) / config.peak_half_life_s)
        self._peak_difference = max(difference, peak * decay)
        if difference < config.min_cut_difference:
            return False
        is_sudden = difference > config.sudden_change_ratio * peak
        max_correlation = config.max_sudden_cut_correlation if is_sudden else config.max_cut_correlation
        return self._motion.measure_correlation(before.thumbnail, after) < max_correlation
