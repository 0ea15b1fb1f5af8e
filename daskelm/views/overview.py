"""The facts about a model that its displays show."""

from typing import Any

from daskelm.mlp.training import AnyModel, MlpModel
from daskelm.model.state import Model, Status
from daskelm.persistence.saving import items_of
from daskelm.store.commits import FORMAT_VERSION, Commit
from daskelm.store.segments import StoredSegment


def overview(model: AnyModel, commit: Commit | None) -> dict[str, Any]:
    schema = model.schema
    names, kinds = schema.columns.names, schema.columns.kinds
    facts: dict[str, Any] = {
        "estimator": "elm" if isinstance(model, Model) else "mlp",
        "task": schema.task,
        "target": ",".join(schema.target_names) or None,
        "targets": schema.n_targets,
        "classes": None if schema.classes is None else [*map(_whole, schema.classes.tolist())],
        "rows": model.n_rows,
        "rows_skipped": schema.n_skipped,
        "missing": dict(schema.n_missing),
        "features": schema.columns.count,
        "columns": dict(zip(names, kinds, strict=False)) if names and kinds else None,
    } | (_of_elm(model) if isinstance(model, Model) else _of_mlp(model))
    if commit is None:
        return facts
    size = sum(item.nbytes for item in items_of(commit))
    return {"store": str(commit.root), "store_bytes": size, "format": FORMAT_VERSION} | facts


def _whole(label: Any) -> Any:
    """CSV gives every number as a float, and classes are whole."""
    return int(label) if isinstance(label, float) else label


def _of_elm(model: Model) -> dict[str, Any]:
    segments = model.segments or ()
    hidden = [item for s in segments if isinstance(s, StoredSegment) for item in s.hidden.values()]
    return {
        "encoded_features": model.layer.n_features,
        "nodes": len(model.node_ids),
        "parked": int(model.having(Status.PARKED).sum()),
        "reserve": int(model.having(Status.RESERVE).sum()),
        "alpha": model.solution.alpha,
        "alpha_is_auto": model.settings.alpha == "auto",
        "folds": model.schema.n_folds,
        "precision": model.ledger.precision,
        "solver": model.solution.solver,
        "training_rmse": float(model.solution.residual.mean()) ** 0.5,
        "validation_rmse": model.solution.validation and model.solution.validation**0.5,
        "holds_training_rows": bool(segments),
        "row_bytes": sum(segment.nbytes for segment in segments),
        "hidden_bytes": sum(item.nbytes for item in hidden),
        "history": list(model.history),
    }


def _of_mlp(model: MlpModel) -> dict[str, Any]:
    network = model.network
    sizes = map(len, network.parameters[1::2])
    return {
        "encoded_features": network.scaling.n_features,
        "layers": [*zip(sizes, network.activations, strict=True)],
        "epochs": len(model.losses),
        "loss": model.losses[-1] if model.losses else None,
        "precision": network.dtype.name,
        "holds_training_rows": False,
    }
