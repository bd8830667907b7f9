"""What every benchmark receives and returns, and the resource usage of a whole command."""

import json
import subprocess
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import click

ROOT = Path(__file__).resolve().parent.parent
POSECLOCK = str(Path(sys.executable).with_name("poseclock"))
USAGE_HEADER = ("CPU s", "Wall s", "Peak MB")
_Item = TypeVar("_Item")

# A child's peak memory starts at that of the process that forked it, so a small process does the forking.
_MEASURE_SCRIPT = """
import json, resource, subprocess, sys, time
start_s = time.perf_counter()
result = subprocess.run(sys.argv[1:], capture_output=True, text=True, stdin=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak_mb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
print(json.dumps([usage.ru_utime + usage.ru_stime, time.perf_counter() - start_s, peak_mb, result.stdout]))
sys.exit(result.returncode and result.stderr)
"""


@dataclass(frozen=True)
class Context:
    """An empty temporary directory, and the options of figures.py."""

    scratch: Path
    data: Path | None
    clips: Path | None
    model: str | None
    peer_python: str
    is_quick: bool

    def get_data_path(self, name: str) -> Path:
        if not (self.data and (self.data / name).exists()):
            raise click.UsageError(f"DATA must be a directory that contains {name}, got {self.data}")
        return self.data / name

    def limit_items(self, items: Sequence[_Item], quick_count: int = 1) -> Sequence[_Item]:
        """Return the first `quick_count` items in a quick run, and otherwise all of them."""
        return items[:quick_count] if self.is_quick else items


@dataclass(frozen=True)
class Figure:
    """Markdown for one block of the docs, and optionally one line for the README."""

    method: str
    tables: str
    headline: str = ""

    def __str__(self) -> str:
        return f"{self.method}\n\n{self.tables}\n\n{self.headline}".rstrip()


@dataclass(frozen=True)
class Usage:
    cpu_s: float
    wall_s: float
    peak_mb: float  # of the largest process
    stdout: str = ""

    @property
    def cells(self) -> list[str]:
        return [*(f"{s:.{2 if s < 10 else 1}f}" for s in (self.cpu_s, self.wall_s)), f"{self.peak_mb:.0f}"]


def measure_command(*command: object) -> Usage:
    return Usage(*json.loads(subprocess.check_output([sys.executable, "-c", _MEASURE_SCRIPT, *map(str, command)])))


def measure_poseclock(*arguments: object) -> Usage:
    return measure_command(POSECLOCK, *arguments)


def format_table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    return "\n".join(f"|{'|'.join(map(str, row))}|" for row in (header, ["---"] * len(header), *rows))
