"""An echo-state network: an ELM whose nodes have a state, and whose rows are steps of series."""

import logging
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from daskelm.data.containers.recognition import is_dask, is_dask_frame, is_instance
from daskelm.data.reading import Reader, ReadingOptions
from daskelm.data.source import AlignedData
from daskelm.engine.mapping import RowFunction
from daskelm.engine.series_mapping import map_series
from daskelm.errors import InputError
from daskelm.handles.elm import ELM, Batch, Operation
from daskelm.handles.esn_planning import blank_memory, plan_reservoirs, require_one_sample_dim
from daskelm.handles.naming import NOTHING, Given
from daskelm.handles.planning import checked_keep
from daskelm.handles.single_row import is_single_row
from daskelm.handles.types import Data, PathLike, Result
from daskelm.linalg.arrays import Floats
from daskelm.model import privacy
from daskelm.model.evaluation import metrics, prediction
from daskelm.model.fitting import first_fit
from daskelm.model.rows import batches, changes
from daskelm.model.rows.learning import Repeats
from daskelm.model.selection.growth import Growth
from daskelm.model.series import generation
from daskelm.model.series.ordering import OrderedData, ordered
from daskelm.model.series.recurrence import MoreReservoirs, memory_of, remembering
from daskelm.model.settings import Keep, checked_amount, checked_count
from daskelm.model.state import Model

logger = logging.getLogger("daskelm")

# mypy: disable-error-code="override"
# The methods take `series` where an ELM's take `folds`, and lack the choices of other nodes.


