"""Numbered commits. Claiming the next number is atomic, so a store always holds one whole model."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from daskelm.errors import (
    ConflictError,
    DamagedStoreError,
    NotAModelError,
    StoreError,
    StoreExistsError,
)
from daskelm.store import checkpoints, documents
from daskelm.store.folders import Folder
from daskelm.store.items import Item, Writer

FORMAT_VERSION = 1
_KINDS = ("schema", "nodes", "statistics", "outputs", "rows", "hidden", "scratch")
_ITEM_NAME = re.compile(r"(\d{6,})-[0-9a-f]{8}([0-9a-f]{12})?")
_MARK = {"daskelm": "model"}
_ANCESTORS_KEPT = 64


@dataclass(frozen=True)
class Commit:
    root: Folder
    generation: int
    lineage: tuple[str, ...]  # unique ids of the latest commits, ending with this one
    content: dict[str, Any]


def read_latest(root: Folder) -> Commit:
    if not is_store(root):
        if latest_generation(root):
            raise DamagedStoreError(f"{root}/zarr.json is missing or damaged. Restore it.")
        reason = "is not a daskelm model" if root.exists() else "does not exist"
        raise NotAModelError(f"{root} {reason}. Give the path that a fit or a save wrote.")
    while generation := latest_generation(root):
        with suppress(FileNotFoundError):  # a writer has just superseded it
            return _read_commit(root, generation)
    raise DamagedStoreError(
        f"{root} holds no commit: its fit never finished, or its commits folder is damaged. "
        "Run the fit again; it goes on from where it stopped."
    )


def latest_generation(root: Folder) -> int:
    listed = None
    while (names := {name for name in root.names("commits") if name.isdecimal()}) != listed:
        for name in sorted(listed := names, key=int, reverse=True):
            if root.exists(f"commits/{name}/zarr.json"):
                return int(name)
    return 0  # only after a second listing, since all of the first may have been superseded


def is_store(root: Folder) -> bool:
    try:
        return documents.attributes(root, "zarr.json") == _MARK
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False


class Transaction:
    """One attempt at the next commit."""

    def __init__(self, root: Folder, generation: int, lineage: tuple[str, ...]) -> None:
        self.writer = Writer(root, generation, uuid4().hex[:8])
        self.lineage = (*lineage[-_ANCESTORS_KEPT:], uuid4().hex)

    def commit(self, content: dict[str, Any], items: Iterable[Item]) -> Commit:
        """Make `content` the store's model, and reclaim everything but `items`."""
        root, generation = self.writer.root, self.writer.generation
        manifest = {"format": FORMAT_VERSION, "lineage": self.lineage, "model": content}
        folder = f"commits/{generation:06d}"
        if latest_generation(root) != generation - 1:
            raise _conflict(root)
        with suppress(FileExistsError):  # it may be ours, if a request to S3 was sent twice
            root.create(f"{folder}/zarr.json", documents.sealed(manifest))
        # A number is freed when it is superseded, so a very slow writer could have claimed one.
        if not self.is_committed():
            raise _conflict(root)
        _reclaim(root, generation, {item.path for item in items})
        return Commit(root, generation, self.lineage, content)

    def is_committed(self) -> bool:
        try:
            return self.lineage[-1] in read_latest(self.writer.root).lineage
        except (NotAModelError, DamagedStoreError):
            return False

    def abandon(self, *, can_resume: bool) -> None:
        """Delete this attempt's items, unless they could serve the next, or serve one already."""
        root, prefix = self.writer.root, self.writer.prefix
        if not checkpoints.discard(self.writer, unless_useful=can_resume):
            return
        latest = latest_generation(root)
        in_use = str(_read_commit(root, latest).content) if latest else ""
        for kind in _KINDS:
            for name in root.names(kind):
                if name.startswith(prefix) and name not in in_use:
                    root.remove(f"{kind}/{name}")


@contextmanager
def updating(base: Commit) -> Iterator[Transaction]:
    """A transaction on top of `base`, which must still be the latest commit."""
    if read_latest(base.root).lineage != base.lineage:
        raise _conflict(base.root)
    with _cleaning_up(Transaction(base.root, base.generation + 1, base.lineage)) as transaction:
        yield transaction


@contextmanager
def creating(root: Folder, *, overwrite: bool) -> Iterator[Transaction]:
    """A transaction for a new model. An old one stays whole until the commit replaces it."""
    is_new, names = not root.exists(), root.names()
    if is_store(root):
        if latest_generation(root) and not overwrite:
            raise StoreExistsError(
                f"{root} already holds a model. Choose another path, or replace it with "
                "overwrite=True (--overwrite)."
            )
    elif root.is_file() or not all(re.search(r"[0-9a-f]{32}\.partial$", name) for name in names):
        raise StoreExistsError(
            f"{root} exists and is not a daskelm model, so it is never overwritten. "
            "Choose another path."
        )
    try:
        root.require_commits()
        for folder in ("", *(f"{kind}/" for kind in ("commits", checkpoints.KIND, *_KINDS))):
            with suppress(FileExistsError):
                root.create(f"{folder}zarr.json", documents.group({} if folder else _MARK))
        with _cleaning_up(Transaction(root, latest_generation(root) + 1, ())) as transaction:
            yield transaction
    except BaseException:
        held = (name for kind in ("commits", *_KINDS) for name in root.names(kind))
        if is_new and all(name == "zarr.json" for name in held):
            root.remove()
        raise


@contextmanager
def _cleaning_up(transaction: Transaction) -> Iterator[Transaction]:
    root = transaction.writer.root
    try:
        yield transaction
    except BaseException as error:
        overtaken = False
        with suppress(OSError):  # what cannot be cleaned up now, the next commit reclaims
            if not transaction.is_committed():
                overtaken = latest_generation(root) >= transaction.writer.generation
                transaction.abandon(can_resume=not (overtaken or isinstance(error, ValueError)))
        if overtaken and isinstance(error, OSError) and not isinstance(error, ConflictError):
            raise _conflict(root) from error  # the winner reclaimed what we were using
        raise


def _read_commit(root: Folder, generation: int) -> Commit:
    folder = f"commits/{generation:06d}/"
    try:
        manifest = documents.unsealed(root, f"{folder}zarr.json")
    except ValueError as error:
        raise DamagedStoreError(
            f"{root}/{folder}zarr.json is damaged ({error}). Restore the store from a backup, or "
            "fit again."
        ) from error
    if manifest["format"] > FORMAT_VERSION:
        raise StoreError(
            f"{root} has format version {manifest['format']}, and this daskelm reads up to "
            f"{FORMAT_VERSION}. Upgrade daskelm."
        )
    return Commit(root, generation, tuple(manifest["lineage"]), manifest["model"])


def _reclaim(root: Folder, generation: int, current: set[str]) -> None:
    """Delete superseded and abandoned items. Those of later generations may be in the making."""
    for name in root.names("commits"):
        if name.isdecimal() and int(name) < generation:
            root.remove(f"commits/{name}")
    for kind in (checkpoints.KIND, *_KINDS):
        for name in root.names(kind):
            match = _ITEM_NAME.fullmatch(name)
            if match and int(match[1]) <= generation and f"{kind}/{name}" not in current:
                root.remove(f"{kind}/{name}")


def _conflict(root: Folder) -> ConflictError:
    return ConflictError(
        f"Another writer has changed {root} since this model read it, so nothing was written. "
        "Load it again and repeat the update."
    )
