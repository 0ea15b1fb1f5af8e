"""A table's columns: their names and kinds, and their cells as numbers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

import numpy as np

from daskelm.data.cells.codes import codes_among, hashed, spelling, spellings
from daskelm.data.cells.recording import record
from daskelm.errors import InputError
from daskelm.features.encoders.encoder import Kind, Role
from daskelm.linalg.arrays import Floats, HostArray

MAX_COLUMNS = 1_000_000
_FEW_CATEGORIES = 2048
_LAG = re.compile(r"_lag\d+$")
_NUMBER_CONTENTS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "timedelta"}


class Axis(TypedDict):
    """A dimension of an xarray object that runs along a row, in the form that stores hold."""

    dim: str
    size: int
    coordinate: str | None  # the one whose values are the labels
    labels: list[float] | list[str] | None


@dataclass(frozen=True)
class Columns:
    """What a model knows of the form of its X."""

    count: int
    names: tuple[str, ...] | None = None
    kinds: tuple[Kind, ...] | None = None  # None for bare numbers, which may not have gaps
    sample_dims: tuple[str, ...] = ()  # of an xarray object
    feature_dims: tuple[str, ...] = ()
    feature_axes: tuple[Axis, ...] = ()  # without them, entries go by position
    # Whether a cell is filled in where it lacks some variables, and every calendar has one year.
    follows_cf: bool = False
    labels: tuple[str, ...] | None = None  # of a table whose columns are not named with text
    longitudes: tuple[int, ...] = ()  # the positions of numbers that are periodic, in degrees
    masked: tuple[int, ...] = ()  # those of a map's cells that had no value in the first fit
    # Each column's, if an xarray object stated any. Two spellings can mean the same.
    units: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def labelled(cls, labels: Sequence[Any]) -> Columns:
        names = text_names(labels)
        return cls(len(labels), names, labels=None if names else label_texts(labels))

    def __post_init__(self) -> None:
        if self.count > MAX_COLUMNS:
            raise InputError(
                f"X has {self.count:,} columns, and the limit is {MAX_COLUMNS:,}. Check that its "
                "rows come first, or select features."
            )
        if self.names and len(set(self.names)) < len(self.names):
            raise InputError("X has two columns with the same name. Rename or drop one.")

    def positions_in(self, given: Columns, model: str) -> list[int] | None:
        """Where these columns stand among those given, or None if they are just the same."""
        own, theirs = self.names or self.labels, given.names or given.labels
        if own and theirs and own != theirs and not _go_by_position(own, theirs):
            places = {name: place for place, name in enumerate(theirs)}
            if missing := [name for name in own if name not in places]:
                raise InputError(
                    f"X lacks {len(missing)} of the model's features, such as {missing[0]!r}. "
                    "Columns are matched by name."
                )
            if len(places) < len(theirs) or len({*own}) < len(own):
                raise InputError("X has two columns with the same name. Rename or drop one.")
            return [places[name] for name in own]
        if given.count != self.count:
            raise InputError(
                f"X has {given.count} features, but {model} is expecting {self.count} "
                "features as input. Pass the columns that it was fitted on."
            )
        return None

    def arranged(self, values: Any) -> Any:
        """Values for each column, in the order of the columns if they are a labelled Series."""
        if not hasattr(values, "iloc"):
            return values
        try:
            positions = self.positions_in(Columns.labelled(values.index), "the model")
        except InputError:
            raise InputError(
                "The index of the given scaling does not match the columns of X. They are "
                "matched by name."
            ) from None
        return values if positions is None else values.iloc[positions]

    @property
    def roles(self) -> list[Role]:
        """What the encoders take each column for."""
        special: dict[int, Role] = dict.fromkeys(self.longitudes, "longitude")
        special |= dict.fromkeys(self.masked, "masked")
        kinds: Sequence[Kind] = self.kinds or ["number"] * self.count
        return [special.get(place, kind) for place, kind in enumerate(kinds)]

    @property
    def has_lags(self) -> bool:
        """By the names that `lagged` gives, which outlast slicing, computing and files."""
        return any(_LAG.search(name) for name in self.names or () if "_lag" in name)

    def named_as(self, given: Columns) -> Columns:
        """These columns, with the given names where they have none, for messages."""
        return self if self.names else replace(self, names=given.names)

    def label(self, index: int) -> str:
        return (
            repr(self.names[index])
            if self.names
            else self.labels[index]
            if self.labels
            else str(index)
        )


def text_names(names: Sequence[Any]) -> tuple[str, ...] | None:
    """None unless some are text, as scikit-learn has it for `feature_names_in_`."""
    return tuple(map(str, names)) if any(isinstance(name, str) for name in names) else None


def label_texts(labels: Sequence[Any]) -> tuple[str, ...]:
    """Numbers, dates and the tuples of a MultiIndex, as a file's header would spell them."""
    return tuple(
        str(tuple(map(spelling, label))) if isinstance(label, tuple) else spelling(label)
        for label in labels
    )


def positional_labels(count: int) -> tuple[str, ...]:
    """What pandas calls columns that were given no names."""
    return tuple(map(str, range(count)))


def _go_by_position(own: tuple[str, ...], theirs: tuple[str, ...]) -> bool:
    only_count = any(labels == positional_labels(len(labels)) for labels in (own, theirs))
    return only_count and {*own}.isdisjoint(theirs)


