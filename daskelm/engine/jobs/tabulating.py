"""Count rows into bins by what a model says of them, for plots of data larger than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from daskelm.data.rows import Rows
from daskelm.engine.graphs import Chunk
from daskelm.linalg.arrays import Floats, spans


@dataclass(frozen=True)
class Tabulate:
    count: Callable[[Rows], Floats]
    shape: tuple[int, ...]

    def run(self, chunks: Iterator[Chunk]) -> Floats:
        total = np.zeros(self.shape)
        for rows in (chunk.read() for chunk in chunks):
            for some in spans(len(rows), 2**14):
                total += self.count(rows[some])
        return total

    def merge(self, first: Floats, second: Floats) -> Floats:
        return first + second
