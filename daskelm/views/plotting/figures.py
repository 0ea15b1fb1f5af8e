"""Matplotlib's axes, and their drawings as pictures for a page."""

import io
from base64 import b64encode
from collections.abc import Callable
from html import escape
from typing import Any

from daskelm.errors import require_extra

_WIDTH = 4.4  # inches: then text is still readable on a phone
_STYLE = {
    "svg.fonttype": "none",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.edgecolor": "none",
}
type Drawing = Callable[[Any], Any]  # takes axes


def labelled_axes(ax: Any, title: str, across: str, up: str) -> Any:
    """New ones, if `ax` is None."""
    if ax is None:
        _, ax = require_extra("matplotlib.pyplot", "jupyter").subplots(layout="constrained")
    ax.set_title(title, parse_math=False)
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)
    return ax


def panels(count: int) -> list[Any]:
    """Axes in a new figure, up to three abreast."""
    width = count if count <= 3 else -(-count // 2)
    height = -(-count // width)
    pyplot = require_extra("matplotlib.pyplot", "jupyter")
    figure = pyplot.figure(figsize=(_WIDTH * width, 3.7 * height), layout="constrained")
    return [figure.add_subplot(height, width, place + 1) for place in range(count)]


def as_svg(draw: Drawing, description: str, *, height: float) -> str:
    """What would be black takes the colour of the page's text, so that it suits any theme."""
    svg = _rendered(draw, height, format="svg", transparent=True).decode()
    start = f'<svg role="img" aria-label="{escape(description)}" fill="currentColor"'
    return start + svg.partition("<svg")[2].replace(": #000000", ": currentColor")


def as_png(draw: Drawing, description: str, *, height: float) -> str:
    encoded = b64encode(_rendered(draw, height, format="png")).decode()
    return f'<img alt="{escape(description)}" src="data:image/png;base64,{encoded}">'


def _rendered(draw: Drawing, height: float, **options: Any) -> bytes:
    with require_extra("matplotlib.style", "jupyter").context(["default", _STYLE]):
        figure = require_extra("matplotlib.figure", "jupyter").Figure(
            (_WIDTH, height), layout="constrained"
        )
        draw(figure.subplots())
        figure.savefig(picture := io.BytesIO(), dpi=180, **options)
    return picture.getvalue()
