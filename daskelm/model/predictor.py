"""What prediction, scoring, display and export need of a model, be it an ELM or a perceptron."""

from typing import Any, Protocol

from daskelm.data.schema import Schema
from daskelm.features.domain import Domain
from daskelm.features.encoding import Encoding
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.linalg.arrays import Floats, HostArray


class Outputs(Protocol):
    """A fitted network, small enough to send to a task."""

    @property
    def n_nodes(self) -> int: ...

    def outputs(self, x: HostArray) -> Floats:
        """As (row, target)."""

    def to_onnx(self, graph: OnnxGraph, x: str) -> str: ...


class Link(Protocol):
    """From a classifier's outputs to its probabilities. It is small enough to send to a task."""

    def log_probabilities(self, outputs: Floats) -> Floats: ...

    def to_onnx(self, graph: OnnxGraph, outputs: str) -> str:
        """The probabilities."""


class Predictor(Protocol):
    @property
    def kind(self) -> str:
        """Its tag in stores and displays."""

    @property
    def schema(self) -> Schema: ...

    @property
    def encoding(self) -> Encoding: ...

    @property
    def domain(self) -> Domain: ...

    @property
    def network(self) -> Outputs: ...

    @property
    def link(self) -> Link: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def target_scaling(self) -> tuple[Floats, Floats]:
        """Each target's mean and spread, which is never 0."""

    def prepare(self) -> None:
        """Read whatever prediction needs from the store, before a writer can reclaim it."""

    def facts(self) -> dict[str, Any]:
        """What is particular to its kind, as JSON."""

    def detached(self) -> Predictor:
        """With no rows and no tie to a store, for a pickle."""
