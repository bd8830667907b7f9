"""The schema of a skill description. Its field names are the keys of the TOML file, and must not be renamed."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    ValidationError,
    create_model,
)

from poseclock.formats.labels import to_id
from poseclock_train.simulation.body import ANGLES, LIMB_ANGLES, MEASURES, SIDES, TRUNK_ANGLES

MAX_ITEM_COUNT = 200  # of variants, aliases or entries in one file
DEFAULT_HALF_RANGE = 5  # around a single number, in degrees or centimetres

_MESSAGES = {  # by pydantic's error type; the others keep pydantic's message
    "bool_type": "must be true or false",
    "dict_type": "must be tables, such as [variants.tuck]",
    "float_type": "must be a number",
    "model_type": "must be a table",
    "string_type": "must be text in quotes",
    "too_long": f"over the limit of {MAX_ITEM_COUNT}",
    "too_short": "must have at least one table, such as [variants.tuck]",
    "list_type": 'must be a list of text, such as ["a", "b"]',
}


def _expand_number(value: Any) -> Any:
    if type(value) in (int, float):
        return value - DEFAULT_HALF_RANGE, value + DEFAULT_HALF_RANGE
    if not isinstance(value, list) or len(value) != 2:
        raise ValueError(f"must be a number or [lowest, highest], got {value!r}")
    return value


def _check_range(bounds: tuple[float, float]) -> tuple[float, float]:
    low, high = bounds
    if low > high:
        raise ValueError(f"the lowest comes first, as in [{high:g}, {low:g}]; write a range across 180 as [170, 190]")
    if max(-low, high) > 360 + DEFAULT_HALF_RANGE:
        raise ValueError(f"must be between -360 and 360, got [{low:g}, {high:g}]")
    return bounds


def _check_identifier(value: str) -> str:
    if not value or to_id(value) != value:
        raise ValueError(f"must be lower-case letters, digits and underscores, got {value!r}")
    return value


def _check_variant_name(name: str) -> str:
    if not to_id(name):
        raise ValueError(f"the name {name!r} needs a letter or a digit")
    return name


_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Positive = Annotated[_Number, Field(gt=0, le=1000)]
_Range = Annotated[tuple[_Number, _Number], BeforeValidator(_expand_number), AfterValidator(_check_range)]
_Identifier = Annotated[str, AfterValidator(_check_identifier)]
_VariantName = Annotated[str, AfterValidator(_check_variant_name)]


class _Table(BaseModel, extra="forbid"):
    """A TOML table that rejects unknown keys."""


def _create_table(name: str, base: type[_Table], **field_types: Any) -> Any:
    """Return a model whose fields are all optional. The body model defines their names."""
    fields: dict[str, Any] = {key: (field_type, None) for key, field_type in field_types.items()}
    return create_model(name, __base__=base, **fields)


_LimbTable = _create_table("LimbTable", _Table, **dict.fromkeys(LIMB_ANGLES, _Range))
_PoseTable = _create_table(
    "PoseTable",
    _LimbTable,
    **dict.fromkeys((*TRUNK_ANGLES, *MEASURES), _Range),
    **dict.fromkeys(SIDES, _LimbTable),
    weight=_Positive,
    uneven=StrictBool,
    variant=_Identifier,
)


class SkillDescription(_Table):
    label: _Identifier
    name: str = ""
    aliases: list[str] = Field([], max_length=MAX_ITEM_COUNT)
    entries: list[str] = Field([], max_length=MAX_ITEM_COUNT)
    weight: _Positive = 1.0
    still_cm_s: _Positive = 23.0
    needs_feet: StrictBool = False
    pose: _PoseTable = _PoseTable()  # type: ignore[valid-type]
    variants: dict[_VariantName, _PoseTable] = Field(  # type: ignore[valid-type]
        {"full": _PoseTable()}, min_length=1, max_length=MAX_ITEM_COUNT
    )


def format_validation_error(error: ValidationError) -> str:
    """Return the first error as `dotted.key: message`."""
    details = error.errors(include_url=False, include_context=False, include_input=False)[0]
    keys = [key for key in details["loc"] if isinstance(key, str) and key != "[key]"]
    message = _MESSAGES.get(details["type"], details["msg"].removeprefix("Value error, "))
    if details["type"] == "extra_forbidden":
        known_keys = (SkillDescription, _PoseTable, _LimbTable)[len(keys) - 1 - (keys[0] == "variants")].model_fields
        sided_keys = [name for name in ANGLES if name.partition(".")[0] in known_keys]
        message = f"unknown key{format_suggestion(keys[-1], (*known_keys, *sided_keys))}"
        if keys[-1] in SkillDescription.model_fields:  # TOML puts a key in the last table above it
            message = "must be at the top of the file, above any [table]"
    return f"{'.'.join(keys)}: {message.replace('Input should', 'must')}"


def format_suggestion(word: str, known_words: Iterable[str], min_similarity: float = 0.6) -> str:
    """Return a suffix for an error message that names the closest of `known_words`, or "" if none is close."""
    matches = difflib.get_close_matches(word.lower(), list(known_words), 1, min_similarity)
    return f"; did you mean {matches[0]!r}?" if matches else ""
