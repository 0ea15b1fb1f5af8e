"""ADMM, conjugate gradients and the blocked solver against Cholesky and the theory."""

import array_api_strict
import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from daskelm import ELMClassifier, ELMRegressor, load, verify
from daskelm.errors import ConvergenceError, InputError
from daskelm.features.nodes import blocks
from daskelm.linalg.backends import cpu
from daskelm.linalg.backends.backend import Backend
from tests.helpers import assert_is_ridge, classification, files_of, kinds_read, regression

X, Y = regression(600, 8, 2)


def admm(alpha=1.0, **options):
    return ELMRegressor(41, alpha=alpha, solver="admm", solver_options=options)


@pytest.mark.parametrize(
    "model",
    [
        *(admm(n_partitions=n) for n in (1, 2, 8, 20, 21, 41)),
        admm(relaxation=1),
        admm(0.01, restart=True),
        admm(20.0, n_partitions=21).set_params(device=Backend(array_api_strict)),
        ELMRegressor(41, alpha=1e-4, solver="cg"),
        ELMRegressor(41, solver="cg", device=Backend(array_api_strict)),
    ],
)
def test_the_solution_is_cholesky_s(model):
    expected = ELMRegressor(41, alpha=model.fit(X, Y).alpha_).fit(X, Y).output_weights_
    assert np.abs(model.output_weights_ - expected).max() < 1e-6 * np.abs(expected).max()
    assert (model.solver_, model.convergence_.converged) == (model.solver, True)


@pytest.mark.parametrize("n_partitions", [3, 21, 41])
def test_the_steps_are_those_of_feature_splitting_on_the_rows(n_partitions):
    with pytest.warns(ConvergenceWarning, match="stopped after 25 iterations"):
        model = admm(n_partitions=n_partitions, rho=0.7, relaxation=1.2, max_iter=25).fit(X, Y)
    h, t = model.hidden(X) - model.hidden(X).mean(axis=0), Y - Y.mean(axis=0)
    coef, dual, shared = np.zeros((41, 2)), np.zeros_like(t), t / n_partitions
    for _ in range(25):
        error = h @ coef / n_partitions - shared + dual
        for block in np.array_split(np.arange(41), n_partitions):
            own = h[:, block]
            matrix = np.eye(len(block)) + 0.7 * own.T @ own
            best = np.linalg.solve(matrix, 0.7 * own.T @ (own @ coef[block] - error))
            coef[block] += 1.2 * (best - coef[block])
        mean = h @ coef / n_partitions
        shared = (t + 0.7 * (mean + dual)) / (n_partitions + 0.7)
        dual += mean - shared
    np.testing.assert_allclose(model.output_weights_.T, coef, atol=1e-10)


