"""Which categories a model keeps the text of: those that an export may need, but never ids.

A text goes when the last of its rows is forgotten.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from daskelm.data.source import AlignedData
from daskelm.engine.graphs import Chunk
from daskelm.engine.reduction import parallelism, run_pass
from daskelm.features.encoders.categories import CategoryTally, HashedCategories
from daskelm.features.nodes.projections import ProjectionNodes
from daskelm.features.vocabulary import Entry, Vocabulary, codes_used_by
from daskelm.linalg.arrays import Floats
from daskelm.model.predictor import Predictor
from daskelm.model.state import Model

# Nodes that are chosen later tell no rarer category from an unseen one.
COMMON_ROWS = 5
_FEWEST_SHARED_ROWS = 3


class TextSource(Protocol):
    """What an operation was given."""

    def texts(self, codes: Floats) -> Mapping[float, str]:
        """Of those that it has."""

    def counts(self, codes: Floats) -> CategoryTally: ...


def updated[P: Predictor](
    before: P | None, after: P, source: TextSource, forgotten: AlignedData | None
) -> P:
    """The model after an operation, with its vocabulary brought in line."""
    vocabulary, earlier = (before or after).domain.vocabulary, row_counts(before)
    corrections, tallied = vocabulary.corrections, _tallied(after)
    if is_recounted := bool(before and before.domain.to_count and not after.domain.to_count):
        corrections = CategoryTally.empty()
    newly_used = _newly_used(before, after)
    if len(uncounted := np.setdiff1d(newly_used, np.r_[tallied.codes, corrections.codes])):
        corrections += source.counts(uncounted)
    if forgotten is not None:
        corrections -= count_categories(forgotten, np.r_[tallied.codes, corrections.codes])
    batches, old_batches = _batches(after), _batches(before)
    if dropped := old_batches.keys() - batches.keys():
        gone = np.array(
            [c for c, e in vocabulary.entries.items() if e.batch and e.batch in dropped]
        )
        corrections -= CategoryTally(gone, (tallied + corrections).counts_of(gone).clip(0))
    now = tallied + corrections
    came = now.codes[now.counts > earlier.counts_of(now.codes)]
    changed = [name for name, digest in batches.items() if old_batches.get(name) != digest]
    batch = changed[0] if len(changed) == 1 and not is_recounted else ""

    entries = dict(vocabulary.entries)
    for code in entries.keys() & now.codes[now.counts <= 0].tolist():
        del entries[code]
    for code in entries.keys() & came.tolist():
        if entries[code].batch != batch:
            entries[code] = Entry(entries[code].text)
    lacking = np.array([c for c in np.union1d(came, newly_used).tolist() if c not in entries])
    if len(lacking := lacking[_is_wanted(after, lacking, now)]):
        is_new = dict(zip(lacking.tolist(), earlier.counts_of(lacking) <= 0, strict=True))
        for code, text in source.texts(lacking).items():
            entries[code] = Entry(text, batch if is_new[code] else "")
    if entries != vocabulary.entries or corrections is not vocabulary.corrections:
        vocabulary = Vocabulary.of(entries, corrections)
    return _having(after, vocabulary)


def for_a_copy[P: Predictor](model: P) -> P:
    """With only the texts that its predictions need, and none that would single rows out."""
    if not (entries := model.domain.vocabulary.entries):
        return model
    needed = needed_codes(model)
    shared = needed[row_counts(model).counts_of(needed) >= _FEWEST_SHARED_ROWS].tolist()
    kept = {code: entries[code] for code in shared if code in entries}
    return _having(model, Vocabulary.of(kept, model.domain.vocabulary.corrections))


def needed_codes(model: Predictor) -> Floats:
    """The categories on which predictions depend."""
    return np.union1d(_used_by(model, parked=False), _in_buckets(model))


def hashed_columns(model: Predictor) -> list[int]:
    """In these every text counts, seen or not."""
    encoders = (each for each in _encoders(model) if isinstance(each, HashedCategories))
    return [column for each in encoders for column in each.columns.tolist()]


def row_counts(model: Predictor | None) -> CategoryTally:
    if model is None:
        return CategoryTally.empty()
    return _tallied(model) + model.domain.vocabulary.corrections


def count_categories(data: AlignedData, codes: Floats) -> CategoryTally:
    """How many cells of these rows hold each of the codes. Those with none are left out."""
    kinds = data.intake.check.columns.kinds or ()
    columns = [place for place, kind in enumerate(kinds) if kind == "category"]
    source = data.source(parallelism() if (data.n_rows or 0) > 2**16 else 1)
    return run_pass(_Count(columns, codes), source, "Counting categories")


@dataclass(frozen=True)
class _Count:
    columns: list[int]
    codes: Floats

    def run(self, chunks: Iterator[Chunk]) -> CategoryTally:
        total = CategoryTally.empty()
        for chunk in chunks:
            codes, counts = np.unique(chunk.read().x[:, self.columns], return_counts=True)
            is_asked = np.isin(codes, self.codes)
            total += CategoryTally(codes[is_asked], counts[is_asked])
        return total

    def merge(self, first: CategoryTally, second: CategoryTally) -> CategoryTally:
        return first + second


def _is_wanted(model: Predictor, codes: Floats, now: CategoryTally) -> Any:
    """Common ones, and rare ones that the encoding tells apart, unless they are ids."""
    counts, tallies = now.counts_of(codes), model.domain.categories.tallies.values()
    not_ids = [t.codes for t in tallies if 2 * np.count_nonzero(t.counts == 1) <= t.counts.sum()]
    is_encoded = np.isin(codes, np.r_[codes_used_by(_encoders(model)), _in_buckets(model)])
    is_rare_but_needed = is_encoded & np.isin(codes, np.concatenate([[], *not_ids])) & (counts > 0)
    return (codes >= 0) & ((counts >= COMMON_ROWS) | is_rare_but_needed)


def _in_buckets(model: Predictor) -> Floats:
    tallies = model.domain.categories.tallies
    codes: Floats = np.concatenate(
        [[], *(tallies[c].codes for c in hashed_columns(model) if c in tallies)]
    )
    return codes[codes >= 0]


def _tallied(model: Predictor) -> CategoryTally:
    """Over all the columns. One addition merges the codes that they share."""
    tallies = (nothing := CategoryTally.empty()), *model.domain.tallies
    codes, counts = zip(*((tally.codes, tally.counts) for tally in tallies), strict=True)
    total = nothing + CategoryTally(np.concatenate(codes), np.concatenate(counts))
    if not model.domain.to_count:
        return total
    # The counts of the listed ones are only lower bounds, which must not pass for rare.
    is_counted = ~np.isin(total.codes, codes_used_by(model.encoding.extras))
    return CategoryTally(total.codes[is_counted], total.counts[is_counted])


def _newly_used(before: Predictor | None, after: Predictor) -> Floats:
    elms = [model for model in (before, after) if isinstance(model, Model)]
    if len(elms) == 2 and elms[0].layer.blocks is elms[1].layer.blocks:
        return np.empty(0)
    return np.setdiff1d(_used_by(after, parked=True), _used_by(before, parked=True))


def _used_by(model: Predictor | None, *, parked: bool) -> Floats:
    """An ELM's network is not asked, since that would take a solve."""
    if not isinstance(model, Model):
        return codes_used_by(model and model.network)
    layer = model.layer if parked else model.layer.select(model.active)
    return codes_used_by(layer.blocks, _encoders(model))


def _encoders(model: Predictor) -> tuple[Any, ...]:
    """None for guided nodes, which have their own."""
    is_unused = isinstance(model, Model) and not model.layer.has(ProjectionNodes)
    return () if is_unused else model.encoding.extras


def _batches(model: Any) -> dict[str, int]:
    return {each.name: each.batch.digest for each in getattr(model, "partitions", ())}


def _having[P: Predictor](model: P, vocabulary: Vocabulary) -> P:
    if vocabulary is model.domain.vocabulary:
        return model
    return replace(model, domain=replace(model.domain, vocabulary=vocabulary))  # type: ignore[type-var]
