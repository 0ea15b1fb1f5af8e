"""Compute predictions in the order of the input, for writing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from dask.base import compute
from dask.callbacks import Callback

from daskelm.data.containers.recognition import is_dask, is_dask_frame
from daskelm.data.writers.results import require_writable, write_arrays, write_table
from daskelm.engine.progress import Advance, track
from daskelm.engine.reduction import parallelism
from daskelm.errors import InputError
from daskelm.linalg.arrays import spans

_RUN_ROWS = 2**19


def write(estimator: Any, data: dict[str, Any], path: Path, *, proba: bool, std: bool) -> int:
    """Returns the number of rows."""
    schema, x = estimator._model.schema, data["X"]
    if (std and schema.task != "regression") or (proba and schema.task == "regression"):
        raise InputError(f"--std is for regression and --proba for classes; this is {schema.task}.")
    if std and not hasattr(estimator, "add_nodes"):
        raise InputError("--std is for ELMs, and this is a perceptron.")
    results = {"prediction": estimator.predict(x)}
    if proba:
        results["probability"] = estimator.predict_proba(x)
    if std:
        results["std"] = estimator.predict(x, return_std=True)[1]
    taken = {*results, *["class"] * proba, *["target"] * bool(schema.y_shape)}
    for name in data.get("ids", ()):
        require_writable(name, path)
        if name in taken:
            raise InputError(f"The id column {name!r} has the name of a result. Rename it.")
    layout, done = _Layout(schema), []
    as_table = path.suffix.lower() in (".csv", ".parquet")
    whole = None if is_dask_frame(x) else layout.dataset(results, data.get("ids", {}))
    n_rows = None if whole is None else _count(whole)
    with track("Predicting", n_rows) as advance:
        if whole is not None and not as_table:
            with Callback(posttask=lambda key, result, *_: _follow(advance, key, result)):
                write_arrays(whole, path)
            return n_rows or 0

        def counted(runs: Iterator[xr.Dataset]) -> Iterator[xr.Dataset]:
            for run in runs:
                done.append(_count(run))
                advance(done[-1])
                yield run

        runs = _slabs(whole) if whole is not None else layout.partitions(results, data.get("ids"))
        (write_table if as_table else write_arrays)(counted(runs), path)
    return sum(done)


@dataclass(frozen=True)
class _Layout:
    schema: Any

    def dataset(self, results: dict[str, Any], ids: Any) -> xr.Dataset:
        variables = {name: self._labelled(name, ids[name]) for name in ids}
        variables |= {name: self._labelled(name, result) for name, result in results.items()}
        dataset, classes = xr.Dataset(variables), self.schema.classes
        # CSV gives every number as a float, but a class 3 is not to come back as 3.0.
        if classes is not None and classes.dtype.kind == "f":
            if "class" in dataset.coords:
                dataset["class"] = classes.astype(np.int64)
            if not hasattr(results["prediction"], "dims"):  # on a grid, NaN marks masked cells
                dataset["prediction"] = dataset["prediction"].astype(np.int64)
        return dataset

    def partitions(self, results: dict[str, Any], ids: Any) -> Iterator[xr.Dataset]:
        """All the columns of a partition come from one read of it."""
        import dask.dataframe as dd

        frames = [*results.values(), *([] if ids is None else [ids])]
        bundles = dd.map_partitions(_bundle, *frames, meta=np.empty(0), enforce_metadata=False)
        delayed = bundles.to_delayed()
        for some in spans(len(delayed), 2 * parallelism()):
            for bundle in compute(*delayed[some]):
                computed = dict(zip(results, bundle, strict=False))
                yield self.dataset(computed, {} if ids is None else bundle[-1])

    def _labelled(self, name: str, values: Any) -> xr.DataArray:
        if isinstance(values, xr.DataArray):
            return values
        array = xr.DataArray(values if is_dask(values) else _plain(values))
        if array.ndim == 1:
            return array.rename(dim_0="row")
        axis, entries = "class" if name == "probability" else "target", self.schema.classes
        if axis == "target" or entries is None:
            entries = self.schema.target_labels
        return array.rename(dim_0="row", dim_1=axis).assign_coords({axis: entries})


def _plain(values: Any) -> Any:
    if getattr(getattr(values, "dtype", None), "tz", None):
        values = values.astype("string")  # which alone keeps the zone in every format
    is_gapped_whole = values.ndim == 1 and values.dtype.kind in "iub" and values.hasnans
    return values.to_numpy(object if is_gapped_whole else None)


def _bundle(*partitions: Any) -> Sequence[Any]:
    return partitions


def _slabs(whole: xr.Dataset) -> Iterator[xr.Dataset]:
    """Runs along the first dimension, each of whole chunks."""
    dim, start, stop = whole["prediction"].dims[0], 0, 0
    for length in whole["prediction"].chunksizes[dim]:
        stop += length
        slab = whole.isel({dim: slice(start, stop)})
        if _count(slab) >= _RUN_ROWS or stop == whole.sizes[dim]:
            start = stop
            yield slab.compute()


def _count(results: xr.Dataset) -> int:
    return prod(size for dim, size in results["prediction"].sizes.items() if dim != "target")


def _follow(advance: Advance, key: Any, result: Any) -> None:
    if "predict-" in str(key) and isinstance(result, np.ndarray):
        advance(len(result))
