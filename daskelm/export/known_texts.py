"""The categories that an exported model knows by their text."""

import logging
from collections.abc import Callable, Mapping

import numpy as np

from daskelm.errors import InputError
from daskelm.linalg.arrays import Floats
from daskelm.model.category_texts import COMMON_ROWS, hashed_columns, needed_codes, row_counts
from daskelm.model.predictor import Predictor

logger = logging.getLogger("daskelm")


def texts_by_column(
    model: Predictor, find: Callable[[Floats], Mapping[float, str]] | None
) -> dict[int, dict[float, str]]:
    """`find` looks in the user's rows for those whose text the model lacks."""
    needed, texts = needed_codes(model), model.domain.vocabulary.texts
    lacking = np.setdiff1d(needed, [*texts])
    if find and len(lacking):
        texts |= find(lacking)
        lacking = np.setdiff1d(lacking, [*texts])
    _check_hashed_columns(model)
    _check_lacking(model, lacking)
    tallies, by_column = model.domain.categories.tallies, {}
    for column, kind in enumerate(model.schema.columns.kinds or ()):
        if kind == "category":
            codes = np.intersect1d(needed, tallies[column].codes) if column in tallies else needed
            by_column[column] = {code: texts[code] for code in codes.tolist() if code in texts}
    return by_column


def _check_hashed_columns(model: Predictor) -> None:
    for column in hashed_columns(model):
        label = model.schema.columns.label(column)
        if column not in model.domain.counted:
            raise InputError(
                f"The model has no list of the categories in column {label}, only buckets for "
                "their hashes, and ONNX cannot hash text. Fit again with fit (not partial_fit) "
                'and scaling="auto", or serve a copy from save().'
            )
        logger.warning(
            "The export serves all unseen categories of column %s alike, while predict gives each "
            "the arbitrary buckets of its hash.",
            label,
        )


def _check_lacking(model: Predictor, lacking: Floats) -> None:
    counts = row_counts(model)
    is_withheld = np.isin(lacking, counts.codes) & (counts.counts_of(lacking) < COMMON_ROWS)
    if n_unknown := np.count_nonzero(~is_withheld):
        raise InputError(
            f"The model has only hashes, not the text, of {n_unknown:,} of its categories, as is "
            "so for every store of format version 1. Pass rows that have them all, such as the "
            "training rows, as to_onnx(X=...) or --data."
        )
    if len(lacking):
        logger.warning(
            "The export serves %s rare or forgotten categories as unseen ones, since their text "
            "would give rows away. To name them in it, pass their rows as X (--data).",
            f"{len(lacking):,}",
        )
