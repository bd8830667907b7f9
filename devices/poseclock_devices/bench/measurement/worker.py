"""Run a measurement in a new process, so that its cold start and its peak memory can be measured."""

import math
import multiprocessing
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Generic, TypeVar

from poseclock.errors import PoseclockError
from poseclock.workers import initialize_worker

Value = TypeVar("Value")
ProgressCallback = Callable[[float], bool | None]  # takes the completed fraction, and returns True to request a stop

_PROGRESS_INTERVAL_S = 0.5
_EXIT_TIMEOUT_S = 10


@dataclass(frozen=True)
class WorkerResult(Generic[Value]):
    value: Value
    started_at_s: float  # on the monotonic clock
    peak_mb: float


def run_in_new_process(
    task: Callable[[ProgressCallback], Value],
    on_progress: ProgressCallback,
    timeout_s: float | None = None,
    *,
    can_stop_early: bool = False,
) -> WorkerResult[Value]:
    """Run `task`, and pass its progress to `on_progress`. Fail if it sends nothing for `timeout_s`.

    With `can_stop_early`, the first Ctrl-C asks the task to stop and return its result.
    """
    context = multiprocessing.get_context("spawn")
    connection, child_connection = context.Pipe()
    process = context.Process(target=_run_worker, args=(task, child_connection), daemon=True)
    started_at_s = time.monotonic()
    process.start()
    child_connection.close()
    previous_handler = signal.getsignal(signal.SIGINT)

    def request_stop(*_: object) -> None:
        signal.signal(signal.SIGINT, previous_handler)
        connection.send("stop")

    try:
        if can_stop_early:
            signal.signal(signal.SIGINT, request_stop)
        while (has_message := connection.poll(timeout_s)) and isinstance(message := connection.recv(), float):
            on_progress(message)
        if not has_message:
            raise PoseclockError(f"no answer in {timeout_s:.0f} s")
    except (EOFError, ConnectionError) as error:
        process.join(_EXIT_TIMEOUT_S)
        raise PoseclockError(f"the worker process {_describe_exit(process.exitcode)}") from error
    finally:
        if can_stop_early:
            signal.signal(signal.SIGINT, previous_handler)
        process.kill()
        process.join()
    if isinstance(message, PoseclockError):
        raise message
    return WorkerResult(message[0], started_at_s, message[1])


def _describe_exit(exit_code: int | None) -> str:
    if exit_code is None:
        return "closed its connection"
    if exit_code >= 0:
        return f"exited with status {exit_code}; see its error above"
    return "died, perhaps out of memory" if exit_code == -signal.SIGKILL else f"died of signal {-exit_code}"


def _run_worker(task: Callable[[ProgressCallback], object], parent: Connection) -> None:
    initialize_worker()
    reported_at_s = -math.inf

    def report_progress(fraction: float) -> bool:
        nonlocal reported_at_s
        if time.monotonic() - reported_at_s > _PROGRESS_INTERVAL_S:
            reported_at_s = time.monotonic()
            parent.send(float(fraction))
            return parent.poll()
        return False

    with suppress(BrokenPipeError):  # the parent has exited
        try:
            parent.send((task(report_progress), _get_peak_memory_mb()))
        except PoseclockError as error:
            parent.send(PoseclockError(str(error)))


def _get_peak_memory_mb() -> float:
    if sys.platform == "linux":  # there, a child inherits its parent's `ru_maxrss`
        return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
