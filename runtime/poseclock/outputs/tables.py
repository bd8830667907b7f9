"""Tables, for the terminal and for reports."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich import box
from rich import table as rich_table
from rich.console import Console

from poseclock.errors import escape_unprintable


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    @property
    def cells(self) -> list[list[str]]:
        return [
            [f"{cell:.3f}" if isinstance(cell, float) else escape_unprintable(str(cell)) for cell in row]
            for row in self.rows
        ]


def print_tables(*tables: Table) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 200
    for table in tables:
        columns = (rich_table.Column(title, overflow="fold") for title in table.header)
        rendered = rich_table.Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for row in table.cells:
            rendered.add_row(*row)
        console.print(table.title, style="bold")
        console.print(rendered)
