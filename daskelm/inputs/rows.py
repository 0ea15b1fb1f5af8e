"""A run of rows in memory, and the checks that every row passes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from daskelm.errors import InputError
from daskelm.inputs.identity import row_keys
from daskelm.numerics.arrays import Floats, HostArray, Integers, Mask


@dataclass(frozen=True)
class Rows:
    """Raw values in their own dtypes. Rows of zero weight have been left out."""

    x: HostArray
    y: HostArray
    weight: Floats | None = None
    fold: HostArray | None = None  # labels, as the user gave them
    key: NDArray[np.uint64] | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, which: slice | Mask | Integers) -> "Rows":
        return Rows(**{name: column[which] for name, column in self.columns().items()})

    def columns(self) -> dict[str, HostArray]:
        present = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: column for name, column in present if column is not None}

    def identities(self) -> NDArray[np.uint64]:
        return row_keys(self.x, self.y) if self.key is None else self.key

    def with_identities(self) -> "Rows":
        return replace(self, key=self.identities())

    def weights(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    @classmethod
    def join(cls, runs: Sequence["Rows"]) -> Self:
        """Copies of runs, end to end. Either all have fold labels or none has."""
        if any(run.weight is not None for run in runs):
            runs = [replace(run, weight=run.weights()) for run in runs]
        columns = [run.columns() for run in runs]
        return cls(**{name: np.concatenate([run[name] for run in columns]) for name in columns[0]})


def checked_numbers(
    values: HostArray, name: str, columns: Sequence[str] | None = None
) -> HostArray:
    """`values` as finite real numbers of a native dtype."""
    if values.dtype.kind not in "biuf" or values.dtype.itemsize > 8:
        values = _as_floats(values, name)
    elif not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    values = np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        first = np.unravel_index(finite.argmin(), values.shape)
        what = "NaN" if np.isnan(values[first]) else "infinity"
        place = f" in column {first[1]}" if values.ndim == 2 else ""
        if columns:
            place += f" ({columns[int(first[1])]!r})"
        raise InputError(f"{name} contains {what}{place}. Fill in or drop those rows.")
    return np.asarray(values)


def checked_weights(values: HostArray) -> Floats:
    weights = checked_numbers(values, "sample_weight").astype(np.float64, copy=False)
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
