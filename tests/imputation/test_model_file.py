"""Model files: what they hold, which ones open, and which are refused."""

import io
import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import geneimpute as gi
from geneimpute.core.model_file import coarse
from geneimpute.imputation.table import METHODS
from tests.command import run

pytestmark = pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures" / "models"
DONORS = {"knn", "sknn", "mknn", "lls", "bisa", "bibpca", "biills"}
SHAREABLE = sorted(METHODS.keys() - DONORS)


def patients(genes=260, samples=23, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(20, 2, (genes, 1)) + rng.normal(0, 0.3, (genes, samples))
    values += rng.normal(size=(genes, 2)) @ rng.normal(0, 0.5, (2, samples))
    return pd.DataFrame(values).add_prefix("patient").add_prefix("g", axis=0)


def censored(truth):
    """With a gene seen once, one never seen and an empty sample, which a warning names."""
    X = truth.mask(truth < 17.5)
    X.iloc[0] = X.iloc[1] = X.iloc[:, 2] = np.nan
    X.iloc[0, 0] = truth.iloc[0, 0]
    return X


TRUTH = patients()
COHORT, NEW = censored(TRUTH.iloc[:, :19]), censored(TRUTH).iloc[:, 19:]


def contents(path):
    """The file's text, its arrays, and every number in either."""
    with zipfile.ZipFile(path) as archive:
        text = archive.read("model.json").decode()
        arrays = [np.load(archive.open(name)) for name in archive.namelist()[1:]]
    written = [float(each) for each in re.findall(r"-?\d+\.\d+(?:e[-+]?\d+)?", text)]
    numbers = [array.ravel() for array in arrays if array.dtype.kind == "f"]
    return text, arrays, np.concatenate([written, *numbers])


def count_in(numbers, values):
    """How many of the values are there. In single precision, a few match by chance."""
    values = np.ravel(values)
    single = np.count_nonzero(np.isin(values.astype(np.float32), numbers))
    return np.count_nonzero(np.isin(values, numbers)) or (single > 5) * single


def assert_no_sample(path, X, *others):
    text, arrays, numbers = contents(path)
    assert b"patient" not in path.read_bytes()
    values = X.to_numpy(float).ravel()
    # halfmin's fills, and a scale's marks, are values in a simple disguise.
    for disguised in values, values - 1, values / 2, values / 1000, *others:
        assert not count_in(numbers, disguised)
    assert not [array.shape for array in arrays if X.shape[1] in array.shape]
    assert f"{np.nanmin(values):g}" not in text


@pytest.mark.parametrize("method", SHAREABLE)
@pytest.mark.parametrize("raw", [False, True])
def test_an_imputers_file_holds_no_sample(method, raw, tmp_path):
    X, path = 2**COHORT if raw else COHORT, tmp_path / "m"
    design = {"groups": [f"patient{at // 2}" for at in range(19)], "batches": [*"ab" * 9, "a"]}
    options = {"standard_errors": True} if method in ("auto", "gaussian") else {}
    model = gi.fit(X, method, **design, **options)
    assert "patient2" in "".join(model.report.warnings)
    model.save(path)
    assert_no_sample(path, X)
    assert gi.load(path).filled is None
    model.save(path, include_cohort=True)
    assert count_in(contents(path)[2], X.to_numpy()) == X.count().sum()


def test_the_genes_own_limits_are_no_samples_values(tmp_path):
    X = TRUTH.mask(TRUTH.rank(axis=1) <= 4)
    model = gi.fit(X, censored=True)
    model.save(tmp_path / "m")
    assert_no_sample(tmp_path / "m", X)
    floors = model.transfer.scale.inverse(model.transfer.limit.floors.astype(float))
    assert np.median((X.min(axis=1) - floors) / X.std(axis=1)) > 0.05
    assert (floors < X.min(axis=1) + 1e-4).all()


@pytest.mark.parametrize("negatives", ["refuse", "shift", "centre", "split"])
def test_a_factorisations_file_holds_no_sample(negatives, tmp_path):
    X = COHORT.dropna(how="all").dropna(how="all", axis=1)
    fit, path = gi.nmf(X, 3, "mrcnmf", negatives=negatives), tmp_path / "m"
    fit.save(path)
    assert_no_sample(path, X, fit.coefficients[fit.coefficients > 0])
    loaded, new = gi.load(path), TRUTH.loc[X.index].iloc[:, 19:]
    assert loaded.project(new).to_numpy().tobytes() == fit.project(new).to_numpy().tobytes()
    pd.testing.assert_frame_equal(loaded.W, fit.W)


def test_the_files_of_classifiers_and_programmes_hold_no_sample(tmp_path):
    X, path = COHORT.dropna(how="all", axis=1), tmp_path / "m"
    found = gi.classify(X, list("ab" * 9), folds=2, repeats=1)
    found.save(path)
    assert_no_sample(path, X, found.probabilities)
    assert gi.load(path).predict(NEW).equals(found.classifier.predict(NEW))
    counts = np.rint(2 ** (TRUTH - 17)) + 7
    cells = gi.programs(counts, 2, runs=2)
    for model, own in (cells, cells.usages), (gi.nmf(counts, 2, log=True), np.empty(0)):
        model.save(path)
        text, arrays, numbers = contents(path)
        assert not re.search("patient|from 7", text)
        assert not count_in(numbers, own[(own > 0) & (own < 1)])
        assert not [array.shape for array in arrays if 23 in array.shape]


def test_a_training_sample_cannot_be_read_off_the_loadings():
    X = TRUTH.to_numpy().copy()
    X[:, 0] += np.random.default_rng(1).normal(0, 0.6, len(X))  # twice the others' noise
    found = gi.fit(X).transfer
    axes = np.column_stack([found.loadings / found.weights[:, None], found.means, np.ones(len(X))])
    left = X - axes @ np.linalg.lstsq(axes, X, rcond=None)[0]
    assert np.median(left.std(axis=0)) > 0.15
    assert left.std(axis=0).min() > 0.03


def test_round_numbers_stay_and_others_lose_their_digits():
    given = np.array([400, 0, 0.5, 1234567, -23.37, 0.012345, np.nan])
    assert_allclose(coarse(given), [400, 0, 0.5, 1240000, -23.5, 0.0124, np.nan])
    assert coarse(1000.37, 4, np.floor) == pytest.approx(1000.3)


@pytest.mark.parametrize("method", sorted(DONORS))
def test_a_method_that_needs_its_cohort_is_saved_only_when_asked(method, tmp_path):
    with pytest.raises(gi.InputError, match=f"include_cohort is needed: {method} fills from"):
        gi.fit(TRUTH[:40], method).save(tmp_path / "m")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["auto", "nmf"])
