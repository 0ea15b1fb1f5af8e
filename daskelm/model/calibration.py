"""What a classifier's probabilities are calibrated on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskelm.data.identity import Keys, salted
from daskelm.data.schema import Schema
from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.jobs.summarise import Draw
from daskelm.engine.reduction import run_pass
from daskelm.features.network import Network
from daskelm.features.probabilities import ProbabilityLink, straight_slopes
from daskelm.features.uncertainty import held_out_outputs
from daskelm.linalg.arrays import Floats, HostArray
from daskelm.linalg.kernel import Examples
from daskelm.linalg.solvers.ridge import Solution
from daskelm.linalg.summary import Summary
from daskelm.linalg.validation import Splits
from daskelm.store.segments import Segment, as_source

_FEWEST_ROWS = 200
_MOST_SHRINKAGE = 1.15  # of the outputs, for which the same slopes still do


def sample_size(schema: Schema) -> int:
    """A rare class needs many rows."""
    if schema.task == "regression":
        return 0
    return min(
        16_384, max(4000, 2**21 // schema.columns.count), max(500, 2**19 // schema.n_targets)
    )


@dataclass(frozen=True)
class Calibration:
    """A sample of the rows seen in this process, which is never saved, and slopes that are."""

    # The last that were fitted. They barely move with the number of rows.
    slopes: tuple[float, ...] = straight_slopes()
    sample: Sample = Sample(0)
    n_offered: int = 0  # the rows from which the sample was drawn
    alpha: float | None = None  # the ridge for whose outputs the slopes were fitted, if known

    def speaks_for(self, n_rows: int) -> bool:
        size = 0 if self.sample.rows is None else len(self.sample.rows)
        return size >= min(_FEWEST_ROWS, -(-n_rows // 16)) and 4 * self.n_offered >= n_rows

    def adding(self, sample: Sample, n_offered: int) -> Calibration:
        return replace(self, sample=self.sample + sample, n_offered=self.n_offered + n_offered)

    def without_sample(self) -> Calibration:
        return Calibration(self.slopes, alpha=self.alpha)

    @classmethod
    def drawn(cls, schema: Schema, segments: Sequence[Segment]) -> Self:
        """With a sample of kept rows."""
        source = as_source(segments)
        draw = Draw(schema, source.first_positions(), sample_size(schema))
        n_rows = sum(segment.n_rows for segment in segments)
        return cls(sample=run_pass(draw, source, "Sampling rows"), n_offered=n_rows)

    def rescaled(
        self, schema: Schema, summary: Summary, earlier: Solution, solution: Solution
    ) -> Calibration:
        """For another ridge, from the summary alone.

        Simulated outputs are not shaped like real ones, so their link gives the wrong confidence.
        The earlier slopes show by how much.
        """
        outputs, examples = _simulated(schema, summary, earlier)
        link = ProbabilityLink.fit(outputs, examples)
        real, simulated = (
            _log_odds(each, outputs) for each in (replace(link, slopes=self.slopes), link)
        )
        factor = np.sqrt(np.vdot(real, real) / np.vdot(simulated, simulated))
        slopes = ProbabilityLink.fit(*_simulated(schema, summary, solution)).slopes
        return Calibration(
            tuple(float(min(factor, 1) * slope) for slope in slopes), alpha=solution.alpha
        )

    def without(self, keys: Keys) -> Calibration:
        if self.sample.rows is None:
            return self
        return replace(self, sample=self.sample[~np.isin(self.sample.rows.identities(), keys)])

    def fit(
        self, schema: Schema, network: Network, alpha: float, splits: Splits
    ) -> ProbabilityLink:
        rows = self.sample.rows
        assert rows is not None
        batch = replace(schema.examples(replace(rows, fold=None)), fold=rows.fold)
        if splits.evidence.n_independent < splits.total.count:
            batch = _without_copies(batch, rows.identities())
        return ProbabilityLink.fit(*held_out_outputs(network, alpha, splits, batch))


def are_alike(summary: Summary, first: Solution, second: Solution) -> bool:
    """Whether their ridges shrink the outputs so equally that the same slopes serve both."""
    shrinkages = _shrinkage(summary, first), _shrinkage(summary, second)
    return max(shrinkages) < _MOST_SHRINKAGE * min(shrinkages)


def _log_odds(link: ProbabilityLink, outputs: Floats) -> Floats:
    logs = link.log_probabilities(outputs)
    odds: Floats = logs - np.log(-np.expm1(np.minimum(logs, -1e-12)))
    return odds


def _shrinkage(summary: Summary, solution: Solution) -> float:
    """The slope of the targets on the outputs, which is 1 without a ridge."""
    variance = np.vdot(solution.coef, summary.hh @ solution.coef)
    return float(np.vdot(solution.coef, summary.ht) / variance) if variance > 0 else 1.0


def _simulated(schema: Schema, summary: Summary, solution: Solution) -> tuple[Floats, Examples]:
    """Outputs and targets with the summary's moments, taken as normal within each class."""
    random, size, coef = np.random.default_rng(0), sample_size(schema), solution.coef
    shares = summary.t_mean.clip(0, 1)
    crossed, spread = (
        coef.T @ summary.ht / summary.weight,
        coef.T @ summary.hh @ coef / summary.weight,
    )
    targets: HostArray
    if schema.task == "multilabel":
        targets = random.random((size, len(shares))) < shares
        steps = np.diag(crossed) / np.maximum(shares * (1 - shares), 1e-12)
        means, within = (
            (targets - shares) * steps,
            np.diag(np.diag(spread) - steps * np.diag(crossed)),
        )
    else:
        targets = random.choice(len(shares), size, p=shares / shares.sum())
        by_class = crossed / np.maximum(shares, 1e-12)
        means, within = by_class.T[targets], spread - by_class @ crossed.T
    noise = random.multivariate_normal(0 * shares, within, size, check_valid="ignore")
    return shares + means + noise, Examples(np.empty((size, 0)), targets)


def _without_copies(examples: Examples, keys: Keys) -> Examples:
    """Each row once, with the weight of all its copies, so that they are left out together."""
    keys = keys if examples.fold is None else salted(keys, examples.fold)
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return replace(examples[first], weight=np.bincount(places, examples.weight).astype(np.float64))
