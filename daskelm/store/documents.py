"""The JSON documents of Zarr groups, some with a checksum of their attributes."""

import json
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from daskelm.store.folders import Folder


def group(attributes: Mapping[str, Any]) -> bytes:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def attributes(root: Folder, key: str) -> dict[str, Any]:
    """Raises ValueError if the file is no such document."""
    try:
        return dict(json.loads(root.read(key).tobytes())["attributes"])
    except (KeyError, TypeError) as error:
        raise ValueError("it has no attributes") from error


def sealed(content: Mapping[str, Any]) -> bytes:
    return group({**content, "checksum": _checksum(content)})


def unsealed(root: Folder, key: str) -> dict[str, Any]:
    content = attributes(root, key)
    if content.pop("checksum", None) != _checksum(content):
        raise ValueError("wrong checksum")
    return content


def _checksum(content: Mapping[str, Any]) -> str:
    return sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
