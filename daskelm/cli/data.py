"""From a command's DATA and options to an estimator's arguments."""

from dataclasses import fields
from math import prod
from typing import Any

import numpy as np

from daskelm.cli.options import Reading
from daskelm.errors import InputError
from daskelm.files.base import Data, Options, Request
from daskelm.files.opening import open_data
from daskelm.inputs.containers import is_dask_frame

_PEEK_ROWS = 100_000
_MOST_CODES = 100
_REMEMBERED = ("missing", "date_format")  # they change what a cell means, and can go unnoticed


def open_for_fit(path: str, reading: Reading) -> dict[str, Any]:
    data = _open(path, reading, {})
    target = reading.target or data.default_target
    if not target:
        raise InputError(
            f"Name what is to be predicted with --target: {', '.join(data.names[:30])}."
        )
    return data.select(_request(data, reading, target))


def remembered(reading: Reading) -> dict[str, Any]:
    """What later commands on the model should assume."""
    return {name: getattr(reading, name) for name in _REMEMBERED}


def open_for_model(estimator: Any, path: str, reading: Reading) -> dict[str, Any]:
    data, schema = _open(path, reading, estimator._reading or {}), estimator._model.schema
    target = reading.target or schema.target_name or data.default_target
    if not target:
        raise InputError("The model does not know its target's name. Pass --target.")
    is_text = schema.classes is not None and schema.classes.dtype.kind == "U"
    return data.select(_request(data, reading, target, schema.columns, ["y"] * is_text))


def open_for_prediction(estimator: Any, path: str, reading: Reading, ids: str | None) -> Any:
    data, schema = _open(path, reading, estimator._reading or {}), estimator._model.schema
    drop = data.resolved(reading.drop)
    if not (schema.columns.names or data.default_target):  # then the features go by position
        drop += data.resolved(reading.target) or [data.find(schema.target_name or "") or ""]
    features = data.resolved(reading.features) or None
    others = {"ids": data.resolved(ids)} if ids else {}
    return data.select(Request(features, drop, others, ["ids"], schema.columns))


def infer_task(y: Any) -> str:
    """Classification for text, for two whole values, and for well-filled codes from 0 or 1."""
    if (y.dtypes.iloc[0] if is_dask_frame(y) and y.ndim == 2 else y.dtype).kind not in "iuf":
        return "classification"
    if is_dask_frame(y):
        head = y.partitions[0].compute().to_numpy(np.float64, na_value=np.nan)
    else:
        head = np.asarray(y[: max(1, _PEEK_ROWS // prod(y.shape[1:]))], np.float64)
    values, counts = np.unique(head[np.isfinite(head)], return_counts=True)
    if not len(values) or (values != np.round(values)).any():
        return "regression"
    if head.ndim == 2 and values[-1] <= 1:  # perhaps a column for each label
        return "classification" if set(values) <= {0, 1} else "regression"
    are_codes = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1 < _MOST_CODES
    well_filled = counts.min() >= max(2, np.median(counts) / 10)
    is_class = set(values) <= {-1, 0, 1} or len(values) == 2 or (are_codes and well_filled)
    return "classification" if is_class else "regression"


def _open(path: str, reading: Reading, earlier: dict[str, Any]) -> Data:
    given = {field.name: getattr(reading, field.name) for field in fields(Options)}
    given |= {name: given[name] or value for name, value in earlier.items()}
    given["missing"] = (*(earlier.get("missing") or ()), *(reading.missing or ()))
    given["categorical"] = tuple(reading.categorical.split(",")) if reading.categorical else ()
    return open_data(path, Options(**given))


def _request(
    data: Data, reading: Reading, target: str, expected: Any = None, text: Any = ()
) -> Request:
    names = {"y": target, "sample_weight": reading.weight, "folds": reading.folds}
    others = {argument: data.resolved(name) for argument, name in names.items() if name}
    features = data.resolved(reading.features) or None
    return Request(features, data.resolved(reading.drop), others, text, expected)
