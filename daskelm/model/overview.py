"""The facts about a model that its displays show."""

from typing import Any

from daskelm.model.persistence import items_of
from daskelm.model.state import Model, Status
from daskelm.store.commits import FORMAT_VERSION, Commit
from daskelm.store.segments import StoredSegment


def overview(model: Model, commit: Commit | None) -> dict[str, Any]:
    schema, segments = model.schema, model.segments or ()
    names, kinds = schema.columns.names, schema.columns.kinds
    hidden = [item for s in segments if isinstance(s, StoredSegment) for item in s.hidden.values()]
    facts: dict[str, Any] = {
        "task": schema.task,
        "target": schema.target_name,
        "targets": schema.n_targets,
        "classes": None if schema.classes is None else schema.classes.tolist(),
        "rows": model.ledger.n_rows,
        "rows_skipped": schema.n_skipped,
        "missing": dict(schema.n_missing),
        "features": schema.columns.count,
        "encoded_features": model.layer.n_features,
        "columns": dict(zip(names, kinds, strict=False)) if names and kinds else None,
        "nodes": len(model.node_ids),
        "parked": int(model.having(Status.PARKED).sum()),
        "reserve": int(model.having(Status.RESERVE).sum()),
        "alpha": model.solution.alpha,
        "alpha_is_auto": model.settings.alpha == "auto",
        "folds": schema.n_folds,
        "precision": model.ledger.precision,
        "solver": model.solution.solver,
        "holds_training_rows": bool(segments),
        "row_bytes": sum(segment.nbytes for segment in segments),
        "hidden_bytes": sum(item.nbytes for item in hidden),
        "history": list(model.history),
    }
    if commit is None:
        return facts
    size = sum(item.nbytes for item in items_of(commit))
    return {"store": str(commit.root), "store_bytes": size, "format": FORMAT_VERSION} | facts