@pytest.mark.parametrize("n_partitions", [2, 8, 21, 41])
def test_the_bound_is_sharp_and_the_rate_is_as_predicted(n_partitions):
    record = admm(n_partitions=n_partitions).fit(X, Y).convergence_
    steps, residuals = np.array(record.residuals[len(record.residuals) // 3 :]).T
    measured = np.exp(np.polyfit(steps, np.log(residuals), 1)[0])
    assert 1 - measured == pytest.approx(1 - record.predicted_rate, rel=0.1)
    fixed = {"n_partitions": n_partitions, "rho": record.rho}
    assert admm(relaxation=0.99 * record.relaxation_bound, **fixed).fit(X, Y).convergence_.converged
    with pytest.raises(ConvergenceError, match="diverged"):
        admm(relaxation=1.01 * record.relaxation_bound, **fixed).fit(X, Y)


@pytest.mark.parametrize("solver", ["admm", "cg"])
def test_updates_start_warm_even_after_a_reload(solver, store):
    options = {"alpha": 1.0, "solver": solver, "solver_options": {"tol": 1e-4}}
    ELMRegressor(41, **options).fit(X[:590], Y[:590], store=store)
    assert load(store).set_alpha(1.0).convergence_.n_iter == 0
    warm = load(store, "r+").add_nodes(1).partial_fit(X[590:], Y[590:])
    assert warm.convergence_.n_iter < ELMRegressor(42, **options).fit(X, Y).convergence_.n_iter
    assert_is_ridge(warm, X, Y, tolerance=1e-2)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_NODES", 32)


def test_a_blocked_model_is_the_ridge_through_node_updates(small_blocks, store, tmp_path):
    weight = np.arange(600) % 3
    ELMRegressor(100, alpha=0.1, reserve=5, solver="blocked").fit(X, Y, weight, store=store)
    assert_is_ridge(load(store), X, Y, weight)
    tiles = {path: file for path, file in files_of(store).items() if path.parts[-2:-1] == ("hh",)}
    load(store, "r+").add_nodes(45).add_nodes(3, activation="rbf")
    assert tiles.items() <= files_of(store).items()
    with kinds_read(store) as kinds:
        load(store, "r+").remove_nodes([*range(32, 64), 3, 99]).restore_nodes([3]).set_alpha(2.0)
    assert not kinds & {"rows", "hidden"}
    load(store).save(tmp_path / "light.zarr")
    assert len(load(tmp_path / "light.zarr").node_ids_) == 115
    assert_is_ridge(load(tmp_path / "light.zarr"), X, Y, weight)
    verify(store)
    assert not [*store.glob("scratch/0*")]


@pytest.mark.parametrize(("n_features", "noise"), [(2, 0.01), (8, 0.3), (30, 1.0), (8, 30.0)])
def test_the_blocked_solver_finds_the_automatic_ridge(small_blocks, store, n_features, noise):
    x, y = regression(1000, n_features, noise=noise)
    blocked, whole = ELMRegressor(200, solver="blocked"), ELMRegressor(200, init="random").fit(x, y)
    assert 0.5 < blocked.fit(x, y, store=store).alpha_ / whole.alpha_ < 2
    assert_is_ridge(blocked, x, y, tolerance=1e-5)


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_a_blocked_classifier_on_a_cluster(small_blocks, client, store, precision):
    x, y = classification(3000)
    options = {"alpha": 1.0, "class_weight": "balanced", "precision": precision, "init": "random"}
    model = ELMClassifier(70, solver="blocked", **options).fit(x, y, store=store)
    whole = ELMClassifier(70, **options).fit(x, y)
    np.testing.assert_allclose(model.decision_function(x), whole.decision_function(x), atol=1e-3)
    np.testing.assert_allclose(load(store).predict_proba(x), whole.predict_proba(x), atol=0.05)


@pytest.mark.parametrize(
    "action",
    [
        lambda m: m.tune(),
        lambda m: m.prune(3),
        lambda m: m.grow(60),
        lambda m: m.partial_fit(X, Y),
        lambda m: m.forget(X[:500], Y[:500]),
        lambda m: m.remove_nodes([0]).compact(),
        lambda m: m.predict(X, return_std=True),
        lambda m: m.statistics_,
        lambda m: load(m._commit.root.path).remove_nodes([1]),
        lambda m: m.fit(X, Y),
    ],
)
def test_what_a_blocked_model_cannot_do_is_refused(action, store):
    model = ELMRegressor(20, solver="blocked").fit(X, Y, store=store)
    with pytest.raises(InputError, match='solver="blocked"'):
        action(model)
    assert_is_ridge(load(store), X, Y)


def test_a_large_matrix_is_factored_in_pieces(monkeypatch):
    monkeypatch.setattr(cpu, "_LARGEST_FACTOR", 16)
    h = np.random.default_rng(0).normal(size=(80, 50))
    np.testing.assert_allclose(cpu.CPU.cholesky(h.T @ h), np.linalg.cholesky(h.T @ h), atol=1e-12)
    assert cpu.CPU.cholesky(h[:40].T @ h[:40] - 0.01 * np.eye(50)) is None
