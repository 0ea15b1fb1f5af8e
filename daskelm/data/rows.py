"""A run of rows in memory, and the checks that every row passes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import isfinite
from typing import Any, Self

import numpy as np

from daskelm.data.identity import Keys, quick_and_row_keys, quick_keys
from daskelm.errors import InputError
from daskelm.features.reservoirs.steps import Steps
from daskelm.linalg.arrays import Floats, HostArray, Integers, Mask
from daskelm.linalg.sparse import SparseRows, concatenate


@dataclass(frozen=True)
class Rows:
    """Raw values in their own dtypes. Rows of zero weight have been left out."""

    x: HostArray
    y: HostArray
    weight: Floats | None = None
    fold: HostArray | None = None  # labels, as the user gave them
    key: Keys | None = None
    batch: HostArray | None = None  # labels, as the user gave them
    steps: Steps | None = None  # x again, within its series, for nodes that have a state
    n_skipped: int = 0  # rows that had no target, or were masked

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: slice | Mask | Integers) -> Rows:
        return Rows(**{name: column[which] for name, column in self.columns().items()})

    def columns(self) -> dict[str, Any]:
        present = ((field.name, getattr(self, field.name)) for field in fields(self)[:-1])
        return {name: column for name, column in present if column is not None}

    def inputs(self) -> Any:
        """What the nodes are evaluated on."""
        return self.x if self.steps is None else self.steps.for_one_reader()

    def identities(self) -> Keys:
        return self._both_keys[1] if self.key is None else self.key

    @cached_property
    def _both_keys(self) -> tuple[Keys, Keys]:
        return quick_and_row_keys(self.x, self.y)

    @cached_property
    def quick_keys(self) -> Keys:
        """They cost nothing once the identities have been worked out."""
        return self._both_keys[0] if "_both_keys" in vars(self) else quick_keys(self.x, self.y)

    def with_identities(self) -> Rows:
        return replace(self, key=self.identities())

    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    @classmethod
    def join(cls, runs: Sequence[Rows]) -> Self:
        """Copies of runs, end to end. Either all have fold labels or none has."""
        if any(run.weight is not None for run in runs):
            runs = [replace(run, weight=run.weights()) for run in runs]
        columns = [run.columns() for run in runs]
        joins: dict[str, Any] = {n: Steps.join if n == "steps" else concatenate for n in columns[0]}
        return cls(**{name: join([run[name] for run in columns]) for name, join in joins.items()})


def checked_numbers(
    values: Any, name: str, columns: Sequence[str] | None = None, *, allow_nan: bool = False
) -> Any:
    """`values` as finite real numbers of a native dtype."""
    if isinstance(values, SparseRows) or hasattr(values, "tocsr"):
        return _checked_sparse(SparseRows(getattr(values, "matrix", values)), name)
    values = np.asanyarray(values)
    if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
        values = _as_floats(values, name)
    elif not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    values = np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values
    if values.dtype.kind != "f" or (not allow_nan and _has_finite_norm(values)):
        return np.asarray(values)
    if (finite := np.isfinite(values)).all():
        return np.asarray(values)
    # NaN has many bit patterns, and identities hash bits.
    bits = f"u{values.dtype.itemsize}"
    usual = np.asarray(values).view(bits) == np.array(np.nan, values.dtype).view(bits)
    if allow_nan and (usual | finite).all():
        return np.asarray(values)
    wrong = np.isinf(values) if allow_nan else ~finite
    if wrong.any():
        first = np.unravel_index(wrong.argmax(), values.shape)
        raise _not_finite(name, values[first], first[1] if values.ndim == 2 else None, columns)
    return np.where(finite, values, np.nan)


def _has_finite_norm(values: HostArray) -> bool:
    """Then every value is finite. BLAS finds that in one read, with no mask to allocate."""
    return values.itemsize > 2 and values.flags.c_contiguous and isfinite(np.vdot(values, values))


def _checked_sparse(x: SparseRows, name: str) -> SparseRows:
    if x.dtype.kind not in "biuf":
        _as_floats(x.matrix.data, name)
    if (wrong := ~np.isfinite(x.matrix.data)).any():
        raise _not_finite(name, x.matrix.data[wrong][0], x.matrix.indices[wrong][0], None)
    return x


def _not_finite(name: str, value: Any, column: Any, columns: Sequence[str] | None) -> InputError:
    place = "" if column is None else f" in column {column}"
    place += f" ({columns[column]!r})" if columns else ""
    what = "NaN" if np.isnan(value) else "infinity"
    return InputError(f"{name} contains {what}{place}. Fill in or drop those rows.")


def checked_weights(values: HostArray) -> Floats:
    weights: Floats = checked_numbers(values, "sample_weight").astype(np.float64, copy=False)
    if (weights < 0).any():
        raise InputError(
            f"Negative values in sample_weight, such as {weights.min():g}. "
            "Weights must be 0 or more."
        )
    return weights


def _as_floats(values: HostArray, name: str) -> Floats:
    if values.dtype.kind == "c":
        raise InputError(f"Complex data not supported: split {name} into real and imaginary parts.")
    if values.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations. Convert them to numbers.")
    try:
        return values.astype(np.float64)
    except ValueError as error:
        raise InputError(f"{name} must hold numbers: {error}.") from None
