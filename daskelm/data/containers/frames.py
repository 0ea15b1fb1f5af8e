"""pandas, Dask, Polars and Arrow tables as features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from daskelm.data.columns import Columns, as_numbers, kind_of, side_by_side, text_names
from daskelm.data.containers.chunking import most_rows
from daskelm.data.containers.matrix import Check, Features, Labels, require_columns
from daskelm.data.containers.recognition import Container, as_container, is_dask_frame, is_instance
from daskelm.features.encoding import Kind
from daskelm.linalg.arrays import HostArray, spans


def frame_features(data: Any, expected: Columns | None, model: str) -> Features:
    frame = _as_pandas_or_dask(data)
    columns = Columns(len(frame.columns), text_names(frame.columns))
    require_columns(columns, "(n, 0)")
    if expected is None:
        head = frame._meta if is_dask_frame(frame) else frame
        columns = replace(columns, kinds=tuple(kind_of(values) for _, values in head.items()))
    else:
        if (positions := expected.positions_in(columns, model)) is not None:
            frame = frame.iloc[:, positions]
        columns = expected.named_as(columns)
    check = Check(columns, "fill" if columns.kinds else "refuse")
    convert = partial(_matrix, columns=columns, fitting=expected is None)
    if not is_dask_frame(frame):
        return _InMemory(
            _LazyMatrix(frame, convert), check, frame.index, isinstance(data, pd.DataFrame)
        )
    return LazyFrameFeatures(None, check, frame, convert)


def labelled_frame(result: HostArray, index: Any, labels: Labels) -> Any:
    if result.ndim == 1:
        series = pd.Series(result, index, name=labels.name)
        # scikit-learn's stacking and target transformers call this on whatever predict returns.
        vars(series)["reshape"] = result.reshape
        return series
    return pd.DataFrame(result, index, labels.entries)


@dataclass(frozen=True)
class _LazyMatrix:
    """Converts a run of rows at a time, so that the table is never copied whole."""

    frame: pd.DataFrame
    convert: Callable[[pd.DataFrame], HostArray]
    ndim = 2
    dtype = np.dtype(np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.frame.shape)

    def __getitem__(self, rows: slice) -> "_LazyMatrix":
        return replace(self, frame=self.frame.iloc[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> HostArray:
        return self.convert(self.frame)


@dataclass(frozen=True)
class _InMemory(Features):
    index: Any
    is_pandas: bool

    def mapped(self, apply: Callable[[Container], Any], labels: Labels) -> Any:
        result = apply(self.array)
        has_labels = self.is_pandas and not labels.is_for_sklearn
        return labelled_frame(result, self.index, labels) if has_labels else result


@dataclass(frozen=True)
class LazyFrameFeatures(Features):
    """Has no array of its own: each use builds one with all that it needs of a partition."""

    frame: Any
    convert: Callable[[pd.DataFrame], HostArray]

    def beside(self, others: dict[str, Any]) -> dict[str, Container]:
        """One task converts a partition of each, since Dask would read it once for every array."""
        import dask.dataframe as dd

        joint = {
            field: data
            for field, data in others.items()
            if is_dask_frame(data) and data.npartitions == self.frame.npartitions
        }
        frames = [self.frame, *joint.values()]
        bundles = dd.map_partitions(
            partial(_bundle, self.convert),
            *frames,
            meta=np.empty(0, object),
            enforce_metadata=False,
            transform_divisions=False,
        )
        arrays = {field: as_container(data) for field, data in others.items() if field not in joint}
        for place, (field, frame) in enumerate(zip(["x", *joint], frames, strict=True)):
            width = frame._meta.shape[1:]
            arrays[field] = bundles.map_blocks(
                itemgetter(place),
                new_axis=[1] if width else None,
                chunks=(bundles.chunks[0], *width),
                meta=np.empty((0, *width)),
            )
        return {"x": arrays.pop("x")} | arrays

    def fingerprint(self, others: dict[str, Any]) -> str | None:
        """Known for plain columns of our own readers, but not after any computation on them."""
        frames = {"x": self.frame, **others}
        if not all(map(is_dask_frame, frames.values())):
            return None
        steps = {field: [*map(_described, frame.expr.walk())] for field, frame in frames.items()}
        return None if any(None in walk for walk in steps.values()) else str(steps)


def _described(step: Any) -> str | None:
    kind = type(step).__name__
    if kind in ("Projection", "RenameFrame", "RenameSeries", "ArrowStringConversion"):
        return f"{kind}{step.operands[1:]}"
    return getattr(step.func, "files_stamp", None) if kind == "FromMap" else None


def _bundle(convert: Callable[[Any], HostArray], x: Any, *others: Any) -> tuple[HostArray, ...]:
    return convert(x), *map(as_container, others)


def _matrix(frame: pd.DataFrame, columns: Columns, fitting: bool) -> HostArray:
    kinds: Sequence[Kind] = columns.kinds or ["number"] * columns.count
    if {*kinds} == {"number"} and all(dtype in ("float32", "float64") for dtype in {*frame.dtypes}):
        return np.ascontiguousarray(frame.to_numpy())
    pairs = enumerate(zip(frame.items(), kinds, strict=True))
    return side_by_side(
        [as_numbers(v, kind, columns.label(i), fitting=fitting) for i, ((_, v), kind) in pairs]
    )


def _as_pandas_or_dask(data: Any) -> Any:
    if is_instance(data, "polars", "LazyFrame"):
        import dask.dataframe as dd
        import polars as pl

        n_rows, width = data.select(pl.len()).collect().item(), len(data.collect_schema())
        runs = spans(max(n_rows, 1), most_rows(8 * width))
        return dd.from_map(
            partial(_collect, data), runs, meta=_collect(data, slice(0, 0)), enforce_metadata=False
        )
    return data.to_pandas() if hasattr(type(data), "to_pandas") else data


def _collect(frame: Any, rows: slice) -> pd.DataFrame:
    return frame[rows].collect().to_pandas()
