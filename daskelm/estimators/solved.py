"""What a fitted Extreme Learning Machine tells about itself."""

from typing import TYPE_CHECKING, Any

from daskelm.estimators.fitted import Fitted
from daskelm.linalg.arrays import Floats, Integers
from daskelm.linalg.solvers.iterative import Convergence
from daskelm.model.evaluation import prediction
from daskelm.model.state import Model

if TYPE_CHECKING:
    import xarray as xr


class Solved(Fitted[Model]):
    @property
    def node_ids_(self) -> Integers:
        """The active nodes, in the order of the columns of `hidden` and `coef_`."""
        return self._model.node_ids.copy()

    @property
    def alpha_(self) -> float:
        return self._model.solution.alpha

    @property
    def solver_(self) -> str:
        """The method used: the one asked for, or "eigh" where the system was singular."""
        return self._model.solution.solver

    @property
    def convergence_(self) -> Convergence | None:
        """How the last solve by "admm" or "cg" went."""
        return self._model.convergence

    @property
    def precision_(self) -> str:
        """The lowest arithmetic that went into the statistics."""
        return self._model.ledger.precision

    @property
    def history_(self) -> list[dict[str, Any]]:
        """The latest operations, and any extra pass that the precision guard asked for."""
        return [dict(entry) for entry in self._model.history]

    @property
    def statistics_(self) -> "xr.Dataset":
        """The summary of each fold, labelled by node id and target."""
        from daskelm.model.evaluation.labelled import statistics

        return statistics(self._model)

    def hidden(self, X: Any = None) -> Any:
        """H of the active nodes in float64, lazy if X is. Without X, that of the kept rows."""
        if X is None:
            return prediction.kept_hidden(self._model)
        return self._map(prediction.hidden(self._model), X)

    def _per_target(self, values: Floats) -> Floats:
        """A copy of (target, ...) values, without that axis for a single target, as in Ridge."""
        return values[0].copy() if len(values) == 1 else values.copy()
