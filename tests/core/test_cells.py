"""The one-pass kernels against NumPy, at widths on either side of every vector's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

import geneimpute as gi
from geneimpute._kernels import cells
from geneimpute._system.isa import isa_code
from geneimpute.core.runtime import Runtime
from geneimpute.core.survey import survey


@pytest.fixture(params=[(1, 1), (2, 3), (7, 8), (19, 17), (1031, 70)], ids=str)
def values(request):
    rng = np.random.default_rng(0)
    values = rng.integers(-8, 40, request.param) / 4
    values[rng.random(values.shape) < 0.3] = np.nan
    values[0, 0], values[1:2], values[:, 1:2] = 1, np.nan, np.nan
    return values


def test_survey(isa, values):
    found, seen = survey(values, Runtime(2, isa_code())), np.ma.masked_invalid(values)
    assert (found.lowest, found.highest) == (seen.min(), seen.max())
    for axis, each in enumerate([found, found.transposed()]):
        assert_array_equal(each.sample_counts, seen.count(axis))
        assert_allclose(each.sample_means, seen.mean(axis).filled(seen.mean()))
        squares = cells.squares(values, each.sample_means, axis, 2, isa_code())
        assert_allclose(squares, (seen.var(axis) * seen.count(axis)).filled(0))


@pytest.mark.parametrize("source", ["f4", "f8"])
@pytest.mark.parametrize("dtype", [None, "f8"])
def test_a_copy_of_any_layout(values, source, dtype):
    values = values.astype(source)
    spread = np.broadcast_to(values[:, :1], values.shape)
    for given in values, values.T, values[::-1, ::-1], values[:, ::2], spread, values[:0]:
        copy = cells.copied(given, 2, dtype)
        assert copy.flags.c_contiguous
        assert_array_equal(copy, given.astype(dtype or source), strict=True)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_column_ranges(isa, values, dtype):
    lowest, highest, holds_one = cells.column_ranges(values.astype(dtype), isa_code())
    assert_array_equal(lowest, np.fmin.reduce(values, initial=np.inf))
    assert_array_equal(highest, np.fmax.reduce(values, initial=-np.inf))
    assert_array_equal(holds_one, (values == 1).any(axis=0))


def test_infinities_of_both_signs_beside_an_empty_gene_get_only_their_error():
    with pytest.raises(gi.InputError, match="row 0, column 0 is inf"):
        gi.impute([[np.inf, -np.inf], [np.nan, np.nan]], "mean")


@pytest.mark.parametrize("call", [gi.impute, gi.fit])
def test_warnings_name_the_callers_line(call):
    values = np.random.default_rng(0).normal(size=(50, 4))
    values[0] = -999
    with pytest.warns((gi.MissingCodeWarning, gi.FallbackWarning)) as caught:
        call(values, "mean")
    assert [warning.filename for warning in caught] == [__file__] * 2


@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (5, 3000)])
def test_ranks_are_scipys_with_ties_and_gaps(shape):
    rng = np.random.default_rng(0)
    values = rng.normal(size=shape).round(1)
    values[rng.random(shape) < 0.2] = np.nan
    values[1:2] = np.nan
    expected = rankdata(values, axis=1, nan_policy="omit")
    np.testing.assert_array_equal(cells.average_ranks(values), expected)
