"""A model as a commit."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from daskelm.errors import DamagedStoreError, StaleModelError
from daskelm.linalg.backends.backend import Backend
from daskelm.model.predictor import Predictor
from daskelm.persistence import elm_format, migration, mlp_format
from daskelm.persistence.records import Recorder, item_records
from daskelm.store import commits
from daskelm.store.folders import Folder, folder_at
from daskelm.store.items import Item, Writer


class Format(Protocol):
    def write(self, model: Any, recorder: Recorder) -> tuple[Predictor, dict[str, Any]]: ...

    def read(self, content: Mapping[str, Any], root: Folder, backend: Backend) -> Predictor: ...


FORMATS: dict[str, Format] = {"elm": elm_format, "mlp": mlp_format}


class _UnchangedError(ValueError):
    """Ends a transaction that has nothing to commit, and so has it clean up."""


@dataclass(frozen=True)
class Stored:
    """A model, and the commit that holds it."""

    model: Predictor
    commit: commits.Commit

    @property
    def estimator(self) -> dict[str, Any]:
        """The estimator's class, parameters and reading options."""
        content = self.commit.content
        return migration.estimator(content) if self.commit.format == 1 else {**content["estimator"]}

    def parameters(self) -> dict[str, Any]:
        """The estimator's, with their large arrays read."""
        return dict(_with_arrays_read(self.estimator["parameters"], self.commit.root))

    def update(self, operation: Callable[[Any, Writer], Predictor]) -> Stored:
        """An operation that gives back the very same model commits nothing."""
        with suppress(_UnchangedError), commits.updating(self.commit) as transaction:
            if (model := operation(self.model, transaction.writer)) is self.model:
                raise _UnchangedError
            return _commit(
                transaction, model, self.estimator, self.commit.content.get("values", {})
            )
        return self


def create(
    root: Folder, make: Callable[[Writer], Predictor], estimator: dict[str, Any], *, overwrite: bool
) -> Stored:
    with commits.creating(root, overwrite=overwrite) as transaction:
        return _commit(transaction, make(transaction.writer), estimator, {})


def open_latest(root: Folder, backend: Backend, *, is_ready: bool = True) -> Stored:
    """A model that `is_ready` can predict whatever a writer reclaims afterwards."""
    while True:
        commit = commits.read_latest(root)
        kind: Any = migration if commit.format == 1 else FORMATS[commit.content["kind"]]
        try:
            model = kind.read(commit.content, root, backend)
            if is_ready:
                model.prepare()
            return Stored(model, commit)
        except DamagedStoreError, StaleModelError:
            if commits.latest_generation(root) == commit.generation:  # else a writer overtook us
                raise


def open_if_any(path: str | os.PathLike[str], backend: Backend) -> Stored | None:
    root = folder_at(path)
    holds_model = commits.is_store(root) and commits.latest_generation(root)
    return open_latest(root, backend, is_ready=False) if holds_model else None


def items_of(commit: commits.Commit) -> list[Item]:
    return [Item.from_json(commit.root, record) for record in item_records(commit.content)]


def _commit(
    transaction: commits.Transaction,
    model: Predictor,
    estimator: dict[str, Any],
    earlier: Mapping[str, Any],
) -> Stored:
    recorder = Recorder(transaction.writer, earlier)
    model, content = FORMATS[model.kind].write(model, recorder)
    estimator = _with_arrays_written(estimator, recorder.writer)
    content |= {"kind": model.kind, "estimator": estimator, "values": recorder.values}
    paths = {record["path"] for record in item_records(content)}
    return Stored(model, transaction.commit(content, paths))


def _with_arrays_written(value: Any, writer: Writer) -> Any:
    """Later commits name the same items, since they carry the record over."""
    if isinstance(value, np.ndarray):
        dims = tuple(f"axis_{axis}" for axis in range(value.ndim))
        return {"stored": writer.write("schema", {"parameter": (dims, value)}).to_json()}
    if isinstance(value, dict):
        return {key: _with_arrays_written(part, writer) for key, part in value.items()}
    return [_with_arrays_written(v, writer) for v in value] if isinstance(value, list) else value


def _with_arrays_read(value: Any, root: Folder) -> Any:
    if isinstance(value, dict) and "stored" in value:
        return Item.from_json(root, value["stored"]).read_all()["parameter"]
    if isinstance(value, dict):
        return {key: _with_arrays_read(part, root) for key, part in value.items()}
    return [_with_arrays_read(part, root) for part in value] if isinstance(value, list) else value
