"""Gene programmes, from Python and from the command."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import nnls
from scipy.spatial.distance import cdist

import geneimpute as gi
from geneimpute.cli import main
from geneimpute.core.runtime import running
from geneimpute.factor import programs, restarts
from geneimpute.factor import sparse as intake
from geneimpute.factor.counts import Counts
from geneimpute.factor.restarts import grouped, silhouette

rng = np.random.default_rng(0)
TYPES = np.repeat([0, 1, 2], [70, 50, 30])
# Twenty markers of each type, among genes that follow only the depth.
RATES = rng.uniform(0.5, 2, (200, 1)) * (1 + 8 * (np.arange(200)[:, None] // 20 == TYPES))
COUNTS = rng.poisson(RATES * rng.uniform(0.5, 2, 150))


def test_planted_programmes_are_found_at_their_rank():
    found = gi.programs(sparse.csr_array(COUNTS), range(2, 6), runs=8, variable_genes=80)
    assert found.rank == 3
    assert_array_equal(found.clusters, TYPES)
    assert set(range(60)) <= set(found.variable_genes)
    assert [sorted(top) for top in found.top_genes().values()] == np.r_[:60].reshape(3, 20).tolist()
    assert_allclose(found.usages.sum(axis=0), 1)
    assert_allclose(found.spectra.sum(axis=0), 1e6, rtol=0.02)
    assert (np.diff(found.error) < 0).all()
    assert json.loads(json.dumps(found.to_dict()))["cells_led"] == [70, 50, 30]


@pytest.fixture(scope="module")
def survey():
    return gi.programs(COUNTS, range(2, 6), runs=6)


def test_the_seed_does_not_decide_the_rank(survey):
    other = gi.programs(COUNTS, range(2, 6), runs=6, seed=1)
    assert (survey.rank, other.rank, survey.cautions) == (3, 3, [])
    assert_array_equal(other.held_out_error, survey.held_out_error)


def test_a_rank_on_which_the_restarts_disagree_is_passed_over(monkeypatch):
    def unstable_at_three(factors, rank, *rest):
        medians, stability, kept = grouped(factors, rank, *rest)
        return medians, 0.49 if rank == 3 else max(stability, 0.5), kept

    monkeypatch.setattr(programs, "grouped", unstable_at_three)
    assert gi.programs(COUNTS, range(2, 6), runs=6).chosen_rank == 4


@pytest.mark.parametrize(("ranks", "end"), [([2, 3], "highest"), ([3, 4], "lowest")])
def test_a_rank_at_the_end_of_its_range_is_said_to_be(ranks, end):
    assert f"Rank 3 is the {end} that was tried" in str(gi.programs(COUNTS, ranks, runs=4))


def test_every_rank_is_kept_as_if_it_had_been_asked_for(survey):
    assert_array_equal(survey.at_rank(2).usages, gi.programs(COUNTS, 2, runs=6).usages)
    with pytest.raises(gi.InputError, match=r"one that gave programmes, \[2, 3"):
        survey.at_rank(9)


def test_new_cells_are_projected_alone_and_by_gene_name():
    genes = [f"g{row}" for row in range(200)]
    found = gi.programs(pd.DataFrame(COUNTS, genes), 3, runs=4, variable_genes=80)
    new = pd.DataFrame(np.random.default_rng(1).poisson(3 * RATES), genes)
    usages = found.project(new[::-1])
    assert_array_equal(usages.to_numpy().argmax(axis=0), TYPES)
    assert_allclose(found.project(new[[7]] * 5)[7], usages[7])
    with pytest.warns(UserWarning, match="lacks 5 of the model's 80 genes"):
        assert np.abs(found.project(new[5:]) - usages).max(axis=None) < 0.2
    with pytest.raises(gi.InputError, match="needs counts"):
        found.project(np.log1p(new))


def test_fractional_counts_are_taken_on_the_users_word():
    assert_array_equal(gi.programs(COUNTS / 3, 3, runs=4, units="counts").clusters, TYPES)


def test_spectra_and_scores_are_the_stated_regressions(monkeypatch):
    monkeypatch.setattr(intake, "BAND_VALUES", 1000)
    usages, cpm = np.random.default_rng(1).random((150, 3)), 1e6 * COUNTS / COUNTS.sum(axis=0)
    with running(1) as run:
        spectra, scores = Counts.of(sparse.csc_array(COUNTS * 1.0), run).in_all_genes(usages, run)
    shares = usages / usages.sum(axis=1, keepdims=True)
    assert_allclose(spectra, [nnls(shares, gene)[0] for gene in cpm], atol=1e-6)
    z = (cpm.T - cpm.mean(axis=1)) / cpm.std(axis=1)
    assert_allclose(scores, np.linalg.lstsq(usages, z, rcond=None)[0].T, atol=1e-9)


def test_outlying_factors_are_dropped_and_silhouettes_are_scikit_learns():
    peer = pytest.importorskip("sklearn.metrics").silhouette_score
    factors = np.tile(np.eye(2, 6), (10, 1)) + 0.01 * np.random.default_rng(0).random((20, 6))
    factors[:2] = np.eye(6)[4:]
    factors /= np.linalg.norm(factors, axis=1, keepdims=True)
    medians, _, kept = grouped(factors, 2, 0.5)
    assert kept == 0.9
    assert_allclose(medians.max(axis=1), [1, 1, 0, 0, 0, 0], atol=0.01)
    labels = np.r_[5, np.arange(19) % 2]
    assert_allclose(silhouette(cdist(factors, factors), labels), peer(factors, labels))


def test_a_killed_survey_resumes_with_the_same_result_anywhere(tmp_path, monkeypatch):
    def killed(stage, done, total):
        if done == 5:
            raise KeyboardInterrupt

    job = {"rank": [2, 3], "runs": 4, "checkpoint": tmp_path}
    whole = gi.programs(COUNTS, **job | {"checkpoint": None}, threads=3)
    with pytest.raises(KeyboardInterrupt):
        gi.programs(COUNTS, **job, progress=killed)
    min(tmp_path.iterdir()).write_bytes(b"PK\x03\x04 cut off")
    calls, real = [], restarts.one_restart
    monkeypatch.setattr(restarts, "one_restart", lambda *a: calls.append(a[-2:]) or real(*a))
    with ThreadPoolExecutor(1) as pool:
        resumed = gi.programs(COUNTS, **job, executor=pool)
    assert calls == [(2, 0), (3, 1), (3, 2), (3, 3)]
    assert_array_equal(resumed.usages, whole.usages)
    gi.programs(COUNTS[1:], **job)
    assert len(calls) == 12


def test_noise_has_no_structure():
    with pytest.warns(gi.FallbackWarning, match="no structure"):
        gi.programs(np.random.default_rng(0).poisson(2, (300, 400)), 3, runs=10)


def test_an_empty_cell_gets_a_warning_and_no_programme():
    x = COUNTS.copy()
    x[:, 4] = 0
    with pytest.warns(gi.FallbackWarning, match="1 cell.*column 4"):
        assert gi.programs(x, 3, runs=4).clusters[3:6].tolist() == [0, -1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": COUNTS - 1}, "is -1, which is no count"),
        ({"X": np.where(COUNTS, COUNTS, np.nan)}, "is a gap"),
        ({"X": np.log1p(COUNTS)}, "needs counts, but these are logs"),
        ({"X": sparse.csr_array(np.log1p(1e4 * COUNTS / COUNTS.sum(0)))}, "needs counts"),
        ({"units": "ln"}, "needs counts"),
        ({"X": np.ones((9, 9))}, "no gene varies"),
        ({"X": np.zeros((9, 9))}, "no gene varies"),
        ({"rank": 1}, "rank must be a whole number, at least 2"),
        ({"rank": 11, "variable_genes": 10}, "rank must be at most 10"),
        ({"method": "gnmf"}, "one of hals, mu, kl"),
        ({"outlier_distance": 1e-12}, "no structure"),
    ],
)
def test_wrong_input_is_refused(arguments, message):
    with pytest.raises(gi.InputError, match=message):
        gi.programs(**{"X": COUNTS, "rank": 3, "runs": 3} | arguments)


def test_both_commands_keep_a_sparse_file_sparse(tmp_path, monkeypatch):
    anndata = pytest.importorskip("anndata")
    monkeypatch.chdir(tmp_path)
    data = anndata.AnnData(-1.0 * COUNTS.T, layers={"counts": sparse.csr_matrix(COUNTS.T)})
    data.var_names, data.obs_names = "g" + data.var_names, "c" + data.obs_names
    data.write_h5ad("in.h5ad")
    monkeypatch.delattr("geneimpute.cli.shared.OfMatrix.read")  # which would make it dense

    def run(line, status=0):
        flags = f"nmf in.h5ad --layer counts {line}".split()
        done = CliRunner().invoke(main, flags, catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    def table(name):
        return pd.read_csv(name, sep="\t", index_col=0)

    run("--programs -r 2-4 --runs 4 --checkpoint kept -o p --report p.json")
    run("--programs -r 2-4 --runs 4 --project in.h5ad --save-model p.model -o p")
    found = gi.programs(data, [2, 3, 4], runs=4, layer="counts")
    found.annotate(data)
    assert_allclose(table("p.usages.tsv"), data.obsm["X_programs"])
    assert_allclose(table("p.scores.tsv"), data.varm["programs_scores"])
    assert table("p.clusters.tsv").program.tolist() == (TYPES + 1).tolist()
    assert_allclose(table("p.usages_by_rank.tsv").filter(like="rank_2"), found.at_rank(2).H.T)
    assert table("p.genes_by_rank.tsv").index.value_counts().to_dict() == {2: 100, 3: 150, 4: 200}
    assert_allclose(table("p.projected.tsv"), found.H.T, atol=1e-6)
    assert_allclose(gi.load("p.model").project(data, layer="counts"), found.H, atol=1e-6)
    assert_array_equal(data.obs[found.names], found.H.T)
    found.at_rank(2).annotate(data)
    assert list(data.obs) == ["program_1", "program_2"]
    assert json.loads((tmp_path / "p.json").read_text())["by_rank"]["rank"] == [2, 3, 4]
    run("-r 3 --l1 0.5 --project in.h5ad -o f")
    fit = gi.nmf(data, 3, layer="counts", l1=0.5)
    assert_allclose(table("f.projected.tsv"), fit.project(data, layer="counts"))
    assert "--checkpoint needs --programs" in run("-r 3 --checkpoint kept", status=2)
