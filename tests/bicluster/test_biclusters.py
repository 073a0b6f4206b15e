import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute._kernels.bicluster import NUCLEUS_ROWS, Nucleator, Space
from geneimpute._system.isa import isa_code
from references import bicluster as reference
from references.annealing import Stream
from references.datasets import jaccard, load, planted, synthetic

_ = np.nan
pytestmark = pytest.mark.filterwarnings("ignore:found . of the")


@pytest.fixture(params=["annealing", "deletion"])
def method(request):
    return request.param


def space(values, delta=0.3, levels=None):
    levels = np.zeros(values.shape[1]) if levels is None else levels
    return Space(values + levels, levels, 1, delta, 0.5, (3, 3), 2, isa_code())


def cells(values, block):
    return values[np.ix_(block.rows, block.columns)]


def assert_true_to_the_data(values, found):
    assert [block.score for block in found] == sorted((b.score for b in found), reverse=True)
    for block in found:
        own = cells(values, block)
        assert block.residue <= found.delta
        assert block.residue == pytest.approx(
            reference.mean_squared_residue(own), rel=1e-6, abs=1e-9 * found.delta
        )
        assert (block.volume, block.gaps) == (own.size, np.isnan(own).sum())
        deviations = own - np.nanmean(own, axis=1, keepdims=True)
        assert block.variance == pytest.approx(np.nanmean(deviations**2))
        if not block.gaps and np.ptp(own, axis=1).all():
            assert block.correlation == pytest.approx(reference.mean_correlation(own), abs=1e-9)
        assert found.method == "deletion" or block.correlation > 0.5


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
    Nucleator(space(values)).nuclei(anchors, rows, columns, scores := np.empty(16))
    for i, (p, q) in enumerate(anchors):
        expected = reference.nucleus(values, p, q, 0.3)
        assert set(rows[i]) == set(expected[0])
        assert_array_equal(np.flatnonzero(columns[i]), expected[1])
        assert scores[i] == pytest.approx(expected[2], abs=1e-3)


@pytest.mark.parametrize(("delta", "height", "tilt"), [(0.3, 40, 0), (0.2, 40, 0.1), (0.4, 90, 1)])
def test_a_chain_makes_the_moves_of_the_reference(isa, delta, height, tilt):
    values, (truth,) = planted((150, 19), [(height, 9)], noise=0.5, seed=3)
    levels = values.mean(axis=0) + tilt * np.arange(19)
    values -= values.mean(axis=0)
    start = [truth.any(axis=1) & (np.arange(150) < 50), truth.any(axis=0) ^ (np.arange(19) < 2)]
    block = tuple(map(np.flatnonzero, start))
    schedule = 20, 0.3, 0.8, 0, 0.55, False
    ((*found, _, score),) = space(values, delta, levels).anneal([block], 5, 2, *schedule)
    expected = reference.anneal(values, start, delta, Stream(5).branch(2), levels=levels)
    assert len(found[0]) > 10
    for lines, members in zip(found, expected, strict=True):
        assert_array_equal(lines, np.flatnonzero(members))
    assert score == pytest.approx(reference.score(values, expected, levels, delta))


def test_the_default_delta_is_a_third_of_the_median_variance(isa):
    values = np.random.default_rng(0).normal(size=(900, 13)) * np.linspace(1, 3, 900)[:, None]
    values[::7, 2] = values[::5, 12] = _
    found = gi.biclusters(values + 10 * np.arange(13), count=1, method="deletion")
    assert found.delta == pytest.approx(np.median(np.nanvar(values, axis=1, ddof=1)) / 3, rel=0.02)


@pytest.mark.parametrize("delta", [None, 0.05])
@pytest.mark.parametrize(("noise", "missing"), [(0.1, 0), (0.1, 0.15), (0, 0.1)])
def test_planted_blocks_are_recovered(delta, noise, missing):
    values, blocks = planted((500, 40), [(60, 12), (40, 8), (30, 10)], noise, missing)
    found = gi.biclusters(values + np.arange(40), delta, count=4)
    assert min(jaccard(truth, found) for truth in blocks) >= 0.9
    assert found[2].score > 0 > found[3].score
    assert_true_to_the_data(values + np.arange(40), found)


