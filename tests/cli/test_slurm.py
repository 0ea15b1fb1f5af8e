"""The commands on a real Slurm with two nodes. Run by `make test-slurm`."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from daskelm import ELMRegressor, load
from datasets import synthetic
from tests.helpers import assert_is_ridge, files_of, regression

pytestmark = pytest.mark.slurm
SCRIPT = Path(__file__).parents[2] / "examples" / "fit_parts.sbatch"


@pytest.fixture
def start(tmp_path):
    """Starts a command on two workers, in a folder whose name needs quoting."""
    (folder := tmp_path / "my runs").mkdir()
    started = []

    def start(line, **settings):
        job = {"cores": 1, "memory": "1500MB", "interface": "lan"} | settings
        configuration = {"jobqueue": {"slurm": job}, "daskelm": {"checkpoint-seconds": 0.2}}
        (tmp_path / "dask.yaml").write_text(json.dumps(configuration))
        command = [sys.executable, "-m", "daskelm", *line.split(), "--cluster=slurm", "--workers=2"]
        environment = os.environ | {"DASK_CONFIG": str(tmp_path / "dask.yaml")}
        started.append(
            subprocess.Popen(
                command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
            )
        )
        return started[-1]

    yield start
    for command in started:
        command.terminate()
        command.wait()
    assert not [*folder.glob(".daskelm-*")]
    wait_until(lambda: not jobs("all"))


@pytest.fixture
def small_fit(tmp_path, store):
    synthetic.write(tmp_path / "small.zarr", 1000, 3)
    return f"fit {tmp_path}/small.zarr --target y --model {store} --nodes 8"


def output_of(line):
    return subprocess.check_output(line.split(), text=True)


def jobs(state="running"):
    """Each one's node, by its id."""
    states = "pending,running,completing" if state == "all" else state
    lines = output_of(f"squeue --noheader --states={states} --format=%i,%N").split()
    return dict(line.split(",") for line in lines)


def wait_until(condition, command=None):
    deadline = time.monotonic() + 180
    while not condition():
        assert not command or command.poll() is None, command.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)


def finish(command, code=0):
    errors = command.communicate(timeout=180)[1]
    assert (command.returncode, "Traceback" in errors) == (code, False), errors
    return errors


def test_work_spans_both_nodes_and_outlives_a_killed_job(start, tmp_path, store):
    group = synthetic.write(data := tmp_path / "data.zarr", 1_000_000, 30)
    options = "--nodes 512 --init random --alpha 1 --precision float64"
    command = start(f"fit {data} --target y --model {store} {options}")
    wait_until(lambda: len(jobs()) == 2 and len([*store.glob("scratch/0*")]) >= 3, command)
    running = jobs()
    assert {*running.values()} == {"node1", "node2"}
    for job in running:
        assert "tls://10.0.0.10" in output_of(f"scontrol write batch_script {job} -")
        listening = output_of(f"srun --overlap --jobid={job} ss --listening --tcp --processes")
        addresses = [line.split()[3] for line in listening.splitlines()[1:] if "slurm" not in line]
        # The nanny and the worker, which both demand TLS.
        assert sum(not address.startswith("127.") for address in addresses) == 2, listening
    output_of(f"scancel --signal=KILL --full {job}")
    assert command.poll() is None
    finish(command)
    finish(start(f"predict {store} {data} --output {tmp_path}/out.parquet"))

    expected = ELMRegressor(512, init="random", alpha=1.0, precision="float64")
    expected.fit(group["X"], group["y"])
    assert load(store).n_samples_seen_ == 1_000_000
    written = pd.read_parquet(tmp_path / "out.parquet")["prediction"]
    np.testing.assert_allclose(written[-1000:], expected.predict(group["X"][-1000:]), atol=1e-7)


def test_an_array_with_a_killed_task_merges_into_the_model_of_all_the_rows(daskelm, monkeypatch):
    """The steps of docs/job-arrays.md."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    x, y = regression(11 * 2000 + 400_000)  # the long file leaves time to kill its task
    table, edges = pd.DataFrame(x).add_prefix("x"), np.cumsum([0, 2000, 400_000, *[2000] * 10])
    for index, (start, stop) in enumerate(pairwise(edges)):
        table.assign(y=y)[start:stop].to_parquet(f"month {index}.parquet")
    Path("files.txt").write_text("".join(f"month {index}.parquet\n" for index in range(12)))
    table.assign(y=y)[::100].to_parquet("sample.parquet")
    options = "--nodes 128 --init random --precision float64 --batch sample"
    daskelm(f"fit sample.parquet --target y --model model.zarr {options}")
    submit = f"sbatch --parsable --cpus-per-task=1 --array=1-12 {SCRIPT} model.zarr files.txt parts"
    merge = "merge model.zarr parts/*.zarr"

    array, nodes = output_of(submit).strip(), set()
    wait_until(lambda: [*Path("parts").glob("*month 1.parquet.zarr/rows/0*")])
    output_of(f"scancel --signal=KILL --full {array}_2")
    wait_until(lambda: nodes.update(jobs().values()) or not jobs("all"))
    assert nodes == {"node1", "node2"}
    assert "month 1.parquet" in daskelm(merge, fails=True)
    finished = files_of("parts/part-month 0.parquet.zarr")
    output_of(submit)
    wait_until(lambda: not jobs("all"))
    assert files_of("parts/part-month 0.parquet.zarr") == finished != {}

    daskelm(merge), daskelm(merge), daskelm("drop-batches model.zarr sample")
    shutil.rmtree("parts")
    model = load("model.zarr", "r+").add_nodes(8, init="random")
    assert (len(model.batches_), model.n_samples_seen_) == (12, len(y))
    assert_is_ridge(model, table, y, tolerance=1e-7)


def test_sigterm_leaves_no_job_and_no_key(start, small_fit):
    command = start(small_fit, **{"job-extra-directives": ["--hold"]})
    assert "2 job(s) are queued" in command.stderr.readline()
    command.send_signal(signal.SIGTERM)
    finish(command, 128 + signal.SIGTERM)
    assert not jobs("all")


def test_when_every_job_fails_the_command_points_to_their_logs(start, small_fit, tmp_path):
    errors = finish(start(small_fit, **{"job-script-prologue": ["echo no module; exit 1"]}), 1)
    assert "Every job has ended" in errors
    (name,) = [word for word in errors.split() if word.startswith("slurm-")]
    assert "no module" in (tmp_path / "my runs" / name.rstrip(".")).read_text()


def test_a_refused_job_ends_the_command(start, small_fit):
    assert "invalid partition" in finish(start(small_fit, queue="nowhere"), 1)
