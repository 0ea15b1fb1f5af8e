"""From the user's choice of nodes to a recipe, and from the rows to what it needs of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskelm.data.identity import row_keys
from daskelm.data.rows import checked_numbers
from daskelm.engine.jobs.sampling import Sample
from daskelm.engine.jobs.scan import ColumnStatistics, ScanResult
from daskelm.errors import InputError
from daskelm.features.encoding import Encoding
from daskelm.features.layer import Layer
from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.nodes.blocks import NodeBlock
from daskelm.features.nodes.ltdahp import LtdahpNodes
from daskelm.features.nodes.radial import RadialNodes
from daskelm.features.nodes.recipes import INITS, Recipe
from daskelm.features.nodes.survey import Survey
from daskelm.linalg.arrays import Floats, HostArray, Integers
from daskelm.model.settings import Settings, checked_amount, checked_choice

MAX_SAMPLED_FEATURES = 8192  # for nodes that come from a dense sample of the rows


def recipe_for(
    settings: Settings, activation: Any = None, init: Any = None, weight_scale: Any = None
) -> Recipe:
    """What is not given is as in the settings. Random nodes stand in for guided ones."""
    given = _checked_weights(init) if isinstance(init, tuple | list) else None
    if given:
        init = "given"
    elif init is not None:
        names = (*(name for name in INITS if name != "given"), "guided", "auto")
        init = checked_choice(init, "init, unless it is (weights, biases),", names)
    elif activation == "rbf" or (activation and settings.init in ("ltdahp", "given")):
        init = "random"
    name = init or settings.init
    recipe = Recipe(
        checked_choice(activation or settings.activation, "activation", ACTIVATIONS),
        "random" if name in ("auto", "guided") else name,
        settings.seed,
        settings.weight_scale if weight_scale is None else checked_scale(weight_scale),
        settings.n_thresholds,
        given,
    )
    if recipe.activation == "rbf" and recipe.init != "random":
        raise InputError('The centres of activation="rbf" come from the rows. Use init="random".')
    if settings.precision == "int8" and not ACTIVATIONS[recipe.activation].levels:
        raise InputError(f'precision="int8" needs a bounded activation, not {recipe.activation}.')
    return recipe


def require_no_classic(**choices: Any) -> None:
    """For guided nodes, which have none of the classic layer's settings."""
    for name, value in choices.items():
        if value is not None:
            raise InputError(
                f'init="guided" takes no {name}, which is for random nodes. Leave one of them out.'
            )


def checked_scale(value: Any) -> float:
    if not checked_amount(value, "weight_scale"):
        raise InputError("weight_scale must be above 0.")
    return float(value)


def survey(encoding: Encoding, recipe: Recipe, count: int, found: ScanResult | None) -> Survey:
    """`found` must have what the recipe needs."""
    sample, box = np.empty((0, encoding.n_features)), np.empty((2, 0))
    if found and (size := recipe.sample_size(count)) and (rows := found[Sample].rows):
        require_narrow(encoding, "RBF")
        sample = encoding.apply(rows.x[:size][distinct(rows.x[:size])])
    if found and recipe.needs_box:
        box = encoding.box(found[ColumnStatistics].extent)
    return Survey(encoding.n_features, encoding.n_columns, sample, box)


def require_narrow(encoding: Encoding, kind: str) -> None:
    if encoding.n_features > MAX_SAMPLED_FEATURES:
        raise InputError(
            f"{kind} nodes take at most {MAX_SAMPLED_FEATURES:,} features, and there are "
            f"{encoding.n_features:,}. Use random tanh nodes."
        )


def distinct(x: HostArray) -> Integers:
    """The positions of each row's first copy."""
    return np.sort(np.unique(row_keys(x), return_index=True)[1])


def refitted(layer: Layer, recipe: Recipe, found: ScanResult) -> Layer:
    """After the scaling has changed, bring nodes that came from the rows in line."""
    blocks = []
    for block in layer.blocks:
        if isinstance(nodes := block.nodes, LtdahpNodes):
            nodes = replace(nodes, box=layer.encoding.box(found[ColumnStatistics].extent))
        elif isinstance(nodes, RadialNodes) and recipe.activation == "rbf":
            known = survey(layer.encoding, recipe, len(block), found)
            nodes = recipe.draw(int(block.ids[0]), len(block), known)[0].nodes
        blocks.append(NodeBlock(block.ids, nodes))
    return replace(layer, blocks=tuple(blocks))


def _checked_weights(init: Any) -> tuple[Floats, Floats]:
    arrays = [checked_numbers(np.asarray(a), "init").astype(np.float64) for a in init]
    if [a.ndim for a in arrays] != [2, 1] or not 0 < len(arrays[1]) == arrays[0].shape[1]:
        raise InputError(
            "Your own nodes go in init=(weights, biases), with shapes (features, nodes) and "
            f"(nodes,), not {', '.join(str(a.shape) for a in arrays)}."
        )
    return arrays[0], arrays[1]
