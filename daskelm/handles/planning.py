"""From an ELM's parameters, as the user gave them, to the checked plan of its first fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from daskelm.data.schema import MAX_FOLDS, Schema, require_few
from daskelm.data.subsets.splits import is_forward, is_forward_splitter
from daskelm.errors import InputError
from daskelm.features.nodes.activations import ACTIVATIONS
from daskelm.features.nodes.recipes import Recipe
from daskelm.linalg.arrays import PRECISIONS
from daskelm.linalg.backends.devices import backend_for
from daskelm.linalg.solvers.solver import SOLVERS
from daskelm.model.fitting import first_nodes, initialisation
from daskelm.model.fitting.first_fit import FitPlan
from daskelm.model.partitions.plans import (
    CrossValidation,
    ForwardByBatch,
    ForwardByFold,
    ShuffledFolds,
)
from daskelm.model.settings import (
    KEEPS,
    Keep,
    Settings,
    checked_alpha,
    checked_amount,
    checked_choice,
    checked_count,
    checked_scaling,
    checked_seed,
    checked_solver_options,
    is_whole,
)

if TYPE_CHECKING:
    from daskelm.handles.elm import ELM

_USUAL_NODES = 1024


def checked_keep(elm: ELM, keep: str, *, has_store: bool, has_folds: bool) -> Keep:
    kept = checked_choice(keep, "keep", KEEPS)
    if not has_store and kept in ("inputs", "hidden"):
        raise InputError(f"keep={keep!r} needs somewhere to keep the rows. Pass store= too.")
    if elm.solver != "blocked":
        return kept if has_store else "statistics"
    if not has_store or kept not in ("auto", "hidden") or elm.cv or has_folds:
        raise InputError('solver="blocked" needs store= with keep="hidden", and no folds.')
    return "hidden"


def plan_fit(elm: ELM, schema: Schema, keep: Keep, *, has_folds: bool) -> FitPlan:
    settings, recipe = _settings(elm, keep)
    n_folds = 1
    if not has_folds and is_whole(elm.cv):
        n_folds = checked_count(elm.cv, "cv", 2)
        require_few(n_folds, MAX_FOLDS, "folds")
    return FitPlan(
        settings=settings,
        schema=replace(schema, hashed_folds=n_folds),
        recipe=recipe,
        direct_links=bool(elm.direct_links),
        n_hidden=len(recipe.given[1]) if recipe.given else _n_hidden(elm),
        is_size_free=elm.n_hidden is None and not elm.reserve,
        reserve=checked_count(elm.reserve, "reserve", 0),
        scaling=checked_scaling(elm.scaling, schema.columns),
        backend=backend_for(elm.device),
        class_weight=None if schema.task == "regression" else _class_weight(elm, schema),
        validation=_validation(elm.cv, has_folds=has_folds),
    )


def _n_hidden(elm: ELM) -> int:
    return _USUAL_NODES if elm.n_hidden is None else checked_count(elm.n_hidden, "n_hidden")


def _validation(cv: Any, *, has_folds: bool) -> CrossValidation:
    if is_forward(cv):
        return ForwardByBatch()
    if not has_folds and getattr(cv, "shuffle", False):
        return ShuffledFolds()
    return ForwardByFold() if is_forward_splitter(cv) else CrossValidation()


def _settings(elm: ELM, keep: Keep) -> tuple[Settings, Recipe]:
    activation = "tanh" if elm.activation is None else elm.activation
    weight_scale = 1.0 if elm.weight_scale is None else elm.weight_scale
    settings = Settings(
        activation=checked_choice(activation, "activation", ACTIVATIONS),
        init="random",
        seed=checked_seed(elm.random_state),
        alpha=checked_alpha(elm.alpha),
        precision=checked_choice(elm.precision, "precision", ("auto", *PRECISIONS)),
        solver=checked_choice(elm.solver, "solver", [*SOLVERS, "blocked"]),
        keep=keep,
        weight_scale=initialisation.checked_scale(weight_scale),
        n_thresholds=None
        if elm.n_thresholds is None
        else checked_count(elm.n_thresholds, "n_thresholds", 2),
        solver_options=checked_solver_options(elm.solver, elm.solver_options),
        scaling=elm.scaling if isinstance(elm.scaling, str) else "given",
    )
    recipe = initialisation.recipe_for(settings, init=elm.init)
    if elm.reserve and recipe.init in ("ltdahp", "given"):
        raise InputError("These nodes form one whole set, so there can be no reserve of more.")
    if checked_choice(elm.direct_links, "direct_links", [False, True]):
        initialisation.recipe_for(settings, "identity")  # the precision must suit them too
    return replace(settings, init=_init(elm, recipe)), recipe


def _init(elm: ELM, recipe: Recipe) -> str:
    """Any setting that only the classic layer has selects that layer."""
    if not (isinstance(elm.init, str) and elm.init in ("auto", "guided")):
        return recipe.init
    is_scaled_as_usual = isinstance(elm.scaling, str) and elm.scaling == "auto"
    classic = {
        "activation": elm.activation,
        "weight_scale": elm.weight_scale,
        "direct_links": elm.direct_links or None,
        "scaling": None if is_scaled_as_usual else True,
        'solver="blocked"': elm.solver == "blocked" or None,
    }
    if elm.init == "guided":
        initialisation.require_no_classic(**classic)
        return "guided"
    is_classic = any(value is not None for value in classic.values())
    is_small = _n_hidden(elm) < first_nodes.FEWEST_NODES
    would_look_ahead = is_forward(elm.cv)  # guided nodes are chosen on the judged batches too
    return "random" if is_classic or is_small or would_look_ahead else "auto"


def _class_weight(elm: Any, schema: Schema) -> str | dict[Any, float] | None:
    rule = elm.class_weight
    if rule is not None and schema.task == "multilabel":
        raise InputError("class_weight does not apply to multilabel targets. Use sample_weight.")
    if isinstance(rule, Mapping):
        return {label: checked_amount(w, "Each class weight") for label, w in rule.items()}
    return checked_choice(rule, "class_weight, unless it is a dict,", [None, "balanced"])
