"""scikit-learn's splitters and lists of splits, as one fold label per row."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from daskelm.data.containers.recognition import is_instance
from daskelm.data.schema import MAX_FOLDS, require_few
from daskelm.data.source import AlignedData
from daskelm.errors import InputError
from daskelm.linalg.arrays import Integers


def with_split_folds(data: AlignedData, cv: Any) -> AlignedData:
    """The data with a fold label for each row, if `cv` lays out splits and it has none yet."""
    if cv is None or isinstance(cv, Integral) or "fold" in data.columns or is_forward(cv):
        return data
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(
            f'cv must be None, a number of folds, "forward", a splitter or splits, not {cv!r}.'
        )
    return with_folds(data, _fold_labels(cv, data))


def with_folds(data: AlignedData, folds: Integers) -> AlignedData:
    return replace(data, columns=data.columns | {"fold": folds}, fingerprint=None)


def _fold_labels(cv: Any, data: AlignedData) -> Integers:
    n_rows = data.n_rows
    if n_rows is None:
        raise InputError("Splits need a known number of rows. Pass cv as a number, or folds=.")
    if "Group" in type(cv).__name__:
        raise InputError("That splitter needs groups. Pass folds= with a label per row instead.")
    if is_forward_splitter(cv):
        return _stretches(cv, n_rows)
    if hasattr(cv, "split"):
        cv = cv.split(np.empty((n_rows, 0)), np.asarray(data.columns["y"]))
    folds = np.full(n_rows, -1)
    for index, (training, test) in enumerate(cv):
        require_few(index + 1, MAX_FOLDS, "folds")
        if (folds[test] >= 0).any() or len(folds[training]) + len(folds[test]) != n_rows:
            raise _not_a_partition()
        folds[test] = index
    if (folds < 0).any():
        raise _not_a_partition()
    return folds


def is_forward(cv: Any) -> bool:
    return isinstance(cv, str) and cv == "forward"


def is_forward_splitter(cv: Any) -> bool:
    return is_instance(cv, "sklearn.model_selection", "TimeSeriesSplit")


def _stretches(splitter: Any, n_rows: int) -> Integers:
    """The rows before the first test set are fold 0, and each test set is a further fold."""
    if splitter.gap or splitter.max_train_size:
        raise InputError("TimeSeriesSplit can have no gap or max_train_size here.")
    starts = [test[0] for _, test in splitter.split(np.empty((n_rows, 0)))]
    require_few(len(starts) + 1, MAX_FOLDS, "folds")
    return np.searchsorted(starts, np.arange(n_rows), side="right")


def _not_a_partition() -> InputError:
    return InputError(
        "The test sets of cv must partition the rows, and each split must train on all other "
        "rows. Use KFold, StratifiedKFold or a number, or pass folds= with a label per row."
    )
