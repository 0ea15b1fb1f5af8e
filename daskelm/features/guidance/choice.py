"""Share a number of nodes between the two guided kinds, and choose both at once."""

from collections.abc import Callable
from functools import partial
from operator import call

import numpy as np

from daskelm.features.guidance.boosting import grow_rules
from daskelm.features.guidance.fitting import Effort, train_nodes
from daskelm.features.guidance.inputs import GuideInputs
from daskelm.features.guidance.sample import GuideRows
from daskelm.features.nodes.kind import Nodes
from daskelm.linalg.threads import map_in_threads, one_blas_thread

_STEPS = 300
_WIDE = 256  # variables; among so many, a rule that tests a few is worth little


def choose_nodes(rows: GuideRows, count: int, seed: np.random.SeedSequence) -> list[Nodes]:
    """At most `count` nodes, the most useful first: fewer only if the rows offer no more splits."""
    with one_blas_thread():  # so that the number of cores cannot change the rounding
        inputs = GuideInputs.fit(rows)
        for_network, for_trees = map(np.random.default_rng, seed.spawn(2))
        # A network would learn the seasons from the absolute time, and be lost in later ones.
        sources = np.flatnonzero(inputs.varies & ~inputs.is_time)
        effort = _effort(rows, len(sources), count)
        n_trained = min(effort.width + rows.targets.shape[1], -(-count // 2)) if len(sources) else 0
        jobs: list[Callable[[], Nodes]] = []
        if n_trained:
            train = partial(train_nodes, rows, inputs, sources, effort, for_network)
            jobs.append(lambda: train().select(slice(n_trained)))
        jobs.append(partial(grow_rules, rows, inputs, count - n_trained, for_trees))
        return [nodes for nodes in map_in_threads(call, jobs) if len(nodes)]


def _effort(rows: GuideRows, n_variables: int, count: int) -> Effort:
    """Networks do most of the work where the variables or the targets are many."""
    if n_variables > _WIDE:
        return Effort(width=192, n_steps=_STEPS, batch_rows=1024, dropout=0.15)
    width = 64 if count <= 512 else 128 if count <= 2048 else 256
    n_steps = _STEPS * (2 if rows.targets.shape[1] > 2 else 1)
    return Effort(width, n_steps, dropout=0.0 if rows.link == "identity" else 0.03)
