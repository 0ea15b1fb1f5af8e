"""Notes of finished work, from which a later attempt at the same commit can go on.

Each attempt has a folder of them. The first to create its `fate` file decides whether the items
that they name are adopted or deleted, so no writer commits what another one is deleting.
"""

from contextlib import suppress
from typing import Any
from uuid import uuid4

from daskelm.linalg.threads import map_in_threads
from daskelm.store import documents
from daskelm.store.items import Writer

KIND = "checkpoints"


def save(writer: Writer, work: str, note: dict[str, Any]) -> str:
    """`work` is a digest of all that the result depends on. Gives the note's key."""
    key = f"{KIND}/{writer.prefix}/{work}-{uuid4().hex}.json"
    writer.root.write(key, documents.sealed(note))
    writer.root.sync(key)
    return key


def adopt(writer: Writer, work: str) -> list[dict[str, Any]]:
    """The sound notes that earlier attempts left on this work."""
    root, keys = writer.root, []
    for attempt in root.names(KIND):
        folder = f"{KIND}/{attempt}"
        if attempt.startswith(f"{writer.generation:06d}-") and attempt != writer.prefix:
            names = [name for name in root.names(folder) if name.startswith(work)]
            if names and _decide(writer, folder, b"adopted"):
                keys += [f"{folder}/{name}" for name in names]

    def read(key: str) -> dict[str, Any] | None:
        with suppress(FileNotFoundError, ValueError):  # a kill can tear one
            return documents.unsealed(root, key)
        return None

    return [note for note in map_in_threads(read, keys) if note]


def discard(writer: Writer, *, unless_useful: bool) -> bool:
    """Delete this attempt's notes. True if its items may go too, since no other adopted them."""
    folder = f"{KIND}/{writer.prefix}"
    if names := writer.root.names(folder):
        if unless_useful:
            return False
        # The notes go first: on a full disk, that makes room for the fate. It is an empty file.
        writer.root.remove(*(f"{folder}/{name}" for name in names if name != "fate"))
        if not _decide(writer, folder, b""):
            return False
    writer.root.remove(folder)
    return True


def _decide(writer: Writer, folder: str, fate: bytes) -> bool:
    with suppress(FileExistsError):
        writer.root.create(f"{folder}/fate", fate)
    with suppress(FileNotFoundError):
        return writer.root.read(f"{folder}/fate").tobytes() == fate
    return False
