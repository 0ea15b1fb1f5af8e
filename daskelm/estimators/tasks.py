"""What makes an estimator a regressor or a classifier, whatever its network."""

from typing import Any

import numpy as np

from daskelm.estimators.fitted import Fitted
from daskelm.linalg.arrays import HostArray
from daskelm.model.evaluation import prediction


class Regression(Fitted[Any]):
    _labels = False

    def predict(self, X: Any) -> Any:
        """Predictions in the shape of y, lazy if X is."""
        return self._map(prediction.predictions(self._model), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the targets. The rows are streamed."""
        return self._tally(X, y, sample_weight).r2


class Classification(Fitted[Any]):
    _labels = True

    @property
    def classes_(self) -> HostArray:
        schema = self._model.schema
        return np.arange(schema.n_targets) if schema.classes is None else np.copy(schema.classes)

    def predict(self, X: Any) -> Any:
        """The most likely labels, lazy if X is."""
        return self._map(prediction.predictions(self._model), X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's probability. An ELM's are calibrated, and ranked as its scores are."""
        return self._map(prediction.probabilities(self._model, log=False), X)

    def predict_log_proba(self, X: Any) -> Any:
        return self._map(prediction.probabilities(self._model, log=True), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy; for multilabel targets, the share of rows with every label right. Streamed."""
        return 1 - self._tally(X, y, sample_weight).mean_loss
