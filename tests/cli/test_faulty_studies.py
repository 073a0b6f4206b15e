"""Studies whose units, labels or names were once misread, each with its right answer."""

from io import StringIO

import pandas as pd
import pytest

import geneimpute as gi
from tests.command import run


@pytest.fixture(autouse=True)
def in_their_folder(shared, monkeypatch):
    monkeypatch.chdir(shared / "faults" / "studies")


@pytest.mark.parametrize(
    ("line", "change", "said"),
    [
        ("pd_scaled.txt --groups pd_scaled.full.design.tsv", 1, "linear (as the file says)"),
        ("pd_scaled.txt --groups pd_scaled.design.tsv", 1, "'F1' is taken to name"),
        ("log1p.h5ad --groups group", 2, "ln (as the file says)"),
        ("log10.tsv --groups base.design.tsv --units log10", 2, "log10 (as given)"),
        ("log10.tsv --groups base.design.tsv", 0.6, "log2 (assumed"),
        ("counts.tsv --groups base.design.tsv", 2, "counts per million"),
        ("openms.tsv --groups openms.design.tsv", 2, "in treated than in ctrl"),
        ("mzml.tsv --groups uncal.design.tsv", 2, "is taken to name"),
        ("mq.txt --groups sdrf.design.tsv", 2, "is taken to name"),
        ("rnames.tsv --groups rnames.design.tsv", 2, "is taken to name"),
        ("plusminus.tsv --groups plusminus.design.tsv", 2, "is taken to name"),
        ("base.tsv --groups blank.design.tsv", 2, "left out: 'T4'"),
    ],
)
def test_the_planted_change_is_found(line, change, said):
    done = run("differential", *line.split())
    changes = pd.read_csv(StringIO(done.stdout), sep="\t").log2fc
    assert abs(changes[:15].median()) == pytest.approx(change, rel=0.1)
    assert said in done.stderr


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("differential base.tsv --groups age_na.design.tsv --covariate Age", "'Age' has no number"),
        ("classify same.cohort.tsv --labels xlna.labels.tsv --repeats 1", "6 sample(s) without"),
        ("nmf lognorm.h5ad --programs -r 3", "needs counts"),
    ],
)
@pytest.mark.filterwarnings("default::geneimpute.StudyWarning")
def test_the_cause_is_named(line, said):
    assert said in run(*line.split()).stderr


@pytest.mark.parametrize(
    ("name", "said"),
    [("release", "Filled 1 gap"), ("case", "Filled 1 gap"), ("dates", "is a date")],
)
def test_new_samples_with_other_spellings(name, said, tmp_path):
    files = f"{name}.new.tsv", "--reference", f"{name}.cohort.tsv", "-o", tmp_path / "out.tsv"
    assert said in run("impute", *files).stderr
    assert name == "dates" or len(gi.read(tmp_path / "out.tsv")) == 200
