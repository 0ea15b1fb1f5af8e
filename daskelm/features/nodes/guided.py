"""Guided nodes: propose many where the model is steep and wrong, and keep those that help most."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from daskelm.features.layer import Layer
from daskelm.features.network import Network
from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.nodes.blocks import numbered
from daskelm.features.nodes.ltdahp import LtdahpNodes
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.features.nodes.radial import RadialNodes, local_means
from daskelm.linalg.arrays import Floats, HostArray, Integers, Precision, spans
from daskelm.linalg.backends.cpu import CPU
from daskelm.linalg.kernel import Examples, Kernel, KernelPlan
from daskelm.linalg.solvers.ridge import regularised_factor, smallest_alpha
from daskelm.linalg.subsets import select_greedily
from daskelm.linalg.summary import Summary, whole
from daskelm.linalg.threads import map_in_threads, thread_count

SAMPLE_ROWS = 24_000
_SURPLUS = 4  # candidates for each node that is kept
_GRADIENT_ROWS = 2048
_STEP = 1e-4  # of the differences that give an activation's slope
_MOST_INPUTS = 4  # of a sparse node
# Ranges of steepness, per standard deviation of the rows along the node.
_DENSE_SLOPES = 0.3, 4.0
_SPARSE_SLOPES = 0.7, 16.0
_DENSE_CURVATURES = 0.5, 12.0
_SPARSE_CURVATURES = 1.0, 200.0


@dataclass(frozen=True)
class Guide:
    """What a fitted network shows on a sample of its rows."""

    network: Network
    residuals: Examples
    x: HostArray  # the sample's scaled inputs
    distinct: HostArray  # the same, with no row twice
    directions: Floats  # D, for which DᵀD is the square root of the mean gradient outer product
    random: np.random.Generator

    @classmethod
    def of(
        cls, network: Network, sample: Examples, distinct: Integers, random: np.random.Generator
    ) -> Self:
        errors = sample.target_matrix(len(network.intercept)) - network.outputs(sample.x)
        x = network.layer.encoding.apply(sample.x)
        spread = x.std(axis=0, dtype=np.float64)
        gradients = _gradients(network, x[:_GRADIENT_ROWS], random) * spread
        _, values, vectors = np.linalg.svd(gradients, full_matrices=False)
        vectors *= np.sign(vectors @ np.linspace(1, 2, x.shape[1]))[:, None]  # signs are arbitrary
        strengths = values / (values[0] or 1) + 1e-3
        directions = np.sqrt(strengths)[:, None] * vectors * (spread > 0)
        residuals = Examples(sample.x, errors, sample.weight)
        return cls(network, residuals, x, x[distinct], directions, random)

    def choose(
        self, count: int, activations: tuple[str, ...], alpha: float, precision: Precision
    ) -> list[ProjectionNodes]:
        """`count` nodes, the most useful of each activation first. `alpha` suits the sample."""
        each = -(-max(_SURPLUS * count, 256) // len(activations) // 2)
        proposals = [
            self._radial(each) if name == "rbf" else self._ridges(each, name)
            for name in activations
        ]
        summary = self._summarise(proposals, precision)
        order = select_greedily(self._beyond_present(summary, alpha), count, alpha)
        kinds, places = np.divmod(order, 2 * each)
        chosen = (block.select(places[kinds == kind]) for kind, block in enumerate(proposals))
        return [block for block in chosen if len(block)]

    def _ridges(self, each: int, activation: str) -> ProjectionNodes:
        dense = self.random.standard_normal((each, len(self.directions))) @ self.directions
        sparse = self._few_inputs(each, 1) * self.random.standard_normal(dense.shape)
        weights = np.concatenate([dense, sparse]) * self._inverse_spread
        slopes = np.r_[self._between(_DENSE_SLOPES, each), self._between(_SPARSE_SLOPES, each)]
        spread = (self.x[:_GRADIENT_ROWS] @ weights.T.astype(np.float32)).std(axis=0)
        weights *= (slopes / np.where(spread > 1e-6, spread, 1))[:, None]
        at_rows = np.einsum("nf,nf->n", weights, self._badly_fitted(2 * each))
        biases = self.random.normal(0, 0.5, 2 * each) - at_rows
        return ProjectionNodes(weights, biases, activation, "guided")

    def _radial(self, each: int) -> ProjectionNodes:
        dense = self._importance ** self.random.uniform(0, 2, (each, 1))
        shares = np.concatenate([dense, self._few_inputs(each, 2)])
        shares /= shares.sum(axis=1, keepdims=True)
        totals = [self._between(r, each) for r in (_DENSE_CURVATURES, _SPARSE_CURVATURES)]
        curvatures = shares * np.concatenate(totals)[:, None] * self._inverse_spread**2
        centres = local_means(self.distinct, self._badly_fitted(2 * each), self.random, curvatures)
        return RadialNodes.around(centres, curvatures, "guided")

    @property
    def _importance(self) -> Floats:
        importance: Floats = (self.directions**2).sum(axis=0) + 1e-12
        return importance

    @property
    def _inverse_spread(self) -> Floats:
        spread = self.x.std(axis=0, dtype=np.float64)
        return 1 / np.where(spread > 0, spread, np.inf)

    def _few_inputs(self, count: int, fewest: int) -> Floats:
        """Indicators of a few features each, drawn in proportion to their importance."""
        keys = self.random.exponential(size=(count, self.x.shape[1])) / self._importance
        sizes = self.random.integers(fewest, _MOST_INPUTS + 1, count).clip(max=keys.shape[1])
        return np.where(keys <= np.sort(keys)[np.arange(count), sizes - 1, None], 1.0, 0.0)

    def _badly_fitted(self, count: int) -> HostArray:
        weight = 1 if self.residuals.weight is None else self.residuals.weight
        squares = weight * (self.residuals.targets**2).sum(axis=1) + 1e-300
        return self.x[self.random.choice(len(self.x), count, p=squares / squares.sum())]

    def _between(self, bounds: tuple[float, float], count: int) -> Floats:
        low, high = bounds
        return low * (high / low) ** self.random.random(count)

    def _summarise(self, proposals: list[ProjectionNodes], precision: Precision) -> Summary:
        present, sample = self.network.layer, self.residuals
        layer = Layer(present.encoding, (*present.blocks, *numbered(0, *proposals)))
        precision = "int8" if precision == "int8" and layer.bounded else "float32"
        plan = KernelPlan(layer, precision, self.network.backend, sample.targets.shape[1])

        def summarise(rows: slice) -> Summary:
            kernel = Kernel(plan)
            kernel.add(sample[rows])
            return whole(kernel.finish())[0]

        # Each thread holds a whole summary, so memory allows only a few.
        shares = spans(len(sample), -(-len(sample) // min(thread_count(), 2)))
        return reduce(Summary.__add__, map_in_threads(summarise, shares))

    def _beyond_present(self, summary: Summary, alpha: float) -> Summary:
        """The candidates' summary, less what the present nodes can take over."""
        backend, coef = self.network.backend, self.network.coef
        old, new = slice(len(coef)), slice(len(coef), None)
        rounding = 8 * summary.noise + smallest_alpha(summary)
        factor, _ = regularised_factor(summary.hh[old, old], alpha + rounding[old], backend)
        right = np.hstack([summary.hh[old, new], summary.ht[old] - alpha * coef])
        shared, pull = np.split(
            backend.get(backend.solve_triangular(factor, backend.put(right))), [-coef.shape[1]], 1
        )
        hh = summary.hh[new, new] - shared.T @ shared
        hh[np.diag_indices_from(hh)] += rounding[new]
        ht = summary.ht[new] - shared.T @ pull
        return replace(summary, h_mean=summary.h_mean[new], hh=hh, ht=ht, noise=summary.noise[new])


def _gradients(network: Network, x: HostArray, random: np.random.Generator) -> Floats:
    """At each row, the gradient of a random mixture of the outputs."""
    mixtures = random.choice([-1.0, 1.0], (len(x), network.coef.shape[1]))
    total = np.zeros(x.shape)
    for numbered_block, nodes in network.layer.spans():
        if not isinstance(block := numbered_block.nodes, ProjectionNodes):
            continue
        stretch, seen = np.ones(1), x.astype(np.float64)
        if isinstance(block, LtdahpNodes):
            middle, width = block._middle_and_width
            stretch, seen = 1 / width, np.clip((x - middle) / width, -0.5, 0.5)
        curvatures = np.broadcast_to(
            block.curvatures if isinstance(block, RadialNodes) else 0, block.weights.shape
        )
        z = seen @ block.weights.T + block.biases - seen**2 @ curvatures.T
        apply = ACTIVATIONS[block.activation].apply
        slopes = (apply(CPU, z + _STEP) - apply(CPU, z - _STEP)) / (2 * _STEP)
        slopes *= mixtures @ network.coef[nodes].T
        total += stretch * (slopes @ block.weights - 2 * seen * (slopes @ curvatures))
    return total
