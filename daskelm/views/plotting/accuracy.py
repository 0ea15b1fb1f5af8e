"""Drawings of where a model errs: by value, by class and by batch. Each has a caption."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from daskelm.errors import require_extra
from daskelm.linalg.arrays import Floats
from daskelm.model.evaluation.diagnostics import Density
from daskelm.model.state import Model
from daskelm.views.plotting.figures import labelled_axes
from daskelm.views.plotting.legends import shortened

PREDICTIONS = "Exact predictions lie on the line."
CONFUSION = "Mistakes are red, on a scale of their own."
BATCHES = "A rise shows that the rows have drifted."
MOST_PANELS = 6  # of targets
_MOST_LABELS, _MOST_NUMBERED, _MOST_BATCH_LABELS = 40, 8, 8
_MOST_EVEN_SPREADS = 40  # a wider range would leave most rows in a few dots


def draw_predictions(ax: Any, density: Density) -> Any:
    """Every row is in it, however far out."""
    ax = labelled_axes(
        ax, "Predicted against true", f"true {density.name}", f"predicted {density.name}"
    )
    weights, edges = density.weights, density.edges
    filled = np.ma.masked_equal(weights.T, 0)
    matplotlib = require_extra("matplotlib", "jupyter")
    # Without its darkest end, in which a lone row would be lost on a dark page.
    colours = matplotlib.colors.ListedColormap(matplotlib.colormaps["viridis"].colors[64:])
    mesh = ax.pcolormesh(edges, edges, filled, cmap=colours, norm="log", rasterized=True)
    mesh.set_clim(filled.min(), max(filled.max(), 10 * filled.min()))
    ax.figure.colorbar(mesh, label="rows", shrink=0.8, format="{x:,g}")
    ends, bins = edges[[0, -1]], density.bins
    ax.plot(ends, ends, color="tab:red", linewidth=1)
    if np.ptp(ends) > _MOST_EVEN_SPREADS * bins.spread:
        low, high = bins.place_of(ends)
        inner = bins.value_at(np.linspace(low, high, 9)[1::2])
        ticks = bins.mean + np.array([float(f"{value - bins.mean:.1g}") for value in inner])
        ax.set_xscale("function", functions=(bins.place_of, bins.value_at))
        ax.set_yscale("function", functions=(bins.place_of, bins.value_at))
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks(ticks, [f"{tick:.3g}" for tick in ticks])
        ax.set_title("Predicted against true (far values drawn closer)")
    else:
        ax.locator_params(nbins=4)
    ax.set(xlim=ends, ylim=ends)
    return ax


def draw_confusion(ax: Any, counts: Floats, names: Sequence[str]) -> Any:
    """The diagonal has its own colours, or a good model's mistakes would all look white."""
    counts = counts if counts[-1].any() else counts[:-1]
    (height, width), names = counts.shape, [*map(shortened, names), "(unknown)"]
    ax = labelled_axes(ax, "Confusion", "predicted", "true")
    is_right = np.eye(height, width, dtype=bool)
    most = counts[~is_right].max(initial=0) or 1
    scale = require_extra("matplotlib.colors", "jupyter").PowerNorm(0.6, vmin=0, vmax=most)
    cells = {"aspect": "auto", "interpolation": "nearest"}
    ax.figure.colorbar(ax.imshow(counts, "Reds", scale, **cells), label="mistakes", shrink=0.8)
    ax.imshow(np.ma.masked_where(~is_right, counts * 0), "Blues", vmin=-1, vmax=2, **cells)
    if height <= _MOST_LABELS:
        style = {"parse_math": False, "fontsize": min(10, 200 / height)}
        is_long = max(map(len, names[:width])) > max(1, 24 // width)
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
        ax.set_xticks(range(width), names[:width], **style, **slant)
        ax.set_yticks(range(height), names[:height], **style)
        ax.tick_params(length=0)
    for place, count in np.ndenumerate(counts) if height <= _MOST_NUMBERED else ():
        colour = "white" if not is_right[place] and scale(count) > 0.6 else "0.1"
        size = min(10, 50 / width)
        ax.text(*place[::-1], f"{count:,.0f}", ha="center", va="center", color=colour, size=size)
    return ax


def draw_calibration(ax: Any, sums: Floats) -> Any:
    weight, confidence, right = sums[:, sums[0] > 0]
    error = np.abs(confidence - right).sum() / weight.sum()
    ax = labelled_axes(ax, f"Calibration (expected error {error:.3f})", "confidence", "accuracy")
    ax.plot(confidence / weight, right / weight, linewidth=0.7)
    ax.scatter(confidence / weight, right / weight, 3 + 150 * np.sqrt(weight / weight.sum()))
    ax.plot([0, 1], [0, 1], color="grey", linewidth=1)
    return ax


def has_scored_batches(model: Model) -> bool:
    return any(partition.batch.error is not None for partition in model.partitions)


def draw_batches(ax: Any, model: Model) -> Any:
    batches = [partition.batch for partition in model.partitions if partition.name]
    errors = np.array([batch.error for batch in batches], float)
    shares = 100 * np.array([batch.outside for batch in batches], float)
    error = "RMSE" if model.schema.task == "regression" else "RMSE of the class scores"
    ax = labelled_axes(ax, "Each batch before it was learned", "batch", f"{error} (line)")
    places = np.arange(len(batches))
    ax.plot(places, errors, "o-" if len(batches) <= 60 else "-", markersize=4)
    ax.set_ylim(0, 1.08 * np.nanmax(errors) or 1)
    if np.isfinite(shares).any():  # the batches of a first fit have none
        beside, top = ax.twinx(), max(1, 2 * np.nanmax(shares))
        beside.bar(places, shares, color="tab:orange", alpha=0.4)
        beside.set(ylabel="cells out of known range, % (bars)", ylim=(0, top))
        beside.spines.right.set_visible(True)
    named = places[:: -(-len(batches) // _MOST_BATCH_LABELS)]
    names = [shortened(batches[place].name) for place in named]
    ax.set_xticks(named, names, rotation=35, ha="right", rotation_mode="anchor", parse_math=False)
    return ax
