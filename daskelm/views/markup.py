"""Pieces of HTML. Every value passes through `escape`."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

METRIC_NAMES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "brier": "Brier score",
    "roc_auc": "ROC AUC",
}
# Colours are inherited or are Jupyter's own, so that they suit any theme.
STYLE = """<style>
.daskelm table {border-collapse: collapse; margin: .4em 0 !important; table-layout: auto !important}
.daskelm th, .daskelm td {text-align: left !important; padding: .15em 1em .15em 0 !important;
  vertical-align: top; overflow-wrap: anywhere}
.daskelm td:first-child {min-width: 6em}
.daskelm .numbers :is(td, th):not(:first-child) {text-align: right !important;
  overflow-wrap: normal; font-variant-numeric: tabular-nums}
.daskelm tr {background: none !important}
.daskelm .bar {display: flex; width: min(14em, 15vw); height: .9em}
.daskelm figure {margin: 0}
.daskelm svg, .daskelm img {display: block; width: 100%; height: auto}
.daskelm .note, .daskelm figcaption {margin: .2em 0; font-size: .92em; opacity: .8}
.daskelm .failure {color: var(--jp-error-color1, #d32f2f)}
.daskelm .widget-html-content {line-height: 1.45; min-width: 0; color: var(--jp-ui-font-color1)}
.daskelm .widget-html-content a {color: var(--jp-content-link-color)}
.daskelm .widget-readout {min-width: 8.5em; max-width: 8.5em; text-align: left}
</style>"""


def table(head: Sequence[str], rows: Iterable[Sequence[Any]], *, numbers: bool = False) -> str:
    """With `numbers`, all the columns but the first are set to the right."""
    lines = [cells("th", head)] if head else []
    lines += [cells("td", row) for row in rows]
    kind = ' class="numbers"' if numbers else ""
    return f"<table{kind}>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def cells(tag: str, values: Iterable[Any]) -> str:
    return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values)


def score_table(pairs: Mapping[str, Sequence[float]]) -> str:
    """From the model's value and the baseline's, by metric."""
    rows = (
        [metric_name(name), *(number(name, value) for value in pair)]
        for name, pair in pairs.items()
    )
    return table(["", "model", "baseline"], rows, numbers=True)


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric.replace("_", " "))


def number(metric: str, value: float) -> str:
    if not np.isfinite(value):
        return "–"
    if metric not in ("rmse", "mae") and abs(value) < 1e3:  # those two have the target's unit
        return f"{value:z.4f}"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e12 else f"{value:#.4g}" if value else "0"


def note(text: str) -> str:
    return f'<p class="note">{escape(text)}</p>'


def captioned(picture: str, caption: str) -> str:
    return f"<figure>{picture}<figcaption>{escape(caption)}</figcaption></figure>"
