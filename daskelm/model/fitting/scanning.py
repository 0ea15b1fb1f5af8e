"""The first pass over new rows, and the schema and scaling that follow from it."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from daskelm.data.schema import Schema
from daskelm.data.source import Source
from daskelm.engine.jobs.scan import Scan, ScanResult
from daskelm.engine.memory import require_disk
from daskelm.engine.reduction import run_pass
from daskelm.engine.resuming import Copier
from daskelm.errors import DamagedStoreError, InputError
from daskelm.features.encoding import Encoding
from daskelm.features.scaling import Moments, Scaling
from daskelm.linalg.arrays import HostArray
from daskelm.store.items import Writer

logger = logging.getLogger("daskelm")


def copy_rows(
    scan: Scan, source: Source, writer: Writer, row_bytes: int, remedy: str
) -> ScanResult:
    """Scan the source into the store, going on from where an interrupted attempt stopped."""
    copier = Copier.of(writer, source)
    if not copier.earlier:
        require_disk(writer.root, (source.n_rows or 0) * row_bytes, remedy)
    elif copier.fingerprint:
        with suppress(DamagedStoreError):
            return run_pass(replace(scan, keep=copier), copier.shortened(source), "Copying rows")
        copier = replace(copier, earlier={})
    return run_pass(replace(scan, keep=copier), source, "Copying rows")


def moments_of(found: ScanResult, schema: Schema) -> Moments:
    """The moments of the inputs, with the class weights applied."""
    factors = {}
    if schema.classes is not None and schema.class_weight is not None:
        factors = dict(zip(schema.classes.tolist(), schema.class_weight, strict=True))
    weighted = [m.reweighted(factors.get(label, 1.0)) for label, m in found.moments.items()]
    if not any(moments.weight > 0 for moments in weighted):
        raise InputError(
            "There are no rows to learn: X is empty, no row has a target, or every sample "
            "weight or class weight is zero. At least one row needs a weight above zero."
        )
    return reduce(add, (moments for moments in weighted if moments.weight > 0))


def completed_schema(schema: Schema, found: ScanResult, classes: HostArray | None) -> Schema:
    """With what the first scan has found, and any classes that the user has named."""
    schema = replace(schema, **omissions(found, schema))
    if found.fold_labels is not None:
        schema = schema.with_fold_labels(found.fold_labels)
    for seen in () if found.classes is None else (found.classes, classes):
        schema = schema if seen is None else schema.with_classes(seen)
    return schema


def scaling_of(found: ScanResult, schema: Schema, given: Scaling | None) -> Scaling:
    moments = moments_of(found, schema)
    scaling, kinds = given or moments.scaling(), schema.columns.kinds
    if kinds is None:
        return scaling
    return scaling.encoded_by(Encoding.of(kinds, moments.mean, found.gaps, found.category_counts))


def omissions(found: ScanResult, schema: Schema) -> dict[str, Any]:
    """The rows that a scan skipped and the cells that it found missing, if any."""
    names = schema.columns.names or range(schema.columns.count)
    missing = {str(names[i]): int(found.gaps[i]) for i in np.flatnonzero(found.gaps)}
    if found.n_skipped or missing:
        logger.info("Rows skipped: %d. Missing cells filled in: %s.", found.n_skipped, missing)
        return {"n_skipped": found.n_skipped, "n_missing": missing}
    return {}
