"""Open a store as the estimator that wrote it."""

from collections.abc import Iterable
from typing import Any

from daskelm.estimators.classifier import PlainELMClassifier
from daskelm.estimators.fitted import Fitted, PathLike
from daskelm.estimators.mlp import PlainMLPClassifier, PlainMLPRegressor
from daskelm.estimators.regressor import PlainELMRegressor
from daskelm.linalg.backends.devices import backend_for
from daskelm.model.settings import checked_choice
from daskelm.persistence import saving
from daskelm.store.folders import folder_at

_PLAIN = PlainELMRegressor, PlainELMClassifier, PlainMLPRegressor, PlainMLPClassifier


def class_named(kind: str, classes: Iterable[type[Fitted[Any]]] = _PLAIN) -> Any:
    return {each._kind: each for each in classes}[kind]


def load_plain(path: PathLike, mode: str = "r", device: Any = "cpu") -> Any:
    return load_as(_PLAIN, path, mode, device)


def load_as(classes: Iterable[type[Fitted[Any]]], path: PathLike, mode: str, device: Any) -> Any:
    writes = checked_choice(mode, "mode", ["r", "r+"]) == "r+"
    stored = saving.open_latest(folder_at(path), backend_for(device))
    parameters = {name: _restored(name, v) for name, v in stored.estimator["parameters"].items()}
    estimator = class_named(stored.estimator["class"], classes)(**parameters)
    if hasattr(estimator, "device"):
        estimator.device = device
    estimator._fitted, estimator._commit, estimator._writes = stored.model, stored.commit, writes
    estimator._reading = stored.estimator["reading"]
    return estimator


def _restored(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value["pairs"])
    return (
        tuple(value)
        if name in ("scaling", "init", "hidden_layer_sizes") and isinstance(value, list)
        else value
    )
