"""Compute a part's Dask chunks within the task that reads them.

That task can then walk any number of parts and hold one at a time, as it does on Zarr. As tasks of
their own, chunks pile up ahead of it, cross between workers, and each cost the scheduler a turn.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dask.core import get
from dask.task_spec import Alias, DataNode, GraphNode, Task

_MOST_TASKS = 256  # behind one chunk; more are worth spreading


@dataclass(frozen=True)
class Fetch:
    """How a task comes by one part's chunks."""

    keys: tuple[Any, ...]
    tasks: dict[Any, Any] = field(default_factory=dict)  # which it runs itself

    @property
    def inputs(self) -> list[Any]:
        """What the scheduler must provide."""
        needed = [*self.keys, *(key for task in self.tasks.values() for key in task.dependencies)]
        return [key for key in dict.fromkeys(needed) if key not in self.tasks]

    def chunks(self, provided: Mapping[Any, Any]) -> tuple[Any, ...]:
        if not self.tasks:
            return tuple(provided[key] for key in self.keys)
        data = {key: DataNode(key, provided[key]) for key in self.inputs}
        return tuple(get(self.tasks | data, [*self.keys]))


def fetches(graph: Mapping[Any, Any], wanted: Sequence[tuple[Any, ...]]) -> list[Fetch]:
    """For each part's keys, with the tasks that serve no other part and start from plain data."""
    if not all(isinstance(node, GraphNode) for node in graph.values()):  # optimisation is off
        return [*map(Fetch, wanted)]
    dependents = defaultdict(set)
    for key, node in graph.items():
        for dependency in node.dependencies:
            dependents[dependency].add(key)
    n_parts_wanting = Counter(key for keys in wanted for key in {*keys})

    def fetch(keys: tuple[Any, ...]) -> Fetch:
        behind = {key: tasks for key in keys if (tasks := _tasks_behind(graph, key))}
        while True:
            own = set().union(*behind.values())
            shared = {
                key
                for key in own
                if not dependents[key] <= own or n_parts_wanting[key] > (key in behind)
            }
            if not shared:
                return Fetch(keys, {key: graph[key] for key in own})
            behind = {key: tasks for key, tasks in behind.items() if shared.isdisjoint(tasks)}

    return [*map(fetch, wanted)]


def _tasks_behind(graph: Mapping[Any, Any], key: Any) -> set[Any]:
    """None at all if one needs the scheduler, as persisted chunks and the steps of a shuffle do."""
    found, pending = set[Any](), [key]
    while pending:
        node = graph.get(key := pending.pop())
        if key in found or isinstance(node, DataNode):
            continue
        if node is None or type(node) not in (Task, Alias) or len(found) == _MOST_TASKS:
            return set()
        found.add(key)
        pending += node.dependencies
    return found
