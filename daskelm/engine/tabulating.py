"""Count rows into bins by what a model says of them, for plots of data larger than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from daskelm.engine.graphs import Visit
from daskelm.inputs.rows import Rows
from daskelm.numerics.arrays import Floats, spans


@dataclass(frozen=True)
class Tabulate:
    count: Callable[[Rows], Floats]
    shape: tuple[int, ...]

    def run(self, visits: Iterator[Visit]) -> Floats:
        total = np.zeros(self.shape)
        for rows in (visit.read() for visit in visits):
            for some in spans(len(rows), 2**14):
                total += self.count(rows[some])
        return total

    def merge(self, first: Floats, second: Floats) -> Floats:
        return first + second
