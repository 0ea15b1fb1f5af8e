"""Count rows into bins by what a model says of them, for plots of data larger than memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from daskelm.data.rows import Rows
from daskelm.engine.graphs import Chunk
from daskelm.linalg.arrays import HostArray, spans


@dataclass(frozen=True)
class Tabulate:
    apply: Callable[[HostArray], HostArray]
    count: Callable[[HostArray, Rows], Any]  # from what `apply` gives, to a dense or sparse array
    tile_rows: int

    def run(self, chunks: Iterator[Chunk]) -> Any:
        """0, if there are no rows."""
        runs = (chunk.read() for chunk in chunks)
        tiles = (rows[some] for rows in runs for some in spans(len(rows), self.tile_rows))
        return sum(self.count(self.apply(rows.inputs()), rows) for rows in tiles)

    def merge(self, first: Any, second: Any) -> Any:
        return first + second
