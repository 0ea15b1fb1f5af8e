"""Draw the importance and the effects of columns."""

from typing import Any

import numpy as np

from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.errors import require_extra
from daskelm.model.evaluation import explanation
from daskelm.model.predictor import Predictor
from daskelm.views.plotting.figures import labelled_axes
from daskelm.views.plotting.legends import BESIDE, MOST_LINES, add_legend, shortened

_MOST_BARS = 20


def ranked_columns(model: Predictor, rows: Rows) -> Any:
    from daskelm.model.evaluation.named import named_importance

    return named_importance(explanation.importance(model, rows), model.schema.columns)


def draw_importance(schema: Schema, importance: Any, ax: Any) -> Any:
    score = "R²" if schema.task == "regression" else "Brier skill"
    ax = labelled_axes(ax, "Importance", f"fall in {score} if shuffled", "")
    top = importance.iloc[:_MOST_BARS]
    ax.barh(range(len(top)), top)
    ax.set_yticks(range(len(top)), [*map(shortened, top.index)], parse_math=False)
    ax.set_ylim(len(top) - 0.4, -0.6)
    return ax


def draw_effect(schema: Schema, effect: Any, ax: Any) -> Any:
    """Of many targets or classes, those that the column moves most."""
    several = "prediction" if schema.task == "regression" else "probability"
    up = f"mean {shortened(effect.columns[0]) if effect.shape[1] == 1 else several}"
    ax = labelled_axes(ax, "Effect", str(effect.index.name), up)
    moved_most = np.argsort(-np.ptp(effect.to_numpy(), axis=0), kind="stable")[:MOST_LINES]
    effect, is_gap = effect.iloc[:, np.sort(moved_most)], effect.index.isna()
    names = [*map(shortened, effect.columns)] if effect.shape[1] > 1 else []
    if effect.index.dtype.kind not in "fM":
        lines = ax.plot(effect.to_numpy(), "o")
        ticks = [*map(shortened, effect.index.fillna("(missing)"))]
        ax.set_xticks(range(len(ticks)), ticks, parse_math=False, rotation=45, ha="right")
    else:
        lines = ax.plot(effect.index[~is_gap].to_numpy(), effect.to_numpy()[~is_gap], ".-")
        if effect.index.dtype.kind == "M":
            dates = require_extra("matplotlib.dates", "jupyter")
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
        if is_gap.any():
            levels = zip(effect.to_numpy()[-1], lines, strict=True)
            dotted = [ax.axhline(level, color=line.get_color(), ls=":") for level, line in levels]
            lines, names = [*lines[: len(names)], dotted[0]], [*names, "if missing"]
    if names:
        add_legend(ax, lines, names, **BESIDE if len(names) > 1 else {})
    return ax
