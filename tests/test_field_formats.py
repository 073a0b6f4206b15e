"""Real files from GEO, GenePattern, Cluster, R, MaxQuant, Excel and scanpy."""

import warnings

import numpy as np
import pytest

import geneimpute as gi
from geneimpute.io.text_writing import as_texts

# Genes, samples, gaps, and one cell.
EXPECTED = {
    "GSE285754_series_matrix.txt": (200, 18, 0, "2", "GSM8708196", 32.26),
    "GSE42872_series_matrix.txt.gz": (200, 6, 0, "7892502", "GSM1052616", 6.70157),
    "all_aml_train.gct": (200, 38, 0, "AFFX-BioB-M_at", "ALL_23953_B-cell", -114),
    "leukemia.gct": (200, 48, 0, "AFFX-MurIL10_at", "ALL_2", -102),
    "p100_v13.gct": (
        *(80, 96, 1),
        *("1024_ISPK1_S369_TPKDS[+80]PGIPPSANAHQLFR", "PM7-27493-002A02-3", -0.893785703909032),
    ),
    "dunham2002.pcl": (200, 16, 219, "YKR006C", "yB1n084 E1 vs CP1AB genomic DNA rep 2", -0.01),
    "spellman.cdt": (97, 60, 404, "YKR012C", "y744n32  alpha factor release sample020", -0.23),
    "colortest.cdt": (200, 13, 458, "YLR071C", "Minimal batch vs chemostat (.52 OD)", 0.69),
    "brca_genepattern.cdt": (60, 19, 0, "SCGB2A2", "A7-A0CE-Normal", -4388.021872982451),
    "r_write_table_rpkm.csv": (200, 12, 0, "ENSMUSG00000000028", "sample2", 1.03229),
    "r_write_table_diauxic.txt": (200, 7, 0, "2", "R2.Ratio", 0.65359477124183),
    "r_write_table_default.txt": (200, 77, 1640, "YAL002W", "cln3-2", -0.76),
    "r_write_csv.csv": (200, 77, 1640, "YAL002W", "cln3-2", -0.76),
    "proteinGroups.txt": (70, 10, 517, "sp|O00187|MASP2_HUMAN", "LFQ intensity AC384", 91185000),
    "ch8_expression.xlsx": (2161, 2, 318, "CH8_0002", "MILK", 319.91696664811604),
    "clostridium_counts.xlsx": (200, 36, 0, "X276_26815", "B_2.bam", 1570),
    "pbmc_sparse.h5ad": (200, 100, 0, "PARK7", "AAAGCCTGGCTAAC-1", np.float32(1.591)),
}


@pytest.fixture
def formats(shared):
    return shared / "formats"


def notes(annotations):
    return [(note.name, as_texts(note.values)) for note in annotations]


@pytest.mark.filterwarnings("error::geneimpute.FileWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_shape_gaps_and_a_cell(formats, name):
    genes, samples, gaps, gene, sample, value = EXPECTED[name]
    frame = gi.read(formats / name)
    assert frame.shape == (genes, samples)
    assert frame.isna().sum().sum() == gaps
    assert frame.loc[gene, sample] == value


def test_a_series_without_rows_says_so(formats):
    with pytest.raises(gi.InputError, match="12 samples but has no rows"):
        gi.read(formats / "GSE99709_series_matrix.txt.gz")


@pytest.mark.parametrize(("name", "counts"), [("all_aml_train", (27, 11)), ("leukemia", (24, 24))])
def test_class_files(formats, name, counts):
    expected = ["ALL"] * counts[0] + ["AML"] * counts[1]
    assert gi.read(formats / f"{name}.cls").tolist() == expected
    samples = gi.read(formats / f"{name}.gct").columns
    assert gi.read_labels(formats / f"{name}.cls", samples) == expected


def test_maxquant_s_flags_and_columns(formats):
    path = formats / "proteinGroups.txt"
    kept = gi.read(path, drop_flagged=True)
    assert (len(kept), kept.isna().sum().sum()) == (29, 220)
    assert (gi.read(path, zero_missing=False) == 0).sum().sum() == 517
    assert all(name.startswith("Intensity ") for name in gi.read(path, columns="Intensity *"))


def test_gct_13_annotations(formats):
    table = gi.read_table(formats / "p100_v13.gct")
    assert table.gene_annotations().shape == (80, 11)
    assert table.sample_annotations().shape == (96, 19)


@pytest.mark.parametrize("name", EXPECTED)
def test_file_to_file_in_its_own_format(formats, tmp_path, name):
    table = gi.read_table(formats / name)
    with warnings.catch_warnings(action="ignore", category=gi.FallbackWarning):
        filled = gi.impute(table, "mean")
    gi.write(filled, tmp_path / name)
    again = gi.read_table(tmp_path / name)
    assert again.values.tobytes() == filled.values.tobytes()
    assert (again.genes, again.samples) == (table.genes, table.samples)
    for axis in ("genes", "samples"):
        before, after = (notes(getattr(side.annotations, axis)) for side in (table, again))
        assert [note for note in after if note in before] == before


@pytest.mark.filterwarnings("ignore::geneimpute.FileWarning")
@pytest.mark.parametrize("ending", ["tsv", "csv", "gct", "pcl", "xlsx", "h5ad", "parquet"])
@pytest.mark.parametrize(
    "name",
    [
        *("GSE42872_series_matrix.txt.gz", "p100_v13.gct", "spellman.cdt", "colortest.cdt"),
        *("proteinGroups.txt", "r_write_table_diauxic.txt", "pbmc_sparse.h5ad"),
    ],
)
def test_annotations_never_become_data_in_another_format(formats, tmp_path, name, ending):
    table = gi.read_table(formats / name)
    gi.write(table, tmp_path / f"out.{ending}")
    again = gi.read_table(tmp_path / f"out.{ending}")
    assert (again.genes, again.samples) == (table.genes, table.samples)
    assert np.array_equal(again.values.astype(table.values.dtype), table.values, equal_nan=True)
    kept = [cells for _, cells in notes(again.annotations.genes + again.annotations.samples)]
    beside = tmp_path / f"out.{ending}.samples.tsv"
    if beside.exists():
        rows = [line.split("\t") for line in beside.read_text().splitlines()[1:]]
        kept += map(list, zip(*rows, strict=True))
    for heading, cells in notes(table.annotations.genes + table.annotations.samples):
        assert cells in kept, heading
