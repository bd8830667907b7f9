"""Self-contained HTML pages of tables and plots. Every template is page/sheet.html or extends it."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from poseclock.errors import escape_unprintable
from poseclock.formats.files import write_atomically

BASE_TEMPLATE = Path(__file__).parent / "page/sheet.html"
_COLOURS = matplotlib.color_sequences["tab20"]
_STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "poseclock",
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def write_page(template: Path, target: Path, title: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, BASE_TEMPLATE.parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template(template.name).render(title=escape_unprintable(title), **values)
    with write_atomically(target) as temporary_path:
        temporary_path.write_text(page, "utf-8")


def render_plot(draw: Callable[[Axes], None], **limits: Any) -> str:
    """Call `draw` on new axes with the properties `limits`, and return the figure as Base64-encoded SVG."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((5.2, 3.6), layout="constrained")
        axes = figure.add_subplot(**limits)
        axes.set_prop_cycle(color=_COLOURS[::2] + _COLOURS[1::2])
        draw(axes)
        axes.grid(axis="y", alpha=0.25)
        if axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside right upper", frameon=False, fontsize=8)
        content = io.BytesIO()
        figure.savefig(content, format="svg", metadata={"Date": None})
    return base64.b64encode(content.getvalue()).decode()
