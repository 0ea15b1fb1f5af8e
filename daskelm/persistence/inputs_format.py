"""What every model stores: its schema and the transform of its inputs."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from hashlib import sha256
from typing import Any, TypeAlias

from daskelm.data.columns import Columns
from daskelm.data.schema import Schema
from daskelm.features.encoding import Encoding
from daskelm.features.scaling import Scaling
from daskelm.store.items import Arrays, Item

_SCHEMA_ARRAYS = {"classes": "class", "class_weight": "class", "fold_labels": "fold"}
_ENCODING_ARRAYS = [field.name for field in fields(Encoding)]

# By a key that starts with its kind and changes with its content: an item, or how to make one.
Wanted: TypeAlias = dict[str, Item | Callable[[], Arrays]]


def describe_inputs(schema: Schema, scaling: Scaling) -> tuple[dict[str, Any], Wanted]:
    labels = {name: getattr(schema, name) for name in _SCHEMA_ARRAYS}
    arrays: Arrays = {"mean": (("column",), scaling.mean), "scale": (("column",), scaling.scale)}
    arrays |= {name: ((_SCHEMA_ARRAYS[name],), v) for name, v in labels.items() if v is not None}
    if encoding := scaling.encoding:
        arrays |= {name: ((f"{name}_entry",), getattr(encoding, name)) for name in _ENCODING_ARRAYS}
    record = {name: value for name, value in asdict(schema).items() if name not in _SCHEMA_ARRAYS}
    return {"schema": record}, by_content("schema", arrays)


def read_inputs(content: Mapping[str, Any], items: Mapping[str, Item]) -> tuple[Schema, Scaling]:
    arrays = read_only(items, "schema")
    encoding = Encoding(*map(arrays.pop, _ENCODING_ARRAYS)) if "fill" in arrays else None
    scaling = Scaling(arrays.pop("mean"), arrays.pop("scale"), encoding)
    arrays["columns"] = Columns(**with_tuples(content["schema"]["columns"]))
    return Schema(**with_tuples(content["schema"]) | arrays), scaling


def by_content(kind: str, arrays: Arrays) -> Wanted:
    digest = sha256()
    for name, (_, values) in arrays.items():
        digest.update(f"{name}{values.dtype}{values.shape}".encode() + values.tobytes())
    return {f"{kind}:{digest.hexdigest()[:32]}": arrays.copy}


def read_only(items: Mapping[str, Item], kind: str) -> dict[str, Any]:
    """The arrays of the one item of that kind."""
    (item,) = (item for key, item in items.items() if key.startswith(f"{kind}:"))
    return item.read_all()


def with_tuples(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in record.items()
    }
