"""Whole numbers that are too long, and too close together, for float64 to tell apart."""

from typing import Any

import numpy as np

from daskelm.data.identity import Keys, row_keys, salted
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray

EXACT = 2**53  # float64 holds every whole number up to this
LONG = EXACT // 16  # from here, the scaling can take a difference of 1 for rounding
_FEWEST_EQUAL = 16


def may_be_long(dtype: Any) -> bool:
    """Decimals and Python's integers are objects."""
    return bool(dtype.kind in "iuO" and getattr(dtype, "itemsize", 8) >= 8)


def are_long(numbers: HostArray) -> bool:
    low, high = (float(end.reduce(numbers, None, initial=0)) for end in (np.fmin, np.fmax))
    return max(-low, high) >= LONG


def require_apart(values: Any, label: str) -> None:
    """Refuse a column of ids that would count as equal. Amounts and times only lose digits."""
    import pandas as pd

    present = pd.Series(values, copy=False).dropna()
    if present.dtype.kind in "iu":
        exact = np.sort(pd.unique(present.to_numpy()))
    elif pd.api.types.infer_dtype(present) in ("integer", "decimal"):
        exact = np.sort(pd.unique(present.to_numpy(object)))
    else:
        return
    rounded = exact.astype(np.float64)
    if len(exact) == 1:  # as in a file for each id, whose neighbours lie in the other files
        is_lost = len(present) >= _FEWEST_EQUAL and exact.tolist() != rounded.tolist()
        place = 0
    else:
        differences = np.diff(rounded)
        place = int(differences.argmin())
        is_lost = not differences[place] or np.ptp(rounded) <= 16 * np.spacing(abs(rounded[0]))
    if is_lost:
        raise InputError(
            f"Column {label} holds whole numbers such as {exact[place]}, which are too long to be "
            'told from their neighbours as floats. If they are ids, use astype("category") in a '
            "table (--categorical), or drop them. If they are amounts or times, subtract a round "
            "number from them, or convert them to floats or dates."
        )


def checked_column(values: Any, numbers: HostArray, label: str) -> HostArray:
    """The numbers that these values have become, unless that has made different ones equal."""
    if may_be_long(values.dtype) and are_long(numbers):
        require_apart(values, label)
    return numbers


def label_keys(labels: HostArray) -> Keys:
    """Like `row_keys`, which rounds numbers to float64, but with every digit of long ones."""
    keys = row_keys(labels)
    if labels.dtype.kind not in "iu" or labels.dtype.itemsize < 8:
        return keys
    return np.where(np.abs(labels) > EXACT, salted(keys, labels % 2**16), keys)
