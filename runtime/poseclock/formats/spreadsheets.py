"""Reading CSV files in the dialects that spreadsheets and text editors produce."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from poseclock.errors import PoseclockError
from poseclock.formats.files import count_occurrences

HeaderParser = Callable[[list[str], Path], list[str] | None]  # returns column names, or None for other rows

MAX_LINES = 2_000_000
MAX_ROW_CHARACTERS = 100_000
_SEPARATORS = ",;\t|"
_MAX_HEADER_ROW = 50  # rows

# The 1-based row number, the cells, and whether the file ends inside a quoted cell.
_Row = tuple[int, list[str], bool]


def normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


def read_rows(
    path: Path, parse_header: HeaderParser, expected_header: str, max_bytes: int
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's number and cells by column. Skip titles, empty rows, comments and repeated headers."""
    if max(count_occurrences(path, end, max_bytes) for end in (b"\n", b"\r")) > MAX_LINES:
        raise PoseclockError(f"{path}: over the limit of {MAX_LINES:,} lines")
    try:
        for separator in _SEPARATORS:
            with path.open(encoding="utf-8-sig") as file:
                rows = _iter_rows(file, separator, path)
                for _, cells, _ in islice(rows, _MAX_HEADER_ROW):
                    if header := parse_header(cells, path):
                        yield from _iter_records(rows, cells, header, separator, path)
                        return
    except OSError as error:
        raise PoseclockError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise PoseclockError(f'{path}: not UTF-8 text; save it as "CSV UTF-8"') from error
    except csv.Error as error:
        raise PoseclockError(f"{path}: not a CSV file ({error})") from error
    raise PoseclockError(f"{path}: has no header row of {expected_header}")


def _iter_rows(file: TextIO, separator: str, path: Path) -> Iterator[_Row]:
    number, size, has_ended = 1, 0, False

    def iter_lines() -> Iterator[str]:
        nonlocal size, has_ended
        while line := file.readline(MAX_ROW_CHARACTERS + 1):
            if (size := size + len(line)) > MAX_ROW_CHARACTERS:
                cause = f"over the limit of {MAX_ROW_CHARACTERS:,} characters, or a quote in it is not closed"
                raise PoseclockError(f"{path}: row {number}: {cause}")
            yield line
        has_ended = True

    for cells in csv.reader(iter_lines(), delimiter=separator, skipinitialspace=True):
        yield number, cells, has_ended
        number, size = number + 1, 0


def _iter_records(
    rows: Iterator[_Row], titles: list[str], header: list[str], separator: str, path: Path
) -> Iterator[tuple[int, dict[str, str]]]:
    titles = [normalize_name(title) for title in titles]
    for number, raw_cells, is_unclosed in rows:
        if is_unclosed or _contains_embedded_row(raw_cells, separator):
            raise PoseclockError(f'{path}: row {number}: a quote (") is not closed, so its cell includes later rows')
        cells = [cell.strip() for cell in raw_cells]
        if any(cells[len(header) :]):
            raise PoseclockError(f"{path}: row {number}: more cells than the header; a decimal comma needs quotes")
        is_comment = bool(cells) and cells[0].startswith("#") and not any(cells[1:])
        is_header = all(normalize_name(cell) == title for cell, title in zip(cells, titles, strict=False))
        if any(cells) and not is_comment and not is_header:
            yield number, defaultdict(str, zip(header, cells, strict=False))


def _contains_embedded_row(cells: list[str], separator: str) -> bool:
    """Return whether two stray quotes, such as ditto marks, have merged several rows into one cell.

    A note can also span lines, but its lines do not contain a separator for each preceding column.
    """
    return "\n" in "".join(cells) and any(
        line.count(separator) >= max(column, 2) for column, cell in enumerate(cells) for line in cell.split("\n")[1:]
    )
