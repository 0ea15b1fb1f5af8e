"""A model as a commit. Items that a change leaves alone are carried over, not written again."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from daskelm.errors import DamagedStoreError
from daskelm.features.nodes.blocks import MAX_BLOCK_NODES
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.threads import map_in_threads
from daskelm.mlp.training import AnyModel
from daskelm.model.state import Model
from daskelm.persistence import elm_format, mlp_format
from daskelm.store import commits
from daskelm.store.folders import Folder
from daskelm.store.items import Item, Writer


@dataclass(frozen=True)
class Stored:
    """A model, and the commit that holds it."""

    model: AnyModel
    commit: commits.Commit

    @property
    def estimator(self) -> dict[str, Any]:
        """The estimator's class and parameters."""
        return dict(self.commit.content["estimator"])

    def update(self, operation: Callable[[Any, Writer], AnyModel]) -> "Stored":
        with commits.updating(self.commit) as transaction:
            model = operation(self.model, transaction.writer)
            return _commit(transaction, model, self.estimator, self.commit.content["items"])


def create(
    root: Folder, make: Callable[[Writer], AnyModel], estimator: dict[str, Any], *, overwrite: bool
) -> Stored:
    with commits.creating(root, overwrite=overwrite) as transaction:
        return _commit(transaction, make(transaction.writer), estimator, {})


def open_latest(root: Folder, backend: Backend) -> Stored:
    while True:
        commit = commits.read_latest(root)
        try:
            return Stored(_read_model(commit, backend), commit)
        except DamagedStoreError:
            if commits.latest_generation(root) == commit.generation:  # else a writer overtook us
                raise


def items_of(commit: commits.Commit) -> list[Item]:
    return _items_in(commit.content, commit.root)


def _commit(
    transaction: commits.Transaction,
    model: AnyModel,
    estimator: dict[str, Any],
    earlier: Mapping[str, Any],
) -> Stored:
    writer = transaction.writer
    if isinstance(model, Model):
        model = elm_format.with_rows_written(model, writer)
    content, wanted = (
        elm_format.describe(model) if isinstance(model, Model) else mlp_format.describe(model)
    )

    def record_of(key: str) -> Any:
        if key in earlier:
            return earlier[key]
        item = wanted[key]
        if not isinstance(item, Item):
            item = writer.write(key.partition(":")[0], item(), MAX_BLOCK_NODES)
        return item.to_json()

    items = dict(zip(wanted, map_in_threads(record_of, list(wanted)), strict=True))
    content |= {"estimator": estimator, "items": items}
    return Stored(model, transaction.commit(content, _items_in(content, writer.root)))


def _items_in(content: Mapping[str, Any], root: Folder) -> list[Item]:
    records = [*content["items"].values()]
    for segment in content.get("segments") or ():
        records += [segment["rows"], *segment["hidden"].values()]
    return [Item.from_json(root, record) for record in records]


def _read_model(commit: commits.Commit, backend: Backend) -> AnyModel:
    content, root = commit.content, commit.root
    items = {key: Item.from_json(root, record) for key, record in content["items"].items()}
    return (
        mlp_format.read(content, items)
        if "perceptron" in content
        else elm_format.read(content, items, root, backend)
    )
