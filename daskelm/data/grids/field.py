"""What a model knows of a y that was an xarray object: its grid, its mask and its units."""

import json
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from daskelm.data.grids.field_cells import Cells
from daskelm.features.storable import storable
from daskelm.linalg.arrays import HostArray

VARIABLE_DIM = "target"  # along which several target variables are stacked


@storable("coordinate")
@dataclass(frozen=True)
class Coordinate:
    name: str
    dims: tuple[str, ...]
    values: HostArray  # dates are numbers in the units of the attributes
    attributes: str  # as JSON


@storable("field")
@dataclass(frozen=True)
class Field:
    """Without dimensions, it is one value for each sample."""

    dims: tuple[str, ...]
    shape: tuple[int, ...]
    coordinates: tuple[Coordinate, ...]  # with their bounds, and scalars such as a height
    attributes: str  # each variable's, as JSON
    dtype: str
    cells: Cells | None = None  # None where a row needs all of its targets

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def lists_variables(self) -> bool:
        """Then it is like the columns of a table, and not a map. xarray stacks along "variable"."""
        return self.dims in ((VARIABLE_DIM,), ("variable",))

    def attributes_of(self, variable: str = "") -> dict[str, Any]:
        return dict(json.loads(self.attributes).get(variable, {}))

    @property
    def units(self) -> dict[str, str]:
        """By variable, where a lone one has the empty name."""
        return {name: own.get("units", "") for name, own in json.loads(self.attributes).items()}

    @property
    def variables(self) -> list[str]:
        """The names of those that are stacked in it."""
        return [name for name in json.loads(self.attributes) if name]

    def expanded(self, values: HostArray) -> HostArray:
        """From a column for each cell that was learned to one for each cell of the grid."""
        if self.cells is None:
            return values
        whole = np.full((len(values), self.size), np.nan)
        whole[:, self.cells.learned] = values.reshape(len(values), len(self.cells.mean))
        return whole
