"""One page of HTML about a model, which loads nothing from anywhere else."""

import io
from base64 import b64encode
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from html import escape
from typing import Any

from daskelm.errors import InputError, require_extra
from daskelm.views.plots import Plots

_HEAD = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>body {font-family: sans-serif; margin: 2em auto; max-width: 66em; padding: 0 1em}
img {width: 32em; max-width: 100%}</style>"""


def report_html(title: str, summary: str, plots: Plots, rows: Mapping[str, Any] | None) -> str:
    """Plots that do not apply to the model are left out."""
    drawings: list[Callable[..., Any]] = [plots.error, plots.growth, plots.usefulness]
    drawings += [plots.spectrum, plots.convergence]
    images = []
    for draw in drawings:
        with suppress(InputError):
            images.append(_image(draw))
    by_task = {
        "regression": [plots.predictions],
        "classification": [plots.confusion, plots.calibration],
    }
    streamed: Any = by_task.get(plots._model.schema.task, []) if rows else []
    images += [_image(partial(draw, **rows or {})) for draw in streamed]
    return (
        f"{_HEAD}<title>{escape(title)}</title><h1>{escape(title)}</h1>{summary}{''.join(images)}"
    )


def _image(draw: Callable[..., Any]) -> str:
    figure = require_extra("matplotlib.figure", "jupyter").Figure((5.6, 4), layout="constrained")
    title, png = draw(ax=figure.subplots()).get_title(), io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    encoded = b64encode(png.getvalue()).decode()
    return f'<img alt="{escape(title)}" src="data:image/png;base64,{encoded}">'
