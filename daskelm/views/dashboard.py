"""A live view of an ELM. It works on a copy, until the user applies that to the model."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from html import escape
from typing import Any

import numpy as np

from daskelm.data.source import AlignedData
from daskelm.engine.progress import Advance, displayed_by
from daskelm.engine.reduction import current_client
from daskelm.errors import DaskelmError, require_extra
from daskelm.model.selection import tuning
from daskelm.model.selection.growth import Addition
from daskelm.model.state import Model
from daskelm.views.curve import curve_svg

_CURVE_POINTS = 24
_DECADES = 4  # that the ridge slider reaches to either side


class Dashboard:
    """`commit` takes the model that exploring began from, and the one to replace it."""

    def __init__(
        self, model: Model, data: AlignedData | None, commit: Callable[[Model, Model], Model]
    ) -> None:
        model.require_summaries()
        ui = require_extra("ipywidgets", "jupyter")
        self._steps, self._aligned, self._commit, self._is_resetting = [model], data, commit, False
        wide = {"layout": {"width": "560px"}}
        self.size = ui.IntSlider(min=1, description="nodes", **wide)
        self.ridge = ui.FloatLogSlider(step=0.05, description="alpha", readout_format=".3g", **wide)
        self.count = ui.BoundedIntText(128, min=1, max=10**5, layout={"width": "80px"})
        self.kind = ui.Dropdown(options=["guided", "random"], layout={"width": "100px"})
        self.add, self.prune, self.undo, self.apply = (
            ui.Button(description=name, layout={"width": "90px"})
            for name in ("Add nodes", "Prune", "Undo", "Apply")
        )
        self.prune.tooltip = "Keep as many of the most useful nodes as the slider shows"
        self.apply.button_style = "primary"
        self.curve, self.score, self.message = ui.HTML(), ui.HTML(), ui.HTML()
        self.progress = ui.FloatProgress(max=1, layout={"width": "200px", "visibility": "hidden"})
        controls = ui.HBox([self.count, self.kind, self.add, self.prune, self.undo, self.apply])
        status = ui.HBox([self.message, self.progress])
        self.widget = ui.VBox(
            [self.curve, self.score, self.size, self.ridge, controls, status, ui.HTML(_link())]
        )
        for slider in (self.size, self.ridge):
            slider.observe(self._draw, "value")
        actions = {
            self.add: self._add,
            self.prune: self._prune,
            self.undo: self._undo,
            self.apply: self._apply,
        }
        for button, action in actions.items():
            button.on_click(partial(self._run, action))
        self._reset()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.widget._repr_mimebundle_(**options)

    @property
    def _model(self) -> Model:
        return self._steps[-1]

    def _as_shown(self, *, resize: bool = True) -> Model:
        """The explored model, with what the sliders have changed."""
        model = self._model
        if self.ridge.value != self._first_ridge:
            model = model.changed(settings=replace(model.settings, alpha=float(self.ridge.value)))
        if resize and self.size.value != len(model.node_ids):
            model = tuning.resized(model, self.size.value)
        return model

    def _add(self) -> str:
        addition = Addition(init="guided") if self.kind.value == "guided" else Addition()
        grown = addition.apply(self._as_shown(), self.count.value, self._aligned)
        self._steps.append(grown.solve().noting("add nodes"))
        return f"Added {self.count.value:,} nodes."

    def _prune(self) -> str:
        pruned = tuning.prune(self._as_shown(resize=False), self.size.value)
        self._steps.append(pruned.solve().noting("prune"))
        return f"Kept the {self.size.value:,} most useful nodes."

    def _undo(self) -> str:
        self._steps = self._steps[:-1] or self._steps
        return "Undone."

    def _apply(self) -> str:
        shown = self._as_shown()
        shown = (shown if shown.solved else shown.solve()).noting("dashboard")
        self._steps = [self._commit(self._steps[0], shown)]
        return "Applied to the model."

    def _run(self, action: Callable[[], str], _: Any) -> None:
        try:
            with displayed_by(self._following):
                outcome = action()
        except (DaskelmError, OSError) as error:
            self.message.value = f'<span style="color: #c00">{escape(str(error))}</span>'
            return
        self._reset()
        self.message.value = outcome + " Not applied yet." * (len(self._steps) > 1)

    def _reset(self) -> None:
        model, self._is_resetting = self._model, True
        self._splits = model.splits_of(model.usable)
        self.size.max, self.size.value = len(model.usable), len(model.node_ids)
        alpha = max(model.solution.alpha, 1e-12)
        self.ridge.min, self.ridge.max, self.ridge.value = -40, 40, alpha
        self.ridge.min, self.ridge.max = np.log10(alpha) - _DECADES, np.log10(alpha) + _DECADES
        self._first_ridge, self._is_resetting = self.ridge.value, False
        self._draw()

    def _draw(self, _: Any = None) -> None:
        if self._is_resetting:
            return
        size, alpha = self.size.value, self.ridge.value
        sizes = np.union1d(
            np.linspace(0, self.size.max, _CURVE_POINTS + 1)[1:].astype(int).clip(1), [size]
        )
        scores = tuning.score_grid(self._splits, sizes, np.array([alpha]), self._model.backend)
        errors, method = (
            np.sqrt(scores.overall[:, 0]),
            "GCV" if scores.by_fold is None else "held out",
        )
        self.curve.value = curve_svg(sizes, errors, size)
        self.score.value = (
            f"Validation RMSE <b>{errors[sizes == size][0]:.5g}</b> ({method}) "
            f"with {size:,} nodes and alpha {alpha:.3g}, on {self._model.n_rows:,} rows"
        )

    @contextmanager
    def _following(self, label: str, n_rows: int | None, n_parts: int | None) -> Iterator[Advance]:
        start, done = time.perf_counter(), list[int]()

        def advance(rows: int) -> None:
            done.append(rows)
            speed = sum(done) / (time.perf_counter() - start)
            left = f", {(n_rows - sum(done)) / speed:,.0f} s left" if n_rows and speed else ""
            self.progress.value = sum(done) / n_rows if n_rows else 0
            self.message.value = f"{label}: {speed:,.0f} rows/s{left}"

        self.progress.value, self.message.value = 0, label
        self.progress.layout.visibility = "visible"
        try:
            yield advance
        finally:
            self.progress.layout.visibility = "hidden"


def _link() -> str:
    if not (link := getattr(current_client(), "dashboard_link", None)):
        return "Running in threads. Dask's own dashboard needs a <code>distributed.Client</code>."
    return f'<a href="{escape(link)}" target="_blank" rel="noopener">Open Dask\'s dashboard</a>'
