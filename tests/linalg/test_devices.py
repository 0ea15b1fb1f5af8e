"""The shared code on a strict array namespace, and on a CUDA card where there is one."""

import pickle
import sys

import array_api_strict
import numpy as np
import pytest
from scipy.sparse import csr_array

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.errors import DeviceError
from daskelm.linalg.arrays import MAX_LEVEL_ROWS, MID_LEVEL
from daskelm.linalg.backends import cuda
from daskelm.linalg.backends.backend import Backend
from daskelm.linalg.backends.cuda import cuda_backend
from daskelm.linalg.backends.devices import backend_for
from tests.helpers import assert_is_ridge, classification, regression, rmse, shop, write_group


@pytest.fixture(params=["strict", "cuda"])
def device(request):
    if request.param == "strict":
        return Backend(array_api_strict)
    try:
        cuda_backend()
    except DeviceError as error:
        pytest.skip(str(error))
    return "cuda"


@pytest.mark.parametrize(
    ("precision", "activation", "tolerance"),
    [("float64", "relu", 1e-9), ("float32", "sigmoid", 1e-3), ("int8", "tanh", 1e-3)],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_device_agrees_with_the_cpu(device, precision, activation, tolerance, weighted):
    x, y = regression(9001, 12, 3)
    weight = np.linspace(1, 3, len(x)) if weighted else None
    options = {"precision": precision, "activation": activation, "alpha": 1.0, "cv": 2}
    ours, cpu = (
        ELMRegressor(150, device=d, **options).fit(x, y, weight).add_nodes(21, x, y, weight)
        for d in (device, "cpu")
    )
    np.testing.assert_allclose(ours.predict(x), cpu.predict(x), atol=tolerance)


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "rbf"},
        {"activation": "fourier", "direct_links": True},
        {"init": "ltdahp"},
        {"solver": "cg"},
        {"solver": "admm", "alpha": 100.0},
    ],
    ids=str,
)
def test_other_nodes_and_solvers_on_a_device(device, options):
    x, y = regression(n_features=3)
    model = ELMRegressor(24, device=device, **{"alpha": 1.0} | options).fit(x, y)
    assert_is_ridge(model, x, y, tolerance=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_guided_nodes_on_a_device(device, weighted):
    x, y = shop(5000)
    weight = np.linspace(1, 3, len(x)) if weighted else None
    model = ELMRegressor(96, init="guided", precision="int8", alpha=10.0, device=device)
    assert_is_ridge(model.fit(x, y, weight), x, y, weight, tolerance=1e-4)


def test_sparse_rows_on_a_device(device):
    x, y = regression(n_features=200)
    x[np.random.default_rng(0).random(x.shape) > 0.01] = 0
    assert_is_ridge(ELMRegressor(30, device=device).fit(csr_array(x), y), x, y)


def test_batches_on_a_device(device):
    x, y = regression(900)
    model = ELMRegressor(30, device=device).fit(x[:600], y[:600], batch=np.arange(600) // 300)
    model.merge([model.fit_part(x[600:], y[600:], batch="late")]).drop_batches(["0"])
    assert_is_ridge(model, x[300:], y[300:])


def test_every_update_on_a_device(device, store, tmp_path):
    x, y = regression(3000)
    group = write_group(tmp_path / "data.zarr", 700, x=x, y=y)
    ELMRegressor(40, device=device).fit(group["x"], group["y"], store=store, keep="hidden")
    model = load(store, "r+", device=device).add_nodes(30).forget(x[:100], y[:100])
    model.tune().prune(10).set_alpha(0.0)
    assert_is_ridge(model, x[100:], y[100:], tolerance=1e-7)
    on_cpu = load(store).predict(x, return_std=True)
    np.testing.assert_allclose(model.predict(x, return_std=True), on_cpu, atol=1e-8)


def test_a_singular_system_on_a_device(device):
    x, y = regression(20)
    model = ELMRegressor(50, alpha=0.0, device=device).fit(x, y)
    assert model.solver_ == "eigh"
    np.testing.assert_allclose(model.predict(x), y, atol=1e-6)


def test_probabilities_on_a_device(device):
    x, y = classification()
    ours, cpu = (ELMClassifier(30, device=d).fit(x, y) for d in (device, "cpu"))
    np.testing.assert_allclose(ours.predict_proba(x), cpu.predict_proba(x), atol=1e-6)


@pytest.mark.parametrize(("n_features", "noise"), [(2, 0.01), (10, 0.02), (40, 0.3)])
def test_the_guard_holds_on_a_device(device, n_features, noise):
    x, y = regression(45_000, n_features, noise=noise)
    auto, exact = (
        ELMRegressor(256, alpha=1e-6, device=device, precision=p).fit(x[5000:], y[5000:])
        for p in ("auto", "float64")
    )
    assert rmse(auto, x[:5000], y[:5000]) <= 1.005 * rmse(exact, x[:5000], y[:5000])


def test_level_products_are_exact_at_their_extremes_on_a_device(device):
    backend = backend_for(device)
    levels = np.repeat(np.array([[0], [2 * MID_LEVEL], [7]], np.uint8), MAX_LEVEL_ROWS, axis=1)
    product = backend.get(backend.level_product(backend.put(levels), backend.put(levels)))
    centred = levels.astype(np.int64) - MID_LEVEL
    np.testing.assert_array_equal(product, centred @ centred.T)


def test_float32_products_keep_all_their_bits(device):
    """TF32 would leave an error near 1e-3."""
    backend = backend_for(device)
    a = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)
    exact = a.astype(float) @ a.T
    product, matmul = (
        backend.product(*[backend.put(a)] * 2),
        backend.matmul(backend.put(a), backend.put(a.T)),
    )
    for result in (product, matmul):
        assert np.abs(backend.get(result) - exact).max() < 2e-6 * np.abs(exact).max()


def test_a_cuda_model_pickles(device):
    if device != "cuda":
        pytest.skip("a module cannot be pickled")
    x, y = regression()
    model = ELMRegressor(20, device=device).fit(x, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(x), model.predict(x))


def test_the_cuda_backend_unpickles_without_a_card(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert pickle.loads(pickle.dumps(cuda.CudaBackend())).name == "cuda"


def test_cuda_without_cupy_is_a_clear_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    cuda._cupy.cache_clear()
    with pytest.raises(DeviceError, match="needs CuPy"):
        ELMRegressor(device="cuda").fit(*regression())
