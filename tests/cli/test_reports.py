import base64
import json
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import geneimpute as gi
from geneimpute import plot, reports
from geneimpute.cli import main
from geneimpute.evaluation import diagnostics
from geneimpute.imputation.table import METHODS
from geneimpute.reports import document
from geneimpute.reports.wording import references_in
from references.datasets import synthetic

matplotlib = pytest.importorskip("matplotlib")

TRUTH = synthetic(300, 8, missing=0) + 20
X = np.where(np.isnan(synthetic(300, 8)), np.nan, TRUTH)
NAMES = ["<b>", "<script>alert(1)</script>", "$\\oops$", '"&amp;', "=SUM(A1)", "e", "f", "g"]


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch, tmp_path):
    monkeypatch.setattr(document, "CSS_PIXELS_PER_INCH", 20)
    monkeypatch.chdir(tmp_path)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.links = set(), [], []
        with open(path, encoding="utf-8") as file:
            self.feed(file.read())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)

    def pictures(self):
        """Their number. Nothing else may be referred to."""
        for link in self.links:
            assert base64.b64decode(link.removeprefix("data:image/png;base64,"))[1:4] == b"PNG"
        return len(self.links)


def run(*arguments):
    """Run a subcommand for a page and again for JSON, and read both."""
    for name in ("report.HTML", "report.json"):
        done = CliRunner().invoke(main, [*arguments, "--report", name])
        assert done.exit_code == 0, done.output
    with open("report.json") as file:
        facts, shown = json.load(file), Page("report.HTML")
    assert (facts["format_version"], facts["kind"]) == (1, arguments[0])
    assert facts["methods_paragraph"] in shown.texts
    assert "script" not in shown.tags
    return facts, shown


def report_of(values, method="mean", **options):
    return reports.imputation_report(
        values, *gi.impute(values, method, return_report=True, **options)
    )


def test_impute_reports_the_same_facts_both_ways_and_names_stay_text():
    pd.DataFrame(X, columns=NAMES).add_prefix("g", axis=0).to_csv("<i>.tsv", sep="\t")
    facts, shown = run("impute", "<i>.tsv", "-o", "out.tsv", "--method", "knn", "--k", "7")
    assert [row["missing"] for row in facts["missing_by_sample"]] == list(np.isnan(X).sum(0))
    assert "k = 7" in facts["methods_paragraph"]
    assert facts["references"] == ["Troyanskaya et al. 2001, Bioinformatics 17:520."]
    assert f"{facts['hidden_cell_checks'][0]['nrmse']:.3f}" in shown.texts
    assert {*NAMES, "<i>.tsv"} <= set(shown.texts)
    assert shown.pictures() == 4


def test_compare_reports_its_table_and_its_failures(oracle):
    gi.write(X, "in.tsv")
    facts, shown = run("compare", "in.tsv", "--methods", "mean,oracle", "--sweep", "fail=on")
    assert facts["results"][0]["nrmse"] == pytest.approx(gi.compare(X, "mean").nrmse[0])
    assert facts["results"][1]["rank"] is None
    assert "oracle (fail=True) failed: MemoryError: out of room" in shown.texts
    assert shown.pictures() == 3


def test_without_matplotlib_json_works_and_a_page_is_refused_before_the_work(monkeypatch, tmp_path):
    gi.write(X, "in.tsv")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    command = ["impute", "in.tsv", "-o", "out.tsv", "--report"]
    assert "'plot' extra" in CliRunner().invoke(main, [*command, "r.html"]).stderr
    assert not (tmp_path / "out.tsv").exists()
    assert CliRunner().invoke(main, [*command, "r.json"]).exit_code == 0


def test_the_hidden_cell_check_repeats_the_reported_settings(oracle):
    oracle.truth = TRUTH
    (check,) = report_of(X, "oracle", shift=0.25).facts["hidden_cell_checks"]
    assert (check["rmse"], check["bias"]) == pytest.approx((0.25, 0.25))
    assert check["cells"] == round(0.05 * np.isfinite(X).sum())


def test_censored_raw_intensities_are_seen_logged_and_checked_by_intensity():
    logged = TRUTH / 3 + np.linspace(0, 10, 300)[:, None]
    censored = np.where(logged < np.quantile(logged, 0.2), np.nan, 2**logged)
    facts = report_of(censored[np.isfinite(censored).any(1)]).facts
    assert facts["diagnostic_log_offset"] == np.nanmin(censored)
    assert [check["hide"] for check in facts["hidden_cell_checks"]] == ["random", "intensity"]
    facts = report_of(X).facts
    assert (facts["diagnostic_log_offset"], facts["gaps_gather_at_low_intensity"]) == (None, False)


