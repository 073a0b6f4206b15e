"""Units and codes are settled once: the user's word first, the file's second, the values last."""

import warnings
from contextlib import nullcontext
from subprocess import PIPE

import anndata
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import geneimpute as gi
from geneimpute.core.intake import intake
from geneimpute.sklearn import GeneSelector, Imputer
from tests.command import run, start
from tests.studies import censored_study, count_study, halves

RNG = np.random.default_rng(0)
LOGS = RNG.normal(9, 2, (400, 1)) + RNG.normal(0, 0.3, (400, 8))
COUNTS = count_study(400, 2.0 ** np.arange(8) % 7)
WHOLE = np.round(2**LOGS - (2**LOGS).min())
RATIOS = RNG.lognormal(0, 0.7, (400, 8))


def units_of(values, **given):
    units = intake(values, **given).units
    return units.name, units.rival


@pytest.mark.parametrize(
    ("values", "name", "rival"),
    [
        (LOGS, "log2", ""),
        (LOGS - 40, "log2", ""),
        (LOGS + 110, "log2", ""),
        (LOGS + 125, "linear", "log2"),
        (LOGS.clip(11), "log2", ""),
        (LOGS.clip(11) - 10.9, "log2", ""),
        (np.log2(COUNTS + 1), "log2", ""),
        (4 * LOGS - 40, "log2", ""),
        (7 * LOGS - 70, "linear", ""),
        (2**LOGS, "linear", ""),
        (RATIOS, "linear", ""),
        (RATIOS + 2, "log2", ""),
        (COUNTS, "counts", ""),
        (WHOLE + 10, "counts", ""),
        (WHOLE + 11, "linear", "counts"),
        (WHOLE + 999, "linear", "counts"),
        (WHOLE + 1000, "linear", ""),
        (WHOLE.clip(100), "linear", ""),
        (np.where(LOGS > 6, WHOLE + 11, np.nan), "linear", ""),
        (RNG.random((400, 8)), "proportion", ""),
        (RATIOS / 90, "proportion", ""),
        (RATIOS / 110, "linear", ""),
        (100 * RNG.random((400, 8)), "linear", "proportion"),
        (110 * RNG.random((400, 8)), "linear", ""),
    ],
)
def test_the_rules_on_values_on_both_sides(values, name, rival):
    assert units_of(values) == units_of(values.astype(np.float32)) == (name, rival)


@pytest.mark.parametrize("values", [WHOLE + 50, LOGS + 1000, 100 * RNG.random((400, 8))])
def test_two_readings_stop_a_test_but_not_a_fill(values):
    with pytest.raises(gi.InputError, match=r"units is needed.*`units=linear`"):
        gi.differential(values, halves(4))
    assert gi.differential(values, halves(4), units="linear").p.notna().all()
    assert_array_equal(gi.impute(values), values)


def test_counts_in_doubt_stop_a_classifier():
    with pytest.raises(gi.InputError, match="units=counts"):
        gi.rank_genes(WHOLE + 50, halves(4))
    assert gi.rank_genes(WHOLE + 50, halves(4), units="counts").normalisation.name == "log_cpm"


@pytest.fixture
def scaled(tmp_path):
    """Proteome Discoverer's scaled abundances, so narrow that they could be logs."""
    columns = [f"Abundances (Scaled): F{n}: Sample" for n in range(1, 9)]
    frame = pd.DataFrame(100 * 2 ** RNG.normal(0, 0.05, (400, 8)), columns=columns).round(2)
    frame.iloc[:5, 4:] *= 1.25
    frame.insert(0, "# PSMs", RNG.integers(1, 50, 400))
    frame.add_prefix("P", axis=0).to_csv(tmp_path / "pd.txt", sep="\t", index_label="Accession")
    return tmp_path / "pd.txt"


