"""Extreme Learning Machines on data larger than memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from daskelm.data.readers.opening import read
    from daskelm.estimators.public import (
        ELMClassifier,
        ELMRegressor,
        MLPClassifier,
        MLPRegressor,
        load,
    )
    from daskelm.persistence.verification import verify

__all__ = [
    "ELMClassifier",
    "ELMRegressor",
    "MLPClassifier",
    "MLPRegressor",
    "load",
    "read",
    "verify",
]
__version__ = "0.1.0"

# Imported on first use, so that `daskelm --help` does not wait for NumPy and scikit-learn.
_HOMES = dict.fromkeys(__all__, "estimators.public") | {
    "read": "data.readers.opening",
    "verify": "persistence.verification",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'daskelm' has no attribute {name!r}")
    return getattr(import_module(f"daskelm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
