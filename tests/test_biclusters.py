import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from benchmarks.datasets import jaccard, load, planted, synthetic
from geneimpute._kernels.bicluster import NUCLEUS_ROWS, Nucleator, Space
from geneimpute.isa import isa_code
from references import bicluster as reference
from references.annealing import Stream

_ = np.nan
pytestmark = pytest.mark.filterwarnings("ignore:found . of the")


@pytest.fixture(params=["annealing", "deletion"])
def method(request):
    return request.param


def space(values, delta=0.3):
    return Space(values, delta, 0.5, (3, 3), 1, isa_code())


def cells(values, block):
    return values[np.ix_(block.rows, block.columns)]


def assert_true_to_the_data(values, found):
    for block in found:
        own = cells(values, block)
        assert block.residue <= found.delta
        assert block.residue == pytest.approx(
            reference.mean_squared_residue(own), rel=1e-6, abs=1e-9 * found.delta
        )
        assert (block.volume, block.gaps) == (own.size, np.isnan(own).sum())
        deviations = own - np.nanmean(own, axis=1, keepdims=True)
        assert block.variance == pytest.approx(np.nanmean(deviations**2))


@pytest.mark.parametrize("offset", [0, 1e8])
def test_running_sums_match_a_recomputation_after_thousands_of_moves(isa, offset):
    rng = np.random.default_rng(0)
    small = np.round(rng.normal(size=(37, 21)) * 1024) / 1024
    values = small + offset * (1 + rng.integers(3, size=(37, 1)) + rng.integers(3, size=21))
    # The first two rows and columns stay, so that the block is never empty.
    lines = rng.choice(np.r_[2:37, 39:58], 5000)
    running = space(values).walk((np.arange(10), np.arange(5)), lines)
    member = np.r_[np.arange(37) < 10, np.arange(21) < 5]
    expected = []
    for line in lines:
        member[line] ^= True
        expected.append((reference.residues(small[np.ix_(member[:37], member[37:])]) ** 2).sum())
    assert_allclose(running, expected, rtol=1e-6 if offset else 1e-11)


def test_with_gaps_a_move_comes_close_to_the_refitted_residue(isa):
    values = synthetic(80, 30, missing=0.2) + 50 * np.arange(30)
    for line, rows, columns in ((70, 71, 29), (69, 69, 29), (109, 70, 30), (108, 70, 28)):
        (running,) = space(values).walk((np.arange(70), np.arange(29)), np.array([line]))
        block = values[:rows, :columns]
        expected = reference.mean_squared_residue(block) * np.count_nonzero(~np.isnan(block))
        assert running == pytest.approx(expected, rel=1e-4)


def test_a_hand_worked_residue(method):
    # The residues are 4/9 in one corner, -2/9 along its row and column, and 1/9 elsewhere.
    values = np.add.outer([0, 5, 9], [1, 2, 7.0])
    values[0, 0] += 1
    (block,) = gi.biclusters(values, 100, 1, method)
    assert block.residue == pytest.approx(4 / 81)
    assert (block.genes, block.samples, block.volume) == ([0, 1, 2], [0, 1, 2], 9)


@pytest.mark.parametrize(("genes", "samples"), [(60, 25), (700, 13), (150, 130)])
def test_deletion_equals_the_reference(isa, genes, samples):
    values = synthetic(genes, samples, missing=0)
    (block,) = gi.biclusters(values, 0.8, 1, "deletion")
    rows, columns = reference.deletion(values, 0.8)
    assert_array_equal(block.rows, np.flatnonzero(rows))
    assert_array_equal(block.columns, np.flatnonzero(columns))


def test_nuclei_equal_the_reference(isa):
    values, (truth,) = planted((400, 30), [(40, 9)])
    anchors = np.ascontiguousarray(np.r_[np.argwhere(truth)[::50], np.argwhere(~truth)[::1500]])
    rows, columns = np.empty((16, NUCLEUS_ROWS), np.intp), np.empty((16, 30), bool)
    Nucleator(values, 0.3, 3, 2, isa_code()).nuclei(anchors, rows, columns, scores := np.empty(16))
    for i, (p, q) in enumerate(anchors):
        expected = reference.nucleus(values, p, q, 0.3)
        assert set(rows[i]) == set(expected[0])
        assert_array_equal(np.flatnonzero(columns[i]), expected[1])
        assert scores[i] == pytest.approx(expected[2], abs=1e-3)


def test_a_chain_makes_the_moves_of_the_reference(isa):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(150, 19)) * rng.uniform(0.1, 1.2, (150, 1)) * rng.uniform(0.5, 1, 19)
    start = [np.arange(150) < 30, np.arange(19) < 8]
    block = tuple(map(np.flatnonzero, start))
    ((*found, _, _),) = space(values, 0.05).anneal([block], 5, 2, 20, 0.3, 0.8, 0)
    expected = reference.anneal(values, start, 0.05, Stream(5).branch(2))
    assert len(found[0]) > 10
    for lines, members in zip(found, expected, strict=True):
        assert_array_equal(lines, np.flatnonzero(members))


@pytest.mark.parametrize("delta", [None, 0.05])
@pytest.mark.parametrize(("noise", "missing"), [(0.1, 0), (0.1, 0.15), (0, 0.1)])
def test_planted_blocks_are_recovered(delta, noise, missing):
    values, blocks = planted((500, 40), [(60, 12), (40, 8), (30, 10)], noise, missing)
    found = gi.biclusters(values + np.arange(40), delta, count=4)
    assert min(jaccard(truth, found) for truth in blocks) >= 0.9
    assert found[2].score > 0 > found[3].score
    assert_true_to_the_data(values + np.arange(40), found)


