import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from daskelm import ELMClassifier, ELMRegressor, MLPClassifier, MLPRegressor
from tests.helpers import assert_is_ridge, classification, files_of, regression


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    [
        ELMRegressor(150),
        ELMClassifier(150),
        MLPRegressor(20, max_iter=60),
        MLPClassifier(20, max_iter=60),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("n_targets", [None, 1, 3])
def test_attributes_match_ridge(n_targets):
    x, y = regression(n_targets=n_targets)
    model = ELMRegressor(20, alpha=0.5).fit(x, y)
    ridge = Ridge(alpha=0.5).fit(model.hidden(x), y)
    np.testing.assert_allclose(model.output_weights_, ridge.coef_, atol=1e-8, strict=True)
    np.testing.assert_allclose(model.intercept_, ridge.intercept_, atol=1e-8, strict=True)
    assert model.predict(x).shape == y.shape
    weight = np.arange(len(x)) % 5
    assert model.score(x, y, weight) == pytest.approx(
        r2_score(y, model.predict(x), sample_weight=weight)
    )


@pytest.mark.parametrize("labels", [(3, -1), ("cat", "dog", "eel"), (False, True)])
@pytest.mark.parametrize("class_weight", [None, "balanced", "dict"])
def test_attributes_match_ridge_classifier(labels, class_weight):
    x, y = classification(labels=labels)
    class_weight = {labels[0]: 3.0} if class_weight == "dict" else class_weight
    model = ELMClassifier(20, alpha=0.5, class_weight=class_weight).fit(x, y)
    h = model.hidden(x)
    ridge = RidgeClassifier(alpha=0.5, class_weight=class_weight).fit(h, y)
    np.testing.assert_allclose(model.output_weights_.ravel(), ridge.coef_.ravel(), atol=1e-8)
    np.testing.assert_allclose(model.decision_function(x), ridge.decision_function(h), atol=1e-8)
    np.testing.assert_array_equal(model.predict(x), ridge.predict(h), strict=True)
    assert model.score(x, y) == pytest.approx(accuracy_score(y, ridge.predict(h)))


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), ELMRegressor())
    search = GridSearchCV(pipeline, {"elmregressor__n_hidden": [1, 30]}, cv=2).fit(*regression())
    assert search.best_params_ == {"elmregressor__n_hidden": 30}


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_copies_are_detached(duplicate, store):
    x, y = classification()
    model = ELMClassifier(20).fit(x, y, store=store)
    before, twin = files_of(store), duplicate(model)
    np.testing.assert_allclose(twin.predict_proba(x), model.predict_proba(x))
    twin.remove_nodes([0]).partial_fit(x, y)
    assert files_of(store) == before
    assert (len(model.node_ids_), model.n_samples_seen_) == (20, len(x))


def test_a_pickle_holds_no_training_row():
    x, y = classification()
    content = pickle.dumps(ELMClassifier(20).fit(x, y))
    assert not any(row.tobytes() in content for row in x)


def test_updates_leave_the_parameters_alone():
    x, y = regression()
    model = ELMRegressor(20, reserve=5).fit(x, y)
    before = model.get_params()
    assert model.add_nodes(5).set_alpha(2.0).tune().prune(3).get_params() == before


@pytest.mark.parametrize(
    "wrap", [TransformedTargetRegressor, lambda m: StackingRegressor([("elm", m)])]
)
def test_meta_regressors_take_tables(wrap):
    x, y = regression()
    on_table, on_array = (wrap(ELMRegressor(20)).fit(X, y).predict(X) for X in (pd.DataFrame(x), x))
    np.testing.assert_allclose(on_table, on_array)


def test_new_nodes_meet_the_folds_that_a_random_splitter_made():
    x, y = regression()
    model = ELMRegressor(20, cv=KFold(3, shuffle=True)).fit(x, y).add_nodes(5, x, y)
    assert_is_ridge(model, x, y)


def test_a_selector_does_not_take_nodes_for_features():
    x, y = regression(n_features=5)
    with pytest.raises(ValueError, match="feature_importances_"):
        SelectFromModel(ELMRegressor(5), max_features=2).fit(x, y).get_support()
