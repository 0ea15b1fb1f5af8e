"""Memory does not grow with the rows, and stays within its prediction."""

import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest

from daskelm import ELMRegressor
from daskelm.engine.memory import Footprint


@pytest.mark.parametrize("stored", [False, True])
def test_eight_times_the_rows_need_the_same_memory(tmp_path, stored):
    peaks = []
    for n_rows in (500_000, 4_000_000):
        x = da.random.default_rng(0).random((n_rows, 20), chunks=(50_000, 20), dtype=np.float32)
        with dask.config.set(num_workers=1):
            tracemalloc.start()
            model = ELMRegressor(16).fit(
                x, x[:, 0], store=tmp_path / str(n_rows) if stored else None
            )
            assert model.score(x, x[:, 0]) > 0.5
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0]
    assert peaks[1] < Footprint(16, 20, 1, 1).task_bytes
