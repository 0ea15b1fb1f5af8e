"""The rows on which guided nodes are chosen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from daskelm.features.encoders.encoder import Kinds
from daskelm.linalg.arrays import Floats, HostArray, Integers

_MOST_DIRECTIONS = 12
_SURVEY_ROWS = 16_384
_FENCE = 10  # times the range of nearly all the values
MOST_TARGETS = 64


def sketched(targets: HostArray) -> HostArray:
    """Many (row, target) columns as a few random mixtures, which keep the rows' distances."""
    if targets.shape[1] <= MOST_TARGETS:
        return targets
    signs = np.random.default_rng(0).choice([-1, 1], (targets.shape[1], MOST_TARGETS // 2))
    mixtures: HostArray = targets @ (signs / np.sqrt(signs.shape[1]))
    return mixtures


@dataclass(frozen=True)
class GuideRows:
    """Distinct rows in a random order, so that any leading part is a sample too."""

    x: HostArray
    kinds: Kinds
    targets: Floats  # (row, target)
    link: str  # "softmax" for classes, "sigmoid" for labels, and "identity" for numbers
    weight: Floats  # of each row's copies together
    copies: Integers

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def tempered_weight(self) -> HostArray:
        """With a mean of 1. The root keeps a few heavy rows from choosing all the nodes."""
        roots = np.sqrt(self.weight)
        tempered: HostArray = (roots / roots.mean()).astype(np.float32)
        return tempered

    @cached_property
    def scaled_targets(self) -> HostArray:
        """(target, row), in float32. Numbers are standardised, so that each target counts."""
        targets = self.targets.T
        if self.link == "identity":
            targets = _within_fences(targets)
            targets -= targets[:, :1].copy()
            targets = targets / np.maximum(np.abs(targets).max(axis=1, keepdims=True), 1e-300)
            targets -= targets.mean(axis=1, keepdims=True)
            targets /= np.maximum(targets.std(axis=1, keepdims=True), 1e-30)
        return targets.astype(np.float32, order="C")

    @cached_property
    def centred_targets(self) -> HostArray:
        """(target, row). Many targets are reduced to their main directions."""
        if len(self.scaled_targets) > _MOST_DIRECTIONS:
            return self.main_directions(_MOST_DIRECTIONS)
        return self._centred()

    def main_directions(self, count: int) -> HostArray:
        """(direction, row): the targets' leading principal components."""
        centred = sketched(self._centred().T).T.astype(np.float32, copy=False)
        if len(centred) == 1:
            return centred
        head = centred[:, :_SURVEY_ROWS].astype(np.float64)
        variances, axes = np.linalg.eigh(head @ head.T)
        axes = axes[:, variances >= 1e-6 * variances[-1]][:, ::-1][:, :count]
        directions: HostArray = axes.T.astype(np.float32) @ centred
        return directions

    def _centred(self) -> HostArray:
        means = self.scaled_targets @ self.tempered_weight / len(self)
        centred: HostArray = self.scaled_targets - means[:, None]
        return centred


def _within_fences(targets: Floats) -> Floats:
    """A typing error in one (target, row) cell must not take all the nodes' attention."""
    low, high = np.quantile(targets[:, :_SURVEY_ROWS], [0.002, 0.998], axis=1, keepdims=True)
    reach = np.where(high > low, _FENCE * (high - low), np.inf)
    return targets.clip(low - reach, high + reach)
