"""How a model reads its rows. The store keeps this, so Python and the commands read alike."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from daskelm.data.cells.columns import Columns
from daskelm.data.cells.marks import Marks
from daskelm.data.containers.matrix import Features
from daskelm.data.containers.recognition import is_dask_frame, is_instance
from daskelm.data.readers.request import Options
from daskelm.data.subsets.holdouts import AllBut, Groups, Period, RandomRows, RowFilter
from daskelm.errors import InputError
from daskelm.linalg.sparse import SparseRows


@dataclass(frozen=True)
class ReadingOptions:
    """The choices about rows that a fit makes for every later call on its model.

    Parameters
    ----------
    missing : sequence of str or float
        Values in X or y that mean no value, such as -999.
    date_format : str, optional
        The form of dates that come as text, such as "%d/%m/%Y".
    holdout : float, optional
        A share of the rows that the model never learns, in the fit or in any update. A row's
        values decide whether it is among them. ``evaluate(held_out=True)`` scores on them.
        In a fit with `folds`, whole folds are held out instead.
    time : str, optional
        A column of X with dates or numbers. The holdout is then the fit's latest rows.
    weight, folds, batch_by : str, optional
        The columns in which the commands find the weights, fold labels and batch labels.
    held_out_period, held_out_groups : tuple
        The times or the groups that the fit has found to make up its holdout.
    lags : mapping
        How ``daskelm fit --lags`` has made rows of a table, for the later commands to do alike.
    conventions : mapping
        What the training files showed of their own form, such as the decimal mark. It settles
        what later files leave open.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from daskelm import ELMRegressor, ReadingOptions
    >>> X = pd.DataFrame({"depth": np.r_[-999, np.arange(99.0)]})
    >>> ELMRegressor(8).fit(X, np.arange(100), reading=ReadingOptions(missing=[-999])).n_missing_
    {'depth': 1}
    """

    missing: tuple[str, ...] = ()
    date_format: str | None = None
    holdout: float | None = None
    weight: str | None = None
    folds: str | None = None
    time: str | None = None
    batch_by: str | None = None
    held_out_period: tuple[float, ...] = ()
    held_out_groups: tuple[int, ...] = ()
    lags: Mapping[str, Any] = field(default_factory=dict)
    conventions: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        marks: Any = self.missing if isinstance(self.missing, list | tuple) else [self.missing]
        object.__setattr__(self, "missing", tuple(str(mark) for mark in marks if mark is not None))
        for name in ("held_out_period", "held_out_groups"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if self.holdout is not None and not 0 < self.holdout < 1:
            raise InputError(
                f"holdout (--holdout) is a share between 0 and 1, such as 0.2, not {self.holdout}."
            )

    def time_column(self, columns: Columns) -> int:
        """Find `time` among a model's columns.

        Parameters
        ----------
        columns : Columns

        Returns
        -------
        int
        """
        names = columns.names or ()
        if self.time not in names:
            raise InputError(f"The time column {self.time!r} must be among the features.")
        if columns.kinds and columns.kinds[names.index(self.time)] == "category":
            raise InputError(f"The time column {self.time!r} must hold dates or numbers, not text.")
        return names.index(self.time)

    def to_json(self) -> dict[str, Any]:
        """The stored form, from which ``ReadingOptions(**record)`` restores these options.

        Returns
        -------
        dict
        """
        return asdict(self)


@dataclass(frozen=True)
class Reader:
    """Applies reading options to rows in any container."""

    options: ReadingOptions = field(default_factory=ReadingOptions)

    @cached_property
    def marks(self) -> Marks | None:
        if not (texts := self.options.missing):
            return None
        return Marks.of(texts, tuple(Options(missing=texts).missing_numbers))

    def learned(self, columns: Columns) -> RowFilter | None:
        return AllBut(self.held_out(columns)) if self.options.holdout else None

    def held_out(self, columns: Columns) -> RowFilter:
        options = self.options
        if not options.holdout:
            raise InputError("The model holds out no rows. Fit it with a holdout, or pass others.")
        if options.held_out_period:
            return Period(options.time_column(columns), *options.held_out_period)
        return (
            Groups(options.held_out_groups)
            if options.held_out_groups
            else RandomRows(options.holdout)
        )

    def marking(self, features: Features, columns: Columns) -> Features:
        """Features whose marks count as missing, for a model of these columns."""
        if self.marks is None or isinstance(features.array, SparseRows):
            return features
        gaps = features.check.gaps
        if gaps == "refuse":
            gaps = "fill" if columns.kinds else "mask"
        return replace(features, check=replace(features.check, gaps=gaps, marks=self.marks))

    def parsed(self, data: Any, columns: Columns) -> Any:
        """A table in which numbers and dates that came as text are read as a file's would be."""
        is_table = is_instance(data, "pandas", "DataFrame") or is_dask_frame(data)
        if not (is_table and (self.marks or self.options.date_format) and data.ndim == 2):
            return data
        for name, kind in zip(columns.names or (), columns.kinds or (), strict=False):
            if kind == "category" or name not in data.columns or data[name].dtype.kind not in "OU":
                continue
            cells = data[name].mask(data[name].isin([*self.options.missing]))
            if kind == "date" and self.options.date_format:
                cells = self._dates(cells)
            data = data.copy(deep=False)
            data[name] = cells
        return data

    def _dates(self, cells: Any) -> Any:
        if is_dask_frame(cells):
            return cells.map_partitions(self._dates, meta=(cells.name, "datetime64[us]"))
        import pandas as pd

        try:
            return pd.to_datetime(cells, format=self.options.date_format, utc=True)
        except ValueError:
            return cells  # to be read as ISO dates, or refused by the column's name