def test_the_file_s_word_travels_with_the_frame_until_its_values_change(scaled):
    frame = gi.read(scaled)
    assert units_of(frame.to_numpy()) == ("log2", "")
    holed = frame.mask(RNG.random(frame.shape) < 0.05)
    kept = frame.iloc[::-3, 2:], frame.set_axis(range(8), axis=1), frame.astype("f4")
    for same in frame, gi.read_table(scaled), *kept, gi.impute(holed), gi.normalise(frame):
        assert intake(same).units.to_dict() == {"name": "linear", "reason": "as the file says"}
    table = gi.read_table(scaled)
    for logged in np.log2(frame), np.log10(frame), table.wrap(np.log2(table.values)):
        assert units_of(logged) == ("log2", "")
    assert Imputer().fit(holed.T).report_.units.name == "linear"
    assert gi.differential(frame, halves(4)).log2fc[:5].mean() == pytest.approx(0.32, abs=0.05)


def test_the_user_s_word_comes_first_and_travels_too(scaled):
    frame = gi.read(scaled)
    assert units_of(frame, units="LN") == units_of(gi.read(scaled, units="ln")) == ("ln", "")
    assert units_of(gi.impute(frame, units="log10")) == ("log10", "")
    frame.attrs["units"] = "log2"
    assert intake(frame).units.to_dict() == {"name": "log2", "reason": "as given"}
    frame.attrs["units"] = "kelvin"
    assert "assumed" in intake(frame).units.reason
    with pytest.raises(gi.InputError, match="units must be one of counts"):
        gi.impute(frame, units="tpm")


def test_a_file_that_has_outlived_its_values_is_not_believed(scaled):
    np.log2(pd.read_csv(scaled, sep="\t", index_col=0)).to_csv(scaled, sep="\t")
    assert units_of(gi.read(scaled)) == ("log2", "")
    for kind in np.asarray, csr_array:
        cells = anndata.AnnData(kind(np.log1p(COUNTS.T)), uns={"log1p": {"base": None}})
        assert units_of(cells) == ("ln", "")
        with pytest.raises(gi.InputError, match=r"logs \(as the file says\)"):
            gi.programs(cells, 2)
        cells.X = kind(COUNTS.T)
        assert units_of(cells) == ("counts", "")


def test_every_result_says_its_units_and_why():
    X, given, labels = LOGS.copy(), {"units": "ln"}, halves(4)
    X[0, 0] = np.nan
    said = [
        gi.impute(X, return_report=True, **given)[1].to_dict(),
        gi.impute(X, "knn", return_report=True, **given)[1].to_dict(),
        gi.impute_blocks(X, np.empty_like(X), **given),
        gi.compare(X, "mean", 0.1, repeats=1, **given).attrs,
        gi.differential(X, labels, **given).attrs,
        gi.nmf(X, 1, **given).to_dict(),
        gi.rank_genes(X, labels, **given).to_dict(),
        GeneSelector(**given).fit(X.T, labels).ranking_.to_dict(),
        gi.classify(X, labels, repeats=1, **given).parameters,
    ]
    assert [each["units"] for each in said] == [{"name": "ln", "reason": "as given"}] * len(said)
    assert gi.impute_blocks(2**X, np.empty_like(X))["units"]["name"] == "linear"


