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
from daskelm.views.plotting import accuracy, explanations, ranks
from daskelm.views.plotting.figures import labelled_axes, panels
from daskelm.views.plotting.legends import BESIDE
from daskelm.views.progress_bars import progress_bar


@dataclass(frozen=True)
class Plots:
    _model: Predictor
    _aligned: Callable[[Any, Any, Any], AlignedData]
    _importance: Callable[[Any, Any, Any], Any]
    _effect: Callable[[Any, Hashable], Any]

    @progress_bar()
    def error(self, ax: Any = None) -> Any:
        """The validation error against the number of nodes, for a range of ridges.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        if not self._elm.can_validate:
            raise InputError(self._elm.why_no_score)
        scores = tuning.scored(self._elm, None, None)
        ax = labelled_axes(ax, "Error against size and ridge", "nodes", "validation RMSE")
        colours = require_extra("matplotlib", "jupyter").colormaps["viridis"]
        errors = np.sqrt(scores.overall)
        for place, alpha in [*enumerate(scores.alphas)][::2]:
            colour = colours(place / len(scores.alphas))
            ax.plot(scores.sizes, errors[:, place], ".-", color=colour, label=f"{alpha:.2g}")
        ax.plot(scores.best()[0], errors.min(), "r*", markersize=12, label="best")
        ax.legend(title="alpha", fontsize="small", **BESIDE)
        return ax

    def usefulness(self, ax: Any = None) -> Any:
        """How much worse the fit would be without each node.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        shares, ids = diagnostics.usefulness(self._elm), self._elm.node_ids
        ax = labelled_axes(
            ax, "Usefulness of each node", "node id", "objective's rise without it, %"
        )
        ax.vlines(ids, 0, 100 * shares, linewidth=1)
        ax.set_ylim(0)
        return ax

    def spectrum(self, ax: Any = None) -> Any:
        """The eigenvalues of HᵀH. The ridge damps those below it.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        values = diagnostics.spectrum(self._elm)
        ax = labelled_axes(ax, "Spectrum of HᵀH", "rank", "eigenvalue")
        ax.semilogy(1 + np.arange(len(values)), np.where(values > 0, values, np.nan))
        ax.axhline(self._elm.solution.alpha, color="tab:red", linestyle="--", label="alpha")
        ax.legend()
        return ax

    def growth(self, ax: Any = None) -> Any:
        """The validation error at each size that `grow` has tried.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        curves = [entry["errors"] for entry in self._elm.history if "errors" in entry]
        if not curves:
            raise InputError("The model has not been grown. Call grow() first.")
        if all(error is None for curve in curves for _, error in curve):
            raise InputError(self._elm.why_no_score)
        ax = labelled_axes(ax, "Growth", "nodes", "validation RMSE")
        for sizes, errors in (np.array(curve, float).T for curve in curves):
            ax.plot(sizes, np.sqrt(errors), "o-")
        return ax

    def convergence(self, ax: Any = None) -> Any:
        """An iterative solver's residual, or a perceptron's loss.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        if isinstance(self._model, MlpModel):
            ax = labelled_axes(ax, "Training", "epoch", "loss")
            ax.plot(1 + np.arange(len(self._model.losses)), self._model.losses)
            return ax
        solution = self._elm.solution
        if solution.convergence is None:
            raise InputError(f'"{solution.solver}" does not iterate. Use solver="cg" or "admm".')
        ax = labelled_axes(
            ax, f"Convergence of {solution.solver}", "iteration", "relative residual"
        )
        ax.semilogy(*np.array(solution.convergence["residuals"]).T)
        return ax

    def batches(self, ax: Any = None) -> Any:
        """Each batch's error before it was learned, and its share of cells outside the known range.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        if not accuracy.has_scored_batches(self._elm):
            raise InputError(
                "No batch has come after other rows, and after any guided nodes were chosen. Name "
                "rows with batch= as they come."
            )
        return accuracy.draw_batches(ax, self._elm)

    @progress_bar()
    def predictions(
        self, X: Any, y: Any, sample_weight: Any = None, target: int | None = None, ax: Any = None
    ) -> Any:
        """Predicted against true values, as a density.

        Parameters
        ----------
        X, y, sample_weight
            As in `score`. The rows are streamed.
        target : int, optional
            The position of one target. By default up to six get a panel each, of which the first
            is returned. More, or several on a given `ax`, are pooled, each in its own spreads.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        data, n_targets = self._aligned(X, y, sample_weight), self._model.schema.n_targets

        def draw(ax: Any, target: int | None) -> Any:
            density = diagnostics.predicted_against_true(self._model, data, target)
            return accuracy.draw_predictions(ax, density)

        if target not in (None, *range(-n_targets, n_targets)):
            raise InputError(
                f"target is a position among the {n_targets:,} targets, not {target!r}."
            )
        if target is None and ax is None and 1 < n_targets <= accuracy.MOST_PANELS:
            drawn = [*map(draw, panels(n_targets), range(n_targets), strict=True)]
            return drawn[0]
        return draw(ax, target)

    @progress_bar()
    def confusion(self, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
        """Rows by their true and predicted class, with the mistakes on a scale of their own.

        Parameters
        ----------
        X, y, sample_weight
            As in `score`. The rows are streamed.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        counts = diagnostics.confusion(self._model, self._aligned(X, y, sample_weight))
        return accuracy.draw_confusion(ax, counts, metrics.class_names(self._model.schema))

    @progress_bar()
    def calibration(self, X: Any, y: Any, sample_weight: Any = None, ax: Any = None) -> Any:
        """Accuracy against confidence.

        Parameters
        ----------
        X, y, sample_weight
            As in `score`. The rows are streamed.
        ax : matplotlib.axes.Axes, optional

        Returns
        -------
        matplotlib.axes.Axes
        """
        sums = diagnostics.calibration(self._model, self._aligned(X, y, sample_weight))
        return accuracy.draw_calibration(ax, sums)

    @progress_bar()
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
        return ranks.draw_roc(ax, curves)

    @progress_bar()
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
        return explanations.draw_importance(self._model.schema, found, ax)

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
        return explanations.draw_effect(self._model.schema, self._effect(X, column), ax)

    @property
    def _elm(self) -> Model:
        if not isinstance(self._model, Model):
            raise InputError("That plot is for ELMs, and this is a perceptron.")
        return self._model
