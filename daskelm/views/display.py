"""A model in words, and as a fragment of HTML."""

from collections.abc import Sequence
from html import escape
from itertools import groupby
from typing import Any

from dask.utils import format_bytes

from daskelm.model.evaluation import held_out, metrics
from daskelm.model.partitions.plans import ForwardByBatch
from daskelm.model.partitions.statistics import Summaries
from daskelm.model.predictor import Predictor
from daskelm.model.state import Model, Status
from daskelm.store.commits import Commit
from daskelm.views.markup import STYLE, cells, note, score_table, table
from daskelm.views.overview import overview

_COLOURS = {Status.ACTIVE: "#1f77b4", Status.PARKED: "#999999", Status.RESERVE: "#ff7f0e"}
_NO_SCORE_OF_LAGS = (
    'none, as neighbouring rows share their lags; use --holdout with --time, or cv="forward" with '
    "batches"
)


def model_html(title: str, model: Predictor, commit: Commit | None) -> str:
    facts = validated_overview(model, commit)
    parts = [f"<strong>{escape(title)}</strong>", table([], described(facts).items())]
    if isinstance(model, Model):
        entries = [
            (e["time"], e["operation"], f"{e['nodes']:,}", f"{e['rows']:,}")
            for e in facts["history"]
        ]
        history = table(["time", "operation", "nodes", "rows"], entries[::-1])
        parts += [_blocks(model), f"<details><summary>History</summary>{history}</details>"]
    if names := model.schema.columns.names:
        kinds = model.schema.columns.kinds or ["number"] * len(names)
        columns = table(["column", "kind"], zip(names[:500], kinds, strict=False))
        parts.append(f"<details><summary>Columns</summary>{columns}</details>")
    # The two last classes keep MathJax from reading a name's dollar signs as formulas.
    return f'{STYLE}<div class="daskelm tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def validated_overview(model: Predictor, commit: Commit | None) -> dict[str, Any]:
    """With the validation error even where the ridge is fixed, which costs further solves."""
    rmse = {"validation_rmse": held_out.validation_rmse(model)} if isinstance(model, Model) else {}
    return overview(model, commit) | rmse


def validation_html(model: Model, rmse: float | None, sample: held_out.HeldOut | None) -> str:
    """The scores beside the baseline's. Those of classes need a sample, and else RMSE stands in."""
    is_regression = model.schema.task == "regression"
    if sample and not is_regression:
        found = metrics.of_classes(model, sample.outputs, sample.rows).overall
        scores = score_table({metric: found[metric] for metric in ("accuracy", "log_loss")})
        order = ", not forward in time" if isinstance(model.validation, ForwardByBatch) else ""
        return scores + note(f"On a sample of {len(sample.rows):,} held-out rows{order}.")
    if rmse is None:
        return note(model.why_no_score) if isinstance(model.total, Summaries) else ""
    source = f"Validation error, {held_out.method_of(model)}."
    if not is_regression:
        source += " It is that of the class scores: accuracy and log loss need rows, as X and y."
    return score_table({"rmse": (rmse, held_out.baseline_rmse(model))}) + note(source)


def described(facts: dict[str, Any]) -> dict[str, str]:
    """An overview in words, for the terminal too."""
    lines = {
        "store": "store" in facts and f"{facts['store']} ({format_bytes(facts['store_bytes'])})",
        "task": facts["task"] + (f", {len(facts['classes'])} classes" if facts["classes"] else ""),
        "target": facts["target"],
        "classes": listing(facts["classes"] or []),
        "rows": f"{facts['rows']:,}",
        "skipped": facts["rows_skipped"] and f"{facts['rows_skipped']:,} with no target, or masked",
        "features": f"{facts['features']:,}",
        **{
            f"  {kind}": listing([name for name, own in facts["columns"].items() if own == kind])
            for kind in sorted({*(facts["columns"] or {}).values()})
        },
        "filled in": listing([f"{name} ({count:,})" for name, count in facts["missing"].items()]),
        **(_of_elm(facts) if facts["estimator"] == "elm" else _of_mlp(facts)),
        "precision": facts["precision"],
        "keeps": _kept(facts),
    }
    return {name: str(text) for name, text in lines.items() if text}


def node_counts(facts: dict[str, Any]) -> str:
    counts = {"active": facts["nodes"], "parked": facts["parked"], "in reserve": facts["reserve"]}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _of_elm(facts: dict[str, Any]) -> dict[str, Any]:
    validation = facts["validation_rmse"] and f"RMSE {facts['validation_rmse']:.5g}"
    return {
        "nodes": node_counts(facts),
        "kinds": ", ".join(f"{count:,} {kind}" for kind, count in facts["kinds"].items()),
        "alpha": f"{facts['alpha']:.4g}" + " (auto)" * facts["alpha_is_auto"],
        "folds": facts["folds"] > 1 and facts["folds"],
        "batches": listing([_batch(batch) for batch in facts["batches"][::-1]]),
        "solver": facts["solver"],
        "training": f"RMSE {facts['training_rmse']:.5g}",
        "validation": _NO_SCORE_OF_LAGS if facts["lacks_folds_in_time"] else validation,
    }


def _batch(facts: dict[str, Any]) -> str:
    notes = [f"{facts['rows']:,} rows"]
    notes += [f"RMSE {facts['error']:.4g} beforehand"] if facts["error"] is not None else []
    notes += [f"{facts['outside']:.2%} of cells new"] if facts["outside"] else []
    return f"{facts['name']} ({'; '.join(notes)})"


def _of_mlp(facts: dict[str, Any]) -> dict[str, Any]:
    return {
        "layers": ", ".join(f"{size:,} {name}" for size, name in facts["layers"]),
        "loss": facts["epochs"] and f"{facts['loss']:.4g} after {facts['epochs']:,} epochs",
    }


def _kept(facts: dict[str, Any]) -> str:
    if not facts["holds_training_rows"]:
        return "no training rows"
    hidden = f" and H ({format_bytes(facts['hidden_bytes'])})" if facts["hidden_bytes"] else ""
    return f"a copy of the training rows ({format_bytes(facts['row_bytes'])}){hidden}"


def listing(names: Sequence[Any], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def _blocks(model: Model) -> str:
    rows = []
    for kind, run in groupby(model.layer.spans(), lambda s: s[0].nodes.label):
        spans = [*run]
        status = model.status[spans[0][1].start : spans[-1][1].stop]
        counts = {state: int((status == state).sum()) for state in _COLOURS}
        bar = "".join(
            f'<span style="width: {count / len(status):.1%}; background: {_COLOURS[state]}"></span>'
            for state, count in counts.items()
        )
        texts = [f"{spans[0][0].ids[0]}–{spans[-1][0].ids[-1]}", kind, *counts.values()]
        rows.append(f'<tr>{cells("td", texts)}<td><div class="bar">{bar}</div></td></tr>')
    head = "".join(f'<th style="color: {c}">{s.name.lower()}</th>' for s, c in _COLOURS.items())
    return f"<table><tr><th>node ids</th><th>kind</th>{head}</tr>{''.join(rows)}</table>"
