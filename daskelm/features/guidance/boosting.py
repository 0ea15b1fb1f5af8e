"""Grow boosted trees on the sample, and keep their splits as rule nodes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from daskelm.features.guidance.inputs import GuideInputs, correlations
from daskelm.features.guidance.sample import GuideRows
from daskelm.features.nodes.rules import ROOT, RuleNodes
from daskelm.linalg.arrays import HostArray, Integers

_LEAVES = 32
_RATE = 0.25
_LEAF_ROWS = 5  # at least, so that no node stands for one row's target
_SHRINKAGE = 15.0  # rows
_SPLIT_SHARE = 0.5  # of a tree's variables are tried at each split
_TREE_ROWS = 30_000
_TREE_VARIABLES = 40
_MOST_VARIABLES = 192
_BINS = 255
_LAST_SHARE = 0.15
_QUANTILE_ROWS = 32_768


@dataclass(frozen=True)
class _Split:
    variable: int
    bin: int
    parent: int
    on_right: bool


def grow_rules(
    rows: GuideRows, inputs: GuideInputs, count: int, random: np.random.Generator
) -> RuleNodes:
    """`count` nodes in the order of their growth, or fewer if no more splits help."""
    booster = _Booster(rows, inputs, random)
    n_barren = 0
    while len(booster.splits) < count and n_barren < 8 and len(booster.sources):
        before = len(booster.splits)
        booster.grow(min(_LEAVES, count - before + 1))
        n_barren += len(booster.splits) == before
    splits = booster.splits
    return RuleNodes(
        variables=inputs.variables,
        tested=booster.sources[[split.variable for split in splits]],
        thresholds=np.array([booster.edges[s.variable][s.bin] for s in splits], np.float32),
        parents=np.array([split.parent for split in splits], np.int64),
        on_right=np.array([split.on_right for split in splits], np.bool_),
        splits=np.arange(len(splits)),
    )


class _Booster:
    """Least-squares boosting. A tree is grown for one target, and its leaves serve them all."""

    def __init__(self, rows: GuideRows, inputs: GuideInputs, random: np.random.Generator) -> None:
        self._random, self._weight = random, rows.tempered_weight
        self._residuals = rows.centred_targets.copy()
        head = slice(_QUANTILE_ROWS // 4)
        scores = correlations(inputs.values[:, head].T, self._residuals[:, head])
        order = np.argsort(-scores, kind="stable")
        self.sources: Integers = np.sort(order[inputs.varies[order]][:_MOST_VARIABLES])
        self.edges = [
            _edges(inputs.values[source], is_time=inputs.is_time[source]) for source in self.sources
        ]
        self.splits: list[_Split] = []
        self._bins = np.empty((len(self.sources), len(rows)), np.uint8)
        for bins, source, edges in zip(self._bins, self.sources, self.edges, strict=True):
            bins[:] = _binned(inputs.values[source], edges)
        self._merits = np.sqrt(scores[self.sources] / (scores.max(initial=0) or 1)) + 0.05
        self._last_gains = np.full(len(self._residuals), np.inf)

    def grow(self, n_leaves: int) -> None:
        promise = np.minimum(self._last_gains, _RATE * (self._residuals**2 @ self._weight))
        target = int(promise.argmax())
        # Many variables take turns, and those that have been split on come up more often.
        keys = self._random.exponential(size=len(self._merits)) / self._merits
        variables = np.sort(np.argsort(keys)[:_TREE_VARIABLES])
        leaves = self._record(self._fit_tree(target, variables, n_leaves), variables)
        sums = np.array([np.bincount(leaves, each * self._weight) for each in self._residuals])
        means = sums / (np.bincount(leaves, self._weight) + _SHRINKAGE)
        self._last_gains[target] = sums[target] @ means[target]
        self._residuals -= (_RATE * means).astype(np.float32).take(leaves, axis=1)

    def _fit_tree(self, target: int, variables: Integers, n_leaves: int) -> Any:
        # The estimator around this class would bin the rows again for every tree.
        from sklearn.ensemble._hist_gradient_boosting.grower import TreeGrower

        gradients, hessians = self._residuals[target] * self._weight, self._weight
        if len(hessians) > _TREE_ROWS:  # minimal-variance sampling (Ibragimov and Gusev, 2019)
            balance = 0.3 * float(gradients @ gradients / (hessians @ hessians)) + 1e-20
            sizes = np.sqrt(gradients**2 + balance * hessians**2)
            chances = np.minimum(sizes * (_TREE_ROWS / sizes.sum()), 1)
            drawn = np.flatnonzero(self._random.random(len(sizes), np.float32) < chances)
            gradients, hessians = (
                gradients[drawn] / chances[drawn],
                hessians[drawn] / chances[drawn],
            )
            bins = np.array([self._bins[variable].take(drawn) for variable in variables])
        else:
            bins = self._bins[variables]
        n_bins = np.array([len(self.edges[variable]) + 1 for variable in variables], np.uint32)
        grower = TreeGrower(
            bins.T,
            gradients,
            hessians,
            max_leaf_nodes=n_leaves,
            min_samples_leaf=_LEAF_ROWS,
            min_gain_to_split=1e-7,
            n_bins=int(n_bins.max()) + 1,  # the last is for missing values
            n_bins_non_missing=n_bins,
            l2_regularization=_SHRINKAGE,
            feature_fraction_per_split=_SPLIT_SHARE if len(variables) > 2 else 1.0,
            rng=self._random,
            n_threads=1,
        )
        grower.grow()
        return grower.root

    def _record(self, root: Any, variables: Integers) -> Integers:
        """Note a tree's splits from the top down, and give the leaf of every row."""
        leaves, n_leaves = np.zeros(len(self._weight), np.uint8), 0
        pending = [(root, np.ones(len(leaves), np.bool_), ROOT, False)]
        for node, inside, parent, on_right in pending:
            if node.is_leaf:
                leaves += inside.view(np.uint8) * np.uint8(n_leaves)
                n_leaves += 1
                continue
            variable, last_bin = variables[node.split_info.feature_idx], node.split_info.bin_idx
            left, place = inside & (self._bins[variable] <= last_bin), len(self.splits)
            pending += (
                (node.left_child, left, place, False),
                (node.right_child, inside ^ left, place, True),
            )
            self.splits.append(_Split(variable, last_bin, parent, on_right))
            self._merits[variable] += 0.1
        return leaves.astype(np.int64)