@pytest.mark.parametrize("seed", range(4))
def test_a_narrow_block_is_recovered(seed):
    values, (truth,) = planted((200, 6), [(40, 4)], missing=0.01, seed=seed)
    assert jaccard(truth, gi.biclusters(values, count=1)) >= 0.9


def test_overlapping_blocks_are_recovered_whole():
    rng = np.random.default_rng(0)
    values, blocks = rng.normal(size=(300, 40)), np.zeros((2, 300, 40), bool)
    blocks[0, :50, :12] = blocks[1, 35:80, 8:22] = True
    additive = 0.7 * (rng.normal(size=(300, 1)) + rng.normal(size=40)) + 0.1 * values
    found = gi.biclusters(np.where(blocks.any(axis=0), additive, values), count=2)
    assert min(jaccard(truth, found) for truth in blocks) >= 0.9


@pytest.mark.parametrize("scale", [1e-60, 1e60])
def test_blocks_follow_the_scale(method, scale):
    values = synthetic(200, 15)
    plain, scaled = (gi.biclusters(values * factor, None, 2, method) for factor in (1, scale))
    assert scaled.delta == pytest.approx(plain.delta * scale**2)
    assert [block.genes for block in scaled] == [block.genes for block in plain]


@pytest.mark.parametrize("size", [1e9, 1e90])
def test_an_outlier_disturbs_nothing(method, size):
    values = synthetic(200, 15)
    delta = gi.biclusters(values, count=1, method=method).delta
    values[0, 0] = size
    found = gi.biclusters(values, None, 3, method)
    assert found.delta == pytest.approx(delta, rel=0.05)
    assert len(found) == 3
    assert_true_to_the_data(values, found)


@pytest.mark.parametrize("level", [0, 2.5])
@pytest.mark.parametrize("additive", [False, True])
def test_a_matrix_without_residue_is_one_block(method, level, additive):
    values = level + additive * np.add.outer(np.arange(30) / 7, np.arange(9) / 3)
    values[4, 4] = _
    with pytest.warns(UserWarning, match="found 1 of the 10 biclusters"):
        (block,) = gi.biclusters(values, method=method)
    assert block.volume == values.size


def test_random_small_matrices_give_true_blocks_or_a_clear_error(method):
    rng = np.random.default_rng(0)
    outcomes = []
    for _trial in range(150):
        values = rng.integers(-2, 3, rng.integers(1, 14, 2)).astype(float)
        values[rng.random(values.shape) < rng.choice([0, 0.2, 0.7])] = _
        try:
            found = gi.biclusters(values, rng.choice([None, 1]), 3, method, threads=1)
            assert_true_to_the_data(values, found)
            outcomes.append("found")
        except gi.InputError as error:
            outcomes.append("refused" if "at least 3 genes" in str(error) else error)
    assert set(outcomes) == {"found", "refused"}


def test_names_figures_and_limits(method):
    frame = pd.DataFrame(synthetic(120, 14)).add_prefix("s").add_prefix("g", axis=0)
    frame.loc["g7"] = frame["s3"] = _
    before = frame.copy()
    found = gi.biclusters(frame, count=2, method=method, min_genes=5, min_samples=6)
    assert frame.equals(before)
    for block in found:
        assert frame.loc[block.genes, block.samples].equals(frame.iloc[block.rows, block.columns])
        assert len(block.genes) >= 5
        assert len(block.samples) >= 6
        assert not {"g7", "s3"} & {*block.genes, *block.samples}
    assert found.summary().loc[2, "volume"] == found[1].volume
    assert json.loads(json.dumps(found.to_dict()))["biclusters"][0]["genes"] == found[0].genes


def test_threads_change_nothing(method):
    values = np.round(synthetic(900, 20), 1)
    results = [gi.biclusters(values, None, 3, method, threads=count) for count in (1, 3)]
    assert results[0].to_dict() == results[1].to_dict()


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (synthetic(20, 8), {"delta": 0}, "delta must be a number, above 0"),
        (synthetic(20, 8, 0), {"delta": 1e-12}, "delta of 1e-12 was met by no block .* raise it"),
        (synthetic(20, 2), {}, r"2 sample\(s\), but a bicluster needs at least 3 genes and 3"),
        (np.full((5, 5), _), {}, r"values in 0 gene"),
        (synthetic(20, 8) * 1e200, {}, "rescale"),
        (synthetic(20, 8), {"cooling": 1.5}, "cooling must be a number, above 0 and below 1"),
        (synthetic(20, 8), {"count": 0}, "count must be"),
        (synthetic(20, 8), {"method": "plaid"}, "one of annealing, deletion"),
        (synthetic(20, 8), {"method": "deletion", "stages": 3}, "stages is not an option"),
    ],
)
def test_bad_input_names_its_cause(values, options, message):
    with pytest.raises(gi.InputError, match=message):
        gi.biclusters(values, **options)


def test_annealing_finds_a_larger_block_on_public_data(shared):
    values = load("spellman")[:2000]
    annealed, pruned = (gi.biclusters(values, None, 3, name) for name in ("annealing", "deletion"))
    assert annealed[0].volume > 1.5 * pruned[0].volume
    assert_true_to_the_data(values, annealed)
    assert_true_to_the_data(values, pruned)
