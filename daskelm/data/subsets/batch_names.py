"""The names of batches."""

from typing import Any

import numpy as np

from daskelm.errors import InputError

UNNAMED = ""
MAX_BATCHES = 10_000


def batch_name(label: Any) -> str:
    """The same for 7, 7.0 and "7", and for a day in any unit."""
    if isinstance(label, np.datetime64):
        return str(np.datetime_as_string(label, unit="auto"))
    if hasattr(label, "isoformat"):
        return batch_name(np.datetime64(label))
    if isinstance(label, float | np.floating) and float(label).is_integer():
        return str(int(label))
    if not isinstance(label, str | int | float | np.number | np.bool_) and not hasattr(
        label, "freq"
    ):
        raise InputError(f"A batch's name must be text, a number or a date, not {label!r}.")
    return str(label)
