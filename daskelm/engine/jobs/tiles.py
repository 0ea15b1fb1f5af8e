"""A cross-product matrix too large for memory: formed, factored and solved as tiles in a store."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from daskelm.data.schema import Schema
from daskelm.engine.reduction import run_each
from daskelm.errors import InputError
from daskelm.features.layer import Layer
from daskelm.linalg.arrays import Floats, Mask
from daskelm.linalg.backends.cpu import CPU
from daskelm.linalg.solvers.ridge import factorise
from daskelm.linalg.threads import map_ahead
from daskelm.store.items import Item, Writer
from daskelm.store.segments import StoredSegment, hidden_chunks


def write_tile(writer: Writer, values: Floats, kind: str = "statistics") -> Item:
    return writer.write(kind, {"hh": (("node", "other_node"), values)})


def cross(
    pair: Layer, means: Floats, segments: Sequence[StoredSegment], schema: Schema, writer: Writer
) -> Item:
    """The centred products of two blocks, from their kept H. `means` are the first block's."""
    blocks = [Layer(pair.encoding, (block,)) for block in pair.blocks]
    total = np.zeros([len(block) for block in blocks])
    for segment in segments:
        given = segment.column("weight") if "weight" in segment.fields else None
        weight = schema.weights(segment.column("y"), given)
        for chunk, rows in enumerate(hidden_chunks(segment.n_rows)):
            left, right = map(
                Layer.decoded, blocks, segment.read_hidden(pair.blocks, chunk), strict=True
            )
            left -= means[:, None]  # which centres the product, as the weighted rest sums to 0
            if weight is not None:
                left *= weight[rows]
            total += left @ right.T
    return write_tile(writer, total)


@dataclass(frozen=True)
class Tile:
    """A stored tile, less its parked nodes."""

    item: Item
    rows: Mask
    columns: Mask

    def read(self) -> Floats:
        values = self.item.read("hh")
        whole = self.rows.all() and self.columns.all()
        return values if whole else values[self.rows].compress(self.columns, axis=1)


@dataclass(frozen=True)
class Factor:
    """The rows of tiles of a Cholesky factor. Each row ends with its diagonal tile's inverse."""

    rows: list[list[Item]]

    @classmethod
    def of(cls, tiles: Mapping[tuple[int, int], Tile], alpha: float, writer: Writer) -> Self:
        """A column at a time. The task for its top tile also finishes that tile's row."""
        count = max(tiles)[0] + 1
        rows: list[list[Item]] = [[] for _ in range(count)]
        rows[0] = [_finish_row(tiles[0, 0], [], alpha, writer)]
        for j in range(count - 1):
            finish = partial(_finish_row, tiles[j + 1, j + 1], alpha=alpha, writer=writer)
            actions = [
                partial(
                    _extend_row,
                    tiles[i, j],
                    rows[i],
                    rows[j],
                    writer,
                    finish if i == j + 1 else None,
                )
                for i in range(j + 1, count)
            ]
            rows[j + 1 :] = run_each(actions, "Factoring tiles")
        return cls(rows)

    def solve(self, right: Floats) -> Floats:
        """Two sweeps over the tiles, each read just ahead of its use."""
        sizes = [row[-1].arrays["hh"].shape[0] for row in self.rows]
        runs = np.split(right.copy(), np.cumsum(sizes)[:-1])
        places = [(i, j) for i, row in enumerate(self.rows) for j in range(len(row))]

        def read(place: tuple[int, int]) -> tuple[int, int, Floats]:
            return *place, self.rows[place[0]][place[1]].read("hh")

        for i, j, tile in map_ahead(read, places, 2):
            runs[i] = tile @ runs[i] if i == j else runs[i] - tile @ runs[j]
        for i, j, tile in map_ahead(read, reversed(places), 2):
            runs[j] = tile.T @ runs[i] if i == j else runs[j] - tile.T @ runs[i]
        return np.concatenate(runs)

    def delete(self) -> None:
        for item in (item for row in self.rows for item in row):
            item.root.remove(item.path)


def _extend_row(
    tile: Tile,
    row: list[Item],
    pivot_row: list[Item],
    writer: Writer,
    finish: Callable[[list[Item]], Item] | None,
) -> list[Item]:
    values = tile.read()
    for own, pivot in zip(row, pivot_row, strict=False):
        values -= own.read("hh") @ pivot.read("hh").T
    row = [*row, write_tile(writer, values @ pivot_row[-1].read("hh").T, "scratch")]
    return [*row, finish(row)] if finish else row


def _finish_row(tile: Tile, row: list[Item], alpha: float, writer: Writer) -> Item:
    values = tile.read()
    for earlier in (item.read("hh") for item in row):
        values -= earlier @ earlier.T
    if (factor := factorise(values, alpha, CPU)) is None:
        raise InputError(f'With alpha = {alpha:g} the system is singular. Raise it, or use "auto".')
    return write_tile(writer, CPU.invert_triangular(factor), "scratch")
