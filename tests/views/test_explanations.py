"""The plots of curves, importance and effects show the numbers that the model gives."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from sklearn import metrics

from daskelm import ELMClassifier, ELMRegressor
from daskelm.errors import InputError
from tests.helpers import classification, shop

HOSTILE = "_$\\x{$"


@pytest.fixture(autouse=True)
def _no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_the_curves_are_scikit_learn_s():
    x, y = classification(labels=("A", HOSTILE))
    model = ELMClassifier(10).fit(x, y)
    truth = y == HOSTILE, model.predict_proba(x)[:, 1]
    axes = model.plot.roc(x, y)
    expected = metrics.roc_curve(*truth, drop_intermediate=False)[:2]
    np.testing.assert_allclose(axes.lines[0].get_data(), expected)
    assert (
        axes.get_legend().texts[0].get_text() == f"{HOSTILE}: {metrics.roc_auc_score(*truth):.3f}"
    )
    axes.figure.canvas.draw()
    recall, precision = model.plot.precision_recall(x, y).lines[0].get_data()
    expected = metrics.precision_recall_curve(*truth)[:2]
    np.testing.assert_allclose([precision[:0:-1], recall[:0:-1]], np.array(expected)[:, :-1])
    with pytest.raises(InputError, match="only one kind"):
        model.plot.roc(x[y == "A"], y[y == "A"])
    with pytest.raises(InputError, match="for classification"):
        ELMRegressor(5).fit(x, x[:, 0]).plot.roc(x, x[:, 0])


def test_importance_and_effects_carry_the_columns_names():
    x, y = shop()
    x = x.rename(columns={"count": HOSTILE})
    model = ELMRegressor(20).fit(x, y)
    axes, expected = model.plot.importance(x, y), model.importance(x, y)
    assert [label.get_text() for label in axes.get_yticklabels()] == [*expected.index]
    assert [bar.get_width() for bar in axes.patches] == [*expected]
    axes.figure.canvas.draw()
    for column in x:
        axes, effect = model.plot.effect(x, column), model.effect(x, column).iloc[:, 0]
        drawn = np.concatenate([np.ravel(line.get_ydata()) for line in axes.lines])
        np.testing.assert_allclose(drawn[: len(effect)], effect)
        assert axes.get_xlabel() == column
        axes.figure.canvas.draw()
    assert {*x.town.dropna()} <= {
        t.get_text() for t in model.plot.effect(x, "town").get_xticklabels()
    }
