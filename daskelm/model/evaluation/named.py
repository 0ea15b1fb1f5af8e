"""Importance and effects under the columns' own names, and in their own units."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from daskelm.data.cells.columns import Columns, label_texts
from daskelm.data.schema import Schema
from daskelm.errors import InputError
from daskelm.linalg.arrays import Floats
from daskelm.model.evaluation.explanation import Effect
from daskelm.model.evaluation.metrics import class_names


def column_index(columns: Columns) -> pd.Index:
    labels = [int(text) if text.isdecimal() else text for text in columns.labels or ()]
    return pd.Index(columns.names or labels or range(columns.count), name="column")


def position_of(column: Any, columns: Columns) -> int:
    names = [*label_texts(column_index(columns))]
    if (text := label_texts([column])[0]) in names:
        return names.index(text)
    listing = ", ".join(names[:30]) + ", ..." * (len(names) > 30)
    raise InputError(f"The model has no column {column!r}. Its columns are: {listing}.")


def named_importance(rises: Floats, columns: Columns) -> pd.Series:
    series = pd.Series(rises, column_index(columns), name="importance")
    return series.sort_values(ascending=False, kind="stable")


def named_effect(
    effect: Effect, schema: Schema, column: int, texts: Mapping[float, str]
) -> pd.DataFrame:
    values: Any = effect.values
    match schema.columns.kinds[column] if schema.columns.kinds else "number":
        case "category":
            values = [texts.get(code) for code in values.tolist()]
        case "date":
            values = pd.to_datetime(np.round(values * 1e6), unit="us")
    index = pd.Index(values, name=column_index(schema.columns)[column])
    if schema.task != "regression":
        frame = pd.DataFrame(effect.means, index, [f"P({name})" for name in class_names(schema)])
        return frame.iloc[:, 1:] if schema.is_binary else frame
    is_unnamed = schema.n_targets == 1 and not schema.target_names
    return pd.DataFrame(effect.means, index, ["prediction"] if is_unnamed else class_names(schema))
