"""The steps that the user has taken since the last Apply."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from daskelm.data.source import AlignedData
from daskelm.errors import InputError
from daskelm.model.evaluation import held_out
from daskelm.model.selection import tuning
from daskelm.model.selection.growth import Addition
from daskelm.model.series.recurrence import MoreReservoirs
from daskelm.model.state import Model

# Takes the model that exploring began from and the one to replace it, and gives that as stored.
type Adopt = Callable[[Model, Model], Model]


@dataclass(frozen=True)
class Step:
    """A solved model, and where the sliders stand."""

    name: str
    base: Model
    size: int
    alpha: float

    @classmethod
    def to(cls, model: Model, name: str) -> Step:
        return cls(name, model, len(model.node_ids), model.solution.alpha)

    @cached_property
    def model(self) -> Model:
        """Just what the sliders show. An automatic ridge stays automatic unless it was moved."""
        model = self.base
        if self.alpha != model.solution.alpha:
            model = model.changed(settings=replace(model.settings, alpha=self.alpha))
        if self.size != len(model.node_ids):
            model = tuning.resized(model, self.size)
        return model if model is self.base else model.solve(alpha=self.alpha)


class Exploration:
    """Each action gives a sentence on what it did, or raises and changes nothing."""

    def __init__(self, model: Model, data: AlignedData | None, adopt: Adopt) -> None:
        model.require_summaries()
        self.data, self._adopt = data, adopt
        self._steps = [Step.to(model, "")]

    @property
    def step(self) -> Step:
        return self._steps[-1]

    @property
    def has_changes(self) -> bool:
        return len(self._steps) > 1

    @property
    def can_prune(self) -> bool:
        return self.step.size < len(self.step.base.usable)

    @property
    def additions(self) -> dict[str, Addition]:
        """By the kind of node that each adds."""
        if self.step.base.schema.series:
            return {"reservoir": MoreReservoirs()}
        return {init: Addition(init=init) for init in ("guided", "random")}

    def set_size(self, size: int) -> None:
        self._slide(replace(self.step, name="the change of size", size=size))

    def set_alpha(self, alpha: float) -> None:
        self._slide(replace(self.step, name="the change of alpha", alpha=alpha))

    def add(self, count: int, kind: str) -> str:
        if self.data is None and not self.step.base.has_rows:
            raise InputError(
                "New nodes need the training rows, and the model keeps none. Call dashboard(X, y)."
            )
        grown = self.additions[kind].apply(self.step.model, count, self.data)
        added = f"{len(grown.node_ids) - self.step.size:,} {kind} nodes"
        self._steps.append(Step.to(grown.solve().noting("add nodes"), f"the addition of {added}"))
        return f"Added {added}."

    def prune(self) -> str:
        """The reserve competes too, since the slider reaches into it."""
        size, n_usable = self.step.size, len(self.step.base.usable)
        pruned = tuning.prune(replace(self.step, size=n_usable).model, size)
        self._steps.append(
            Step.to(pruned.solve().noting("prune"), f"the pruning to {size:,} nodes")
        )
        return f"Kept the {size:,} most useful of {n_usable:,} nodes."

    def undo(self) -> str:
        if not self.has_changes:
            raise InputError("There is nothing to undo.")
        return f"Undid {self._steps.pop().name}."

    def apply(self) -> None:
        model = self.step.model
        rmse = held_out.validation_rmse(model)
        solution = replace(model.solution, validation=rmse and rmse**2)
        shown = replace(model, solved=solution).noting("dashboard")
        self._steps = [Step.to(self._adopt(self._steps[0].base, shown), "")]

    def _slide(self, step: Step) -> None:
        """A run of moves of one slider is one step, or none if it ends where it began."""
        if self.step.name == step.name:
            self._steps.pop()
        if (step.size, step.alpha) != (self.step.size, self.step.alpha):
            self._steps.append(step)
