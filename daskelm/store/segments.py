"""Kept rows: immutable segments of raw values, and optionally their H, block by block."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeGuard

import numpy as np
from dask.typing import Key
from scipy.sparse import csr_array

from daskelm.data.containers.chunking import most_rows, row_bytes
from daskelm.data.rows import Rows
from daskelm.data.source import Source
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.reservoirs.steps import Steps
from daskelm.features.storable import Arrays
from daskelm.linalg.arrays import HostArray, Integers, Precision, hidden_dtype, spans
from daskelm.linalg.sparse import SparseRows
from daskelm.store.chunks import ArraySpec
from daskelm.store.folders import Folder
from daskelm.store.items import Item, Writer

_HIDDEN_CHUNK_ROWS = 8192
_STEPS_AHEAD = 2  # of the disk, each of which may hold a chunk in memory
_SPARSE_PARTS = ("x_data", "x_indices", "x_indptr", "x_shape")
_STEP_DIMS = {
    "steps_values": ("step", "column"),
    "steps_starts": ("step",),
    "steps_places": ("row",),
    "steps_reach": ("one",),
}
_DIMS = {"x": ("row", "column"), "y": ("row", "target")}


@dataclass(frozen=True)
class HeldSegment:
    """Rows that are, for now or for good, only in memory."""

    rows: Rows
    chunk_keys: tuple[Key, ...] = ()

    @property
    def n_rows(self) -> int:
        return len(self.rows)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.rows.columns().values())

    @property
    def fields(self) -> set[str]:
        return set(self.rows.columns())

    def read(self, *chunks: HostArray) -> Rows:
        return self.rows

    def column(self, name: str) -> Any:
        return self.rows.columns()[name]

    def take(self, positions: Integers) -> HeldSegment:
        return HeldSegment(self.rows[positions])

    def without(self, positions: Integers) -> HeldSegment:
        return self.take(np.delete(np.arange(self.n_rows), positions))


@dataclass(frozen=True)
class StoredSegment:
    """Rows in a store. Picking some of them makes a view, which the next commit writes out."""

    item: Item
    hidden: Mapping[str, Item] = field(default_factory=dict)  # by node block key
    picked: Integers | None = None
    picked_are_dropped: bool = True
    chunk_keys: tuple[Key, ...] = ()

    def to_json(self) -> dict[str, Any]:
        hidden = {key: item.to_json() for key, item in self.hidden.items()}
        return {"rows": self.item.to_json(), "hidden": hidden}

    @classmethod
    def from_json(cls, root: Folder, record: Mapping[str, Any]) -> Self:
        hidden = {key: Item.from_json(root, item) for key, item in record["hidden"].items()}
        return cls(Item.from_json(root, record["rows"]), hidden)

    @property
    def n_rows(self) -> int:
        if self.picked is None:
            return self._n_stored
        return self._n_stored - len(self.picked) if self.picked_are_dropped else len(self.picked)

    @property
    def nbytes(self) -> int:
        return self.item.nbytes * self.n_rows // self._n_stored

    @property
    def fields(self) -> set[str]:
        owners = dict.fromkeys(_SPARSE_PARTS, "x") | dict.fromkeys(_STEP_DIMS, "steps")
        return {"x", *(owners.get(name, name) for name in self.item.arrays)}

    def read(self, *chunks: HostArray) -> Rows:
        return Rows(**{name: self.column(name) for name in self.fields})

    def column(self, name: str) -> Any:
        values: Any
        if name in self.item.arrays:
            values = self.item.read(name)
        elif "steps" in self.fields:  # which hold x
            stored, starts, places, reach = map(self.item.read, _STEP_DIMS)
            values = Steps(stored, starts, places, int(reach[0]))
            values = values.rows if name == "x" else values
        else:
            *parts, shape = map(self.item.read, _SPARSE_PARTS)
            values = SparseRows(csr_array(tuple(parts), tuple(shape)))
        return values if self.picked is None else values[self._positions()]

    def take(self, positions: Integers) -> StoredSegment:
        return StoredSegment(self.item, {}, self._positions()[positions], picked_are_dropped=False)

    def without(self, positions: Integers) -> StoredSegment:
        dropped = self._positions()[positions]
        if self.picked is not None:
            dropped = np.concatenate([self.picked, dropped])
        return StoredSegment(self.item, {}, dropped)

    def count_kept(self, blocks: Sequence[NodeBlock]) -> int:
        """How many of the leading blocks have their H kept."""
        return next((i for i, b in enumerate(blocks) if b.key not in self.hidden), len(blocks))

    def read_hidden(self, blocks: Sequence[NodeBlock], chunk: int) -> list[HostArray]:
        """One chunk of H, as (node, row), of each of those blocks."""
        kept = blocks[: self.count_kept(blocks)]
        return [self.hidden[block.key].read("h", (0, chunk)) for block in kept]

    def with_hidden(self, more: Mapping[str, Item]) -> StoredSegment:
        return replace(self, hidden={**self.hidden, **more})

    @property
    def _n_stored(self) -> int:
        return self.item.arrays["y"].shape[0]

    def _positions(self) -> Integers:
        if self.picked is not None and not self.picked_are_dropped:
            return self.picked
        return np.delete(np.arange(self._n_stored), [] if self.picked is None else self.picked)


type Segment = HeldSegment | StoredSegment


def is_committable(part: object) -> TypeGuard[StoredSegment]:
    """Whether `part` is on disk just as it stands."""
    return isinstance(part, StoredSegment) and part.picked is None


def hold(index: int, rows: Rows) -> tuple[HeldSegment]:
    """A copy of a part, since the caller's arrays may change."""
    return (HeldSegment(Rows.join([rows.with_identities()])),)


