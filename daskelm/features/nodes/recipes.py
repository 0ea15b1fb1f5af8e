"""The initialisations that need no targets. A recipe says what it must know of the rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from daskelm.errors import InputError
from daskelm.features.nodes import ltdahp, radial
from daskelm.features.nodes.blocks import NodeBlock, numbered
from daskelm.features.nodes.kind import Nodes
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.features.nodes.survey import Choices, Survey
from daskelm.linalg.arrays import Floats

_PAGE_NODES = 128  # nodes drawn from one random stream; changing it changes every seeded model
_MAX_BIAS = 2.0  # larger biases give near-constant nodes, which low precision cannot resolve


@dataclass(frozen=True)
class Recipe(Choices):
    @property
    def needs_box(self) -> bool:
        return self.init == "ltdahp"

    def sample_size(self, count: int) -> int:
        return radial.sample_size(count) if self.activation == "rbf" else 0

    def draw(self, first_id: int, count: int, survey: Survey) -> tuple[NodeBlock, ...]:
        kind = _radial if self.activation == "rbf" else INITS[self.init]
        return numbered(first_id, kind(self, first_id, count, survey))


def direct_links(n_features: int) -> tuple[NodeBlock, ...]:
    """Nodes that pass the inputs on as they are, with the first ids."""
    return numbered(
        0, ProjectionNodes(np.eye(n_features), np.zeros(n_features), "identity", "direct")
    )


def _random(recipe: Choices, first_id: int, count: int, survey: Survey) -> Nodes:
    return _from_normals(recipe, _seeded_normals(recipe.seed, first_id, count, survey), survey)


def _normal(recipe: Choices, first_id: int, count: int, survey: Survey) -> Nodes:
    draws = _seeded_normals(recipe.seed, first_id, count, survey)
    return ProjectionNodes(
        recipe.weight_scale * draws[:, 1:], draws[:, 0], recipe.activation, "normal"
    )


def _sobol(recipe: Choices, first_id: int, count: int, survey: Survey) -> Nodes:
    from scipy.special import ndtri
    from scipy.stats import qmc

    if survey.n_features >= qmc.Sobol.MAXDIM:
        raise InputError(
            f'init="sobol" takes at most {qmc.Sobol.MAXDIM - 1:,} features. Use init="random".'
        )
    sequence = qmc.Sobol(survey.n_features + 1, seed=0)
    points = sequence.random_base2((first_id + count - 1).bit_length())[first_id:][:count]
    return _from_normals(recipe, ndtri(points + 2.0**-31), survey)  # the centres of 30-bit cells


def _ltdahp(recipe: Choices, _: int, count: int, survey: Survey) -> Nodes:
    # Four fit better, but leave fewer directions, and about two a feature are needed.
    n_thresholds = recipe.n_thresholds or (4 if count >= 8 * survey.n_features else 3)
    weights, biases = ltdahp.weights_and_biases(count, survey.n_features, n_thresholds)
    # tanh(z / 2) is the method's own sigmoid, rescaled.
    slope = recipe.weight_scale * (0.5 if recipe.activation == "tanh" else 1)
    return ltdahp.LtdahpNodes(
        slope * weights, slope * biases, recipe.activation, "ltdahp", survey.box
    )


def _given(recipe: Choices, _: int, count: int, survey: Survey) -> Nodes:
    assert recipe.given is not None
    weights, biases = recipe.given
    if weights.shape != (survey.n_features, count):
        raise InputError(
            f"The weights in init have shape {weights.shape}, but {count:,} nodes on "
            f"{survey.n_features:,} features need {(survey.n_features, count)}."
        )
    return ProjectionNodes(recipe.weight_scale * weights.T, biases, recipe.activation, "given")


def _radial(recipe: Choices, first_id: int, count: int, survey: Survey) -> Nodes:
    random = np.random.default_rng([recipe.seed, first_id])
    spread = float(survey.sample.var(axis=0, dtype=np.float64).sum()) or 1.0
    curvatures = np.full((count, 1), recipe.weight_scale**2 / spread)
    return radial.RadialNodes.around(
        radial.find_centres(survey.sample, count, random), curvatures, recipe.init
    )


def _seeded_normals(seed: int, first_id: int, count: int, survey: Survey) -> Floats:
    """A bias and weights for each node, which depend on the seed and the node's id alone."""
    first_page, skipped = divmod(first_id, _PAGE_NODES)
    pages = range(first_page, -(-(first_id + count) // _PAGE_NODES))
    shape = (_PAGE_NODES, survey.n_features + 1)
    draws = [np.random.default_rng([seed, page]).standard_normal(shape) for page in pages]
    return np.concatenate(draws)[skipped : skipped + count]


def _from_normals(recipe: Choices, draws: Floats, survey: Survey) -> Nodes:
    weights = draws[:, 1:] * (recipe.weight_scale / np.sqrt(survey.n_columns))
    biases = np.fmod(draws[:, 0], _MAX_BIAS)
    if recipe.activation == "fourier":
        from scipy.special import ndtr

        biases = 2 * np.pi * ndtr(draws[:, 0])
    return ProjectionNodes(weights, biases, recipe.activation, recipe.init)


INITS: dict[str, Callable[[Choices, int, int, Survey], Nodes]] = {
    "random": _random,
    "normal": _normal,
    "sobol": _sobol,
    "ltdahp": _ltdahp,
    "given": _given,
}
