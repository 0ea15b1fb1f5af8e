"""What every format shares: items named by their content, and the schema."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields
from typing import Any

from daskelm.data.cells.columns import Columns
from daskelm.data.schema import Schema
from daskelm.features.storable import fingerprint, from_stored_form, stored_form
from daskelm.persistence.joining import joined, separated
from daskelm.store.folders import Folder
from daskelm.store.items import Item, Writer

_PLAIN = "task", "y_shape", "target_name", "target_columns", "n_skipped", "n_missing"


class Recorder:
    """Writes values as items, but for those that the last commit has as they are."""

    def __init__(self, writer: Writer, earlier: Mapping[str, Any]) -> None:
        self.writer, self._earlier = writer, earlier
        self.values: dict[str, Any] = {}  # goes into the manifest

    def keep(self, kind: str, value: Any, key: str | None = None) -> str:
        """Store something `storable` in that folder. Gives the key by which to find it again."""
        key = f"{kind}:{key or fingerprint(value)}"
        if key in self._earlier:
            self.values[key] = self._earlier[key]
        else:
            record, arrays = stored_form(value)
            arrays, layout = joined(arrays)
            item = self.writer.write(kind, arrays).to_json() if arrays else None
            self.values[key] = {"form": record, "item": item, "joined": layout}
        return key


def recalled(content: Mapping[str, Any], root: Folder, key: str) -> Any:
    entry = content["values"][key]
    arrays = Item.from_json(root, entry["item"]).read_all() if entry["item"] else {}
    return from_stored_form(entry["form"], separated(arrays, entry.get("joined", {})))


def describe_schema(schema: Schema, recorder: Recorder, **beside: Any) -> dict[str, Any]:
    """Its arrays share an item with the values `beside` it."""
    plain = {name: getattr(schema, name) for name in _PLAIN} | {"columns": asdict(schema.columns)}
    rest = {f.name: getattr(schema, f.name) for f in fields(schema) if f.name not in plain}
    return {"schema": plain, "inputs": recorder.keep("schema", {"schema": rest, **beside})}


def read_schema(content: Mapping[str, Any], root: Folder) -> dict[str, Any]:
    """The schema, and the values that were beside it, by their names."""
    values: dict[str, Any] = recalled(content, root, content["inputs"])
    return values | {"schema": schema_from(content["schema"], values["schema"])}


def schema_from(record: Mapping[str, Any], rest: Mapping[str, Any]) -> Schema:
    values = with_tuples(record) | {**rest}
    values["columns"] = Columns(**with_tuples(record["columns"]))
    return Schema(**values)


def item_records(content: Any) -> Iterator[dict[str, Any]]:
    """Of all the items that a manifest names, wherever it does."""
    pending = [content]
    while pending:
        part = pending.pop()
        if isinstance(part, dict):
            if len(part) == 2 and "path" in part and "arrays" in part:
                yield part
            else:
                pending += part.values()
        elif isinstance(part, (list, tuple)):
            pending += part


def with_tuples(record: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in record.items()
    }