def write_segment(rows: Rows, writer: Writer) -> StoredSegment:
    columns = rows.with_identities().columns()
    arrays: Arrays = {}
    if isinstance(x := columns["x"], SparseRows):
        parts = *columns.pop("x").parts().values(), np.array(x.shape)
        arrays = {n: ((f"{n}_entry",), v) for n, v in zip(_SPARSE_PARTS, parts, strict=True)}
    elif "steps" in columns:
        steps, _ = columns.pop("steps").trimmed(), columns.pop("x")
        parts = steps.values, steps.starts, steps.places, np.array([steps.reach])
        arrays = dict(zip(_STEP_DIMS, zip(_STEP_DIMS.values(), parts, strict=True), strict=True))
    arrays |= {name: (_DIMS.get(name, ("row",))[: v.ndim], v) for name, v in columns.items()}
    return StoredSegment(writer.write("rows", arrays))


def write_segments(rows: Rows, writer: Writer) -> tuple[StoredSegment, ...]:
    """As many as it takes for each to be of about a part's size."""
    most = most_rows(row_bytes(rows.x) + row_bytes(rows.y))
    height = len(rows) if len(rows) <= 2 * most else -(-len(rows) // -(-len(rows) // most))
    return tuple(write_segment(rows[run], writer) for run in spans(len(rows), height))


def as_source(segments: Sequence[Segment]) -> Source:
    size = max((segment.nbytes // segment.n_rows for segment in segments), default=1)
    in_memory = all(isinstance(segment, HeldSegment) for segment in segments)
    return Source(tuple(segments), size, in_memory=in_memory)


def hidden_chunks(n_rows: int) -> list[slice]:
    """The rows in each chunk of a segment's H."""
    return spans(n_rows, _hidden_spec(1, n_rows, "int8").chunks[1])


def _hidden_spec(n_nodes: int, n_rows: int, precision: Precision) -> ArraySpec:
    limits = [None, _HIDDEN_CHUNK_ROWS]
    return ArraySpec.of(("node", "row"), (n_nodes, n_rows), hidden_dtype(precision), limits)


class HiddenWriter:
    """Stores segments' H. The disk takes each chunk while the next is made, so the items are
    complete only once the `with` block has ended."""

    def __init__(self, writer: Writer, precision: Precision) -> None:
        self._writer, self._precision = writer, precision
        self._disk = ThreadPoolExecutor(1, thread_name_prefix="daskelm-writer")
        self._pending: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._disk.shutdown(cancel_futures=failure is not None)
        while self._pending and not failure:
            self._pending.popleft().result()

    def write(
        self, blocks: Sequence[NodeBlock], chunks: Iterable[HostArray], n_rows: int
    ) -> dict[str, Item]:
        """One segment's H for those blocks, from (node, row) chunks. Gives the items by key."""
        specs = {b.key: _hidden_spec(len(b), n_rows, self._precision) for b in blocks}
        items = {key: self._writer.create("hidden", {"h": spec}) for key, spec in specs.items()}
        edges = np.cumsum([len(block) for block in blocks])[:-1]

        def fill(chunk: int, h: HostArray) -> None:
            for item, values in zip(items.values(), np.split(h, edges), strict=True):
                item.fill("h", (0, chunk), values)

        def finish() -> None:
            for item in items.values():
                item.finish()

        for chunk, h in enumerate(chunks):
            self._queue(partial(fill, chunk, h))
        self._queue(finish)
        return items

    def _queue(self, step: Callable[[], None]) -> None:
        self._pending.append(self._disk.submit(step))
        if len(self._pending) > _STEPS_AHEAD:
            self._pending.popleft().result()