def _edges(values: HostArray, *, is_time: bool) -> HostArray:
    """Thresholds between the values, or between their quantiles if they are many."""
    ordered = np.sort(np.append(values[:_QUANTILE_ROWS], [values.min(), values.max()]))
    if is_time:  # all later rows will share the last bin, so it must be more than one episode
        start = np.searchsorted(ordered, ordered[int(len(ordered) * (1 - _LAST_SHARE))], "right")
        ordered = ordered[: start + 1]
    distinct = np.unique(ordered)
    places = np.arange(len(distinct) - 1)
    if len(distinct) > _BINS:
        # Some edges go by rank among the distinct values, so that rare extremes get bins too.
        quantiles = ordered[np.linspace(0, len(ordered) - 1, _BINS - 62).astype(int)[1:-1]]
        spread = np.linspace(0, len(places) - 1, 63).astype(int)
        places = np.union1d(np.searchsorted(distinct[:-2], quantiles), spread)
    below, above = distinct[places], distinct[places + 1]
    edges: HostArray = np.minimum(below / 2 + above / 2, np.nextafter(above, below))
    return edges


def _binned(values: HostArray, edges: HostArray) -> HostArray:
    """How many edges lie below each value. Comparing with all of them beats a binary search."""
    bins, beyond = np.zeros(len(values), np.uint8), np.empty(len(values), np.bool_)
    for edge in edges:
        bins += np.greater(values, edge, out=beyond).view(np.uint8)
    return bins
