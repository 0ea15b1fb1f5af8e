"""Add guided nodes. They are chosen on some folds, so that the others can still judge them."""

from dataclasses import replace

import numpy as np

from daskelm.data.source import AlignedData, Source
from daskelm.engine.jobs.summarise import DrawFromFolds
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.network import Network
from daskelm.features.nodes.blocks import MAX_BLOCK_NODES, NodeBlock, numbered
from daskelm.features.nodes.guided import SAMPLE_ROWS, Guide
from daskelm.linalg.arrays import spans
from daskelm.linalg.solvers.ridge import solve_ridge
from daskelm.linalg.summary import pooled
from daskelm.model.fitting import initialisation
from daskelm.model.nodes.addition import append, given_rows, rows_for_new_nodes
from daskelm.model.partitions.partition import Partition
from daskelm.model.passes import Passed, after_passes, renewed
from daskelm.model.rows.plausibility import require_same_rows
from daskelm.model.state import Model

_HOLD_OUT_ONE_IN = 5
_SAMPLE_VALUES = 2**25


def add_guided(
    model: Model,
    count: int,
    data: AlignedData | None,
    activation: str | None,
) -> Model:
    """Without an activation, the rows choose between the model's own and radial nodes."""
    own = model.settings.activation if model.settings.activation in ("sigmoid", "relu") else "tanh"
    initialisation.require_narrow(model.encoding, "Guided")
    for nodes in spans(count, MAX_BLOCK_NODES):
        model = with_spent_folds(model, count - nodes.start, data)
        source = rows_for_new_nodes(model, count - nodes.start, data)
        size, activations = nodes.stop - nodes.start, (activation,) if activation else (own, "rbf")
        model = append(model, _choose(model, source, size, activations), data)
    return model


def with_spent_folds(model: Model, count: int, data: AlignedData | None) -> Model:
    """Set folds aside to choose nodes on. A model with one fold is summarised again, in two."""
    schema = model.schema
    rows_for_new_nodes(model, count, data)
    counts = np.array([fold.count for fold in model.folds])
    if counts[list(model.validation.spent_folds)].any():
        return model
    if schema.n_folds == 1 and schema.fold_labels is None:
        model = _in_two_folds(model, count, data)
        counts = np.array([fold.count for fold in model.folds])
    filled = np.flatnonzero(counts)
    if len(filled) < 2:
        raise InputError(
            "Guided nodes are chosen on some folds and judged on others, but all the rows are in "
            'one. Add rows, or use init="random".'
        )
    if model.schema.holds_out_one_in:
        return model
    wanted = min(SAMPLE_ROWS, counts.sum() * (1 - 1.5 / _HOLD_OUT_ONE_IN))
    n_spent = min(int(np.searchsorted(counts[filled].cumsum(), wanted)) + 1, len(filled) - 1)
    return model.changed(
        validation=replace(model.validation, spent_folds=tuple(filled[:n_spent].tolist()))
    )


def _in_two_folds(model: Model, count: int, data: AlignedData | None) -> Model:
    split = replace(
        model,
        schema=replace(model.schema, hashed_folds=2, holds_out_one_in=_HOLD_OUT_ONE_IN),
        validation=replace(model.validation, spent_folds=(0,)),
    )
    rows_for_new_nodes(split, count, data)
    given = given_rows(model, data)

    def summarised(partition: Partition) -> Passed:
        passed = renewed(split, partition, given.get(partition.name))
        if given:
            again = passed.partition
            require_same_rows(partition, [pooled(again.statistics.folds())], again.precision)
        return passed

    return after_passes(split, map(summarised, model.partitions))


def _choose(
    model: Model, source: Source, count: int, activations: tuple[str, ...]
) -> tuple[NodeBlock, ...]:
    schema, layer = model.schema, model.layer.select(model.active)
    folds = model.folds_of(model.active)
    training = pooled(folds[index] for index in model.validation.spent_folds)
    solution = solve_ridge(training, model.alpha, model.backend)
    size = min(SAMPLE_ROWS, max(4096, _SAMPLE_VALUES // layer.n_features))
    rows = run_pass(
        DrawFromFolds(schema, model.validation.spent_folds, size), source, "Sampling rows"
    ).rows
    if rows is None:
        raise InputError("These are not the rows that the model has learned. Pass the same rows.")
    sample = schema.examples(rows).unfolded()
    share = (len(sample) if sample.weight is None else sample.weight.sum()) / training.weight
    guide = Guide.of(
        Network(layer, solution.coef, solution.intercept, False, model.backend),
        sample,
        initialisation.distinct(rows.x),
        np.random.default_rng([model.settings.seed, model.next_id]),
    )
    blocks: tuple[NodeBlock, ...] = ()
    for block in guide.choose(count, activations, share * solution.alpha, model.precision):
        blocks += numbered(model.next_id + sum(map(len, blocks)), block)
    return blocks
