"""Validation and comparison of the names of athletes, zones and cameras."""

import re
import unicodedata
from typing import Annotated

from pydantic import AfterValidator

MAX_NAME_LENGTH = 40
_BIDI_CONTROLS = {*map(chr, (*range(0x202A, 0x202F), *range(0x2066, 0x206A)))}  # they reorder adjacent text
# Hangul fillers, the blank Braille pattern, and other letters and symbols that are drawn as a gap.
_BLANK_GLYPHS = re.compile(r"[\u115f\u1160\u2800\u3164\uffa0\ufffc\U00013441\U00013442\U00016fe4\U0001d159]")
# Unicode's Default_Ignorable_Code_Point property, which `unicodedata` does not expose, without the Hangul fillers.
_DEFAULT_IGNORABLE = re.compile(
    r"[\xad\u034f\u061c\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff\ufff0-\ufff8"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


def normalize_display_name(name: str) -> str:
    """Replace blank glyphs with spaces. Joiners and variation selectors are kept: scripts and emoji need them."""
    return " ".join(_BLANK_GLYPHS.sub(" ", unicodedata.normalize("NFC", name)).split())


def has_visible_character(name: str) -> bool:
    return any(unicodedata.category(character)[0] in "LNPS" for character in normalize_display_name(name))


def _validate_name(name: str) -> str:
    name = normalize_display_name(name)
    categories = [unicodedata.category(character) for character in name]
    if len(name) > MAX_NAME_LENGTH or not has_visible_character(name):
        raise ValueError(f"a name has 1 to {MAX_NAME_LENGTH} characters, and at least one must be visible")
    if {"Cc", "Cs"} & {*categories} or _BIDI_CONTROLS & {*name}:
        raise ValueError("a name cannot have control characters")
    return name


def fold_name(name: str) -> str:
    """Return a comparison key that ignores case, compatibility forms, repeated spaces and invisible characters."""
    characters = _DEFAULT_IGNORABLE.sub("", normalize_display_name(name))
    visible = "".join(character for character in characters if unicodedata.category(character) != "Cf")
    # Normalization follows the removal, because an invisible character blocks the composition of an accent.
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", visible).casefold()).split())


Name = Annotated[str, AfterValidator(_validate_name)]
