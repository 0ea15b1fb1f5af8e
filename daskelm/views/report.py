"""One page about a model, for a reader who did not train it. It loads nothing from elsewhere."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape
from itertools import repeat
from typing import TYPE_CHECKING

import numpy as np

from daskelm.data.rows import Rows
from daskelm.data.source import AlignedData
from daskelm.engine.progress import track
from daskelm.errors import InputError, require_extra
from daskelm.linalg.arrays import Floats
from daskelm.model.evaluation import diagnostics, explanation, held_out, metrics
from daskelm.model.predictor import Predictor
from daskelm.model.state import Model
from daskelm.views.display import described, listing, validated_overview, validation_html
from daskelm.views.markup import STYLE, captioned, metric_name, note, number, score_table, table
from daskelm.views.plotting import accuracy, explanations, ranks
from daskelm.views.plotting.figures import Drawing, as_png
from daskelm.views.plotting.plots import Plots

if TYPE_CHECKING:
    import pandas as pd

_MOST_EFFECTS, _MOST_LISTED, _MOST_MISTAKES = 3, 30, 5
_MOST_CHANCE_COPIES = 0.25  # a larger share of training rows shows that these are the same data
_HEAD = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>body {font: 16px/1.45 sans-serif; margin: 1.5em auto; max-width: 58em; padding: 0 1em;
  color: #1a1a1a; background: white; overflow-wrap: anywhere}
h2 {border-bottom: 1px solid #ccc; margin-top: 1.6em} h3 {margin-bottom: 0; font-size: 1em}
table {font-size: .9em; display: block; overflow-x: auto}
.figures {display: grid; gap: 1.5em 2em; margin: 1em 0;
  grid-template-columns: repeat(auto-fill, minmax(min(20em, 100%), 1fr))}</style>"""


@dataclass(frozen=True)
class JudgedRows:
    """The rows that a report is about."""

    name: str
    data: AlignedData
    effect: Callable[[Hashable], pd.DataFrame]
    held_out: AlignedData | None  # those of them that the model's holdout never lets it learn


def report_html(title: str, model: Predictor, plots: Plots, rows: JudgedRows | None) -> str:
    require_extra("matplotlib", "jupyter")
    evidence = _OnRows(model, rows) if rows else _OnItsOwn(model)
    sections: dict[str, Callable[[], Iterator[str]]] = {
        "What it predicts": partial(_purpose, model),
        "How well": evidence.scores,
        "Why": evidence.reasons,
        "Inside the model": partial(_inside, model, plots),
    }
    if model.schema.series:  # a step's cells cannot be changed one at a time
        del sections["Why"]
    body = f"<h1>{escape(title)}</h1>"
    for heading, write in sections.items():
        with track(f"Writing the report's section “{heading}”"):
            body += f"<h2>{heading}</h2>{''.join(write())}"
    return f'{_HEAD}{STYLE}<title>{escape(title)}</title><body class="daskelm">{body}</body></html>'


def _purpose(model: Predictor) -> Iterator[str]:
    schema, columns = model.schema, model.schema.columns
    names = listing(metrics.class_names(schema))
    if schema.task == "classification":
        target = f"{schema.target_names[0]}, which is " if schema.target_names else ""
        target += f"one of {schema.n_targets:,} classes ({names})"
    elif schema.n_targets == 1:
        target = f"{schema.target_names[0]}, a number" if schema.target_names else "a number"
    else:
        kind = "numbers" if schema.task == "regression" else "labels, each yes or no"
        target = schema.target_name or listing(schema.target_names)
        target = f"{schema.n_targets:,} {kind}" + (f" ({target})" if target else "")
    count = f"{columns.count:,} column" + "s" * (columns.count > 1)
    yield _paragraph(f"From {count}, it predicts {target}. It has learned {model.n_rows:,} rows.")
    by_kind: dict[str, list[str]] = {}
    for name, kind in zip(columns.names or (), columns.kinds or repeat("number"), strict=False):
        by_kind.setdefault(f"as a {kind}", []).append(name)
    yield table([], ((kind, listing(own, 100)) for kind, own in by_kind.items()))


