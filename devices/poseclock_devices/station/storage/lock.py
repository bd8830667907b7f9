"""The lock that gives one process the data directory."""

import fcntl
from pathlib import Path
from typing import IO

from poseclock.errors import PoseclockError

LOCK_FILENAME = "lock"


def lock_directory(directory: Path) -> IO[bytes]:
    """Create `directory` if necessary and lock it until the returned file is closed."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    lock_file = (directory / LOCK_FILENAME).open("ab")
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        lock_file.close()
        raise PoseclockError(f"{directory}: another station is using it; give this one a different --data") from error
    return lock_file
