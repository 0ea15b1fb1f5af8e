"""The fused kernel: rows in, summaries out, with only one tile of H in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Protocol

import numpy as np

from daskelm.linalg.arrays import (
    MAX_LEVEL_ROWS,
    MID_LEVEL,
    TARGET_RUN,
    DeviceArray,
    Floats,
    HostArray,
    Integers,
    Mask,
    Precision,
    hidden_dtype,
    spans,
)
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.guard import float32_noise, int8_noise
from daskelm.linalg.products import (
    SHARE_STEPS,
    float_products,
    level_products,
    weighted_level_products,
)
from daskelm.linalg.summary import Border, add_outer
from daskelm.linalg.threads import map_in_threads
from daskelm.linalg.weights import band_tops, groups, second_rounding

_STAGED_BYTES = 2**25  # for the integer sums of several weights at once


@dataclass(frozen=True)
class Examples:
    """Rows as the kernel takes them."""

    x: HostArray
    targets: HostArray  # (row, target), or each row's class index
    weight: Floats | None = None
    fold: Integers | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | Integers) -> Examples:
        weight = None if self.weight is None else self.weight[rows]
        fold = None if self.fold is None else self.fold[rows]
        return Examples(self.x[rows], self.targets[rows], weight, fold)

    def unfolded(self) -> Examples:
        return Examples(self.x, self.targets, self.weight)

    def target_matrix(self, n_targets: int) -> Floats:
        if self.targets.ndim == 2:
            return self.targets.astype(np.float64)
        matrix = np.zeros((len(self), n_targets))
        matrix[np.arange(len(self)), self.targets] = 1
        return matrix


class TileEvaluator(Protocol):
    def fill(self, h: DeviceArray, x: HostArray, first: int = 0) -> None:
        """Write H, as (node, row), from node `first` on."""


class HiddenLayer(Protocol):
    """What the kernel needs of the nodes."""

    def __len__(self) -> int: ...

    def evaluator(self, precision: Precision, backend: Backend) -> TileEvaluator: ...

    def levels(self) -> tuple[Floats, Floats, Mask]: ...


@dataclass(frozen=True)
class KernelPlan:
    """What to summarise. Nodes before `first_new` are not crossed with each other."""

    layer: HiddenLayer
    precision: Precision
    backend: Backend
    n_targets: int
    n_folds: int = 1
    first_new: int = 0
    bands_weights: bool = False  # in int8; see linalg/weights.py


class Kernel:
    """Accumulates one summary per fold over any number of runs of rows."""

    def __init__(self, plan: KernelPlan) -> None:
        self.plan = plan
        n_nodes, xp = len(plan.layer), plan.backend.xp
        self._evaluator = plan.layer.evaluator(plan.precision, plan.backend)
        self._sums = [_Sums(plan) for _ in range(plan.n_folds)]
        # A few new nodes pass over a tile only once, so it need not stay in the cache.
        n_reused = max(n_nodes - plan.first_new, n_nodes // 2)
        self._tile_rows = min(plan.backend.tile_rows(n_reused, plan.precision), MAX_LEVEL_ROWS)
        self._space = xp.empty(0, dtype=getattr(xp, hidden_dtype(plan.precision).name))

    def add(
        self, examples: Examples, known: Sequence[HostArray] = (), keep: HostArray | None = None
    ) -> None:
        """Add rows. `known` is H of the first blocks, and `keep` receives H of the others."""
        backend, n_known = self.plan.backend, sum(map(len, known))
        # Levels of old nodes are only read, so they need no copy, nor a tile that fits the cache.
        in_place = self.plan.precision == "int8" and 0 < n_known <= self.plan.first_new
        height = MAX_LEVEL_ROWS if in_place else self._tile_rows
        for sums, rows in self._tiles(examples, height):
            tile = examples[rows]
            h = self._empty_tile(len(tile))
            self._evaluator.fill(h, tile.x, n_known)
            if keep is not None:
                keep[:, rows] = backend.get(h[n_known:, :])
            blocks = [backend.put(_take_columns(block, rows)) for block in known]
            if not in_place:
                start = 0
                for block in blocks:
                    h[start : start + block.shape[0], :] = block
                    start += block.shape[0]
            is_matrix = tile.targets.ndim == 2  # which is widened a run of targets at a time
            t = tile.targets if is_matrix else tile.target_matrix(self.plan.n_targets)
            sums.add([*blocks, h[n_known:, :]] if in_place else [h], t, tile.weight)

    def finish(self) -> tuple[Border, ...]:
        self._space = None
        return tuple(self._sums.pop(0).summary() for _ in range(self.plan.n_folds))

    def _tiles(self, examples: Examples, height: int) -> list[tuple[_Sums, slice | Integers]]:
        """Each has the rows of one fold and, in int8, of one group of weights."""
        weight = examples.weight if self.plan.precision == "int8" else None
        if not len(examples) or (examples.fold is None and weight is None):
            return [(self._sums[0], rows) for rows in spans(len(examples), height)]
        n_folds = self.plan.n_folds
        key = np.zeros(len(examples), np.int64) if examples.fold is None else examples.fold
        if weight is not None:
            key = key + n_folds * groups(weight, in_bands=self.plan.bands_weights)
        key = key.astype(np.min_scalar_type(key.max()))  # short integers sort in linear time
        order = np.argsort(key, kind="stable")
        edges = [0, *(np.flatnonzero(np.diff(key[order])) + 1).tolist(), len(order)]
        return [
            (self._sums[int(key[order[start]]) % n_folds], order[rows])
            for start, stop in pairwise(edges)
            for rows in spans(stop, height, start)
        ]

    def _empty_tile(self, n_rows: int) -> DeviceArray:
        xp, shape = self.plan.backend.xp, (len(self.plan.layer), n_rows)
        size = shape[0] * n_rows
        if self._space.shape[0] < size:
            self._space = xp.empty(size, dtype=self._space.dtype)
        return xp.reshape(self._space[:size], shape)


def _take_columns(block: HostArray, rows: slice | Integers) -> HostArray:
    return block[:, rows] if isinstance(rows, slice) else block.take(rows, axis=1)


@dataclass
class _Stage:
    """Integer products, added up in int32 for as long as they cannot overflow."""

    panels: list[DeviceArray]
    n_rows: int


class _Sums:
    """One fold's float64 sums, measured from origins near the means so that nothing cancels."""

    def __init__(self, plan: KernelPlan) -> None:
        self.plan = plan
        self.count, self.weight, self.weight_squares = 0, 0.0, 0.0
        self.hh: list[DeviceArray] = []  # panels of the upper triangle
        self.staged: dict[float, _Stage] = {}  # by the rows' weight
        self.reround_weight = 0.0  # of the rows whose levels were shrunk, and so rounded twice

    def _start(self, h: DeviceArray, share: Floats) -> None:
        backend, n_nodes, n_targets = self.plan.backend, len(self.plan.layer), self.plan.n_targets
        xp, n_new = backend.xp, n_nodes - self.plan.first_new
        width = backend.panel_nodes(n_nodes, self.plan.precision)
        self.panels = spans(n_nodes, width, n_nodes - n_new)
        self.h_sums = xp.zeros(n_nodes, dtype=xp.float64)
        self.ht = xp.zeros((n_nodes, n_targets), dtype=xp.float64)
        self.t_count = np.zeros(n_targets, int)
        self.t_origin, self.t_sums, self.tt = np.zeros((3, n_targets))
        if self.plan.precision != "int8":
            self.h_origin = h @ xp.astype(backend.put(share[:, None]), h.dtype)
        else:
            self.is_exact = self.plan.layer.levels()[2]  # by node
            self.most_stages = max(1, _STAGED_BYTES // (4 * n_nodes * n_new * self.plan.n_folds))

    def add(self, blocks: list[DeviceArray], t: HostArray, weight: Floats | None) -> None:
        """Add a tile, overwriting its H. Only levels may come in more than one block of nodes."""
        backend, xp, h = self.plan.backend, self.plan.backend.xp, blocks[0]
        weights = np.ones(len(t)) if weight is None else weight
        if not weights.any():  # whole classes can weigh nothing
            return
        if not self.count:
            self._start(h, weights / weights.sum())

        # Weights and targets are brought to at most 1, to stay within low precision's range.
        in_levels = self.plan.precision == "int8"
        in_bands = in_levels and self.plan.bands_weights
        heaviest = float(band_tops(weights[:1])[0] if in_bands else weights.max())
        shares = weights / heaviest
        if in_bands:
            self.reround_weight += second_rounding(weights)
            shares = np.round(shares * SHARE_STEPS) / SHARE_STEPS
            weights = shares * heaviest
        is_even = shares.min() == 1
        roots = np.sqrt(shares)
        in_digits = in_bands and not is_even and bool(self.is_exact.all())
        if in_digits:
            multiply = partial(weighted_level_products, backend, xp.concat(blocks), shares)
        elif in_levels and (is_even or (in_bands and not self.is_exact.any())):
            if not is_even:
                blocks = [backend.shrink_levels(b, backend.put(roots, np.float32)) for b in blocks]
            multiply = partial(level_products, backend, blocks)
        elif in_levels:
            multiply = partial(float_products, backend, self._weighted(xp.concat(blocks), roots))
        else:
            h -= self.h_origin
            if not is_even:
                h *= xp.astype(backend.put(roots[None]), h.dtype)
            multiply = partial(float_products, backend, h)

        def add_run(run: slice) -> Iterator[DeviceArray]:
            """The first run's products go on to those of H with itself."""
            columns, extent = self._columns(t[:, run], run, weights, heaviest)
            if in_digits:  # H is as it was, so the columns carry the whole weight
                columns *= roots
                columns[0], extent[0] = shares, 1
            products = multiply(backend.put(columns), [slice(0, 0)] if run.start else self.panels)
            sums = xp.astype(next(products), xp.float64, copy=False)
            sums *= backend.put(heaviest * extent)
            self.ht[:, run] += sums[:, 1:]
            if not run.start:
                self.h_sums += sums[:, 0]
            return iter(()) if run.start else products

        runs = spans(t.shape[1], TARGET_RUN)
        products, *_ = (
            map(add_run, runs) if backend.is_one_device else map_in_threads(add_run, runs)
        )
        self.count += int(np.count_nonzero(weights))
        self.weight += float(weights.sum())
        self.weight_squares += float(weights @ weights)
        if multiply.func is level_products:
            self._stage(products, heaviest, len(t))
        else:
            self._widen(products, heaviest)

    def _weighted(self, levels: DeviceArray, roots: Floats) -> DeviceArray:
        """Centred levels times the roots of their weights, as floats."""
        backend, xp = self.plan.backend, self.plan.backend.xp
        # Exact nodes carry no noise that would cover float32's rounding.
        u = xp.astype(levels, xp.float64 if self.is_exact.any() else xp.float32)
        u -= MID_LEVEL
        u *= xp.astype(backend.put(roots[None]), u.dtype)
        if not self.plan.bands_weights:
            return u
        # The other nodes keep the values that they had before any exact one joined them.
        shrunk = backend.shrink_levels(levels, backend.put(roots, np.float32))
        return xp.where(
            backend.put(self.is_exact[:, None]), u, xp.astype(shrunk, u.dtype) - MID_LEVEL
        )

    def _columns(
        self, t: HostArray, run: slice, weights: Floats, heaviest: float
    ) -> tuple[Floats, Floats]:
        """Tally some targets. Gives them as (column, row) within [-1, 1], and their extents."""
        if not self.count:
            central = t[weights.argmax()].astype(np.float64)
            origin = central + weights / weights.sum() @ (t - central)
            are_indicators = (t == 0).any(axis=0) & (t <= 1).all(axis=0)
            self.t_origin[run] = np.where(
                are_indicators & (self.plan.precision == "int8"), 0, origin
            )
        self.t_count[run] += np.count_nonzero(t if weights.all() else t[weights > 0], axis=0)
        # Column 0 is for a target that is always 1, so its products are the plain sums.
        columns = np.ones((1 + t.shape[1], len(t)))
        np.subtract(t.T, self.t_origin[run, None], out=columns[1:])
        if weights.min() < heaviest:
            columns *= np.sqrt(weights / heaviest)
        self.t_sums[run] += heaviest * (columns[1:] @ columns[0])
        self.tt[run] += heaviest * np.vecdot(columns[1:], columns[1:])
        extent = np.maximum(np.abs(columns).max(axis=1), np.finfo(np.float64).tiny)
        columns /= extent[:, None]
        return columns, extent

    def _stage(self, products: Iterable[DeviceArray], weight: float, n_rows: int) -> None:
        stage = self.staged.get(weight)
        if stage and stage.n_rows + n_rows <= MAX_LEVEL_ROWS:
            for total, product in zip(stage.panels, products, strict=True):
                total += product
            stage.n_rows += n_rows
            return
        if stage or len(self.staged) == self.most_stages:
            # Each part brings the weights in the same order, so the latest is needed last.
            self._unstage(weight if stage else next(reversed(self.staged)))
        self.staged[weight] = _Stage(list(products), n_rows)

    def _unstage(self, weight: float) -> None:
        self._widen(self.staged.pop(weight).panels, weight)

    def _widen(self, products: Iterable[DeviceArray], weight: float) -> None:
        xp = self.plan.backend.xp
        for index, product in enumerate(products):
            wide = xp.astype(product, xp.float64, copy=False)
            if weight != 1:
                wide *= weight
            if index < len(self.hh):
                self.hh[index] += wide
            else:
                self.hh.append(wide)

    def summary(self) -> Border:
        plan, get = self.plan, self.plan.backend.get
        n_nodes, first = len(plan.layer), plan.first_new
        if not self.count:
            return Border.empty(n_nodes, plan.n_targets, first)
        for weight in list(self.staged):
            self._unstage(weight)
        ht, noise, step = get(self.ht), np.zeros(n_nodes), np.ones(n_nodes)
        if plan.precision == "int8":
            low, step, exact = plan.layer.levels()
            h_origin = low + MID_LEVEL * step
            noise = int8_noise(step, exact, self.weight + self.reround_weight)
            ht *= step[:, None]
        else:
            h_origin = get(self.h_origin)[:, 0].astype(np.float64)
        h_sums, t_sums = get(self.h_sums) * step, self.t_sums
        h_shift, t_shift = h_sums / self.weight, t_sums / self.weight
        add_outer(ht, h_sums, -t_shift)
        hh = self._cross_products(step, h_sums / np.sqrt(self.weight))
        if plan.precision == "float32":
            squares = np.diag(hh[first:]) + (h_sums * h_shift)[first:]
            noise[first:] = float32_noise(squares, h_origin[first:], self.weight)
        return Border(
            count=self.count,
            weight=self.weight,
            weight_squares=self.weight_squares,
            t_count=self.t_count,
            t_mean=self.t_origin + t_shift,
            tt=self.tt - t_sums * t_shift,
            h_mean=h_origin + h_shift,
            ht=ht,
            noise=noise,
            hh=hh,
        )

    def _cross_products(self, step: Floats, shift: Floats) -> Floats:
        """The panels of the upper triangle as whole columns: in units of H, less shift·shiftᵀ."""
        backend, xp = self.plan.backend, self.plan.backend.xp
        n_nodes, first = len(self.plan.layer), self.plan.first_new
        steps, shifts = backend.put(step[:, None]), backend.put(shift[:, None])
        hh = xp.empty((n_nodes, n_nodes - first), dtype=xp.float64)
        for nodes in self.panels:
            panel, start = self.hh.pop(0), nodes.start
            if self.plan.precision == "int8":
                panel *= steps[: nodes.stop, :] * steps[nodes, :].T
            panel -= shifts[: nodes.stop, :] * shifts[nodes, :].T
            columns = slice(start - first, nodes.stop - first)
            hh[:start, columns] = panel[:start, :]
            hh[nodes, : columns.start] = panel[first:start, :].T
            hh[nodes, columns] = (panel[nodes, :] + panel[nodes, :].T) / 2
        return backend.get(hh)
