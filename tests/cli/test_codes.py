"""Every analysis takes a code for missing, such as -999, for a gap."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import geneimpute as gi
from benchmarks.datasets import synthetic
from geneimpute.cli import main
from geneimpute.sklearn import NMF, GeneSelector, Imputer, TumorClassifier

X = synthetic(120, 12) + 20
LABELS = [0, 1] * 6
ANALYSES = {
    "nmf": lambda x, **given: gi.nmf(x, 2, negatives="shift", **given).W,
    "project": lambda x, **given: gi.nmf(X, 2).project(x, **given),
    "consensus": lambda x, **given: gi.consensus(x, 2, runs=2, tol=0.01, **given).losses,
    "choose_rank": lambda x, **given: gi.choose_rank(x, [1], repeats=1, runs=0, **given).errors,
    "rank_genes": lambda x, **given: gi.rank_genes(x, LABELS, **given).scores,
    "classify": lambda x, **given: gi.classify(x, LABELS, repeats=1, **given).probabilities,
    "predict": lambda x, **given: gi.classify(X, LABELS, repeats=1).predict(x, **given),
    "biclusters": lambda x, **given: gi.biclusters(x, count=1, **given)[0].rows,
    "NMF": lambda x, **given: NMF(2, **given).fit_transform(x.T),
    "GeneSelector": lambda x, **given: GeneSelector(**given).fit(x.T, LABELS).scores_,
    "Imputer": lambda x, **given: Imputer("mean", **given).fit_transform(x.T),
    "TumorClassifier": lambda x, **given: (
        TumorClassifier(**given).fit(X.T, LABELS).predict_proba(x.T)
    ),
}


def coded(code):
    return np.nan_to_num(X, nan=code)


@pytest.mark.parametrize("name", ANALYSES)
def test_a_code_is_a_gap_and_that_is_said_once(name):
    analyse = ANALYSES[name]
    expected = analyse(X)
    with pytest.warns(gi.MissingCodeWarning) as caught:
        assert_array_equal(analyse(coded(-999)), expected)
    assert len(caught) == 1
    assert_array_equal(analyse(coded(-500), missing=-500), expected)
    with pytest.raises(gi.InputError, match="missing=-500"):
        analyse(coded(-500))


def test_the_zeros_of_a_sparse_matrix_are_values():
    assert gi.nmf(csr_array(coded(0)), 1).loss == pytest.approx(
        gi.nmf(coded(0), 1, missing=[]).loss
    )
    with pytest.raises(gi.InputError, match="missing applies to dense data only"):
        gi.nmf(csr_array(coded(0)), 1, missing=0)


@pytest.mark.parametrize(
    "command",
    [
        "nmf {} --rank 1-2 --negatives shift",
        "nmf nan.csv --rank 2 --negatives shift --project {} -o out",
        "select {} --labels labels.csv",
        "classify {} --labels labels.csv --repeats 1",
        "classify nan.csv --labels labels.csv --repeats 1 --predict {}",
        "predict saved.model {}",
        "bicluster {} --count 1",
    ],
)
def test_every_command_settles_a_code(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(X).add_prefix("s").add_prefix("g", axis=0)
    frame.to_csv("nan.csv")
    frame.fillna(-999).to_csv("plain.csv")
    frame.fillna(-500).to_csv("doubtful.csv")
    pd.Series(["a", "b"] * 6, frame.columns, name="class").to_csv(
        "labels.csv", index_label="sample"
    )
    gi.classify(frame, LABELS, repeats=1).save("saved.model")

    def run(name, *flags):
        for written in tmp_path.glob("out.*"):
            written.unlink()
        return CliRunner().invoke(main, [*command.format(name).split(), *flags])

    plain = run("plain.csv")
    assert (plain.exit_code, plain.stdout) == (0, run("nan.csv").stdout)
    assert plain.stderr.count("hold -999 were taken for gaps") == 1
    assert "--missing=-500" in run("doubtful.csv").stderr
    for name in "plain.csv", "doubtful.csv":
        assert "far from all other" not in run(name, "--missing", "none").stderr
