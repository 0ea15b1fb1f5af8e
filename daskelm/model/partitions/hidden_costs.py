"""Whether keep="auto" should store H, from what computing, writing and reading it cost here."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from daskelm.engine.reduction import parallelism
from daskelm.features.layer import Layer
from daskelm.linalg.arrays import Precision, hidden_dtype
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.threads import one_blas_thread
from daskelm.store.chunks import ArraySpec
from daskelm.store.items import Writer
from daskelm.store.segments import Segment, is_committable

_DISK_SHARE = 1 / 4  # of the free space
_LEAST_WORK = 2e10  # flops of projection; less is over before measuring could repay itself
_ACTIVATION_INPUTS = 20  # an activation costs about as much as projecting this many inputs
_PROBE_ROWS = 1056
_PROBE_BYTES = 2**22


@dataclass(frozen=True)
class HiddenMatrix:
    """The H of some kept rows, of which a store may hold a part already."""

    layer: Layer
    precision: Precision
    backend: Backend
    segments: Sequence[Segment]

    @property
    def n_rows(self) -> int:
        return sum(segment.n_rows for segment in self.segments)

    @property
    def missing_bytes(self) -> int:
        def n_missing(segment: Segment) -> int:
            kept = segment.hidden if is_committable(segment) else {}
            return sum(len(block) for block in self.layer.blocks if block.key not in kept)

        entries = sum(segment.n_rows * n_missing(segment) for segment in self.segments)
        return entries * hidden_dtype(self.precision).itemsize

    @property
    def is_mostly_kept(self) -> bool:
        n_kept = sum(s.n_rows for s in self.segments if is_committable(s) and s.hidden)
        return 2 * n_kept > self.n_rows

    def has_room(self, writer: Writer) -> bool:
        return self.missing_bytes <= _DISK_SHARE * writer.root.free_bytes()


@dataclass(frozen=True)
class HiddenCosts:
    """Seconds of a pass for each byte of H."""

    compute: float
    write: float
    read: float

    @classmethod
    def measure(cls, hidden: HiddenMatrix, writer: Writer, n_folds: int) -> Self:
        """On a tile of the rows and a file in the store. Threads share the work, but one disk."""
        import psutil

        segment = min(hidden.segments, key=lambda s: (s.n_rows < _PROBE_ROWS, s.n_rows))
        x = segment.read()[:_PROBE_ROWS].inputs()
        # Some new nodes are evaluated in any case, with all that they share with the old ones.
        leading = np.concatenate([np.arange(len(b)) < len(b) / 8 for b in hidden.layer.blocks])
        layers = hidden.layer, hidden.layer.select(leading)
        every, some = (layer.evaluator(hidden.precision, hidden.backend) for layer in layers)
        with one_blas_thread():
            h, few = every.hidden(x), some.hidden(x)
            saved = _seconds(lambda: every.hidden(x)) - _seconds(lambda: some.hidden(x))
        compute = saved / max(1, h.nbytes - few.nbytes)
        order = np.random.default_rng(0).permutation(len(x))  # kept H must be sorted into folds
        sort = _seconds(lambda: h.take(order, axis=1)) / h.nbytes if n_folds > 1 else 0
        # The first sync may also wait for whatever else was lately written.
        write, cached_read = min(_disk_costs(writer) for _ in range(2))
        n_threads = 1 if hidden.backend.is_one_device else parallelism()
        stays_cached = 2 * hidden.missing_bytes < psutil.virtual_memory().available
        read = cached_read / n_threads if stays_cached else write
        return cls(compute / n_threads, write, read + sort / n_threads)

    def repaid_after(self, n_additions: int) -> bool:
        """As many additions are expected as there have been, and one more."""
        return (n_additions + 1) * (self.compute - self.read) >= self.write


def pays_to_keep(hidden: HiddenMatrix, writer: Writer, *, n_additions: int, n_folds: int) -> bool:
    """`n_additions` counts the times that nodes have been added before this pass."""
    if not (hidden.segments and hidden.has_room(writer)):
        return False
    if hidden.is_mostly_kept:
        return True
    layer = hidden.layer
    if 2 * hidden.n_rows * len(layer) * (layer.n_features + _ACTIVATION_INPUTS) < _LEAST_WORK:
        return False
    return HiddenCosts.measure(hidden, writer, n_folds).repaid_after(n_additions)


def _disk_costs(writer: Writer) -> tuple[float, float]:
    """Seconds to write a byte durably, and to read it straight back."""
    noise = np.random.default_rng(0).bit_generator.random_raw(_PROBE_BYTES // 8)
    spec = ArraySpec.of(("word",), noise.shape, noise.dtype, [None])
    item = writer.create("scratch", {"probe": spec})
    try:
        write = _seconds(lambda: item.fill("probe", (0,), noise))
        write += _seconds(lambda: writer.root.sync(f"{item.path}/probe/{spec.key((0,))}"))
        return write / _PROBE_BYTES, _seconds(lambda: item.read("probe")) / _PROBE_BYTES
    finally:
        writer.root.remove(item.path)


def _seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start
