"""Open a store as the estimator that wrote it."""

from typing import Any

from daskelm.estimators.classifier import ELMClassifier
from daskelm.estimators.fitted import PathLike
from daskelm.estimators.mlp import MLPClassifier, MLPRegressor
from daskelm.estimators.regressor import ELMRegressor
from daskelm.model import persistence
from daskelm.model.settings import checked_choice
from daskelm.numerics.devices import backend_for
from daskelm.store.folders import folder_at

_CLASSES = {
    kind.__name__: kind for kind in (ELMClassifier, ELMRegressor, MLPClassifier, MLPRegressor)
}


def load(path: PathLike, mode: str = "r", *, device: Any = "cpu") -> Any:
    """Open a model. Nothing is unpickled and no stored code is run.

    With mode "r" the store is never written, and updates stay in memory. With "r+" each update
    is committed to it.
    """
    writes = checked_choice(mode, "mode", ["r", "r+"]) == "r+"
    stored = persistence.open_latest(folder_at(path), backend_for(device))
    parameters = {name: _restored(name, v) for name, v in stored.estimator["parameters"].items()}
    estimator = _CLASSES[stored.estimator["class"]](**parameters)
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
