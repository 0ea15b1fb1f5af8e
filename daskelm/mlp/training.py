"""How a perceptron starts, and how it is trained."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from daskelm.data.rows import Rows
from daskelm.data.schema import Schema
from daskelm.data.source import AlignedData, Source
from daskelm.data.temporary import temporary_folder
from daskelm.engine.jobs.grouping import Keeper
from daskelm.engine.jobs.scan import ColumnStatistics, Scan, ScanResult
from daskelm.engine.memory import require_disk
from daskelm.engine.progress import remark, track
from daskelm.engine.reduction import current_client, parallelism, run_pass
from daskelm.errors import ConvergenceError, InputError
from daskelm.features.domain import Domain
from daskelm.features.encoders.categories import MAX_INDICATORS, CategoryIndicators
from daskelm.features.encoders.encoder import Encoder
from daskelm.features.encoders.moments import Moments
from daskelm.features.encoding import Encoding, ScalingRule
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.features.training.layers import SLOPES
from daskelm.linalg.arrays import HostArray, spans
from daskelm.linalg.kernel import Examples
from daskelm.linalg.solvers.iterative import warn_unconverged
from daskelm.linalg.threads import map_in_threads, one_blas_thread
from daskelm.mlp import descent
from daskelm.mlp.descent import StepSettings
from daskelm.mlp.perceptron import Descent, Perceptron
from daskelm.mlp.state import MlpModel
from daskelm.model.fitting import scanning
from daskelm.model.fitting.first_fit import SCALING_ROWS
from daskelm.model.rows import widening
from daskelm.model.state import Model
from daskelm.store.folders import LocalFolder
from daskelm.store.items import Writer

_HELD_BYTES = 2**28  # of float32 features; more are shuffled on disk
_SMALL_WORK = 2e8  # multiplications in an epoch, below which float32 and more tasks gain nothing
_MOST_RETREATS = 30


@dataclass(frozen=True)
class _TargetMoments:
    moments: tuple[Moments, ...] = ()  # one, once there are rows of numbers

    def adding(self, index: int, rows: Rows) -> _TargetMoments:
        return self + _TargetMoments((Moments.of(rows.y.reshape(len(rows), -1), rows.weight),))

    def __add__(self, other: _TargetMoments) -> _TargetMoments:
        both = self.moments + other.moments
        return _TargetMoments(both and (sum(both[1:], both[0]),))


@dataclass(frozen=True)
class Training:
    schema: Schema  # as far as it is known before reading
    hidden_sizes: tuple[int, ...]
    activations: tuple[str, ...]
    loss: str
    scaling: ScalingRule
    seed: int
    stepping: StepSettings  # with 0 tasks for as many as pay
    max_iter: int
    tol: float
    patience: int
    start: MlpModel | None = None
    classes: HostArray | None = None
    streaming: bool = False  # one epoch is all that is asked for

    def run(self, data: AlignedData, writer: Writer | None) -> MlpModel:
        with ExitStack() as stack, one_blas_thread():
            found = self._scan(data, writer, stack)
            model = self._starting_model(found)
            work = found.n_rows * sum(p.size for p in model.network.parameters)
            network = model.network.astype(np.float32 if work > _SMALL_WORK else np.float64)
            useful = min(parallelism(), 8, found.n_rows // (32 * self.stepping.batch_size))
            n_tasks = self.stepping.n_tasks or (max(useful, 1) if work > _SMALL_WORK else 1)
            stepping = replace(self.stepping, n_tasks=n_tasks)
            random = np.random.default_rng([self.seed, len(model.losses)])
            epoch = partial(_rounds(found, model.schema, network), random=random)
            network, losses = self._descend(network, stepping, epoch, found.n_rows)
        return replace(model, network=network, losses=(*model.losses, *losses)[-10_000:])

    def _scan(self, data: AlignedData, writer: Writer | None, stack: ExitStack) -> ScanResult:
        size = (data.n_rows or np.inf) * data.n_features * 4
        source = data.source(4 * parallelism() if size > 2**24 else 1)
        keep: Keeper = _as_they_are
        if size > _HELD_BYTES or (current_client() and not source.in_memory):
            writer = writer or Writer(LocalFolder(stack.enter_context(temporary_folder())), 0, "")
            remedy = "Pass store=, or set Dask's temporary-directory, to shuffle them elsewhere."
            require_disk(writer.root, (data.n_rows or 0) * data.row_bytes, remedy)
            keep = partial(descent.deal, writer)
        accumulators = scanning.for_encoding(self.schema, self.scaling)
        accumulators += (_TargetMoments(),) * (self.schema.task == "regression")
        return run_pass(Scan((*accumulators, _Segments(keep))), source, "Shuffling rows")

    def _starting_model(self, found: ScanResult) -> MlpModel:
        seen = replace(found, accumulators=found.accumulators[:-1])  # without the rows
        if self.start is None:
            schema = scanning.completed_schema(self.schema, found, self.classes)
            profile = scanning.profile_of(found, schema, is_stream=self.streaming)
            is_table = schema.columns.kinds is not None
            encoding = Encoding.fit(profile, self.scaling, is_table=is_table)
            sizes = *self.hidden_sizes, schema.n_targets
            network = Perceptron.random(encoding, sizes, self.activations, self.loss, self.seed)
            return self._scaled(schema, network, seen, found.n_rows)
        if not found.n_rows:
            raise scanning.no_rows()
        model = replace(self.start, n_rows=found.n_rows + self.streaming * self.start.n_rows)
        if model.early is None:
            return _covering(model, found)
        # The weights have learned little yet, so they can stay while the scaling changes.
        seen = model.early + seen
        encoding = model.encoding.rescaled(scanning.profile_of(seen, model.schema), self.scaling)
        network = replace(model.network, encoding=encoding)
        return replace(self._scaled(model.schema, network, seen, model.n_rows), losses=model.losses)

    def _scaled(
        self, schema: Schema, network: Perceptron, seen: ScanResult, n_rows: int
    ) -> MlpModel:
        """With a linear output's targets standardised."""
        if _TargetMoments in seen and self.activations[-1] == "identity":
            (targets,) = seen[_TargetMoments].moments
            unit = np.where(targets.spread, targets.spread, 1)
            network = replace(network, offset=targets.mean, unit=unit)
        extent = seen[ColumnStatistics].extent
        domain = Domain.of(network.encoding.scaling, extent, scanning.category_counts(seen))
        is_early = self.streaming and n_rows < SCALING_ROWS
        return MlpModel(schema, domain, network, n_rows, early=seen if is_early else None)

    def _descend(
        self,
        network: Perceptron,
        stepping: StepSettings,
        epoch: Callable[[StepSettings], Iterator[Source]],
        n_rows: int,
    ) -> tuple[Perceptron, list[float]]:
        """An epoch that blows up is done again from where it began, at half the rate."""
        state, losses, n_retreats, n_idle = Descent.at_rest(network), list[float](), 0, 0
        sound = network
        with track("Training", n_rows * self.max_iter) as advance:
            while len(losses) < self.max_iter and n_idle < self.patience:
                before, cost, weight = state.network, 0.0, 0.0
                for tasks in epoch(stepping):
                    state = descent.descend(state, stepping, tasks)
                    cost, weight = cost + state.weight * state.cost, weight + state.weight
                loss = cost / weight
                if _has_blown_up(state.network, loss, losses):
                    if (n_retreats := n_retreats + 1) > _MOST_RETREATS:
                        raise ConvergenceError("Training diverges. Lower the learning_rate.")
                    state = Descent.at_rest(sound)
                    stepping = replace(stepping, learning_rate=stepping.learning_rate / 2)
                    continue
                n_idle = n_idle + 1 if losses and loss > min(losses) * (1 - self.tol) else 0
                sound = before
                losses.append(loss)
                advance(n_rows)
                remark(f"epoch {len(losses):,} of at most {self.max_iter:,}, loss {loss:.4g}")
        if n_idle < self.patience and not self.streaming:
            warn_unconverged(f"The loss was still falling after max_iter={self.max_iter} epochs.")
        return state.result, losses


