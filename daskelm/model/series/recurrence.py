"""How an echo-state network is validated and given more nodes."""

from dataclasses import dataclass, replace

from daskelm.data.series.memory_of_series import SeriesMemory
from daskelm.data.source import AlignedData
from daskelm.features.reservoirs.dynamics import Design
from daskelm.features.reservoirs.reservoir_nodes import ReservoirRecipe
from daskelm.features.storable import storable
from daskelm.linalg.summary import Folds
from daskelm.linalg.validation import Evidence, ForwardSplits, Splits
from daskelm.model.fitting import initialisation
from daskelm.model.nodes.addition import add_nodes, from_reserve
from daskelm.model.partitions.plans import ForwardByFold
from daskelm.model.selection.growth import Addition
from daskelm.model.state import Model

_JUDGED_FOLDS = 2


@storable("forward-in-series")
@dataclass(frozen=True)
class ForwardInSeries(ForwardByFold):
    """Only the latest stretches judge: the earlier ones follow too few rows to speak for all."""

    def of_folds(self, folds: Folds, evidence: Evidence) -> Splits:
        filled = [index for index in self.judges(len(folds)) if folds[index].count]
        return ForwardSplits(folds, tuple(filled[-_JUDGED_FOLDS:]), evidence)


@dataclass(frozen=True)
class MoreReservoirs(Addition):
    """The reserve first, unless the inputs are to have another scale."""

    init: object = "reservoir"

    def apply(self, model: Model, count: int, data: AlignedData | None) -> Model:
        design = memory_of(model).design
        if self.weight_scale is None:
            model, count = from_reserve(model, count)
        else:
            design = replace(design, weight_scale=initialisation.checked_scale(self.weight_scale))
        return add_nodes(model, count, data, recipe_of(design))


def recipe_of(design: Design) -> ReservoirRecipe:
    return ReservoirRecipe("tanh", "reservoir", design.seed, design=design)


def memory_of(model: Model) -> SeriesMemory:
    assert model.schema.series is not None
    return model.schema.series


def remembering(model: Model, memory: SeriesMemory) -> Model:
    return replace(model, schema=replace(model.schema, series=memory))
