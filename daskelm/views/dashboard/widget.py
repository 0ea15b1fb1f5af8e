"""The dashboard's controls."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from html import escape
from itertools import repeat
from threading import Lock, Timer
from typing import Any

import numpy as np

from daskelm.data.source import AlignedData
from daskelm.engine.progress import Progress, displayed_by
from daskelm.engine.reduction import current_client
from daskelm.errors import DaskelmError, require_extra
from daskelm.linalg.solvers.ridge import smallest_alpha
from daskelm.model.state import Model
from daskelm.views.dashboard.exploration import Adopt, Exploration
from daskelm.views.dashboard.panels import Panels
from daskelm.views.markup import STYLE
from daskelm.views.progress_bars import progress_html

DOUBLE_CLICK_SECONDS = 0.5
_QUEUE_SECONDS = 0.25  # for the kernel to work off the clicks that came while it was busy
_REDRAW_SECONDS = 0.25
_DECADES = 4  # that the ridge slider reaches to either side
_ROUND_NUMBERS = 1, 1.5, 2, 3, 5, 7
_COLUMN = {"flex": "1 1 380px", "min_width": "0", "max_width": "520px", "margin": "0 8px 8px 0"}


class Dashboard:
    """`store` is where `adopt` saves the model, if anywhere."""

    def __init__(
        self, model: Model, data: AlignedData | None, adopt: Adopt, store: str | None
    ) -> None:
        self._exploration, self._store = Exploration(model, data, adopt), store
        self._panels = Panels(self._exploration.step, data, None)
        self._is_busy, self._resting, self._lock = False, set[Any](), Lock()
        require_extra("matplotlib", "jupyter")
        self._build(require_extra("ipywidgets", "jupyter"))
        self.size.observe(partial(self._slide, self._exploration.set_size), "value")
        self.ridge.observe(partial(self._slide, self._exploration.set_alpha), "value")
        self.tabs.observe(self._open_tab, "selected_index")
        self.add.on_click(partial(self._press, self._add))
        self.prune.on_click(partial(self._press, self._exploration.prune))
        self.undo.on_click(partial(self._press, self._exploration.undo))
        self.apply.on_click(partial(self._press, self._apply))
        with self._working():
            self._move_sliders()
            self._draw()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.widget._repr_mimebundle_(**options)

    def _build(self, ui: Any) -> None:
        def row(*children: Any) -> Any:
            return ui.HBox(children, layout={"flex_flow": "row wrap"})

        def button(name: str, tooltip: str) -> Any:
            return ui.Button(description=name, tooltip=tooltip, layout={"width": "auto"})

        labelled = {"style": {"description_width": "3.2em"}}
        slider = {"continuous_update": False, "layout": {"width": "auto"}, **labelled}
        self.size = ui.IntSlider(min=1, description="nodes", **slider)
        # The browser sends back a place in the list. A float would come back rounded.
        self.ridge = ui.SelectionSlider(options=[0], description="alpha", **slider)
        self.count = ui.BoundedIntText(
            128, min=1, max=10**5, description="new", layout={"width": "130px"}, **labelled
        )
        kinds = [*self._exploration.additions]
        self.kind = ui.Dropdown(
            options=kinds, description="kind", layout={"width": "150px"}, **labelled
        )
        self.add = button("Add nodes", "Add that many new nodes to those that the slider shows")
        self.prune = button("Prune", "Keep as many of the most useful nodes as the slider shows")
        self.undo = button("Undo", "Take back the last step")
        self.apply = button("Apply", "Give the model these nodes and this alpha")
        self.apply.button_style = "primary"
        self.score, self.curve, self.message, self.progress = (ui.HTML() for _ in range(4))
        titles = [*self._panels.views()]
        self.tabs = ui.Tab([ui.HTML() for _ in titles], titles=titles, layout=_COLUMN)
        adding, keeping = row(self.count, self.kind, self.add), (self.prune, self.undo, self.apply)
        controls = [self.score, self.curve, self.size, self.ridge, adding, row(*keeping)]
        controls += [self.message, self.progress, ui.HTML(STYLE + _link())]
        self.widget = row(ui.VBox(controls, layout=_COLUMN), self.tabs).add_class("daskelm")

    def _add(self) -> str:
        return self._exploration.add(self.count.value, self.kind.value)

    def _apply(self) -> str:
        self._exploration.apply()
        if self._store:
            return f"Applied to the model, and saved in {self._store}."
        return (
            "Applied to the model in memory. Nothing was saved: use model.save(path), or explore a "
            'model from load(path, "r+").'
        )

    def _slide(self, move: Callable[[Any], None], change: Any) -> None:
        if self._is_busy:  # we moved it ourselves
            return
        move(change.new)
        self._say("")
        with self._working(locks_sliders=False), self._explaining_errors():
            self._draw()

    def _open_tab(self, _: Any) -> None:
        with self._working(locks_sliders=False), self._explaining_errors():
            self._draw_tab()

    def _press(self, action: Callable[[], str], button: Any) -> None:
        """The second click of a pair comes after the action, so its button rests a little."""
        if button.disabled:
            return
        start = time.monotonic()
        self._resting.add(button)
        self.message.value = ""
        try:
            with self._working(), self._explaining_errors():
                outcome = action()
                self._move_sliders()
                self._draw()
                self._say(outcome)
        finally:
            rest = max(_QUEUE_SECONDS, start + DOUBLE_CLICK_SECONDS - time.monotonic())
            Timer(rest, self._wake, [button]).start()

    def _wake(self, button: Any) -> None:
        self._resting.discard(button)
        self._enable_buttons()

    @contextmanager
    def _working(self, *, locks_sliders: bool = True) -> Iterator[None]:
        """A slider that is locked loses the keyboard's focus."""

        def draw(progress: Progress) -> None:
            self.progress.value = progress_html(progress)

        self._is_busy = True
        self.size.disabled = self.ridge.disabled = locks_sliders
        self._enable_buttons()
        try:
            with displayed_by(lambda: nullcontext(draw), repeat(_REDRAW_SECONDS)):
                yield
        finally:
            self.progress.value = ""
            self._is_busy = self.size.disabled = self.ridge.disabled = False
            self._enable_buttons()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Jupyter shows nothing of what a widget's callback raises."""
        try:
            yield
        except (Exception, KeyboardInterrupt) as error:
            text = escape(str(error) or type(error).__name__)
            self.message.value = f'<span class="failure" role="alert">{text}</span>'
            if not isinstance(error, DaskelmError | OSError):
                raise

    def _enable_buttons(self) -> None:
        with self._lock:
            exploration = self._exploration
            has_work = {
                self.add: True,
                self.prune: exploration.can_prune,
                self.undo: exploration.has_changes,
                self.apply: exploration.has_changes,
            }
            for button, is_useful in has_work.items():
                button.disabled = self._is_busy or button in self._resting or not is_useful

    def _say(self, outcome: str) -> None:
        pending = " Not applied yet." if self._exploration.has_changes else ""
        self.message.value = escape(f"{outcome}{pending}".strip())

    def _move_sliders(self) -> None:
        step = self._exploration.step
        with self.size.hold_sync(), self.ridge.hold_sync():
            self.size.max = len(step.base.usable)
            self.size.value = step.size
            self.ridge.options = _alphas(step.base)
            self.ridge.value = step.alpha

    def _draw(self) -> None:
        self._panels = Panels(self._exploration.step, self._exploration.data, self._panels)
        self.score.value = self._panels.scores()
        self.curve.value = self._panels.curve()
        for place, tab in enumerate(self.tabs.children):
            if place != self.tabs.selected_index:
                tab.value = ""
        self._draw_tab()

    def _draw_tab(self) -> None:
        place = self.tabs.selected_index
        self.tabs.children[place].value = [*self._panels.views().values()][place]()


def _alphas(model: Model) -> list[tuple[str, float]]:
    """Round numbers, which their labels give exactly, about the model's own."""
    own = model.solution.alpha
    middle = int(np.floor(np.log10(own or smallest_alpha(model.folds[0]) * 10**_DECADES)))
    powers = range(middle - _DECADES, middle + _DECADES + 1)
    values = [float(f"{number}e{power}") for power in powers for number in _ROUND_NUMBERS]
    labels = {value: f"{value:g}" for value in values if f"{value:.4g}" != f"{own:.4g}"}
    labels[own] = f"{own:.4g}" + " (auto)" * (model.settings.alpha == "auto")
    return [(labels[value], value) for value in sorted(labels)]


def _link() -> str:
    if not (link := getattr(current_client(), "dashboard_link", None)):
        return ""
    return f'<a href="{escape(link)}" target="_blank" rel="noopener">Open Dask\'s dashboard</a>'
