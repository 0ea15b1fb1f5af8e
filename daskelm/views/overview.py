"""The facts about a model that its displays show."""

from typing import Any

from daskelm.model.predictor import Predictor
from daskelm.persistence.saving import items_of
from daskelm.store.commits import Commit


def overview(model: Predictor, commit: Commit | None) -> dict[str, Any]:
    schema = model.schema
    names, kinds = schema.columns.names, schema.columns.kinds
    facts: dict[str, Any] = {
        "estimator": model.kind,
        "task": schema.task,
        "target": ",".join(schema.target_names) or None,
        "targets": schema.n_targets,
        "classes": None if schema.classes is None else [*map(_whole, schema.classes.tolist())],
        "rows": model.n_rows,
        "rows_skipped": schema.n_skipped,
        "missing": dict(schema.n_missing),
        "features": schema.columns.count,
        "columns": dict(zip(names, kinds, strict=False)) if names and kinds else None,
        "encoded_features": model.encoding.n_features,
    } | model.facts()
    if commit is None:
        return facts
    size = sum(item.nbytes for item in items_of(commit))
    return {"store": str(commit.root), "store_bytes": size, "format": commit.format} | facts


def _whole(label: Any) -> Any:
    """CSV gives every number as a float, and classes are whole."""
    return int(label) if isinstance(label, float) else label
