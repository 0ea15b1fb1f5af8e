"""pandas, Dask, Polars and Arrow tables as features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from daskelm.data.cells.codes import KnownCodes
from daskelm.data.cells.columns import (
    Columns,
    as_numbers,
    kind_of,
    require_no_vectors,
    side_by_side,
)
from daskelm.data.containers.matrix import (
    Check,
    Features,
    Labels,
    holds_times,
    require_columns,
    seconds_of,
)
from daskelm.data.containers.pairing import (
    in_one_order,
    require_same_shuffles,
    share_partitions,
    shuffles_behind,
    unfixed_order,
)
from daskelm.data.containers.queries import as_dask_frames, as_pandas, require_fixed_order
from daskelm.data.containers.recognition import (
    Container,
    as_container,
    is_dask_frame,
    is_query,
)
from daskelm.data.long_integers import checked_column
from daskelm.features.encoders.encoder import Kind
from daskelm.linalg.arrays import HostArray


def frame_features(data: Any, expected: Columns | None, model: str, known: KnownCodes) -> Features:
    frame = data if is_dask_frame(data) or isinstance(data, pd.DataFrame) else None
    if frame is None:
        frame = as_pandas(data.clear().collect() if is_query(data) else data)
    columns, positions = Columns.labelled(frame.columns), None
    require_columns(columns, "(n, 0)")
    if expected is None:
        columns = replace(columns, kinds=_kinds(frame))
    else:
        if (positions := expected.positions_in(columns, model)) is not None:
            frame = frame.iloc[:, positions]
        columns = expected.named_as(columns)
    check = Check(columns, "fill" if columns.kinds else "refuse")
    convert = partial(_matrix, columns=columns, known=known, fitting=expected is None)
    if is_query(data):
        from polars.selectors import by_index

        return _Query(None, check, data.select(by_index(positions)) if positions else data, convert)
    if is_dask_frame(frame):
        return LazyFrameFeatures(None, check, frame, convert)
    return _InMemory(_LazyMatrix(frame, convert), check, isinstance(data, pd.DataFrame))


class Predictions(pd.Series):  # type: ignore[misc]
    """A Series that scikit-learn's stacking and target transformers can take for an array."""

    @property
    def _constructor(self) -> type[Predictions]:
        return Predictions

    def reshape(self, *shape: Any) -> HostArray:
        return np.asarray(self).reshape(*shape)


def labelled_frame(result: HostArray, index: Any, labels: Labels) -> Any:
    if result.ndim == 1:
        return Predictions(result, index, name=labels.name)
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

    def __getitem__(self, rows: slice) -> _LazyMatrix:
        return replace(self, frame=self.frame.iloc[rows])

    def __array__(self, dtype: Any = None, copy: Any = None) -> HostArray:
        return self.convert(self.frame)


@dataclass(frozen=True)
class _InMemory(Features):
    is_pandas: bool

    def paired(self, others: dict[str, Any]) -> dict[str, Any]:
        return _paired(self.array.frame, others) if self.is_pandas else super().paired(others)

    def times(self) -> Any:
        index = self.array.frame.index
        return seconds_of(index) if holds_times(index) else None

    def mapped(self, apply: Callable[[Container], Any], labels: Labels) -> Any:
        result = apply(self.array)
        has_labels = self.is_pandas and not labels.is_for_sklearn
        return labelled_frame(result, self.array.frame.index, labels) if has_labels else result


@dataclass(frozen=True)
class _Query(Features):
    """A lazy Polars table, which runs only once it is known what else is to come from it."""

    query: Any
    convert: Callable[[pd.DataFrame], HostArray]

    @cached_property
    def frame(self) -> Any:
        return as_dask_frames({"x": self.query})["x"]

    def require_fixed_order(self) -> None:
        require_fixed_order(self.query)

    def beside(self, others: dict[str, Any]) -> dict[str, Container]:
        frames = as_dask_frames({"x": self.query, **others})
        return _as_arrays(frames, self.convert, [f for f, v in others.items() if is_query(v)])


@dataclass(frozen=True)
class LazyFrameFeatures(Features):
    """Has no array of its own: each use builds one with all that it needs of a partition."""

    frame: Any
    convert: Callable[[pd.DataFrame], HostArray]

    def paired(self, others: dict[str, Any]) -> dict[str, Any]:
        return _paired(self.frame, others)

    def times(self) -> Any:
        if not holds_times(self.frame._meta.index):
            return None
        return self.frame.map_partitions(
            _seconds_of_index, meta=_seconds_of_index(self.frame._meta)
        )

    def beside(self, others: dict[str, Any]) -> dict[str, Container]:
        joint = [
            field
            for field, data in others.items()
            if is_dask_frame(data) and data.npartitions == self.frame.npartitions
        ]
        return _as_arrays({"x": self.frame, **others}, self.convert, joint)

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
    is_ours = kind == "FromMap" and hasattr(step.func, "fingerprint")
    return step.func.fingerprint() if is_ours else None


