"""An estimator's parameters in a store. One that has no stored form goes back to its default."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

_MOST_LISTED = 1000  # of an array's entries, in a manifest
_TUPLES = "scaling", "init", "hidden_layer_sizes"


def encoded(parameters: Mapping[str, Any]) -> dict[str, Any]:
    record = {}
    for name, value in sorted(parameters.items()):
        with suppress(TypeError):
            record[name] = _plain(value)
    return record


def decoded(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _restored(name, value) for name, value in record.items()}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, np.ndarray) and value.size > _MOST_LISTED and value.dtype.kind in "biuf":
        return value  # which the store writes as an array
    if isinstance(value, np.generic | np.ndarray):
        return _plain(value.tolist())
    if isinstance(value, Real):
        return value
    if isinstance(value, dict):
        return {"pairs": [[_plain(key), _plain(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    raise TypeError


def _restored(name: str, value: Any) -> Any:
    if isinstance(value, dict):
        return dict(value["pairs"])
    return tuple(value) if name in _TUPLES and isinstance(value, list) else value
