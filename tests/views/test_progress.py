"""Long calls show how far they are, and nothing else does."""

import io
import re
import sys
import time

import dask
import dask.array as da
import pytest
from sklearn.model_selection import cross_val_score

from daskelm import ELMRegressor, MLPRegressor
from daskelm.views import progress_bars
from tests.helpers import regression

X, Y = regression(1200)


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def rows_waiting_for(self, pattern, seconds=10):
        """X, whose last chunk comes only once that has been shown, or the time is up."""

        def held_up(block, block_id=None):
            end = time.monotonic() + seconds
            while block_id[0] == 5 and time.monotonic() < end and not self.shows(pattern):
                time.sleep(0.005)
            return block

        return da.from_array(X, (200, -1)).map_blocks(held_up, meta=X[:0])

    def shows(self, pattern):
        return re.search(pattern, self.getvalue())


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(progress_bars, "FIRST_SECONDS", 0.001)
    monkeypatch.setattr(progress_bars, "_REDRAW_SECONDS", 0.02)

    def attached():
        monkeypatch.setattr(sys, "stderr", Terminal())  # pytest sets its own after the fixtures
        return sys.stderr

    return attached


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda x: ELMRegressor(8).fit(x, Y), r"rows: \S+ of 1,200 rows"),
        (lambda x: MLPRegressor(tol=0.5).fit(x, Y), r"of 1,200 rows"),
        (
            lambda x: ELMRegressor(8, cv=3).fit(X, Y).grow(16, x, Y),
            "8 nodes, validation RMSE 0",
        ),
        (lambda x: ELMRegressor(8).fit(X, Y).evaluate(x, Y), "Scoring rows"),
        (lambda x: ELMRegressor(8).fit(X, Y).plot.predictions(x, Y), "Counting rows"),
    ],
)
def test_a_terminal_shows_the_stage(terminal, call, pattern):
    screen = terminal()
    call(screen.rows_waiting_for(pattern))
    assert screen.shows(pattern)


def test_the_setting_and_a_search_keep_it_quiet(terminal):
    screen = terminal()
    rows = screen.rows_waiting_for(".", 0.1)

    class Slow(ELMRegressor):
        def fit(self, *_):
            return super().fit(rows, Y)

    with dask.config.set({"daskelm.progress": False}):
        Slow(8).fit()
    cross_val_score(Slow(8), X, Y, cv=2, error_score="raise")
    assert screen.getvalue() == ""
    Slow(8).fit()
    assert screen.getvalue()
