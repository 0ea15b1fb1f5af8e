"""The stored form of encoders and kinds of node: a tag, some plain values, and named arrays."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from hashlib import sha256
from typing import Any

import numpy as np

from daskelm.errors import StoreError
from daskelm.linalg.arrays import HostArray

type Arrays = dict[str, tuple[tuple[str, ...], HostArray]]  # name: (dimensions, values)

INLINE = ("",)  # for a storable field whose arrays keep their own names

_CLASSES: dict[str, Any] = {}
_FORMS: dict[type, tuple[str, dict[str, tuple[str, ...]]]] = {}


def storable[T](tag: str, **dimensions: tuple[str, ...]) -> Callable[[type[T]], type[T]]:
    """Lets stores hold a dataclass under `tag`. The keywords name its arrays' dimensions.

    Its other fields may be numbers, text, None, storable values, or tuples or dicts of them. The
    tag and the fields' names are the disk format, so changing one needs a migration.
    """

    def register(kind: type[T]) -> type[T]:
        if _CLASSES.setdefault(tag, kind).__qualname__ != kind.__qualname__:
            raise ValueError(f"The tag {tag!r} belongs to {_CLASSES[tag].__name__}.")
        _FORMS[kind] = tag, dimensions
        return kind

    return register


def stored_form(value: Any) -> tuple[Any, Arrays]:
    """A record for JSON, and the arrays that it names."""
    arrays: Arrays = {}

    def record(part: Any, path: tuple[str, ...], dimensions: tuple[str, ...]) -> Any:
        if isinstance(part, np.ndarray):
            # Zarr readers expect one length for each name of a dimension in a group.
            names = dimensions or [f"{path[-1]}_{axis}" for axis in range(part.ndim)]
            arrays[".".join(path)] = tuple(".".join([*path[:-1], n]) for n in names), part
            return {"array": ".".join(path)}
        if isinstance(part, tuple):
            return [record(each, (*path, str(i)), dimensions) for i, each in enumerate(part)]
        if isinstance(part, dict):
            return {"fields": {n: record(each, (*path, n), ()) for n, each in part.items()}}
        if type(part) not in _FORMS:
            return part.item() if isinstance(part, np.generic) else part
        (tag, named), path = _FORMS[type(part)], path[:-1] if dimensions == INLINE else path
        own = {n: record(getattr(part, n), (*path, n), named.get(n, ())) for n in _names(part)}
        return {"tag": tag, "fields": own}

    return record(value, (), ()), arrays


def from_stored_form(record: Any, arrays: Mapping[str, HostArray]) -> Any:
    if isinstance(record, list):
        return tuple(from_stored_form(each, arrays) for each in record)
    if not isinstance(record, dict):
        return record
    if "array" in record:
        return arrays[record["array"]]
    values = {name: from_stored_form(part, arrays) for name, part in record["fields"].items()}
    if "tag" not in record:
        return values
    if record["tag"] not in _CLASSES:
        raise StoreError(f"The store holds {record['tag']!r}, which is unknown. Upgrade daskelm.")
    return _CLASSES[record["tag"]](**values)


def fingerprint(value: Any) -> str:
    """Equal for values whose stored forms are."""
    record, arrays = stored_form(value)
    digest = sha256(repr(record).encode())
    for _, values in arrays.values():
        digest.update(f"{values.dtype}{values.shape}".encode())
        digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()[:32]


def _names(value: Any) -> Iterator[str]:
    return (field.name for field in fields(value))
