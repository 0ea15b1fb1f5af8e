"""An Extreme Learning Machine: its parameters, its fit, and every update."""

from __future__ import annotations  # so that signatures can be read without importing pandas

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from daskelm.data.cells.labels import checked_classes
from daskelm.data.reading import Reader, ReadingOptions
from daskelm.data.source import AlignedData
from daskelm.data.subsets.splits import with_folds, with_split_folds
from daskelm.engine.mapping import RowFunction
from daskelm.errors import ConflictError, InputError
from daskelm.handles.handle import Handle
from daskelm.handles.naming import NOTHING, Given
from daskelm.handles.planning import checked_keep, plan_fit
from daskelm.handles.types import Data, PathLike, Result
from daskelm.linalg.arrays import Floats, Integers
from daskelm.linalg.solvers.convergence import Convergence
from daskelm.model import privacy
from daskelm.model.evaluation import prediction
from daskelm.model.fitting import first_fit
from daskelm.model.nodes import addition, guidance
from daskelm.model.rows import batches, changes, merging
from daskelm.model.rows.learning import Repeats
from daskelm.model.selection import tuning
from daskelm.model.selection.growth import Addition, Growth
from daskelm.model.settings import checked_alpha, checked_amount, checked_count
from daskelm.model.state import Model
from daskelm.persistence import saving
from daskelm.store.folders import folder_at
from daskelm.store.items import Writer
from daskelm.views.dashboard.widget import Dashboard
from daskelm.views.progress_bars import progress_bar

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

type Operation = Callable[[Model], Model]
type Batch = "Hashable | Data | None"
type Init = str | tuple[ArrayLike, ArrayLike]


