"""From the user's choice of nodes to a recipe, and from the rows to what it needs of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from daskelm.data.identity import row_keys
from daskelm.data.rows import checked_numbers
from daskelm.engine.jobs.scan import Scan, ScanResult
from daskelm.errors import InputError
from daskelm.features.layer import Layer
from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.nodes.recipes import Recipe, Survey
from daskelm.features.scaling import Scaling
from daskelm.linalg.arrays import Floats, HostArray, Integers, Mask
from daskelm.model.settings import Settings, checked_amount, checked_choice

INITS = ("random", "normal", "sobol", "ltdahp", "guided")
MAX_SAMPLED_FEATURES = 8192  # for nodes that come from a dense sample of the rows


def recipe_for(
    settings: Settings, activation: Any = None, init: Any = None, weight_scale: Any = None
) -> Recipe:
    """What is not given is as in the settings."""
    given = _checked_weights(init) if isinstance(init, tuple | list) else None
    if given:
        init = "given"
    elif init is not None:
        init = checked_choice(init, "init, unless it is (weights, biases),", INITS)
    elif activation == "rbf" or (activation and settings.init in ("ltdahp", "given")):
        init = "random"
    recipe = Recipe(
        checked_choice(activation or settings.activation, "activation", ACTIVATIONS),
        init or settings.init,
        settings.seed,
        settings.weight_scale if weight_scale is None else checked_scale(weight_scale),
        settings.n_thresholds,
        given,
    )
    if recipe.activation == "rbf" and recipe.init not in ("random", "guided"):
        raise InputError('The centres of activation="rbf" come from the rows. Use init="random".')
    if settings.precision == "int8" and not ACTIVATIONS[recipe.activation].bounds:
        raise InputError(f'precision="int8" needs a bounded activation, not {recipe.activation}.')
    return recipe


def checked_scale(value: Any) -> float:
    if not checked_amount(value, "weight_scale"):
        raise InputError("weight_scale must be above 0.")
    return float(value)


def surveying(scan: Scan, recipe: Recipe, count: int) -> Scan:
    """The scan, gathering also what the recipe needs for `count` nodes."""
    size = recipe.sample_size(count)
    return replace(
        scan,
        sample_size=max(scan.sample_size, size),
        samples_by_identity=bool(size),
        finds_extent=recipe.needs_box,
    )


def survey(scaling: Scaling, recipe: Recipe, count: int, found: ScanResult | None) -> Survey:
    sample = box = None
    if found and found.sample.rows is not None and (size := recipe.sample_size(count)):
        x = found.sample.rows.x[:size]
        require_narrow(scaling, "RBF")
        sample = scaling.apply(x[distinct(x)])
    if found and found.extent is not None:
        box = scaling.box(found.extent)
    return Survey(scaling.n_features, len(scaling.mean), sample, box)


def require_narrow(scaling: Scaling, kind: str) -> None:
    if scaling.n_features > MAX_SAMPLED_FEATURES:
        raise InputError(
            f"{kind} nodes take at most {MAX_SAMPLED_FEATURES:,} features, and there are "
            f"{scaling.n_features:,}. Use random tanh nodes."
        )


def distinct(x: HostArray) -> Integers:
    """The positions of each row's first copy."""
    return np.sort(np.unique(row_keys(x), return_index=True)[1])


def refitted(layer: Layer, recipe: Recipe, found: ScanResult, columns: Mask) -> Layer:
    """After the scaling of `columns` has changed, bring nodes that came from the rows in line."""
    blocks, encoding = [], layer.scaling.encoding
    changed = np.pad(columns[encoding.numeric], (0, encoding.n_extras)) if encoding else columns
    for block in layer.blocks:
        known = survey(layer.scaling, recipe, len(block), found)
        if block.box is not None and known.box is not None:
            block = replace(block, box=np.where(changed, known.box, block.box))
        elif columns.all() and known.sample is not None and block.activation == "rbf":
            block = replace(recipe.draw(int(block.ids[0]), len(block), known)[0], ids=block.ids)
        blocks.append(block)
    return replace(layer, blocks=tuple(blocks))


def _checked_weights(init: Any) -> tuple[Floats, Floats]:
    arrays = [checked_numbers(np.asarray(a), "init").astype(np.float64) for a in init]
    if [a.ndim for a in arrays] != [2, 1] or not 0 < len(arrays[1]) == arrays[0].shape[1]:
        raise InputError(
            "Your own nodes go in init=(weights, biases), with shapes (features, nodes) and "
            f"(nodes,), not {', '.join(str(a.shape) for a in arrays)}."
        )
    return arrays[0], arrays[1]
