"""Train a small network on the sample, and freeze it as trained nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from daskelm.features.encoders.ramps import TOP, Ramps
from daskelm.features.guidance.inputs import GuideInputs
from daskelm.features.guidance.sample import GuideRows
from daskelm.features.nodes.trained import TOP_INNER, TOP_NODE, ExactLayer, TrainedNodes
from daskelm.features.training.layers import Layers
from daskelm.features.training.optimisers import Kronecker, descend
from daskelm.linalg.arrays import Floats, HostArray, Integers, spans
from daskelm.linalg.kernel import Examples

_MOST_EPOCHS = 20
_CHECKPOINTS = 10
_STOPPING_SHARE, _MOST_STOPPING_ROWS = 0.08, 3000
_SURVEY_ROWS = 4096  # on which means, spreads and ranges are measured
_HEADROOM = 1.25  # above the largest value of a node in the survey


@dataclass(frozen=True)
class Effort:
    width: int  # of both hidden layers
    n_steps: int
    batch_rows: int = 512
    dropout: float = 0.0  # the share of the inputs that each row loses in training


def train_nodes(
    rows: GuideRows,
    inputs: GuideInputs,
    sources: Integers,
    effort: Effort,
    random: np.random.Generator,
) -> TrainedNodes:
    """The network's outputs, and then its last hidden layer with the weightiest units first."""
    ramps = Ramps.fit(inputs.values, sources)
    n_stopping = min(int(len(rows) * _STOPPING_SHARE) + 1, _MOST_STOPPING_ROWS)
    batch_rows = int(np.clip(len(rows) // 16, 32, effort.batch_rows))
    n_steps = min(effort.n_steps, _MOST_EPOCHS * len(rows) // batch_rows)
    data = _Data(rows, inputs, ramps, n_rows=min(len(rows), n_stopping + n_steps * batch_rows))
    layers = _initial_layers(rows, [len(ramps), effort.width, effort.width], random)
    survey, stopping = data[:_SURVEY_ROWS].x, data[:n_stopping]
    # The more often it sees each row, the more a network has to be kept from memorising them.
    decay = 0.06 + 0.005 * n_steps * batch_rows / len(rows)
    groups = np.searchsorted(sources, ramps.sources)
    optimiser = Kronecker(layers, survey, groups, n_steps=n_steps, decay=decay)
    steps = _batches(n_stopping, len(data), batch_rows, n_steps, random)
    batches: Iterator[Examples] = (data[some] for some in steps)
    if effort.dropout:
        batches = _with_dropout(batches, (batch_rows, len(ramps)), effort.dropout, random)
    best, least = layers, np.inf
    for step, _ in enumerate(descend(layers, batches, optimiser), 1):
        if (n_steps - step) % -(-n_steps // _CHECKPOINTS):
            continue
        squares = ((layers.values(stopping.x)[-1] - stopping.targets) ** 2).sum(axis=1)
        if (error := np.average(squares, weights=stopping.weight)) < least:
            best, least = replace(layers, parameters=tuple(map(np.copy, layers.parameters))), error
    return _frozen(best, survey, data, inputs)


class _Data:
    """The rows as the network takes them. Their ramps are kept as bytes."""

    def __init__(self, rows: GuideRows, inputs: GuideInputs, ramps: Ramps, n_rows: int) -> None:
        self.ramps, self._weight = ramps, rows.tempered_weight
        self._targets = rows.scaled_targets.T[:n_rows].copy()
        self._levels = np.empty((n_rows, len(ramps)), np.uint8)
        for some in spans(n_rows, 1024):
            self._levels[some] = ramps.apply(inputs.values[:, some]).astype(np.uint8).T
        head = self._levels[:_SURVEY_ROWS].astype(np.float32)
        is_whole = np.diff(ramps.sources, prepend=-1) > 0
        spreads = np.where(is_whole, head.std(axis=0).clip(min=0.15 * TOP), TOP / 2)
        self.means, self.factors = head.mean(axis=0), (1 / spreads).astype(np.float32)

    def __len__(self) -> int:
        return len(self._levels)

    def __getitem__(self, rows: slice | Integers) -> Examples:
        x = self._levels[rows].astype(np.float32)
        x -= self.means
        x *= self.factors
        return Examples(x, self._targets[rows], self._weight[rows])


def _batches(
    start: int, stop: int, size: int, count: int, random: np.random.Generator
) -> Iterator[Integers]:
    n_epochs = -(-size * count // (stop - start))
    order = np.concatenate([start + random.permutation(stop - start) for _ in range(n_epochs)])
    return (order[some] for some in spans(size * count, size))


def _with_dropout(
    batches: Iterator[Examples], shape: tuple[int, int], share: float, random: np.random.Generator
) -> Iterator[Examples]:
    """Each mask is a window on one draw, since drawing costs as much as the step itself."""
    size = shape[0] * shape[1]
    factors = (random.random(2 * size, np.float32) >= share) / np.float32(1 - share)
    for batch in batches:
        np.multiply(batch.x, factors[random.integers(size) :][:size].reshape(shape), out=batch.x)
        yield batch


def _initial_layers(rows: GuideRows, sizes: list[int], random: np.random.Generator) -> Layers:
    from scipy.special import logit

    parameters = []
    for shape in pairwise([*sizes, len(rows.scaled_targets)]):
        parameters += [random.standard_normal(shape) / np.sqrt(shape[0]), np.zeros(shape[1])]
    parameters[-2] *= 0.1
    if rows.link != "identity":
        shares = (rows.scaled_targets @ rows.tempered_weight / len(rows)).clip(1e-6, 1 - 1e-6)
        parameters[-1] += np.log(shares) if rows.link == "softmax" else logit(shares)
    return Layers(
        parameters=tuple(p.astype(np.float32) for p in parameters),
        activations=("relu", "relu", rows.link),
        loss="squared_error" if rows.link == "identity" else "cross_entropy",
    )


def _frozen(layers: Layers, survey: HostArray, data: _Data, inputs: GuideInputs) -> TrainedNodes:
    """The same network, in units that are whole numbers."""
    _, inner, last, outputs = layers.values(survey)
    w1, b1, w2, b2, w3, b3 = (p.T.astype(np.float64) for p in layers.parameters)
    inner_step, last_step = _steps(inner, TOP_INNER / 3), _steps(last, TOP_NODE / _HEADROOM)
    importance = np.linalg.norm(w3, axis=0) * last.std(axis=0)
    if (link := layers.activations[-1]) == "identity":
        spread = _HEADROOM * np.maximum(np.ptp(outputs, axis=0), 1e-6)
        middle = (outputs.min(axis=0) + outputs.max(axis=0)) / 2
        w3, b3 = w3 / spread[:, None], (b3 - middle) / spread + 0.5
    w1 = w1 * data.factors / inner_step[:, None]
    w2 = w2 * inner_step / last_step[:, None]
    inner_mean, last_mean = inner.mean(axis=0) / inner_step, last.mean(axis=0) / last_step
    # With a half added, rounding down gives the nearest whole number.
    return TrainedNodes(
        variables=inputs.variables,
        ramps=data.ramps,
        inner=ExactLayer.nearest(w1, b1 / inner_step - w1 @ data.means + 0.5, data.means, TOP),
        last=ExactLayer.nearest(w2, b2 / last_step + 0.5, inner_mean, TOP_INNER),
        head=ExactLayer.nearest(w3 * last_step, b3, last_mean, TOP_NODE),
        link=link,
        units=np.r_[: len(b3), len(b3) + np.argsort(-importance, kind="stable")],
    )


def _steps(units: HostArray, top: float) -> Floats:
    """What one level is worth. A unit that was hardly ever on gets a usual one's range."""
    largest = units.max(axis=0).astype(np.float64)
    steps: Floats = np.maximum(largest, max(largest.mean() / 2, 1e-6)) / top
    return steps
