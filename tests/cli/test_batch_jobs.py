"""Commands that nobody watches: they log, survive rivals, and end tidily on a signal."""

import gzip
import os
import re
import signal
import subprocess
import sys
import time

import dask.array as da
import pandas as pd
import pytest

from daskelm import ELMRegressor, load
from daskelm.cli.running import retrying
from daskelm.engine import watching
from daskelm.engine.progress import track
from daskelm.store.commits import Transaction
from daskelm.views import progress_log
from tests.helpers import assert_is_ridge, regression

X, Y = regression(900)
TABLE = pd.DataFrame(X).add_prefix("x")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("n_lost", [2, 3])
def test_a_command_that_loses_races_tries_again_up_to_a_bound(daskelm, monkeypatch, n_lost):
    ELMRegressor(10).fit(TABLE[:300], pd.Series(Y[:300], name="y"), store="m")
    TABLE.assign(y=Y)[600:].to_parquet("new.parquet")
    rivals, commit = [slice(n, n + 100) for n in (300, 400, 500)][:n_lost], Transaction.commit

    def overtaken(transaction, *arguments):
        if rivals:
            rows = rivals.pop(0)
            with monkeypatch.context() as patch:
                patch.setattr(Transaction, "commit", commit)
                load("m", "r+").partial_fit(TABLE[rows], Y[rows])
        return commit(transaction, *arguments)

    monkeypatch.setattr(Transaction, "commit", overtaken)
    monkeypatch.setattr(retrying, "MAX_ATTEMPTS", 3)
    output = daskelm("add-rows m new.parquet", fails=n_lost == 3)
    assert ("Gave up after 3 attempts" in output) == (n_lost == 3)
    learned = [*range(600)] if n_lost == 3 else [*range(500), *range(600, 900)]
    assert_is_ridge(load("m"), TABLE.iloc[learned], Y[learned])


def test_long_work_logs_its_rows_and_the_time_left(monkeypatch, capsys):
    lines = []

    def await_line(text):
        line = rf"\d\d:\d\d:\d\d \w+ rows: {text}, about 0:00:\d\d left"
        wait_until(lambda: lines.append(capsys.readouterr().err) or re.search(line, "".join(lines)))

    def slowly(block, block_id=None):
        if block_id[0] == 8:
            await_line(r"[1-8]00 rows, \d of 9 parts")
        return block

    monkeypatch.setattr(progress_log, "FIRST_SECONDS", 0.005)
    rows = da.from_array(X, (100, -1)).map_blocks(slowly, meta=X[:0])
    rows = rows[rows[:, 0] < 1e9]  # of unknown length, as a CSV file is
    with progress_log.progress_log():
        with track("Copying rows", 4000) as advance:
            advance(1000)
            await_line("1,000 of 4,000 rows")
        ELMRegressor(10).fit(rows, rows[:, 0])


def test_a_cluster_without_workers_is_reported_and_may_still_get_some(monkeypatch, caplog):
    from distributed import Client, LocalCluster

    monkeypatch.setattr(watching, "_FIRST_REPORT_SECONDS", 0)
    private = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=0, protocol="tcp", **private) as cluster, Client(cluster):
        monkeypatch.setattr(watching.logger, "filters", [lambda _: cluster.scale(1) or True])
        assert_is_ridge(ELMRegressor(10).fit(da.from_array(X, (300, -1)), Y), X, Y)
    assert "has had no workers" in caplog.text


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGKILL"])
def test_a_program_that_is_killed_leaves_no_unpacked_rows(tmp_path, ending):
    (temporary := tmp_path / "temporary").mkdir()
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 2_200_000, 0))
    program = "import daskelm; rows = daskelm.read('rows.csv.gz', 'y'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(temporary)}
    with subprocess.Popen(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, **pipes
    ) as process:
        process.stdout.readline()
        assert os.listdir(temporary)
        process.send_signal(getattr(signal, ending))
        process.wait()
    wait_until(lambda: not os.listdir(temporary))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP"])
def test_a_signal_has_a_command_clean_up(daskelm, monkeypatch, tmp_path, ending):
    ELMRegressor(10).fit(X, Y, store="m")
    number = getattr(signal, ending)

    def signalled(*_):
        assert callable(signal.getsignal(number)), "it would end the tests"
        signal.raise_signal(number)

    monkeypatch.setattr(Transaction, "commit", signalled)
    before = {*tmp_path.rglob("*")}
    assert daskelm("set-alpha m 5", fails=True) == 128 + number
    assert {*tmp_path.rglob("*")} == before