def test_faint_blocks_are_recovered_where_the_published_deletion_misses_them():
    ours, published = [], []
    for seed in range(4):
        values, blocks = planted((500, 40), [(60, 12), (60, 12)], noise=0.5, seed=seed)
        found = gi.biclusters(values, count=2)
        ours += [jaccard(truth, found) for truth in blocks]
        theirs = [np.outer(*each) for each in reference.cheng_church(values, 0.25, 2)]
        published += [(a & b).sum() / (a | b).sum() for a in blocks for b in theirs]
    assert np.mean(ours) > 0.7
    assert max(published) < 0.3


def test_the_published_deletion_finds_a_block_that_fills_much_of_the_matrix():
    values, (truth,) = planted((120, 20), [(80, 14)])
    ((rows, columns),) = reference.cheng_church(values, 0.011, 1)
    assert (np.outer(rows, columns) == truth).mean() > 0.95


@pytest.mark.parametrize("flatness", [0, 0.05])
def test_flat_genes_are_no_bicluster(flatness):
    values, (truth,) = planted((400, 30), [(40, 10)], noise=0.2)
    flat = flatness * np.random.default_rng(1).normal(size=(300, 30))
    values = np.r_[values + np.linspace(0, 0.5, 30), flat]
    found = gi.biclusters(values, 0.1, 3)
    assert jaccard(np.r_[truth, np.zeros(flat.shape, bool)], found[:1]) > 0.9
    assert_true_to_the_data(values, found)


def test_a_block_of_most_genes_is_not_taken_for_the_levels_of_its_samples():
    values, (truth,) = planted((100, 20), [(70, 8)], noise=0.2)
    assert jaccard(truth, gi.biclusters(values, count=1)) > 0.9


def test_flat_genes_observed_in_different_samples_make_no_pattern():
    # One cell ties the two halves together, so the fit sets their samples 3 apart.
    values = 0.1 * np.random.default_rng(0).normal(size=(400, 20))
    values[1:50, 10:] = values[50:100, :10] = _
    values[0, 10:] = [3, *[_] * 9]
    flat = Space(values, np.zeros(20), 1, 0.3, 0.4, (3, 3), 1, isa_code())
    *_block, score = flat.prune((np.arange(100), np.arange(20)), np.inf, adds=False)
    assert -np.inf < score < 0


def test_unrelated_genes_do_not_beat_chance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(500, 30)) * rng.uniform(0.2, 2, (500, 1)) + np.arange(30)
    assert gi.biclusters(values, count=3)[0].score < 0


def test_delta_and_min_correlation_set_the_size():
    values = synthetic(600, 30, missing=0)
    tight, loose = (gi.biclusters(values, delta, 1)[0] for delta in (0.3, 1))
    (strict,) = gi.biclusters(values, 1, 1, min_correlation=0.95)
    assert loose.volume > 1.3 * max(tight.volume, strict.volume)
    assert reference.mean_correlation(cells(values, strict)) > 0.95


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
        (synthetic(20, 8), {"min_correlation": 1}, "min_correlation must be"),
        (synthetic(20, 8), {"count": 0}, "count must be"),
        (synthetic(20, 8), {"method": "plaid"}, "one of annealing, deletion"),
        (synthetic(20, 8), {"method": "deletion", "stages": 3}, "stages is not an option"),
    ],
)
def test_bad_input_names_its_cause(values, options, message):
    with pytest.raises(gi.InputError, match=message):
        gi.biclusters(values, **options)


@pytest.mark.parametrize("name", ["gasch", "spellman"])
def test_the_first_blocks_of_public_data_are_correlated(shared, name):
    values = load(name)[::4]
    found = gi.biclusters(values, count=5)
    assert min(reference.mean_correlation(cells(values, block)) for block in found) > 0.5
    assert found[4].score > 0
    assert_true_to_the_data(values, found)
    assert_true_to_the_data(values, gi.biclusters(values, None, 3, "deletion"))
