import os
import shlex
import sys

import pytest
from hypothesis import HealthCheck, settings

from daskelm.cli.app import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    max_examples=40,
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=1000
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _share_the_cores():
    """Parallel test processes would otherwise each start a spinning BLAS thread per core."""
    import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield


@pytest.fixture
def store(tmp_path):
    return tmp_path.resolve() / "model.zarr"


@pytest.fixture(scope="module")
def client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def daskelm(tmp_path, monkeypatch, capsys):
    """Runs a command line, and gives its output, or its error message."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["daskelm", *shlex.split(line)])
        with pytest.raises(SystemExit) as end:
            main()
        assert bool(end.value.code) == fails, end.value.code
        return end.value.code if fails else capsys.readouterr().out

    return run


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=2, help="for each kind of update")
