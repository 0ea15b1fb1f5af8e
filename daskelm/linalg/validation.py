"""Folds as training and held-out summaries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from daskelm.linalg.summary import Folds, Summary, pooled
from daskelm.linalg.threads import map_solves

# Plain GCV picks far too small a ridge on some real tables; each degree of freedom counts more.
_FREEDOM_COST = 1.4
# A wild output costs a classifier one row at most, and it errs least with less shrinkage.
_FREEDOM_COST_FOR_CLASSES = 1.1


@dataclass(frozen=True)
class Evidence:
    """What generalised cross-validation weighs a model's freedom against."""

    n_independent: float  # rows, where copies count once
    of_classes: bool = False  # the targets are indicators

    @property
    def most_freedom(self) -> float:
        return self.n_independent / (
            _FREEDOM_COST_FOR_CLASSES if self.of_classes else _FREEDOM_COST
        )


@dataclass(frozen=True)
class Splits:
    """Each judging fold is held out from all the others."""

    folds: Folds
    judges: tuple[int, ...]
    evidence: Evidence

    @cached_property
    def total(self) -> Summary:
        return pooled(self.folds)

    @property
    def held_out(self) -> list[int]:
        """The folds that can validate. Without any, scores come from GCV."""
        return [i for i in self.judges if self.folds[i].count and self._n_training(i)]

    @property
    def held_out_weight(self) -> float:
        return sum(self.folds[index].weight for index in self.held_out)

    def map[R](self, function: Callable[[Summary, Summary], R]) -> dict[int, R]:
        """function(its training folds, the fold) for each held-out fold, by its index."""
        indices = self.held_out
        results = map_solves(
            lambda index: function(self._training(index), self.folds[index]),
            indices,
            self.total.n_nodes,
        )
        return dict(zip(indices, results, strict=True))

    def _n_training(self, index: int) -> int:
        return sum(fold.count for fold in self.folds) - self.folds[index].count

    def _training(self, index: int) -> Summary:
        folds = self.folds
        if len(folds) > 2 and folds[index].weight <= 0.9 * self.total.weight:
            return self.total.combine(folds[index], -1)
        return pooled(folds[:index] + folds[index + 1 :])  # subtraction would cancel, or not pay


@dataclass(frozen=True)
class ForwardSplits(Splits):
    """The folds are in the order of time, and each is judged from those before it."""

    def _n_training(self, index: int) -> int:
        return sum(fold.count for fold in self.folds[:index])

    def _training(self, index: int) -> Summary:
        return pooled(self.folds[:index])
