"""The estimators that users import: the plain ones, joined to scikit-learn's protocols.

The commands use the plain ones, since importing scikit-learn takes longer than most of them do.
"""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import estimator_html_repr

from daskelm.estimators.classifier import PlainELMClassifier
from daskelm.estimators.fitted import Fitted, PathLike
from daskelm.estimators.loading import load_as
from daskelm.estimators.mlp import PlainMLPClassifier, PlainMLPRegressor
from daskelm.estimators.regressor import PlainELMRegressor


class _Estimator(Fitted[Any], BaseEstimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Pickles and copies are whole models that know of no store."""
        state = dict(super().__getstate__())
        if self.__sklearn_is_fitted__():
            detached = self._fitted.detached(keep_buffer=True)
            state |= {"_fitted": detached, "_commit": None, "_writes": False}
        return state

    def _repr_html_(self) -> str:
        return self._as_html() if self.__sklearn_is_fitted__() else str(estimator_html_repr(self))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}


class _Regressor(MultiOutputMixin, RegressorMixin, _Estimator):  # type: ignore[misc]
    pass


class _Classifier(MultiOutputMixin, ClassifierMixin, _Estimator):  # type: ignore[misc]
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class ELMRegressor(PlainELMRegressor, _Regressor):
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


class ELMClassifier(PlainELMClassifier, _Classifier):
    """An Extreme Learning Machine fitted to each class's indicator, as `RidgeClassifier` is.

    y holds labels of any one type or, for multilabel targets, a column of 0 and 1 for each label.
    The parameters are those of `ELMRegressor`, and

    class_weight : None, "balanced" or a dict from label to weight. The first fit fixes the
        weights, and a class that appears later has weight 1.
    """


class MLPRegressor(PlainMLPRegressor, _Regressor):
    """A multilayer perceptron, trained by gradient descent with momentum in several Dask tasks.

    Each round, every task takes up to `local_steps` steps on rows of its own, and their weights
    are averaged. Inputs are scaled and encoded as for an ELM; a linear output's targets are
    standardised.

    Parameters
    ----------
    hidden_layer_sizes : the units in each hidden layer.
    activation : "sigmoid", "tanh", "relu" or "identity", or a list with one for each layer.
    output_activation : one of those; by default, what suits the task and the loss.
    loss : "squared_error" or "cross_entropy"; by default, what suits the task.
    learning_rate : the step on the mean gradient. It is halved if an epoch blows up.
    momentum : the share of the last step that is added to the next.
    alpha : the L2 penalty: alpha · W is added to the mean gradient.
    batch_size : the most rows in one task's step.
    n_tasks : by default, as many as the cores and the rows repay, up to 8.
    local_steps : the most steps between two merges.
    max_iter : the most epochs.
    tol, n_iter_no_change : stop after that many epochs that lower the loss by less than that share.
    scaling : "standard", None or (mean, scale).
    warm_start : whether `fit` goes on from the present weights.
    random_state : the seed of the first weights and of the shuffling.
    """


class MLPClassifier(PlainMLPClassifier, _Classifier):
    """A multilayer perceptron with an output for each class, and `MLPRegressor`'s parameters."""


def load(path: PathLike, mode: str = "r", *, device: Any = "cpu") -> Any:
    """Open a model. Nothing is unpickled and no stored code is run.

    With mode "r" the store is never written, and updates stay in memory. With "r+" each update
    is committed to it.
    """
    return load_as((ELMRegressor, ELMClassifier, MLPRegressor, MLPClassifier), path, mode, device)