@pytest.mark.parametrize(
    "command",
    [
        "impute -o out.tsv",
        "impute -o out.tsv --imputations 1",
        "compare --methods mean --repeats 1",
        "differential --groups labels.txt",
        "nmf --rank 1",
        "bicluster --count 1",
        "select --labels labels.txt",
        "classify --labels labels.txt --repeats 1",
    ],
)
def test_every_subcommand_takes_units_and_says_them(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gi.write(LOGS, "in.tsv")
    (tmp_path / "labels.txt").write_text("a\nb\n" * 4)
    done = run(*command.split(), "in.tsv", "--units", "log10")
    assert "log10 (as given)" in done.output


def test_inspect_shows_the_units_and_a_doubt_without_stopping(tmp_path):
    gi.write(np.where(LOGS < 5, -500, LOGS), tmp_path / "in.tsv")
    shown, said = start("inspect", tmp_path / "in.tsv", "--units", "ln", stdout=PIPE).communicate()
    assert "ln (as given)" in shown
    assert "--missing=-500" in said


@pytest.mark.parametrize("base", [2, np.e])
def test_a_knocked_out_gene_keeps_its_zeros(base):
    counts = WHOLE + 2000
    counts[:20, 4:] = 0
    logs = np.log(counts + 1) / np.log(base)
    assert_array_equal(gi.impute(logs), logs)
    with warnings.catch_warnings(action="ignore", category=gi.Note):
        assert_array_equal(gi.impute(counts, units="counts"), counts)


def test_zeros_in_a_few_genes_are_asked_about_and_in_many_are_gaps():
    values = LOGS + 15
    values[:7, 4:] = 0
    with pytest.raises(gi.InputError, match="missing=0"):
        gi.impute(values)
    values[7, 4:] = 0
    with pytest.warns(gi.MissingCodeWarning):
        assert gi.impute(values).min() > 0


@pytest.mark.parametrize(
    ("values", "number", "kept"),
    [
        (LOGS, 99, True),
        (LOGS, 999, False),
        (RATIOS, 999, True),
        (RNG.poisson(3.0, (400, 8)) + 0.0, 999, True),
        (RATIOS, -999, False),
    ],
)
def test_a_lone_number_that_could_be_a_value_is_one(values, number, kept):
    values = values.copy()
    with warnings.catch_warnings(action="ignore"):
        values[:2, 0] = number
        assert (gi.impute(values, "mean")[0, 0] == number) == kept
        values[:3, 0] = number
        assert gi.impute(values, "mean")[0, 0] != number


def test_counts_are_not_filled_and_that_is_said():
    with pytest.warns(gi.Note, match="a count of zero is a measurement"):
        assert_array_equal(gi.impute(COUNTS), COUNTS)
    sparse = RNG.poisson(RNG.gamma(0.3, 1, (400, 8)))
    for counts in sparse, csr_array(sparse):
        with pytest.raises(gi.InputError, match="missing cannot be 0 for sparse counts"):
            gi.impute(counts, missing=0)
    with warnings.catch_warnings(action="ignore"):
        assert gi.impute(sparse, "mean", missing=0, units="linear").min() >= 1


def test_stated_logs_have_no_floor_at_zero():
    X = censored_study(600, 8)
    X -= np.nanmin(X) - 0.01
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(gi.impute(X, units="log2"), gi.impute(X + 20) - 20, atol=0.01)
        assert gi.impute(X, units="log2").min() < 0 <= gi.impute(X).min()


def test_real_matrices_are_taken_for_what_they_are(shared):
    expected = {
        "counts": "rnaseq_pasilla rnaseq_colorectal",
        "linear": "colon derisi golub leukaemia_brunet srbct proteomics_ramus proteomics_onoff",
        "log2": "breast_vdx cohort_mirna gravier ogawa proteomics_ionstar west",
        "proportion": "methyl_christensen",
    }
    for name, sets in expected.items():
        for each in sets.split():
            assert units_of(gi.read(shared / "data" / f"{each}.tsv.gz")) == (name, ""), each
    floored = gi.read(shared / "data" / "sarcoma_nakayama.tsv.gz").clip(100, 16000)
    assert units_of(np.log2(floored)) == ("log2", "")


@pytest.mark.parametrize(
    ("trained", "new", "refused"),
    [("log2", "ln", True), (None, "ln", False), (None, "linear", True), ("ln", None, False)],
)
def test_new_samples_in_other_units_are_refused(trained, new, refused):
    frame = gi.impute(pd.DataFrame(LOGS), units=new)
    for apply in (
        gi.classify(LOGS, halves(4), repeats=1, units=trained).predict,
        gi.nmf(LOGS, 1, units=trained).project,
    ):
        for data, given in (LOGS, new), (frame, None):
            with pytest.raises(gi.InputError, match="same units") if refused else nullcontext():
                apply(data, units=given)
