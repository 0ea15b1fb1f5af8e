"""Add guided nodes. They are chosen on some folds, so that the others can still judge them."""

from dataclasses import replace

import numpy as np

from daskelm.data.source import AlignedData, Source
from daskelm.engine.jobs.summarise import DrawFromFolds
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.network import Network
from daskelm.features.nodes.blocks import MAX_BLOCK_NODES, NodeBlock
from daskelm.features.nodes.guided import SAMPLE_ROWS, Guide
from daskelm.linalg.arrays import spans
from daskelm.linalg.solvers.ridge import solve_ridge
from daskelm.linalg.summary import pooled
from daskelm.model.fitting import initialisation
from daskelm.model.nodes.addition import append, rows_for_new_nodes
from daskelm.model.passes import renewed
from daskelm.model.rows.plausibility import require_same_rows
from daskelm.model.state import Model
from daskelm.store.items import Writer

_HOLD_OUT_ONE_IN = 5
_SAMPLE_VALUES = 2**25


def add_guided(
    model: Model,
    writer: Writer | None,
    count: int,
    data: AlignedData | None,
    activation: str | None,
) -> Model:
    """Without an activation, the rows choose between the model's own and radial nodes."""
    own = model.settings.activation if model.settings.activation in ("sigmoid", "relu") else "tanh"
    initialisation.require_narrow(model.layer.scaling, "Guided")
    for nodes in spans(count, MAX_BLOCK_NODES):
        model = with_spent_folds(model, writer, count - nodes.start, data)
        source = rows_for_new_nodes(model, count - nodes.start, data)
        size, activations = nodes.stop - nodes.start, (activation,) if activation else (own, "rbf")
        model = append(model, writer, _choose(model, source, size, activations), data)
    return model


def with_spent_folds(
    model: Model, writer: Writer | None, count: int, data: AlignedData | None
) -> Model:
    """Set folds aside to choose nodes on. A model with one fold is summarised again, in two."""
    schema, source = model.schema, rows_for_new_nodes(model, count, data)
    counts = np.array([fold.count for fold in model.folds])
    if counts[list(schema.spent_folds)].any():
        return model
    if schema.n_folds == 1 and schema.fold_labels is None:
        schema = replace(
            schema, hashed_folds=2, holds_out_one_in=_HOLD_OUT_ONE_IN, spent_folds=(0,)
        )
        split = replace(model, schema=schema)
        rows_for_new_nodes(split, count, data)
        split = renewed(split, writer, source if data else None)
        if data:
            require_same_rows(model, (pooled(split.folds),), split.ledger.precision)
        model, counts = split, np.array([fold.count for fold in split.folds])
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
    return model.changed(schema=replace(schema, spent_folds=tuple(filled[:n_spent].tolist())))


def _choose(
    model: Model, source: Source, count: int, activations: tuple[str, ...]
) -> tuple[NodeBlock, ...]:
    schema, layer = model.schema, model.layer.select(model.active)
    folds = model.folds_of(model.active)
    training = pooled(folds[index] for index in schema.spent_folds)
    solution, _ = solve_ridge(training, model.alpha, model.backend)
    size = min(SAMPLE_ROWS, max(4096, _SAMPLE_VALUES // layer.n_features))
    rows = run_pass(DrawFromFolds(schema, schema.spent_folds, size), source, "Sampling rows").rows
    if rows is None:
        raise InputError("These are not the rows that the model has learned. Pass the same rows.")
    sample = schema.batch(rows).unfolded()
    share = (len(sample) if sample.weight is None else sample.weight.sum()) / training.weight
    guide = Guide.of(
        Network(layer, solution.coef, solution.intercept, False, model.backend),
        sample,
        initialisation.distinct(rows.x),
        np.random.default_rng([model.settings.seed, model.next_id]),
    )
    blocks: tuple[NodeBlock, ...] = ()
    for block in guide.choose(count, activations, share * solution.alpha, model.ledger.precision):
        blocks += block.numbered(model.next_id + sum(map(len, blocks)))
    return blocks
