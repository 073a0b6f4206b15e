"""Tables of no known tool: real samples among foreign columns, and samples with odd names."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi

CASES = 150 * int(os.environ.get("GENEIMPUTE_FUZZ", "1"))
ODD_NAMES = ["Start", "End", "GC", "IDS", "Length", "Name", "Score", "Stop", "RT", "Total", "pos"]
FOREIGN = {
    "P.Value": lambda rng, n: rng.random(n) ** 2,
    "Peptides": lambda rng, n: rng.poisson(6, n) + 1,
    "Genomic_Coordinate": lambda rng, n: np.sort(rng.choice(10**8, n, replace=False)),
    "Length": lambda rng, n: rng.integers(200, 9000, n),
    "Score": lambda rng, n: rng.gamma(2, 60, n).round(2),
    "m/z": lambda rng, n: rng.uniform(300, 1500, n).round(4),
    "Description": lambda rng, n: np.full(n, np.nan),
}


def samples_of(rng, kind, genes, count):
    level, noise = rng.normal(size=(genes, 1)), rng.normal(size=(genes, count))
    logs = 2 * level + 0.4 * noise + 0.4 * rng.normal(size=count)
    values = {
        "log": lambda: (20 + logs).round(3),
        "intensity": lambda: (2 ** (22 + logs)).round(1),
        "count": lambda: rng.poisson(2 ** (6 + logs)).astype(float),
        "beta": lambda: (1 / (1 + np.exp(-logs))).round(4),
        "ratio": lambda: (0.3 * level + noise).round(3),
    }[kind]()
    return np.where(rng.random(values.shape) < 0.08, np.nan, values)


def random_table(rng, odd_names):
    kind = rng.choice(["log", "intensity", "count", "beta", "ratio"])
    genes, count = rng.integers(40, 300), rng.integers(4, 13)
    names = [f"{rng.choice(['ctl', 'ko', 'liver'])}_{at}" for at in range(count)]
    for name in rng.choice(ODD_NAMES, odd_names, replace=False):
        names[rng.integers(count)] = str(name)
    index = pd.Index([f"g{row}" for row in range(genes)], name="gene")
    return pd.DataFrame(samples_of(rng, kind, genes, count), index, names)


def outcome(path, frame, **options):
    """The samples, or None if the file was refused; and whether there was a warning."""
    frame.to_parquet(path) if path.suffix == ".parquet" else frame.to_csv(path, sep="\t")
    with warnings.catch_warnings(record=True, action="always") as said:
        try:
            samples = gi.read_table(path, **options).samples
        except gi.InputError as error:
            assert "`columns" in str(error)  # noqa: PT017
            return None, True
    return samples, any(each.category is gi.FileWarning for each in said)


def test_samples_are_samples_whatever_they_are_called(tmp_path):
    rng = np.random.default_rng(0)
    for case in range(CASES):
        frame = random_table(rng, odd_names=case % 3)
        assert outcome(tmp_path / "x.tsv", frame) == (list(frame), False), frame


@pytest.mark.parametrize("telling_names", [True, False])
def test_foreign_columns_are_never_samples_in_silence(tmp_path, telling_names):
    rng, right = np.random.default_rng(1), 0
    for case in range(CASES):
        frame = random_table(rng, odd_names=case % 2)
        samples = list(frame)
        for name in rng.choice(list(FOREIGN)[: 6 + telling_names], rng.integers(1, 4), False):
            heading = name if telling_names else f"{name[::-1]}q"
            if heading not in frame:
                place = rng.choice([0, frame.shape[1], rng.integers(frame.shape[1])])
                frame.insert(int(place), heading, FOREIGN[name](rng, len(frame)))
        found, warned = outcome(tmp_path / ("x.tsv" if case % 10 else "x.parquet"), frame)
        assert found == samples or warned, frame
        right += found == samples
    assert right >= CASES * (0.97 if telling_names else 0.5)


@pytest.fixture
def frame():
    rng = np.random.default_rng(2)
    index = pd.Index([f"g{row}" for row in range(80)], name="gene")
    return pd.DataFrame(samples_of(rng, "intensity", 80, 4), index, list("ABCD"))


def test_several_measures_of_each_sample(tmp_path, frame):
    path, counts = tmp_path / "x.tsv", np.log(frame).round()
    both = frame.add_suffix(" Area").join(counts.add_suffix(" PSMs"))
    assert outcome(path, both) == ([f"{name} Area" for name in frame], False)
    frame.add_suffix("_TPM").join(frame.add_suffix("_FPKM")).to_csv(path)
    with pytest.raises(gi.InputError, match=r"`columns='\*_TPM'`, or `columns='\*_FPKM'`"):
        gi.read(path)
    assert gi.read(path, columns="*_TPM").shape == (80, 4)


def test_repeating_headings_of_unknown_words(tmp_path, frame):
    path, errors = tmp_path / "x.tsv", (frame / 5).add_suffix(".BEAD_STDERR")
    assert outcome(path, frame.join(errors)) == (list(frame), False)
    warm = frame.set_axis(["wt_1", "wt_2", "wt_RT_1", "wt_RT_2"], axis=1)
    assert outcome(path, warm) == (list(warm), False)
    assert outcome(path, frame.add_prefix("Vol ").join((frame / 3).add_prefix("Apex ")))[1]


def test_sums_and_means_are_no_samples(tmp_path, frame):
    more = frame.assign(Mean=frame.mean(axis=1), Total=frame.sum(axis=1))
    assert outcome(tmp_path / "x.tsv", more) == (list(frame), False)


def test_an_unclear_column_stops_the_reader_but_a_blank_is_a_sample(tmp_path, frame):
    noise = np.random.default_rng(3).uniform(1, 50, 80)
    frame.assign(omega=noise).to_csv(tmp_path / "x.csv")
    with pytest.raises(gi.InputError, match=r"'omega' does not resemble .* `annotations`"):
        gi.read(tmp_path / "x.csv")
    assert outcome(tmp_path / "x.tsv", frame.assign(Blank=noise)) == ([*frame, "Blank"], True)


def test_genes_in_columns_keep_their_names_and_traits_are_no_genes(tmp_path, frame):
    cohort = frame.rename(index={"g0": "GC", "g7": "IDS", "g9": "Start"}).T.rename_axis("sample")
    genes = list(cohort)
    cohort.insert(0, "Age", [31.5, 40, 52, 67])
    cohort.assign(Label=[0, 1, np.nan, 1]).to_csv(tmp_path / "x.csv")
    table = gi.read_table(tmp_path / "x.csv", transpose=True)
    assert (table.genes, list(table.sample_annotations())) == (genes, ["Age", "Label"])


def test_a_polars_frame_keeps_its_start_and_end(frame):
    polars = pytest.importorskip("polars")
    named = polars.DataFrame(frame.to_numpy(), ["Start", "b", "c", "End"], orient="row")
    assert not np.isnan(gi.impute(named, "mean").to_numpy()).any()
