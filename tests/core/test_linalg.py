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


@pytest.mark.parametrize("shape", [(20_000, 30), (3000, 130), (300, 500)])
def test_products_have_the_same_bytes_on_any_threads(isa, shape):
    a = np.random.default_rng(0).normal(size=shape)

    def products(threads):
        on = threads, isa_code()
        square = linalg.cross(a, a, *on, True)
        return square, linalg.cross(a, a, *on), linalg.product(a, square, *on)

    assert_allclose(products(1)[0], a.T @ a, atol=1e-9)
    for threads in (2, 7, 64):
        for one, many in zip(products(1), products(threads), strict=True):
            assert one.tobytes() == many.tobytes()


@pytest.mark.parametrize("condition", [1, 1e3, 1e6, 1e7, 1e8, 1e9, 1e12, np.inf])
def test_a_basis_is_orthonormal_however_near_dependence_the_columns_are(isa, condition):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(rows, 20)))[0] for rows in (3000, 20))
    tall = left * condition ** -np.linspace(0, 1, 20) @ right
    basis = linalg.orthonormal(tall, 2, isa_code())
    assert_allclose(basis.T @ basis, np.eye(20), atol=1e-13)
    assert_allclose(basis @ np.triu(basis.T @ tall), tall, atol=1e-13)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_inverse_and_solve_match_numpy(isa, dtype, tolerance):
    rng = np.random.default_rng(1)
    for n in [*range(1, 40), 77, 173, 260]:
        root = rng.normal(size=(2 * n + 3, n))
        a, b = root.T @ root, rng.normal(size=n)
        factor = linalg.inverse_factor(a.astype(dtype), isa_code())
        assert not np.tril(factor, -1).any()
        assert_allclose(factor @ factor.T @ a, np.eye(n), atol=tolerance)
        assert_allclose(a @ linalg.solve(a, b, isa_code()), b, atol=1e-10)


def test_an_indefinite_matrix_has_no_inverse(isa):
    assert linalg.inverse_factor(np.array([[1.0, 2], [2, 1]]), isa_code()) is None
