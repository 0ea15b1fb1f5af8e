"""A model's statistics and scores as xarray datasets."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from daskelm.data.schema import Schema
from daskelm.model.selection.tuning import Scores
from daskelm.model.state import Model, Status

_STATISTICS = {
    "count": ((), "rows of positive weight"),
    "weight": ((), "total weight"),
    "h_mean": (("node",), "weighted mean of each node"),
    "t_mean": (("target",), "weighted mean of each target"),
    "hh": (("node", "other_node"), "centred cross-products of the nodes"),
    "ht": (("node", "target"), "centred cross-products of nodes and targets"),
    "tt": (("target",), "centred sum of squares of each target"),
}


def statistics(model: Model) -> xr.Dataset:
    variables = {
        name: (
            ("fold", *dims),
            np.array([getattr(f, name) for f in model.folds]),
            {"long_name": text},
        )
        for name, (dims, text) in _STATISTICS.items()
    }
    ids, targets = model.layer.ids, _targets(model.schema)
    status = np.array([status.name.lower() for status in Status])[model.status]
    coords = {"node": ids, "other_node": ids, "status": ("node", status)}
    coords |= {"target": targets, "fold": model.schema.labels_of_folds}
    return xr.Dataset(variables, coords, {"precision": model.precision})


def scores(found: Scores, model: Model) -> xr.Dataset:
    """Scores that flatter the nodes still rank them well, but are not given as errors."""
    size, alpha = found.best()
    grid, best = ("size", "alpha"), found.overall.min()
    results = xr.Dataset(
        {
            "mse": (grid, np.where(model.can_validate, found.overall, np.nan)),
            "relative": (grid, found.overall / best if best else 1 + found.overall),
        },
        {"size": found.sizes, "alpha": found.alphas},
        {"method": found.method, "best_size": size, "best_alpha": alpha},
    )
    if found.by_fold is None or not model.can_validate:
        return results
    by_fold = (("fold", "size", "alpha"), found.by_fold)
    return results.assign(fold_mse=by_fold).assign_coords(
        fold=model.validation.labels(model.schema, model.partitions)
    )


def batch_table(model: Model) -> pd.DataFrame:
    facts = [partition.facts() for partition in model.partitions if partition.name]
    types = {"name": str, "rows": int, "weight": float, "error": float, "outside": float}
    table = pd.DataFrame(facts, columns=[*types, "precision"]).astype(types)
    return table.set_index("name").rename_axis("batch")


def _targets(schema: Schema) -> Any:
    return schema.target_labels if schema.classes is None else schema.classes
