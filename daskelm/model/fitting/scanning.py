"""What to gather in the first pass over new rows, and the schema and encoding that follow."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from daskelm.data.identity import row_keys
from daskelm.data.schema import Schema
from daskelm.engine.jobs.grouping import Batches
from daskelm.engine.jobs.sampling import QuickSample, Sample
from daskelm.engine.jobs.scan import Accumulator, ClassMoments, ColumnStatistics, Labels, ScanResult
from daskelm.errors import InputError
from daskelm.features.encoders.categories import CategoryCounts
from daskelm.features.encoders.encoder import Profile
from daskelm.features.encoders.gaps import GapCounts
from daskelm.features.encoders.moments import Extent, Moments
from daskelm.features.encoding import Encoding, ScalingRule
from daskelm.linalg.arrays import HostArray
from daskelm.linalg.weights import are_many

logger = logging.getLogger("daskelm")

_PROFILE_ROWS = 4096
_PROFILE_VALUES = 2**19  # wide rows get a smaller sample
_FEWEST_PROFILE_ROWS = 512
_SAMPLE_TARGETS, _FEWEST_FIELD_ROWS = 2**23, 128  # a sample holds its rows' targets too
_FEWEST_MAPS = 8  # in which a cell is empty, for it to count as masked


def profile_rows(schema: Schema) -> int:
    return min(_PROFILE_ROWS, max(_FEWEST_PROFILE_ROWS, _PROFILE_VALUES // schema.columns.count))


def for_encoding(
    schema: Schema,
    rule: ScalingRule,
    *,
    pilot_rows: int = 0,
    centre_rows: int = 0,
    by_class: bool = False,
) -> tuple[Accumulator, ...]:
    """A sample is last. `by_class` is for class weights, which are known only after the scan."""
    kinds = schema.columns.kinds
    most_rows = max(_FEWEST_FIELD_ROWS, _SAMPLE_TARGETS // (*schema.y_shape, 1)[0])
    size = min(max(pilot_rows, centre_rows, profile_rows(schema)), most_rows)
    wanted = Encoding.statistics_for(rule, is_table=kinds is not None)
    return (
        Labels(schema.task),
        ColumnStatistics(kinds, frozenset(wanted - {Moments} if by_class else wanted)),
        *([ClassMoments(kinds)] if by_class else []),
        (Sample if centre_rows else QuickSample)(size),
    )


def for_later_rows(schema: Schema) -> tuple[Accumulator, ...]:
    kinds = schema.columns.kinds
    wanted: Any = {Extent, GapCounts, CategoryCounts} if kinds else {Extent}
    return Labels(schema.task), ColumnStatistics(kinds, frozenset(wanted))


def completed_schema(
    schema: Schema,
    found: ScanResult,
    classes: HostArray | None,
    class_weight: str | Mapping[Any, float] | None = None,
) -> Schema:
    """With what the first scan has found, and any classes that the user has named."""
    if not found.n_rows:
        raise no_rows()
    schema = _without_masked_cells(schema, found)
    labels, schema = found[Labels], replace(schema, **omissions(found, schema))
    if (sample := found[Sample].rows) is not None:
        schema = replace(schema, bands_weights=are_many(sample.weight))
    if labels.folds is not None:
        schema = schema.with_fold_labels(labels.folds)
    for seen in () if labels.classes is None else (labels.classes, classes):
        schema = schema if seen is None else schema.with_classes(seen)
    if class_weight is None or schema.classes is None:
        return schema
    moments = found[ClassMoments].by_class
    totals = [moments[c].weight if c in moments else 0 for c in schema.classes.tolist()]
    return schema.with_class_weight(class_weight, np.array(totals, float))


def profile_of(found: ScanResult, schema: Schema, *, is_stream: bool = False) -> Profile:
    """With the class weights applied."""
    sample, statistics = found[Sample], dict(found[ColumnStatistics].found)
    if sample.rows is None or sample.weight is None:
        raise no_rows()
    if schema.classes is not None and schema.class_weight is not None:
        factors = dict(zip(schema.classes.tolist(), schema.class_weight, strict=True))
        by_class = found[ClassMoments].by_class.items()
        if not (weighted := [m.reweighted(factors[c]) for c, m in by_class if factors[c]]):
            raise no_rows()
        statistics[Moments] = reduce(add, weighted)
    some = slice(profile_rows(schema))
    weight = schema.weights(sample.rows.y[some], sample.weight[some])
    return Profile(
        kinds=schema.columns.roles,
        statistics=statistics,
        sample=sample.rows.x[some],
        sample_weight=weight if weight is not None and weight.any() else sample.weight[some],
        is_stream=is_stream,
    )


def category_counts(found: ScanResult) -> CategoryCounts:
    counts: CategoryCounts = found[ColumnStatistics].found.get(CategoryCounts, CategoryCounts({}))
    return counts


def has_discrete_inputs(found: ScanResult, schema: Schema) -> bool:
    """Whether the same inputs often come with other targets, so that whole rows recur by chance."""
    if all(batch.n_distinct == batch.n_rows for batch in found[Batches].found.values()):
        return False
    rows = found[Sample].rows
    keys = np.sort(row_keys(rows.x[: profile_rows(schema)])) if rows else np.empty(0)
    return bool(np.count_nonzero(keys[1:] == keys[:-1]) > len(keys) / 4)


def omissions(found: ScanResult, schema: Schema) -> dict[str, Any]:
    """The rows that a scan skipped and the cells that it found missing, if any."""
    names = schema.columns.names or range(schema.columns.count)
    gaps = found[ColumnStatistics].found.get(GapCounts)
    counts, masked = gaps.counts.tolist() if gaps else [], {*schema.columns.masked}
    missing = {str(names[i]): n for i, n in enumerate(counts) if n and i not in masked}
    if found.n_skipped or missing:
        logger.info("Rows skipped: %d. Missing cells filled in: %s.", found.n_skipped, missing)
        return {"n_skipped": found.n_skipped, "n_missing": missing}
    return {}


def _without_masked_cells(schema: Schema, found: ScanResult) -> Schema:
    gaps, columns = found[ColumnStatistics].found.get(GapCounts), schema.columns
    if not (gaps and columns.feature_axes and found.n_rows >= _FEWEST_MAPS):
        return schema
    masked = tuple(np.flatnonzero(gaps.counts == found.n_rows).tolist())
    return replace(schema, columns=replace(columns, masked=masked))


def no_rows() -> InputError:
    return InputError(
        "There are no rows to learn: X is empty, no row has a target, or every sample "
        "weight or class weight is zero. At least one row needs a weight above zero."
    )