def test_the_axes_of_two_samples_are_not_shared(method, tmp_path):
    with pytest.raises(gi.InputError, match="only 2 sample"):
        gi.fit(TRUTH.iloc[:, :2], method).save(tmp_path / "m")
    gi.fit(TRUTH.iloc[:, :3], method).save(tmp_path / "m")


def test_the_command_asks_before_it_reads(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gi.write(COHORT, "in.tsv")
    command = "impute", "in.tsv", "-o", "out.tsv", "--method", "knn", "--save-model", "m"
    assert "--include-cohort is needed" in run(*command).output
    assert "--include-cohort is needed" in run(*command, "--reference", "in.tsv").output
    assert [path.name for path in tmp_path.iterdir()] == ["in.tsv"]
    assert run(*command, "--include-cohort").exit_code == 0
    assert_array_equal(gi.load("m").filled, gi.read("out.tsv"))


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_model_gives_the_same_bytes(method, tmp_path):
    model, path = gi.fit(COHORT, method), tmp_path / "cohort.model"
    both = pd.concat([COHORT, NEW], axis=1)
    for whole, given in [(True, both), (False, NEW[30:])][: 1 + (method not in DONORS)]:
        model.save(path, include_cohort=whole)
        loaded = gi.load(path)
        ours, theirs = (each.transform(given).to_numpy() for each in (model, loaded))
        assert ours.tobytes() == theirs.tobytes()
        assert (loaded.report.to_dict() == model.report.to_dict()) == whole
        assert (loaded.parameters, loaded.report.parameters) == (
            model.parameters,
            model.report.parameters,
        )
        loaded.save(tmp_path / "again", include_cohort=whole)
        assert (tmp_path / "again").read_bytes() == path.read_bytes()


@pytest.mark.filterwarnings("ignore::geneimpute.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(60))
def test_any_model_that_is_saved_can_be_loaded(seed, tmp_path):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rng.choice([1, 3, 33, 230]), 1)) + np.zeros(rng.choice([2, 3, 5, 30]))
    values += rng.choice([0, 0.5]) * rng.normal(size=values.shape)
    values = [values, 2 ** (values + 20), 1e-60 * values, np.rint(9 * 2**values)][seed % 4]
    X = np.where(rng.random(values.shape) < rng.choice([0, 0.6]), np.nan, values)
    X[0] = values[0]
    model = gi.fit(X[:, 1:], ["auto", "lls", "nmf", "svd", "qrilc"][seed % 5], missing=[])
    model.save(tmp_path / "m", include_cohort=True)
    new = np.where(np.arange(len(X)) > 15, np.nan, X[:, 0])
    filled = gi.load(tmp_path / "m").transform(new)
    assert np.isfinite(filled).all()
    assert filled.tobytes() == model.transform(new).tobytes()


def test_from_500_samples_the_file_is_at_most_a_third_of_the_cohort(tmp_path):
    X = patients(510, 500).add_prefix("ENSG000001234", axis=0)
    gi.fit(X.mask(X < 16.5)).save(tmp_path / "m")
    assert (tmp_path / "m").stat().st_size <= 4 * X.size / 3


def applied(model, path):
    new = gi.read(path.with_name("counts.tsv" if path.stem.startswith("counts") else "new.tsv"))
    apply = {gi.Model: "transform", gi.Classifier: "predict"}.get(type(model), "project")
    return getattr(model, apply)(new).select_dtypes("number")


