"""Why a model predicts what it does: each column's importance and effect, on a bounded sample."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from daskelm.data.containers.matrix import Features
from daskelm.data.containers.recognition import is_dask
from daskelm.data.rows import Rows
from daskelm.data.source import AlignedData
from daskelm.engine.graphs import Chunk
from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.progress import track
from daskelm.engine.reduction import parallelism, run_pass
from daskelm.errors import InputError
from daskelm.linalg.arrays import Floats, HostArray
from daskelm.linalg.sparse import SparseRows
from daskelm.linalg.threads import map_in_threads
from daskelm.model.evaluation.metrics import memberships, to_probabilities
from daskelm.model.predictor import Predictor

_PREDICTIONS = 2**18  # for all the columns together, within these numbers of rows
_FEWEST_ROWS, _MOST_ROWS = 2**10, 2**14
_EFFECT_ROWS = 2**9  # that are predicted at each value
_MOST_VALUES = 20


@dataclass(frozen=True)
class Effect:
    """The mean prediction when every row is given one value in a column (partial dependence)."""

    values: Floats  # as the matrix of X holds them: ascending, or categories by their frequency
    means: Floats  # (value, target or class)


def sample_rows(data: AlignedData, size: int | None = None) -> Rows:
    """By default, as many as the importance of these columns needs."""
    size = size or min(max(_PREDICTIONS // data.n_features, _FEWEST_ROWS), _MOST_ROWS)
    source = data.source(parallelism() if (data.n_rows or 0) > 8 * _MOST_ROWS else 1)
    rows = run_pass(_Draw(size, source.first_positions()), source, "Sampling rows").rows
    if rows is None:
        raise InputError("There are no rows to explain: X is empty, or every weight is zero.")
    return rows


def without_targets(features: Features) -> AlignedData:
    """With zeros in their place, for a pass that needs only X."""
    x = features.beside({})["x"]
    y = x.map_blocks(_zeros, drop_axis=1, meta=np.empty(0)) if is_dask(x) else _zeros(x)
    return AlignedData.of(Features(x, features.check), y, labels=False)


def importance(model: Predictor, rows: Rows) -> Floats:
    """For each column, the fall in R² when its values are shuffled among the rows.

    For classes it is the R² of their probabilities, which is the Brier skill score.
    """
    predict, weights = _predictor(model), rows.weights() / rows.weights().sum()
    is_regression = model.schema.task == "regression"
    y = rows.y.reshape(len(rows), -1) if is_regression else memberships(model.schema, rows.y)
    variance = np.where((y != y[0]).any(axis=0), weights @ (y - weights @ y) ** 2, 0)
    variance = variance if is_regression else np.full(len(variance), variance.mean())
    unit = 1 / np.where(variance > 0, variance, 1) / len(variance)
    losses = (y - predict(rows.x)) ** 2 @ unit
    by_column: Any = rows.x.matrix.tocsc() if isinstance(rows.x, SparseRows) else rows.x

    def rise(column: int) -> float:
        own = _column(by_column, column)
        shuffled = np.roll(own, 1)  # the sample is in random order
        moved = np.flatnonzero((shuffled != own) & ((shuffled == shuffled) | (own == own)))
        predicted = predict(_with_values(rows.x[moved], column, shuffled[moved]))
        advance(len(rows))
        return float(weights[moved] @ ((y[moved] - predicted) ** 2 @ unit - losses[moved]))

    is_sparse, rises = isinstance(rows.x, SparseRows), np.zeros(rows.x.shape[1])
    columns = np.flatnonzero(np.diff(by_column.indptr)) if is_sparse else np.arange(len(rises))
    with track("Shuffling columns", len(columns) * len(rows)) as advance:
        rises[columns] = map_in_threads(rise, columns.tolist())
    return rises


def effect(model: Predictor, rows: Rows, column: int) -> Effect:
    """At the column's quantiles, or at its commonest categories, and at a gap if it has any."""
    own = _column(rows.x.matrix if isinstance(rows.x, SparseRows) else rows.x, column)
    present = own[own == own]
    values, counts = np.unique(present, return_counts=True)
    if (kinds := model.schema.columns.kinds) and kinds[column] == "category":
        values = values[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]
    elif len(values) > _MOST_VALUES:
        # A value that most rows share, such as 0, must not take most of the quantiles.
        capped = np.minimum(counts, len(present) / _MOST_VALUES)
        shares = np.linspace(0.01, 0.99, _MOST_VALUES)
        values = np.unique(np.quantile(values, shares, method="inverted_cdf", weights=capped))
    values = np.append(values, np.nan) if len(present) < len(own) else values
    predict, some = _predictor(model), rows[:_EFFECT_ROWS]

    def mean_at(value: float) -> Floats:
        predicted = predict(_with_values(some.x, column, np.full(len(some), value)))
        return np.asarray(np.average(predicted, axis=0, weights=some.weight))

    return Effect(values.astype(np.float64), np.array(map_in_threads(mean_at, values.tolist())))


@dataclass(frozen=True)
class _Draw:
    size: int
    first_positions: Sequence[int]

    def run(self, chunks: Iterator[Chunk]) -> Sample:
        sample = Sample(self.size)
        for chunk in chunks:
            sample = sample.adding_at(chunk.read(), self.first_positions[chunk.index])
        return sample

    def merge(self, first: Sample, second: Sample) -> Sample:
        return first + second


def _predictor(model: Predictor) -> Callable[[HostArray], Floats]:
    """(row, target) values, or (row, class) probabilities."""
    outputs = model.network.outputs
    if model.schema.task == "regression":
        return outputs
    convert = to_probabilities(model)
    return lambda x: convert(outputs(x))


def _zeros(x: Any) -> Floats:
    return np.broadcast_to(0.0, x.shape[:1])


def _column(x: Any, column: int) -> HostArray:
    return np.asarray(x[:, [column]].toarray()[:, 0] if hasattr(x, "toarray") else x[:, column])


def _with_values(x: Any, column: int, values: HostArray) -> Any:
    if not isinstance(x, SparseRows):
        changed = x.copy()
        changed[:, column] = values
        return changed
    from scipy.sparse import csr_array

    steps = values.astype(np.float64) - _column(x.matrix, column)
    places = np.arange(len(x)), np.full(len(x), column)
    return SparseRows(x.matrix + csr_array((steps, places), x.shape))