@dataclass(frozen=True)
class _OnItsOwn:
    """What a model can say with no rows but those that it keeps."""

    model: Predictor

    def scores(self) -> Iterator[str]:
        yield _paragraph("No rows were given to judge it on. Add them with --data, or as X and y.")
        if isinstance(self.model, Model):
            is_regression = self.model.schema.task == "regression"
            found = None if is_regression else held_out.held_out(self.model, self._sample)
            yield validation_html(self.model, held_out.validation_rmse(self.model), found)
            yield _baseline(self.model) + _figures(_drift(self.model))

    def reasons(self) -> Iterator[str]:
        if self._sample is None:
            yield _paragraph("With rows, this section shows the columns that matter, and how.")
            return
        ranked = explanations.ranked_columns(self.model, self._sample)
        yield _figures([_importance(self.model, ranked, "training rows")])

    @cached_property
    def _sample(self) -> Rows | None:
        return held_out.sample_of(self.model, None) if isinstance(self.model, Model) else None


class _OnRows:
    def __init__(self, model: Predictor, rows: JudgedRows) -> None:
        self.model, self.rows, self.data, self.caveat = model, rows, rows.data, ""
        if model.schema.series:
            return
        self.sample, known = explanation.sample_rows(self.data), None
        if isinstance(model, Model):
            known = model.distinct.share_known(np.unique(self.sample.quick_keys))
        if known:
            share = "Nearly all" if known > 0.95 else f"About {max(round(known, 1), 0.05):.0%}"
            self.caveat = f"{share} of them equal training rows, which flatters the scores."
        if rows.held_out and (known is None or known > _MOST_CHANCE_COPIES):
            with suppress(InputError):  # none of these rows is in the held-out period
                self.sample, self.data = explanation.sample_rows(rows.held_out), rows.held_out
                self.caveat = "They are the share of it that the model holds out, and never learns."

    def scores(self) -> Iterator[str]:
        model, found = self.model, metrics.evaluate(self.model, self.data)
        yield _paragraph(f"These scores are on {found.n_rows:,} rows of {self.rows.name}.")
        yield f"<p><strong>{self.caveat}</strong></p>" * bool(self.caveat)
        yield score_table(found.overall) + _baseline(model)
        if model.schema.task == "regression":
            yield _figures([*self._predictions(), *_drift(model)])
        elif model.schema.task == "multilabel":
            yield _figures([*self._curves(), *_drift(model)])
        else:
            counts = diagnostics.confusion(model, self.data)
            yield _figures([*self._classes(counts), *self._curves(), *_drift(model)])
            yield _mistakes(counts, metrics.class_names(model.schema))
        yield _by_name(model, found)

    def reasons(self) -> Iterator[str]:
        ranked = explanations.ranked_columns(self.model, self.sample)
        figures = [_importance(self.model, ranked, "these rows")]
        for column in ranked.index[ranked > 0][:_MOST_EFFECTS]:
            draw = partial(explanations.draw_effect, self.model.schema, self.rows.effect(column))
            figures.append(_figure(draw, f"The mean prediction if all rows had that {column}."))
        yield _figures(figures)

    def _predictions(self) -> Iterator[str]:
        n_targets = self.model.schema.n_targets
        for target in range(n_targets) if n_targets <= accuracy.MOST_PANELS else [None]:
            density = diagnostics.predicted_against_true(self.model, self.data, target)
            draw = partial(accuracy.draw_predictions, density=density)
            yield _figure(draw, accuracy.PREDICTIONS, 3.7)

    def _classes(self, counts: Floats) -> Iterator[str]:
        names = metrics.class_names(self.model.schema)
        draw = partial(accuracy.draw_confusion, counts=counts, names=names)
        yield _figure(draw, accuracy.CONFUSION, 3.3 if len(names) < 10 else 4.2)
        sums = diagnostics.calibration(self.model, self.data)
        draw = partial(accuracy.draw_calibration, sums=sums)
        yield _figure(draw, "On the line it is as sure as it is right.")

    def _curves(self) -> Iterator[str]:
        with suppress(InputError):  # the rows are all of one class
            curves = metrics.curves(self.model, self.data)
            draw = partial(ranks.draw_roc, curves=curves)
            yield _figure(draw, "Hits against false alarms; chance is dashed.")
            draw = partial(ranks.draw_precision_recall, curves=curves)
            yield _figure(draw, "What finding more of a class costs in precision.")


