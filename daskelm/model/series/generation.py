"""Feed an echo-state network's predictions back as its next inputs."""

import numpy as np

from daskelm.errors import InputError
from daskelm.features.nodes.kind import Tile
from daskelm.features.reservoirs.reservoir_nodes import ReservoirNodes, step_features
from daskelm.features.reservoirs.steps import Steps
from daskelm.linalg.arrays import Floats, HostArray
from daskelm.model.state import Model


def generate(model: Model, history: HostArray, n_steps: int, reach: int) -> Floats:
    """As (step, target). The first is the prediction at the history's last row."""
    network, encoding, sources = model.network, model.encoding, _sources(model)
    history = history[-reach - 1 :]
    past = Steps(history, np.zeros(len(history), bool), np.arange(len(history)), reach)
    kinds = [block.nodes for block in network.layer.blocks]
    reservoirs = {i: nodes for i, nodes in enumerate(kinds) if isinstance(nodes, ReservoirNodes)}
    others = {i: nodes.evaluator(np.float64, model.backend) for i, nodes in enumerate(kinds)}
    # With one step wanted, there is one stream.
    last = len(history) - 1, len(history)
    states = {i: nodes.run(past, encoding, *last).values for i, nodes in reservoirs.items()}
    outputs, row = np.empty((n_steps, len(network.intercept))), history[-1:]
    for step in range(n_steps):
        tile = Tile(row, encoding, np.float64, model.backend)
        hidden = [
            states[i].ravel()[reservoirs[i].units] if i in states else np.vstack([*evaluate(tile)])
            for i, evaluate in others.items()
        ]
        outputs[step] = np.concatenate(hidden, axis=None) @ network.coef + network.intercept
        row = outputs[None, step, sources]
        features = step_features(encoding, row)
        for i, nodes in reservoirs.items():
            states[i] = nodes.reservoirs.advance(states[i], nodes.reservoirs.drive(features))
    return outputs


def _sources(model: Model) -> list[int]:
    """For each column of X, the target that is its next value: by name, or else by position."""
    schema = model.schema
    columns, targets = schema.columns, schema.target_columns
    if schema.n_targets != columns.count or {*(columns.kinds or ())} - {"number"}:
        raise InputError(
            f"generate feeds the targets back as the next row of X, but the model has "
            f"{schema.n_targets} target(s) and {columns.count} column(s), which must all be "
            "numbers. Fit it with the next row as y, as in fit(X[:-1], X[1:]) for an array."
        )
    if columns.names and {*columns.names} == {*targets}:
        return [targets.index(name) for name in columns.names]
    return [*range(columns.count)]
