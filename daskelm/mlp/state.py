"""The multilayer perceptron as a model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from daskelm.data.schema import Schema
from daskelm.engine.jobs.scan import ScanResult
from daskelm.features.domain import Domain
from daskelm.features.encoding import Encoding
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.linalg.arrays import Floats
from daskelm.mlp.perceptron import Perceptron

_LEAST_SHARE = 1e-300


@dataclass(frozen=True)
class Shares:
    """The outputs are probabilities already, but for their sum."""

    is_multilabel: bool

    def log_probabilities(self, outputs: Floats) -> Floats:
        shares = outputs.clip(_LEAST_SHARE, 1)
        logs: Floats = np.log(
            shares if self.is_multilabel else shares / shares.sum(1, keepdims=True)
        )
        return logs

    def to_onnx(self, graph: OnnxGraph, outputs: str) -> str:
        shares = graph("Clip", outputs, _LEAST_SHARE, 1.0)
        if self.is_multilabel:
            return shares
        return graph("Div", shares, graph("ReduceSum", shares, np.array([1])))


@dataclass(frozen=True)
class MlpModel:
    schema: Schema
    domain: Domain
    network: Perceptron
    n_rows: int
    losses: tuple[float, ...] = ()  # the mean cost in each epoch
    early: ScanResult | None = None  # a stream's scans, while the scaling rests on too few rows

    kind = "mlp"

    @property
    def architecture(self) -> tuple[tuple[int, ...], tuple[str, ...]]:
        return tuple(map(len, self.network.parameters[1:-1:2])), self.network.activations

    @property
    def encoding(self) -> Encoding:
        return self.network.encoding

    @property
    def link(self) -> Shares:
        return Shares(self.schema.task == "multilabel")

    @property
    def target_scaling(self) -> tuple[Floats, Floats]:
        return self.network.offset, self.network.unit

    def prepare(self) -> None:
        """It has all that it needs."""

    def facts(self) -> dict[str, Any]:
        sizes = map(len, self.network.parameters[1::2])
        return {
            "layers": [*zip(sizes, self.network.activations, strict=True)],
            "epochs": len(self.losses),
            "loss": self.losses[-1] if self.losses else None,
            "precision": self.network.dtype.name,
            "holds_training_rows": False,
        }

    def detached(self) -> Self:
        return replace(self, early=None)