def _paired(frame: Any, others: dict[str, Any]) -> dict[str, Any]:
    ordered = in_one_order({"x": frame, **others})
    return {field: ordered[field] for field in others}


def _as_arrays(
    fields: dict[str, Any], convert: Callable[[Any], HostArray], joint: list[str]
) -> dict[str, Container]:
    """One task converts a partition of X and of each `joint` field, from one evaluation."""
    import dask.dataframe as dd

    frames = {field: fields[field] for field in ["x", *joint]}
    unpaired = [field for field in frames if share_partitions(frames["x"], frames[field])]
    bundles = dd.map_partitions(
        partial(_bundle, convert, [*frames], unpaired),
        *frames.values(),
        meta=np.empty(0, object),
        enforce_metadata=False,
        transform_divisions=False,
    )
    if joint and (shuffles := shuffles_behind(bundles)):
        require_same_shuffles(frames)
        if len(shuffles) > len(shuffles_behind(frames["x"])):  # the optimiser has parted them
            raise unfixed_order(joint[0])
    arrays = {}
    for place, (field, frame) in enumerate(frames.items()):
        width = frame._meta.shape[1:]
        arrays[field] = bundles.map_blocks(
            itemgetter(place),
            new_axis=[1] if width else None,
            chunks=(bundles.chunks[0], *width),
            meta=np.empty((0, *width)),
        )
    return {f: arrays[f] if f in arrays else as_container(data) for f, data in fields.items()}


def _bundle(
    convert: Callable[[Any], HostArray], fields: list[str], unpaired: list[str], *partitions: Any
) -> tuple[HostArray, ...]:
    """The indexes of the `unpaired` fields have not been compared as wholes."""
    given = dict(zip(fields, partitions, strict=True))
    x, *others = (given | in_one_order({field: given[field] for field in unpaired})).values()
    return convert(x), *map(as_container, others)


def _kinds(frame: Any) -> tuple[Kind, ...]:
    if not is_dask_frame(frame):
        return tuple(kind_of(values) for _, values in frame.items())
    kinds = [kind_of(values) for _, values in frame._meta.items()]
    original = _with_objects(frame)
    unknown = [place for place, dtype in enumerate(original.dtypes) if dtype == np.dtype(object)]
    for index in range(frame.npartitions):  # only its values tell what a column of objects holds
        if not unknown:
            break
        found, partition = {}, original.partitions[index].compute().iloc[:, unknown]
        for place, (name, values) in zip(unknown, partition.items(), strict=True):
            require_no_vectors(values, repr(name))
            if values.count():
                found[place] = kind_of(values)
        kinds = [found.get(place, kind) for place, kind in enumerate(kinds)]
        unknown = [place for place in unknown if place not in found]
    return tuple(kinds)


def _with_objects(frame: Any) -> Any:
    """The frame without Dask's conversion of all objects to text, dates and decimals included."""
    from dask._collections import new_collection
    from dask._expr import Expr

    def restored(step: Any) -> Any:
        if step._name not in done:
            operands = [restored(o) if isinstance(o, Expr) else o for o in step.operands]
            again = type(step)(*operands)
            if type(step).__name__ == "ArrowStringConversion":
                again = again.frame
            elif "pyarrow_strings_enabled" in step._parameters:
                again = again.substitute_parameters({"pyarrow_strings_enabled": False})
            done[step._name] = again
        return done[step._name]

    done: dict[str, Any] = {}
    return new_collection(restored(frame.expr))


def _matrix(frame: pd.DataFrame, columns: Columns, known: KnownCodes, fitting: bool) -> HostArray:
    kinds: Sequence[Kind] = columns.kinds or ["number"] * columns.count
    if {*kinds} == {"number"} and all(dtype in ("float32", "float64") for dtype in {*frame.dtypes}):
        return np.ascontiguousarray(frame.to_numpy())
    converted = []
    for place, ((_, values), kind) in enumerate(zip(frame.items(), kinds, strict=True)):
        label = columns.label(place)
        numbers = as_numbers(values, kind, label, fitting=fitting, known=known.get(place))
        is_new = fitting and kind == "number"
        converted.append(checked_column(values, numbers, label) if is_new else numbers)
    return side_by_side(converted)


def _seconds_of_index(frame: pd.DataFrame) -> pd.Series:
    return pd.Series(seconds_of(frame.index), frame.index)
