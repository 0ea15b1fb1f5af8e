"""The features that random nodes and the perceptron see: scaled numbers, and then extras."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np

from daskelm.features.encoders import categories, cycles, gaps, longitudes
from daskelm.features.encoders.encoder import ColumnStatistic, Encoder, Profile, TableEncoder
from daskelm.features.encoders.moments import Extent, Moments
from daskelm.features.encoders.robust import RobustScaling
from daskelm.features.encoders.scaling import Scaling
from daskelm.features.onnx_graph import OnnxGraph
from daskelm.features.storable import storable
from daskelm.linalg.arrays import Floats, HostArray, spans
from daskelm.linalg.sparse import dense

# In the order of their features. A new one goes last, so that seeded models stay as they are.
TABLE_ENCODERS: tuple[type[TableEncoder], ...] = (
    gaps.GapIndicators,
    cycles.DateCycles,
    categories.HashedCategories,
    categories.CategoryIndicators,
    longitudes.LongitudeCircle,
)
_TILE_VALUES = 2**17


class ScalingRule(Protocol):
    """How the first fit finds the scaling."""

    @property
    def statistics(self) -> tuple[type[ColumnStatistic], ...]: ...

    def fit(self, profile: Profile) -> Scaling: ...


@dataclass(frozen=True)
class GivenScaling:
    mean: Floats  # for every column
    scale: Floats
    statistics = (Moments,)  # for filling gaps

    def fit(self, profile: Profile) -> Scaling:
        found = Scaling.fit(profile)
        return replace(found, mean=self.mean[found.columns], scale=self.scale[found.columns])


SCALING_RULES: dict[str, ScalingRule] = {"auto": RobustScaling, "standard": Scaling}


@storable("encoding")
@dataclass(frozen=True)
class Encoding:
    n_columns: int
    scaling: Scaling
    extras: tuple[Encoder, ...] = ()

    @staticmethod
    def statistics_for(rule: ScalingRule, *, is_table: bool) -> set[type[ColumnStatistic]]:
        encoders = TABLE_ENCODERS if is_table else ()
        return {Extent, *rule.statistics, *(s for kind in encoders for s in kind.statistics)}

    @classmethod
    def fit(
        cls, profile: Profile, rule: ScalingRule, *, is_table: bool, lists_streams: bool = False
    ) -> Self:
        """With `lists_streams`, a stream's later categories are left to nodes of their own."""
        if rule is SCALING_RULES["auto"] and (lists_streams or not profile.is_stream):
            profile = replace(profile, avoids_hashing=True)
        scaling = rule.fit(profile)
        if not is_table:
            return cls(len(profile.kinds), replace(scaling, fill=np.empty(0)))
        extras = (kind.fit(profile) for kind in TABLE_ENCODERS)
        return cls(len(profile.kinds), scaling, tuple(e for e in extras if e.n_features))

    def rescaled(self, profile: Profile, rule: ScalingRule) -> Self:
        scaling = rule.fit(profile)
        return replace(self, scaling=replace(scaling, fill=scaling.fill[: len(self.scaling.fill)]))

    @cached_property
    def n_features(self) -> int:
        return sum(encoder.n_features for encoder in self._encoders)

    def apply(self, x: HostArray, dtype: Any = np.float32, spare: int = 0) -> HostArray:
        """The features of some rows, and then `spare` columns for the caller to fill."""
        features = np.empty((len(x), self.n_features + spare), dtype)
        for rows in spans(len(x), max(16, _TILE_VALUES // max(self.n_columns, self.n_features, 1))):
            tile, start = dense(x[rows]), 0
            for encoder in self._encoders:
                encoder.write(tile, features[rows, start : start + encoder.n_features])
                start += encoder.n_features
        return features

    def to_onnx(self, graph: OnnxGraph, x: str) -> str:
        return graph("Concat", *(encoder.to_onnx(graph, x) for encoder in self._encoders), axis=1)

    def known_categories(self) -> dict[int, Floats]:
        """The codes that have an indicator, by column."""
        listed = (e for e in self.extras if isinstance(e, categories.CategoryIndicators))
        return {int(c): e.codes[e.columns == c] for e in listed for c in np.unique(e.columns)}

    def box(self, extent: Extent) -> Floats:
        """The lowest and highest features, from the columns'. Constants get room to vary."""
        box = self.apply(np.array([extent.low, extent.high]), np.float64)
        box[:, self.scaling.n_features :] = [[-1], [1]]
        return np.where(box[1] > box[0], box, box + np.array([[-2], [2]]))

    @cached_property
    def _encoders(self) -> tuple[Encoder, ...]:
        return (self.scaling, *self.extras) if self.scaling.n_features else self.extras
