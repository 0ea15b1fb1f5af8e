"""How raw targets and fold labels become the kernel's numbers, and outputs become labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from daskelm.data.cells import labels
from daskelm.data.cells.columns import Columns
from daskelm.data.grids.field import Field
from daskelm.data.rows import Rows
from daskelm.data.series.memory_of_series import SeriesMemory
from daskelm.errors import InputError
from daskelm.linalg.arrays import Floats, HostArray, Integers
from daskelm.linalg.kernel import Examples

type Task = Literal["regression", "classification", "multilabel"]
MAX_CLASSES = 4096
MAX_FOLDS = 1024


@dataclass(frozen=True)
class Schema:
    task: Task
    y_shape: tuple[int, ...]  # of one row's target
    columns: Columns
    target_name: str | None = None
    target_columns: tuple[str, ...] = ()
    classes: HostArray | None = None  # ascending
    class_weight: Floats | None = None
    bands_weights: bool = False  # the first fit's sample weights took many values
    hashed_folds: int = 1  # a row with no fold label goes to fold (identity mod this)
    fold_labels: HostArray | None = None  # in the order of the folds
    holds_out_one_in: int = 0  # if set, this share of the rows, by identity, is fold 1 of 2
    n_skipped: int = 0  # rows of the first fit
    n_missing: Mapping[str, int] = field(default_factory=dict)  # its empty cells, by column
    target_field: Field | None = None  # of a y that was a DataArray
    series: SeriesMemory | None = None  # where the rows are steps, for nodes that have a state

    @property
    def n_targets(self) -> int:
        return len(self.classes) if self.classes is not None else (*self.y_shape, 1)[0]

    @property
    def target_labels(self) -> HostArray:
        """The name of each target that is learned, or else its position in y."""
        cells = self.target_field and self.target_field.cells
        return self.y_labels[cells.learned] if cells else self.y_labels

    @property
    def y_labels(self) -> HostArray:
        """The same for every column of y, with the masked cells of a field."""
        width = self.target_field.size if self.target_field else (*self.y_shape, 1)[0]
        names = self.target_columns or self.target_names
        return np.array(names) if len(names) == width else np.arange(width)

    @property
    def target_names(self) -> tuple[str, ...]:
        """What to look for in a file."""
        return (self.target_name,) if self.target_name else self.target_columns

    @property
    def is_binary(self) -> bool:
        return self.task == "classification" and self.n_targets == 2

    @property
    def n_folds(self) -> int:
        return self.hashed_folds if self.fold_labels is None else len(self.fold_labels)

    @property
    def labels_of_folds(self) -> HostArray:
        return np.arange(self.n_folds) if self.fold_labels is None else self.fold_labels

    @property
    def fold_rule(self) -> tuple[int, int, bool]:
        """What decides a row's fold, but for the labels that there are."""
        return self.hashed_folds, self.holds_out_one_in, self.fold_labels is None

    @property
    def class_weights_by_label(self) -> dict[Any, float]:
        """Those that are not 1."""
        if self.classes is None or self.class_weight is None:
            return {}
        pairs = zip(self.classes.tolist(), self.class_weight.tolist(), strict=True)
        return {label: weight for label, weight in pairs if weight != 1}

    def require_y_shape(self, shape: tuple[int, ...]) -> None:
        if (*shape, 1)[0] != (*self.y_shape, 1)[0]:
            raise InputError(
                f"y has {(*shape, 1)[0]} column(s), but the model was fitted on "
                f"{(*self.y_shape, 1)[0]}. Pass the same targets."
            )

    def examples(self, rows: Rows) -> Examples:
        """Every row, even one of a class that weighs nothing."""
        if self.classes is None:
            targets = rows.y[:, None] if rows.y.ndim == 1 else rows.y
        else:
            targets = labels.known_positions(rows.y, self.classes, "class")
        weights = self.weights(rows.y, rows.weight)
        return Examples(rows.inputs(), targets, weights, self._folds(rows))

    def weights(self, y: HostArray, given: Floats | None) -> Floats | None:
        """Each row's weight, times its class's."""
        if self.classes is None or self.class_weight is None:
            return given
        return self.class_weight[labels.positions(y, self.classes)] * (
            1 if given is None else given
        )

    def _folds(self, rows: Rows) -> Integers | None:
        if rows.fold is not None and self.fold_labels is not None:
            return labels.known_positions(rows.fold, self.fold_labels, "fold label")
        if self.hashed_folds == 1:
            return None
        period = np.uint64(self.holds_out_one_in or self.hashed_folds)
        remainders = (rows.identities() % period).astype(np.int64)
        return np.where(remainders, 0, 1) if self.holds_out_one_in else remainders

    def with_classes(self, seen: HostArray) -> Schema:
        """Know `seen` too. A new class has weight 1."""
        if self.classes is None:
            return replace(self, classes=np.unique(seen))
        classes, weight = labels.union(self.classes, seen), None
        require_few(len(classes), MAX_CLASSES, "classes")
        if self.class_weight is not None:
            weight = np.ones(len(classes))
            weight[labels.positions(self.classes, classes)] = self.class_weight
        return replace(self, classes=classes, class_weight=weight)

    def with_class_weight(self, rule: str | Mapping[Any, float], totals: Floats) -> Schema:
        """Apply scikit-learn's `class_weight`, given each class's total sample weight."""
        assert self.classes is not None
        if isinstance(rule, str):
            present = totals > 0
            weight = np.ones(len(totals))
            weight[present] = totals.sum() / (present.sum() * totals[present])
            return replace(self, class_weight=weight)
        names = self.classes.tolist()
        if (strays := [key for key in rule if key not in names]) and set(names) - set(rule):
            raise InputError(
                f"class_weight names {strays[0]!r}, which is not among the classes {names[:10]}."
            )
        return replace(self, class_weight=np.array([float(rule.get(n, 1)) for n in names]))

    def with_fold_labels(self, seen: HostArray) -> Schema:
        """Know `seen` too. New folds come last."""
        if self.fold_labels is None:
            return replace(self, fold_labels=seen, hashed_folds=len(seen))
        new = seen[labels.positions(seen, self.fold_labels) < 0]
        require_few(self.n_folds + len(new), MAX_FOLDS, "folds")
        return replace(self, fold_labels=np.concatenate([self.fold_labels, new]))

    def predictions(self, outputs: Floats) -> HostArray:
        """Outputs, (row, target), in the form of y."""
        if self.task == "multilabel":
            return (outputs > 0.5).astype(np.int64)
        values = outputs if self.classes is None else self.classes[outputs.argmax(axis=1)]
        return values.reshape(len(outputs), *self.y_shape)


def require_few(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(
            f"There are more than {limit:,} {what}, which is the limit. "
            "Check that the labels are not row ids or measurements."
        )


def require_classes(y: HostArray) -> None:
    """Refuse targets that are not class labels, or for several columns, not 0 and 1."""
    if y.ndim == 2 and (y.dtype.kind not in "biuf" or ((y != 0) & (y != 1)).any()):
        raise InputError(
            "Unknown label type: y has several columns, so each must hold 0 or 1 (multilabel). "
            "Fit one classifier per column instead."
        )
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        raise InputError(
            "Unknown label type: y is continuous. Use regression, or give the classes as "
            "whole numbers or text."
        )
