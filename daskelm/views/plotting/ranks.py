"""Draw ROC and precision-recall curves."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from daskelm.linalg.arrays import Floats
from daskelm.model.evaluation.ranking import Curve
from daskelm.views.plotting.figures import labelled_axes
from daskelm.views.plotting.legends import MOST_LINES, add_legend, shortened

_BASELINE: dict[str, Any] = {"color": "grey", "linewidth": 1, "linestyle": "--"}


def draw_roc(ax: Any, curves: Mapping[str, Curve]) -> Any:
    def points(curve: Curve) -> tuple[Floats, Floats]:
        return np.r_[0, curve.false_positive_rate], np.r_[0, curve.recall]

    ax = labelled_axes(ax, "ROC", "false positive rate", "true positive rate")
    areas = {name: curve.roc_auc for name, curve in curves.items()}
    _draw(ax, curves, points, areas, "area")
    ax.plot([0, 1], [0, 1], **_BASELINE)
    ax.get_legend().set_loc("lower right")
    return ax


def draw_precision_recall(ax: Any, curves: Mapping[str, Curve]) -> Any:
    def points(curve: Curve) -> tuple[Floats, Floats]:
        return np.r_[0, curve.recall], np.r_[curve.precision[0], curve.precision]

    ax = labelled_axes(ax, "Precision and recall", "recall", "precision")
    areas = {name: curve.average_precision for name, curve in curves.items()}
    _draw(ax, curves, points, areas, "average precision", drawstyle="steps-pre")
    if len(curves) == 1:
        ax.axhline(next(iter(curves.values())).precision[-1], **_BASELINE)
    return ax


def _draw(
    ax: Any,
    curves: Mapping[str, Curve],
    points: Callable[[Curve], tuple[Floats, Floats]],
    areas: Mapping[str, float],
    measure: str,
    **style: Any,
) -> None:
    """Of many classes, only the weakest get a colour and a name."""
    weakest = sorted(areas, key=areas.__getitem__)[:MOST_LINES]
    named = [name for name in curves if name in weakest]
    lines = [ax.plot(*points(curves[name]), **style)[0] for name in named]
    for name in (name for name in curves if name not in weakest):
        ax.plot(*points(curves[name]), color="lightgrey", linewidth=0.7, zorder=1, **style)
    title = measure + f", lowest {len(named)}" * (len(named) < len(curves))
    add_legend(ax, lines, [f"{shortened(n)}: {areas[n]:.3f}" for n in named], title=title)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
