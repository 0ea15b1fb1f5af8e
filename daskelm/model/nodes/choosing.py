"""From a sample of the rows to blocks of guided nodes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from daskelm.data.identity import Keys, row_keys
from daskelm.data.schema import Schema
from daskelm.data.source import Source
from daskelm.engine.jobs.sampling import GuideSample
from daskelm.engine.progress import track
from daskelm.features.encoding import Encoding
from daskelm.features.guidance.choice import choose_nodes
from daskelm.features.guidance.inputs import MOST_COLUMNS
from daskelm.features.guidance.sample import MOST_TARGETS, GuideRows, sketched
from daskelm.features.nodes.blocks import NodeBlock, numbered
from daskelm.features.nodes.recipes import Recipe
from daskelm.linalg.arrays import Floats, Integers
from daskelm.linalg.kernel import Examples
from daskelm.model.fitting import initialisation
from daskelm.model.partitions.plans import JUDGE_ONE_IN
from daskelm.model.settings import Settings

_MOST_ROWS, _FEWEST_DRAWN = 230_000, 256
_MOST_VALUES = 2**25
_FEWEST_CHOOSING = 16


def empty_sample(schema: Schema, source: Source, salt: int = 0) -> GuideSample:
    """Its size is bounded, and smaller for wide rows. Sparse ones count as the columns used."""
    width = min(schema.columns.count, max(MOST_COLUMNS, source.row_bytes))
    width += 2 * schema.n_targets  # which are copied more often
    return GuideSample(int(np.clip(_MOST_VALUES // width, _FEWEST_DRAWN, _MOST_ROWS)), salt=salt)


@dataclass(frozen=True)
class Candidates:
    """Distinct rows that may choose nodes or judge them, each with all its copies' weight."""

    examples: Examples
    keys: Keys
    copies: Integers

    @classmethod
    def of(cls, sample: GuideSample, schema: Schema) -> Self:
        drawn = sample.drawn
        assert drawn is not None
        examples = schema.examples(replace(drawn.rows, weight=drawn.weight))
        assert examples.weight is not None
        found = cls(examples, drawn.rows.identities(), drawn.copies)
        most = _MOST_VALUES // schema.n_targets  # the classes were unknown when it was drawn
        if len(found) <= most and examples.weight.all():
            return found
        return found[np.flatnonzero(examples.weight)[:most]]

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: Integers) -> Self:
        return type(self)(self.examples[rows], self.keys[rows], self.copies[rows])

    @property
    def folds(self) -> Integers:
        return np.zeros(len(self), np.int64) if self.examples.fold is None else self.examples.fold

    @property
    def are_tallies(self) -> bool:
        """Whether most are a count of how often some inputs came with one of their few targets.

        Holding such a row out by its identity takes all of that count away, so none can judge.
        """
        if self.copies.mean() < 1.5:
            return False
        keys = np.sort(row_keys(self.examples.x))
        return bool(np.count_nonzero(keys[1:] == keys[:-1]) > len(keys) / 4)

    def in_folds(self, folds: tuple[int, ...]) -> Self:
        return self[np.flatnonzero(np.isin(self.folds, folds))]


def with_judging_fold(schema: Schema) -> Schema:
    """A model without folds gets two: the rows that may choose nodes, and those that judge."""
    if schema.n_folds > 1 or schema.fold_labels is not None:
        return schema
    return replace(schema, hashed_folds=2, holds_out_one_in=JUDGE_ONE_IN)


def for_targets(choosing: Candidates, schema: Schema) -> GuideRows:
    targets = choosing.examples.target_matrix(schema.n_targets)
    if schema.is_binary:
        return _guide_rows(choosing, schema, targets[:, 1:], "sigmoid")
    links = {"regression": "identity", "classification": "softmax", "multilabel": "sigmoid"}
    return _guide_rows(choosing, schema, targets, links[schema.task])


def for_residuals(choosing: Candidates, schema: Schema, outputs: Floats) -> GuideRows:
    residuals = choosing.examples.target_matrix(schema.n_targets) - outputs
    return _guide_rows(
        choosing, schema, residuals[:, 1:] if schema.is_binary else residuals, "identity"
    )


def guided_blocks(
    rows: GuideRows, encoding: Encoding, settings: Settings, *, first_id: int, count: int
) -> tuple[NodeBlock, ...]:
    """Exactly `count` nodes. Random ones make up for what the rows cannot guide."""
    seed = np.random.SeedSequence([settings.seed, first_id])
    with track("Choosing nodes"):
        kinds = choose_nodes(rows, count, seed) if len(rows) >= _FEWEST_CHOOSING else []
    blocks, n_guided = numbered(first_id, *kinds), sum(map(len, kinds))
    if n_guided == count:
        return blocks
    recipe = Recipe("tanh", "random", settings.seed)
    survey = initialisation.survey(encoding, recipe, count, None)
    return blocks + recipe.draw(first_id + n_guided, count - n_guided, survey)


def _guide_rows(choosing: Candidates, schema: Schema, targets: Floats, link: str) -> GuideRows:
    examples = choosing.examples
    assert examples.weight is not None
    if link != "softmax" and targets.shape[1] > MOST_TARGETS:
        targets, link = sketched(targets), "identity"
    return GuideRows(
        x=examples.x,
        kinds=schema.columns.kinds and schema.columns.roles,
        targets=targets,
        link=link,
        weight=examples.weight,
        copies=choosing.copies,
    )
