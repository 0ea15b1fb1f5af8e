"""Which arithmetics to try for a partition, and in what order."""

from dataclasses import replace
from itertools import dropwhile

import numpy as np

from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.jobs.scan import ScanResult
from daskelm.linalg.arrays import PRECISIONS, Precision
from daskelm.linalg.guard import (
    FIT_LIMITS,
    PILOT_ROWS_PER_NODE,
    float32_noise,
    int8_noise,
    pilot_passes,
)
from daskelm.linalg.kernel import Kernel, KernelPlan
from daskelm.linalg.summary import whole
from daskelm.linalg.threads import one_blas_thread
from daskelm.linalg.weights import are_many, second_rounding
from daskelm.model.state import Model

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


def attempts(model: Model, found: ScanResult, n_rows: int) -> list[Precision]:
    """For that many scanned rows, from the fastest that a pilot expects the guard to pass."""
    layer, schema, backend = model.layer, model.schema, model.backend
    if model.settings.precision != "auto":
        return [model.settings.precision]
    if layer.is_exact:
        pays = n_rows * len(layer) ** 2 >= _SMALL_WORK and backend.int8_pays(max(len(layer), 256))
        return ["int8" if pays else "float64"]
    size = pilot_rows(n_rows, len(layer), layer.n_features)
    if not size or (sample := found[Sample].rows) is None:
        return ["float64"]
    rows = schema.examples(sample[:size]).unfolded()
    suits_levels = not (layer.has_exact_nodes if schema.bands_weights else are_many(rows.weight))
    use_int8 = suits_levels and layer.bounded and backend.int8_pays(len(layer))
    reround_weight = (
        second_rounding(rows.weight) if schema.bands_weights and rows.weight is not None else 0
    )
    # Evenly spread, so that every kind of node in the layer takes part.
    n_pilot = min(len(layer), max(1, len(rows) // PILOT_ROWS_PER_NODE))
    chosen = np.zeros(len(layer), bool)
    chosen[np.arange(n_pilot) * len(layer) // n_pilot] = True
    small = layer.select(chosen)

    def is_hopeless(precision: Precision) -> bool:
        if precision == "float64" or not pilot.count:
            return precision != "float64"
        if precision == "int8":
            noise = int8_noise(*small.levels()[1:], pilot.weight + reround_weight)
        else:
            noise = float32_noise(np.diag(pilot.hh), pilot.h_mean, pilot.weight)
        noisy = replace(pilot, noise=noise)
        return not pilot_passes(noisy, precision, backend, n_rows=n_rows, n_nodes=len(layer))

    with one_blas_thread():  # idle BLAS threads would spin through the start of the pass
        kernel = Kernel(KernelPlan(small, "float64", backend, schema.n_targets))
        kernel.add(rows)
        (pilot,) = whole(kernel.finish())
        return list(dropwhile(is_hopeless, PRECISIONS[0 if use_int8 else 1 :]))


def from_here_up(precision: Precision) -> list[Precision]:
    return list(PRECISIONS[PRECISIONS.index(precision) :])
