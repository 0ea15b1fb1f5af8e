"""What a classifier's probabilities are calibrated on."""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.identity import Keys
from daskelm.data.schema import Schema
from daskelm.engine.jobs.sampling import Sample
from daskelm.features.network import Network
from daskelm.features.uncertainty import fit_inverse_temperature, held_out_outputs
from daskelm.linalg.validation import Splits

_FEWEST_ROWS = 200


def sample_size(schema: Schema) -> int:
    return 0 if schema.task == "regression" else 4000


@dataclass(frozen=True)
class Calibration:
    """A sample of the rows seen in this process, which is never saved, and a number that is."""

    # The last calibrated slope. It barely moves with the nodes or the number of rows.
    inverse_temperature: float = 5.0
    sample: Sample = Sample(0)
    n_offered: int = 0  # the rows from which the sample was drawn

    def speaks_for(self, n_rows: int) -> bool:
        size = 0 if self.sample.rows is None else len(self.sample.rows)
        return size >= min(_FEWEST_ROWS, n_rows) and 4 * self.n_offered >= n_rows

    def adding(self, sample: Sample, n_offered: int) -> "Calibration":
        return Calibration(
            self.inverse_temperature, self.sample + sample, self.n_offered + n_offered
        )

    def without(self, keys: Keys) -> "Calibration":
        if self.sample.rows is None:
            return self
        return replace(self, sample=self.sample[~np.isin(self.sample.rows.identities(), keys)])

    def fit(self, schema: Schema, network: Network, alpha: float, splits: Splits) -> float:
        rows = self.sample.rows
        assert rows is not None
        batch = replace(schema.examples(replace(rows, fold=None)), fold=rows.fold)
        if batch.fold is not None and (clean := np.isin(batch.fold, splits.held_out)).any():
            batch = batch[np.flatnonzero(clean)]
        return fit_inverse_temperature(held_out_outputs(network, alpha, splits, batch), batch)
