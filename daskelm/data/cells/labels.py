"""Class and fold labels: numbers, text or dates, held in plain NumPy dtypes."""

import numpy as np

from daskelm.data.rows import checked_numbers
from daskelm.errors import InputError
from daskelm.linalg.arrays import HostArray, Integers


def checked_labels(values: HostArray, name: str) -> HostArray:
    if values.dtype.kind in "OT":
        kinds = {issubclass(kind, str) for kind in set(map(type, values.ravel().tolist()))}
        values = np.array(values.tolist()).reshape(values.shape)
        if len(kinds) > 1 or values.dtype.kind == "O":
            raise InputError(
                f"Unknown label type: {name} has missing labels, or labels of mixed or other "
                "types. Give all text or all numbers, as with astype(str), and drop the rows "
                "that have no label."
            )
    if (
        values.dtype.kind == "f"
        and (np.isfinite(values) & (np.abs(values) >= np.float64(2**53))).any()
    ):
        raise InputError(
            f"{name} has labels of 16 digits or more as floats, which cannot keep them apart. "
            "Give them as text or integers (--categorical)."
        )
    if values.dtype.kind in "mM" and np.isnat(values).any():
        raise InputError(f"{name} contains NaT. Drop the rows that have no label.")
    return np.asarray(values if values.dtype.kind in "USmM" else checked_numbers(values, name))


def checked_classes(classes: object) -> HostArray | None:
    return None if classes is None else checked_labels(np.asarray(classes), "classes").ravel()


def union(known: HostArray, more: HostArray) -> HostArray:
    _require_comparable(known, more)
    return known if np.isin(more, known).all() else np.union1d(known, more)


def positions(labels: HostArray, known: HostArray) -> Integers:
    """Where each label stands in `known`, or -1."""
    _require_comparable(known, labels)
    order = np.argsort(known)
    nearest = order[np.searchsorted(known, labels, sorter=order).clip(max=len(known) - 1)]
    return np.where(known[nearest] == labels, nearest, -1)


def known_positions(labels: HostArray, known: HostArray, what: str) -> Integers:
    found = positions(labels, known)
    if (found < 0).any():
        raise InputError(
            f"The model has learned no row with the {what} {labels[found.argmin()].item()!r}. "
            "Pass rows that it has learned; a perceptron's classes are those of its first fit."
        )
    return found


def _require_comparable(known: HostArray, labels: HostArray) -> None:
    kinds = {"f" if array.dtype.kind in "biu" else array.dtype.kind for array in (known, labels)}
    if len(kinds) > 1 and len(known) and len(labels):
        raise InputError(
            f"Labels such as {labels[0].item()!r} cannot be mixed with labels such as "
            f"{known[0].item()!r}. Convert them to one type."
        )
