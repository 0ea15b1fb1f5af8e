"""Users' names in plots, as text and never as formulas."""

from collections.abc import Sequence
from typing import Any

MOST_LINES = 10  # which is as many colours as there are
_LONGEST = 32


def shortened(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def add_legend(ax: Any, lines: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    for text in ax.legend(lines, names, fontsize="small", **options).get_texts():
        text.set_parse_math(False)
