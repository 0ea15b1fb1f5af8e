"""Count the categories of rows that were learned without a tally, so that new ones can be told."""

from dataclasses import replace

import numpy as np

from daskelm.engine.jobs.scan import Scan
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.encoders.categories import MAX_INDICATORS, CategoryCounts
from daskelm.features.nodes.blocks import numbered
from daskelm.model.fitting import scanning
from daskelm.model.nodes import addition
from daskelm.model.rows import widening
from daskelm.model.state import Model, Status
from daskelm.store.segments import as_source


def recounted(model: Model) -> Model:
    """Kept rows are read once. Their categories that have no indicator get a node, in a pass."""
    if not (model.domain.to_count and model.has_rows):
        return model
    scan = Scan(scanning.for_later_rows(model.schema))
    counts = scanning.category_counts(
        run_pass(scan, as_source(model.segments), "Counting categories")
    )
    tallies = {
        column: tally
        for column, tally in counts.tallies.items()
        if column in model.domain.to_count and not tally.looks_like_ids
    }
    model = replace(model, domain=replace(model.domain.counting(tallies), to_count=()))
    unlisted = [
        (column, code)
        for column in tallies
        for code in _unlisted(model, counts, column)[: widening.MAX_LATER_CATEGORIES]
    ]
    if not unlisted:
        return model
    first_id = model.next_id
    model = addition.append(model, numbered(first_id, widening.indicator_nodes(unlisted)), None)
    return addition.with_status(model, model.layer.ids >= first_id, Status.WAITING)


def require_learnable(model: Model, counts: CategoryCounts) -> None:
    """A node's sums must be over all the rows, so one needs to know which had its category."""
    for column in {*model.domain.to_count} - {*model.domain.counted} & {*counts.tallies}:
        codes = np.array([code for code in _unlisted(model, counts, column) if code >= 0])
        if (counts.tallies[column].counts_of(codes) >= widening.FEWEST_CATEGORY_ROWS).any():
            raise InputError(
                f"Column {model.schema.columns.label(column)} has a category that the model "
                "cannot learn, so nothing was changed. An earlier version has updated the model "
                "without keeping its rows, so it is unknown which of those had that category. Fit "
                "a new model, or leave those cells empty."
            )


def _unlisted(model: Model, counts: CategoryCounts, column: int) -> list[float]:
    """The commonest first. A full list leaves categories out by design, so then there are none."""
    listed, tally = model.encoding.known_categories()[column], counts.tallies[column]
    if len(listed) >= MAX_INDICATORS:
        return []
    codes = tally.codes[np.argsort(-tally.counts, kind="stable")]
    return [*codes[~np.isin(codes, listed)].tolist()]
