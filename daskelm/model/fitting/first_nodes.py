"""The first fit's choice between guided and random nodes."""

from dataclasses import replace

import numpy as np

from daskelm.engine.jobs.sampling import GuideSample
from daskelm.features.guidance.contest import random_is_as_good
from daskelm.model.nodes import choosing
from daskelm.model.nodes.choosing import Candidates
from daskelm.model.state import Model, Status

FEWEST_NODES = 32
FEWEST_ROWS = 1000
FEWEST_STREAMED_ROWS = 10_000  # in a first batch, whose nodes must serve all the later ones
# Beyond this the pass takes most of the time, and half the nodes take a third as long.
MANY_ROWS = 1_000_000
_FEWEST_TALLIES = 200
_FEWEST_JUDGES = 50


def guided_if_wanted(
    model: Model, sample: GuideSample, *, fewest_rows: int, may_halve: bool
) -> Model:
    """A model of random nodes that has learned no row, or else one of guided nodes."""
    is_optional = model.settings.init == "auto"
    classic = replace(model, settings=replace(model.settings, init="random"))
    schema = choosing.with_judging_fold(model.schema)
    rows = Candidates.of(sample, schema)
    if are_tallies := schema.holds_out_one_in and rows.are_tallies:
        schema, rows = model.schema, replace(rows, examples=rows.examples.unfolded())
    is_enough = len(rows) >= (_FEWEST_TALLIES if are_tallies else fewest_rows)
    if is_optional and not (is_enough and rows.copies.sum() >= fewest_rows):
        return classic
    plan = model.validation.spending(schema, np.bincount(rows.folds, minlength=schema.n_folds))
    choosers = rows.in_folds(plan.spent_folds)
    judges = rows if are_tallies else rows.in_folds(plan.judges(schema.n_folds))
    if is_optional and len(judges) < _FEWEST_JUDGES:
        return classic
    status = model.status[: len(model.status) // 2] if may_halve else model.status
    blocks = choosing.guided_blocks(
        choosing.for_targets(choosers, schema),
        model.encoding,
        model.settings,
        first_id=0,
        count=len(status),
    )
    layer = replace(model.layer, blocks=blocks)
    if is_optional and random_is_as_good(
        guided=layer.select(status == Status.ACTIVE),
        random=model.layer.select(model.active),
        choosing=choosers.examples,
        judging=judges.examples,
        n_targets=schema.n_targets,
    ):
        return classic
    return replace(
        model,
        settings=replace(model.settings, init="guided"),
        schema=schema,
        layer=layer,
        status=status,
        next_id=len(status),
        validation=plan,
        choosers=model.choosers.adding(choosers.keys),
    )
