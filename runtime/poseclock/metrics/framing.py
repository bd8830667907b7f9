"""Warnings for footage that does not show enough of the athlete."""

from poseclock.types import Observation, Zone

NO_PERSON_WARNING = "nobody was found in it"
EMPTY_ZONE_WARNING = "nobody was found with their hips inside the zone"
CROPPED_LEGS_WARNING = (
    "the athlete's legs leave the picture, and no hold is timed without them: step back from the camera"
)
_MIN_CROPPED_S = 1.0  # or half of the visible time, if that is less


def are_legs_cropped(observations: list[Observation]) -> bool:
    return all(observation.flaw == "legs outside" for observation in observations if observation.pose)


class FramingMonitor:
    """Accumulates the time in which a person is visible, and the part of it in which everyone's legs are cropped."""

    def __init__(self) -> None:
        self._visible_s = self._cropped_s = 0.0
        self._time_s = -1e-3

    def add_observations(self, time_s: float, observations: list[Observation]) -> None:
        if any(observation.pose for observation in observations):
            self._visible_s += time_s - self._time_s
            self._cropped_s += (time_s - self._time_s) * are_legs_cropped(observations)
        self._time_s = time_s

    def get_warnings(self, zone: Zone) -> list[str]:
        if not self._visible_s:
            return [NO_PERSON_WARNING if zone == Zone() else EMPTY_ZONE_WARNING]
        return [CROPPED_LEGS_WARNING] if self._cropped_s >= min(_MIN_CROPPED_S, self._visible_s / 2) else []
