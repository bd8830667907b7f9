"""The zones and the minimum hold. The class names are published as OpenAPI schema names."""

from itertools import chain, count
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from poseclock_devices.station.names import (
    MAX_NAME_LENGTH,
    Name,
    fold_name,
    has_visible_character,
    normalize_display_name,
)
from poseclock_devices.station.types import StrictModel

MAX_ZONES = 16
MAX_MIN_HOLD_S = 60
Fraction = Annotated[float, Field(ge=0, le=1)]


class Area(StrictModel):
    """A zone of one camera. `box` is x0, y0, x1 and y1, in fractions of the frame."""

    name: Name
    camera: Name
    box: tuple[Fraction, Fraction, Fraction, Fraction] = (0, 0, 1, 1)

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        if min(self.box[2] - self.box[0], self.box[3] - self.box[1]) < 0.02:
            raise ValueError("a zone must be x0, y0, x1, y1, and span at least 2% of the frame on each axis")
        return self

    def overlaps(self, other: "Area") -> bool:
        overlaps_xy = (
            min(self.box[axis + 2], other.box[axis + 2]) - max(self.box[axis], other.box[axis]) for axis in (0, 1)
        )
        return self.camera == other.camera and min(overlaps_xy) > 1e-6


class Layout(StrictModel):
    """The owner's settings. A camera with no zone acts as one zone with the camera's name."""

    min_hold: float = Field(ge=0, le=MAX_MIN_HOLD_S)
    zones: list[Area] = Field(max_length=MAX_ZONES)

    @classmethod
    def load_stored(cls, stored: dict[str, Any]) -> Self:
        """Validate a layout from the database, where a name may be blank or a duplicate through invisible characters.

        Such a zone is renamed, as "Zone" or "Rings 2". A zone of a camera with a blank name is dropped, because no
        configured camera can have that name.
        """
        zones = [zone for zone in stored["zones"] if has_visible_character(zone["camera"])]
        stored_keys = {fold_name(zone["name"]) for zone in zones}
        zones_by_key: dict[str, dict[str, Any]] = {}
        for zone in zones:
            name = normalize_display_name(zone["name"])
            if not has_visible_character(name) or fold_name(name) in zones_by_key:
                stem = name if has_visible_character(name) else "Zone"
                candidates = chain([stem], (f"{stem[: MAX_NAME_LENGTH - 3]} {number}" for number in count(2)))
                name = next(
                    candidate for candidate in candidates if fold_name(candidate) not in {*stored_keys, *zones_by_key}
                )
            zones_by_key[fold_name(name)] = zone | {"name": name}
        return cls.model_validate(stored | {"zones": [*zones_by_key.values()]})

    @model_validator(mode="after")
    def _validate_distinct_zones(self) -> Self:
        for index, area in enumerate(self.zones):
            for other in self.zones[:index]:
                if fold_name(area.name) == fold_name(other.name):
                    raise ValueError(f"two zones are named {area.name}")
                if area.overlaps(other):
                    raise ValueError(f"{other.name} and {area.name} overlap, so a hold would count twice")
        return self
