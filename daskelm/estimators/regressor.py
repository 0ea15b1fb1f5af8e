"""Regression."""

from typing import Any

from daskelm.estimators.elm import ELM
from daskelm.estimators.tasks import Regression
from daskelm.linalg.arrays import Floats
from daskelm.model.evaluation import prediction


class PlainELMRegressor(Regression, ELM):
    _kind = "ELMRegressor"

    @property
    def coef_(self) -> Floats:
        """The output weights: (node,), or (target, node) for several targets."""
        return self._per_target(self._model.solution.coef.T)

    @property
    def intercept_(self) -> Floats:
        intercept = self._model.solution.intercept
        return intercept.copy() if self._model.schema.y_shape else self._per_target(intercept)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predictions in the shape of y, lazy if X is.

        With `return_std`, also the standard deviation of a new observation about each: the
        noise, taken as equal on all rows, and the uncertainty of the output weights.
        """
        mean = super().predict(X)
        return (mean, self._map(prediction.deviations(self._model), X)) if return_std else mean
