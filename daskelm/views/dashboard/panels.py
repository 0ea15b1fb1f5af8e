"""What the dashboard shows of a step, as HTML."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from daskelm.data.rows import Rows
from daskelm.data.source import AlignedData
from daskelm.linalg.arrays import Floats, Integers
from daskelm.linalg.validation import Splits
from daskelm.model.evaluation import diagnostics, held_out, metrics
from daskelm.model.evaluation.held_out import HeldOut
from daskelm.model.selection import tuning
from daskelm.views.dashboard.exploration import Step
from daskelm.views.display import validation_html
from daskelm.views.markup import captioned, note
from daskelm.views.plotting import accuracy, explanations
from daskelm.views.plotting.figures import as_svg, labelled_axes

_CURVE_POINTS = 24
_IMPORTANCE_ROWS = 1024
_OVERLAPPING = "Neighbouring rows share their lags, so only whole batches are judged."
_NO_ROWS = "This needs rows, and the model keeps none. Call dashboard(X, y) with the training rows."


class Panels:
    """Those of one step. What a later step can use again is handed on to it."""

    def __init__(self, step: Step, data: AlignedData | None, earlier: Panels | None) -> None:
        self.step, self._data = step, data
        self._samples: dict[Any, Rows | None] = earlier._samples if earlier else {}
        is_same = earlier and earlier.step.base is step.base
        self._splits: Splits = (
            earlier._splits if earlier and is_same else step.base.splits_of(step.base.usable)
        )

    def views(self) -> dict[str, Callable[[], str]]:
        """By their titles."""
        model = self.step.base
        if model.schema.series:  # steps cannot be sampled one at a time
            return {"Batches": self.batches}
        by_task: dict[str, dict[str, Callable[[], str]]] = {
            "regression": {"Predictions": self.predictions},
            "classification": {"Confusion": self.confusion},
        }
        views = by_task.get(model.schema.task, {}) | {"Importance": self.importance}
        return views | {"Batches": self.batches}

    def scores(self) -> str:
        step, model = self.step, self.step.base
        head = f"<b>{step.size:,} nodes, alpha {step.alpha:.4g}</b>"
        if not held_out.has_score(model):
            return head + note(model.why_no_score)
        if model.schema.task != "regression" and self._held_out:
            return head + validation_html(step.model, None, self._held_out)
        sizes, errors = self._curve
        return head + validation_html(model, errors[sizes == step.size][0], None)

    def curve(self) -> str:
        if not held_out.has_score(self.step.base):
            return ""
        if not np.isfinite(self._curve[1]).any():
            return note("There are too few rows to judge so small an alpha.")
        return as_svg(self._draw_curve, "Validation error against nodes", height=2.4)

    def predictions(self) -> str:
        if not (found := self._held_out):
            return self._why_no_rows()
        density = diagnostics.density_of(self.step.model, found.outputs, found.rows)
        draw = partial(accuracy.draw_predictions, density=density)
        return self._figure(draw, f"{len(found.rows):,} held-out rows. {accuracy.PREDICTIONS}")

    def confusion(self) -> str:
        if not (found := self._held_out):
            return self._why_no_rows()
        schema = self.step.base.schema
        counts = diagnostics.count_classes(schema, found.outputs, found.rows)
        draw = partial(accuracy.draw_confusion, counts=counts, names=metrics.class_names(schema))
        return self._figure(draw, f"{len(found.rows):,} held-out rows. {accuracy.CONFUSION}", 4)

    def importance(self) -> str:
        if (sample := self._sample) is None:
            return note(_NO_ROWS)
        rows, model = sample[:_IMPORTANCE_ROWS], self.step.model
        ranked = explanations.ranked_columns(model, rows)
        caption = f"What each column is worth, on {len(rows):,} training rows."
        return self._figure(partial(explanations.draw_importance, model.schema, ranked), caption)

    def batches(self) -> str:
        if not accuracy.has_scored_batches(model := self.step.base):
            return note(
                "Name the rows with batch= as they come, to see the error of each batch. Those "
                "that came before guided nodes were chosen get none."
            )
        return self._figure(partial(accuracy.draw_batches, model=model), accuracy.BATCHES)

    @property
    def _sample(self) -> Rows | None:
        """Guided nodes may cut the rows into new folds, and the sample's must be the same."""
        model = self.step.base
        if (rule := model.schema.fold_rule) not in self._samples:
            self._samples[rule] = held_out.sample_of(model, self._data)
        return self._samples[rule]

    @cached_property
    def _held_out(self) -> HeldOut | None:
        return None if self._sample is None else held_out.held_out(self.step.model, self._sample)

    @cached_property
    def _curve(self) -> tuple[Integers, Floats]:
        step, model = self.step, self.step.base
        even = np.linspace(0, len(model.usable), _CURVE_POINTS + 1)[1:].astype(int).clip(1)
        sizes, alphas = np.union1d(even, [step.size]), np.array([step.alpha])
        scores = tuning.score_grid(self._splits, sizes, alphas, model.backend)
        return sizes, np.sqrt(scores.overall[:, 0])

    def _draw_curve(self, ax: Any) -> None:
        (sizes, errors), is_regression = self._curve, self.step.base.schema.task == "regression"
        error = "validation RMSE" if is_regression else "validation RMSE\nof the class scores"
        labelled_axes(ax, "", "nodes", error)
        ax.plot(sizes, np.where(np.isfinite(errors), errors, np.nan))
        ax.plot([self.step.size], errors[sizes == self.step.size], "o", color="tab:orange")
        ax.set_xlim(0)
        ax.locator_params(nbins=5)
        ax.locator_params("x", integer=True)
        ax.ticklabel_format(useOffset=False)

    def _why_no_rows(self) -> str:
        if (model := self.step.base).folds_overlap:
            return note(_OVERLAPPING if model.can_validate else model.why_no_score)
        return note(_NO_ROWS if self._sample is None else model.why_no_score)

    def _figure(self, draw: Callable[[Any], Any], caption: str, height: float = 3.4) -> str:
        return captioned(as_svg(draw, caption, height=height), caption)