def _baseline(model: Predictor) -> str:
    guess = {
        "regression": "the training rows' mean",
        "classification": "the commonest class, with each class's share as its probability",
        "multilabel": "each label's commoner value",
    }
    return note(f"The baseline ignores the inputs, and always predicts {guess[model.schema.task]}.")


def _by_name(model: Predictor, found: metrics.Evaluation) -> str:
    """The weakest classes or targets come first."""
    if not found.by_name:
        return ""
    what, key = ("target", "r2") if model.schema.task == "regression" else ("class", "recall")
    order = sorted(
        found.by_name, key=lambda name: np.nan_to_num(found.by_name[name][key][0], nan=2)
    )
    shown = [metric for metric in found.by_name[order[0]] if metric != "average_precision"]
    lines = (
        [name, *(number(metric, found.by_name[name][metric][0]) for metric in shown)]
        for name in order[:_MOST_LISTED]
    )
    html = table([what, *map(metric_name, shown)], lines, numbers=True)
    rest = len(order) - _MOST_LISTED
    return f"<h3>By {what}, weakest first</h3>{html}" + note(f"{rest:,} more do better.") * (
        rest > 0
    )


def _mistakes(counts: Floats, names: Sequence[str]) -> str:
    wrong, names = counts * (1 - np.eye(*counts.shape)), [*names, "(unknown)"]
    commonest = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_MISTAKES]
    lines = [
        [
            f"{names[true]} taken for {names[said]}",
            f"{count:,.0f}",
            f"{count / counts[true].sum():.1%}",
        ]
        for true, said in zip(*np.unravel_index(commonest, wrong.shape), strict=True)
        if (count := wrong[true, said])
    ]
    html = table(["", "rows", "of its class"], lines, numbers=True)
    return f"<h3>The commonest mistakes</h3>{html}" if lines else ""


def _drift(model: Predictor) -> Iterator[str]:
    if isinstance(model, Model) and accuracy.has_scored_batches(model):
        yield _figure(partial(accuracy.draw_batches, model=model), accuracy.BATCHES)


def _importance(model: Predictor, ranked: pd.Series, rows: str) -> str:
    draw = partial(explanations.draw_importance, model.schema, ranked)
    caption = f"What each column is worth, on {rows}."
    return _figure(draw, caption, max(3.3, 1 + 0.19 * min(len(ranked), 20)))


def _inside(model: Predictor, plots: Plots) -> Iterator[str]:
    # Without its commit, so that the page does not name the store.
    facts = validated_overview(model, None)
    lines = described(facts | {"columns": None, "target": None, "batches": []})
    yield table([], (line for line in lines.items() if line[0] not in ("task", "classes")))
    progress = "the solver's residual" if isinstance(model, Model) else "the training loss"
    captions = {
        plots.error: "Would more nodes, or another ridge, do better?",
        plots.growth: "The error at each size that was tried.",
        plots.usefulness: "How much the fit would lose without each node.",
        plots.spectrum: "The ridge damps the directions below its line.",
        plots.convergence: f"How {progress} fell.",
    }
    figures = []
    for draw, caption in captions.items():
        with suppress(InputError):  # it does not apply to this model
            figures.append(_figure(draw, caption))
    yield _figures(figures)


def _paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def _figure(draw: Drawing, caption: str, height: float = 3.3) -> str:
    return captioned(as_png(draw, caption, height=height), caption)


def _figures(figures: Iterable[str]) -> str:
    return f'<div class="figures">{"".join(figures)}</div>'
