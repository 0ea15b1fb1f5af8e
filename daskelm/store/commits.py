"""Numbered commits. Claiming the next number is atomic, so a store always holds one whole model."""

import errno
import json
import logging
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

from daskelm.errors import (
    ConflictError,
    DamagedStoreError,
    DiskFullError,
    NotAModelError,
    StoreError,
    StoreExistsError,
)
from daskelm.store import checkpoints, documents
from daskelm.store.folders import Folder
from daskelm.store.generations import latest_generation as latest_generation
from daskelm.store.generations import manifest_key
from daskelm.store.items import Writer

logger = logging.getLogger("daskelm")

FORMAT_VERSION = 2
_KINDS = ("schema", "nodes", "statistics", "outputs", "rows", "hidden", "scratch")
_GROUPS = ("commits", checkpoints.KIND, *_KINDS)
_ITEM_NAME = re.compile(r"(\d{6,})-[0-9a-f]{8}([0-9a-f]{12})?")
_ITEM_PATH = r"[a-z]+/\d{6,}-[0-9a-f]{20}"
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
_MARK = {"daskelm": "model"}
_ANCESTORS_KEPT = 64


@dataclass(frozen=True)
class Commit:
    root: Folder
    generation: int
    lineage: tuple[str, ...]  # unique ids of the latest commits, ending with this one
    content: dict[str, Any]
    format: int
    superseded: tuple[str, ...] = ()  # the paths that it deletes

    def manifest(self) -> bytes:
        record = {"format": self.format, "lineage": self.lineage, "model": self.content}
        return documents.sealed(record | {"superseded": self.superseded})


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


def is_store(root: Folder) -> bool:
    try:
        return documents.attributes(root, "zarr.json") == _MARK
    except FileNotFoundError, NotADirectoryError, ValueError:
        return False


class Transaction:
    """One attempt at the next commit."""

    def __init__(self, root: Folder, generation: int, lineage: tuple[str, ...]) -> None:
        self.writer = Writer(root, generation, uuid4().hex[:8])
        self.lineage = (*lineage[-_ANCESTORS_KEPT:], uuid4().hex)
        self._was_sent = False

    def commit(self, content: dict[str, Any], current: Container[str]) -> Commit:
        """Make `content` the store's model, and reclaim items whose path is not `current`."""
        root, generation = self.writer.root, self.writer.generation
        # Items of later generations may be in the making.
        stale = (path for path, n in _listed(root) if n <= generation and path not in current)
        commit = Commit(root, generation, self.lineage, content, FORMAT_VERSION, tuple(stale))
        if latest_generation(root) != generation - 1:
            raise _conflict(root)
        self._was_sent = True
        # A request to S3 that is sent twice meets its own manifest.
        if not (_claim(commit) or self._is_in(read_latest(root))):
            raise _conflict(root)
        _reclaim(commit)
        return commit

    def clean_up(self, error: BaseException) -> bool:
        """Delete what the failed attempt leaves, unless it is of use. True if a rival has won."""
        root = self.writer.root
        latest = read_latest(root) if latest_generation(root) else None
        if latest and self._is_in(latest):
            _reclaim(latest)
            return False
        overtaken = latest is not None and latest.generation >= self.writer.generation
        is_full = isinstance(error, DiskFullError) or getattr(error, "errno", None) in _DISK_FULL
        if self._was_sent and not (overtaken or is_full):
            return False  # the manifest may yet land, and then it needs the items
        can_resume = not (overtaken or is_full or isinstance(error, ValueError))
        if checkpoints.discard(self.writer, unless_useful=can_resume) or overtaken:
            own = [path for path, _ in _listed(root) if f"/{self.writer.prefix}" in path]
            # The winner may have adopted some.
            in_use = json.dumps(latest.content) if latest and overtaken else ""
            root.remove(*{*own} - {*re.findall(_ITEM_PATH, in_use)})
        if is_full and latest and not overtaken:
            _drop_unfinished(latest)
        return overtaken

    def _is_in(self, commit: Commit) -> bool:
        return self.lineage[-1] in commit.lineage


@contextmanager
def updating(base: Commit) -> Iterator[Transaction]:
    """A transaction on top of `base`, which must still be the store's model."""
    latest = base if _is_still_latest(base) else read_latest(base.root)
    if _older_manifests(latest):  # its writer was stopped before it had deleted them
        _reclaim(latest)
    if latest.lineage != base.lineage:
        raise _conflict(base.root)
    with _cleaning_up(Transaction(base.root, latest.generation + 1, base.lineage)) as transaction:
        yield transaction


def require_free(root: Folder, *, overwrite: bool) -> int:
    """Raise unless a new model may be made here. Gives the generation that it would replace."""
    names = root.names()  # before the mark is read, since a rival may be making a store here
    if is_store(root):
        if (generation := latest_generation(root)) and not overwrite:
            raise StoreExistsError(
                f"{root} already holds a model. Choose another path, or replace it with "
                "overwrite=True (--overwrite)."
            )
        return generation
    if root.is_file() or not all(re.search(r"[0-9a-f]{32}\.partial$", name) for name in names):
        raise StoreExistsError(
            f"{root} exists and is not a daskelm model, so it is never overwritten. "
            "Choose another path."
        )
    return 0


