"""Score predictions part by part, so that a test set need not fit in memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from daskelm.data import labels
from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.engine.graphs import Chunk
from daskelm.features.network import Network
from daskelm.features.scaling import Moments
from daskelm.linalg.arrays import Floats, spans
from daskelm.mlp.perceptron import Perceptron


@dataclass(frozen=True)
class Tally:
    n_rows: int
    loss: Floats  # the weighted sum of squared errors for each target, or of wrong rows
    targets: Moments

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.n_rows + other.n_rows, self.loss + other.loss, self.targets + other.targets
        )

    @property
    def mean_loss(self) -> float:
        return float(self.loss.mean() / self.targets.weight)

    @property
    def r2(self) -> float:
        """As scikit-learn's: a constant target scores 1 if it is met exactly, and else 0."""
        varying = self.targets.squares > 0
        explained = 1 - self.loss / np.where(varying, self.targets.squares, 1)
        return float(np.where(varying, explained, self.loss == 0).mean())


@dataclass(frozen=True)
class Score:
    network: Network | Perceptron
    schema: Schema

    def run(self, chunks: Iterator[Chunk]) -> Tally | None:
        runs = (chunk.read() for chunk in chunks)
        tallies = (self._tally(rows[some]) for rows in runs for some in spans(len(rows), 2**14))
        return reduce(self.merge, tallies, None)

    def merge(self, first: Tally | None, second: Tally | None) -> Tally | None:
        return first + second if first and second else first or second

    def _tally(self, rows: Rows) -> Tally:
        outputs, weights = self.network.outputs(rows.x), rows.weights()
        if self.schema.task == "regression":
            y = rows.y.reshape(outputs.shape)
            return Tally(len(rows), weights @ (y - outputs) ** 2, Moments.of(y, rows.weight))
        if self.schema.classes is None:
            wrong = (self.schema.predictions(outputs) != rows.y).any(axis=1)
        else:
            wrong = outputs.argmax(axis=1) != labels.positions(rows.y, self.schema.classes)
        no_columns = Moments(float(weights.sum()), *np.zeros((3, 0)))
        return Tally(len(rows), weights @ wrong[:, None], no_columns)
