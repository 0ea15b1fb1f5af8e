"""However a Dask array is made, each of its chunks is computed once a pass, and few are held."""

import weakref
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest

from daskelm import ELMRegressor
from daskelm.data.containers import chunking
from tests.helpers import regression

X, Y = regression(1200)
BOTH = np.c_[X, Y]
RECIPES = {
    "one array gives X and y": lambda rows: rows,
    "chunks that straddle": lambda rows: rows.rechunk((170, -1)),
    "a statistic of all rows": lambda rows: rows + 0 * rows.mean(axis=0),
    "neighbours": lambda rows: rows.map_overlap(np.copy, depth=(3, 0), boundary="none"),
}


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(chunking, "_PART_ROWS", 100)
    with dask.config.set(num_workers=2):
        yield


@pytest.mark.parametrize("fuses", [None, False])
@pytest.mark.parametrize("recipe", RECIPES)
def test_each_chunk_is_computed_once(recipe, fuses):
    model, calls = ELMRegressor(10).fit(X, Y), []

    def counted(block, block_id=None):
        calls.append(block_id)
        return block

    rows = RECIPES[recipe](da.from_array(BOTH, (100, -1)).map_blocks(counted, meta=BOTH[:0]))
    with dask.config.set({"optimization.fuse.active": fuses}):
        assert model.score(rows[:, :-1], rows[:, -1]) == pytest.approx(model.score(X, Y))
    assert Counter(calls) == {(index, 0): 1 for index in range(12)}


def test_a_thread_holds_a_chunk_or_two():
    made, most = [], []

    def watched(block):
        made.append(weakref.ref(block := block.copy()))
        most.append(sum(each() is not None for each in made))
        return block

    rows = da.from_array(np.tile(X, (5, 1)), (100, -1)).map_blocks(watched, meta=X[:0])
    ELMRegressor(10).fit(X, Y).score(rows, np.tile(Y, 5))
    assert max(most) <= 6
