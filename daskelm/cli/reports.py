"""What the commands print."""

import json
from typing import Any

from dask.utils import format_bytes

from daskelm.model.overview import overview


def describe(
    estimator: Any,
    *,
    as_json: bool,
    task_was_inferred: bool = False,
    held_out: dict[str, Any] | None = None,
) -> None:
    facts = overview(estimator._model, estimator._commit)
    if held_out:
        facts["holdout"] = held_out
    if as_json:
        print(json.dumps(facts, indent=2, default=str))
        return
    task = facts["task"] + (f", {len(facts['classes'])} classes" if facts["classes"] else "")
    lines = {
        "store": f"{facts['store']} ({format_bytes(facts['store_bytes'])})",
        "task": task + " (inferred; --task overrides)" * task_was_inferred,
        "target": facts["target"],
        "rows": f"{facts['rows']:,}",
        "skipped": facts["rows_skipped"] and f"{facts['rows_skipped']:,} with no target, or masked",
        "features": f"{facts['features']:,}",
        **{
            f"  {kind}": _listing(names) for kind, names in _by_kind(facts["columns"] or {}).items()
        },
        "filled in": _listing([f"{name} ({n:,})" for name, n in facts["missing"].items()]),
        **(_elm_lines(facts) if facts["estimator"] == "elm" else _mlp_lines(facts)),
        "precision": facts["precision"],
        "keeps": _kept(facts),
        "holdout": held_out and _score_line(held_out),
    }
    for name, value in lines.items():
        if value:
            print(f"{name:<10} {value}")


def print_change(estimator: Any) -> None:
    facts = overview(estimator._model, None)
    if facts["estimator"] == "mlp":
        print(f"Rows: {facts['rows']:,}. Loss: {facts['loss']:.4g}.")
        return
    print(f"Nodes: {_nodes(facts)}. Rows: {facts['rows']:,}. Alpha: {facts['alpha']:.4g}.")


def scores_on(estimator: Any, rows: dict[str, Any]) -> dict[str, Any]:
    tally = estimator._tally(rows["X"], rows["y"], rows.get("sample_weight"))
    if estimator._model.schema.task == "regression":
        scores = {"r2": tally.r2, "rmse": tally.mean_loss**0.5}
    else:
        scores = {"accuracy": 1 - tally.mean_loss}
    return {"rows": tally.n_rows, "score": next(iter(scores.values())), **scores}


def print_score(scores: dict[str, Any], *, as_json: bool) -> None:
    print(json.dumps(scores) if as_json else _score_line(scores))


def print_scores(results: Any) -> None:
    print(f"{'nodes':>8} {'best alpha':>11} {'RMSE':>11}  ({results.method})")
    for row in results.mse:
        best = row.alpha[row.argmin("alpha")]
        print(f"{int(row['size']):>8,} {float(best):>11.3g} {float(row.min()) ** 0.5:>11.5g}")


def print_growth(errors: list[tuple[int, float | None]]) -> None:
    print(f"{'nodes':>8} {'RMSE':>11}")
    for size, error in errors:
        print(f"{size:>8,} {float('inf') if error is None else error**0.5:>11.5g}")


def _elm_lines(facts: dict[str, Any]) -> dict[str, Any]:
    return {
        "nodes": _nodes(facts),
        "alpha": f"{facts['alpha']:.4g}" + " (auto)" * facts["alpha_is_auto"],
        "folds": facts["folds"] if facts["folds"] > 1 else None,
        "solver": facts["solver"],
    }


def _mlp_lines(facts: dict[str, Any]) -> dict[str, Any]:
    return {
        "layers": ", ".join(f"{size:,} {name}" for size, name in facts["layers"]),
        "loss": facts["epochs"] and f"{facts['loss']:.4g} after {facts['epochs']:,} epochs",
    }


def _score_line(scores: dict[str, Any]) -> str:
    named = (f"{name} {v:.5g}" for name, v in scores.items() if name not in ("rows", "score"))
    return f"{', '.join(named)} on {scores['rows']:,} rows"


def _by_kind(columns: dict[str, str]) -> dict[str, list[str]]:
    return {
        kind: [n for n in columns if columns[n] == kind] for kind in sorted({*columns.values()})
    }


def _listing(names: list[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


def _nodes(facts: dict[str, Any]) -> str:
    counts = {"active": facts["nodes"], "parked": facts["parked"], "in reserve": facts["reserve"]}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _kept(facts: dict[str, Any]) -> str:
    if not facts["holds_training_rows"]:
        return "no training rows"
    kept = f"a copy of the training rows ({format_bytes(facts['row_bytes'])})"
    return kept + (
        f" and H ({format_bytes(facts['hidden_bytes'])})" if facts["hidden_bytes"] else ""
    )
