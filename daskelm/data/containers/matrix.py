"""X as a matrix of numbers, whatever holds it, and the way back to its labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from daskelm.data.cells.columns import Columns, as_numbers
from daskelm.data.cells.marks import Marks
from daskelm.data.containers.pairing import in_one_order
from daskelm.data.containers.recognition import Container, as_container
from daskelm.data.grids.field import Field
from daskelm.data.long_integers import are_long, checked_column, may_be_long
from daskelm.data.rows import checked_numbers
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray, Mask
from daskelm.linalg.sparse import SparseRows

# What NaN in X means: an error, a cell to fill in, or a row to leave out.
type Gaps = Literal["refuse", "fill", "mask"]


@dataclass(frozen=True)
class Labels:
    """What to call a result, and the entries along its second axis if it has one."""

    name: str
    axis: str
    entries: HostArray | None = None
    is_for_sklearn: bool = False  # which indexes such results as arrays, so pandas will not do
    field: Field | None = None  # the grid and the attributes of the target, if this is like it


@dataclass(frozen=True)
class Check:
    columns: Columns
    gaps: Gaps = "refuse"
    marks: Marks | None = None
    one_of: tuple[int, ...] | None = None  # a row is masked without all of these, not without any

    def __call__(self, x: Any) -> tuple[HostArray, Mask | None]:
        """A chunk of X as checked numbers and, if any rows are masked, which are not."""
        x = checked_numbers(x, "X", self.columns.names, allow_nan=self.gaps != "refuse")
        if self.marks and isinstance(x, np.ndarray):
            x = self.marks.blanked(x, self.columns)
        if longitudes := self.columns.longitudes:  # one place is one number, in either convention
            x = x.astype(np.result_type(x.dtype, np.float32))
            x[:, longitudes] %= 360
        if self.gaps == "mask" and x.dtype.kind == "f" and np.isnan(x.min(initial=0)):
            missing = np.isnan(x)
            if self.one_of is None:
                return x, ~missing.any(axis=1)
            if self.one_of:
                return x, ~missing[:, self.one_of].all(axis=1)
        return x, None


@dataclass(frozen=True)
class _WholeNumberCheck(Check):
    """For the first fit of an array that may hold ids."""

    def __call__(self, x: Any) -> tuple[HostArray, Mask | None]:
        numbers, usable = super().__call__(x)
        if isinstance(numbers, np.ndarray) and are_long(numbers):
            for place, column in enumerate(numbers.T):
                checked_column(np.asarray(x)[:, place], column, self.columns.label(place))
        return numbers, usable


def first_check_for(dtype: Any) -> type[Check]:
    return _WholeNumberCheck if may_be_long(dtype) else Check


@dataclass(frozen=True)
class Features:
    array: Container  # (row, column)
    check: Check

    @property
    def columns(self) -> Columns:
        return self.check.columns

    def paired(self, others: dict[str, Any]) -> dict[str, Any]:
        """y, weights or folds, in the order of X's rows as far as their labels tell it."""
        return in_one_order(others)

    def beside(self, others: dict[str, Any]) -> dict[str, Container]:
        """X, under "x", and y, weights or folds as arrays along the same rows."""
        return {"x": self.array} | {field: as_container(data) for field, data in others.items()}

    def beside_results(self, others: dict[str, Any], labels: Labels) -> dict[str, Container]:
        """The same, in the order in which `mapped` takes the rows for such results."""
        return self.beside(others)

    def fingerprint(self, others: dict[str, Any]) -> str | None:
        """Text that changes whenever these rows do, where that is known without reading them."""
        return None

    def times(self) -> Any:
        """Each row's, in seconds, if an index or a coordinate has them. Else None."""
        return None

    def require_fixed_order(self) -> None:
        """Raises if the user could not tell which row a result belongs to."""

    def mapped(self, apply: Callable[[Container], Any], labels: Labels) -> Any:
        """apply(the matrix), with X's labels."""
        return apply(self.array)


def array_features(data: Any, expected: Columns | None, model: str) -> Features:
    array = as_container(data)
    if array.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one feature, X.reshape(1, -1) for one row."
        )
    if array.shape[1] != array.shape[1]:  # NaN
        raise InputError("The width of X is unknown. Call X.compute_chunk_sizes() first.")
    columns = require_columns(Columns(array.shape[1]), array.shape)
    if expected is not None:
        expected.positions_in(columns, model)
        if expected.kinds and ({*expected.kinds} != {"number"} or isinstance(array, SparseRows)):
            raise InputError("The model was fitted on a table. Pass a DataFrame with its columns.")
        if expected.longitudes:
            columns = replace(columns, longitudes=expected.longitudes)
        return Features(array, Check(columns))
    return Features(array, first_check_for(array.dtype)(columns))


def require_columns(columns: Columns, shape: Any) -> Columns:
    if not columns.count:
        raise InputError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    return columns


def holds_times(index: Any) -> bool:
    """Of pandas or xarray, which has its own for the calendars of climate models."""
    return index.dtype.kind in "mM" or type(index).__name__ in ("PeriodIndex", "CFTimeIndex")


def seconds_of(index: Any) -> HostArray:
    """Numbers stay as they are."""
    is_date = holds_times(index) and index.dtype.kind != "m"
    return as_numbers(index, "date" if is_date else "number", "of times").astype(np.float64)
