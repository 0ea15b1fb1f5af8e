"""Memory does not grow with the rows, and stays within its prediction."""

import sys
import tracemalloc

import dask
import dask.array as da
import numpy as np
import psutil
import pytest

from daskelm import ELMRegressor
from daskelm.engine.memory import Footprint
from daskelm.errors import MemoryLimitError
from tests.helpers import regression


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


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
@pytest.mark.parametrize("name", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_the_plan_keeps_within_ulimit(name):
    import resource

    kind, used = getattr(resource, name), psutil.Process().memory_info()
    before, (x, y) = resource.getrlimit(kind), regression()
    mapped = used.vms if name == "RLIMIT_AS" else used.data
    resource.setrlimit(kind, (mapped + 2**30, before[1]))
    try:
        with dask.config.set(num_workers=64):
            assert Footprint(64, 6, 1, 1).effort().max_threads < 16
        with pytest.raises(MemoryLimitError, match="ulimit"):
            ELMRegressor(10_000).fit(x, y)
    finally:
        resource.setrlimit(kind, before)
