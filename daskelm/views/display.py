"""A model as a fragment of HTML. Every value passes through `escape`."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import groupby
from typing import Any

from dask.utils import format_bytes

from daskelm.model.predictor import Predictor
from daskelm.model.state import Model, Status
from daskelm.store.commits import Commit
from daskelm.views.overview import overview

_COLOURS = {Status.ACTIVE: "#1f77b4", Status.PARKED: "#999999", Status.RESERVE: "#ff7f0e"}
_STYLE = """<style>
.daskelm {max-width: 46em; font-family: sans-serif}
.daskelm table {border-collapse: collapse; margin: .4em 0 !important; table-layout: auto !important}
.daskelm th, .daskelm td {text-align: left !important; padding: .15em 1em .15em 0 !important}
.daskelm tr {background: none !important}
.daskelm .bar {display: flex; width: 14em; height: .9em}
</style>"""


def model_html(title: str, model: Predictor, commit: Commit | None) -> str:
    facts = overview(model, commit)
    parts = [f"<strong>{escape(title)}</strong>", _table([], described(facts).items())]
    if isinstance(model, Model):
        entries = [
            (e["time"], e["operation"], f"{e['nodes']:,}", f"{e['rows']:,}")
            for e in facts["history"]
        ]
        history = _table(["time", "operation", "nodes", "rows"], entries[::-1])
        parts += [_blocks(model), f"<details><summary>History</summary>{history}</details>"]
    if names := model.schema.columns.names:
        kinds = model.schema.columns.kinds or ["number"] * len(names)
        columns = _table(["column", "kind"], zip(names[:500], kinds, strict=False))
        parts.append(f"<details><summary>Columns</summary>{columns}</details>")
    # The two last classes keep MathJax from reading a name's dollar signs as formulas.
    return f'{_STYLE}<div class="daskelm tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def described(facts: dict[str, Any]) -> dict[str, str]:
    """An overview in words, for the terminal too."""
    lines = {
        "store": "store" in facts and f"{facts['store']} ({format_bytes(facts['store_bytes'])})",
        "task": facts["task"] + (f", {len(facts['classes'])} classes" if facts["classes"] else ""),
        "target": facts["target"],
        "classes": _listing(facts["classes"] or []),
        "rows": f"{facts['rows']:,}",
        "skipped": facts["rows_skipped"] and f"{facts['rows_skipped']:,} with no target, or masked",
        "features": f"{facts['features']:,}",
        **{
            f"  {kind}": _listing([name for name, own in facts["columns"].items() if own == kind])
            for kind in sorted({*(facts["columns"] or {}).values()})
        },
        "filled in": _listing([f"{name} ({count:,})" for name, count in facts["missing"].items()]),
        **(_of_elm(facts) if facts["estimator"] == "elm" else _of_mlp(facts)),
        "precision": facts["precision"],
        "keeps": _kept(facts),
    }
    return {name: str(text) for name, text in lines.items() if text}


def node_counts(facts: dict[str, Any]) -> str:
    counts = {"active": facts["nodes"], "parked": facts["parked"], "in reserve": facts["reserve"]}
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _of_elm(facts: dict[str, Any]) -> dict[str, Any]:
    return {
        "nodes": node_counts(facts),
        "alpha": f"{facts['alpha']:.4g}" + " (auto)" * facts["alpha_is_auto"],
        "folds": facts["folds"] > 1 and facts["folds"],
        "batches": _listing([_batch(batch) for batch in facts["batches"][::-1]]),
        "solver": facts["solver"],
        "training": f"RMSE {facts['training_rmse']:.5g}",
        "validation": facts["validation_rmse"] and f"RMSE {facts['validation_rmse']:.5g}",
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


def _listing(names: Sequence[Any]) -> str:
    rest = f" and {len(names) - 20:,} more" if len(names) > 20 else ""
    return ", ".join(map(str, names[:20])) + rest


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
        cells = [f"{spans[0][0].ids[0]}–{spans[-1][0].ids[-1]}", kind, *counts.values()]
        rows.append(f'<tr>{_cells("td", cells)}<td><div class="bar">{bar}</div></td></tr>')
    head = "".join(f'<th style="color: {c}">{s.name.lower()}</th>' for s, c in _COLOURS.items())
    return f"<table><tr><th>node ids</th><th>kind</th>{head}</tr>{''.join(rows)}</table>"


def _table(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    body = "".join(f"<tr>{_cells('td', row)}</tr>" for row in rows)
    return f"<table><tr>{_cells('th', head)}</tr>{body}</table>"


def _cells(tag: str, values: Iterable[Any]) -> str:
    return "".join(f"<{tag}>{escape(str(value))}</{tag}>" for value in values)
