"""The usual metrics from one pass, each beside that of a baseline that ignores the inputs."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from daskelm.data.cells import labels
from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData
from daskelm.engine.graphs import Chunk
from daskelm.engine.reduction import run_pass
from daskelm.errors import InputError
from daskelm.features.encoders.moments import Moments
from daskelm.linalg.arrays import Floats, HostArray, Mask, spans
from daskelm.model.evaluation import prediction
from daskelm.model.evaluation.ranking import Curve, Ranking
from daskelm.model.predictor import Link, Predictor

if TYPE_CHECKING:
    import pandas as pd

_TILE_ROWS, _TILE_OUTPUTS = 2**14, 2**17
_LEAST_PROBABILITY = np.finfo(np.float64).eps  # where scikit-learn's log loss stops too
type Pairs = dict[str, tuple[Any, Any]]  # by metric: the model's value, and the baseline's


@dataclass(frozen=True)
class Evaluation:
    n_rows: int
    overall: Pairs
    by_name: dict[str, Pairs]  # for each class, label or target, where there are several

    def frame(self) -> pd.DataFrame:
        import pandas as pd

        pairs = self.overall | {
            f"{metric}[{name}]": pair
            for name, own in self.by_name.items()
            for metric, pair in own.items()
        }
        frame = pd.DataFrame(
            np.array([*pairs.values()], float),
            pd.Index(pairs, name="metric"),
            ["model", "baseline"],
        )
        frame.attrs["rows"] = self.n_rows
        return frame


def evaluate(model: Predictor, data: AlignedData) -> Evaluation:
    if model.schema.task == "regression":
        errors = _tallied(model, _with_gaps(data), _Errors((model.target_scaling[0],)))
        return errors.evaluation(model.schema)
    return _tallied_classes(model, data).evaluation(model.schema)


def of_classes(model: Predictor, outputs: Floats, rows: Rows) -> Evaluation:
    """From a classifier's outputs for those rows, which the caller has worked out."""
    (tally := _no_classes(model)).add(outputs, rows)
    return tally.evaluation(model.schema)


def score(model: Predictor, data: AlignedData) -> float:
    """R² or accuracy, which need no probabilities."""
    if model.schema.task == "regression":
        errors = _tallied(model, _with_gaps(data), _Errors(()))
        return float(errors.r2(errors.squares[0])[errors.scored].mean())
    hits = _tallied(model, data, _Hits(model.schema))
    return hits.right / hits.weight


def curves(model: Predictor, data: AlignedData) -> dict[str, Curve]:
    """For each class or label that some rows have and some lack. Two classes share the second's."""
    if model.schema.task == "regression":
        raise InputError("That plot is for classification, and this model is for regression.")
    found, names = _tallied_classes(model, data).ranking.curves(), class_names(model.schema)
    named = zip(names[-len(found) :], found, strict=True)
    if defined := {name: curve for name, curve in named if curve.is_defined}:
        return defined
    raise InputError("A curve needs rows both in a class and out of it, and y has only one kind.")


def to_probabilities(model: Predictor) -> Callable[[Floats], Floats]:
    return partial(_probabilities, model.link)


def _probabilities(link: Link, outputs: Floats) -> Floats:
    return np.exp(link.log_probabilities(outputs))


def class_names(schema: Schema) -> list[str]:
    """Or the targets' names. CSV gives every number as a float, and classes are whole."""
    names = (schema.target_labels if schema.classes is None else schema.classes).tolist()
    return [str(int(name) if isinstance(name, float) else name) for name in names]


def memberships(schema: Schema, y: HostArray) -> Mask:
    """(row, class): whether the row is in it. A label that the model lacks is in none."""
    if schema.classes is None:
        return np.asarray(y != 0)
    return np.asarray(labels.positions(y, schema.classes)[:, None] == np.arange(schema.n_targets))


class _Tally(Protocol):
    """Sums over rows. An empty one holds what it needs to know of the model."""

    n_rows: int

    def add(self, outputs: Floats, rows: Rows) -> None: ...

    def __add__(self, other: Self) -> Self: ...


@dataclass(frozen=True)
class _Score[T: _Tally]:
    outputs: Callable[[HostArray], Floats]
    empty: T
    tile_rows: int

    def run(self, chunks: Iterator[Chunk]) -> T:
        tally = self.empty + self.empty
        for rows in (chunk.read() for chunk in chunks):
            inputs = rows.inputs()
            for some in spans(len(rows), self.tile_rows):
                tally.add(self.outputs(inputs[some]), rows[some])
        return tally

    def merge(self, first: T, second: T) -> T:
        return first + second


def _with_gaps(data: AlignedData) -> AlignedData:
    """What learning would fill into a field's gaps is no truth to score against."""
    return replace(data, intake=replace(data.intake, fills_targets=not data.intake.cells))


