"""The same results on a distributed cluster."""

import dask.array as da
import numpy as np
import pytest
from dask.utils import key_split
from distributed import get_task_stream

from daskelm import ELMClassifier, ELMRegressor, load
from daskelm.errors import InputError
from tests.helpers import assert_is_ridge, classification, regression, write_group


def test_every_pass_runs_on_the_user_s_client(client, tmp_path, store):
    x, y = classification(20_000, 30)
    group = write_group(tmp_path / "data.zarr", 1000, x=x, y=y)
    with get_task_stream() as stream:
        model = ELMClassifier(100, cv=2, precision="float64")
        model.fit(group["x"], da.from_zarr(group["y"]), store=store, keep="hidden")
        load(store, "r+").add_nodes(20).forget(da.from_array(x[:3000], 700), y[:3000])
    assert {"scan", "summarise"} <= {key_split(task["key"]) for task in stream.data}
    model = load(store)
    assert_is_ridge(model, x[3000:], y[3000:])
    np.testing.assert_array_equal(model.predict(group["x"]).compute(), model.predict(x))
    np.testing.assert_allclose(model.hidden().compute(), model.hidden(x[3000:]), atol=1e-12)
    assert model.score(group["x"], group["y"]) == pytest.approx(model.score(x, y))


def test_a_worker_s_error_reaches_the_caller(client, store):
    x, y = regression(20_000)
    x[-1, 3] = np.nan
    with pytest.raises(InputError, match="NaN in column 3"):
        ELMRegressor(200).fit(da.from_array(x, (1000, 6)), y, store=store)
    assert not store.exists()
