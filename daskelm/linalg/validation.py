"""Folds as training and held-out summaries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from daskelm.linalg.summary import Folds, Summary, pooled
from daskelm.linalg.threads import map_solves

R = TypeVar("R")


@dataclass(frozen=True)
class Splits:
    folds: Folds
    spent: tuple[int, ...] = ()  # nodes were chosen on these folds, so they would flatter a score
    of_classes: bool = False  # the targets are indicators

    @cached_property
    def total(self) -> Summary:
        return pooled(self.folds)

    @property
    def held_out(self) -> list[int]:
        """The folds that can validate. Without any, scores come from GCV."""
        counts = [fold.count for fold in self.folds]
        return [i for i, n in enumerate(counts) if 0 < n < sum(counts) and i not in self.spent]

    @property
    def held_out_weight(self) -> float:
        return sum(self.folds[index].weight for index in self.held_out)

    def map(self, function: Callable[[Summary, Summary], R]) -> dict[int, R]:
        """function(the other folds, the fold) for each held-out fold, by its index."""
        folds, total = self.folds, self.total

        def apply(index: int) -> R:
            if len(folds) > 2 and folds[index].weight <= 0.9 * total.weight:
                training = total.combine(folds[index], -1)
            else:  # subtraction would cancel, or save nothing
                training = pooled(folds[:index] + folds[index + 1 :])
            return function(training, folds[index])

        indices = self.held_out
        return dict(zip(indices, map_solves(apply, indices, total.n_nodes), strict=True))
