"""From a command's DATA and options to an estimator's arguments."""

from collections.abc import Sequence
from dataclasses import fields, replace
from math import prod
from typing import Any

import numpy as np

from daskelm.cli.options import Batching, Reading, Series
from daskelm.data.containers.recognition import is_dask_frame
from daskelm.data.readers.opening import open_data
from daskelm.data.readers.request import Data, Options, Request
from daskelm.data.reading import ReadingOptions
from daskelm.errors import InputError
from daskelm.handles.handle import Handle

_PEEK_ROWS = 100_000
_MOST_CODES = 100


def open_for_fit(
    path: str, reading: Reading, batching: Batching, series: Series, *, holdout: float | None
) -> tuple[dict[str, Any], ReadingOptions]:
    """The rows, and how every later call on the model is to read its own."""
    remembered = ReadingOptions(
        missing=tuple(reading.missing or ()),
        date_format=reading.date_format,
        holdout=holdout,
        weight=reading.weight,
        folds=reading.folds,
        batch_by=batching.batch_by,
    )
    data = _open(path, reading, ReadingOptions())
    target = reading.target or data.default_target
    if not target:
        raise InputError(
            f"Name what is to be predicted with --target: {', '.join(data.names[:30])}."
        )
    request = _request(data, reading, target, batching)
    if series.is_lagged:
        from daskelm.cli import lagged_rows

        rows, windows = lagged_rows.for_fit(data, request, series)
        remembered = replace(remembered, lags=windows.to_json())
    else:
        rows = data.select(request)
    time = series.time and data.resolved(series.time)[0]
    if series.is_lagged and not holdout and time not in rows["X"].columns:
        time = None  # it has served for the lags, and was then dropped
    if series.by:
        rows["series"] = data.resolved(series.by)
    return _named(rows, batching), replace(remembered, time=time, conventions=data.conventions)


def open_for_model(handle: Handle, path: str, reading: Reading) -> dict[str, Any]:
    """Rows to score, which need no folds."""
    rows = _select(handle, _open(path, reading, handle.reading_), reading, Batching())
    return {argument: values for argument, values in rows.items() if argument != "folds"}


def open_for_update(
    handle: Handle, path: str, reading: Reading, batching: Batching
) -> dict[str, Any]:
    """Rows to learn or forget, which have their weights and folds where the fit's had them."""
    earlier = handle.reading_
    data = _open(path, reading, earlier)
    if reading.weight is None and earlier.weight:
        if not data.find(earlier.weight):
            raise InputError(
                f"The model was fitted with the weights in {earlier.weight!r}, which this data "
                "lacks. Name its own with --weight, or pass --weight '' for weights of 1."
            )
        reading = replace(reading, weight=earlier.weight)
    if reading.folds is None and earlier.folds:
        reading = replace(reading, folds=data.find(earlier.folds))
    if batching == Batching() and earlier.batch_by:
        batching = Batching(batch_by=data.find(earlier.batch_by))
    return _named(_select(handle, data, reading, batching), batching)


def open_for_prediction(handle: Handle, path: str, reading: Reading, ids: str | None) -> Any:
    data, schema = _open(path, reading, handle.reading_), handle.schema_
    others = {"ids": [*dict.fromkeys(data.resolved(ids))]} if ids else {}
    if handle.reading_.lags:
        from daskelm.cli import lagged_rows

        return lagged_rows.for_model(handle, data, Request(None, others=others), has_y=False)
    drop = data.resolved(reading.drop)
    if not (schema.columns.names or data.default_target):  # then the features go by position
        drop += data.resolved(reading.target) or [data.find(n) or "" for n in schema.target_names]
    features = data.resolved(reading.features) or None
    return data.select(_knowing(handle, Request(features, drop, others)))


def open_for_forecast(handle: Handle, path: str, reading: Reading) -> Any:
    from daskelm.cli import lagged_rows

    return lagged_rows.table_for(handle, _open(path, reading, handle.reading_), Request(None))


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


def _open(path: str, reading: Reading, earlier: ReadingOptions) -> Data:
    given = {field.name: getattr(reading, field.name) for field in fields(Options)}
    given["date_format"] = reading.date_format or earlier.date_format
    given["missing"] = (*earlier.missing, *(reading.missing or ()))
    given["categorical"] = tuple(reading.categorical.split(",")) if reading.categorical else ()
    return open_data(path, Options(**given))


def _select(handle: Handle, data: Data, reading: Reading, batching: Batching) -> dict[str, Any]:
    if lags := handle.reading_.lags:
        from daskelm.cli import lagged_rows

        request = _request(data, reading, lags["targets"], batching)
        return lagged_rows.for_model(handle, data, request, has_y=True)
    target = reading.target or handle.schema_.target_names or data.default_target
    if not target:
        raise InputError("The model does not know its target's name. Pass --target.")
    return data.select(_knowing(handle, _request(data, reading, target, batching)))


def _request(
    data: Data, reading: Reading, target: str | Sequence[str], batching: Batching
) -> Request:
    names = {"y": target, "sample_weight": reading.weight, "folds": reading.folds}
    names["batch"] = batching.batch_by
    others = {argument: data.resolved(name) for argument, name in names.items() if name}
    return Request(data.resolved(reading.features) or None, data.resolved(reading.drop), others)


def _named(rows: dict[str, Any], batching: Batching) -> dict[str, Any]:
    if batching.batch is not None and batching.batch_by:
        raise InputError(
            "Give the rows one name with --batch, or labels with --batch-by, not both."
        )
    return rows if batching.batch is None else rows | {"batch": batching.batch}


def _knowing(handle: Handle, request: Request) -> Request:
    schema, conventions = handle.schema_, handle.reading_.conventions
    known = schema.classes
    classes = tuple(known.tolist()) if known is not None and known.dtype.kind == "U" else ()
    return replace(request, expected=schema.columns, classes=classes, conventions=conventions)
