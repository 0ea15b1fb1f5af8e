"""The commands on a real Slurm, through dask-jobqueue. Run by `make test-slurm`."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from daskelm import ELMRegressor, load
from datasets import synthetic

pytestmark = pytest.mark.slurm
CONFIGURATION = {
    "jobqueue": {
        "slurm": {
            "cores": 1,
            "memory": "1500MB",
            "scheduler-options": {"host": "127.0.0.1"},
            "worker-extra-args": ["--host", "127.0.0.1"],
        }
    },
    "daskelm": {"checkpoint-seconds": 0.2},
}


def running_jobs():
    return subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True).split()


def wait_until(condition, command):
    deadline = time.monotonic() + 180
    while not condition():
        assert command.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_cancelling_a_job_halfway_changes_nothing(tmp_path, store):
    group = synthetic.write(tmp_path / "data.zarr", 2_000_000, 30)
    (tmp_path / "jobqueue.yaml").write_text(json.dumps(CONFIGURATION))
    environment = os.environ | {"DASK_CONFIG": str(tmp_path / "jobqueue.yaml")}
    for line in (
        f"fit data.zarr --target y --model {store} --nodes 512 --alpha 1 --precision float64",
        f"add-nodes {store} 256",
    ):
        arguments = [*line.split(), "--cluster", "slurm", "--workers", "2"]
        with subprocess.Popen(
            [sys.executable, "-m", "daskelm", *arguments], cwd=tmp_path, env=environment
        ) as command:
            wait_until(lambda: len([*store.glob("scratch/0*")]) >= 3, command)
            listeners = [c for c in psutil.net_connections() if c.status == "LISTEN"]
            assert all(c.laddr.ip.startswith("127.") for c in listeners if is_python(c.pid))
            jobs = running_jobs()
            script = subprocess.check_output(["scontrol", "write", "batch_script", jobs[0], "-"])
            assert b"tls://127.0.0.1" in script
            subprocess.run(["scancel", "--signal=KILL", "--full", jobs[0]], check=True)
            assert command.poll() is None
        assert command.returncode == 0
    expected = ELMRegressor(768, alpha=1.0, precision="float64").fit(group["X"], group["y"])
    model, x = load(store), group["X"][:1000]
    assert model.n_samples_seen_ == 2_000_000
    np.testing.assert_allclose(model.predict(x), expected.predict(x), atol=1e-7)
    assert not [*tmp_path.glob(".daskelm-*")]


def is_python(pid):
    return pid is not None and "python" in psutil.Process(pid).name()
