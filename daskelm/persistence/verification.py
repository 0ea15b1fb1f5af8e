"""Check every file that a store's model rests on."""

import os
from functools import partial

from daskelm.engine.reduction import run_each
from daskelm.errors import DamagedStoreError, StaleModelError
from daskelm.persistence.saving import items_of
from daskelm.store import commits
from daskelm.store.folders import folder_at
from daskelm.store.items import Item

_LISTED = 10


def verify(path: str | os.PathLike[str]) -> int:
    """Read a whole store and check its checksums.

    Parameters
    ----------
    path : str or path
        A model's store.

    Returns
    -------
    int
        The bytes checked.

    Raises
    ------
    DamagedStoreError
        Naming the items that are missing or damaged.
    """
    root = folder_at(path)
    while True:
        commit = commits.read_latest(root)
        items = items_of(commit)
        found = [*filter(None, run_each([partial(_damage, item) for item in items], "Verifying"))]
        if not found:
            return sum(item.nbytes for item in items)
        if commits.latest_generation(root) == commit.generation:  # else a writer overtook us
            listing = "".join(f"\n  {damage}" for damage in found[:_LISTED])
            raise DamagedStoreError(
                f"{len(found)} of the {len(items)} items in {root} are missing or damaged. Restore "
                f"the store from a backup, or fit again.{listing}"
            )


def _damage(item: Item) -> str | None:
    try:
        item.verify()
    except (DamagedStoreError, StaleModelError) as error:
        return f"{item.path}: {error.__cause__}"
    return None
