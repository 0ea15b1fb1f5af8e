import numpy as np
import pandas as pd
import pytest

from daskelm import ELMRegressor, load


@pytest.mark.parametrize("init", ["random", "guided"])
def test_more_columns_of_categories_need_no_more_files(tmp_path, init):
    random = np.random.default_rng(0)
    codes = random.integers(np.arange(3, 43), size=(3000, 40))
    table, y = pd.DataFrame(codes).add_prefix("c").astype("category"), np.sin(codes).sum(axis=1)
    n_files = []
    for x in (table.iloc[:, :10], table):
        store = tmp_path / str(x.shape[1])
        model = ELMRegressor(32, init=init).fit(x, y, store=store, keep="statistics")
        np.testing.assert_array_equal(load(store).predict(x), model.predict(x))
        n_files.append(len([*store.rglob("*")]))
    assert n_files[1] <= n_files[0]