def _tallied[T: _Tally](model: Predictor, data: AlignedData, empty: T) -> T:
    n_targets = model.schema.n_targets
    fewest = min(256, max(32, 2**21 // n_targets))  # of a wide field, even 256 rows are much
    tile_rows = min(_TILE_ROWS, max(fewest, _TILE_OUTPUTS // n_targets))
    job = _Score(model.network.outputs, empty, tile_rows)
    tally: T = run_pass(job, prediction.source_for(model, data), "Scoring rows")
    if not tally.n_rows:
        raise InputError("There are no rows to score: X is empty, or every weight is zero.")
    return tally


def _tallied_classes(model: Predictor, data: AlignedData) -> _Classes:
    return _tallied(model, data, _no_classes(model))


def _no_classes(model: Predictor) -> _Classes:
    schema = model.schema
    usual = model.target_scaling[0] > 0.5 if schema.classes is None else None
    return _Classes(schema, to_probabilities(model), usual)


@dataclass
class _Sums:
    """When two are added, so are their fields that have a default."""

    def __add__(self, other: Self) -> Self:
        sums = [f.name for f in fields(self) if {f.default, f.default_factory} != {MISSING}]
        return replace(self, **{name: getattr(self, name) + getattr(other, name) for name in sums})


@dataclass
class _Errors(_Sums):
    baselines: tuple[Floats, ...]  # the constant that each predicts
    n_rows: int = 0
    squares: Any = 0  # (model or baseline, target)
    magnitudes: Any = 0
    targets: tuple[Moments, ...] = ()  # one, once there are rows

    def add(self, outputs: Floats, rows: Rows) -> None:
        y, weights = rows.y.reshape(outputs.shape), rows.weights()
        errors = np.empty((1 + len(self.baselines), *outputs.shape))
        for error, predicted in zip(errors, (outputs, *self.baselines), strict=True):
            np.subtract(y, predicted, out=error)
        if (gaps := np.isnan(y)).any():  # in a field
            errors[:, gaps] = 0
        self.n_rows += len(rows)
        self.magnitudes = self.magnitudes + weights @ np.abs(errors, out=errors)
        self.squares = self.squares + weights @ np.square(errors, out=errors)
        self.targets = (sum(self.targets, Moments.of(y, rows.weight, ["number"])),)

    def __add__(self, other: Self) -> Self:
        both = (total := super().__add__(other)).targets
        return replace(total, targets=both and (sum(both[1:], both[0]),))

    @property
    def scored(self) -> Mask:
        """The targets that had a value in any row."""
        return self.targets[0].present > 0

    def r2(self, squares: Floats) -> Floats:
        """As scikit-learn's: a constant target scores 1 if it is met exactly, and else 0."""
        varying = (total := self.targets[0].squares) > 0
        return np.where(varying, 1 - squares / np.where(varying, total, 1), squares == 0)

    def evaluation(self, schema: Schema) -> Evaluation:
        weight = np.where(self.scored, self.targets[0].present, np.nan)
        each = {
            "rmse": np.sqrt(self.squares / weight),
            "mae": self.magnitudes / weight,
            "r2": self.r2(self.squares),
        }
        overall = {metric: tuple(v[:, self.scored].mean(axis=1)) for metric, v in each.items()}
        return Evaluation(self.n_rows, overall, _by_name(schema, each))


@dataclass
class _Hits(_Sums):
    schema: Schema
    n_rows: int = 0
    weight: float = 0
    right: float = 0

    def add(self, outputs: Floats, rows: Rows) -> None:
        if self.schema.classes is None:
            is_right = ((outputs > 0.5) == rows.y).all(axis=1)
        else:
            is_right = outputs.argmax(axis=1) == labels.positions(rows.y, self.schema.classes)
        self.n_rows += len(rows)
        self.weight += float(rows.weights().sum())
        self.right += float(rows.weights() @ is_right)


@dataclass
class _Classes(_Sums):
    schema: Schema
    to_probabilities: Callable[[Floats], Floats]
    usual: Mask | None  # the labels that most training rows have, for multilabel targets
    ranking: Ranking = field(default_factory=Ranking)
    n_rows: int = 0
    weight: float = 0
    right: float = 0
    usual_right: float = 0
    log_loss: float = 0
    squares: float = 0
    counts: Any = 0  # (true, predicted or both, class)
    unknown: Counter[Any] = field(default_factory=Counter)  # weights of labels that the model lacks

    def add(self, outputs: Floats, rows: Rows) -> None:
        proba, weights = self.to_probabilities(outputs), rows.weights()
        add_rows = self._add_multilabel if self.schema.classes is None else self._add_single
        is_member, likelihood = add_rows(outputs, proba, rows)
        self.n_rows += len(rows)
        self.weight += float(weights.sum())
        self.log_loss -= float((weights @ np.log(likelihood.clip(_LEAST_PROBABILITY))).mean())
        ranked = slice(1 if self.schema.is_binary else 0, None)
        self.ranking.add(proba[:, ranked], is_member[:, ranked], rows.weight)

    def _add_single(self, outputs: Floats, proba: Floats, rows: Rows) -> tuple[Mask, Floats]:
        n_classes, weights = self.schema.n_targets, rows.weights()
        true = labels.positions(rows.y, np.asarray(self.schema.classes))
        predicted, is_known = outputs.argmax(axis=1), true >= 0
        own = np.arange(len(rows)) * n_classes + np.maximum(true, 0)
        is_member = np.zeros(proba.shape, bool)
        is_member.reshape(-1)[own] = is_known
        likelihood = proba.reshape(-1)[own] * is_known
        counts = np.array(
            [
                np.bincount(true + 1, weights, n_classes + 1)[1:],
                np.bincount(predicted, weights, n_classes),
                np.bincount(predicted, weights * (true == predicted), n_classes),
            ]
        )
        self.counts, self.right = self.counts + counts, self.right + float(counts[2].sum())
        self.squares += float(weights @ (np.einsum("rc,rc->r", proba, proba) - 2 * likelihood + 1))
        if not is_known.all():
            names, places = np.unique(rows.y[~is_known], return_inverse=True)
            sums = np.bincount(places, weights[~is_known])
            self.unknown.update(dict(zip(names.tolist(), sums.tolist(), strict=True)))
        return is_member, likelihood

    def _add_multilabel(self, outputs: Floats, proba: Floats, rows: Rows) -> tuple[Mask, Floats]:
        true, predicted, weights = rows.y != 0, outputs > 0.5, rows.weights()
        self.counts = self.counts + weights @ np.array([true, predicted, true & predicted])
        self.right += float(weights @ (true == predicted).all(axis=1))
        self.usual_right += float(weights @ (true == self.usual).all(axis=1))
        self.squares += float((weights @ (proba - true) ** 2).mean())
        return true, np.where(true, proba, 1 - proba)

    def evaluation(self, schema: Schema) -> Evaluation:
        (true, predicted, both), found = self.counts, self.ranking.curves()
        shares = true / self.weight
        if self.usual is None:
            chosen, overall = np.arange(len(true)) == true.argmax(), self._of_single()
        else:
            chosen, overall = self.usual, self._of_multilabel(self.usual)
        is_ranked = np.where([curve.is_defined for curve in found], 1, np.nan)
        ranks = {
            "roc_auc": np.array([[curve.roc_auc for curve in found], 0.5 * is_ranked]),
            "average_precision": np.array(
                [[curve.average_precision for curve in found], shares[-len(found) :] * is_ranked]
            ),
        }
        overall |= {metric: (_mean(own), _mean(base)) for metric, (own, base) in ranks.items()}
        each = {
            "precision": np.array([_ratio(both, predicted), _ratio(true, self.weight * chosen)]),
            "recall": np.array([_ratio(both, true), _ratio(true * chosen, true)]),
        }
        each |= {} if schema.is_binary else ranks
        return Evaluation(self.n_rows, overall, _by_name(schema, each))

    def _of_single(self) -> Pairs:
        """The baseline predicts each label's share of these rows."""
        true, _, both = self.counts
        shares = np.r_[true[true > 0], [*self.unknown.values()]] / self.weight
        brier_scale = 0.5 if self.schema.is_binary else 1  # as in scikit-learn
        return {
            "accuracy": (self.right / self.weight, shares.max()),
            "balanced_accuracy": (np.nansum(_ratio(both, true)) / len(shares), 1 / len(shares)),
            "log_loss": (self.log_loss / self.weight, _entropy(shares)),
            "brier": (
                brier_scale * self.squares / self.weight,
                brier_scale * (1 - shares @ shares),
            ),
        }

    def _of_multilabel(self, usual: Mask) -> Pairs:
        """Each label is judged as two classes, but for accuracy, which needs all of them right."""
        true, predicted, both = self.counts
        totals, shares = np.array([true, self.weight - true]), true / self.weight
        totals[totals < 1e-12 * self.weight] = 0
        rights = np.array([both, totals[1] - predicted + both]), totals * [usual, ~usual]
        return {
            "accuracy": (self.right / self.weight, self.usual_right / self.weight),
            "balanced_accuracy": tuple(
                np.nanmean(_ratio(r, totals), axis=0).mean() for r in rights
            ),
            "log_loss": (self.log_loss / self.weight, _entropy(totals / self.weight) / len(true)),
            "brier": (self.squares / self.weight, (shares * (1 - shares)).mean()),
        }


def _by_name(schema: Schema, each: dict[str, Floats]) -> dict[str, Pairs]:
    is_map = schema.target_field and schema.target_field.cells and not schema.target_columns
    names: Sequence[str] = class_names(schema) if schema.n_targets > 1 and not is_map else ()
    return {
        name: {metric: tuple(values[:, place]) for metric, values in each.items()}
        for place, name in enumerate(names)
    }


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)


def _mean(values: Floats) -> float:
    """Of those that are defined."""
    return np.nan if np.isnan(values).all() else float(np.nanmean(values))


def _entropy(shares: Floats) -> float:
    present = shares[shares > 0]
    return float(-present @ np.log(present)) + 0.0
