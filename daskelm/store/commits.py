"""Numbered commits. Claiming the next number is atomic, so a store always holds one whole model."""

import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

from daskelm.errors import (
    ConflictError,
    DamagedStoreError,
    NotAModelError,
    StoreError,
    StoreExistsError,
)
from daskelm.store.chunks import group_metadata
from daskelm.store.files import create_file
from daskelm.store.items import Item, Writer

FORMAT_VERSION = 1
_KINDS = ("commits", "schema", "nodes", "statistics", "outputs", "rows", "hidden")
_ITEM_NAME = re.compile(r"(\d{6,})-[0-9a-f]{20}")
_MARK = {"daskelm": "model"}
_ANCESTORS_KEPT = 64


@dataclass(frozen=True)
class Commit:
    root: Path
    generation: int
    lineage: tuple[str, ...]  # unique ids of the latest commits, ending with this one
    content: dict[str, Any]


def read_latest(root: Path) -> Commit:
    if not is_store(root):
        reason = "is not a daskelm model" if root.exists() else "does not exist"
        raise NotAModelError(f"{root} {reason}. Give the path that a fit or a save wrote.")
    while generation := latest_generation(root):
        with suppress(FileNotFoundError):  # a writer has just superseded it
            return _read_commit(root, generation)
    raise DamagedStoreError(
        f"{root} holds no commit: its fit never finished, or its commits folder is damaged. "
        "Fit it again."
    )


def latest_generation(root: Path) -> int:
    names = (path.parent.name for path in (root / "commits").glob("*/zarr.json"))
    return max((int(name) for name in names if name.isdecimal()), default=0)


def is_store(root: Path) -> bool:
    try:
        return bool(json.loads((root / "zarr.json").read_bytes())["attributes"] == _MARK)
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return False


class Transaction:
    """One attempt at the next commit."""

    def __init__(self, root: Path, generation: int, lineage: tuple[str, ...]) -> None:
        self.writer = Writer(root, generation, uuid4().hex[:8])
        self.lineage = (*lineage[-_ANCESTORS_KEPT:], uuid4().hex)

    def commit(self, content: dict[str, Any], items: Iterable[Item]) -> Commit:
        """Make `content` the store's model, and reclaim everything but `items`."""
        root, generation = self.writer.root, self.writer.generation
        manifest = {"format": FORMAT_VERSION, "lineage": self.lineage, "model": content}
        folder = root / "commits" / f"{generation:06d}"
        if latest_generation(root) != generation - 1:
            raise _conflict(root)
        try:
            _write_group(folder, manifest | {"checksum": _checksum(manifest)})
        except FileExistsError:
            raise _conflict(root) from None
        # A number is freed when it is superseded, so a very slow writer could have claimed one.
        if not self.is_committed():
            shutil.rmtree(folder, ignore_errors=True)
            raise _conflict(root)
        _reclaim(root, generation, {item.path for item in items})
        return Commit(root, generation, self.lineage, content)

    def is_committed(self) -> bool:
        try:
            return self.lineage[-1] in read_latest(self.writer.root).lineage
        except (NotAModelError, DamagedStoreError):
            return False

    def abandon(self) -> None:
        for kind in _KINDS:
            for path in (self.writer.root / kind).glob(f"{self.writer.prefix}*"):
                shutil.rmtree(path, ignore_errors=True)


@contextmanager
def updating(base: Commit) -> Iterator[Transaction]:
    """A transaction on top of `base`, which must still be the latest commit."""
    if read_latest(base.root).lineage != base.lineage:
        raise _conflict(base.root)
    with _cleaning_up(Transaction(base.root, base.generation + 1, base.lineage)) as transaction:
        yield transaction


@contextmanager
def creating(root: Path, *, overwrite: bool) -> Iterator[Transaction]:
    """A transaction for a new model. An old one stays whole until the commit replaces it."""
    is_new = not root.exists()
    if is_store(root):
        if latest_generation(root) and not overwrite:
            raise StoreExistsError(
                f"{root} already holds a model. Choose another path, or replace it with "
                "overwrite=True (--overwrite)."
            )
    elif not is_new and (not root.is_dir() or any(root.iterdir())):
        raise StoreExistsError(
            f"{root} exists and is not a daskelm model, so it is never overwritten. "
            "Choose another path."
        )
    try:
        for folder, attributes in [(root, _MARK), *((root / kind, {}) for kind in _KINDS)]:
            with suppress(FileExistsError):
                _write_group(folder, attributes)
        with _cleaning_up(Transaction(root, latest_generation(root) + 1, ())) as transaction:
            yield transaction
    except BaseException:
        if is_new and not latest_generation(root) and not any(root.glob("*/*-*")):
            shutil.rmtree(root, ignore_errors=True)
        raise


@contextmanager
def _cleaning_up(transaction: Transaction) -> Iterator[Transaction]:
    root = transaction.writer.root
    try:
        yield transaction
    except BaseException as error:
        if not transaction.is_committed():
            transaction.abandon()
            overtaken = latest_generation(root) >= transaction.writer.generation
            if overtaken and isinstance(error, OSError) and not isinstance(error, ConflictError):
                raise _conflict(root) from error  # the winner reclaimed what we were using
        raise


def _write_group(folder: Path, attributes: dict[str, Any]) -> None:
    create_file(folder / "zarr.json", group_metadata(attributes))


def _read_commit(root: Path, generation: int) -> Commit:
    path = root / "commits" / f"{generation:06d}" / "zarr.json"
    try:
        manifest = json.loads(path.read_bytes())["attributes"]
        if manifest.pop("checksum") != _checksum(manifest):
            raise ValueError("wrong checksum")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DamagedStoreError(
            f"{path} is damaged ({error}). Restore the store from a backup, or fit again."
        ) from error
    if manifest["format"] > FORMAT_VERSION:
        raise StoreError(
            f"{root} has format version {manifest['format']}, and this daskelm reads up to "
            f"{FORMAT_VERSION}. Upgrade daskelm."
        )
    return Commit(root, generation, tuple(manifest["lineage"]), manifest["model"])


def _checksum(manifest: dict[str, Any]) -> str:
    return sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()


def _reclaim(root: Path, generation: int, current: set[str]) -> None:
    """Delete superseded and abandoned items. Those of later generations may be in the making."""
    for path in (root / "commits").iterdir():
        if path.name.isdecimal() and int(path.name) < generation:
            shutil.rmtree(path, ignore_errors=True)
    for kind in _KINDS[1:]:
        for path in (root / kind).iterdir():
            name = _ITEM_NAME.fullmatch(path.name)
            if name and int(name[1]) <= generation and f"{kind}/{path.name}" not in current:
                shutil.rmtree(path, ignore_errors=True)


def _conflict(root: Path) -> ConflictError:
    return ConflictError(
        f"Another writer has changed {root} since this model read it, so nothing was written. "
        "Load it again and repeat the update."
    )
