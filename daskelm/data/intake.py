"""From raw chunks of X, y, weights and folds to checked rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from daskelm.data.cells.labels import checked_labels
from daskelm.data.cells.marks import Marks
from daskelm.data.containers.matrix import Check
from daskelm.data.grids.field_cells import Cells
from daskelm.data.rows import Rows, checked_numbers, checked_weights
from daskelm.data.subsets.holdouts import RowFilter
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray, Mask

ARGUMENTS = {"x": "X", "y": "y", "weight": "sample_weight", "fold": "folds", "batch": "batch"}
ARGUMENTS |= {"series": "series", "time": "the index of times"}


@dataclass(frozen=True)
class Intake:
    check: Check
    y_is_labels: bool
    share: RowFilter | None = None
    cells: Cells | None = None  # of a y that is a field
    fills_targets: bool = True  # or else its gaps stay NaN, to be left out of a score

    def rows(self, raw: dict[str, Any]) -> Rows:
        require_equal_lengths(raw)
        x, usable = self.check(raw["x"])
        others = {field: np.asanyarray(values) for field, values in raw.items() if field != "x"}
        if self.cells:
            others["y"], has_values = self._field(self.cells, others["y"])
            usable = has_values & (True if usable is None else usable)
        elif self.check.gaps != "refuse":
            usable = _has_value(others["y"], self.check.marks) & (
                True if usable is None else usable
            )
        n_skipped = 0 if usable is None else len(x) - int(usable.sum())
        if n_skipped:
            x, others = x[usable], {field: values[usable] for field, values in others.items()}
        if self.y_is_labels:
            y = checked_labels(others["y"], "y")
        else:
            y = checked_numbers(others["y"], "y", allow_nan=not self.fills_targets)
        rows = Rows(
            x,
            y[:, 0] if y.shape[1:] == (1,) else y,
            checked_weights(others["weight"]) if "weight" in others else None,
            checked_labels(others["fold"], "folds") if "fold" in others else None,
            batch=checked_labels(others["batch"], "batch") if "batch" in others else None,
        )
        if rows.weight is not None and not rows.weight.all():
            rows = rows[rows.weight > 0]
        if self.share and len(rows):
            rows = rows.with_identities()
            rows = rows[self.share.contains(rows)]
        return replace(rows, n_skipped=n_skipped) if n_skipped else rows

    def _field(self, cells: Cells, y: HostArray) -> tuple[HostArray, Mask]:
        if self.check.marks:
            y = np.where(self.check.marks.among(y), np.nan, y)
        taken, usable = cells.taken(y, fills=self.fills_targets)
        if self.y_is_labels and taken.dtype.kind == "f":  # only a filled gap is not 0 or 1
            taken = np.where(np.isnan(y[:, cells.learned]), taken > 0.5, taken)
        return taken, usable


def require_equal_lengths(columns: dict[str, Any]) -> None:
    n_rows = columns["x"].shape[0]
    for field, array in columns.items():
        if array.shape[0] != n_rows:
            raise InputError(
                f"X has {n_rows:,} rows but {ARGUMENTS[field]} has {array.shape[0]:,}: "
                "inconsistent numbers of samples. Pass one entry per row of X."
            )


def _has_value(y: HostArray, marks: Marks | None) -> Mask:
    import pandas as pd

    present: Mask = pd.notna(y) & ~marks.among(y) if marks else pd.notna(y)
    return np.asarray(present.all(axis=1)) if y.ndim == 2 else present
