"""keep="auto" stores H where that is measured to pay, and the disk has room."""

import numpy as np
import pytest

from daskelm import ELMRegressor, load
from daskelm.model.partitions import hidden_costs
from daskelm.model.partitions.hidden_costs import HiddenCosts
from daskelm.store.folders import LocalFolder
from tests.helpers import files_of, kinds_read, regression

X, Y = regression(9000, 12)


def fitted(store, keep="auto"):
    return ELMRegressor(60, init="random", precision="int8").fit(X, Y, store=store, keep=keep)


def hidden_bytes(store):
    return sum(
        len(data) for name, (data, _) in files_of(store / "hidden").items() if "c." in str(name)
    )


@pytest.fixture
def disk(monkeypatch):
    """Let small fits be measured, on a disk that takes so many seconds to write a byte."""
    monkeypatch.setattr(hidden_costs, "_LEAST_WORK", 0)
    return lambda write: monkeypatch.setattr(hidden_costs, "_disk_costs", lambda _: (write, 0))


@pytest.mark.parametrize(("write", "keeps"), [(1e-15, True), (1.0, False)])
def test_the_disks_speed_decides_and_changes_no_result(tmp_path, disk, write, keeps):
    disk(write)
    model = fitted(store := tmp_path / "auto")
    assert bool(hidden_bytes(store)) == keeps
    with kinds_read(store) as kinds:
        model.add_nodes(8)
    assert ("hidden" in kinds) == keeps
    expected = fitted(tmp_path / "inputs", "inputs").add_nodes(8)
    np.testing.assert_allclose(load(store).predict(X), expected.predict(X), atol=1e-6)


def test_h_is_written_once_additions_have_cost_as_much_and_then_stays(store, disk, monkeypatch):
    costs = HiddenCosts(compute=0.8, write=1.0, read=0.2)
    monkeypatch.setattr(HiddenCosts, "measure", lambda *_: costs)
    model = fitted(store).add_nodes(4)
    assert not hidden_bytes(store)
    model.add_nodes(4)
    assert hidden_bytes(store) == pytest.approx(9000 * 68, rel=0.01)
    costs = HiddenCosts(compute=0.0, write=1.0, read=0.2)
    load(store, "r+").partial_fit(X[:1000] + 0.5, Y[:1000]).add_nodes(4)
    assert hidden_bytes(store) == pytest.approx(10_000 * 72, rel=0.01)


def test_a_disk_that_is_filling_up_gets_no_h(store, disk, monkeypatch):
    disk(1e-15)
    model = fitted(store)
    monkeypatch.setattr(LocalFolder, "free_bytes", lambda _: 2 * 9000 * 100)
    model.add_nodes(100)
    assert not any(segment.hidden for segment in load(store)._model.segments)


def test_measuring_leaves_nothing_in_the_store(store, disk):
    fitted(store)
    assert [path.name for path in (store / "scratch").iterdir()] == ["zarr.json"]
