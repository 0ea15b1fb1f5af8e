"""The regressors: handles joined to scikit-learn's protocols."""

from typing import Literal, overload

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from daskelm.estimators.docstrings import with_inherited_sections
from daskelm.handles.elm import ELM
from daskelm.handles.esn import ESN
from daskelm.handles.handle import Handle
from daskelm.handles.mlp import MLP
from daskelm.handles.types import Data, Result


class Regressor(Handle, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _classifies = False

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags


@with_inherited_sections
class ELMRegressor(ELM, Regressor):
    """An Extreme Learning Machine: a fixed hidden layer H = g(XW + b), and ridge regression on it.

    It minimises Σ w‖t - hβ - c‖² + alpha‖β‖², as scikit-learn's `Ridge` would on ``hidden(X)``.

    Examples
    --------
    >>> import numpy as np
    >>> from daskelm import ELMRegressor
    >>> X = np.random.default_rng(0).normal(size=(2000, 3))
    >>> y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    >>> model = ELMRegressor(n_hidden=64).fit(X[:1000], y[:1000], store="model.zarr")
    >>> model.add_nodes(64).score(X[1000:], y[1000:]) > 0.9
    True
    >>> model.partial_fit(X[1000:], y[1000:]).forget(X[:100], y[:100]).n_samples_seen_
    1900
    """

    _defers_solve = True

    @overload
    def predict(self, X: Data, return_std: Literal[False] = False) -> Result: ...

    @overload
    def predict(self, X: Data, return_std: Literal[True]) -> tuple[Result, Result]: ...

    def predict(self, X: Data, return_std: bool = False) -> Result | tuple[Result, Result]:
        """Predict each row's target.

        Parameters
        ----------
        X : array, table, xarray object, dict or Series
            Rows with the columns that the model was fitted on. A dict or Series is one row.
        return_std : bool
            Whether to give each prediction's spread too.

        Returns
        -------
        mean : array, Series, DataFrame or DataArray
            In the shape of y, with the labels of X, and lazy if X is. One row gives one value.
        std : the same, with `return_std`
            The standard deviation of a new observation: the noise, taken as equal on all rows,
            and the uncertainty of the output weights. That small part is estimated, which keeps
            the whole within 1%; it is exact under ``precision="float64"``.
        """
        if not return_std:
            return super().predict(X)
        results = self.predict_all(X, std=True)
        return results["prediction"], results["std"]


@with_inherited_sections
class ESNRegressor(ESN, Regressor):
    """An echo-state network: s ← (1 − a)·s + a·tanh(W·s + V·x + b), and ridge regression on s.

    Rows are the steps of one or more series, in the order of time. The readout is scikit-learn's
    `Ridge` on ``hidden(X)``, without the first `washout_` rows of each series.

    Examples
    --------
    >>> import numpy as np
    >>> from daskelm import ESNRegressor
    >>> wave = np.sin(np.arange(2010) / 5)
    >>> model = ESNRegressor(64).fit(wave[:1999, None], wave[1:2000])
    >>> np.allclose(model.generate(wave[:2000], steps=10), wave[2000:], atol=1e-3)
    True
    """

    _defers_solve = True


@with_inherited_sections
class MLPRegressor(MLP, Regressor):
    """A multilayer perceptron, trained by gradient descent with momentum in several Dask tasks.

    Each round, every task takes up to `local_steps` steps on rows of its own, and their weights
    are averaged. Inputs are scaled and encoded as for an ELM; a linear output's targets are
    standardised.

    Examples
    --------
    >>> import numpy as np
    >>> from daskelm import MLPRegressor
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> MLPRegressor((16,), tol=0.05).fit(X, abs(X[:, 0])).score(X, abs(X[:, 0])) > 0.9
    True
    """
