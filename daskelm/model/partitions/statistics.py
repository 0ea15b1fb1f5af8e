"""Where the summaries of some rows are: in memory, in a store, in tiles, or withheld."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, Self

import numpy as np

from daskelm.errors import InputError
from daskelm.features.layer import Layer
from daskelm.features.nodes.blocks import MAX_BLOCK_NODES
from daskelm.features.storable import Arrays
from daskelm.linalg.arrays import Floats
from daskelm.linalg.summary import BY_NODE, Diagonal, Folds, Summary, Totals
from daskelm.linalg.threads import map_in_threads
from daskelm.store.items import Item, Writer

TOTALS = "totals"  # the key of the item that no block owns
_OF_TARGETS = {"t_count": ("target",), "t_mean": ("target",), "tt": ("target",)}
_SCALARS = "count", "weight", "weight_squares"
_OF_NODES = {"h_mean": ("node",), "noise": ("node",), "ht": ("node", "target")}


class Statistics(Protocol):
    @property
    def items(self) -> Mapping[str, Item]:
        """What a store holds of them already."""

    @property
    def is_mixed(self) -> bool:
        """Whether some rows had to be summarised in float64, unlike the others."""

    def folds(self) -> Folds:
        """Each fold's summary. Raises where HᵀH cannot be had whole."""

    def totals(self) -> Sequence[Totals]: ...

    def written(self, writer: Writer, layer: Layer) -> Statistics:
        """The same, with every item in that store."""

    def detached(self) -> Statistics:
        """The same, owing nothing to a store's next commit."""


