"""From a command's DATA and options to an estimator's arguments."""

from collections.abc import Sequence
from dataclasses import fields, replace
from math import prod
from typing import Any

import numpy as np

from daskelm.cli.options import Reading
from daskelm.data.containers.recognition import is_dask_frame
from daskelm.data.readers.opening import open_data
from daskelm.data.readers.request import Data, Options, Request
from daskelm.errors import InputError

_PEEK_ROWS = 100_000
_MOST_CODES = 100
_REMEMBERED = "missing", "date_format", "weight", "folds"  # leaving them out can go unnoticed


def open_for_fit(path: str, reading: Reading) -> tuple[dict[str, Any], dict[str, Any]]:
    """The rows, and what later commands on the model should assume."""
    data = _open(path, reading, {})
    target = reading.target or data.default_target
    if not target:
        raise InputError(
            f"Name what is to be predicted with --target: {', '.join(data.names[:30])}."
        )
    rows = data.select(_request(data, reading, target))
    return rows, {name: getattr(reading, name) for name in _REMEMBERED} | {
        "conventions": data.conventions
    }


def open_for_model(estimator: Any, path: str, reading: Reading) -> dict[str, Any]:
    """Rows to score."""
    return _select(estimator, _open(path, reading, estimator._reading or {}), reading)


def open_for_update(estimator: Any, path: str, reading: Reading) -> dict[str, Any]:
    """Rows to learn or forget, which have their weights and folds where the fit's had them."""
    earlier = estimator._reading or {}
    data = _open(path, reading, earlier)
    if reading.weight is None and (weight := earlier.get("weight")):
        if not data.find(weight):
            raise InputError(
                f"The model was fitted with the weights in {weight!r}, which this data lacks. "
                "Name its own with --weight, or pass --weight '' for weights of 1."
            )
        reading = replace(reading, weight=weight)
    if reading.folds is None and earlier.get("folds"):
        reading = replace(reading, folds=data.find(earlier["folds"]))
    return _select(estimator, data, reading)


def open_for_prediction(estimator: Any, path: str, reading: Reading, ids: str | None) -> Any:
    data, schema = _open(path, reading, estimator._reading or {}), estimator._model.schema
    drop = data.resolved(reading.drop)
    if not (schema.columns.names or data.default_target):  # then the features go by position
        drop += data.resolved(reading.target) or [data.find(n) or "" for n in schema.target_names]
    features = data.resolved(reading.features) or None
    others = {"ids": [*dict.fromkeys(data.resolved(ids))]} if ids else {}
    return data.select(_knowing(estimator, Request(features, drop, others)))


def infer_task(y: Any) -> str:
    """Classification for text, for two whole values, and for well-filled codes from 0 or 1."""
    dtypes = y.dtypes if is_dask_frame(y) and y.ndim == 2 else [y.dtype]
    kinds = {dtype.kind for dtype in dtypes}
    if kinds & {*"mM"} or (kinds & {*"OUT"} and kinds & {*"iuf"}):
        raise InputError(
            "The target holds dates, durations, or both text and numbers. Convert it to numbers, "
            "or for classes, choose one column and pass --task classification."
        )
    if not kinds <= {*"iuf"}:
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
    given["date_format"] = reading.date_format or earlier.get("date_format")
    given["missing"] = (*(earlier.get("missing") or ()), *(reading.missing or ()))
    given["categorical"] = tuple(reading.categorical.split(",")) if reading.categorical else ()
    return open_data(path, Options(**given))


def _select(estimator: Any, data: Data, reading: Reading) -> dict[str, Any]:
    target = reading.target or estimator._model.schema.target_names or data.default_target
    if not target:
        raise InputError("The model does not know its target's name. Pass --target.")
    return data.select(_knowing(estimator, _request(data, reading, target)))


def _request(data: Data, reading: Reading, target: str | Sequence[str]) -> Request:
    names = {"y": target, "sample_weight": reading.weight, "folds": reading.folds}
    others = {argument: data.resolved(name) for argument, name in names.items() if name}
    return Request(data.resolved(reading.features) or None, data.resolved(reading.drop), others)


def _knowing(estimator: Any, request: Request) -> Request:
    schema, conventions = estimator._model.schema, (estimator._reading or {}).get("conventions", {})
    is_text = schema.classes is not None and schema.classes.dtype.kind == "U"
    classes = tuple(schema.classes.tolist()) if is_text else ()
    return replace(request, expected=schema.columns, classes=classes, conventions=conventions)
