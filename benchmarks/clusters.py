"""Worker processes beside threads, resuming a killed fit, writing predictions, and a huge graph."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import pandas as pd
import zarr
from distributed import Client, LocalCluster

from benchmarks.timing import header, measured, race, row, run_sections, scratch, seconds
from daskelm import ELMRegressor
from datasets import synthetic


def worker_usage(dask_worker):
    """Peak resident MiB, and the bytes ever spilled."""
    status = Path("/proc/self/status").read_text()
    spills = dask_worker.data.cumulative_metrics.items()
    peak = int(status.partition("VmHWM:")[2].split()[0]) // 1024
    return peak, int(sum(n for key, n in spills if key == ("disk-write", "bytes")))


def local_cluster(memory):
    return LocalCluster(
        n_workers=2, threads_per_worker=1, memory_limit=memory, dashboard_address="127.0.0.1:0"
    )


def workers(options):
    """A fit from Zarr, 1024 nodes and 90 inputs"""
    header("input, GB", "threads, s", "two workers, s", "throughput", "peak MiB", "spilled bytes")
    with scratch() as folder:
        group = synthetic.write(folder / "data.zarr", int(options.gigabytes * 1e9 / 360))
        fit = partial(ELMRegressor(init="random").fit, group["X"], group["y"])
        threaded, _ = seconds(fit)
        with local_cluster("1GiB") as cluster, Client(cluster) as client:
            taken, _ = seconds(fit)
            peaks, spilled = zip(*client.run(worker_usage).values(), strict=True)
    row(options.gigabytes, threaded, taken, f"{threaded / taken:.0%}", max(peaks), sum(spilled))


def overheads(options):
    """A fit of random nodes to 800,000 x 90 rows, as a multiple of a plainer path's time"""
    header("nodes", "Dask array / NumPy", "Client / threads, Zarr", "Client / threads, Dask array")
    with (
        scratch() as folder,
        Client(dashboard_address="127.0.0.1:0", set_as_default=False) as client,
    ):
        group = synthetic.write(folder / "data.zarr", 800_000)
        on_disk, in_memory = (group["X"], group["y"]), (group["X"][:], group["y"][:])
        lazy = [da.from_zarr(array) for array in on_disk]
        cases = {
            "NumPy": (in_memory, "threads"),
            "chunked": ([da.from_array(a, (50_000, *a.shape[1:])) for a in in_memory], "threads"),
            "Zarr": (on_disk, "threads"),
            "Zarr, Client": (on_disk, client),
            "Dask": (lazy, "threads"),
            "Dask, Client": (lazy, client),
        }

        def fit(n_nodes, rows, scheduler):
            with dask.config.set(scheduler=scheduler):
                ELMRegressor(n_nodes, init="random").fit(*rows)

        for n_nodes in options.nodes:
            best = race({name: partial(fit, n_nodes, *case) for name, case in cases.items()})
            taken = [time for time, _ in best.values()]
            row(n_nodes, *(taken[i + 1] / taken[i] for i in (0, 2, 4)))


def resume(_):
    """The fit command on 6,000,000 x 90 rows of Parquet, killed at 80% of its time"""
    header("whole, s", "after the kill, s", "share")
    with scratch() as folder:
        for index in range(60):
            x, y = synthetic.generate(100_000, seed=index)
            pd.DataFrame(x).add_prefix("x").assign(y=y).to_parquet(folder / f"{index}.parquet")
        program, store = Path(sys.executable).with_name("daskelm"), folder / "model.zarr"
        fit = [program, "fit", folder / "*.parquet", "--target", "y", "--init", "random", "--model"]

        def timed_fit():
            os.sync()  # or the fit would wait for what was written before it
            taken, _ = seconds(lambda: subprocess.check_output([*fit, store]))
            shutil.rmtree(store)
            return taken

        for _ in range(3):
            whole = timed_fit()
            with subprocess.Popen([*fit, store], stdout=subprocess.DEVNULL) as doomed:
                time.sleep(0.8 * whole)
                doomed.kill()
            if any(store.glob("commits/*/zarr.json")):  # the machine was faster this time
                shutil.rmtree(store)
                row(whole, "committed before the kill", "")
                continue
            rest = timed_fit()
            row(whole, rest, f"{rest / whole:.0%}")


def predict(_):
    """The predict command, from 20,000,000 x 10 rows of Parquet, on two workers"""
    header("output", "seconds", "client's peak, MiB", "a worker's peak, MiB")
    with scratch() as folder, local_cluster("2GiB") as cluster, Client(cluster) as client:
        for index in range(40):
            x, y = synthetic.generate(500_000, 10, seed=index)
            table = pd.DataFrame(x).add_prefix("x")
            table.assign(id=table.index + index * len(x)).to_parquet(
                folder / f"rows-{index}.parquet"
            )
        ELMRegressor(256, init="random").fit(table, y).save(folder / "model.zarr")
        command = [sys.executable, "-m", "daskelm", "predict", folder / "model.zarr"]
        command += [
            folder / "rows-*.parquet",
            "--id",
            "id",
            "--scheduler",
            cluster.scheduler_address,
        ]
        for name in "out.parquet", "out.zarr":
            taken, peak = measured([*command, "--output", folder / name])
            row(name, taken, peak, max(client.run(worker_usage).values())[0])


def graph(_):
    """From calling fit on 10,000,000,000 x 90 lazy rows to handing over a graph"""
    header("input", "seconds", "pickled MB", "tasks")

    def measure(tasks, *_, **__):
        raise InterruptedError(len(pickle.dumps(tasks)) / 1e6, len(tasks))

    def size_of(rows):
        try:
            with dask.config.set(scheduler=measure):
                ELMRegressor(init="random").fit(*rows)
        except InterruptedError as sizes:
            return sizes.args

    with scratch() as folder:
        group = synthetic.create(folder / "data.zarr", 10**10, 90, 1)
        inputs = {
            "Zarr, 8 MiB chunks": (group["X"], group["y"]),
            "Dask, 100,000-row chunks": [
                da.from_zarr(
                    zarr.create_array(
                        folder / n, shape=(10**10, *w), chunks=(10**5, *w), dtype="f4"
                    )
                )
                for n, w in {"x": (90,), "y": ()}.items()
            ],
        }
        for name, rows in inputs.items():
            taken, sizes = seconds(partial(size_of, rows))
            row(name, taken, *sizes)


def _options(parser):
    parser.add_argument("--gigabytes", type=float, default=10.0, help="for workers")
    parser.add_argument("--nodes", type=int, nargs="+", default=[256, 1024], help="for overheads")


if __name__ == "__main__":
    run_sections(__doc__, [workers, overheads, resume, predict, graph], _options)