def from_elm(elm: Model) -> tuple[MlpModel, float]:
    """A perceptron that predicts the same, and a learning rate that its weights can bear."""
    layer, solution, schema = elm.network.layer, elm.solution, elm.schema
    parts: list[Any] = [block.nodes for block in layer.blocks]
    kinds = {p.activation if type(p) is ProjectionNodes else p.label for p in parts}
    if len(kinds) > 1 or not kinds <= {*SLOPES}:
        raise InputError(
            f"A perceptron's layer has one activation, of {', '.join(SLOPES)}, but this model's "
            f"nodes are {' and '.join(sorted(kinds))}. Fit and grow it with activation='tanh', say."
        )
    coef, intercept = solution.coef, solution.intercept
    offset, unit = np.zeros(schema.n_targets), np.ones(schema.n_targets)
    if schema.task == "regression":
        offset, unit = elm.target_scaling
        coef, intercept, last = coef / unit, (intercept - offset) / unit, "identity"
    else:
        coef, intercept = (
            elm.link.middle_slope * coef,
            elm.link.middle_slope * (intercept - 0.5),
        )
        last = "sigmoid" if schema.task == "multilabel" else "softmax"
    weights = np.concatenate([part.weights for part in parts]).T.copy()
    parameters = weights, np.concatenate([part.biases for part in parts]), coef, intercept
    loss = "squared_error" if last == "identity" else "cross_entropy"
    network = Perceptron(layer.encoding, parameters, (kinds.pop(), last), loss, offset, unit)
    bare = replace(schema, class_weight=None, hashed_folds=1, fold_labels=None)
    curvature = len(layer) / 4 + np.linalg.norm(coef, 2) ** 2
    return MlpModel(bare, elm.domain, network, elm.n_rows), float(f"{0.5 / curvature:.1g}")


