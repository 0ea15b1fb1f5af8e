"""A-ELM: adding and removing nodes."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from daskelm import ELMRegressor, load
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, files_of, kinds_read, regression, write_group


@pytest.mark.parametrize("keep", ["inputs", "hidden"])
def test_nodes_are_added_in_a_new_process_without_the_source(tmp_path, store, keep):
    x, y = regression()
    group = write_group(tmp_path / "data.zarr", x=x, y=y)
    ELMRegressor(100).fit(group["x"], group["y"], store=store, keep=keep)
    shutil.rmtree(tmp_path / "data.zarr")
    program = "import sys, daskelm; daskelm.load(sys.argv[1], 'r+').add_nodes(60)"
    subprocess.run([sys.executable, "-c", program, store], check=True)
    grown, fresh = load(store), ELMRegressor(160).fit(x, y)
    np.testing.assert_allclose(grown.hidden(x), fresh.hidden(x), atol=1e-12)
    np.testing.assert_allclose(grown.predict(x), fresh.predict(x), atol=1e-8)


def test_adding_leaves_the_old_blocks_untouched(store):
    model = ELMRegressor(1100, alpha=1.0).fit(*regression(), store=store, keep="hidden")
    before = files_of(store)
    model.add_nodes(10)
    after = files_of(store)
    lasting = {p for p in before if p.parts[0] not in ("commits", "outputs")}
    assert {p: after.get(p) for p in lasting} == {p: before[p] for p in lasting}
    written = sum(
        len(after[p][0]) for p in after.keys() - before.keys() if p.parts[0] == "statistics"
    )
    assert 8 * 10 * 1110 < written < 1.1 * 8 * 10 * 1110


def test_only_new_nodes_read_rows(store):
    x, y = regression()
    ELMRegressor(30, reserve=10, cv=3).fit(x, y, store=store, keep="hidden")
    with kinds_read(store) as kinds:
        load(store).predict(x)
    assert not kinds & {"statistics", "rows", "hidden"}
    statistics = files_of(store / "statistics")
    with kinds_read(store) as kinds:
        model = load(store, "r+").remove_nodes([1, 2]).restore_nodes([2]).add_nodes(10)
        model.set_alpha(0.1).tune(sizes=[39]).prune(20)
    assert "statistics" in kinds
    assert not kinds & {"rows", "hidden"}
    assert files_of(store / "statistics") == statistics
    with kinds_read(store) as kinds:
        model.add_nodes(1)
    assert kinds >= {"rows", "hidden"}
    assert_is_ridge(model, x, y)


def test_ids_are_never_reused_and_removed_nodes_stay_out(store):
    x, y = regression()
    model = ELMRegressor(5, reserve=2).fit(x, y, store=store).remove_nodes([1, 4]).add_nodes(3)
    assert list(model.node_ids_) == [0, 2, 3, 5, 6, 7]
    assert list(model.restore_nodes([1]).node_ids_) == [0, 1, 2, 3, 5, 6, 7]
    assert list(model.remove_nodes([7]).compact().add_nodes(1).node_ids_) == [0, 1, 2, 3, 5, 6, 8]
    assert list(model.statistics_.node) == [0, 1, 2, 3, 5, 6, 8]
    with pytest.raises(InputError, match="no node with id 4"):
        model.restore_nodes([4])
    np.testing.assert_allclose(
        model.hidden(x), ELMRegressor(9).fit(x, y).hidden(x)[:, model.node_ids_]
    )


@pytest.mark.parametrize("precision", ["float64", "float32", "int8"])
def test_given_rows_must_be_the_fit_s(precision):
    x, y = regression(20_000)
    model = ELMRegressor(20, precision=precision, alpha=1.0, cv=2).fit(x, y)
    one_changed = x.copy()
    one_changed[5] = x[6]
    for others in [(x[1:], y[1:]), (x, y[::-1]), (one_changed, y), (x, y, np.full(len(x), 2))]:
        with pytest.raises(InputError, match="not the 20,000 rows"):
            model.add_nodes(5, *others)
    with pytest.raises(InputError, match=r"add_nodes\(k, X, y\)"):
        model.add_nodes(5)
    assert len(model.node_ids_) == 20
    model.add_nodes(5, x[::-1], y[::-1])
    fresh = ELMRegressor(25, precision=precision, alpha=1.0).fit(x, y)
    np.testing.assert_allclose(model.predict(x), fresh.predict(x), atol=1e-3)


def test_a_fixed_ridge_extends_its_factor(monkeypatch):
    from daskelm.linalg.backends.cpu import CpuBackend

    x, y = regression()
    model, sizes = ELMRegressor(40, alpha=0.1, reserve=7).fit(x, y), []
    factor = CpuBackend.cholesky
    monkeypatch.setattr(CpuBackend, "cholesky", lambda b, m: sizes.append(len(m)) or factor(b, m))
    model.add_nodes(7)
    assert sizes == [7]
    assert_is_ridge(model, x, y)


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-12), ("int8", 0.006)])
@pytest.mark.parametrize("keep", ["inputs", "hidden"])
def test_the_kept_hidden_matrix(store, keep, precision, tolerance):
    x, y = regression(20_000)
    ELMRegressor(20, precision=precision).fit(x, y, store=store, keep=keep)
    model = load(store, "r+").add_nodes(5).remove_nodes([3])
    with kinds_read(store) as kinds:
        kept = model.hidden()
        np.testing.assert_allclose(kept.compute(), model.hidden(x), atol=tolerance)
    assert kept.numblocks[0] > 1
    assert kinds == {"hidden" if keep == "hidden" else "rows"}
    if keep == "hidden":
        size = sum(len(content) for content, _ in files_of(store / "hidden").values())
        assert size == pytest.approx(20_000 * 25 * (1 if precision == "int8" else 8), rel=0.01)


def test_statistics_are_the_centred_cross_products():
    x, y = regression(n_targets=2)
    folds, weight = np.array(["a", "b", "c"])[np.arange(len(x)) % 3], np.linspace(1, 2, len(x))
    model = ELMRegressor(8).fit(x, y, weight, folds)
    fold, rows = model.statistics_.sel(fold="b"), folds == "b"
    joint = np.cov(np.c_[model.hidden(x), y][rows].T, aweights=weight[rows], bias=True)
    joint *= weight[rows].sum()
    np.testing.assert_allclose(np.c_[fold.hh, fold.ht], joint[:8], atol=1e-9)
    np.testing.assert_allclose(fold.tt, joint.diagonal()[8:], atol=1e-9)
    assert int(fold["count"]) == 200
