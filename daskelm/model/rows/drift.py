"""A model's error on a batch beyond its range, whose inputs it would have clipped.

The batch's summary cannot tell, since it is made after the range has been widened.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.schema import Schema
from daskelm.data.source import Source
from daskelm.engine.graphs import Chunk
from daskelm.engine.jobs.grouping import BatchScan
from daskelm.engine.jobs.scan import ColumnStatistics
from daskelm.engine.reduction import run_pass
from daskelm.features.encoders.moments import Extent
from daskelm.features.network import Network, float32_is_safe
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.linalg.solvers.ridge import solve_ridge
from daskelm.linalg.summary import pooled
from daskelm.linalg.threads import blas_for
from daskelm.model.state import Model

_NEGLIGIBLE_SHARE = 1e-3  # cells outside the range, for each row; any large batch has a few


@dataclass(frozen=True)
class _Errors:
    squares: float
    weight: float
    columns: ColumnStatistics

    def __add__(self, other: _Errors) -> _Errors:
        sums = self.squares + other.squares, self.weight + other.weight
        return _Errors(*sums, self.columns + other.columns)


@dataclass(frozen=True)
class _Score:
    network: Network
    schema: Schema

    def run(self, chunks: Iterator[Chunk]) -> _Errors:
        nothing = ColumnStatistics(self.schema.columns.kinds, frozenset({Extent}))
        total = _Errors(0.0, 0.0, nothing)
        for chunk in chunks:
            if not len(rows := chunk.read()):
                continue
            examples = self.schema.examples(rows)
            errors = self.network.outputs(examples.x)
            errors -= examples.target_matrix(self.schema.n_targets)
            weight = np.ones(len(errors)) if examples.weight is None else examples.weight
            squares = weight @ np.square(errors).mean(axis=1)
            total += _Errors(squares, weight.sum(), nothing.adding(chunk.index, rows))
        return total

    def merge(self, first: _Errors, second: _Errors) -> _Errors:
        return first + second


def would_be_clipped(model: Model, batch: BatchScan) -> bool:
    clips = model.encoding.scaling.is_bounded and model.layer.has(ProjectionNodes)
    return clips and batch.n_outside > _NEGLIGIBLE_SHARE * batch.n_rows


def clipped_error(model: Model, known: Extent, source: Source) -> tuple[float, Extent]:
    """The RMSE of a model that knows only that extent, and the extent with these rows."""
    summary, layer = pooled(model.folds_of(model.active)), model.layer.select(model.active)
    with blas_for(summary.n_nodes):
        solution = solve_ridge(summary, model.last_alpha, model.backend)
    scaling = model.encoding.scaling.without_range().covering(known)
    layer = replace(layer, encoding=replace(model.encoding, scaling=scaling))
    narrow = model.precision != "float64" and float32_is_safe(solution, layer)
    network = Network(layer, solution.coef, solution.intercept, narrow, model.backend)
    found = run_pass(_Score(network, model.schema), source, "Scoring rows")
    return float(np.sqrt(found.squares / found.weight)), known + found.columns.extent
