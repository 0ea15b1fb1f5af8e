"""When low precision is safe.

Rounding acts like noise of some variance v on each node. It is harmless while it is small beside
the spectrum of C = HᵀH/N and beside the residual variance s². None of this depends on alpha.
"""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.linalg.arrays import DeviceArray, Floats, Mask, Precision
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.solvers.ridge import factorise, smallest_alpha, solve_factored
from daskelm.linalg.summary import Summary
from daskelm.linalg.threads import blas_for
from daskelm.linalg.validation import Splits


@dataclass(frozen=True)
class Limits:
    """Empirical; benchmarks/guard.py measures what they let through."""

    rows_per_node: float
    spectrum_margin: float  # C - margin · diag(v) must be positive definite
    residual_share: float  # Σ v β² may be this share of s², for the unpenalised β


# A fit leaves headroom, so that the first small update does not undo its choice.
FIT_LIMITS = Limits(16, 32, 2e-3)
UPDATE_LIMITS = Limits(8, 16, 4e-3)
PILOT_ROWS_PER_NODE = 8


def int8_noise(step: Floats, exact: Mask, weight: float) -> Floats:
    return np.where(exact, 0, weight * step**2 / 12)


def float32_noise(squares: Floats, origin: Floats, weight: float) -> Floats:
    """From each node's Σw(h - origin)². The guard scales it by √L, as a matrix's error grows."""
    return 2.0**-24 * (squares + 1e-6 * weight * origin**2)


def failure_reason(
    splits: Splits, precision: Precision, limits: Limits, backend: Backend
) -> str | None:
    """Why a summary made in `precision` cannot be trusted, or None if it can."""
    if precision == "float64":
        return None
    total = splits.total
    if total.effective_count < limits.rows_per_node * total.n_nodes:
        return f"there are fewer than {limits.rows_per_node:g} rows for each node"
    growth = _growth(precision, total.n_nodes)
    with blas_for(total.n_nodes):
        if reason := _assess(total, growth, limits, backend):
            return reason

    def assess_fold(training: Summary, _: Summary) -> str | None:
        if training.effective_count < limits.rows_per_node / 2 * total.n_nodes:
            return "a training fold has too few rows for each node"
        return _assess(training, growth, limits, backend)

    return next(filter(None, splits.map(assess_fold).values()), None)


def pilot_passes(
    pilot: Summary, precision: Precision, backend: Backend, *, n_rows: int, n_nodes: int
) -> bool:
    """Guess whether a whole fit will pass, from a float64 summary of a few rows and nodes.

    The pilot's noise is set to what that precision would have added.
    """
    # The smallest eigenvalue falls as nodes are added, and a small sample understates it.
    understated = (1 - np.sqrt(pilot.n_nodes / pilot.count)) ** 2
    margin = FIT_LIMITS.spectrum_margin * understated * n_nodes / pilot.n_nodes
    limits = replace(FIT_LIMITS, spectrum_margin=margin)
    growth = _growth(precision, n_nodes)
    return _assess(pilot, growth, limits, backend, n_rows) is None


def _growth(precision: Precision, n_nodes: int) -> float:
    return float(np.sqrt(n_nodes)) if precision == "float32" else 1.0


def _assess(
    summary: Summary, growth: float, limits: Limits, backend: Backend, n_final: int | None = None
) -> str | None:
    if not (np.isfinite(summary.hh.trace()) and np.isfinite(summary.ht).all()):
        return "the inputs exceed its range"
    if not summary.noise.any():
        return None
    summary = summary.select(
        (summary.noise > 0) | (np.diag(summary.hh) > 0)
    )  # dead nodes do no harm
    # Exact nodes may depend on each other, but rounded ones must not depend on them.
    slack = np.where(summary.noise > 0, 0, smallest_alpha(summary))
    noise, n_rows, n_nodes = growth * summary.noise, summary.effective_count, summary.n_nodes
    if n_rows <= n_nodes + 1:
        return "the weight rests on too few rows"
    shifted = factorise(summary.hh, slack - limits.spectrum_margin * noise, backend)
    if shifted is None:
        return "the nodes are too nearly dependent"

    def is_harmless(factor: DeviceArray) -> bool:
        coef = solve_factored(factor, summary.ht, backend)
        residual = summary.tt - np.einsum("nt,nt->t", coef, summary.ht)
        residual = np.maximum(residual, 0) * n_rows / (n_rows - n_nodes - 1)
        harm = noise @ coef**2
        if n_final is not None:  # a pilot's β is inflated by its sampling error
            spread = (backend.get(backend.invert_triangular(factor)) ** 2).sum(axis=0) @ noise
            harm -= residual * spread * (1 / n_rows - (1 - n_nodes / n_rows) / n_final)
        varying = summary.tt > 1e-12 * summary.weight * summary.t_mean**2
        return not (harm > limits.residual_share * residual)[varying].any()

    # The shifted factor overstates β and understates the residual, so a pass on it is final.
    if (n_final is None and is_harmless(shifted)) or is_harmless(
        factorise(summary.hh, slack, backend)
    ):
        return None
    return "the targets are fitted more closely than its rounding allows"
