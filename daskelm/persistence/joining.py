"""Many like arrays as one, so that a store's files do not multiply with a table's columns."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from daskelm.features.storable import Arrays
from daskelm.linalg.arrays import HostArray

# For each joined array, the names and shapes of those that lie in it, end to end.
type Layout = Mapping[str, Sequence[tuple[str, Sequence[int]]]]

_PLACE_IN_A_TUPLE = re.compile(r"\.\d+(\.\w+)$")


def joined(arrays: Arrays) -> tuple[Arrays, Layout]:
    """`tallies.0.codes` and `tallies.1.codes` become `tallies.codes.float64`."""
    groups = defaultdict[str, dict[str, HostArray]](dict)
    for name, (_, values) in arrays.items():
        if _PLACE_IN_A_TUPLE.search(name):
            groups[_PLACE_IN_A_TUPLE.sub(rf"\1.{values.dtype.name}", name)][name] = values
    stored, layout = dict(arrays), {}
    for whole, parts in groups.items():
        if len(parts) > 1:
            layout[whole] = [(name, stored.pop(name)[1].shape) for name in parts]
            stored[whole] = (f"{whole}.entry",), np.concatenate([*parts.values()], axis=None)
    return stored, layout


def separated(stored: Mapping[str, HostArray], layout: Layout) -> dict[str, HostArray]:
    arrays = dict(stored)
    for whole, shapes in layout.items():
        rest = arrays.pop(whole)
        for name, shape in shapes:
            arrays[name], rest = rest[: prod(shape)].reshape(shape), rest[prod(shape) :]
    return arrays