class Summaries:
    """A summary for each fold, made or read when it is first needed.

    In a store, each block of nodes has an item with its products with the targets, the earlier
    blocks and itself. So new nodes leave the old items as they are.
    """

    def __init__(
        self,
        make: Callable[[], Folds],
        items: Mapping[str, Item] | None = None,
        *,
        is_mixed: bool = False,
        caches: bool = True,
    ) -> None:
        self._make, self._caches, self._is_mixed = make, caches, is_mixed
        self._folds: Folds | None = None
        self.items = items or {}

    @classmethod
    def of(
        cls, folds: Folds, is_mixed: bool = False, items: Mapping[str, Item] | None = None
    ) -> Summaries:
        held = Summaries(lambda: folds, items, is_mixed=is_mixed)
        held.folds()
        return held

    @staticmethod
    def stored(
        items: Mapping[str, Item], layer: Layer, *, is_mixed: bool = False, caches: bool = True
    ) -> Summaries:
        return Summaries(partial(_read, items, layer), items, is_mixed=is_mixed, caches=caches)

    @property
    def is_mixed(self) -> bool:
        return self._is_mixed

    @property
    def is_at_hand(self) -> bool:
        return self._folds is not None

    def folds(self) -> Folds:
        folds = self._folds or self._make()
        if self._caches:
            self._folds, self._make = folds, tuple  # which lets go of what they were made from
        return folds

    def totals(self) -> Folds:
        return self.folds()

    def written(self, writer: Writer, layer: Layer, *, release: bool = False) -> Summaries:
        """With `release` they leave memory, so that it does not grow with their number."""
        keys = [TOTALS, *[block.key for block in layer.blocks]]
        if all(key in self.items and self.items[key].root == writer.root for key in keys):
            return self
        spans = {block.key: nodes for block, nodes in layer.spans()}
        folds = () if {*keys} <= {*self.items} else self.folds()

        def item(key: str) -> Item:
            if key in self.items:
                return writer.adopt(self.items[key])
            arrays = _strip(folds, spans[key]) if key in spans else by_fold(folds)
            return writer.write("statistics", arrays, MAX_BLOCK_NODES)

        items = dict(zip(keys, map_in_threads(item, keys), strict=True))
        if release or not folds:
            return Summaries.stored(items, layer, is_mixed=self.is_mixed, caches=not release)
        return Summaries.of(folds, self.is_mixed, items)

    def detached(self) -> Summaries:
        return Summaries(self.folds, is_mixed=self.is_mixed, caches=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Summaries.of, (self.folds(), self.is_mixed)


@dataclass(frozen=True)
class Tiles:
    """For solver="blocked": HᵀH stays in the store, as a tile for each pair of blocks."""

    diagonal: Diagonal
    tiles: Mapping[str, Item]
    rest: Mapping[str, Item] = field(default_factory=dict)
    is_mixed = False

    @classmethod
    def stored(cls, items: Mapping[str, Item]) -> Self:
        arrays = items[TOTALS].read_all()
        diagonal = Diagonal(diagonal=arrays.pop("diagonal"), **of_fold(arrays, 0))
        return cls(
            diagonal, {k: v for k, v in items.items() if k != TOTALS}, {TOTALS: items[TOTALS]}
        )

    @property
    def items(self) -> Mapping[str, Item]:
        return {**self.tiles, **self.rest}

    def folds(self) -> Folds:
        raise InputError(
            'That needs all of HᵀH in memory. With solver="blocked" a model can predict, '
            "score, add, remove and restore nodes (but not guided ones), and change its alpha."
        )

    def totals(self) -> tuple[Diagonal]:
        return (self.diagonal,)

    def written(self, writer: Writer, layer: Layer) -> Tiles:
        if self.rest:
            return self
        arrays = by_fold(self.totals()) | by_fold(self.totals(), _OF_NODES)
        arrays["diagonal"] = ("node",), self.diagonal.diagonal
        return Tiles(self.diagonal, self.tiles, {TOTALS: writer.write("statistics", arrays)})

    def detached(self) -> Tiles:
        return Tiles(self.diagonal, {})


@dataclass(frozen=True)
class Withheld:
    """In a copy whose statistics would have given rows away. Only the targets' totals are left."""

    targets: Totals
    items: Mapping[str, Item] = field(default_factory=dict)
    is_mixed = False

    @classmethod
    def of(cls, totals: Totals) -> Self:
        return cls(Totals(**totals.totals(slice(0))))

    @classmethod
    def stored(cls, items: Mapping[str, Item]) -> Self:
        return cls(Totals(**of_fold(items[TOTALS].read_all(), 0)), items)

    def folds(self) -> Folds:
        raise InputError(
            "This copy was saved without its statistics, so it can only predict and score. Use "
            "the model that it came from, or save that with statistics=True."
        )

    def totals(self) -> tuple[Totals]:
        return (self.targets,)

    def written(self, writer: Writer, layer: Layer) -> Withheld:
        arrays = by_fold(self.totals()) | by_fold(self.totals(), _OF_NODES)
        return Withheld(self.targets, self.items or {TOTALS: writer.write("statistics", arrays)})

    def detached(self) -> Withheld:
        return Withheld(self.targets)


def target_totals(statistics: Statistics) -> Sequence[Totals]:
    """Each fold's, perhaps without any node, so that a stored HᵀH need not be read."""
    is_unread = isinstance(statistics, Summaries) and not statistics.is_at_hand
    if not (is_unread and TOTALS in statistics.items):
        return statistics.totals()
    arrays = statistics.items[TOTALS].read_all()
    n_folds, n_targets = arrays["t_mean"].shape
    arrays |= {"h_mean": np.empty((n_folds, 0)), "noise": np.empty((n_folds, 0))}
    arrays["ht"] = np.empty((n_folds, 0, n_targets))
    return [Totals(**of_fold(arrays, fold)) for fold in range(n_folds)]


def by_fold(folds: Sequence[Totals], names: Mapping[str, tuple[str, ...]] | None = None) -> Arrays:
    return {
        name: (("fold", *dims), np.array([getattr(fold, name) for fold in folds]))
        for name, dims in (names or dict.fromkeys(_SCALARS, ()) | _OF_TARGETS).items()
    }


def assembled(totals: Mapping[str, Any], strips: Sequence[Item]) -> Folds:
    """From the arrays of the totals, and each block's item."""
    n_folds, n_targets = totals["t_mean"].shape
    stops = np.cumsum([strip.arrays["h_mean"].shape[1] for strip in strips]).tolist()
    if len(strips) == 1:  # no copy
        arrays = strips[0].read_all()
    else:
        shapes = {"h_mean": (), "noise": (), "ht": (n_targets,), "hh": (stops[-1],)}
        arrays = {name: np.empty((n_folds, stops[-1], *rest)) for name, rest in shapes.items()}

        def fill(index: int) -> None:
            strip, start, stop = strips[index].read_all(), [0, *stops][index], stops[index]
            for name in BY_NODE:
                arrays[name][:, start:stop] = strip[name]
            arrays["hh"][:, start:stop, :stop] = strip["hh"]
            arrays["hh"][:, :start, start:stop] = strip["hh"][..., :start].mT

        map_in_threads(fill, range(len(strips)))
    return tuple(Summary(**of_fold({**totals, **arrays}, fold)) for fold in range(n_folds))


def of_fold(arrays: Mapping[str, Any], fold: int) -> dict[str, Any]:
    return {name: v[fold].item() if name in _SCALARS else v[fold] for name, v in arrays.items()}


def _read(items: Mapping[str, Item], layer: Layer) -> Folds:
    return assembled(items[TOTALS].read_all(), [items[block.key] for block in layer.blocks])


def _strip(folds: Folds, nodes: slice) -> Arrays:
    arrays: Arrays = {
        name: (("fold", *dims), _stacked([getattr(fold, name)[nodes] for fold in folds]))
        for name, dims in _OF_NODES.items()
    }
    products = _stacked([fold.hh[nodes, : nodes.stop] for fold in folds])
    return arrays | {"hh": (("fold", "node", "other_node"), products)}


def _stacked(arrays: Sequence[Floats]) -> Floats:
    """A lone fold is not copied."""
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)
