"""Regression."""

from typing import Any

from daskelm.estimators.elm import ELM
from daskelm.estimators.tasks import Regression
from daskelm.model import prediction
from daskelm.numerics.arrays import Floats


class ELMRegressor(Regression, ELM):
    """An Extreme Learning Machine: a fixed hidden layer H = g(XW + b), and ridge regression on it.

    Minimises Σ w‖t - hβ - c‖² + alpha‖β‖², as scikit-learn's `Ridge` would on `hidden(X)`.

    Parameters
    ----------
    n_hidden : the number of hidden nodes.
    activation : "tanh", "sigmoid", "relu", "fourier", "rbf" or "identity".
    init : how the nodes are drawn: "random", "normal", "sobol", "ltdahp", or your own
        (weights, biases), of shapes (feature, node) and (node,), which also set the number.
    weight_scale : multiplies the hidden weights; larger values give steeper or narrower nodes.
    direct_links : whether the scaled inputs are nodes too (RVFL).
    n_thresholds : the nodes along each direction, for init="ltdahp".
    alpha : the ridge, or "auto" to choose it from the statistics, again after each update.
    reserve : spare nodes to summarise now, so that adding them later reads no rows.
    cv : None, a number of folds, a splitter, or splits whose test sets partition the rows.
    scaling : "standard", None or (mean, scale).
    precision : "auto" (the fastest that costs no accuracy), "int8", "float32" or "float64".
    solver : "cholesky", "cg", "admm", or "blocked" for a matrix too large for memory.
    solver_options : for "cg", tol and max_iter; for "admm", also n_partitions, rho, relaxation
        and restart.
    device : "cpu" or "cuda".
    random_state : the seed of the nodes.
    """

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
