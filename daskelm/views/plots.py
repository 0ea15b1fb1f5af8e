"""`model.plot`. Each plot draws on `ax`, or on new axes, and returns them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskelm.data.source import AlignedData
from daskelm.errors import InputError, require_extra
from daskelm.mlp.state import MlpModel
from daskelm.model.evaluation import diagnostics, metrics
from daskelm.model.predictor import Predictor
from daskelm.model.selection import tuning
from daskelm.model.state import Model
from daskelm.views import explanations, ranks

_MOST_LABELS = 40


@dataclass(frozen=True)
class Plots:
    _model: Predictor
    _aligned: Callable[[Any, Any, Any], AlignedData]
    _importance: Callable[[Any, Any, Any], Any]
    _effect: Callable[[Any, Hashable], Any]

    def error(self, ax: Any = None) -> Any:
        """The validation error against the number of nodes, for a range of ridges."""
        scores = tuning.scored(self._elm, None, None)
        ax = _axes(ax, "Error against size and ridge", "nodes", "validation RMSE")
        colours = require_extra("matplotlib", "jupyter").colormaps["viridis"]
        errors = np.sqrt(scores.overall)
        for place, alpha in [*enumerate(scores.alphas)][::2]:
            colour = colours(place / len(scores.alphas))
            ax.plot(scores.sizes, errors[:, place], ".-", color=colour, label=f"{alpha:.2g}")
        ax.plot(scores.best()[0], errors.min(), "r*", markersize=12, label="best")
        ax.legend(title="alpha", fontsize="small")
        return ax

    def usefulness(self, ax: Any = None) -> Any:
        """How much worse the fit would be without each node."""
        shares, ids = diagnostics.usefulness(self._elm), self._elm.node_ids
        ax = _axes(ax, "Usefulness of each node", "node id", "objective's rise without it, %")
        ax.vlines(ids, 0, 100 * shares, linewidth=1)
        ax.set_ylim(0)
        return ax

    def spectrum(self, ax: Any = None) -> Any:
        """The eigenvalues of HᵀH. The ridge damps those below it."""
        values = diagnostics.spectrum(self._elm)
        ax = _axes(ax, "Spectrum of HᵀH", "rank", "eigenvalue")
        ax.semilogy(1 + np.arange(len(values)), np.where(values > 0, values, np.nan))
        ax.axhline(self._elm.solution.alpha, color="tab:red", linestyle="--", label="alpha")
        ax.legend()
        return ax

    def growth(self, ax: Any = None) -> Any:
        """The validation error at each size that `grow` has tried."""
        curves = [entry["errors"] for entry in self._elm.history if "errors" in entry]
        if not curves:
            raise InputError("The model has not been grown. Call grow() first.")
        ax = _axes(ax, "Growth", "nodes", "validation RMSE")
        for sizes, errors in (np.array(curve, float).T for curve in curves):
            ax.plot(sizes, np.sqrt(errors), "o-")
        return ax

    def convergence(self, ax: Any = None) -> Any:
        """An iterative solver's residual, or a perceptron's loss."""
        if isinstance(self._model, MlpModel):
            ax = _axes(ax, "Training", "epoch", "loss")
            ax.plot(1 + np.arange(len(self._model.losses)), self._model.losses)
            return ax
        solution = self._elm.solution
        if solution.convergence is None:
            raise InputError(f'"{solution.solver}" does not iterate. Use solver="cg" or "admm".')
        ax = _axes(ax, f"Convergence of {solution.solver}", "iteration", "relative residual")
        ax.semilogy(*np.array(solution.convergence["residuals"]).T)
        return ax

    def predictions(
        self, X: Any, y: Any, sample_weight: Any = None, target: int = 0, ax: Any = None
    ) -> Any:
        """Predicted against true values, as a density. The rows are streamed."""
        data = self._aligned(X, y, sample_weight)
        counts, edges = diagnostics.predicted_against_true(self._model, data, target)
        name = self._model.schema.target_labels[target] if self._model.schema.target_names else "y"
        ax = _axes(ax, "Predicted against true", f"true {name}", f"predicted {name}")
        density = np.where(counts > 0, counts, np.nan).T
        ax.figure.colorbar(ax.pcolormesh(edges, edges, density, norm="log"), label="rows")
        used = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))
        ends = edges[used[0]], edges[used[-1] + 1]
        ax.plot(ends, ends, color="tab:red", linewidth=1)
        ax.set(xlim=ends, ylim=ends, aspect="equal")
        ax.locator_params(nbins=4)
        return ax

    def confusion(self, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
        """Rows by their true and predicted class. The rows are streamed."""
        counts = diagnostics.confusion(self._model, self._aligned(X, y, sample_weight))
        counts = counts if counts[-1].any() else counts[:-1]
        names = [*map(str, np.asarray(self._model.schema.classes)), "(unknown)"]
        ax = _axes(ax, "Confusion", "predicted", "true")
        ax.figure.colorbar(ax.imshow(counts, cmap="Blues", vmin=0), label="rows")
        if len(names) <= _MOST_LABELS:
            (height, width), slant = counts.shape, 45 * (max(map(len, names[:-1])) > 3)
            ax.set_xticks(
                range(width),
                names[:width],
                parse_math=False,
                rotation=slant,
                ha="right" if slant else "center",
            )
            ax.set_yticks(range(height), names[:height], parse_math=False)
        for (row, column), count in np.ndenumerate(counts) if len(counts) <= 12 else ():
            colour = "white" if count > counts.max() / 2 else "black"
            ax.text(
                column, row, f"{count:,.0f}", ha="center", va="center", color=colour, size="small"
            )
        return ax

    def calibration(self, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
        """Accuracy against confidence. The rows are streamed."""
        sums = diagnostics.calibration(self._model, self._aligned(X, y, sample_weight))
        weight, confidence, right = sums[:, sums[0] > 0]
        error = np.abs(confidence - right).sum() / weight.sum()
        ax = _axes(ax, f"Calibration (expected error {error:.3f})", "confidence", "accuracy")
        ax.plot(confidence / weight, right / weight, "o-")
        ax.plot([0, 1], [0, 1], color="grey", linewidth=1)
        return ax

    def roc(self, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
        """The true against the false positive rate, for each class against the rest.

        Parameters
        ----------
        X, y, sample_weight
            As in `score`. The rows are streamed.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        curves = metrics.curves(self._model, self._aligned(X, y, sample_weight))
        return ranks.draw_roc(_axes(ax, "ROC", "false positive rate", "true positive rate"), curves)

    def precision_recall(self, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
        """Precision against recall, for each class against the rest.

        Parameters
        ----------
        X, y, sample_weight
            As in `score`. The rows are streamed.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        curves = metrics.curves(self._model, self._aligned(X, y, sample_weight))
        ax = _axes(ax, "Precision and recall", "recall", "precision")
        return ranks.draw_precision_recall(ax, curves)

    def importance(self, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
        """The 20 most important columns, as bars.

        Parameters
        ----------
        X, y, sample_weight
            As in the model's `importance`.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        found = self._importance(X, y, sample_weight)
        score = "R²" if self._model.schema.task == "regression" else "Brier skill"
        ax = _axes(ax, "Importance", f"fall in {score} when the column is shuffled", "")
        return explanations.draw_importance(ax, found)

    def effect(self, X: Any, column: Hashable, ax: Any = None) -> Any:
        """The mean prediction against one column, in its own units.

        Parameters
        ----------
        X, column
            As in the model's `effect`.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        found, is_regression = self._effect(X, column), self._model.schema.task == "regression"
        several = "prediction" if is_regression else "probability"
        up = f"mean {found.columns[0] if found.shape[1] == 1 else several}"
        return explanations.draw_effect(_axes(ax, "Effect", str(found.index.name), up), found)

    @property
    def _elm(self) -> Model:
        if not isinstance(self._model, Model):
            raise InputError("That plot is for ELMs, and this is a perceptron.")
        return self._model


def _axes(ax: Any, title: str, across: str, up: str) -> Any:
    if ax is None:
        _, ax = require_extra("matplotlib.pyplot", "jupyter").subplots(layout="constrained")
    ax.set_title(title)
    ax.set_xlabel(across, parse_math=False)
    ax.set_ylabel(up, parse_math=False)
    return ax
