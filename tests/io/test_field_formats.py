"""Real files from GEO, GenePattern, Cluster, R, MaxQuant, Excel and scanpy."""

import warnings

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from geneimpute.io.pages import as_texts
from references.datasets import SHARED

# Genes, samples, gaps, and one cell, whose gene is a name or a row.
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
    "proteome_discoverer_Proteins.txt": (120, 27, 70, 1, "Abundance F2 Sample", 20346402.5833333),
    "fragpipe_combined_protein.tsv": (100, 10, 180, 1, "A_2 Intensity", 6179876),
    "fragpipe_combined_ion.tsv": (
        *(200, 6, 597, "AAAAADLANR_2"),
        *("LFQ_Orbitrap_DDA_Condition_A_Sample_Alpha_02 Intensity", 15067507),
    ),
    "tmt_integrator_abundance.tsv": (200, 24, 448, "A1CF", "C3L-00606-T", 26.0651422036317),
    "diann_pg_matrix.tsv": (130, 9, 145, "P35527", "HealthyControl_02", 11744.19728),
    "diann_report.tsv": (
        *(54, 6, 50, "Q96S94", "LFQ_Orbitrap_AIF_Condition_A_Sample_Alpha_03", 3.04358e6),
    ),
    "spectronaut_report.csv": (1, 6, 0, 0, "lgillet_I150211_008_A", 4302.70458984375),
    "maxquant_peptides.txt": (200, 12, 598, 0, "Intensity BoxCar_02-01_1", None),
    "maxquant_tmt_via_r.csv": (5, 150, 320, 1, "Reporter.intensity.corrected.1.M1R1", 3657.6),
    "directlfq_proteins.tsv": (
        *(200, 5, 0, 1, "HYE124_TTOF6600_64var_lgillet_I150211_009", 2039111.9749794872),
    ),
    "perseus_matrix.txt": (11, 14, 14, 0, "X_02_1", None),
    "skyline_report.tsv": (119, 6, 359, "ALQLLHC[+57]FPLDIR_3", "lgillet_L150206_010.mzML", 140),
    "msstats_input.csv": (458, 6, 421, "AAEEAGVTDVK_2", "3", 77889900),
    "olink_npx.xlsx": (184, 160, 0, "OID01217", "A2", 6.14480091936497),
    "GDS507.soft": (200, 17, 0, "200000_s_at", "GSM11815", 4254),
    "mini.gctx": (6, 6, 0, 1, "LJP007_MCF10A_24H:TRT_CP:BRD-K93918653:3.33", 4.3),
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
    column = frame[sample]
    assert value in (None, column.iloc[gene] if isinstance(gene, int) else column[gene])


FAULTS = SHARED / "faults" / "files"
RIGHT = pd.read_table(FAULTS / "expected.tsv").to_numpy().tolist() if FAULTS.is_dir() else []


@pytest.mark.filterwarnings("error::geneimpute.FileWarning")
@pytest.mark.parametrize(("name", "genes", "samples", "gaps", "first"), RIGHT)
def test_layouts_of_other_tools_fill_and_come_back(tmp_path, name, genes, samples, gaps, first):
    options = {"transpose": name.startswith("samples_in_rows")}
    table = gi.read_table(FAULTS / name, **options)
    assert (*table.values.shape, np.isnan(table.values).sum()) == (genes, samples, gaps)
    assert first in ("-", table.samples[0])
    filled = gi.impute(table, "mean")
    gi.write(filled, tmp_path / name)
    assert gi.read_table(tmp_path / name, **options).values.tobytes() == filled.values.tobytes()
    if name in ("long_report.tsv", "matrix.mtx", "family.soft"):
        return
    before, after = (
        pd.read_csv(
            path, sep="," if name.endswith("csv") else "\t", header=None, dtype=str, na_filter=False
        ).to_numpy()
        for path in (FAULTS / name, tmp_path / name)
    )
    changed = [(old, new) for old, new in zip(before.flat, after.flat, strict=True) if old != new]
    gap_marks = ("", "NA", "NaN", "0", "Filtered")
    assert sum(old in gap_marks for old, _ in changed) == gaps
    assert all(old in gap_marks or float(old) == float(new) for old, new in changed)


@pytest.mark.filterwarnings("error::geneimpute.FileWarning")
@pytest.mark.parametrize(
    ("name", "shape", "gene", "sample"),
    [
        ("fragpipe_tmt_protein.tsv", (60, 6), "P00000", "ctrl_1"),
        ("mq_tmt_sites.txt", (60, 12), "P00000_152", "Reporter intensity corrected 1 TMT1phos___1"),
        ("tmti_abundance_refint.tsv", (60, 6), "P00000", "c1"),
        ("diann_qvalues.tsv", (40, 3), "P00000", "r1"),
        ("plexdia_report.tsv", (60, 9), "P00000", "r1_0"),
        ("sites_new.txt", (150, 3), "P0_15", "Intensity s0"),
    ],
)
def test_layouts_that_no_declaration_foresaw(shared, name, shape, gene, sample):
    frame = gi.read(shared / "faults" / "vendors" / name)
    assert (frame.shape, frame.index[0], frame.columns[0]) == (shape, gene, sample)


def test_public_matrices_read_whole_and_without_a_word(shared):
    for name in ("derisi", "proteomics_onoff", "proteomics_ubilength", "rnaseq_pasilla", "yoshi"):
        path = shared / "data" / f"{name}.tsv.gz"
        with warnings.catch_warnings(action="error"):
            assert list(gi.read(path)) == list(pd.read_table(path, index_col=0, nrows=1))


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
    beside = (tmp_path / f"{name}.samples.tsv").exists()
    for axis in ("genes",) if beside else ("genes", "samples"):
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
        rows = [line.split("\t") for line in beside.read_text("utf-8").splitlines()[1:]]
        kept += map(list, zip(*rows, strict=True))
    for heading, cells in notes(table.annotations.genes + table.annotations.samples):
        assert cells in kept, heading
