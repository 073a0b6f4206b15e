import numpy as np
import pytest

from geneimpute import InputError
from geneimpute.core.holdout import HIDERS, count_at_rate, without
from geneimpute.core.runtime import running
from geneimpute.core.survey import survey
from references.datasets import synthetic


def hide(how, values, rate, seed=0):
    with running(1) as run:
        found = survey(values, run)
    return HIDERS[how](values, found, count_at_rate(found, rate), np.random.default_rng(seed))


@pytest.mark.parametrize("how", HIDERS)
@pytest.mark.parametrize("rate", [0.001, 0.1, 0.5])
def test_hides_the_share_asked_for_of_the_observed_cells(how, rate):
    values = synthetic(500, 40, missing=0.2)
    cells = hide(how, values, rate)
    assert cells.size == round(rate * np.isfinite(values).sum())
    assert (np.diff(cells) > 0).all()
    assert np.isfinite(values.take(cells)).all()
    assert np.array_equal(cells, hide(how, values, rate))
    assert not np.array_equal(cells, hide(how, values, rate, seed=1))


@pytest.mark.parametrize("how", HIDERS)
@pytest.mark.parametrize("seed", range(10))
def test_no_gene_or_sample_loses_its_last_value(how, seed):
    values = synthetic(*((30, 4) if seed % 2 else (4, 30)), missing=0.6, seed=seed)
    holed = without(values, hide(how, values, 1.0, seed))
    assert np.isnan(holed).sum() > np.isnan(values).sum()
    for axis in (0, 1):
        assert np.array_equal(np.isnan(holed).all(axis), np.isnan(values).all(axis))


def test_random_cells_are_equally_likely():
    values = synthetic(50, 20, missing=0)
    cells = np.concatenate([hide("random", values, 0.1, seed) for seed in range(400)])
    counts = np.bincount(cells, minlength=values.size)
    assert counts.var() == pytest.approx(400 * 0.1 * 0.9, rel=0.15)


def test_the_pattern_is_the_matrix_s_own():
    values = synthetic(400, 10, missing=0)
    with pytest.raises(InputError, match="no pattern of gaps"):
        hide("pattern", values, 0.05)
    values[:100, [2, 3]] = np.nan
    cells = hide("pattern", values, 0.05)
    assert set(cells % 10) == {2, 3}
    assert set(np.unique(cells // 10, return_counts=True)[1]) == {2}


def test_low_values_go_first_on_any_scale():
    values = synthetic(400, 10)
    cells = hide("intensity", values, 0.1)
    assert values.take(cells).max() < np.nanmedian(values)
    assert np.array_equal(cells, hide("intensity", np.exp(values), 0.1))
