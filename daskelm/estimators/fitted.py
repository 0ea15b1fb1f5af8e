"""What every fitted estimator does: hold a model, commit its updates, and apply it to rows."""

import os
from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from numbers import Real
from typing import Any, Generic, Self, TypeAlias, TypeVar

import numpy as np

from daskelm.data.containers.dispatch import as_features
from daskelm.data.containers.matrix import Features
from daskelm.data.containers.targets import as_targets, target_columns, target_name
from daskelm.data.intake import Share
from daskelm.data.readers.request import Options
from daskelm.data.schema import Schema, Task
from daskelm.data.source import AlignedData
from daskelm.engine.jobs.scoring import Tally
from daskelm.engine.mapping import RowFunction, map_rows
from daskelm.errors import StoreExistsError
from daskelm.export import onnx_model
from daskelm.linalg.arrays import HostArray
from daskelm.mlp.training import MlpModel
from daskelm.model.evaluation import prediction
from daskelm.model.settings import checked_choice
from daskelm.model.state import Model
from daskelm.persistence import saving
from daskelm.store.commits import Commit
from daskelm.store.folders import folder_at
from daskelm.store.items import Writer
from daskelm.views.display import model_html
from daskelm.views.plots import Plots

PathLike: TypeAlias = str | os.PathLike[str]
M = TypeVar("M", Model, MlpModel)


class Fitted(Generic[M]):
    _kind: str  # the public class's name, which stores record
    _labels: bool  # whether y holds classes
    _fitted: Any
    _commit: Commit | None = None  # the store's state that the model was read from or wrote
    _writes = False
    _share: Share | None = None  # the commands hold out rows by using only some
    _reading: dict[str, Any] | None = None  # how the commands read the training files

    @property
    def _model(self) -> M:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {self._kind} is not fitted yet. Call fit first.")
        model: M = self._fitted
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    @property
    def n_features_in_(self) -> int:
        return self._model.schema.columns.count

    @property
    def feature_names_in_(self) -> HostArray:
        if (names := self._model.schema.columns.names) is None:
            raise AttributeError("X had no feature names.")
        return np.array(names, object)

    @property
    def n_samples_seen_(self) -> int:
        """The rows of positive weight that the model now rests on."""
        return self._model.n_rows

    @property
    def n_samples_skipped_(self) -> int:
        """The rows that the first fit left out, for having no target or being masked."""
        return self._model.schema.n_skipped

    @property
    def n_missing_(self) -> dict[str, int]:
        """The cells that the first fit filled in, for each column that had any."""
        return dict(self._model.schema.n_missing)

    @property
    def plot(self) -> Plots:
        """error, usefulness, spectrum, growth, convergence, predictions, confusion, calibration."""
        return Plots(self._model, self._aligned)

    def to_onnx(self, dtype: str = "float64") -> Any:
        """An `onnx.ModelProto` from "X" to "prediction" and, for classes, "probability"."""
        checked_choice(dtype, "dtype", ["float32", "float64"])
        marks = Options(missing=(self._reading or {}).get("missing") or ()).missing_numbers
        return onnx_model.to_onnx(self._model, dtype, marks)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model, without any training rows, to a new store."""
        root, model = folder_at(path), self._model
        if self._commit and root == self._commit.root:
            raise StoreExistsError(
                f"{root} is this model's own store, and saving over it would drop its kept rows. "
                'Save to another path; after load(mode="r+"), updates are saved as they happen.'
            )
        light = model.detached(keep_buffer=False)
        saving.create(root, lambda _: light, self._description(), overwrite=overwrite)

    def _as_html(self) -> str:
        return model_html(self._kind, self._model, self._commit)

    def _start(
        self, make: Callable[[Writer | None], M], store: PathLike | None, overwrite: bool
    ) -> Self:
        """Take a new model. Whatever fails, the estimator and the store stay as they were."""
        if store is None:
            self._fitted, self._commit, self._writes = make(None), None, False
        else:
            stored = saving.create(folder_at(store), make, self._description(), overwrite=overwrite)
            self._fitted, self._commit, self._writes = stored.model, stored.commit, True
        return self

    def _update(self, operation: Callable[[M, Writer | None], M]) -> Self:
        if self._commit and self._writes:
            stored = saving.Stored(self._model, self._commit).update(operation)
            self._fitted, self._commit = stored.model, stored.commit
        else:
            self._fitted = operation(self._model, None)
        return self

    def _first_data(
        self, X: Any, y: Any, sample_weight: Any, folds: Any
    ) -> tuple[Schema, AlignedData]:
        features = as_features(X, y := as_targets(y))
        data = AlignedData.of(features, y, sample_weight, folds, self._labels, self._share)
        task: Task = "regression"
        if self._labels:
            task = "multilabel" if data.y_shape not in ((), (1,)) else "classification"
        names = target_name(y), target_columns(y, features.columns.sample_dims)
        return Schema(task, data.y_shape, features.columns, *names), data

    def _features(self, X: Any) -> Features:
        return as_features(X, None, self._model.schema.columns, self._kind)

    def _aligned(self, X: Any, y: Any, sample_weight: Any = None, folds: Any = None) -> AlignedData:
        schema = self._model.schema
        labels, features = schema.task != "regression", self._features(X)
        y = as_targets(y, features.columns.sample_dims, schema.target_columns)
        data = AlignedData.of(features, y, sample_weight, folds, labels, self._share)
        schema.require_y_shape(data.y_shape)
        return data

    def _map(self, function: RowFunction, X: Any) -> Any:
        return map_rows(function, self._features(X))

    def _tally(self, X: Any, y: Any, sample_weight: Any) -> Tally:
        return prediction.score(self._model, self._aligned(X, y, sample_weight))

    def _description(self) -> dict[str, Any]:
        """The class and its parameters as JSON. One with no such form goes back to its default."""
        parameters = {}
        for name in self._parameter_names():
            with suppress(TypeError):
                parameters[name] = _plain(getattr(self, name))
        return {"class": self._kind, "parameters": parameters, "reading": self._reading}

    @classmethod
    def _parameter_names(cls) -> list[str]:
        """Without those of a user's subclass, which `load` could not give to ours."""
        return sorted(signature(next(c for c in cls.__mro__ if "_kind" in vars(c))).parameters)


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, np.generic | np.ndarray) and np.size(value) <= 100_000:
        return _plain(value.tolist())
    if isinstance(value, Real):
        return value
    if isinstance(value, dict):
        return {"pairs": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    raise TypeError
