import numpy as np
import pytest

from daskelm.linalg.backends.banded import Tridiagonal, reduce_to_band


@pytest.mark.parametrize(
    ("size", "n_columns", "is_tridiagonal"),
    [(1, 1, False), (2, 3, True), (130, 1, True), (701, 1, False), (701, 300, True)],
)
def test_a_reduced_matrix_gives_the_ridge_solution(size, n_columns, is_tridiagonal):
    random = np.random.default_rng(size)
    h, right = random.normal(size=(size // 2 + 1, size)), random.normal(size=(size, n_columns))
    singular = h.T @ h
    reduced = reduce_to_band(singular, n_columns)
    assert isinstance(reduced, Tridiagonal) == is_tridiagonal

    solved, log_determinant = reduced.solve(0.5, reduced.rotate(right, True))
    shifted = singular + 0.5 * np.eye(size)
    expected = np.linalg.solve(shifted, right)
    np.testing.assert_allclose(reduced.rotate(solved, False), expected, atol=1e-9)
    assert log_determinant == pytest.approx(np.linalg.slogdet(shifted).logabsdet)
    assert np.isnan(reduced.solve(-1e6, right)[1])
