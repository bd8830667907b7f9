"""Finding media files, reading files within size limits, and writing files atomically."""

import hashlib
import json
import os
import re
import tokenize
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from poseclock.errors import PoseclockError, SourceError, get_first_line

MAX_TOML_BYTES = 2**20
MAX_NESTING = 32
MAX_JSON_VALUES = 500_000
MAX_ZIP_MEMBERS = 10_000
_NESTING_ERROR = f"its nesting is over the limit of {MAX_NESTING} levels"
_KEY_PART = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\."""
_DEEP_KEY = rf"(?m)(?:^|[\[{{,])(?:{_KEY_PART}){{{MAX_NESTING}}}"
_ZIP_ENTRY = b"PK\1\2"  # the signature of each entry in a zip's central directory
_CORRUPTION_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, MemoryError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
    *(SyntaxError, tokenize.TokenError),  # from the header of a NumPy array
)
_VIDEO_SUFFIXES = ".3gp .avi .flv .gif .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split()
_PHOTO_SUFFIXES = ".avif .bmp .heic .jfif .jpeg .jpg .png .tif .tiff .webp".split()
_TOML_HINTS = {  # the first pattern that matches the invalid line selects the hint
    r"[^\S \t]|[\u200b\ufeff]": "The line has a no-break or invisible space, as text from a web page can; retype it",
    r"(?i)=\s*(true|false|yes|no|on|off)\s*(#|$)": "A boolean must be true or false, in lower case",
    r"=\s*-?\d+,\d": "A number needs a decimal point instead of a comma, and a list needs [brackets]",
    r"\u2212|\u2013": "A minus sign must be a plain -, and a string needs plain quotes",
    "": "A string needs plain quotes, and single ones if it contains a \\",
}


def find_media_files(directory: Path) -> list[Path]:
    """Return the videos and photos under `directory`, recognized by suffix. Hidden paths are skipped."""
    return sorted(
        path
        for path in directory.rglob("*")
        if (is_video(path) or is_photo(path))
        and not path.is_dir()
        and not any(part.startswith(".") for part in path.relative_to(directory).parts)
    )


def is_video(path: Path) -> bool:
    """Return whether `path` has a video suffix."""
    return path.suffix.lower() in _VIDEO_SUFFIXES


def is_photo(path: Path) -> bool:
    """Return whether `path` has a photo suffix."""
    return path.suffix.lower() in _PHOTO_SUFFIXES


def read_limited(path: Path, max_bytes: int) -> bytes:
    return b"".join(_read_blocks(path, max_bytes))


def count_occurrences(path: Path, pattern: bytes, max_bytes: int) -> int:
    """Count `pattern` in a regular file, which can be read again. One match per 1 MB block may be missed."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise PoseclockError(f"{path}: is not a file")
    return sum(block.count(pattern) for block in _read_blocks(path, max_bytes))


