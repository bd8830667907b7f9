"""The program that `bench --device` runs on the board.

It prints each message as a line of JSON after `MESSAGE_PREFIX`, because the login scripts may print other lines.
"""

import json
import signal
import sys
from pathlib import Path

from poseclock.cli import limit_threads
from poseclock.errors import PoseclockError

MESSAGE_PREFIX = "poseclock-bench:"


def _print_message(key: str, value: object) -> None:
    print(MESSAGE_PREFIX + json.dumps({key: value}), flush=True)


def main(plan_path: Path) -> None:
    limit_threads()  # must precede the import of NumPy
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that the process exits when the connection closes
    from poseclock_devices.bench.measurement.runner import run_plan
    from poseclock_devices.bench.plan import Plan

    try:
        result = run_plan(Plan.from_json(plan_path.read_text()), lambda *values: _print_message("progress", values))
        _print_message("result", result.to_json())
    except PoseclockError as error:
        _print_message("error", str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
