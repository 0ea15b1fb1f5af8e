"""Which arithmetics precision="auto" tries, and in what order."""

from itertools import dropwhile

import numpy as np

from daskelm.data.schema import Schema
from daskelm.engine.jobs.scan import ScanResult
from daskelm.features.layer import Layer
from daskelm.linalg.arrays import PRECISIONS, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.guard import FIT_LIMITS, PILOT_ROWS_PER_NODE, pilot_passes
from daskelm.linalg.kernel import Kernel, KernelPlan
from daskelm.linalg.summary import pooled

_SMALL_WORK = 5e8  # flops; less is over before a pilot and a guard could repay themselves
_ASSUMED_ROWS = 10**6  # when the length is unknown until it is read


def pilot_rows(n_rows: int | None, n_nodes: int, n_features: int) -> int:
    """The size of the sample for the pilot; 0 if the fit will be in float64 anyway."""
    n_rows = _ASSUMED_ROWS if n_rows is None else n_rows
    few_rows = n_rows < FIT_LIMITS.rows_per_node * n_nodes
    if few_rows or n_rows * n_nodes * (n_nodes + 2 * n_features) < _SMALL_WORK:
        return 0
    pilot_nodes = min(n_nodes, round((n_rows * n_nodes**2 / 1000) ** (1 / 3)), 1024)
    return PILOT_ROWS_PER_NODE * pilot_nodes


def attempts(layer: Layer, schema: Schema, found: ScanResult, backend: Backend) -> list[Precision]:
    """The arithmetics to try, starting from the fastest that a pilot expects the guard to pass."""
    size = pilot_rows(found.n_rows, len(layer), layer.n_features)
    if found.sample.rows is None or not size:
        return ["float64"]
    rows = found.sample.rows[:size]
    even = found.weight_range[0] == found.weight_range[1] and schema.class_weight is None
    use_int8 = even and layer.bounded and backend.int8_pays(len(layer))
    # Evenly spread, so that every kind of node in the layer takes part.
    n_pilot = min(len(layer), max(1, len(rows) // PILOT_ROWS_PER_NODE))
    chosen = np.zeros(len(layer), bool)
    chosen[np.arange(n_pilot) * len(layer) // n_pilot] = True
    small = layer.select(chosen)
    kernel = Kernel(KernelPlan(small, "float64", backend, schema.n_targets))
    kernel.add(schema.batch(rows).unfolded())
    pilot = pooled(kernel.finish())

    def is_hopeless(precision: Precision) -> bool:
        return precision != "float64" and not (
            pilot.count and pilot_passes(pilot, small, precision, found.n_rows, len(layer), backend)
        )

    return list(dropwhile(is_hopeless, PRECISIONS[0 if use_int8 else 1 :]))


def from_here_up(precision: Precision) -> list[Precision]:
    return list(PRECISIONS[PRECISIONS.index(precision) :])
