import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute._kernels.acsp import trim
from geneimpute.core.runtime import running
from geneimpute.selection.ranking import batches_of, moments
from references import selection as reference

WORKED = [[1, 2, 4, 5, 20, 0, 10, 12, 15, 19], [1] * 10]
FIVE_AND_FIVE = list("aaaaabbbbb")


def acsp(x, share, threads=2):
    kept, summary = np.zeros(x.shape, "u1"), np.zeros((4, len(x)))
    batches, columns = batches_of((x == x).sum(axis=1), len(x)), np.arange(x.shape[1])
    with running(threads) as run:
        trim(x, columns, batches, True, share, summary, kept, run.threads, run.isa)
        found = moments(x, [columns], share, run)[0]
    return found.means[0], found.sds[0], kept.astype(bool)


def planted(classes=2, genes=300, size=15, seed=0):
    """Genes 5 c to 5 c + 4 are raised in class c."""
    codes = np.arange(classes * size) % classes
    x = np.random.default_rng(seed).normal(size=(genes, len(codes)))
    x[: 5 * classes] += 6 * (np.arange(5 * classes)[:, None] // 5 == codes)
    return x, codes


def test_the_worked_example(isa):
    found = gi.rank_genes(WORKED, FIVE_AND_FIVE)
    assert_allclose(found.means[:, 0], [3, 14])
    assert_allclose(found.sds[:, 0], [1.825742, 3.915780], atol=1e-6)
    for score, keep, expected in [
        ("rfsc", None, 1.091230),
        ("s2n", 0.8, 1.915868),
        ("rfsc", 1, 0.163106),
        ("s2n", None, 0.322457),
    ]:
        scores = gi.rank_genes(WORKED, FIVE_AND_FIVE, score, keep=keep)
        assert_allclose(scores, [expected, 0], atol=1e-6)


@pytest.mark.parametrize("share", [0.01, 0.3, 0.8, 1])
def test_acsp_matches_its_reference_with_ties_and_outliers(isa, share):
    rng = np.random.default_rng(0)
    for n in [*range(2, 20), 31, 32, 33, 47, 63, 64, 65, 130, 301]:
        x = np.vstack([rng.standard_cauchy((21, n)), rng.integers(0, 6, (40, n)), np.ones((1, n))])
        x[:5] += 1e6
        x[5:15] = rng.random((10, n)) + np.arange(10)[:, None] * (np.arange(n) % 2)
        x[15] = rng.permutation(n)
        means, sds, kept = acsp(x, share)
        expected = reference.acsp(x, share)
        assert_array_equal(kept, expected[2])
        assert_allclose([means, sds], expected[:2], atol=1e-9)


def test_acsp_with_gaps_uses_each_genes_observed_values(isa):
    rng = np.random.default_rng(1)
    x = np.where(rng.random((150, 9)) < 0.5, np.nan, rng.normal(size=(150, 9)))
    for row, mean, sd, kept in zip(x, *acsp(x, 0.8), strict=True):
        seen = ~np.isnan(row)
        if seen.sum() >= 2:
            expected = reference.acsp(row[None, seen])
            assert_allclose([mean, sd], np.ravel(expected[:2]))
            assert_array_equal(kept[seen], expected[2][0])


@pytest.mark.parametrize("score", ["rfsc", "s2n"])
def test_scores_match_the_reference_at_any_thread_count(score):
    x, codes = planted(genes=3000)
    x[20, codes == 0] = 0.1
    one, three = (gi.rank_genes(x, codes, score, keep=0.8, threads=n) for n in (1, 3))
    assert_allclose(one.scores, reference.scores(x, codes == 0, score), atol=1e-12)
    assert_array_equal(one.scores, three.scores)
    assert_array_equal(one.order, np.argsort(-one.scores, kind="stable"))


def test_acsp_keeps_outliers_from_choosing_the_genes():
    x, codes = planted()
    x[np.arange(300), np.arange(300) % 30] += 60 * (np.arange(300) % 2)
    assert set(gi.rank_genes(x, codes).top(10)) == set(range(10))
    assert set(gi.rank_genes(x, codes, keep=1).top(10)) != set(range(10))


def test_every_class_gets_its_markers():
    x, codes = planted(classes=4)
    x[100:200] += 30 * (codes == 0)
    found = gi.rank_genes(x.astype(np.float32), codes, "s2n")
    assert sorted(found.order) == list(range(300))
    assert np.bincount(found.marks[:20]).tolist() == [5] * 4
    assert set(range(5, 20)) < set(found.top(20))


def test_the_rest_is_the_mixture_of_the_other_classes():
    x = [[0, 2, 9, 11, 13, 15]]
    expected = (12 - 1) / (np.sqrt(2) + np.sqrt(2 + 4))
    assert_allclose(gi.rank_genes(x, list("aabbcc"), "s2n").class_scores[0], expected)


def test_genes_that_are_mostly_missing_do_not_win_by_luck():
    x, codes = planted(genes=2000, size=20)
    x[10:][np.random.default_rng(1).random((1990, 40)) < 0.85] = np.nan
    x[10] = np.nan
    found = gi.rank_genes(x, codes)
    assert len(set(found.top(10)) & set(range(10))) >= 9
    assert found.scores[10] == 0


def test_clustered_s2n_drops_redundant_genes():
    x, codes = planted(genes=12)
    x = np.vstack([x[0] + 0.01 * x[10:12], -x[0], x[0], x[10:12], np.ones(30)])
    chosen = gi.rank_genes(x, codes, "clustered_s2n", genes=3).top()
    assert chosen[0] == gi.rank_genes(x, codes, "s2n").top(1)[0]
    assert set(chosen[1:]) == {4, 5}


def test_labels_are_matched_by_name():
    x, codes = planted()
    frame = pd.DataFrame(x, [f"g{i}" for i in range(300)], [f"s{j}" for j in range(30)])
    labels = pd.Series(np.array(["sick", "well"])[codes], frame.columns)
    found = gi.rank_genes(frame, labels[::-1])
    assert found.to_frame().loc[["g0", "g5"], "class"].tolist() == ["sick", "well"]
    assert json.loads(json.dumps(found.to_dict(3)))["genes"] == found.top(3)
    with pytest.raises(gi.InputError, match="no label for sample 's0'"):
        gi.rank_genes(frame, labels[1:])


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (list("aaaaabbbbc"), r"class 'c' \(column 9\) has only one sample.*drop"),
        (list("aaaaaaaaaa"), "only one class"),
        (list("aabb"), "4 labels for 10 samples"),
        ([None] * 10, "no label for any sample"),
        (["a"] * 5 + [1] * 5, "all text or all numbers"),
        ("labels.tsv", "one label for each sample"),
    ],
)
def test_wrong_labels_are_refused(labels, message):
    with pytest.raises(gi.InputError, match=message):
        gi.rank_genes(WORKED, labels)


def test_acsp_survives_a_weight_that_underflows(isa):
    x = np.random.default_rng(0).normal(size=(2, 1600))
    x[0, 5] = 1e6
    assert_array_equal(acsp(x, 0.8)[2], reference.acsp(x, 0.8)[2])


def test_a_count_may_be_a_whole_float_as_r_gives_it():
    assert len(gi.rank_genes(*planted()).to_frame(3.0)) == 3
