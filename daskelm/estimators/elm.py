"""What the regressor and the classifier share: fitting, and every update."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np

from daskelm.data.labels import checked_classes
from daskelm.data.schema import MAX_FOLDS, require_few
from daskelm.data.source import AlignedData
from daskelm.data.splits import with_folds, with_split_folds
from daskelm.errors import ConflictError, InputError
from daskelm.estimators.fitted import PathLike
from daskelm.estimators.solved import Solved
from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.nodes.recipes import Recipe
from daskelm.linalg.arrays import PRECISIONS
from daskelm.linalg.backends.devices import backend_for
from daskelm.model.fitting import first_fit, initialisation
from daskelm.model.nodes import addition, wide
from daskelm.model.rows import updates
from daskelm.model.selection import tuning
from daskelm.model.selection.growth import Addition, Growth
from daskelm.model.settings import (
    KEEPS,
    Settings,
    checked_alpha,
    checked_amount,
    checked_choice,
    checked_count,
    checked_scaling,
    checked_seed,
    checked_solver_options,
    is_whole,
)
from daskelm.model.state import Model
from daskelm.store.items import Writer
from daskelm.views.dashboard import Dashboard

Operation: TypeAlias = Callable[[Model, Writer | None], Model]


class ELM(Solved):
    _solves_at_once = False  # even after a small batch of rows, since no other will follow
    _split_folds: Any = None  # the fit's, since a splitter need not split the same way twice

    def __init__(
        self,
        n_hidden: int = 1024,
        *,
        activation: str = "tanh",
        init: Any = "random",
        weight_scale: float = 1.0,
        direct_links: bool = False,
        n_thresholds: int = 3,
        alpha: float | str = "auto",
        reserve: int = 0,
        cv: Any = None,
        scaling: Any = "standard",
        precision: str = "auto",
        solver: str = "cholesky",
        solver_options: dict[str, Any] | None = None,
        device: Any = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.n_hidden = n_hidden
        self.activation = activation
        self.init = init
        self.weight_scale = weight_scale
        self.direct_links = direct_links
        self.n_thresholds = n_thresholds
        self.alpha = alpha
        self.reserve = reserve
        self.cv = cv
        self.scaling = scaling
        self.precision = precision
        self.solver = solver
        self.solver_options = solver_options
        self.device = device
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        folds: Any = None,
        store: PathLike | None = None,
        keep: str = "auto",
        overwrite: bool = False,
    ) -> Self:
        """Learn from X, (row, feature), and y, (row,) or (row, target), in memory or not.

        `folds` gives each row a label for cross-validation, in place of `cv`. With `store`, the
        model is written there, as is every later update, along with what `keep` names:
        "statistics", "inputs" (a copy of the rows too), "hidden" (and H) or "auto" (the rows, and
        H where reading it beats computing it). `overwrite` replaces an earlier model there.
        """
        kept = checked_choice(keep, "keep", KEEPS)
        if store is None and kept in ("inputs", "hidden"):
            raise InputError(f"keep={keep!r} needs somewhere to keep the rows. Pass store= too.")
        if self.solver == "blocked":
            if store is None or kept not in ("auto", "hidden") or self.cv or folds is not None:
                raise InputError('solver="blocked" needs store= with keep="hidden", and no folds.')
            kept = "hidden"
        plan, data = self._plan(X, y, sample_weight, folds)
        if store is not None:
            plan = replace(plan, settings=replace(plan.settings, keep=kept))
        self._start(partial(first_fit.fit, plan, data), store, overwrite)
        self._split_folds = data.columns.get("fold") if folds is None else None
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, folds: Any = None) -> Self:
        """Learn more rows, or the first ones. The solve waits until something needs it."""
        return self._partial_fit(X, y, sample_weight, folds, None)

    def forget(self, X: Any, y: Any, sample_weight: Any = None, folds: Any = None) -> Self:
        """Unlearn rows, and delete them from the store.

        Kept rows are found by their values. Where none are kept, pass the weights and folds
        that the rows were learned with.
        """
        old = self._aligned(X, y, sample_weight, folds)
        return self._change("forget", partial(updates.change_rows, old=old), solve=False)

    def correct(self, old: tuple[Any, ...], new: tuple[Any, ...]) -> Self:
        """Replace rows in one commit. Each is (X, y), perhaps followed by weights and folds."""
        if not all(isinstance(t, tuple | list) and 2 <= len(t) <= 4 for t in (old, new)):
            raise InputError("old and new must each be (X, y) or (X, y, sample_weight).")
        change = partial(updates.change_rows, old=self._aligned(*old), new=self._aligned(*new))
        return self._change("correct", change, solve=False)

    def add_nodes(
        self,
        n_nodes: int,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        folds: Any = None,
        *,
        activation: str | None = None,
        init: Any = None,
        weight_scale: float | None = None,
    ) -> Self:
        """Add nodes: from the reserve, which reads no rows, and then new ones.

        New nodes take one pass over the kept rows; where none are kept, pass the training rows.
        With `activation`, `init` or `weight_scale` all are new, and of that kind. init="guided"
        chooses nodes that fit what the model still gets wrong.
        """
        count = checked_count(n_nodes, "The number of nodes to add", 0)
        data = self._training_rows(X, y, sample_weight, folds)
        addition = Addition(activation, init, weight_scale)
        return self._change("add nodes", partial(addition.apply, count=count, data=data))

    def remove_nodes(self, ids: Any) -> Self:
        """Park the nodes with these ids. Their statistics stay, so no row is read."""
        return self._change("remove nodes", lambda model, _: addition.remove_nodes(model, ids))

    def restore_nodes(self, ids: Any = None) -> Self:
        """Bring back these parked nodes, or all of them."""
        return self._change("restore nodes", lambda model, _: addition.restore_nodes(model, ids))

    def compact(self) -> Self:
        """Drop parked and reserve nodes for good, to save memory, disk and time in later passes."""
        return self._change("compact", lambda model, _: addition.compact(model), solve=False)

    def set_alpha(self, alpha: float | str) -> Self:
        """Solve again with this ridge, or "auto", which later updates then use too."""
        rule = checked_alpha(alpha)
        return self._change(
            "set alpha",
            lambda model, _: model.changed(settings=replace(model.settings, alpha=rule)),
        )

    def tune(self, sizes: Any = None, alphas: Any = None) -> Self:
        """Take the best of a grid of sizes and ridges, and leave the scores in `cv_results_`.

        A size n means the first n of the active and reserve nodes; the rest become reserve. The
        scores are k-fold where the model has folds, and else GCV. No row is read.
        """
        from daskelm.model.evaluation.labelled import scores

        tuned, found = tuning.tune(self._model, sizes, alphas)
        self._change("tune", lambda *_: tuned, solve=False)
        self.cv_results_ = scores(found, tuned.schema)
        return self

    def prune(self, n_nodes: int) -> Self:
        """Keep the `n_nodes` most useful nodes, by greedy selection, and park the rest."""
        count = checked_count(n_nodes, "The number of nodes to keep")
        return self._change("prune", lambda model, _: tuning.prune(model, count))

    def grow(
        self,
        max_nodes: int = 4096,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        folds: Any = None,
        *,
        activation: str | None = None,
        init: str | None = None,
        step: int | None = None,
        patience: int = 2,
        tol: float = 1e-3,
    ) -> Self:
        """Add blocks of nodes while the validation error falls, and keep the best size.

        The reserve is tried first, and then guided nodes, unless `init` names a kind. A block has
        `step` nodes, by default half as many as there are, up to 1024. Growth stops after
        `patience` blocks in a row that gain less than the share `tol`. Rows are as in `add_nodes`.
        """
        growth = Growth(
            checked_count(max_nodes, "max_nodes"),
            None if step is None else checked_count(step, "step"),
            checked_count(patience, "patience"),
            checked_amount(tol, "tol"),
            Addition(activation, init),
        )
        return self._update(partial(growth, data=self._training_rows(X, y, sample_weight, folds)))

    def dashboard(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, folds: Any = None
    ) -> Dashboard:
        """A live view for Jupyter. Nothing changes until Apply. Rows are as in `add_nodes`."""
        return Dashboard(self._model, self._training_rows(X, y, sample_weight, folds), self._adopt)

    def _adopt(self, base: Model, explored: Model) -> Model:
        if self._model is not base:
            raise ConflictError("The model has changed since. Call dashboard() again.")
        return self._update(lambda *_: explored)._model

    def _start(self, *arguments: Any) -> Self:
        super()._start(*arguments)
        self.__dict__.pop("cv_results_", None)
        return self

    def _change(self, name: str, operation: Operation, *, solve: bool = True) -> Self:
        def noted(before: Model, writer: Writer | None) -> Model:
            after = operation(before, writer)
            if after.solved is None and (solve or self._solves_at_once):
                after = after.solve(before) if after.tiles is None else wide.solve(after, writer)
            return after.noting(name)

        return self._update(noted)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, folds: Any, classes: Any) -> Self:
        declared = checked_classes(classes)
        if not self.__sklearn_is_fitted__():
            if self.solver == "blocked":
                raise InputError('solver="blocked" learns its rows at once. Use fit, with store=.')
            plan, data = self._plan(X, y, sample_weight, folds)
            plan = replace(plan, classes=declared, streaming=True)
            return self._start(partial(first_fit.fit, plan, data), None, False)
        new = self._aligned(X, y, sample_weight, folds)
        return self._change(
            "add rows", partial(updates.change_rows, new=new, classes=declared), solve=False
        )

    def _plan(
        self, X: Any, y: Any, sample_weight: Any, folds: Any
    ) -> tuple[first_fit.FitPlan, AlignedData]:
        settings, recipe = self._settings()
        schema, data = self._first_data(X, y, sample_weight, folds)
        n_folds = 1
        if folds is None and is_whole(self.cv):
            n_folds = checked_count(self.cv, "cv", 2)
            require_few(n_folds, MAX_FOLDS, "folds")
        plan = first_fit.FitPlan(
            settings,
            replace(schema, hashed_folds=n_folds),
            recipe,
            bool(self.direct_links),
            len(recipe.given[1]) if recipe.given else checked_count(self.n_hidden, "n_hidden"),
            checked_count(self.reserve, "reserve", 0),
            checked_scaling(self.scaling, schema.columns),
            backend_for(self.device),
        )
        return plan, with_split_folds(data, self.cv)

    def _settings(self) -> tuple[Settings, Recipe]:
        settings = Settings(
            checked_choice(self.activation, "activation", ACTIVATIONS),
            "random",
            checked_seed(self.random_state),
            checked_alpha(self.alpha),
            checked_choice(self.precision, "precision", ("auto", *PRECISIONS)),
            checked_choice(self.solver, "solver", ["cholesky", "admm", "cg", "blocked"]),
            "statistics",
            initialisation.checked_scale(self.weight_scale),
            checked_count(self.n_thresholds, "n_thresholds", 2),
            checked_solver_options(self.solver, self.solver_options),
        )
        recipe = initialisation.recipe_for(settings, init=self.init)
        if recipe.init == "guided":
            raise InputError("Guided nodes need a model to guide them. Fit one, and call grow().")
        if self.reserve and recipe.init in ("ltdahp", "given"):
            raise InputError("These nodes form one whole set, so there can be no reserve of more.")
        if checked_choice(self.direct_links, "direct_links", [False, True]):
            initialisation.recipe_for(settings, "identity")  # the precision must suit them too
        return replace(settings, init=recipe.init), recipe

    def _training_rows(self, X: Any, y: Any, sample_weight: Any, folds: Any) -> AlignedData | None:
        if X is None and y is None:
            return None
        data = self._aligned(X, y, sample_weight, folds)
        if folds is None and np.shape(self._split_folds) == (data.n_rows,):
            return with_folds(data, self._split_folds)
        return with_split_folds(data, self.cv)
