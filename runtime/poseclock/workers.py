"""CPU count and signal handling, for the main process and its workers."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TERMINATION_SIGNAL_NAMES = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGBREAK")
_TERMINAL_SIGNAL_NAMES = ("SIGINT", "SIGHUP", "SIGQUIT", "SIGBREAK")  # a terminal sends these to the process group
_CLEANUP_GRACE_S = 2.0


def count_cpus() -> int:
    """Return the number of CPUs available to this process."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def get_termination_signals() -> list[signal.Signals]:
    """Return this platform's termination signals other than SIGINT, omitting ignored ones: `nohup` ignores SIGHUP."""
    numbers = _get_supported_signals(_TERMINATION_SIGNAL_NAMES)
    return [number for number in numbers if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN]


def install_termination_handlers() -> None:
    """Raise KeyboardInterrupt on a termination signal, so that temporary files are removed and a live hold is ended.

    A closing terminal sends SIGHUP twice, so signals within `_CLEANUP_GRACE_S` of the first do not interrupt cleanup.
    """
    ignore_until_s = 0.0

    def raise_interrupt(*_: object) -> None:
        nonlocal ignore_until_s
        if (now_s := time.monotonic()) >= ignore_until_s:
            ignore_until_s = now_s + _CLEANUP_GRACE_S
            raise KeyboardInterrupt

    for number in get_termination_signals():
        signal.signal(number, raise_interrupt)


@contextmanager
def defer_sigterm() -> Iterator[None]:
    """Deliver SIGTERM after the block, so that a terminated worker leaves no partial file. Main thread only."""
    received: list[int] = []
    previous_handler = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
        if received:
            signal.raise_signal(signal.SIGTERM)


def start_resource_tracker() -> None:
    """Start multiprocessing's resource tracker with the terminal's signals blocked. SIGHUP would kill it."""
    if os.name != "posix":
        return
    from multiprocessing import resource_tracker

    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _get_supported_signals(_TERMINAL_SIGNAL_NAMES))
    try:
        resource_tracker.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def initialize_worker() -> None:
    """Ignore the terminal's signals, which the parent handles, and exit when the parent does."""
    for number in _get_supported_signals(_TERMINAL_SIGNAL_NAMES):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_wait_for_parent_exit, daemon=True).start()


def _get_supported_signals(names: tuple[str, ...]) -> list[signal.Signals]:
    return [getattr(signal, name) for name in names if hasattr(signal, name)]


def _wait_for_parent_exit() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