def _covering(model: MlpModel, found: ScanResult) -> MlpModel:
    """With a scale for columns that have begun to vary, and ranges that take in these rows."""
    domain, extent = model.domain, found[ColumnStatistics].extent
    sample = scanning.profile_of(found, model.schema).sample
    scaling = domain.awakened(model.encoding.scaling, sample, extent)
    encoding = replace(model.encoding, scaling=scaling.covering(extent))
    wider = domain.covering(scaling, extent, scanning.category_counts(found))
    network = replace(model.network, encoding=encoding)
    network = _with_indicators(network, _newly_common(encoding, domain, wider))
    return replace(model, network=network, domain=wider)


def _newly_common(encoding: Encoding, before: Domain, after: Domain) -> list[widening.Category]:
    """Categories without an indicator that now have rows enough for one."""
    found, tallies = list[widening.Category](), after.categories.tallies
    for column, listed in encoding.known_categories().items():
        if (tally := tallies.get(column)) is None:
            continue
        common = tally.codes[tally.counts >= widening.FEWEST_CATEGORY_ROWS]
        were_rare = (
            before.categories.tallies[column].counts_of(common) < widening.FEWEST_CATEGORY_ROWS
        )
        room = MAX_INDICATORS + widening.MAX_LATER_CATEGORIES - len(listed)
        found += [(column, code) for code in np.setdiff1d(common[were_rare], listed)[:room]]
    return found


def _with_indicators(network: Perceptron, categories: list[widening.Category]) -> Perceptron:
    """Their weights start at 0, so no prediction changes."""
    if not categories:
        return network
    encoding, (weights, *others) = network.encoding, network.parameters
    extras, end = list[Encoder](), encoding.scaling.n_features
    for encoder in encoding.extras:
        end += encoder.n_features
        if isinstance(encoder, CategoryIndicators):
            columns, codes = zip(*categories, strict=True)
            encoder = CategoryIndicators(
                np.r_[encoder.columns, columns], np.r_[encoder.codes, codes]
            )
            weights = np.insert(weights, [end] * len(codes), 0, axis=0)
        extras.append(encoder)
    encoding = replace(encoding, extras=tuple(extras))
    return replace(network, encoding=encoding, parameters=(weights, *others))


def _has_blown_up(network: Perceptron, loss: float, earlier: list[float]) -> bool:
    # Standardised targets cost about 1/2 each at the start, and classes about log(count).
    limit = 2 * earlier[0] if earlier else 50 * len(network.unit)
    return not (loss <= max(limit, 1e-3) and all(np.isfinite(p).all() for p in network.parameters))


@dataclass(frozen=True)
class _Segments:
    """The scanned rows, as `keep` has put them by for the epochs."""

    keep: Keeper
    kept: tuple[Any, ...] = ()

    def adding(self, index: int, rows: Rows) -> _Segments:
        return self + replace(self, kept=self.keep(index, rows))

    def __add__(self, other: _Segments) -> _Segments:
        return replace(self, kept=self.kept + other.kept)


def _as_they_are(index: int, rows: Rows) -> tuple[Rows]:
    return (rows,)


def _rounds(
    found: ScanResult, schema: Schema, network: Perceptron
) -> Callable[..., Iterator[Source]]:
    segments = found[_Segments].kept
    is_small = found.n_rows * network.encoding.n_features * 4 <= _HELD_BYTES
    if not isinstance(segments[0], Rows):
        if current_client() or not is_small:
            return partial(descent.rounds_on_disk, segments, schema)
        segments = tuple(segment.read() for segment in segments)
    batch = schema.examples(Rows.join(segments))
    features = np.empty((len(batch), network.encoding.n_features), network.dtype)
    targets = np.empty((len(batch), len(network.unit)), network.dtype)

    def fill(rows: slice) -> None:
        examples = network.examples(batch[rows])
        features[rows], targets[rows] = examples.x, examples.targets

    map_in_threads(fill, spans(len(batch), 4096))
    return partial(descent.rounds_in_memory, Examples(features, targets, batch.weight))
