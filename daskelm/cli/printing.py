"""What the commands print."""

import json
from typing import Any

from daskelm.handles.handle import Handle
from daskelm.views.display import described, node_counts


def describe(
    handle: Handle,
    *,
    as_json: bool,
    task_was_inferred: bool = False,
    held_out: dict[str, Any] | None = None,
) -> None:
    facts = handle.info()
    if held_out:
        facts["holdout"] = held_out
    if as_json:
        print(json.dumps(facts, indent=2, default=str))
        return
    lines = described(facts) | ({"holdout": _score_line(held_out)} if held_out else {})
    lines["task"] += " (inferred; --task overrides)" * task_was_inferred
    for name, text in lines.items():
        print(f"{name:<10} {text}")


def print_change(handle: Handle) -> None:
    facts = handle.info()
    if facts["estimator"] == "mlp":
        print(f"Rows: {facts['rows']:,}. Loss: {facts['loss']:.4g}.")
        return
    print(f"Nodes: {node_counts(facts)}. Rows: {facts['rows']:,}. Alpha: {facts['alpha']:.4g}.")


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


def _score_line(scores: dict[str, Any]) -> str:
    named = (f"{name} {v:.5g}" for name, v in scores.items() if name not in ("rows", "score"))
    return f"{', '.join(named)} on {scores['rows']:,} rows"
