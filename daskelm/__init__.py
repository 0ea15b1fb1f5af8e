"""Extreme Learning Machines on data larger than memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from daskelm.data.readers.opening import read as read
    from daskelm.data.reading import ReadingOptions as ReadingOptions
    from daskelm.data.series.lagging import lagged as lagged
    from daskelm.estimators.classifiers import ELMClassifier as ELMClassifier
    from daskelm.estimators.classifiers import MLPClassifier as MLPClassifier
    from daskelm.estimators.loading import load as load
    from daskelm.estimators.regressors import ELMRegressor as ELMRegressor
    from daskelm.estimators.regressors import ESNRegressor as ESNRegressor
    from daskelm.estimators.regressors import MLPRegressor as MLPRegressor
    from daskelm.handles.verifying import verify as verify

# Imported on first use, so that `daskelm --help` does not wait for NumPy and scikit-learn.
_HOMES = {
    "ELMClassifier": "estimators.classifiers",
    "ELMRegressor": "estimators.regressors",
    "ESNRegressor": "estimators.regressors",
    "MLPClassifier": "estimators.classifiers",
    "MLPRegressor": "estimators.regressors",
    "ReadingOptions": "data.reading",
    "lagged": "data.series.lagging",
    "load": "estimators.loading",
    "read": "data.readers.opening",
    "verify": "handles.verifying",
}
__all__ = [*_HOMES]
__version__ = "0.2.0"


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'daskelm' has no attribute {name!r}")
    return getattr(import_module(f"daskelm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *__all__])
