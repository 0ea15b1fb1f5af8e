"""What a kind of hidden node is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self

from daskelm.features.encoding import Encoding
from daskelm.features.onnx_graph import OnnxGraph, OnnxInputs
from daskelm.linalg.arrays import DeviceArray, Floats, HostArray, Integers, Mask
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.sparse import SparseRows

_SPARSE_SHARE = 0.03  # of the entries; above it, dense tiles are faster


@dataclass(frozen=True)
class Levels:
    """How int8 holds a node: level q, from 0 to 180, stands for low + q · step."""

    low: float
    step: float
    exact: bool = False  # every value is a level, so rounding loses nothing


@dataclass(frozen=True)
class Tile:
    """Some rows, in the forms that nodes start from. Each form is made once, on demand."""

    raw: HostArray  # (row, column), on the host; it may be sparse
    encoding: Encoding
    dtype: Any
    backend: Backend
    _shared: dict[str, HostArray] = field(default_factory=dict, init=False)

    def shared(self, key: str, make: Callable[[], HostArray]) -> HostArray:
        """A form that some blocks of nodes have in common."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    @cached_property
    def scaled(self) -> DeviceArray:
        """The encoding's features, with a last column of ones to carry the biases."""
        features = self.encoding.apply(self.raw, self.dtype, spare=1)
        features[:, -1] = 1
        return self.backend.put(features)

    @cached_property
    def sparse(self) -> SparseRows | None:
        """Unscaled rows that give the same features, if they are sparse enough to be faster."""
        if not is_very_sparse(self.raw) or self.encoding.extras:
            return None
        return self.encoding.scaling.sparse_inputs(self.raw)  # type: ignore[arg-type]


# Gives H as consecutive (node, row) panels on the device: in the dtype, or as uint8 levels.
type Evaluate = Callable[[Tile], Iterable[DeviceArray]]


class Nodes(Protocol):
    """Some nodes of one kind. It is a frozen dataclass, marked as `storable`."""

    def __len__(self) -> int: ...

    @property
    def label(self) -> str:
        """What to call them in a model's display."""

    @property
    def levels(self) -> Levels | None:
        """None if their values have no bounds, which rules int8 out."""

    @property
    def rounding(self) -> Floats:
        """For each node, a generous figure for the error of its value in float32."""

    def select(self, which: Mask | Integers | slice) -> Self: ...

    def evaluator(self, dtype: Any, backend: Backend) -> Evaluate: ...

    def to_onnx(self, graph: OnnxGraph, inputs: OnnxInputs) -> str:
        """Their values as (row, node), in float64."""


def is_very_sparse(x: HostArray) -> bool:
    return isinstance(x, SparseRows) and x.matrix.nnz <= _SPARSE_SHARE * len(x) * x.shape[1]