@dataclass(eq=False, repr=False)
class ELM(Handle):
    """An Extreme Learning Machine, for regression or classification.

    Parameters
    ----------
    n_hidden : int, optional
        The number of hidden nodes. By default 1024, or 512 guided ones for over a million rows,
        where the pass takes most of the time.
    activation : {"tanh", "sigmoid", "relu", "fourier", "rbf", "identity"}, optional
        Of random nodes; by default, tanh.
    init : {"auto", "guided", "random", "normal", "sobol", "ltdahp"} or tuple, default "auto"
        "guided" chooses the nodes on a sample of the rows. "auto" does so unless random nodes do
        as well, the rows or nodes are few, or activation, weight_scale, direct_links or scaling
        is set. Your own (weights, biases) have shapes (feature, node) and (node,), and also set
        the number of nodes.
    weight_scale : float, optional
        Multiplies the hidden weights; larger values give steeper or narrower nodes. By default, 1.
    direct_links : bool, default False
        Whether the scaled inputs are nodes too (RVFL).
    n_thresholds : int, optional
        The nodes along each direction, for ``init="ltdahp"``. By default 4, or 3 if nodes are few.
    alpha : float or "auto", default "auto"
        The ridge. "auto" chooses it from the statistics, and again after each update.
    reserve : int, default 0
        Spare nodes to summarise now, so that adding them later reads no rows.
    cv : int, "forward", splitter or splits, optional
        The folds to keep statistics for. The test sets must partition the rows, but for those of
        `TimeSeriesSplit`. "forward" judges each of the latest batches from the earlier ones.
    scaling : {"auto", "standard", None} or (mean, scale), default "auto"
        How the inputs are scaled. "auto" resists outliers; "standard" is by mean and spread.
    precision : {"auto", "int8", "float32", "float64"}, default "auto"
        The arithmetic of the pass. "auto" is the fastest that costs no accuracy.
    solver : {"cholesky", "cg", "admm", "blocked"}, default "cholesky"
        "blocked" is for a matrix too large for memory.
    solver_options : dict, optional
        For "cg", tol and max_iter; for "admm", also n_partitions, rho, relaxation and restart.
    device : {"cpu", "cuda"}, default "cpu"
        Where the products are computed.
    random_state : int, Generator or None, default 0
        The seed of the nodes.

    Attributes
    ----------
    node_ids_ : ndarray of int
        The active nodes, in the order of the columns of `hidden`.
    output_weights_, intercept_ : ndarray
        The ridge regression on ``hidden(X)``.
    alpha_, precision_, solver_, convergence_
        What the last solve used, and how it went.
    statistics_, cv_results_ : xarray.Dataset
        Each fold's summary, and the scores of the last `tune`.
    batches_ : pandas.DataFrame
        The named batches, with the error on each before it was learned.
    history_ : list of dict
        The latest operations.
    """

    n_hidden: int | None = None
    _: KW_ONLY
    activation: str | None = None
    init: Init = "auto"
    weight_scale: float | None = None
    direct_links: bool = False
    n_thresholds: int | None = None
    alpha: float | str = "auto"
    reserve: int = 0
    cv: Any = None
    scaling: str | tuple[ArrayLike, ArrayLike] | None = "auto"
    precision: str = "auto"
    solver: str = "cholesky"
    solver_options: Mapping[str, Any] | None = None
    device: Any = "cpu"
    random_state: int | np.random.Generator | np.random.RandomState | None = 0

    family = "ELM"
    _classifier_parameters = ("class_weight",)
    # A handle serves one command, so no later batch would share a deferred solve.
    _defers_solve: ClassVar[bool] = False

    @property
    def node_ids_(self) -> Integers:
        """The active nodes, in the order of the columns of `hidden` and `output_weights_`."""
        return self._model.node_ids.copy()

    @property
    def alpha_(self) -> float:
        """The ridge in use."""
        return self._model.solution.alpha

    @property
    def solver_(self) -> str:
        """The method used: the one asked for, or "eigh" where the system was singular."""
        return self._model.solution.solver

    @property
    def convergence_(self) -> Convergence | None:
        """How the last solve by "admm" or "cg" went."""
        return self._model.convergence

    @property
    def precision_(self) -> str:
        """The lowest arithmetic that went into the statistics."""
        return self._model.precision

    @property
    def history_(self) -> list[dict[str, Any]]:
        """The latest operations, and any extra pass that the precision guard asked for."""
        return [dict(entry) for entry in self._model.history]

    @property
    def statistics_(self) -> xr.Dataset:
        """The summary of each fold, labelled by node id and target."""
        from daskelm.model.evaluation.labelled import statistics

        return statistics(self._model)

    @property
    def batches_(self) -> pd.DataFrame:
        """Each named batch's rows and weight, in the order in which they were learned.

        "error" is the RMSE on it of the model as it was before, and "outside" the share of its
        cells beyond the ranges and categories of the rows before. The batches of a first fit have
        no "outside", and no "error" either if guided nodes were chosen on them.
        """
        from daskelm.model.evaluation.labelled import batch_table

        return batch_table(self._model)

    @property
    def output_weights_(self) -> Floats:
        """(node,), or (target, node) for several: the ``coef_`` of a ridge on ``hidden(X)``.

        A classifier's are for targets of -1 and 1, and two classes share one row.
        """
        weights = self._model.solution.coef.T
        weights = 2 * weights[self._scored] if self._classifies else weights.copy()
        return weights[0] if len(weights) == 1 else weights

    @property
    def intercept_(self) -> Floats:
        """The constant beside `output_weights_`."""
        intercept = self._model.solution.intercept
        if self._classifies:
            return np.asarray(2 * intercept[self._scored] - 1)
        return intercept.copy() if self.schema_.y_shape else intercept[0]

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        folds: Data | None = None,
        store: PathLike | None = None,
        keep: str = "auto",
        overwrite: bool = False,
        *,
        batch: Batch = None,
        reading: ReadingOptions | None = None,
    ) -> Self:
        """Learn a new model from rows, in memory or not.

        Parameters
        ----------
        X : array, table or xarray object
            The features, (row, feature).
        y : array, table or xarray object
            The targets, (row,) or (row, target).
        sample_weight : array, optional
            A weight for each row.
        folds : array, optional
            A label for each row, for cross-validation in place of `cv`.
        store : str or path, optional
            Where to write the model, and every later update.
        keep : {"auto", "statistics", "inputs", "hidden"}
            What the store keeps: the statistics, a copy of the rows too, or H as well. "auto"
            keeps the rows, and H where reading it beats computing it.
        overwrite : bool
            Whether to replace an earlier model in `store`.
        batch : str or array, optional
            A name for these rows, or a label for each, by which `drop_batches` finds them.
        reading : ReadingOptions, optional
            Marks of missing values and a share to hold out, for this and every later call.

        Returns
        -------
        self
        """
        reader, has_folds = self._reader_for(reading, X, y, sample_weight, folds), folds is not None
        kept = checked_keep(self, keep, has_store=store is not None, has_folds=has_folds)
        schema, data = self._first_data(reader, X, y, sample_weight, folds, batch)
        plan = plan_fit(self, schema, kept, has_folds=has_folds)
        data = with_split_folds(data, self.cv)
        self._start(
            partial(first_fit.fit, plan, data), reader, store, overwrite=overwrite, given=Given(X)
        )
        vars(self).pop("cv_results_", None)
        # A splitter need not split the same way twice.
        self._split_folds = None if has_folds else data.columns.get("fold")
        return self

    def partial_fit(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        folds: Data | None = None,
        *,
        batch: Batch = None,
        replace: bool = False,
        again: bool = True,
    ) -> Self:
        """Learn more rows, or the first ones. The solve waits until something needs it.

        Parameters
        ----------
        X, y, sample_weight, folds
            As in `fit`.
        batch : str or array, optional
            As in `fit`. The same rows under the same name change nothing.
        replace : bool
            Whether other rows under a known name take that batch's place, or are an error.
        again : bool
            Whether to learn unnamed rows that an earlier call has brought, just as they are.

        Returns
        -------
        self
        """
        repeats = Repeats(replace=replace, skip_unnamed=not again)
        return self._partial_fit(X, y, sample_weight, folds, batch=batch, repeats=repeats)

    def forget(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        folds: Data | None = None,
        *,
        batch: Batch = None,
        trust: bool = False,
    ) -> Self:
        """Unlearn rows, and delete them from the store.

        It logs how many of them helped to choose guided nodes, which `choose_nodes` replaces.

        Parameters
        ----------
        X, y
            As in `fit`. Rows that were never learned are an error, but held-out ones are skipped.
        sample_weight, folds, batch : optional
            Those that the rows were learned with, if the model keeps no rows.
        trust : bool
            Whether a model that keeps no rows subtracts these even if it cannot confirm that it
            has learned them. A saved copy needs it, as does a model of over 2**20 rows.

        Returns
        -------
        self
        """
        old = self._learnable(X, y, sample_weight, folds, batch)
        change = partial(changes.forget_rows, data=old, trust=trust)
        return self._change("forget", change, Given(forgotten=old), solve=False)

    def correct(
        self, old: Sequence[Data | None], new: Sequence[Data | None], *, trust: bool = False
    ) -> Self:
        """Replace rows in one commit.

        Parameters
        ----------
        old, new : tuple
            The rows to forget and to learn. Each is (X, y), perhaps followed by weights, folds and
            a batch. By default the new rows join the batch of the old.
        trust : bool
            As in `forget`.

        Returns
        -------
        self
        """
        if not all(isinstance(t, tuple | list) and 2 <= len(t) <= 5 for t in (old, new)):
            raise InputError("old and new must each be (X, y) or (X, y, sample_weight).")
        leaving = self._learnable(*old)
        change = partial(changes.correct_rows, old=leaving, new=self._learnable(*new), trust=trust)
        return self._change("correct", change, Given(new[0], leaving), solve=False)

    def drop_batches(self, names: Iterable[Hashable] | Hashable) -> Self:
        """Unlearn whole batches, exactly and without reading a row, and delete their kept rows.

        Parameters
        ----------
        names : sequence of str
            Some of ``batches_.index``.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> from daskelm import ELMRegressor
        >>> X = np.random.default_rng(0).normal(size=(300, 2))
        >>> model = ELMRegressor(16).fit(X, X[:, 0], batch=np.repeat(["a", "b", "c"], 100))
        >>> model.drop_batches(["a"]).batches_.rows.to_dict()
        {'b': 100, 'c': 100}
        """
        listed = [*names] if isinstance(names, Iterable) and not isinstance(names, str) else [names]
        return self._change("drop batches", lambda model: batches.drop(model, listed))

    def fit_part(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        folds: Data | None = None,
        *,
        batch: Batch = None,
        store: PathLike | None = None,
        keep: str = "auto",
        overwrite: bool = False,
    ) -> Self:
        """Summarise other rows with this model's nodes, for `merge`. This model stays as it is.

        Parameters
        ----------
        X, y, sample_weight, folds, overwrite
            As in `fit`.
        batch : str or array, optional
            By default, a name that follows from the rows.
        store : str or path, optional
            Where to write the part. One that is there already with the same rows is kept.
        keep : {"auto", "statistics", "inputs", "hidden"}
            As in `fit`, but "auto" keeps rows only if this model does. With "statistics" the part
            holds no row, and is refused if its statistics would give one away.

        Returns
        -------
        estimator
            The part: a model of these rows alone.
        """
        kept = checked_keep(self, keep, has_store=store is not None, has_folds=folds is not None)
        kept = self._model.settings.keep if kept == "auto" else kept
        data = self._learnable(X, y, sample_weight, folds, batch)
        part = object.__new__(type(self))
        vars(part).update(vars(self), _split_folds=None)
        make = partial(merging.fit_part, self._model, data, kept)
        if (
            store is None
            or overwrite
            or not (earlier := saving.open_if_any(store, self._model.backend))
        ):
            return part._start(make, self._reader, store, overwrite=overwrite, given=Given(X))
        merging.require_same_part(self._model, earlier.model, data, str(store))
        return part._resume(earlier, writes=True)

    def merge(
        self, parts: Iterable[PathLike | ELM] | PathLike | ELM, *, replace: bool = False
    ) -> Self:
        """Take in the rows of parts from `fit_part`, in one commit, and each only once.

        Parameters
        ----------
        parts : sequence of stores or models
            In any order.
        replace : bool
            Whether a part takes the place of a batch of its name that has other rows.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> from daskelm import ELMRegressor
        >>> X = np.random.default_rng(0).normal(size=(900, 2))
        >>> model = ELMRegressor(16).fit(X[:300], X[:300, 0])
        >>> parts = [model.fit_part(rows, rows[:, 0]) for rows in (X[300:600], X[600:])]
        >>> model.merge(parts).n_samples_seen_
        900
        """
        listed = [*parts] if isinstance(parts, Iterable) and not isinstance(parts, str) else [parts]
        backend = self._model.backend

        def opened(place: int) -> tuple[str, Any]:
            if isinstance(part := listed[place], Handle):
                return f"Part {place}", part._model
            return str(part), saving.open_latest(folder_at(part), backend, is_ready=False).model

        models = dict(map(opened, range(len(listed))))
        return self._change(
            "merge",
            partial(merging.merge, parts=models, replaces=replace),
            Given(parts=[*models.values()]),
        )

    def add_nodes(
        self,
        n_nodes: int,
        X: Data | None = None,
        y: Data | None = None,
        sample_weight: Data | None = None,
        folds: Data | None = None,
        *,
        batch: Batch = None,
        activation: str | None = None,
        init: Init | None = None,
        weight_scale: float | None = None,
    ) -> Self:
        """Add nodes: from the reserve, which reads no rows, and then new ones, in one pass.

        Parameters
        ----------
        n_nodes : int
            How many to add.
        X, y, sample_weight, folds, batch : optional
            The training rows, if the model keeps none.
        activation, init, weight_scale : optional
            With any of these, all the nodes are new, and of that kind; by default they are like
            the first fit's. Guided nodes fit what the model still gets wrong.

        Returns
        -------
        self
        """
        count = checked_count(n_nodes, "The number of nodes to add", 0)
        data = self._training_rows(X, y, sample_weight, folds, batch)
        addition = Addition(activation, init, weight_scale)
        return self._change("add nodes", partial(addition.apply, count=count, data=data), Given(X))

    def choose_nodes(
        self,
        X: Data | None = None,
        y: Data | None = None,
        sample_weight: Data | None = None,
        folds: Data | None = None,
        *,
        batch: Batch = None,
    ) -> Self:
        """Choose the guided nodes again from the rows that the model has now, as after `forget`.

        As many are chosen as are active or in reserve, under new ids. Other nodes stay.

        Parameters
        ----------
        X, y, sample_weight, folds, batch : optional
            The training rows, if the model keeps none.

        Returns
        -------
        self

        Examples
        --------
        >>> import numpy as np
        >>> from daskelm import ELMRegressor
        >>> X = np.random.default_rng(0).normal(size=(500, 2))
        >>> y = np.abs(X[:, 0])
        >>> model = ELMRegressor(16, init="guided").fit(X, y).forget(X[:100], y[:100])
        >>> int(model.choose_nodes(X[100:], y[100:]).node_ids_[0])
        16
        """
        data = self._training_rows(X, y, sample_weight, folds, batch)
        return self._change("choose nodes", partial(guidance.choose_again, data=data))

    def remove_nodes(self, ids: ArrayLike) -> Self:
        """Park nodes. Their statistics stay, so no row is read.

        Parameters
        ----------
        ids : sequence of int
            Some of `node_ids_`.

        Returns
        -------
        self
        """
        return self._change("remove nodes", lambda model: addition.remove_nodes(model, ids))

    def restore_nodes(self, ids: ArrayLike | None = None) -> Self:
        """Bring back parked nodes.

        Parameters
        ----------
        ids : sequence of int, optional
            By default, all that are parked.

        Returns
        -------
        self
        """
        return self._change("restore nodes", lambda model: addition.restore_nodes(model, ids))

    def compact(self) -> Self:
        """Drop parked and reserve nodes for good, to save memory, disk and time in later passes.

        Returns
        -------
        self
        """
        return self._change("compact", lambda model: addition.compact(model), solve=False)

    def set_alpha(self, alpha: float | str) -> Self:
        """Solve again with another ridge, which later updates then use too.

        Parameters
        ----------
        alpha : float or "auto"

        Returns
        -------
        self
        """
        rule = checked_alpha(alpha)
        return self._change(
            "set alpha",
            lambda model: model.changed(settings=replace(model.settings, alpha=rule)),
        )

    @progress_bar()
    def tune(self, sizes: ArrayLike | None = None, alphas: ArrayLike | None = None) -> Self:
        """Take the best of a grid of sizes and ridges, and leave the scores in `cv_results_`.

        The scores are k-fold where the model has folds, and else GCV. No row is read. Where no
        rows are left to judge, as after pruning a model of one fold, "mse" is NaN, and only
        "relative" ranks the choices.

        Parameters
        ----------
        sizes : sequence of int, optional
            A size n means the first n of the active and reserve nodes; the rest become reserve.
        alphas : sequence of float, optional
            By default, a range about the present ridge.

        Returns
        -------
        self
        """
        from daskelm.model.evaluation.labelled import scores

        tuned, found = tuning.tune(self._model, sizes, alphas)
        self._change("tune", lambda _: tuned, solve=False)
        self.cv_results_ = scores(found, tuned)
        return self

    def prune(self, n_nodes: int) -> Self:
        """Keep the most useful nodes, by greedy selection, and park the rest.

        The folds that select them no longer validate.

        Parameters
        ----------
        n_nodes : int
            How many to keep.

        Returns
        -------
        self
        """
        count = checked_count(n_nodes, "The number of nodes to keep")
        return self._change("prune", lambda model: tuning.prune(model, count))

    def grow(
        self,
        max_nodes: int = 4096,
        X: Data | None = None,
        y: Data | None = None,
        sample_weight: Data | None = None,
        folds: Data | None = None,
        *,
        batch: Batch = None,
        activation: str | None = None,
        init: str | None = None,
        step: int | None = None,
        patience: int = 2,
        tol: float = 5e-3,
    ) -> Self:
        """Add blocks of nodes while the validation error falls, and keep the best size.

        Parameters
        ----------
        max_nodes : int
            The most nodes to try.
        X, y, sample_weight, folds, batch : optional
            The training rows, if the model keeps none.
        activation, init : str, optional
            The kind of nodes. By default the reserve is tried first, and then guided nodes.
        step : int, optional
            The nodes in a block; by default half as many as there are, up to 1024.
        patience : int
            Growth stops after this many blocks in a row that gain too little.
        tol : float
            The least gain that counts, as a share of the error.

        Returns
        -------
        self
        """
        growth = Growth(
            max_nodes=checked_count(max_nodes, "max_nodes"),
            step=None if step is None else checked_count(step, "step"),
            patience=checked_count(patience, "patience"),
            tol=checked_amount(tol, "tol"),
            addition=Addition(activation, init),
        )
        data = self._training_rows(X, y, sample_weight, folds, batch)
        return self._update(lambda model, writer: growth(model.writing_to(writer), data), Given(X))

    def hidden(self, X: Data | None = None) -> Result:
        """Compute H, the outputs of the active nodes, in float64.

        Parameters
        ----------
        X : array, table or xarray object, optional
            By default, the kept rows.

        Returns
        -------
        array or DataArray
            (row, node), and lazy if X is.
        """
        if X is not None:
            return self._map(prediction.hidden(self._model), X)
        kept: Result = prediction.kept_hidden(self._model)
        return kept

    @progress_bar()
    def dashboard(
        self,
        X: Data | None = None,
        y: Data | None = None,
        sample_weight: Data | None = None,
        folds: Data | None = None,
    ) -> Dashboard:
        """Explore sizes and ridges in Jupyter. Nothing changes until Apply.

        Parameters
        ----------
        X, y, sample_weight, folds : optional
            The training rows, if the model keeps none. New nodes and most views need them.

        Returns
        -------
        Dashboard
            A widget, which shows itself as a cell's result.
        """
        data = self._training_rows(X, y, sample_weight, folds)
        store = str(self._commit.root) if self._commit and self._writes else None
        return Dashboard(self._model, data, self._adopt, store)

    @property
    def _model(self) -> Model:
        model: Model = super()._model
        return model

    @property
    def _scored(self) -> slice:
        return slice(1 if self.schema_.is_binary else 0, None)

    def _deviations(self) -> RowFunction:
        return prediction.deviations(self._model)

    def _adopt(self, base: Model, explored: Model) -> Model:
        if self._model is not base:
            raise ConflictError("The model has changed since. Call dashboard() again.")
        return self._update(lambda *_: explored)._model

    def _shareable(self, statistics: bool | None) -> Model:
        return privacy.shareable(self._model, statistics)

    def _change(
        self, name: str, operation: Operation, given: Given = NOTHING, *, solve: bool = True
    ) -> Self:
        def noted(stored: Model, writer: Writer | None) -> Model:
            before = stored.writing_to(writer)
            if (after := operation(before)) is before:
                return stored
            if after.solved is None and (solve or not self._defers_solve):
                after = addition.solved(after, before)
            return after.noting(name)

        return self._update(noted, given)

    def _partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        folds: Any,
        *,
        batch: Any,
        repeats: Repeats,
        classes: Any = None,
    ) -> Self:
        declared = checked_classes(classes)
        if self.__sklearn_is_fitted__():
            new = self._learnable(X, y, sample_weight, folds, batch)
            change = partial(changes.add_rows, data=new, classes=declared, repeats=repeats)
            return self._change("add rows", change, Given(X), solve=False)
        if self.solver == "blocked":
            raise InputError('solver="blocked" learns its rows at once. Use fit, with store=.')
        schema, data = self._first_data(reader := Reader(), X, y, sample_weight, folds, batch)
        plan = plan_fit(self, schema, "statistics", has_folds=folds is not None)
        plan = replace(plan, classes=declared, streaming=True)
        return self._start(
            partial(first_fit.fit, plan, with_split_folds(data, self.cv)), reader, given=Given(X)
        )

    def _training_rows(
        self, X: Any, y: Any, sample_weight: Any, folds: Any, batch: Any = None
    ) -> AlignedData | None:
        if X is None and y is None:
            return None
        data, fitted_folds = (
            self._learnable(X, y, sample_weight, folds, batch),
            vars(self).get("_split_folds"),
        )
        if folds is None and fitted_folds is not None and fitted_folds.shape == (data.n_rows,):
            return with_folds(data, fitted_folds)
        return with_split_folds(data, self.cv)
