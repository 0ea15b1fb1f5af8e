"""The units of reservoirs as hidden nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from daskelm.errors import InputError
from daskelm.features.encoding import Encoding
from daskelm.features.nodes.blocks import NodeBlock, numbered
from daskelm.features.nodes.kind import Evaluate, Tile
from daskelm.features.nodes.recipes import Recipe
from daskelm.features.nodes.survey import Survey
from daskelm.features.onnx_graph import OnnxGraph, OnnxInputs
from daskelm.features.reservoirs.dynamics import UNITS, Design, Reservoirs, States
from daskelm.features.reservoirs.steps import Steps, StepTile
from daskelm.features.storable import storable
from daskelm.linalg.arrays import DeviceArray, Floats, HostArray, Integers, Mask
from daskelm.linalg.backends.backend import Backend

_WINDOW_ENTRIES = 2**23  # of the layer's states that are worked out at once
_WINDOW_STEPS = 2048, 2**16


@storable("reservoir-nodes", units=("node",))
@dataclass(frozen=True)
class ReservoirNodes:
    """A unit that is no node still takes part in its reservoir, so the others stay as they are."""

    reservoirs: Reservoirs
    units: Integers  # of the nodes, ascending, counted through all the reservoirs

    label = "reservoir"
    levels = None

    def __len__(self) -> int:
        return len(self.units)

    @property
    def rounding(self) -> Floats:
        return np.full(len(self), 1e-7)  # the states are always worked out in float64

    def select(self, which: Mask | Integers | slice) -> ReservoirNodes:
        owners, units = np.divmod(self.units[which], UNITS)
        used, places = np.unique(owners, return_inverse=True)
        return ReservoirNodes(self.reservoirs[used], places * UNITS + units)

    def evaluator(self, dtype: Any, backend: Backend) -> Evaluate:
        owners, units = np.divmod(self.units, UNITS)
        shown = [units[owners == owner] for owner in range(len(self.reservoirs))]

        def evaluate(tile: Tile) -> Iterator[DeviceArray]:
            if not isinstance(tile, StepTile):
                raise InputError(
                    "That needs each row's value on its own, but a reservoir's rests on the rows "
                    "before it. Use an ELM on lagged() inputs for it."
                )
            for own, states in zip(shown, self._states(tile), strict=True):
                yield backend.put(states.T if len(own) == UNITS else states.T[own], dtype)

        return evaluate

    def to_onnx(self, graph: OnnxGraph, inputs: OnnxInputs) -> str:
        raise InputError(
            "An echo-state network has a state, and cannot be exported to ONNX. An ELM on "
            "lagged() inputs can."
        )

    def run(self, steps: Steps, encoding: Encoding, start: int, stop: int) -> States:
        first = max(0, start - steps.reach)
        features = step_features(encoding, steps.values[first:stop])
        return self.reservoirs.run(features, steps.starts[first:stop], start - first, steps.reach)

    def _states(self, tile: StepTile) -> Iterator[Floats]:
        """Each reservoir's, as (row, unit). The tiles that follow use the rest of the window."""
        places = tile.steps.places
        start, stop, states = self._window(tile, int(places.min()))
        if places.max() < stop:
            positions = states.positions(places - start)
            return (own.take(positions, axis=0) for own in states.values)
        gathered = np.empty((len(self.reservoirs), len(places), UNITS))
        while True:
            inside = (start <= places) & (places < stop)
            gathered[:, inside] = states.values[:, states.positions(places[inside] - start)]
            if places.max() < stop:
                return iter(gathered)
            del states
            start, stop, states = self._window(tile, int(places[places >= stop].min()))

    def _window(self, tile: StepTile, place: int) -> tuple[int, int, States]:
        steps = tile.steps
        window: tuple[int, int, States] | None = steps.ahead.pop(id(self), None)
        if window is None or not window[0] <= place < window[1]:
            del window
            most, left = np.clip(_WINDOW_ENTRIES // tile.n_nodes, *_WINDOW_STEPS), len(steps.values)
            stop = place + (left - place) // -(-(left - place) // int(most))  # in even windows
            window = place, stop, self.run(steps, tile.encoding, place, stop)
        steps.ahead[id(self)] = window
        return window


def step_features(encoding: Encoding, values: HostArray) -> Floats:
    """With a last column of ones. A masked step drives the reservoir as the mean one would."""
    features: Floats = encoding.apply(values, np.float64, spare=1)
    features[:, -1] = 1
    features[np.isnan(features)] = 0
    return features


@dataclass(frozen=True)
class ReservoirRecipe(Recipe):
    """A node's id settles its reservoir and its unit, so adding nodes equals fitting with more."""

    design: Design = field(kw_only=True)

    def draw(self, first_id: int, count: int, survey: Survey) -> tuple[NodeBlock, ...]:
        first, skipped = divmod(first_id, UNITS)
        numbers = range(first, -(-(first_id + count) // UNITS))
        reservoirs = self.design.draw(numbers, survey.n_features, survey.n_columns)
        return numbered(first_id, ReservoirNodes(reservoirs, skipped + np.arange(count)))
