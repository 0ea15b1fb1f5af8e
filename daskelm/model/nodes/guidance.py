"""Add guided nodes, or choose them again. Some folds choose, so that the others can still judge."""

from dataclasses import replace

import numpy as np

from daskelm.data.source import AlignedData, Source
from daskelm.engine.jobs.sampling import GuideSample
from daskelm.engine.jobs.scan import Scan
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.network import Network
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.nodes.rules import RuleNodes
from daskelm.features.nodes.trained import TrainedNodes
from daskelm.linalg.arrays import spans
from daskelm.linalg.solvers.ridge import solve_ridge
from daskelm.linalg.summary import pooled
from daskelm.linalg.threads import map_in_threads
from daskelm.model.nodes import choosing
from daskelm.model.nodes.addition import append, given_rows, rows_for_new_nodes
from daskelm.model.nodes.choosing import Candidates
from daskelm.model.partitions.choosers import Choosers
from daskelm.model.partitions.partition import Partition
from daskelm.model.passes import Passed, after_passes, renewed
from daskelm.model.rows.plausibility import other_rows, require_same_rows
from daskelm.model.state import Model, Status

_TASK_ROWS = 16_384


def add_guided(model: Model, count: int, data: AlignedData | None) -> Model:
    """They fit what the present nodes get wrong, on a fresh sample with an encoding of its own."""
    if not count:
        return model
    source = rows_for_new_nodes(model, count, data)
    model = with_spent_folds(model, data)
    rows = _choosers(model, source)
    # The judging rows must not reach the new nodes through the old output weights.
    folds = model.folds_of(model.active)
    solution = solve_ridge(
        pooled(folds[i] for i in model.validation.spent_folds), model.alpha, model.backend
    )
    layer = model.layer.select(model.active)
    network = Network(layer, solution.coef, solution.intercept, layer.is_exact, model.backend)
    runs = [rows.examples.x[some] for some in spans(len(rows), _TASK_ROWS)]
    outputs = np.concatenate(
        [np.empty((0, model.schema.n_targets)), *map_in_threads(network.outputs, runs)]
    )
    blocks = choosing.guided_blocks(
        choosing.for_residuals(rows, model.schema, outputs),
        model.encoding,
        model.settings,
        first_id=model.next_id,
        count=count,
    )
    return append(replace(model, choosers=model.choosers.adding(rows.keys)), blocks, data)


def choose_again(model: Model, data: AlignedData | None) -> Model:
    """With as many guided nodes as are active or in reserve, all chosen on the present rows."""
    model.require_summaries()
    is_guided = np.repeat([*map(_is_guided, model.layer.blocks)], [*map(len, model.layer.blocks)])
    if not is_guided.any():
        raise InputError("The model has no guided nodes, so there are none to choose again.")
    if data is None and not model.has_rows:
        raise InputError(
            "The model keeps no rows to choose nodes on. Pass the rows that it has learned, as in "
            "choose_nodes(X, y), or fit with store=."
        )
    if data is not None:  # the new nodes could not tell whether these are the model's rows
        model = _summarised_again(model, data)
    model = with_spent_folds(model, data)
    rows = _choosers(model, rows_for_new_nodes(model, 0, data))
    status = np.sort(model.status[is_guided & ~model.having(Status.PARKED)])
    blocks = choosing.guided_blocks(
        choosing.for_targets(rows, model.schema),
        model.encoding,
        model.settings,
        first_id=model.next_id,
        count=len(status),
    )
    chosen = model.changed(
        layer=replace(model.layer, blocks=model.layer.select(~is_guided).blocks + blocks),
        status=np.r_[model.status[~is_guided], status],
        next_id=model.next_id + len(status),
        choosers=Choosers().adding(rows.keys),
    )
    given = given_rows(chosen, data)
    bare = (partition.without_hidden() for partition in chosen.partitions)
    return after_passes(chosen, (renewed(chosen, each, given.get(each.name)) for each in bare))


def with_spent_folds(model: Model, data: AlignedData | None) -> Model:
    """Set folds aside to choose nodes on. A model with one fold is summarised again, in two."""
    rows_for_new_nodes(model, 1, data)
    counts = np.array([fold.count for fold in model.folds])
    is_whole = model.validation.spent_folds or model.has_discrete_inputs
    schema = model.schema if is_whole else choosing.with_judging_fold(model.schema)
    plan = model.validation.spending(schema, counts).having_seen(model.partitions)
    if plan == model.validation:
        return model
    spent = model.changed(schema=schema, validation=plan)
    return spent if schema is model.schema else _summarised_again(spent, data)


def _summarised_again(model: Model, data: AlignedData | None) -> Model:
    rows_for_new_nodes(model, 0, data)
    given = given_rows(model, data)

    def summarised(partition: Partition) -> Passed:
        passed = renewed(model, partition, given.get(partition.name))
        if given:
            again = passed.partition.statistics.folds()
            is_split = len(again) > len(partition.statistics.folds())
            require_same_rows(
                partition, [pooled(again)] if is_split else again, passed.partition.precision
            )
        return passed

    return after_passes(model, map(summarised, model.partitions))


def _choosers(model: Model, source: Source) -> Candidates:
    empty = choosing.empty_sample(model.schema, source, salt=model.next_id)
    sample = run_pass(Scan((empty,)), source, "Sampling rows")[GuideSample]
    if sample.drawn is None:
        raise other_rows(model.n_rows)
    return Candidates.of(sample, model.schema).in_folds(model.validation.spent_folds)


def _is_guided(block: NodeBlock) -> bool:
    return isinstance(block.nodes, RuleNodes | TrainedNodes)