@contextmanager
def creating(root: Folder, *, overwrite: bool) -> Iterator[Transaction]:
    """A transaction for a new model. An old one stays whole until the commit replaces it."""
    is_new = not root.exists()
    generation = require_free(root, overwrite=overwrite) + 1
    try:
        root.require_commits()
        with _cleaning_up(Transaction(root, generation, ())) as transaction:
            _mark(root, ())
            # From here on, a rival that fails sees that the folder is in use.
            root.write(f"scratch/{transaction.writer.prefix}", b"")
            _mark(root, _GROUPS)
            yield transaction
    except BaseException:
        if is_new:
            with suppress(OSError):
                _remove_if_unused(root)
        raise


@contextmanager
def _cleaning_up(transaction: Transaction) -> Iterator[Transaction]:
    try:
        yield transaction
    except BaseException as error:
        overtaken = False
        with suppress(OSError):  # what cannot be cleaned up now, the next commit reclaims
            overtaken = transaction.clean_up(error)
        if overtaken and isinstance(error, OSError) and not isinstance(error, ConflictError):
            raise _conflict(transaction.writer.root) from error  # it reclaimed what we were using
        raise


def _mark(root: Folder, groups: Iterable[str]) -> None:
    """Make the root a store, and those folders Zarr groups."""
    for folder in ("", *(f"{group}/" for group in groups)):
        with suppress(FileExistsError):
            root.create(f"{folder}zarr.json", documents.group({} if folder else _MARK))


def _remove_if_unused(root: Folder) -> None:
    """Undo `_mark`. Nothing else is deleted, since a rival can start at any moment."""
    root.remove_if_empty(f"commits/{1:06d}")
    if any(name != "zarr.json" for group in _GROUPS for name in root.names(group)):
        return
    for folder in (*(f"{group}/" for group in _GROUPS), ""):
        root.remove(f"{folder}zarr.json")
        root.remove_if_empty(folder)
    if any(root.names(group) for group in _GROUPS):
        _mark(root, _GROUPS)


def _is_still_latest(commit: Commit) -> bool:
    """Without parsing its manifest, which grows with the batches."""
    with suppress(FileNotFoundError):
        manifest = commit.root.read(manifest_key(commit.generation)).tobytes()
        is_ours = commit.lineage[-1].encode() in manifest  # the store may have been made anew
        return is_ours and latest_generation(commit.root) == commit.generation
    return False


def _claim(commit: Commit) -> bool:
    """Try to make it the latest."""
    try:
        commit.root.create(manifest_key(commit.generation), commit.manifest())
    except FileExistsError:
        return False
    # A number is freed when it is superseded, so a very slow writer could have claimed one.
    return latest_generation(commit.root) == commit.generation


def _drop_unfinished(latest: Commit) -> None:
    """Free the disk of earlier attempts' work. Committing the same model again does so safely:
    an attempt that is still running can then no longer commit what is deleted."""
    generation = latest.generation + 1
    if unfinished := tuple(path for path, n in _listed(latest.root) if n == generation):
        again = replace(latest, generation=generation, superseded=unfinished)
        if _claim(again):
            _reclaim(again)


def _read_commit(root: Folder, generation: int) -> Commit:
    try:
        manifest = documents.unsealed(root, key := manifest_key(generation))
    except ValueError as error:
        raise DamagedStoreError(
            f"{root}/{key} is damaged ({error}). Restore the store from a backup, or fit again."
        ) from error
    if manifest["format"] > FORMAT_VERSION:
        raise StoreError(
            f"{root} has format version {manifest['format']}, and this daskelm reads up to "
            f"{FORMAT_VERSION}. Upgrade daskelm."
        )
    lineage, superseded = tuple(manifest["lineage"]), tuple(manifest.get("superseded", ()))
    return Commit(root, generation, lineage, manifest["model"], manifest["format"], superseded)


def _listed(root: Folder) -> Iterator[tuple[str, int]]:
    """The path and generation of each item and each folder of checkpoints."""
    for kind in (checkpoints.KIND, *_KINDS):
        for name in root.names(kind):
            if match := _ITEM_NAME.fullmatch(name):
                yield f"{kind}/{name}", int(match[1])


def _older_manifests(commit: Commit) -> list[str]:
    numbers = filter(str.isdecimal, commit.root.names("commits"))
    return [f"commits/{number}" for number in numbers if int(number) < commit.generation]


def _reclaim(commit: Commit) -> None:
    """The older manifests go last, so that while one is left the next writer does this again."""
    # A store from elsewhere must not be able to name files outside itself.
    paths = [path for path in commit.superseded if _is_item_path(path)]
    if commit.root.remove(*paths):
        commit.root.remove(*_older_manifests(commit))
    else:
        logger.warning(
            "%s still holds superseded files, perhaps with forgotten rows, that could not be "
            "deleted. Check their permissions. The next update tries again.",
            commit.root,
        )


def _is_item_path(path: str) -> bool:
    kind, _, name = path.partition("/")
    return kind in _GROUPS and bool(_ITEM_NAME.fullmatch(name))


def _conflict(root: Folder) -> ConflictError:
    return ConflictError(
        f"Another writer has changed {root} since this model read it, so nothing was written. "
        "Load it again and repeat the update."
    )
