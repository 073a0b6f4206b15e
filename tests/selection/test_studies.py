"""Counts, other studies and shared model files, in the analyses of classes."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.core.intake import intake
from geneimpute.core.matrix import as_matrix
from geneimpute.core.normalisation import FEWEST_GENES, Normalisation
from geneimpute.core.runtime import running
from tests.command import run

adjusted_rand = pytest.importorskip("sklearn.metrics").adjusted_rand_score
LEVELS = np.random.default_rng(99).lognormal(2, 2, (600, 1))


def study(samples=36, depth=1.0, seed=0):
    """Counts at depths that differ tenfold. Genes 30 c to 30 c + 29 are raised in class c."""
    rng, codes = np.random.default_rng(seed), np.arange(samples) % 3
    means = LEVELS * (1 + 4 * (np.arange(600)[:, None] // 30 == codes))
    means = means * depth * 10 ** rng.uniform(0, 1, samples) * rng.gamma(10, 0.1, means.shape)
    frame = pd.DataFrame(rng.poisson(means)).add_prefix("patient").add_prefix("g", axis=0)
    return frame, codes


def normalised(values, how="auto", units=None, new=None):
    learned = Normalisation.learn(intake(values, units), how)
    with running(2) as threads:
        return learned.apply(as_matrix(values if new is None else new), threads).values


def test_deep_counts_become_the_logs_of_cpm_plus_one():
    counts = study(depth=100)[0].to_numpy().copy()
    counts[::7] = 0
    assert_allclose(normalised(counts), np.log2(1e6 * counts / counts.sum(0) + 1), atol=1e-5)


def test_depth_and_absent_genes_do_not_move_a_samples_logs():
    counts = np.rint(LEVELS) * [1, 3, 10]
    new = counts * 7
    new[::2, 0] = np.nan
    expected = np.where(np.isnan(new), np.nan, normalised(counts)[:, :1])
    assert_allclose(normalised(counts, new=new), expected)


def test_few_genes_give_no_depth_unless_the_user_says_counts():
    counts = np.random.default_rng(0).poisson(3, (FEWEST_GENES, 6))
    assert_array_equal(normalised(counts[1:]), counts[1:])
    assert_array_equal(normalised(counts, units="linear"), counts)
    assert min(normalised(counts).min(), normalised(counts[1:], units="counts").min()) > 5


def test_ranks_worked_by_hand():
    values = np.array([[0, 0, 5, 7, 9], [3, 1, 2, 2, np.nan]]).T
    assert_allclose(
        normalised(values, "ranks").T, [[0.4, 0.4, 0.6, 0.8, 1], [1, 0.4, 0.625, 0.625, np.nan]]
    )


def test_a_classifier_of_counts_serves_a_deeper_study(tmp_path):
    gi.classify(*study(), repeats=1).save(tmp_path / "m")
    classifier, (new, truth) = gi.load(tmp_path / "m"), study(depth=5, seed=1)
    table = classifier.predict(new)
    assert table["class"].tolist() == truth.tolist()
    assert_allclose(classifier.predict(new["patient4"]).iloc[0, 2], table.iloc[4, 2], rtol=1e-9)
    with pytest.warns(gi.FallbackWarning, match="unlike the training"):
        assert classifier.predict(np.log2(new + 1))["class"].isna().all()
    with pytest.raises(gi.InputError, match="not yet logged or centred"):
        classifier.predict(new - 30.5)


def test_ranks_ignore_any_rising_change_of_scale():
    (X, labels), (new, truth) = study(), study(seed=1)
    found = gi.classify(np.log2(X + 1), labels, normalise="ranks", repeats=1)
    for scaled in (new, np.sqrt(new) - 50, (new - new.mean()) / new.std()):
        assert found.predict(scaled).tolist() == truth.tolist()


def test_gene_scores_and_biclusters_allow_for_depth():
    X, labels = study(depth=0.5)
    X *= 1 + 5 * (labels == 0)
    logged, raw = (gi.rank_genes(X, labels, genes=30, units=u).order for u in (None, "linear"))
    assert np.mean(logged < 90) > 0.9 > np.mean(raw < 90)
    X = pd.concat([X, 0 * X + (np.arange(36) < 2)], ignore_index=True)  # faint genes, all alike
    (block,) = gi.biclusters(X, count=1)
    assert np.mean(block.rows < 90) > 0.9


@pytest.mark.parametrize("method", ["hals", "gnmf", "mrcnmf"])
def test_subtypes_are_found_in_counts_and_in_new_samples(method):
    (X, truth), new = study(), study(depth=4, seed=1)[0]
    fit = gi.nmf(X, 3, method, log=True, variable_genes=200)
    assert adjusted_rand(truth, fit.clusters) == 1
    assert fit.W.shape == (200, 3)
    assert_array_equal(fit.project(new[::-1]).to_numpy().argmax(axis=0), fit.clusters)


def test_raw_counts_are_not_clustered_in_silence(recwarn):
    X = study()[0]
    gi.nmf(X, 2, log=False), gi.nmf(X, 2, "kl", tol=1e-2), gi.nmf(X + 0.5, 2)
    assert not recwarn
    with pytest.warns(gi.FallbackWarning, match="raw counts"):
        gi.consensus(X, 2, runs=2)


def test_one_command_goes_from_counts_to_subtypes(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.chdir(tmp_path)
    X, truth = study()
    gi.write(X, "counts.tsv")
    pd.Series(np.array(["<b>", "$x$", "c"])[truth], X.columns, name="class").to_csv("known.csv")
    flags = "-r", "2-5", "-o", "fit", "--labels", "known.csv", "--report", "fit.html"
    said = run("nmf", "counts.tsv", *flags).stdout
    assert "turned into log2 counts per million" in said
    assert "reliable at rank 3" in said
    assert (pd.read_csv("fit.clusters.tsv", sep="\t").consensus_cluster == truth + 1).all()
    assert "How many subtypes?" in Path("fit.html").read_text()
    assert "counts per million" not in run("nmf", "counts.tsv", "-r", 2, "--no-log").output


def test_labels_are_drawn_in_the_order_of_the_samples():
    pytest.importorskip("matplotlib")
    X, truth = study()
    found, labels = gi.consensus(X, 3, runs=2, log=True), pd.Series(truth, X.columns)[::-1]
    sheet = pd.DataFrame({"class": labels, "batch": None})
    strips = gi.plot.consensus(found, labels=sheet).axes[0].child_axes
    assert_array_equal(strips[0].images[0].get_array()[0], truth[found.order])
    assert (strips[1].images[0].get_array() == -1).all()
    (block,) = gi.biclusters(X, count=1)
    (strip,) = gi.plot.bicluster(X, block, labels=labels).axes[0].child_axes
    shown = strip.images[0].get_array()[0, : len(block.columns)]
    assert sorted(shown) == sorted(truth[block.columns])


def stored(model, path, **arguments):
    """The file's bytes, and all its numbers."""
    model.save(path, **arguments)
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(archive.open(name)).ravel() for name in archive.namelist()[1:]]
    return path.read_bytes(), np.concatenate(arrays)


