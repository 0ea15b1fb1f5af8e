"""The user's choices, checked once at the boundary."""

from collections.abc import Collection
from dataclasses import dataclass, field
from inspect import signature
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from daskelm.data.cells.columns import Columns
from daskelm.errors import InputError
from daskelm.features.encoding import SCALING_RULES, GivenScaling, ScalingRule
from daskelm.linalg.arrays import Precision
from daskelm.linalg.solvers.solver import SOLVERS

type Keep = Literal["auto", "statistics", "inputs", "hidden"]
KEEPS: tuple[Keep, ...] = ("auto", "statistics", "inputs", "hidden")


@dataclass(frozen=True)
class Settings:
    """The choices that every later update follows."""

    activation: str
    init: str
    seed: int
    alpha: float | Literal["auto"]
    precision: Precision | Literal["auto"]
    solver: str
    keep: Keep
    weight_scale: float = 1.0
    n_thresholds: int | None = None
    solver_options: dict[str, Any] = field(default_factory=dict)
    scaling: str = "auto"  # the name of the rule, or "given"


def checked_choice[T](value: Any, name: str, choices: Collection[T]) -> T:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def is_whole(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def checked_count(value: Any, name: str, least: int = 1) -> int:
    if not is_whole(value) or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def checked_amount(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"{name} must be a finite number, 0 or more, not {value}.")
    return float(value)


def checked_alpha(value: Any) -> float | Literal["auto"]:
    is_auto = isinstance(value, str) and value == "auto"
    return "auto" if is_auto else checked_amount(value, 'alpha, unless it is "auto",')


def checked_solver_options(solver: str, options: Any) -> dict[str, Any]:
    known = [*signature(SOLVERS[solver]).parameters] if options and solver in SOLVERS else []
    checked: dict[str, Any] = {}
    if not isinstance(options or {}, dict) or {*(options or ())} - {*known}:
        raise InputError(
            f"solver_options for {solver!r} can hold {', '.join(known) or 'nothing'}, "
            f"not {options!r}."
        )
    for name, value in (options or {}).items():
        if name == "restart":
            checked[name] = bool(value)
        elif value is not None:
            check: Any = checked_count if name in ("max_iter", "n_partitions") else checked_amount
            checked[name] = check(value, name)
    return checked


def checked_seed(random_state: Any) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**31 - 1))
    return checked_count(random_state, "random_state", 0)


def checked_scaling(scaling: Any, columns: Columns) -> ScalingRule:
    if isinstance(scaling, str) and scaling in SCALING_RULES:
        return SCALING_RULES[scaling]
    try:
        pair: Any = (0, 1) if scaling is None else scaling
        ordered = (columns.arranged(values) for values in pair)
        mean, scale = (np.broadcast_to(np.asarray(v, float), columns.count).copy() for v in ordered)
    except KeyError, TypeError, ValueError:
        raise InputError(
            'scaling must be "auto", "standard", None or (mean, scale), each a number or one '
            f"number for each of the {columns.count} features."
        ) from None
    if not (np.isfinite(np.append(mean, scale)).all() and (scale > 0).all()):
        raise InputError("scaling needs finite means, and finite scales above 0.")
    return GivenScaling(mean, scale)
