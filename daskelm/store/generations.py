"""Which commit of a store is the latest, and what it still names."""

import json
from contextlib import suppress

from daskelm.store import documents
from daskelm.store.folders import Folder


def manifest_key(generation: int) -> str:
    return f"commits/{generation:06d}/zarr.json"


def latest_generation(root: Folder) -> int:
    listed = None
    while (names := {name for name in root.names("commits") if name.isdecimal()}) != listed:
        for name in sorted(listed := names, key=int, reverse=True):
            if root.exists(f"commits/{name}/zarr.json"):
                return int(name)
    return 0  # only after a second listing, since all of the first may have been superseded


def is_superseded(root: Folder, path: str) -> bool:
    """Whether the model has moved on from this item, so that its loss is no damage."""
    made_in = int(path.partition("/")[2].partition("-")[0])
    while (generation := latest_generation(root)) >= max(made_in, 1):
        try:
            with suppress(FileNotFoundError):  # a writer has just superseded it
                manifest = documents.unsealed(root, manifest_key(generation))
                return path not in json.dumps(manifest["model"])
        except ValueError:
            break
    return False
