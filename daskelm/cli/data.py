"""From a command's DATA and names to an estimator's arguments."""

from typing import Any

import numpy as np

from daskelm.errors import InputError
from daskelm.inputs.zarr_data import ZarrData

_PEEK_ROWS = 100_000
_MOST_CODES = 100


def open_for_fit(
    path: str, target: str, features: str | None, weight: str | None, folds: str | None
) -> dict[str, Any]:
    data = ZarrData(path)
    rows = _beside_features(data, target, weight, folds)
    names = features.split(",") if features else None
    return rows | {"X": data.features(names, target, [n for n in (weight, folds) if n])}


def open_for_model(
    estimator: Any, path: str, target: str | None, weight: str | None, folds: str | None
) -> dict[str, Any]:
    data, name = ZarrData(path), target or estimator._model.schema.target_name
    if name is None:
        raise InputError("The model does not know its target's name. Pass --target.")
    rows = _beside_features(data, name, weight, folds)
    return rows | {"X": features_for(estimator, data, name, [n for n in (weight, folds) if n])}


def features_for(estimator: Any, data: ZarrData, target: str | None, others: list[str]) -> Any:
    names = estimator._model.schema.feature_names
    return data.features(names and data.arrays_behind(names), target, others)


def infer_task(y: Any) -> str:
    """Classification for text, for two whole values, and for well-filled codes from 0 or 1."""
    head = np.asarray(y[:_PEEK_ROWS])
    if head.dtype.kind not in "iuf":
        return "classification"
    values, counts = np.unique(head[np.isfinite(head)], return_counts=True)
    if not len(values) or (values != np.round(values)).any():
        return "regression"
    if head.size > len(head):
        return "classification" if set(values) <= {0, 1} else "regression"
    are_codes = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1 < _MOST_CODES
    well_filled = counts.min() >= max(2, np.median(counts) / 10)
    return "classification" if len(values) == 2 or (are_codes and well_filled) else "regression"


def _beside_features(
    data: ZarrData, target: str, weight: str | None, folds: str | None
) -> dict[str, Any]:
    names = {"y": target, "sample_weight": weight, "folds": folds}
    return {argument: data.target(name) for argument, name in names.items() if name}
