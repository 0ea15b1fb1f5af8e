"""The classifiers: handles joined to scikit-learn's protocols."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from daskelm.estimators.docstrings import with_inherited_sections
from daskelm.handles.elm import ELM, Batch
from daskelm.handles.handle import Handle
from daskelm.handles.mlp import MLP
from daskelm.handles.types import Data, Result
from daskelm.linalg.arrays import HostArray
from daskelm.model.evaluation import prediction
from daskelm.model.rows.learning import Repeats


class Classifier(Handle, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What only classifiers have.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of `predict_proba`.
    """

    _classifies = True

    @property
    def classes_(self) -> HostArray:
        """The labels, ascending. Multilabel targets are numbered."""
        schema = self.schema_
        return np.arange(schema.n_targets) if schema.classes is None else np.copy(schema.classes)

    def predict_proba(self, X: Data) -> Result:
        """Predict each class's probability. An ELM's are calibrated, and ranked as its scores are.

        Parameters
        ----------
        X : array, table or xarray object
            As in `predict`.

        Returns
        -------
        array, Dask DataFrame or DataArray
            (row, class), and lazy if X is.
        """
        return self._map(prediction.probabilities(self._model, log=False), X)

    def predict_log_proba(self, X: Data) -> Result:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : array, table or xarray object
            As in `predict`.

        Returns
        -------
        array, Dask DataFrame or DataArray
            (row, class), and lazy if X is.
        """
        return self._map(prediction.probabilities(self._model, log=True), X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label = True
        return tags


@with_inherited_sections
@dataclass(eq=False, repr=False, kw_only=True)
class ELMClassifier(ELM, Classifier):
    """An Extreme Learning Machine fitted to each class's indicator, as `RidgeClassifier` is.

    y holds labels of any one type or, for multilabel targets, a column of 0 and 1 for each label.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        A weight for each label. The first fit fixes them, and a later class has weight 1.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from daskelm import ELMClassifier
    >>> X = pd.DataFrame({"size": np.arange(200.0), "town": ["Ely", "Rye"] * 100})
    >>> model = ELMClassifier(n_hidden=32).fit(X, np.where(X["size"] > 100, "large", "small"))
    >>> model.predict(X.iloc[[0, -1]]).tolist()
    ['small', 'large']
    """

    class_weight: str | Mapping[Any, float] | None = None

    _defers_solve = True

    def partial_fit(  # type: ignore[override]
        self,
        X: Data,
        y: Data,
        classes: ArrayLike | None = None,
        sample_weight: Data | None = None,
        folds: Data | None = None,
        *,
        batch: Batch = None,
        replace: bool = False,
        again: bool = True,
    ) -> Self:
        """Learn more rows, or the first ones. The solve waits until something needs it.

        Parameters
        ----------
        X, y, sample_weight, folds
            As in `fit`.
        classes : array, optional
            Labels to know even if no row has them yet. New classes are added, listed or not.
        batch, replace, again
            As in `ELMRegressor.partial_fit`.

        Returns
        -------
        self
        """
        repeats = Repeats(replace=replace, skip_unnamed=not again)
        return self._partial_fit(
            X, y, sample_weight, folds, batch=batch, repeats=repeats, classes=classes
        )

    def decision_function(self, X: Data) -> Result:
        """Score each class: near 1 for the row's own, and near -1 for the others.

        Parameters
        ----------
        X : array, table or xarray object
            As in `predict`.

        Returns
        -------
        array, Dask DataFrame or DataArray
            (row, class), or with two classes (row,), for the second.
        """
        return self._map(prediction.decisions(self._model), X)


@with_inherited_sections
class MLPClassifier(MLP, Classifier):
    """A multilayer perceptron with an output for each class, trained as `MLPRegressor` is.

    Examples
    --------
    >>> import numpy as np
    >>> from daskelm import MLPClassifier
    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> MLPClassifier((16,), tol=0.05).fit(X, X[:, 0] > 0).predict([[2, 0], [-2, 0]]).tolist()
    [True, False]
    """

    def partial_fit(  # type: ignore[override]
        self, X: Data, y: Data, classes: ArrayLike | None = None, sample_weight: Data | None = None
    ) -> Self:
        """Train for one epoch on these rows.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.
        classes : array, optional
            All the labels. The first call must see or name every class.

        Returns
        -------
        self
        """
        return self._one_epoch(X, y, sample_weight, classes)
