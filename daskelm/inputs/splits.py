"""scikit-learn's splitters and lists of splits, as one fold label per row."""

from typing import Any

import numpy as np

from daskelm.errors import InputError
from daskelm.inputs.schema import MAX_FOLDS, require_few
from daskelm.inputs.source import Table
from daskelm.numerics.arrays import Integers


def fold_labels(cv: Any, table: Table) -> Integers:
    n_rows = table.n_rows
    if n_rows is None:
        raise InputError("Splits need a known number of rows. Pass cv as a number, or folds=.")
    if hasattr(cv, "split"):
        cv = cv.split(np.empty((n_rows, 0)), np.asarray(table.columns["y"]))
    folds = np.full(n_rows, -1)
    for index, (training, test) in enumerate(cv):
        require_few(index + 1, MAX_FOLDS, "folds")
        if (folds[test] >= 0).any() or len(folds[training]) + len(folds[test]) != n_rows:
            raise _not_a_partition()
        folds[test] = index
    if (folds < 0).any():
        raise _not_a_partition()
    return folds


def _not_a_partition() -> InputError:
    return InputError(
        "The test sets of cv must partition the rows, and each split must train on all other "
        "rows. Use KFold, StratifiedKFold or a number, or pass folds= with a label per row."
    )
