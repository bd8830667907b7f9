"""The command line. Each command imports its dependencies when it runs, so that `--help` is fast."""

import errno
import os
import sys
from collections import Counter
from importlib.metadata import entry_points

import click

from poseclock.cli.analyze import analyze, demo
from poseclock.cli.live import live
from poseclock.cli.terminal import StdoutError, configure_standard_streams, print_error
from poseclock.errors import PoseclockError, get_first_line
from poseclock.workers import install_termination_handlers

_ENTRY_POINT_GROUP = "poseclock.commands"


class _PluginGroup(click.Group):
    """The runtime's own commands, and those that other packages add through an entry point."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *sorted(entry_points(group=_ENTRY_POINT_GROUP).names)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.commands:
            return self.commands[cmd_name]
        return next((entry.load() for entry in entry_points(group=_ENTRY_POINT_GROUP, name=cmd_name)), None)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        if command:
            _check_arguments(click.Context(command, ctx, name), arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (PoseclockError, OSError) as error:
            print_error(_describe_os_error(error) if isinstance(error, OSError) else str(error))
            ctx.exit(1)


def _check_arguments(context: click.Context, arguments: list[str]) -> None:
    """Refuse a misplaced address, whose password an error would echo, and an option that Click would drop silently."""
    values, extras, parameters = context.command.make_parser(context).parse_args([*arguments])
    for parameter in parameters:
        if isinstance(parameter, click.Argument) and parameter.name != "source":
            value = values.get(parameter.name or "")
            extras += value if isinstance(value, tuple) else [str(value)]
    if any("://" in str(value) for value in extras):
        raise click.UsageError("an address goes only to `live SOURCE`, `serve --source` or `bench --camera`", context)
    for option, count in Counter(parameters).items():
        if count > 1 and isinstance(option, click.Option) and not (option.multiple or option.is_flag):
            raise click.UsageError(f"{option.opts[-1]} takes one value, and was given {count} times", context)


def _describe_os_error(error: OSError) -> str:
    """Describe an error that no command handled. Outputs report their own, so a write error is a temporary file's."""
    cause = error.strerror or get_first_line(error) or type(error).__name__
    if error.filename is not None:
        return f"{error.filename}: {cause}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"a temporary or cache file cannot be written: {cause}; free disk space, or set TMPDIR"
    return cause


@click.group(cls=_PluginGroup, commands=[demo, analyze, live], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="poseclock")
def cli() -> None:
    """Name the calisthenics skill that an athlete holds and time it, or count racket strokes."""


def limit_threads() -> None:
    # The arrays are small, so these libraries' thread pools would only spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")


def main() -> None:
    limit_threads()
    install_termination_handlers()
    configure_standard_streams()
    try:
        try:
            cli(prog_name="poseclock")
        finally:
            if sys.stdout:  # None if the descriptor is closed
                sys.stdout.flush()
    except StdoutError as error:
        if not error.is_broken_pipe:  # a reader such as `head` has exited
            print_error(str(error))
        sys.exit(1)
