"""Whether random nodes do as well as guided ones, on a sample's judging rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from daskelm.features.guidance.sample import sketched
from daskelm.features.layer import Layer
from daskelm.linalg.alpha import error_curve
from daskelm.linalg.arrays import Precision
from daskelm.linalg.backends.cpu import CPU
from daskelm.linalg.kernel import Examples, Kernel, KernelPlan
from daskelm.linalg.summary import whole
from daskelm.linalg.threads import map_in_threads, one_blas_thread
from daskelm.linalg.validation import Evidence, Splits

_TRIAL_NODES, _TRIAL_ROWS = 192, 4096
_FINAL_NODES, _FINAL_ROWS = 1024, 16_384
# Guided nodes must be ahead by this many judging rows' worth of the error, which chance can give.
_MARGIN_ROWS = 8


def random_is_as_good(
    guided: Layer, random: Layer, choosing: Examples, judging: Examples, n_targets: int
) -> bool:
    """A trial with the leading nodes settles most cases, and only close ones get a final."""
    # With more rows than the final has, guided nodes gain more than it could show.
    handicap = 0.93 if len(choosing) > _FINAL_ROWS else 1
    choosing, judging = (
        replace(each, targets=sketched(each.target_matrix(n_targets)))
        for each in (choosing[:_FINAL_ROWS], judging[:_TRIAL_ROWS])
    )
    margin = 1 + _MARGIN_ROWS / len(judging)

    def errors(n_nodes: int, n_rows: int) -> list[list[float]]:
        layers = [each.select(np.arange(len(each)) < n_nodes) for each in (guided, random)]
        score = partial(_errors, parts=(choosing[:n_rows], judging))
        with one_blas_thread():
            return map_in_threads(score, layers)

    (_, ours), (with_half, theirs) = errors(_TRIAL_NODES, _TRIAL_ROWS)
    if len(random) > _TRIAL_NODES:
        # At best, each doubling of the random nodes helps as much as the last one did.
        doublings = np.log2(len(random) / _TRIAL_NODES)
        if theirs * min(1, theirs / with_half) ** doublings > ours * margin * handicap:
            return False
        (_, ours), (_, theirs) = errors(_FINAL_NODES, _FINAL_ROWS)
    return theirs <= ours * margin


def _errors(layer: Layer, parts: tuple[Examples, Examples]) -> list[float]:
    """The judging rows' mean squared error at the best ridge: of half the nodes, and of all."""
    precision: Precision = "int8" if layer.is_exact and CPU.int8_pays(len(layer)) else "float64"
    kernel = Kernel(KernelPlan(layer, precision, CPU, parts[0].targets.shape[1], n_folds=2))
    for fold, examples in enumerate(parts):
        kernel.add(replace(examples, fold=np.full(len(examples), fold)))
    folds, evidence = whole(kernel.finish()), Evidence(len(parts[0]))
    leading = (
        tuple(fold.select(np.arange(n)) for fold in folds)
        for n in (-(-len(layer) // 2), len(layer))
    )
    return [
        float(error_curve(Splits(some, (1,), evidence), CPU)[1].min()) + 1e-300 for some in leading
    ]
