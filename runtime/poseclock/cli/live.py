"""`poseclock live`."""

import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from poseclock.cli.options import PATH, engine_options, load_pose_models, make_engine
from poseclock.cli.terminal import print_error, print_status
from poseclock.errors import SourceError, escape_unprintable

if TYPE_CHECKING:
    from poseclock.engine import Engine
    from poseclock.stream import Stream
    from poseclock.types import Event


@click.command()
@click.argument("source")
@click.option("--json", "as_json", is_flag=True, help="Print each start, end and withdrawal as a line of JSON.")
@click.option("--reconnect", is_flag=True, help="Keep trying a camera or stream that is absent or has stopped.")
@click.option("--ca-file", type=PATH, metavar="CERT.pem", help="Trust this certificate for https:// or rtsps://.")
@engine_options
def live(source: str, as_json: bool, reconnect: bool, ca_file: Path | None, **options: Any) -> None:
    """Show a running clock, or a count of strokes, for a camera or a stream.

    SOURCE is a camera's index such as 0, picamera, an address such as rtsp://..., or a file to play in real time.
    Frames are dropped when the device cannot keep up. Ctrl-C stops.
    """
    from poseclock.sources.live.source import RETRY_S, is_camera

    engine = make_engine(options)
    load_pose_models(engine)
    session, reported_outage = _LiveSession(engine, as_json), None
    with suppress(KeyboardInterrupt):
        while True:
            try:
                session.run_source(source, ca_file)
                break
            except SourceError as error:
                if not (reconnect and is_camera(source)):
                    raise
                if reported_outage != (outage := (error.cause, session.processed_count)):
                    reported_outage = outage
                    print_error(f"{error}; trying again every {RETRY_S:g} s")
            time.sleep(RETRY_S)
    if total := session.formatter.format_running_total(session.tally):
        print_status(total)
    frame_count = session.processed_count + session.dropped_count
    print_status(f"{frame_count} frames, of which {session.dropped_count} were dropped to stay current")


class _LiveSession:
    """The counters and output state that persist across reconnections."""

    def __init__(self, engine: "Engine", as_json: bool) -> None:
        from poseclock.metrics.tally import Tally
        from poseclock.outputs.formatters import create_formatter

        self.processed_count = self.dropped_count = 0
        self.tally, self.formatter = Tally(), create_formatter(engine.bundle)
        self._engine, self._as_json, self._running_total = engine, as_json, ""

    def run_source(self, source: str, ca_file: Path | None) -> None:
        from poseclock.live import LiveUpdate, run_live_loop
        from poseclock.sources.live.source import LiveSource
        from poseclock.stream import Stream

        stream, warning = Stream(self._engine, live=True), ""
        live_source = LiveSource(source, has_timeout=True, frame_rate=self._engine.settings.frame_rate, ca_file=ca_file)

        def show_update(update: LiveUpdate) -> None:
            nonlocal warning
            self._print_events(update.events[source])
            self.processed_count += update.frame is not None
            status = self._running_total or _format_status(stream, self.formatter.names)
            set_status(status if update.frame else "Waiting for pictures")
            if not warning and (warning := live_source.warning):
                print_error(warning)

        try:
            with _open_status_line() as set_status:
                run_live_loop(live_source, {source: stream}, show_update)
        finally:
            self.dropped_count += live_source.dropped

    def _print_events(self, events: "list[Event]") -> None:
        from poseclock.outputs.text import serialize_segment

        for event in events:
            if event.kind == "end":
                self.tally.add(event.segment)
                self._running_total = self.formatter.format_running_total(self.tally)
            if self._as_json:
                print(json.dumps({"event": event.kind, **serialize_segment(event.segment)}), flush=True)
            elif event.kind == "end":
                print(self.formatter.format_segment(event.segment), flush=True)


def _format_status(stream: "Stream", names: Mapping[str, str]) -> str:
    from poseclock.metrics.framing import are_legs_cropped

    if holds := stream.holds:
        return "    ".join(f"{escape_unprintable(names[hold.label])}  {hold.duration:.1f} s" for hold in holds)
    if not any(observation.pose for observation in stream.looks):
        return "Nobody in view"
    return "Step back: your legs are out of the picture" if are_legs_cropped(stream.looks) else "Ready"


@contextmanager
def _open_status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that rewrites the terminal's last line. Printed lines scroll above that line."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(stderr=True)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=sys.stdout.isatty()) as line:
        current_status = ""

        def set_status(status: str) -> None:
            nonlocal current_status
            if status != current_status:
                current_status = status
                line.update(Text(status, "bold"), refresh=True)

        yield set_status
