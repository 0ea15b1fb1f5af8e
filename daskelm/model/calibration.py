"""What a classifier's probabilities are calibrated on."""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.identity import Keys, salted
from daskelm.data.schema import Schema
from daskelm.engine.jobs.sampling import Sample
from daskelm.features.network import Network
from daskelm.features.probabilities import ProbabilityLink, straight_slopes
from daskelm.features.uncertainty import held_out_outputs
from daskelm.linalg.kernel import Examples
from daskelm.linalg.validation import Splits

_FEWEST_ROWS = 200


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

    def speaks_for(self, n_rows: int) -> bool:
        size = 0 if self.sample.rows is None else len(self.sample.rows)
        return size >= min(_FEWEST_ROWS, -(-n_rows // 16)) and 4 * self.n_offered >= n_rows

    def adding(self, sample: Sample, n_offered: int) -> "Calibration":
        return Calibration(self.slopes, self.sample + sample, self.n_offered + n_offered)

    def without(self, keys: Keys) -> "Calibration":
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


def _without_copies(examples: Examples, keys: Keys) -> Examples:
    """Each row once, with the weight of all its copies, so that they are left out together."""
    keys = keys if examples.fold is None else salted(keys, examples.fold)
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    return replace(examples[first], weight=np.bincount(places, examples.weight).astype(np.float64))
