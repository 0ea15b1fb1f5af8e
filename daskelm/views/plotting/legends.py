"""Users' names in plots, as text and never as formulas."""

from collections.abc import Sequence
from typing import Any

MOST_LINES = 10  # which is as many colours as there are
_LONGEST = 22
BESIDE: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "handlelength": 1}


def shortened(name: object) -> str:
    """In the middle, since long names often share a start."""
    text, half = " ".join(str(name).split()), _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[:half]}…{text[1 - half :]}"


def add_legend(ax: Any, lines: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    for text in ax.legend(lines, names, fontsize="small", **options).get_texts():
        text.set_parse_math(False)
