"""Rule nodes, trained nodes and their encoders, against slow and obvious versions."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit, softmax

from daskelm.features.encoders.lookups import Grouping
from daskelm.features.guidance.choice import choose_nodes
from daskelm.features.guidance.inputs import GuideInputs
from daskelm.features.guidance.sample import GuideRows
from daskelm.features.nodes.kind import Tile
from daskelm.features.nodes.rules import ROOT
from daskelm.features.probabilities import ProbabilityLink
from daskelm.linalg.backends.cpu import CPU
from daskelm.linalg.kernel import Examples


def guide_rows(x, y, kinds=None):
    ones = np.ones(len(x), int)
    return GuideRows(x, kinds, y[:, None], "identity", ones.astype(float), ones)


def values(nodes, x):
    (levels,) = nodes.evaluator(np.float64, CPU)(Tile(x, None, np.float64, CPU))
    return (nodes.levels.low + nodes.levels.step * levels).T


@pytest.fixture(scope="module")
def chosen():
    x = np.random.default_rng(0).normal(size=(1003, 4))
    y = np.abs(x[:, 0]) + (x[:, 1] > 0.5) * x[:, 2]
    return x, *choose_nodes(guide_rows(x, y), 150, np.random.SeedSequence(0))


def test_a_rule_is_the_side_that_a_row_takes_at_a_split_that_it_reaches(chosen):
    x, _, rules = chosen
    variables = rules.variables.apply(x)

    def side(split, row):
        parent = rules.parents[split]
        if parent != ROOT and side(parent, row) != (-1 if rules.on_right[split] else 1):
            return 0
        return 1 if variables[rules.tested[split], row] <= rules.thresholds[split] else -1

    expected = np.array([[side(split, row) for split in rules.splits] for row in range(len(x))])
    assert np.array_equal(values(rules, x), expected)
    assert min((expected == 1).sum(axis=0).min(), (expected == -1).sum(axis=0).min()) >= 5
    deep = np.flatnonzero(rules.parents != ROOT)[::-7]
    assert np.array_equal(values(rules.select(deep), x), expected[:, deep])


def test_float32_adds_a_trained_layer_exactly(chosen):
    x, trained, _ = chosen
    for layer, top in (trained.inner, 255), (trained.last, 1023), (trained.head, 180):
        inputs = np.random.default_rng(0).integers(top + 1, size=(layer.weights.shape[1], 64))
        inputs = np.c_[inputs, top * (layer.weights > 0).T, top * (layer.weights < 0).T]
        exact = layer.weights.astype(np.float64) @ inputs + layer.biases[:, None]
        assert np.array_equal(layer.sums(inputs.astype(np.float32)), exact)
    assert np.array_equal(values(trained, x[5:6]), values(trained, x)[5:6])


def test_groups_are_found_even_where_their_codes_share_a_slot():
    codes = np.r_[np.arange(20) * 2.0**30, np.nan, 7]
    x = np.repeat(codes, [5] * 21 + [4])[:, None]
    grouping = Grouping.fit(x, 0, "category", np.ones(len(x), int))
    found = grouping.groups(np.r_[codes, 2.0**40][:, None])
    assert found.tolist() == [*range(1, 21), 0, 21, 21]


def test_target_statistics_do_not_show_a_row_its_own_target():
    random = np.random.default_rng(0)
    shops, noise = random.integers(500, size=5000), random.normal(size=5000)
    x, y = shops[:, None].astype(float), random.normal(size=500)[shops] + noise
    inputs = GuideInputs.fit(guide_rows(x, y, ["category"]))
    assert np.corrcoef(inputs.variables.apply(x)[-1], noise)[0, 1] > 0.07
    assert abs(np.corrcoef(inputs.values[-1], noise)[0, 1]) < 0.03
    assert np.corrcoef(inputs.values[-1], y - noise)[0, 1] > 0.85


@pytest.mark.parametrize("is_multilabel", [False, True])
def test_the_link_is_the_likeliest_that_rises(is_multilabel):
    random = np.random.default_rng(0)
    logits = random.normal([-4, 0, 1], 1.5, (4000, 3))
    chances = expit(logits) if is_multilabel else softmax(logits, axis=1)
    drawn = random.random((4000, 3 if is_multilabel else 1))
    y = (drawn < chances) * 1 if is_multilabel else (drawn > chances.cumsum(axis=1)).sum(axis=1)
    outputs = chances + random.normal(0, 0.02, chances.shape)

    def loss(slopes):
        logs = ProbabilityLink(tuple(slopes), is_multilabel).log_probabilities(outputs)
        if is_multilabel:
            return -np.where(y, logs, np.log(-np.expm1(logs))).sum(axis=1).mean()
        return -logs[np.arange(len(y)), y].mean()

    link = ProbabilityLink.fit(outputs, Examples(outputs, y))
    best = minimize(loss, np.full(len(link.slopes), 5.0), bounds=[(0.1, 100)] * len(link.slopes))
    assert loss(link.slopes) == pytest.approx(best.fun, rel=1e-3)
    assert min(link.slopes) > 0
