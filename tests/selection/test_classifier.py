"""The default classifier's parts, and its answers for new samples."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_softmax

import geneimpute as gi
from geneimpute._kernels import winsorise
from geneimpute.cli import main
from geneimpute.core.runtime import running
from geneimpute.selection import calibration, ensemble
from references import selection as reference

pytest.importorskip("sklearn")

from sklearn.linear_model import Ridge

from geneimpute.sklearn import TumorClassifier

MODELS = [{}, {"genes": 20, "rank": 3, "scaling": "none"}]


def cohort(samples=40, seed=0, shift=2.0):
    """Logged values. The first 10 genes are raised in the odd samples."""
    levels = np.random.default_rng(99).normal(8, 2, (400, 1))
    x = levels + np.random.default_rng(seed).normal(size=(400, samples))
    x[:10, 1::2] += shift
    frame = pd.DataFrame(x).add_prefix("s").add_prefix("g", axis=0)
    return frame, np.array(["well", "sick"])[np.arange(samples) % 2]


@pytest.fixture(scope="module", params=MODELS, ids=["ensemble", "paper"])
def classifier(request):
    return gi.classify(*cohort(), folds=2, repeats=1, **request.param).classifier


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_winsorising_matches_its_reference(isa, dtype):
    rng = np.random.default_rng(0)
    for n in (3, 8, 17, 70):
        x = (1000 + rng.standard_cauchy((50, n + 2))).astype(dtype)
        x[:, 3:][rng.random((50, n - 1)) < 0.2] = np.nan
        x[0], x[1] = 0.1, np.nan
        with running(2) as run:
            z, summary = winsorise.standardise(x, np.arange(1, n + 1), 2.5, run.threads, run.isa)
        assert_allclose(z[2:], reference.winsorised(x[2:, 1:-1].astype(float), 2.5), atol=1e-6)
        assert not z[:2].any()
        assert not summary[3, :2].any()


@pytest.mark.parametrize("genes", [5, 60])
def test_ridge_matches_scikit_learn_among_genes_and_among_samples(genes):
    rng = np.random.default_rng(0)
    z, sds = rng.normal(size=(genes, 30)).astype("f4"), rng.random(genes).astype("f4")
    known, targets, weights = np.arange(24), np.eye(3)[np.arange(24) % 3], rng.random(24) + 0.5
    with running(1) as run:
        fit = ensemble.RidgeProblem(z, known, targets, weights, run).fit(np.arange(genes), sds)
    x = z.T * sds
    penalty = ensemble.PENALTY * (x[known] ** 2).sum(axis=1).mean()
    assert_allclose(
        fit.scores(z), Ridge(penalty).fit(x[known], targets, weights).predict(x), 0, 1e-4
    )


@pytest.mark.parametrize("signal", [-1, 0.5, 50])
def test_calibration_reaches_the_optimum(signal):
    rng = np.random.default_rng(0)
    codes, weights = rng.choice(3, 50, p=[0.6, 0.3, 0.1]), rng.random(50) + 0.5
    scores = rng.normal(size=(50, 3)) + signal * np.eye(3)[codes]
    targets = (50 * np.eye(3)[codes] + calibration.DOUBT / 3) / (50 + calibration.DOUBT)

    def loss(point):
        fit = weights @ (targets * log_softmax(point[0] * scores + point[1:], axis=1)).sum(axis=1)
        return np.log1p((point[1:] / calibration.OFFSET_SCALE) ** 2).sum() - fit

    bounds = [(calibration.LEAST_SLOPE, None)] + [(None, None)] * 3
    best = minimize(loss, [0.1, 0, 0, 0], bounds=bounds).x
    found = calibration.PlattScaling.learn(scores, codes, weights, offsets=True)
    assert_allclose([found.slope, *found.offsets], best, atol=5e-3)


def test_probabilities_are_near_the_true_ones():
    X, labels = cohort(600, shift=0.6)
    model = TumorClassifier().fit(X.T, labels)
    new = cohort(500, seed=1, shift=0.6)[0]
    levels = np.random.default_rng(99).normal(8, 2, (10, 1))
    truth = expit(0.6 * (new[:10] - levels - 0.3).sum())
    assert np.abs(model.predict_proba(new.T)[:, 0] - truth).mean() < 0.07
    assert set(model.genes_[:10]) == set(range(10))


def test_the_middle_of_three_ordered_classes_is_not_masked():
    codes = np.arange(90) % 3
    x = np.random.default_rng(0).normal(size=(300, 90))
    x[:20] += 2 * codes
    assert gi.classify(x, codes, repeats=1).accuracy > 0.9


def test_outliers_cost_neither_the_markers_nor_the_accuracy():
    X, labels = cohort(60)
    X += np.random.default_rng(1).choice([-10, 0, 10], X.shape, p=[0.01, 0.98, 0.01])
    found = gi.classify(X, labels, repeats=1)
    assert found.accuracy > 0.95
    assert set(found.stability.index[:15]) > {f"g{i}" for i in range(10)}


@pytest.mark.parametrize("factor", [1e-60, 1e60])
def test_the_unit_does_not_matter(factor):
    X, labels = cohort(shift=1)
    one, other = (
        TumorClassifier().fit(f * X.T, labels).predict_proba(f * X.T) for f in (1, factor)
    )
    assert_allclose(one, other, atol=1e-4)


def test_a_classifier_holds_only_arrays_names_and_numbers(classifier):
    def plain(item):
        if dataclasses.is_dataclass(item):
            return item.__dataclass_params__.frozen and all(map(plain, vars(item).values()))
        if isinstance(item, list | tuple):
            return all(map(plain, item))
        if isinstance(item, np.ndarray):
            return item.dtype.kind in "fi"
        return type(item) in (str, int, float, bool, type(None))

    assert plain(classifier)


def test_one_sample_gets_what_it_gets_among_others(classifier):
    new, truth = cohort(200, seed=1)
    table = classifier.predict(new[::-1])
    assert (table["class"] == truth).mean() > 0.97
    assert set(table["reason"]) == {""}
    assert_allclose(table["probability_sick"] + table["probability_well"], 1)
    for alone in (new["s3"][::-1], new["s3"].to_numpy()):
        assert_allclose(classifier.predict(alone)["probability_sick"], table.loc["s3"].iloc[2])


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda x: 2**x, "unlogged"),
        (lambda x: (x - x.mean()) / x.std(), "z-scored"),
        (lambda x: ((x.T - x.T.mean()) / x.T.std()).T, "correlate only"),
        (lambda x: x + 3, "sds above"),
        (lambda x: x * np.log10(2), "times as widely"),
        (lambda x: x + np.random.default_rng(0).normal(0, 3, (400, 1)), "the limit is"),
        (lambda x: x * 1e200, "unlogged"),
        (lambda x: x * np.nan, "none of the chosen genes"),
    ],
)
def test_unlike_samples_are_left_without_a_class(classifier, change, reason):
    new = cohort(10, seed=1)[0]
    mixed = pd.concat([change(new), new["s1"].rename("ordinary")], axis=1)
    with pytest.warns(gi.FallbackWarning, match="'s0', .* and 5 more"):
        table = classifier.predict(mixed)
    assert table["reason"][:10].str.contains(reason).all()
    assert table[:10].filter(regex="class|probability").isna().all(axis=None)
    assert table.loc["ordinary", ["class", "reason"]].tolist() == ["sick", ""]


def test_no_class_is_none_where_pandas_infers_a_type_for_text(classifier):
    new = cohort(2, seed=1)[0].set_axis(["twin", "twin"], axis=1) * [1, np.nan]
    with pd.option_context("future.infer_string", True), pytest.warns(gi.FallbackWarning):
        assert classifier.predict(new)["class"].tolist()[1] is None


def test_a_refusal_can_be_overridden(classifier):
    new, truth = cohort(10, seed=1)
    with pytest.warns(gi.FallbackWarning, match="is a guess"):
        table = classifier.predict(new.add(np.arange(400) >= 10, axis=0), unlike="warn")
    assert table["reason"].all()
    assert (table["class"] == truth).mean() >= 0.8


def test_z_scores_are_ordinary_if_the_training_samples_were_z_scored():
    (X, labels), new = cohort(), cohort(10, seed=1)[0]
    X, new = ((x - x.mean()) / x.std() for x in (X, new))
    assert not TumorClassifier().fit(X.T, labels).classifier_.predict(new)["reason"].any()


def test_one_z_scored_sample_is_caught_where_only_the_genes_spreads_differ():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 60)) * rng.lognormal(-0.3, 0.6, (400, 1))
    classifier = TumorClassifier().fit(x.T[:40], np.arange(40) % 2).classifier_
    assert not classifier.predict(x[:, 40:])["reason"].any()
    with pytest.warns(
        gi.FallbackWarning, match="steadiest genes stray.*normalise=.ranks.*unlike=.warn"
    ):
        classifier.predict((x / x.std(axis=1, keepdims=True))[:, 50])


def test_the_estimator_refuses_a_matrix_on_another_scale():
    X, labels = cohort()
    model = TumorClassifier().fit(X.T, labels)
    with pytest.raises(gi.InputError, match="unlogged"):
        model.predict(2**X.T)
    with pytest.warns(gi.FallbackWarning, match="sample 's0' is unlike"):
        assert_array_equal(model.predict(X.assign(s0=2 ** X["s0"]).T)[1:], labels[1:])
    with pytest.warns(gi.FallbackWarning, match="unlogged"):
        model.set_params(unlike="warn").predict_proba(2**X.T)


def test_the_estimator_refuses_a_lone_sample_only_if_it_is_far_off():
    X, labels = cohort()
    model = TumorClassifier().fit(X.T, labels)
    shifted = (X[["s0"]] + shift for shift in np.arange(0, 3, 0.05))
    just_unlike = next(x for x in shifted if model.classifier_.reasons(x.values, x.values)[0])
    with pytest.warns(gi.FallbackWarning, match="Its class is a guess"):
        assert len(model.predict(just_unlike.T)) == 1
    for refused in 2 ** X[["s0"]], pd.concat([just_unlike] * 2, axis=1):
        with pytest.raises(gi.InputError, match="unlike the training samples"):
            model.predict(refused.T)


def test_the_command_takes_labels_and_patients_by_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, labels = cohort(20)
    notes = [[f"state: {label}", f"donor: {j // 2}"] for j, label in enumerate(labels)]
    notes[3].reverse()
    lines = ["\t".join(["!Sample_characteristics_ch1", *row]) for row in zip(*notes, strict=True)]
    body = X.to_csv(sep="\t", index_label="ID_REF")
    Path("geo.txt").write_text(
        "\n".join(['!Series_title\t"t"', *lines, "!series_matrix_table_begin", body])
        + "!series_matrix_table_end\n"
    )
    X.iloc[:, :2].assign(s0=2 ** X["s0"]).to_csv("new.csv")
    pd.DataFrame({"class": labels, "who": np.arange(20) // 2}, X.columns).to_csv("labels.csv")

    def run(line):
        return CliRunner().invoke(main, f"classify geo.txt --repeats 1 --folds 2 {line}".split())

    done = run("--labels state --patients donor --class-weight sick=2 --predict new.csv --report a")
    assert "s0\t\tno class: its values spread" in done.output
    run("--labels labels.csv --patients who --class-weight sick=2 --predict new.csv --report b")
    facts, from_file = (json.loads(Path(name).read_text()) for name in "ab")
    assert facts == from_file
    assert (facts["patients"], facts["labels"]) == (10, labels.tolist())
    assert facts["predictions"]["class"] == [None, "sick"]
    assert facts["parameters"]["class_weight"] == {"sick": 2, "well": 1}
    assert "annotations ('state', 'donor'" in run("--labels stage").output
    assert "--patients" in run("--labels labels.csv --patients nobody").output
    assert "CLASS=WEIGHT" in run("--labels state --class-weight 3").output
