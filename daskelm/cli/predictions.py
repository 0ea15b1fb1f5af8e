"""Write predictions to a file, whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import dask.array as da
import zarr

from daskelm.cli.data import features_for
from daskelm.engine.progress import track
from daskelm.errors import InputError, StoreExistsError
from daskelm.inputs.zarr_data import ZarrData

_MARK = {"daskelm": "predictions"}


def write(
    estimator: Any, data: str, output: Path, *, proba: bool, std: bool, overwrite: bool
) -> int:
    """Returns the number of rows."""
    schema = estimator._model.schema
    if (std and schema.task != "regression") or (proba and schema.task == "regression"):
        raise InputError(f"--std is for regression and --proba for classes; this is {schema.task}.")
    if output.suffix != ".zarr":
        raise InputError(f"Cannot write {output.name}: the output's name must end in .zarr.")
    x = features_for(estimator, ZarrData(data), schema.target_name, [])
    arrays = {"prediction": estimator.predict(x)}
    if proba:
        arrays["probability"] = estimator.predict_proba(x)
    if std:
        arrays["std"] = estimator.predict(x, return_std=True)[1]
    with _replacing(output, overwrite) as draft:
        group = zarr.create_group(draft, attributes=_MARK)
        # One task must own each Zarr chunk, or their writes would overwrite each other.
        even = {name: a.rechunk({0: max(a.chunks[0])}) for name, a in arrays.items()}
        targets = [
            group.create_array(
                name,
                shape=array.shape,
                chunks=array.chunksize,
                dtype=str if array.dtype.kind in "US" else array.dtype,
                dimension_names=("row", "class" if name == "probability" else "target")[
                    : array.ndim
                ],
            )
            for name, array in even.items()
        ]
        with track("Predicting", None):
            da.store(list(even.values()), targets, lock=False)  # type: ignore[arg-type]
    return len(x)


@contextmanager
def _replacing(output: Path, overwrite: bool) -> Iterator[Path]:
    if output.exists():
        if not overwrite:
            raise StoreExistsError(f"{output} exists. Choose another path, or pass --overwrite.")
        if (
            not (output / "zarr.json").exists()
            or zarr.open(output, mode="r").attrs.asdict() != _MARK
        ):
            raise StoreExistsError(
                f"{output} does not hold predictions, so it is never overwritten."
            )
    scratch = output.with_name(f".{output.name}.{uuid4().hex[:8]}.partial")
    scratch.mkdir(parents=True)
    try:
        yield scratch / output.name
        if output.is_dir():
            output.rename(scratch / "old")
        (scratch / output.name).replace(output)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