def test_a_large_matrix_is_checked_on_some_genes_and_says_so(monkeypatch):
    monkeypatch.setattr(diagnostics, "MOST_CELLS", 800)
    monkeypatch.setattr(diagnostics, "FEWEST_GENES", 10)
    document = report_of(X)
    assert "of 100 evenly spaced genes" in document.methods
    assert document.facts["filled_cells"] == np.isnan(X).sum()


@pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
@pytest.mark.parametrize(
    ("values", "pictures"),
    [(TRUTH, 1), (X * 0 + 3, 4), ([[1, np.nan, 2]], 3), ([[1], [np.nan]], 3)],
    ids=["no gaps", "constant", "one gene", "one sample"],
)
def test_degenerate_matrices_get_a_page(values, pictures):
    report_of(values).write("r.html")
    assert Page("r.html").pictures() == pictures


def test_pictures_draw_the_data_and_leave_matplotlib_alone():
    settings = matplotlib.rcParams.copy()
    values = np.arange(40.0)[::-1, None] + np.full(4, 0.5)
    values[-10:, 1] = np.nan
    image = plot.gaps(values).axes[0].images[0].get_array()
    assert np.array_equal(image, np.isnan(values)[::-1])
    line = plot.missing_by_intensity(values).axes[0].lines[0]
    assert line.get_xydata().tolist() == [[5, 0.25], [15, 0], [25, 0], [35, 0]]
    table = gi.compare(X, ["zero", "mean"], 0.1)
    ax = plot.comparison(table, "rmse").axes[0]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["mean", "zero"]
    assert list(ax.lines[0].get_xdata()) == list(table.rmse)
    assert dict.items(settings) == dict.items(matplotlib.rcParams)


def test_a_picture_goes_into_the_axes_given(oracle):
    oracle.truth = TRUTH
    figure = plot.style.new_figure()
    report = gi.impute(X, "oracle", shift=1, return_report=True)[1]
    assert plot.hidden_accuracy(X, report, figure.add_subplot()) is figure
    truth, fills = np.array(figure.axes[0].collections[0].get_offsets()).T
    assert np.allclose(fills, truth + 1)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_described_and_its_citation_is_listed(method):
    phrase = METHODS[method].citation
    assert len(references_in(phrase)) == phrase.count("(")


def test_pictures_of_a_factorisation_group_the_samples_under_their_names():
    groups = np.array([0, 1] * 4)
    values = np.random.default_rng(0).random((50, 2))[:, groups] ** 3
    names = [name[:20] for name in NAMES]
    choice = gi.choose_rank(pd.DataFrame(values, columns=names), [1, 2], runs=4)
    found = choice.consensus[2]
    for figure in (plot.consensus(found), plot.metagenes(found.best)):
        ax = figure.axes[0]
        drawn = groups[[names.index(label.get_text()) for label in ax.get_xticklabels()]]
        assert np.array_equal(ax.images[0].get_array()[0] > 0.5, drawn == drawn[0])
        assert list(drawn == drawn[0]) == [True] * 4 + [False] * 4
    assert list(plot.rank_errors(choice).axes[0].lines[1].get_ydata()) == [*choice.held_out_error]
    reports.nmf_report(found.best, found, choice).write("r.html")
    assert Page("r.html").pictures() == 5


@pytest.mark.parametrize("censored", [False, True])
def test_the_page_says_what_auto_chose(censored):
    rng = np.random.default_rng(0)
    logs = rng.normal(20, 2, (1500, 1)) + 0.3 * synthetic(1500, 8, 0)
    gaps = logs + rng.normal(0, 0.3, logs.shape) < 18 if censored else rng.random(logs.shape) < 0.1
    gi.write(np.where(gaps, np.nan, 2**logs)[~gaps.all(axis=1)], "in.tsv")
    done = CliRunner().invoke(main, ["impute", "in.tsv", "-o", "out.tsv", "--report", "page.html"])
    assert done.exit_code == 0, done.output
    text = " ".join(Page("page.html").texts)
    assert "Log-like" in text
    assert ("as censored" in text) == censored
    assert ("detection limit near" in text) == ("hidden by intensity" in text) == censored
    if censored:
        limit = text.split("detection limit near ")[1].split()[0]
        assert np.log2(float(limit.replace(",", ""))) == pytest.approx(18, abs=0.5)


def test_the_picture_of_accuracy_takes_the_reported_codes_for_gaps():
    coded = np.nan_to_num(X, nan=-999)
    report = gi.impute(coded, "mean", missing=-999, return_report=True)[1]
    assert plot.hidden_accuracy(coded, report).axes[0].get_xlim()[0] > 0
    with pytest.raises(gi.InputError, match="has shape"):
        plot.hidden_accuracy(coded[1:], report)