def stored(pattern):
    paths = sorted(FIXTURES.glob(f"format{pattern}/*.model"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}-{p.stem}")


# These are learned anew from the cohort that the older files hold.
RELEARNED = {"auto", "bisa", "bpca", "coded", "halfmin", "lls", "mean", "nmf", "own_limits", "svd"}


@stored("*")
def test_stored_files_still_open(path):
    """The make.py beside them wrote them. They are never written again."""
    result = applied(gi.load(path), path)
    expected = np.load(path.with_name("expected.npz"))[path.stem]
    if path.parent.name == "format3" or path.stem not in RELEARNED:
        # Loadings are applied in single precision, whose rounding follows the processor.
        assert_allclose(result, expected, rtol=2e-5 if "3" in path.parent.name else 1e-6, atol=1e-9)
        return
    truth = gi.read(path.with_name("truth.tsv")).reindex(result.index).to_numpy()
    assert_array_equal(np.isnan(result), np.isnan(expected))
    now, before = (np.sqrt(np.nanmean((each - truth) ** 2)) for each in (result.values, expected))
    assert now < 1.05 * before


@stored("[12]")
def test_an_older_file_opens_whole_and_can_be_saved_without_its_cohort(path, tmp_path):
    model = gi.load(path)
    if not isinstance(model, gi.Model):
        model.save(tmp_path / "m", include_cohort=True)
        assert applied(gi.load(tmp_path / "m"), path).equals(applied(model, path))
        return
    arrays = contents(path)[1]
    assert_array_equal(model.filled, arrays[0])
    assert_array_equal(model.report.filled, arrays[1])
    model.save(tmp_path / "m", include_cohort=not model.method.shareable)
    assert applied(gi.load(tmp_path / "m"), path).equals(applied(model, path))
    assert (gi.load(tmp_path / "m").filled is None) == model.method.shareable


def rewritten(source, target, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def spoiled(array):
    """Ways in which an array can differ from what the rest of its file expects."""
    yield array[:-1]
    yield array[None]
    if array.ndim == 2:
        yield array[:, :-1]
    if array.dtype.kind in "iu":
        yield array.astype(float)
        yield np.full_like(array, np.iinfo(array.dtype).max)
    if array.dtype.kind == "f":
        yield np.full_like(array, np.nan)
        yield array.astype(np.int32 if np.isfinite(array).all() else np.float16)


@stored("[23]")
def test_an_inconsistent_file_is_refused_on_loading_or_else_works(path, tmp_path):
    refused, arrays = 0, contents(path)[1]
    for number, array in enumerate(arrays):
        for other in spoiled(array):
            np.save(written := io.BytesIO(), other)
            parts = {f"{number}.npy": written.getvalue()}
            try:
                model = gi.load(rewritten(path, tmp_path / "m", parts.get))
            except gi.InputError as error:
                refused += "is damaged" in str(error)
                continue
            assert applied(model, path).shape == applied(gi.load(path), path).shape
    assert refused >= 4


@pytest.mark.parametrize("name", ["auto", "knn", "factorisation", "ensemble", "counts_programs"])
def test_a_file_that_lacks_a_genes_name_is_refused(name, tmp_path):
    path = FIXTURES / "format3" / f"{name}.model"
    with pytest.raises(gi.InputError, match=r"do not fit \(the genes' names\)"):
        gi.load(rewritten(path, tmp_path / "m", lambda _, data: data.replace(b'"g1", ', b"")))


@pytest.mark.parametrize("name", ["coded", "factorisation", "ensemble"])
def test_a_code_that_is_no_number_is_refused(name, tmp_path):
    def change(_, data):
        return data.replace(b'"numbers": {"tuple": [0.0]}', b'"numbers": {"tuple": ["x"]}')

    with pytest.raises(gi.InputError, match=r"do not fit \(the codes\)"):
        gi.load(rewritten(FIXTURES / "format3" / f"{name}.model", tmp_path / "m", change))


def test_bad_files_are_refused_by_their_cause(tmp_path):
    good, bad = FIXTURES / "format3" / "auto.model", tmp_path / "bad.model"
    content = good.read_bytes()
    middle = len(content) // 2
    for damaged, message in [
        (b"gene\ta\n", "not a geneimpute model"),
        (content[:middle], "damaged or cut off"),
        (content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :], "damaged"),
    ]:
        bad.write_bytes(damaged)
        with pytest.raises(gi.InputError, match=message):
            gi.load(bad)

    def with_index(**changes):
        def change(name, data):
            return json.dumps(json.loads(data) | changes) if name == "model.json" else data

        return rewritten(good, bad, change)

    with pytest.raises(gi.InputError, match="format 4, from a newer"):
        gi.load(with_index(format_version=4))
    with pytest.raises(gi.InputError, match="damaged"):
        gi.load(with_index(model={"Path": {}}))
    with pytest.raises(gi.InputError, match="claim more than it holds"):
        gi.load(rewritten(good, bad, lambda name, data: bytes(len(data)), zipfile.ZIP_DEFLATED))
    with pytest.raises(gi.InputError, match="raise max_gb"):
        gi.load(good, max_gb=1e-6)