def kind_of(values: Any) -> Kind:
    """Of a pandas Series or a NumPy array."""
    import pandas as pd

    if values.dtype == object:
        content = pd.api.types.infer_dtype(values)
        if content in ("date", "datetime", "datetime64") or (
            len(values) and _is_calendar_date(values)
        ):
            return "date"
        return "number" if content in _NUMBER_CONTENTS else "category"
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return "date"
    is_number = values.dtype.kind in "bm" or pd.api.types.is_numeric_dtype(values.dtype)
    return "number" if is_number else "category"


def as_numbers(
    values: Any, kind: Kind, label: str, *, fitting: bool = False, known: Floats | None = None
) -> HostArray:
    """One column in the form that the encoders take. `known` are the codes of its categories."""
    import pandas as pd

    if kind == "number" and isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf":
        return np.asarray(values)
    column = pd.Series(values, copy=False)
    require_no_vectors(column, label)
    try:
        if kind == "category":
            return _hashed(column, label, fitting, known)
        if kind == "date":
            return _seconds(column)
        if column.dtype.kind == "c":
            raise TypeError("Complex data not supported")
        return np.asarray(_as_numeric(column).to_numpy(np.float64, na_value=np.nan))
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise InputError(
            f"Column {label} cannot be read as {kind} values: {error}. Convert it, or drop it."
        ) from None


def side_by_side(columns: Sequence[HostArray]) -> HostArray:
    """A matrix of columns, or of runs of columns, in the narrowest dtype that loses nothing."""
    if len(columns) == 1 and columns[0].ndim == 2:
        return columns[0]
    narrow = all(np.can_cast(column.dtype, np.float32) for column in columns)
    runs = [column[:, None] if column.ndim == 1 else column for column in columns]
    matrix = np.empty((len(runs[0]), sum(r.shape[1] for r in runs)), "f4" if narrow else "f8")
    height = max(512, 2**16 // matrix.shape[1])  # transposing a strip at a time stays in cache
    for start in range(0, len(matrix), height):
        rows = slice(start, start + height)
        matrix[rows] = np.concatenate([run[rows].T for run in runs]).T
    return matrix


def require_no_vectors(column: Any, label: str) -> None:
    if _holds_vectors(column):
        raise InputError(
            f"Column {label} holds vectors, lists or records. Give each of their entries a column "
            "of its own, or drop it."
        )


def _holds_vectors(column: Any) -> bool:
    if stored := getattr(column.dtype, "pyarrow_dtype", None):
        return bool(getattr(stored, "storage_type", stored).num_fields)
    first = next(iter(column.dropna()), None) if column.dtype == object else None
    if isinstance(first, tuple):  # which can also name a category, such as ("a", 1)
        return any(isinstance(entry, float) for entry in first)
    return isinstance(first, list | dict | set | np.ndarray)


def _as_numeric(column: Any) -> Any:
    import pandas as pd

    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind == "m":
        return column.dt.total_seconds()
    if isinstance(column.dtype, pd.StringDtype):  # Dask makes text of truth values with gaps
        column = column.replace({"True": "1", "False": "0"})
    if isinstance(column.dtype, pd.ArrowDtype) and "decimal" in str(column.dtype):
        return column.astype("string[pyarrow]").astype("float64[pyarrow]")  # correctly rounded
    return pd.to_numeric(column)


def _hashed(column: Any, label: str, fitting: bool, known: Floats | None) -> Floats:
    import pandas as pd

    places, distinct = pd.factorize(column)
    texts = spellings(distinct)
    if fitting and column.dtype.name != "category":
        _require_not_numbers(texts, label)
    if known is None:
        codes = hashed(texts)
    else:
        codes = codes_among(known, texts, np.bincount(places + 1, minlength=len(texts) + 1)[1:])
    if 2 * len(codes) <= max(len(places), _FEW_CATEGORIES):  # else they are likely ids
        record(codes, as_given(distinct, texts))
    return np.asarray(np.append(codes, np.nan)[places])


def as_given(values: Any, texts: HostArray) -> HostArray:
    """Text as it came, and the spelling of any other value."""
    pairs = zip(np.asarray(values, object).tolist(), texts.tolist(), strict=True)
    return np.array([value if isinstance(value, str) else text for value, text in pairs], object)


def _require_not_numbers(texts: HostArray, label: str) -> None:
    import pandas as pd

    if len(texts) < 5:
        return
    some = pd.Series(texts[:1000], dtype=object).str.replace(",", ".")
    numbers = pd.to_numeric(some, errors="coerce")
    odd = texts[:1000][numbers.isna().to_numpy()]
    is_suspect = len(odd) or (numbers % 1 > 0).any()  # codes such as "01234" are categories
    if len(odd) <= len(some) / 5 and is_suspect:
        raise InputError(
            f"Column {label} holds numbers as text{f', and also {odd[0]!r}' if len(odd) else ''}. "
            'Convert it with pandas.to_numeric(errors="coerce"), or mark it as categories with '
            'astype("category") (--categorical).'
        )


def _seconds(column: Any) -> Floats:
    import pandas as pd

    if column.dtype == object and len(column) and _is_calendar_date(column):
        from xarray import CFTimeIndex

        return np.asarray(CFTimeIndex(column.to_numpy()).asi8 / 1e6)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind in "iuf" and column.notna().any():
        raise TypeError("it holds plain numbers")
    if column.dtype.kind != "M" or isinstance(column.dtype, pd.ArrowDtype):
        column = pd.to_datetime(column, utc=True, format="ISO8601")
    times = column.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us"))
    return np.asarray((times - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _is_calendar_date(values: Any) -> bool:
    """As climate models' files have, through cftime."""
    return hasattr(next(iter(values)), "calendar")
