import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from references.bicluster import mean_squared_residue
from references.bisa import bisa_cell
from references.datasets import hide, load, nrmse, synthetic

_ = np.nan


@pytest.mark.parametrize(
    "options",
    [
        {"pool_genes": 128},
        {"pool_genes": 30, "stages": 0},
        {"pool_genes": 19, "pool_samples": 11, "stages": 5, "temperature": 0.1, "cooling": 0.7},
        {"form": "published", "pool_genes": 40, "temperature": 0.02, "cooling": 0.9},
    ],
)
def test_makes_the_moves_of_the_reference(options):
    values = synthetic(70, 21) + 1e4
    first = np.where(np.isnan(values), np.nanmean(values, axis=1, keepdims=True), values)
    cells = np.argwhere(np.isnan(values))[::30].tolist()
    expected = [bisa_cell(values, first, p, q, seed=7, **options) for p, q in cells]
    for name in gi.instruction_sets():
        with gi.use_instruction_set(name):
            filled = gi.impute(values, "bisa", seed=7, start="mean", **options)
        assert_allclose([filled[p, q] for p, q in cells], expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize("form", ["anchored", "published"])
def test_a_hand_worked_block(form):
    # The votes are 1 + 6 - 2 = 5, 2 + 6 - 3 = 5, 1 + 9 - 3 = 7 and 2 + 9 - 8 = 3.
    values = np.array([[1, 2, _], [2, 3, 6], [3, 8, 9]])
    filled, report = gi.impute(values, "bisa", form=form, stages=0, return_report=True)
    assert filled[0, 2] == pytest.approx(5)
    assert report.details["mean_block_volume"] == report.per_cell["block_volume"][0, 2] == 9
    assert report.details["mean_block_residue"] == pytest.approx(mean_squared_residue(filled))
    assert np.isnan(report.per_cell["block_residue"]).sum() == 8


@pytest.mark.parametrize("form", ["anchored", "published"])
def test_the_block_of_a_cell_gives_its_fill(form):
    frame = pd.DataFrame(synthetic(200, 15, missing=0)).add_prefix("s").add_prefix("g", axis=0)
    frame.loc["g50", "s9"] = frame.loc["g3"] = frame["s2"] = _
    with pytest.warns(gi.FallbackWarning):
        filled, report = gi.impute(frame, "bisa", form=form, seed=4, return_report=True)
    block = gi.bisa_block(frame, "g50", "s9", form=form, seed=4)
    assert block.fill == filled.loc["g50", "s9"]
    assert block.volume == report.per_cell["block_volume"][50, 9]
    votes = [
        a * b * (frame.loc["g50", sample] + frame.loc[gene, "s9"] - frame.loc[gene, sample])
        for gene, a in block.gene_shares
        for sample, b in block.sample_shares
    ]
    assert sum(votes) == pytest.approx(block.fill)
    cells = frame.loc[["g50", *block.genes], ["s9", *block.samples]].to_numpy()
    assert block.residue == pytest.approx(mean_squared_residue(cells) * (1 - 1 / cells.size))


@pytest.mark.parametrize(
    ("gene", "sample", "message"),
    [
        (0, 0, "row 0, column 0 is observed"),
        (1, 0, "has no observed value"),
        (4, 0, "gene must be a position from 0 to 3"),
        (0, "b", "sample must be a position"),
    ],
)
def test_asking_for_a_cell_without_a_block(gene, sample, message):
    with pytest.raises(gi.InputError, match=message):
        gi.bisa_block([[1, _], [_, _], [2, 3], [4, 4]], gene, sample)


def test_a_sample_that_no_near_gene_observes_is_a_reported_fallback():
    values = synthetic(60, 6, missing=0)
    values[0] += 100
    values[1:, 5] = _
    with pytest.warns(gi.FallbackWarning, match="could not fill 59"):
        report = gi.impute(values, "bisa", pool_genes=10, return_report=True)[1]
    assert_array_equal(report.fallback, np.isnan(values))
    assert report.details["mean_block_volume"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cooling": 1}, "cooling must be a number, above 0 and below 1"),
        ({"temperature": -1}, "temperature must be a number, at least 0"),
        ({"stages": 10**6}, "stages must be"),
        ({"seed_genes": 30, "pool_genes": 20}, "seed_genes must be at most pool_genes"),
    ],
)
def test_a_bad_schedule_is_refused(options, message):
    with pytest.raises(gi.InputError, match=message):
        gi.impute(synthetic(20, 5), "bisa", **options)


def test_the_seed_changes_the_fills_and_the_report_repeats_them():
    values = synthetic(150, 12)
    filled, report = gi.impute(values, "bisa", seed=1, return_report=True)
    assert_array_equal(gi.impute(values, "bisa", seed=1, threads=3, **report.parameters), filled)
    assert not np.array_equal(gi.impute(values, "bisa", seed=2), filled)


def test_annealing_earns_its_time_on_public_data(shared):
    truth = load("yoshi")[:2500]
    values, hidden = hide(truth)
    annealed, seed_block, sknn = (
        nrmse(gi.impute(values, **options), truth, hidden)
        for options in ({"method": "bisa"}, {"method": "bisa", "stages": 0}, {"method": "sknn"})
    )
    assert annealed < 0.95 * seed_block < 0.95 * sknn
