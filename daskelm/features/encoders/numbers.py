"""Numbers as distances from their medians, which float32 holds well whatever their offset."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, Integers

_FARTHEST = 1e18  # so that float32 holds the square too
_MEDIAN_ROWS = 2048


@storable("centred-numbers", columns=("column",), centres=("column",), factors=("column",))
@dataclass(frozen=True)
class CentredNumbers:
    """(x - centre) · factor. A gap counts as the centre."""

    columns: Integers
    centres: Floats
    factors: Floats

    @classmethod
    def fit(cls, x: HostArray, columns: Integers) -> Self:
        """For those of `columns` that vary in a shuffled sample."""
        low, high = np.fmin.reduce(x)[columns], np.fmax.reduce(x)[columns]
        columns, low, high = (values[low < high] for values in (columns, low, high))
        head = np.vstack([low, high, x[:_MEDIAN_ROWS, columns]]).T.astype(np.float64)
        centres = _present_medians(head)
        distances = np.abs(head - centres[:, None])
        usual = _present_medians(np.where(distances > 0, distances, np.nan))
        return cls(columns, centres, np.ldexp(1.0, -np.frexp(usual)[1].clip(-1000, 1000)))

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def write(self, x: HostArray, out: HostArray) -> None:
        with np.errstate(over="ignore"):
            values = x.T[self.columns] - self.centres[:, None]
            values *= self.factors[:, None]
        np.clip(values, -_FARTHEST, _FARTHEST, out=out.T, casting="same_kind")
        if (missing := np.isnan(out)).any():
            out[missing] = 0

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        cells = graph.columns(x, self.columns)
        values = graph("Mul", graph("Sub", cells, self.centres), self.factors)
        present = graph("Where", graph.is_missing(cells), 0.0, values)
        return graph("Clip", present, -_FARTHEST, _FARTHEST)


def _present_medians(values: Floats) -> Floats:
    """Of each row, without its NaNs."""
    middle = (np.count_nonzero(~np.isnan(values), axis=1) - 1) // 2
    medians: Floats = np.sort(values)[np.arange(len(values)), middle]
    return medians