def test_a_model_file_holds_no_sample_unless_asked_to(tmp_path):
    counts, labels = study()
    X, path = np.log2(counts + 1) + np.random.default_rng(0).random(counts.shape), tmp_path / "m"
    X.iloc[0, 1:] = X.iloc[1, 2:] = np.nan  # a mean of one value, and a mean and sd of two
    fit, found = gi.nmf(X, 3, "mrcnmf"), gi.classify(X, labels, repeats=1)
    cells = gi.programs(counts, 3, runs=2)
    outliers = fit.outlier_values[np.abs(fit.outlier_values) > 0]
    for model, own in (
        (fit, [*fit.coefficients[fit.coefficients > 0], *outliers]),
        (cells, cells.usages[(cells.usages > 0) & (cells.usages < 1)]),
        (found, [*found.probabilities.ravel(), X.iloc[1].mean()]),
    ):
        content, numbers = stored(model, path)
        assert b"patient" not in content
        assert not np.isin(numbers, [*own, *X.to_numpy().ravel()]).any()
    assert b"patient" in stored(fit, path, include_cohort=True)[0]
    assert gi.load(path).H.equals(fit.H)
    paper = gi.classify(X, labels, genes=20, rank=3, repeats=1)
    with pytest.raises(gi.InputError, match="include_cohort is needed"):
        paper.save(path)
    assert np.isin(stored(paper, path, include_cohort=True)[1], X).any()


def public(folder, name):
    X = gi.read(folder / "data" / f"{name}.tsv.gz")
    return X, pd.read_csv(folder / "data" / f"{name}.labels.tsv", sep="\t", index_col=0).iloc[:, 0]


def test_sex_is_learned_from_one_studys_counts_for_another(shared):
    found = gi.classify(*public(shared, "rnaseq_cheung"), repeats=1)
    new, truth = public(shared, "rnaseq_montgomery")
    assert (found.predict(new) == truth[new.columns]).mean() >= 0.95


@pytest.mark.parametrize("method", ["hals", "gnmf", "mrcnmf"])
def test_the_colorectal_subtypes_are_found(shared, method):
    X, truth = public(shared, "rnaseq_colorectal")
    fit, known = gi.nmf(X, 4, method, log=True), truth.dropna()
    assert fit.converged
    assert adjusted_rand(known, pd.Series(fit.clusters, X.columns)[known.index]) >= 0.5