def _read_blocks(path: Path, max_bytes: int) -> Iterator[bytes]:
    """Yield the file in blocks. A pipe or device reports no size, so `max_bytes` also limits the bytes read."""
    try:
        with path.open("rb") as file:
            size, bytes_read = os.fstat(file.fileno()).st_size, 0
            while max(size, bytes_read) <= max_bytes:
                if not (block := file.read(2**20)):
                    return
                bytes_read += len(block)
                yield block
    except OSError as error:
        raise PoseclockError(f"{path}: {error.strerror}") from error
    raise PoseclockError(f"{path}: over the limit of {max_bytes // 2**20:,} MB")


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        text = read_limited(path, MAX_TOML_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise PoseclockError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    text = re.sub(r"\r\n?", "\n", text)
    try:
        if not re.search(_DEEP_KEY, text) and _is_shallow(table := tomllib.loads(text)):  # tomllib is quadratic in dots
            return table
    except RecursionError:
        pass
    except ValueError as error:  # the line is not quoted, because it may contain a password
        raise PoseclockError(f"{path}: not TOML: {get_first_line(error)}. {_get_toml_hint(text, str(error))}") from None
    raise PoseclockError(f"{path}: the TOML cannot be read: {_NESTING_ERROR}")


def _get_toml_hint(text: str, message: str) -> str:
    position = re.search(r"at line (\d+)", message)
    line = text.split("\n")[int(position[1]) - 1 if position else -1]
    return next(hint for pattern, hint in _TOML_HINTS.items() if re.search(pattern, line))


def parse_json(content: bytes) -> Any:
    """Parse `content`, or raise ValueError. Values are counted first, because they need more memory than their text."""
    if sum(map(content.count, b",[{")) > MAX_JSON_VALUES:
        raise ValueError(f"over the limit of {MAX_JSON_VALUES:,} values")
    with suppress(RecursionError):
        if _is_shallow(value := json.loads(content)):
            return value
    raise ValueError(_NESTING_ERROR)


def _is_shallow(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        nested = [item.values() if isinstance(item, dict) else item for item in level if isinstance(item, (dict, list))]
        if not nested:
            return True
        level = [child for children in nested for child in children]
    return False


@contextmanager
def open_zip(path: Path, description: str, max_bytes: int) -> Iterator[zipfile.ZipFile]:
    """Open a zip file whose compressed and uncompressed sizes are both at most `max_bytes`.

    Errors that corrupt contents cause in the block become a PoseclockError that names `description`.
    """
    if count_occurrences(path, _ZIP_ENTRY, max_bytes) > MAX_ZIP_MEMBERS:  # zipfile would parse them all first
        raise PoseclockError(f"{path}: over the limit of {MAX_ZIP_MEMBERS:,} members")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
                raise PoseclockError(f"{path}: its uncompressed size is over the limit of {max_bytes // 2**20:,} MB")
            yield archive
    except (OSError, *_CORRUPTION_ERRORS) as error:  # an invalid offset raises OSError
        cause = get_first_line(error).strip('"') or type(error).__name__
        is_missing_key = isinstance(error, KeyError) and " " not in cause
        raise PoseclockError(
            f"{path}: damaged, or not {description} ({'it lacks ' * is_missing_key}{cause})"
        ) from error


def open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Open member `name`. Always pass a size to `read`: otherwise zipfile inflates up to 1 GB at once.

    That happens whatever size the member declares.
    """
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is neither stored nor deflated")  # other methods decompress without a limit
    return archive.open(name)


def hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise SourceError(str(path), (error.strerror or "cannot be read").lower()) from error


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `target` only if the block succeeds."""
    resolved_target = target.resolve()
    temporary_path = resolved_target.with_name(f".poseclock-{os.urandom(6).hex()}{resolved_target.suffix}")
    try:
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        if resolved_target.exists():
            temporary_path.chmod(resolved_target.stat().st_mode)
        temporary_path.replace(resolved_target)
    except OSError as error:
        raise PoseclockError(f"{target}: cannot be written: {error.strerror or get_first_line(error)}") from error
    finally:
        with suppress(OSError):  # a read-only file system raises even if the file is absent
            temporary_path.unlink()


def make_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PoseclockError(f"{directory}: cannot be made: {error.strerror}") from error


def check_outputs(targets: Iterable[Path], suffixes: tuple[str, ...], inputs: Iterable[Path] = ()) -> None:
    """Raise PoseclockError if a target cannot be written or would overwrite an input. Call this before any work."""
    protected = {identity for path in inputs if (identity := _get_file_identity(path))}
    for target in targets:
        if _get_file_identity(target) in protected:
            raise PoseclockError(f"{target}: is also an input; choose another name for the output")
        if target.suffix.lower() not in suffixes:
            raise PoseclockError(f"{target}: the output's name must end in {' or '.join(suffixes)}")
        if _get_file_identity(target) and not target.is_file():
            raise PoseclockError(f"{target}: exists and is not a file")
        if not target.parent.is_dir():
            raise PoseclockError(f"{target}: there is no directory {target.parent}")
        if not os.access(target if _get_file_identity(target) else target.parent, os.W_OK):
            raise PoseclockError(f"{target}: no write permission")


def _get_file_identity(path: Path) -> tuple[int, int] | None:
    """Return the device and inode, which links and case-insensitive spellings share, or None if `stat` fails."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
