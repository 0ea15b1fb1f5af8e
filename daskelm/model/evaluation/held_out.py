"""How an ELM does on its own rows, each judged by a fit that it had no part in."""

from dataclasses import dataclass, replace

import numpy as np

from daskelm.data.rows import Rows
from daskelm.data.source import AlignedData
from daskelm.engine.jobs.summarise import Draw
from daskelm.engine.reduction import run_pass
from daskelm.features.uncertainty import held_out_outputs
from daskelm.linalg.arrays import Floats
from daskelm.linalg.summary import Summary
from daskelm.linalg.validation import ForwardSplits
from daskelm.model import passes
from daskelm.model.partitions.statistics import Summaries
from daskelm.model.selection.tuning import score_grid
from daskelm.model.state import Model
from daskelm.store.segments import as_source

_MOST_ROWS, _MOST_VALUES = 2**13, 2**23
_MOST_SEGMENTS = 32


@dataclass(frozen=True)
class HeldOut:
    rows: Rows
    outputs: Floats  # (row, target)


def has_score(model: Model) -> bool:
    return isinstance(model.total, Summaries) and model.can_validate


def method_of(model: Model) -> str:
    """Where the validation error comes from, in words."""
    splits = model.splits_of(model.usable[:1])
    if not splits.held_out:
        return f"estimated by GCV from {model.n_rows:,} rows"
    n_rows = sum(splits.folds[index].count for index in splits.held_out)
    order = ", forward in time" if isinstance(splits, ForwardSplits) else ""
    return f"on {n_rows:,} held-out rows{order}"


def validation_rmse(model: Model) -> float | None:
    """A solve with a fixed ridge does not work it out, so it may cost a solve for each fold."""
    if not has_score(model):
        return None
    if (error := model.solution.validation) is None:
        sizes, alphas = np.array([len(model.node_ids)]), np.array([model.solution.alpha])
        scores = score_grid(model.splits_of(model.active), sizes, alphas, model.backend)
        error = float(scores.overall[0, 0])
    return float(np.sqrt(error)) if np.isfinite(error) else None


def baseline_rmse(model: Model) -> float:
    """Of the training rows' mean, on the rows of `validation_rmse`."""

    def squares(training: Summary, judged: Summary) -> float:
        return float(np.mean(judged.tt + judged.weight * (judged.t_mean - training.t_mean) ** 2))

    splits = model.splits_of(model.usable[:1])
    if not splits.held_out:
        return float(np.sqrt(max(0, squares(splits.total, splits.total)) / splits.total.weight))
    return float(np.sqrt(max(0, sum(splits.map(squares).values())) / splits.held_out_weight))


def sample_of(model: Model, data: AlignedData | None) -> Rows | None:
    """Some of the given training rows, or else of those that it has, with their folds' indices."""
    schema, calibration = model.schema, model.calibration
    size = min(_MOST_ROWS, max(256, _MOST_VALUES // (schema.columns.count + schema.n_targets)))
    if data is not None:
        source = passes.source_of(data, len(model.layer))
    elif model.has_rows:
        source = as_source(model.segments[:: -(-len(model.segments) // _MOST_SEGMENTS)])
    else:
        rows = calibration.sample.rows
        return rows[:size] if rows is not None and calibration.speaks_for(model.n_rows) else None
    return run_pass(Draw(schema, source.first_positions(), size), source, "Sampling rows").rows


def held_out(model: Model, sample: Rows | None) -> HeldOut | None:
    """For those rows of the sample that chose no nodes, if there are any."""
    if sample is None or not has_score(model):
        return None
    if model.validation.is_pruned_on_all or model.folds_overlap:  # so only batches can judge
        return None
    splits = model.validation.of_folds(model.folds_of(model.active), model.evidence)
    if sample.fold is not None and splits.held_out:
        by_fold = [np.flatnonzero(sample.fold == index) for index in splits.held_out]
        sample = sample[np.concatenate(by_fold)]
    elif model.validation.spent_folds:
        return None
    if not len(sample):
        return None
    rows = replace(sample, fold=None)
    examples = replace(model.schema.examples(rows), fold=sample.fold)
    outputs, _ = held_out_outputs(model.network, model.solution.alpha, splits, examples)
    return HeldOut(rows[: len(outputs)], outputs)
