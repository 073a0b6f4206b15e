import numpy as np
import pytest
from numpy.testing import assert_allclose

from geneimpute._kernels import linalg
from geneimpute._system.isa import isa_code

PRECISIONS = [(np.float64, 1e-11), (np.float32, 2e-3)]


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_products_match_numpy_at_every_edge(isa, dtype, tolerance):
    rng = np.random.default_rng(0)
    for rows, depth, cols in [*rng.integers(1, 70, (60, 3)), (1500, 300, 77), (5, 0, 3)]:
        a, b, c = (
            rng.normal(size=shape).astype(dtype)
            for shape in [(rows, depth), (depth, cols), (rows, cols)]
        )
        assert_allclose(linalg.product(a, b, 2, isa_code()), a @ b, atol=tolerance)
        assert_allclose(linalg.cross(a, c, 2, isa_code()), a.T @ c, atol=tolerance)
        assert_allclose(linalg.cross(a, a, 2, isa_code(), True), a.T @ a, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_inverse_and_solve_match_numpy(isa, dtype, tolerance):
    rng = np.random.default_rng(1)
    for n in [*range(1, 40), 77, 173, 260]:
        root = rng.normal(size=(2 * n + 3, n))
        a, b = root.T @ root, rng.normal(size=n)
        assert_allclose(linalg.inverse(a.astype(dtype), isa_code()) @ a, np.eye(n), atol=tolerance)
        assert_allclose(a @ linalg.solve(a, b, isa_code()), b, atol=1e-10)


def test_an_indefinite_matrix_has_no_inverse(isa):
    assert linalg.inverse(np.array([[1.0, 2], [2, 1]]), isa_code()) is None