@dataclass(eq=False, repr=False)
class ESN(ELM):
    """An echo-state network: s ← (1 − a)·s + a·tanh(W·s + V·x + b), and ridge regression on s.

    Parameters
    ----------
    n_hidden : int, default 512
        The number of nodes. They form independent reservoirs of 32.
    spectral_radius : float, default 0.9
        Of W. A larger one remembers for longer; one at which nothing is forgotten is refused.
    leak_rate : float, default 1.0
        The a above, over 0 and up to 1. A lower one suits a slower series.
    weight_scale : float, default 1.0
        Multiplies V. Smaller values favour memory, and larger ones curvature.
    washout : int or "auto", default "auto"
        The first steps of each series, which are not learned or scored. "auto" is the number in
        which the reservoir is measured to forget its start.
    direct_links : bool, default False
        Whether the scaled inputs are nodes too.
    alpha : float or "auto", default "auto"
        The ridge. "auto" chooses it by validation forward in time, and again after each update.
    reserve : int, default 0
        Spare nodes to summarise now, so that adding them later reads no rows.
    scaling : {"standard", None} or (mean, scale), default "standard"
        How the inputs are scaled.
    random_state : int, Generator or None, default 0
        The seed of the reservoirs.

    Attributes
    ----------
    washout_ : int
        The washout in use.
    """

    n_hidden: int = 512
    _: KW_ONLY
    spectral_radius: float = 0.9
    leak_rate: float = 1.0
    weight_scale: float = 1.0
    washout: int | str = "auto"
    scaling: str | tuple[ArrayLike, ArrayLike] | None = "standard"

    # An ELM's parameters that have one value here. The states of a series differ from each other
    # by too little for any arithmetic but float64.
    precision: ClassVar[str] = "float64"  # type: ignore[misc]
    activation: ClassVar[None] = None  # type: ignore[misc]
    init: ClassVar[str] = "random"  # type: ignore[misc]
    n_thresholds: ClassVar[int] = 3  # type: ignore[misc]
    cv: ClassVar[None] = None  # type: ignore[misc]
    solver: ClassVar[str] = "cholesky"  # type: ignore[misc]
    solver_options: ClassVar[None] = None  # type: ignore[misc]
    device: ClassVar[str] = "cpu"  # type: ignore[misc]

    family = "ESN"

    @property
    def washout_(self) -> int:
        """The first steps of each series, which are not learned or scored."""
        return memory_of(self._model).washout

    def fit(
        self,
        X: Data,
        y: Data,
        series: Data | str | None = None,
        sample_weight: Data | None = None,
        store: PathLike | None = None,
        keep: str = "auto",
        overwrite: bool = False,
        *,
        batch: Batch = None,
        reading: ReadingOptions | None = None,
    ) -> Self:
        """Learn a new model from series, in memory or not.

        Parameters
        ----------
        X, y : array, table or xarray object
            The inputs at each step and its targets. Each series must be in the order of time.
        series : array or str, optional
            A label for each row, or the name of a column of X, which later calls then use too.
            The rows of different series may alternate. By default there is one series.
        sample_weight : array, optional
            A weight for each row. One of weight 0 is not learned, but still drives the reservoir.
        store, keep, overwrite, batch
            As for an `ELMRegressor`.
        reading : ReadingOptions, optional
            Its `time`, or else an index of dates, shows the rows' order and the gaps between them.
            A holdout needs that `time`.

        Returns
        -------
        self
        """
        if reading and reading.holdout and reading.time is None:
            raise InputError(
                "An echo-state network holds out its latest rows, so it needs their time. Name "
                "that column too (--time)."
            )
        reader = self._reader_for(reading, X, y, sample_weight)
        kept = checked_keep(self, keep, has_store=store is not None, has_folds=False)
        plan, data = self._planned(reader, kept, X, y, series, sample_weight, batch)
        make = partial(first_fit.fit, plan, data)
        self._start(make, reader, store, overwrite=overwrite, given=Given(X))
        vars(self).pop("cv_results_", None)
        return self

    def partial_fit(
        self,
        X: Data,
        y: Data,
        series: Data | str | None = None,
        sample_weight: Data | None = None,
        *,
        batch: Batch = None,
        replace: bool = False,
        again: bool = True,
    ) -> Self:
        """Learn the next steps. A known series goes on from where it was, with no new washout.

        Parameters
        ----------
        X, y, series, sample_weight
            As in `fit`.
        batch, replace, again
            As for an `ELMRegressor`. A known batch follows the steps that it followed before.

        Returns
        -------
        self
        """
        if not self.__sklearn_is_fitted__():
            return self._start_stream(X, y, series, sample_weight, batch)
        memory = memory_of(self._model)
        new = self._aligned_steps(X, y, sample_weight, series, batch, learns=True)
        data = ordered(new, memory, len(self._model.layer), goes_on=True)
        if not (again or data.has_batches) and data.memory.digests[-1] in memory.digests:
            logger.warning(
                "These rows have been learned already, and change nothing. To learn them as the "
                "next steps, pass --again."
            )
            return self

        def learn(model: Model) -> Model:
            after = changes.add_rows(model, data, None, Repeats(replace=replace))
            return model if after is model else remembering(after, data.memory)

        return self._change("add rows", learn, Given(X), solve=False)

    def fit_part(
        self,
        X: Data,
        y: Data,
        series: Data | str | None = None,
        sample_weight: Data | None = None,
        *,
        batch: Batch = None,
        store: PathLike | None = None,
        keep: str = "auto",
        overwrite: bool = False,
    ) -> Self:
        """Summarise other series, or other stretches, for `merge`. Each starts with a washout.

        Parameters
        ----------
        X, y, series, sample_weight
            As in `fit`.
        batch, store, keep, overwrite
            As for an `ELMRegressor`. With ``keep="statistics"`` the part holds no last steps
            either, so its series start afresh in a later `partial_fit`.

        Returns
        -------
        estimator
            The part: a model of these rows alone.
        """
        model, rows = self._model, self._aligned_steps(X, y, sample_weight, series, batch, True)
        data = ordered(rows, memory_of(model).cleared(), len(model.layer), goes_on=False)
        kept = model.settings.keep if keep == "auto" else keep
        memory = data.memory.without_steps() if store and kept == "statistics" else data.memory
        base = object.__new__(type(self))
        vars(base).update(vars(self), _fitted=remembering(model, memory))
        steps: Any = data.require_rows("learn")
        return ELM.fit_part(base, X, steps, store=store, keep=keep, overwrite=overwrite)

    def drop_batches(self, names: Iterable[Hashable] | Hashable) -> Self:
        """Unlearn whole batches, exactly. Dropping the latest takes its series back to before it.

        Parameters
        ----------
        names : sequence of str
            Some of ``batches_.index``. The batch after each keeps the steps that led up to it.

        Returns
        -------
        self
        """
        listed = [*names] if isinstance(names, Iterable) and not isinstance(names, str) else [names]

        def drop(model: Model) -> Model:
            return remembering(batches.drop(model, listed), memory_of(model).without(listed))

        return self._change("drop batches", drop)

    def add_nodes(
        self,
        n_nodes: int,
        X: Data | None = None,
        y: Data | None = None,
        series: Data | str | None = None,
        sample_weight: Data | None = None,
        *,
        batch: Batch = None,
        weight_scale: float | None = None,
    ) -> Self:
        """Add reservoirs. The old ones stay as they are, so only the new products are computed.

        Parameters
        ----------
        n_nodes : int
            How many nodes to add; the reserve comes first.
        X, y, series, sample_weight, batch : optional
            All the training rows, in their order, if the model keeps none.
        weight_scale : float, optional
            Another scale for the inputs of these.

        Returns
        -------
        self
        """
        count = checked_count(n_nodes, "The number of nodes to add", 0)
        data = self._training_rows(X, y, sample_weight, series, batch)
        addition = MoreReservoirs(weight_scale=weight_scale)
        return self._change("add nodes", partial(addition.apply, count=count, data=data), Given(X))

    def grow(
        self,
        max_nodes: int = 4096,
        X: Data | None = None,
        y: Data | None = None,
        series: Data | str | None = None,
        sample_weight: Data | None = None,
        *,
        batch: Batch = None,
        step: int | None = None,
        patience: int = 2,
        tol: float = 1e-3,
    ) -> Self:
        """Add reservoirs while the error on the latest rows falls, and keep the best size.

        Parameters
        ----------
        max_nodes, step, patience, tol
            As for an `ELMRegressor`.
        X, y, series, sample_weight, batch : optional
            As in `add_nodes`.

        Returns
        -------
        self
        """
        growth = Growth(
            checked_count(max_nodes, "max_nodes"),
            None if step is None else checked_count(step, "step"),
            checked_count(patience, "patience"),
            checked_amount(tol, "tol"),
            MoreReservoirs(),
        )
        data = self._training_rows(X, y, sample_weight, series, batch)
        return self._update(lambda model, writer: growth(model.writing_to(writer), data), Given(X))

    def predict(self, X: Data, series: Data | str | None = None) -> Result:
        """Predict at each step. A series goes on from the training rows if its times follow them.

        Parameters
        ----------
        X, series
            As in `fit`. Any other series starts from rest, so its first `washout_` predictions are
            rough. Without times, put the last steps of the training rows first.

        Returns
        -------
        array, Series, DataFrame or DataArray
            In the shape of y, with the labels of X, and lazy if X is.
        """
        return self._map_each([prediction.predictions(self._model)], X, series)[0]

    def hidden(self, X: Data | None = None, series: Data | str | None = None) -> Result:
        """Compute the states of the active nodes after each step, as `predict` does.

        Parameters
        ----------
        X, series : optional
            As in `fit`. By default, the kept rows, which begin after the washout.

        Returns
        -------
        array or DataArray
            (row, node), and lazy if X is.
        """
        if X is None:
            return super().hidden()
        return self._map_each([prediction.hidden(self._model)], X, series)[0]

    def generate(self, history: Data, steps: int) -> Floats:
        """Continue a series by feeding each prediction back as the next input.

        The model must predict the next row of X, as after ``fit(X[:-1], X[1:])`` for an array.

        Parameters
        ----------
        history : array or table
            The latest rows of one series, with the columns of X; best `washout_` or more.
        steps : int
            How many rows to add.

        Returns
        -------
        ndarray
            The rows after the last of `history`, in the shape of y.
        """
        count, stepping = checked_count(steps, "steps", 0), memory_of(self._model).stepping
        rows: Any = history
        reach = stepping.reach
        if is_dask_frame(rows):
            rows = rows.map_partitions(lambda partition: partition.tail(reach + 1)).compute()
        if np.ndim(rows) == 1 and self.n_features_in_ == 1:
            rows = _as_one_column(rows)
        features = self._features(rows)
        latest = features.beside({})["x"]
        latest = latest[max(0, latest.shape[0] - reach - 1) :]
        latest = features.check(latest.compute() if is_dask(latest) else latest)[0]
        if not len(latest):
            raise InputError("The history has no rows. Pass the latest steps of the series.")
        times = features.times()
        timed = stepping.timed(latest, None if times is None else np.asarray(times)[-len(latest) :])
        past = stepping.stepped(timed, stepping.keys(latest), stepping.no_tails(latest.shape[1]))
        outputs = generation.generate(self._model, past.steps.values, count, reach)
        return outputs.reshape(count, *self.schema_.y_shape)

    def score(
        self, X: Data, y: Data, sample_weight: Data | None = None, *, series: Data | None = None
    ) -> float:
        """Measure R² on the rows after each series' washout.

        Parameters
        ----------
        X, y, sample_weight, series
            As in `fit`.

        Returns
        -------
        float
        """
        return metrics.score(self._model, self._aligned(X, y, sample_weight, series))

    def evaluate(
        self,
        X: Data,
        y: Data,
        sample_weight: Data | None = None,
        *,
        held_out: bool = False,
        series: Data | None = None,
    ) -> Any:
        """Measure rmse, mae and r2 after each series' washout, beside those of the training mean.

        Parameters
        ----------
        X, y, sample_weight, series
            As in `fit`.
        held_out : bool
            Whether to score only the period that `reading_` holds out. Earlier rows lead up to it.

        Returns
        -------
        pandas.DataFrame
            The columns "model" and "baseline", by metric.
        """
        return super().evaluate(X, y, sample_weight, held_out=held_out, folds=series)

    def forget(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse, since later states rest on each row. Use `drop_batches`.

        Parameters
        ----------
        _, __
            Unused.

        Returns
        -------
        Never
        """
        raise InputError(
            "An echo-state network cannot forget or correct single rows, since the states of later "
            "rows rest on them. Learn rows in named batches, and drop or replace those."
        )

    correct = forget

    def _planned(
        self, reader: Reader, keep: Keep, X: Any, y: Any, series: Any, weight: Any, batch: Any
    ) -> tuple[first_fit.FitPlan, OrderedData]:
        labels = None if isinstance(series, str) else series
        schema, rows = self._first_data(reader, X, y, weight, labels, batch)
        require_one_sample_dim(schema.columns, series)
        memory = blank_memory(
            self, schema.columns, series, reader.options, has_times="time" in rows.columns
        )
        n_nodes = checked_count(self.n_hidden, "n_hidden")
        data = ordered(rows, memory, n_nodes, goes_on=False).require_rows("learn")
        return plan_reservoirs(self, replace(schema, series=data.memory), keep), data

    def _start_stream(self, X: Any, y: Any, series: Any, weight: Any, batch: Any) -> Self:
        plan, data = self._planned(reader := Reader(), "statistics", X, y, series, weight, batch)
        make = partial(first_fit.fit, replace(plan, streaming=True), data)
        return self._start(make, reader, given=Given(X))

    def _change(
        self, name: str, operation: Operation, given: Given = NOTHING, *, solve: bool = True
    ) -> Self:
        """The series of merged parts go on from where those left them."""

        def with_parts(model: Model) -> Model:
            if (after := operation(model)) is model:
                return model
            for part in (each for each in given.parts if isinstance(each, Model)):
                memory = memory_of(after).merged(memory_of(part), part.partitions[0].name)
                after = remembering(after, memory)
            return after

        return super()._change(name, with_parts, given, solve=solve)

    def _labels(self, series: Any) -> Any:
        """Those that come beside X, and not from a column of it."""
        columns, place = self.schema_.columns, memory_of(self._model).stepping.series_column
        own = None if place is None else (columns.names or ())[place]
        if isinstance(series, str) and series != own:
            raise InputError(
                f"The model was not fitted with series={series!r}. Pass a label for each row."
            )
        if own is not None and not (series is None or isinstance(series, str)):
            raise InputError(f"The model finds its series in {own!r}. Leave out series=.")
        require_one_sample_dim(columns, own or series)
        return series if own is None else None

    def _row_groups(self, labels: Any) -> dict[str, Any]:
        return {"series": labels, "with_times": True}

    def _aligned_steps(
        self, X: Any, y: Any, weight: Any, series: Any, batch: Any, learns: bool
    ) -> AlignedData:
        share = self._reader.learned(self.schema_.columns) if learns else None
        return super()._aligned(X, y, weight, self._labels(series), batch, share=share)

    def _aligned(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        folds: Any = None,
        batch: Any = None,
        *,
        share: Any = None,
    ) -> AlignedData:
        """From rest. `folds` are the series."""
        if isinstance(y, OrderedData):  # which `fit_part` has made already
            return y
        rows = super()._aligned(X, y, sample_weight, self._labels(folds), batch, share=share)
        model = self._model
        return ordered(rows, memory_of(model), len(model.layer), goes_on=False).require_rows("use")

    def _map_each(
        self, functions: Sequence[RowFunction], X: Any, series: Any = None
    ) -> list[Result]:
        if is_single_row(X, self.schema_.columns):
            raise InputError("A row's prediction rests on those before it. Pass a table of them.")
        features, memory = self._features(X), memory_of(self._model)
        features.require_fixed_order()
        return [map_series(each, features, memory, self._labels(series)) for each in functions]

    def _shareable(self, statistics: bool | None) -> Model:
        """The last steps of each series are training rows, so they go only when asked for."""
        model = self._model
        bare = model if statistics else remembering(model, memory_of(model).without_steps())
        return privacy.shareable(bare, statistics)


def _as_one_column(series: Any) -> Any:
    """Under no name, but with its index, which may hold its times."""
    if is_instance(series, "xarray", "DataArray"):
        series = series.to_series()
    if is_instance(series, "pandas", "Series"):
        return series.to_frame(0)
    return np.asarray(series)[:, None]
