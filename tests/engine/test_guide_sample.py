import numpy as np
import pytest

from daskelm.data.identity import scramble
from daskelm.data.rows import Rows
from daskelm.engine.jobs.sampling import GuideSample


@pytest.mark.parametrize("n_distinct", [30, 150, 5000])
@pytest.mark.parametrize("chunk", [7, 400])
def test_it_holds_few_rows_and_draws_the_lowest_with_all_their_copies(n_distinct, chunk):
    x = np.random.default_rng(0).integers(n_distinct, size=(3000, 1))
    rows, halves = Rows(x, x[:, 0]), [GuideSample(100), GuideSample(100)]
    for index, start in enumerate(range(0, 3000, chunk)):
        halves[index % 2] = half = halves[index % 2].adding(index, rows[start : start + chunk])
        assert sum(len(run.rows) for run in half.runs) <= 125
    drawn = (halves[0] + halves[1]).drawn
    _, first, copies = np.unique(scramble(rows.identities()), return_index=True, return_counts=True)
    np.testing.assert_array_equal(drawn.rows.x, x[first[:100]])
    np.testing.assert_array_equal(drawn.copies, copies[:100])
