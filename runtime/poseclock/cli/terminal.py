"""Messages and progress bars. They go to standard error, which leaves standard output to the results."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

from poseclock.errors import escape_unprintable


class StdoutError(Exception):
    """A write to standard output failed. It is not an OSError, so no handler attributes it to another file."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(f"standard output: cannot be written: {cause.strerror}")
        self.is_broken_pipe = isinstance(cause, BrokenPipeError)


class _StandardWriter(io.BufferedWriter):
    """Raises for at most one failed write, so that the interpreter's final flush does not fail again.

    The raw file is not subclassed: a signal inside its Python `write` would make the buffer send the same bytes twice.
    """

    def __init__(self, descriptor: int, *, raises_error: bool) -> None:
        super().__init__(io.FileIO(descriptor, "w", closefd=False))
        self._raises_error = raises_error

    def write(self, data: Any, /) -> int:
        with self._handle_errors():
            super().write(data)
        return memoryview(data).nbytes

    def flush(self) -> None:
        with self._handle_errors():
            super().flush()

    @contextmanager
    def _handle_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if self._raises_error:
                self._raises_error = False
                raise StdoutError(error) from error


def configure_standard_streams() -> None:
    """Make a failed write to standard output raise StdoutError. A failed write to standard error stops nothing."""
    sys.stdout = _wrap_stream(sys.stdout, raises_error=True)
    sys.stderr = _wrap_stream(sys.stderr, raises_error=False)


def _wrap_stream(stream: TextIO, *, raises_error: bool) -> TextIO:
    if not isinstance(stream, io.TextIOWrapper):
        return stream
    stream.reconfigure(errors="backslashreplace")
    if not isinstance(getattr(stream.buffer, "raw", stream.buffer), io.FileIO):  # such as the Windows console
        return stream
    return io.TextIOWrapper(
        _StandardWriter(stream.fileno(), raises_error=raises_error),
        stream.encoding,
        stream.errors,
        line_buffering=stream.line_buffering or stream.write_through,
    )


def print_error(message: str) -> None:
    print_status(f"poseclock: {message}")


def print_status(message: str) -> None:
    click.echo(escape_unprintable(message), err=True)


@contextmanager
def show_progress(title: str, *, announce: bool = False) -> Iterator[Callable[..., None]]:
    """Yield `update(done, total, step=title)`. Nothing is displayed before its first call.

    If standard error is not a terminal there is no bar. With `announce`, each new step is printed instead.
    """
    if not sys.stderr.isatty():
        printed_steps = set()

        def print_step_once(done: float, total: float | None, step: str = title) -> None:
            if announce and step not in printed_steps:
                printed_steps.add(step)
                print_status(f"{step}...")

        yield print_step_once
        return

    from rich import console, progress

    columns = (progress.TextColumn("{task.description}", markup=False), *progress.Progress.get_default_columns()[1:])
    bar = progress.Progress(
        *columns, console=console.Console(stderr=True), transient=True, refresh_per_second=5, redirect_stdout=False
    )
    task = bar.add_task(title)

    def update_bar(done: float, total: float | None, step: str = title) -> None:
        bar.update(task, completed=done, total=total, description=escape_unprintable(step))
        bar.start()

    try:
        yield update_bar
    finally:
        if bar.live.is_started:
            bar.stop()
