"""What the commands print."""

import json
from math import isfinite, isnan
from typing import TYPE_CHECKING, Any

from daskelm.handles.handle import Handle
from daskelm.views.display import described, node_counts

if TYPE_CHECKING:
    import pandas as pd


def describe(
    handle: Handle,
    *,
    as_json: bool,
    task_was_inferred: bool = False,
    held_out: pd.DataFrame | None = None,
) -> None:
    facts = handle.info()
    if held_out is not None:
        facts["holdout"] = _score_record(held_out)
    if as_json:
        print(json.dumps(facts, indent=2, default=str))
        return
    lines = described(facts) | ({} if held_out is None else {"holdout": _score_line(held_out)})
    lines["task"] += " (inferred; --task overrides)" * task_was_inferred
    for name, text in lines.items():
        print(f"{name:<10} {printable(text)}")


def print_change(handle: Handle) -> None:
    facts = handle.info()
    if facts["estimator"] == "mlp":
        print(f"Rows: {facts['rows']:,}. Loss: {facts['loss']:.4g}.")
        return
    print(f"Nodes: {node_counts(facts)}. Rows: {facts['rows']:,}. Alpha: {facts['alpha']:.4g}.")


def print_score(scores: pd.DataFrame, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(_score_record(scores)))
        return
    print(_score_line(scores))
    names = [printable(metric) for metric in scores.index]
    width = max(map(len, names))
    print(f"\n{'':<{width}} {'model':>11} {'baseline':>11}")
    for name, pair in zip(names, scores.to_numpy(), strict=True):
        print(f"{name:<{width}}", *(f"{'-' if isnan(v) else f'{v:.5g}':>11}" for v in pair))


def printable(name: object) -> str:
    """Users' text, with no way to steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(name))


def print_scores(results: Any) -> None:
    print(f"{'nodes':>8} {'best alpha':>11} {'RMSE':>11}  ({results.method})")
    for size in results["size"].to_numpy():
        row = results.sel(size=size)
        best = row.isel(alpha=row.relative.argmin("alpha"))
        print(f"{size:>8,} {float(best.alpha):>11.3g} {_root(float(best.mse)):>11}")


def print_growth(errors: list[tuple[int, float | None]]) -> None:
    print(f"{'nodes':>8} {'RMSE':>11}")
    for size, error in errors:
        print(f"{size:>8,} {_root(error):>11}")


def _root(mse: float | None) -> str:
    return f"{mse**0.5:.5g}" if mse is not None and isfinite(mse) else "-"


def _headline(scores: pd.DataFrame) -> list[str]:
    return ["r2", "rmse"] if "r2" in scores.index else ["accuracy"]


def _score_record(scores: pd.DataFrame) -> dict[str, Any]:
    """JSON has no NaN, so a metric that these rows leave undefined is null."""
    model, baseline = (
        {metric: value if isfinite(value) else None for metric, value in values.items()}
        for _, values in scores.items()
    )
    first = {"rows": scores.attrs["rows"], "score": model[_headline(scores)[0]]}
    return first | model | {"baseline": baseline}


def _score_line(scores: pd.DataFrame) -> str:
    model, baseline = (
        ", ".join(f"{metric} {values[metric]:.5g}" for metric in _headline(scores))
        for _, values in scores.items()
    )
    return f"{model} on {scores.attrs['rows']:,} rows (baseline: {baseline})"
