"""Rows that can be read part by part, with X, y, weights and folds aligned."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import accumulate, pairwise
from typing import Any, Protocol

from dask.typing import Key

from daskelm.data.containers.chunking import as_dask, cut, has_length, most_rows, row_bytes
from daskelm.data.containers.matrix import Features
from daskelm.data.containers.pairing import require_same_shuffles
from daskelm.data.containers.recognition import Container, guarded, is_dask, is_on_disk, is_zarr
from daskelm.data.containers.slicing import read_rows
from daskelm.data.grids.field import Field
from daskelm.data.intake import ARGUMENTS, Intake, require_equal_lengths
from daskelm.data.rows import Rows
from daskelm.data.subsets.batch_names import UNNAMED, batch_name
from daskelm.data.subsets.holdouts import RowFilter
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray
from daskelm.linalg.sparse import SparseRows


class Part(Protocol):
    """A run of rows that one task reads."""

    @property
    def n_rows(self) -> int | None: ...

    @property
    def chunk_keys(self) -> tuple[Key, ...]:
        """The Dask chunks that `read` takes."""

    def read(self, *chunks: HostArray) -> Rows: ...


@dataclass(frozen=True)
class Source:
    parts: tuple[Part, ...]
    row_bytes: int
    collections: tuple[Any, ...] = ()  # the Dask arrays behind the parts' chunk keys
    in_memory: bool = False  # then sending it to a cluster would cost more than it saves
    fingerprint: str | None = None  # of its files and how they are read, if it is only that
    indices: tuple[int, ...] | None = None  # of these parts in a larger source

    def numbered(self) -> list[tuple[int, Part]]:
        return list(zip(self.indices or range(len(self.parts)), self.parts, strict=True))

    def only(self, indices: Collection[int]) -> Source:
        ordered = tuple(sorted(indices))
        return replace(self, parts=tuple(self.parts[i] for i in ordered), indices=ordered)

    @property
    def n_rows(self) -> int | None:
        counts = [part.n_rows for part in self.parts]
        return None if None in counts else sum(count or 0 for count in counts)

    def first_positions(self, start: int = 0, counts: Sequence[int] | None = None) -> list[int]:
        """Where each part starts. A part of unknown length is given more room than it can need."""
        lengths = counts or [2**32 if part.n_rows is None else part.n_rows for part in self.parts]
        return list(accumulate(lengths, initial=start))


@dataclass(frozen=True)
class AlignedData:
    """The arguments of a fit or an update, checked as far as their shapes allow."""

    columns: dict[str, Container]  # by the field of Rows that each fills
    intake: Intake
    fingerprint: str | None = None
    batch_name: str = UNNAMED  # of all the rows, unless each has a label
    has_batches: bool = False  # they were given a name or labels, even if that is UNNAMED

    @classmethod
    def of(
        cls,
        features: Features,
        y: Any,
        *,
        labels: bool,
        weight: Any = None,
        fold: Any = None,
        batch: Any = None,
        series: Any = None,
        with_times: bool = False,
        share: RowFilter | None = None,
    ) -> AlignedData:
        """`batch` is one name, or a label for each row. The times are those of X's index."""
        if y is None:
            raise InputError("This estimator requires y to be passed, but the target y is None.")
        is_labelled = isinstance(batch, list | tuple) or getattr(batch, "shape", ()) != ()
        is_labelled |= hasattr(batch, "collect")  # a lazy query has no shape
        given = {"y": y, "weight": weight, "fold": fold, "batch": batch if is_labelled else None}
        given |= {"series": series, "time": features.times() if with_times else None}
        given = {field: data for field, data in given.items() if data is not None}
        given = features.paired(given)
        columns = {field: guarded(array) for field, array in features.beside(given).items()}
        require_same_shuffles(columns)
        for field, array in columns.items():
            if field != "x" and isinstance(array, SparseRows):
                raise InputError(f"{ARGUMENTS[field]} is sparse; only X may be. Use .toarray().")
            if array.ndim not in ((1, 2) if field in "xy" else (1,)) or 0 in array.shape[1:]:
                raise InputError(
                    f"{ARGUMENTS[field]} has shape {array.shape}, but needs one entry per row."
                )
        columns = _with_comparable_lengths(columns)
        if has_length(columns["x"]):
            require_equal_lengths(columns)
            if not columns["x"].shape[0]:
                raise InputError("X has no rows (0 samples); at least one is needed.")
        intake, files = Intake(features.check, labels, share), features.fingerprint(given)
        # A resumed copy is read back from the store, where rows have no batch labels.
        digest = (
            sha256(f"{files}{intake}".encode()).hexdigest() if files and not is_labelled else None
        )
        name = UNNAMED if is_labelled or batch is None else batch_name(batch)
        return cls(columns, intake, digest, name, has_batches=batch is not None)

    @property
    def n_features(self) -> int:
        return int(self.columns["x"].shape[1])

    @property
    def n_rows(self) -> int | None:
        return self.columns["x"].shape[0] if has_length(self.columns["x"]) else None

    @property
    def row_bytes(self) -> int:
        return sum(map(row_bytes, self.columns.values()))

    @property
    def y_shape(self) -> tuple[int, ...]:
        cells = self.intake.cells
        return (len(cells.mean),) if cells else tuple(self.columns["y"].shape[1:])

    def within(self, field: Field | None) -> AlignedData:
        """With only the targets that are not always masked, and their gaps filled."""
        if field is None or field.cells is None:
            return self
        if (width := (*self.y_shape, 1)[0]) != field.size:
            raise InputError(
                f"y has {width:,} column(s), but the model was fitted on a field of "
                f"{field.size:,} cells. Pass the same targets."
            )
        intake = replace(self.intake, cells=field.cells)
        return replace(self, intake=intake, fingerprint=None)

    def source(self, n_parts: int) -> Source:
        """Cut into at least about `n_parts`, such that each chunk is read once."""
        size, arrays = self.row_bytes, self.columns.values()
        pieces: dict[str, Sequence[_Piece]] = {}
        collections = []
        if self.n_rows is None:
            lengths: Sequence[int | None] = [None] * self.columns["x"].numblocks[0]
            target, edges = 0, []
        else:
            target = min(most_rows(size), -(-self.n_rows // n_parts))
            # Splitting a Dask chunk adds tasks and saves no memory: it is for sharing out few.
            x = self.columns["x"]
            edges = cut(x, target, splits=not is_dask(x) or x.numblocks[0] < max(n_parts, 64))
            lengths = [stop - start for start, stop in pairwise(edges)]
        for field, array in self.columns.items():
            if is_dask(array) or (is_zarr(array) and any(e % array.chunks[0] for e in edges[:-1])):
                array = as_dask(array, target)  # Dask shares a chunk among the parts that need it
                if edges:
                    array = array.rechunk({0: tuple(lengths)}, method="tasks")
                collections.append(array)
                corner = (0,) * (array.ndim - 1)
                pieces[field] = [_Chunk((array.name, i, *corner)) for i in range(len(lengths))]
            else:
                pieces[field] = [_slice(array, slice(*ends)) for ends in pairwise(edges)]
        parts = tuple(
            ArrayPart(
                {field: column[index] for field, column in pieces.items()},
                length,
                self.intake,
            )
            for index, length in enumerate(lengths)
        )
        in_memory = all(map(_is_in_memory, arrays))
        fingerprint = self.fingerprint and f"{self.fingerprint}-{hash(tuple(edges))}"
        return Source(parts, size, tuple(collections), in_memory, fingerprint)


@dataclass(frozen=True)
class _Chunk:
    key: Key


@dataclass(frozen=True)
class _Slice:
    array: Container
    rows: slice


_Piece = _Chunk | _Slice


@dataclass(frozen=True)
class ArrayPart:
    pieces: dict[str, _Piece]
    n_rows: int | None
    intake: Intake

    @property
    def chunk_keys(self) -> tuple[Key, ...]:
        return tuple(piece.key for piece in self.pieces.values() if isinstance(piece, _Chunk))

    def read(self, *chunks: HostArray) -> Rows:
        return self.intake.rows(self.raw(*chunks))

    def raw(self, *chunks: HostArray) -> dict[str, Any]:
        """Each field as it was given, with no row checked or left out."""
        given = iter(chunks)
        return {
            field: next(given) if isinstance(piece, _Chunk) else read_rows(piece.array, piece.rows)
            for field, piece in self.pieces.items()
        }


def _slice(array: Container, rows: slice) -> _Slice:
    # A view, so that a task sent to a cluster carries its own rows only.
    is_free = not is_on_disk(array) and not isinstance(array, SparseRows)
    return _Slice(array[rows], slice(None)) if is_free else _Slice(array, rows)


def _is_in_memory(array: Container) -> bool:
    if is_zarr(array):
        from zarr.storage import MemoryStore

        return isinstance(array.store, MemoryStore)
    return not is_dask(array)


def _with_comparable_lengths(columns: dict[str, Container]) -> dict[str, Container]:
    """Chunks of unknown length pair up one by one if they can; else they must be counted."""
    all_unknown = not any(map(has_length, columns.values()))
    if all_unknown and len({array.numblocks[0] for array in columns.values()}) == 1:
        return columns
    return {
        field: array if has_length(array) else array.copy().compute_chunk_sizes()
        for field, array in columns.items()
    }
