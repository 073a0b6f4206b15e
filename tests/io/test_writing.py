"""Every writer, read back by us and by the format's usual library."""

import gzip
import os

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from geneimpute._system.files import atomic
from geneimpute.io.table import Annotation, Annotations
from geneimpute.io.writing import write_results
from references.datasets import synthetic

GENES = ["=SUM(A1)", "NA", "<b>&amp;", 'a "b", c', "Größe 猫", "007", "1-Mar", "_x0041_"]
SAMPLES = ["t 0", "t,1", "7", "a/b"]
VALUES = np.random.default_rng(0).normal(size=(8, 4)) * 10.0 ** np.arange(-12, 12, 3)[:, None]
VALUES[[1, 2, 7], [0, 3, 3]] = np.nan
# A name that is a date must stay text. Reading it gives a warning, which is tested elsewhere.
pytestmark = pytest.mark.filterwarnings("ignore:.*is a date")

FRAME = pd.DataFrame(VALUES, pd.Index(GENES, name="gene"), SAMPLES)
LABELLED = ["tsv", "csv", "gct", "pcl", "xlsx", "h5ad", "parquet"]


def annotated():
    genes = Annotation("symbol", list("ABCDEFGH"), 1), Annotation("length", list("12345678"), 2)
    samples = (Annotation("tissue", ["liver", "liver", "lung", "lung"]),)
    return gi.Table(VALUES, GENES, SAMPLES, annotations=Annotations(genes, samples))


@pytest.mark.parametrize(
    "name",
    [*(f"x.{ending}" for ending in LABELLED), "x.CSV.gz", "x.gct.bz2", "x.xz", "series_matrix.txt"],
)
def test_round_trip(tmp_path, name):
    gi.write(FRAME, tmp_path / name)
    again = gi.read(tmp_path / name)
    assert (list(again.index), list(again.columns)) == (GENES, SAMPLES)
    assert again.to_numpy().tobytes() == VALUES.tobytes()


@pytest.mark.parametrize("ending", ["npy", "h5ad", "parquet"])
def test_typed_formats_keep_float32(tmp_path, ending):
    single = VALUES.astype(np.float32)
    gi.write(single, tmp_path / f"x.{ending}")
    assert gi.read_table(tmp_path / f"x.{ending}").values.tobytes() == single.tobytes()


@pytest.mark.parametrize("ending", LABELLED)
def test_annotations_survive(tmp_path, ending):
    path = tmp_path / f"x.{ending}"
    gi.write(gi.impute(annotated(), "mean"), path)
    again = gi.read_table(path)
    assert again.samples == SAMPLES
    assert again.gene_annotations().symbol.tolist() == list("ABCDEFGH")
    assert again.gene_annotations().length.tolist() == list("12345678")
    plain = ending in ("tsv", "csv")
    notes = pd.read_table(f"{path}.samples.tsv") if plain else again.sample_annotations()
    assert notes.tissue.tolist() == ["liver", "liver", "lung", "lung"]


def test_a_plain_table_keeps_its_layout(tmp_path):
    text = "entrez\tgene\ta\tnote\tb\ngroup\t\tx\t\ty\n1\tg1\t1.5\tfirst\tNA\n2\tg2\t2\tsecond\t3\n"
    (tmp_path / "in.tsv").write_text(text)
    gi.write(gi.read_table(tmp_path / "in.tsv", id_column="gene"), tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == text


def test_a_transposed_file_is_written_its_own_way_round(tmp_path):
    (tmp_path / "in.csv").write_text("sample,tissue,g1,g2\ns1,liver,1,NA\ns2,lung,3,4\n")
    table = gi.read_table(tmp_path / "in.csv", transpose=True)
    gi.write(gi.impute(table, "mean"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "sample,tissue,g1,g2\ns1,liver,1,4\ns2,lung,3,4\n"
    gi.write(table, tmp_path / "out.gct")
    assert gi.read_table(tmp_path / "out.gct").genes == ["g1", "g2"]


def test_what_a_format_cannot_hold_or_mark_gets_a_warning(tmp_path):
    with pytest.warns(gi.FileWarning, match="no place for the annotations symbol, length, tissue"):
        gi.write(annotated(), tmp_path / "x.npy")
    notes = Annotations((Annotation("weight", list("12345678"), 1),), format="gct")
    with pytest.warns(gi.FileWarning, match="weight look like data"):
        gi.write(gi.Table(VALUES, GENES, SAMPLES, annotations=notes), tmp_path / "x.tsv")


def test_other_libraries_read_ours(tmp_path):
    anndata = pytest.importorskip("anndata")
    for ending in [*LABELLED, "npy"]:
        gi.write(FRAME, tmp_path / f"x.{ending}")
    text = {"index_col": 0, "converters": {0: str}, "float_precision": "round_trip"}
    for values in (
        pd.read_table(tmp_path / "x.tsv", **text),
        pd.read_csv(tmp_path / "x.csv", **text),
        pd.read_table(tmp_path / "x.gct", skiprows=2, **text).drop(columns="Description"),
        pd.read_excel(tmp_path / "x.xlsx", index_col=0, engine="openpyxl"),
        pd.read_parquet(tmp_path / "x.parquet"),
        anndata.read_h5ad(tmp_path / "x.h5ad").X.T,
        np.load(tmp_path / "x.npy"),
    ):
        assert np.array_equal(values, VALUES, equal_nan=True)


def test_we_read_other_libraries(tmp_path):
    frame = FRAME.iloc[1:7]
    frame.to_parquet(tmp_path / "indexed.parquet")
    frame.reset_index().to_parquet(tmp_path / "flat.parquet")
    frame.to_excel(tmp_path / "x.xlsx", startrow=2, startcol=1, engine="openpyxl")
    for name in ("indexed.parquet", "flat.parquet", "x.xlsx"):
        pd.testing.assert_frame_equal(gi.read(tmp_path / name), frame, rtol=1e-15, atol=0)
    np.save(tmp_path / "x.npy", np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)))
    assert gi.read_table(tmp_path / "x.npy").values.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_a_name_stays_text_in_a_workbook(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    gi.write(FRAME, tmp_path / "x.xlsx")
    cell = openpyxl.load_workbook(tmp_path / "x.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=SUM(A1)", "s")


def test_choosing_a_sheet(tmp_path):
    path, frame = tmp_path / "x.xlsx", FRAME.iloc[1:7]
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"About": ["a study"]}).to_excel(book, sheet_name="readme", index=False)
        frame.to_excel(book, sheet_name="raw")
        frame.iloc[:5].to_excel(book, sheet_name="Kept")
    with pytest.raises(gi.InputError, match=r"several sheets hold numbers \('raw', 'Kept'\)"):
        gi.read(path)
    assert (len(gi.read(path, sheet="kept")), len(gi.read(path, sheet=2))) == (5, 6)


def test_an_h5ad_file_keeps_all_but_the_filled_layer(tmp_path):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(np.ones((4, 8)), layers={"log": VALUES.T}, uns={"study": "x"})
    data.obsm["X_pca"], data.obs["age"] = np.eye(4), [1, 2, 3, 4]
    data.write_h5ad(tmp_path / "in.h5ad")
    filled = gi.impute(gi.read_table(tmp_path / "in.h5ad", layer="log"), "zero")
    gi.write(filled, tmp_path / "out.h5ad")
    again = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert np.array_equal(again.layers["log"], np.nan_to_num(VALUES.T))
    assert (again.X == 1).all()
    assert (again.obsm["X_pca"] == np.eye(4)).all()
    assert (again.uns["study"], again.obs.age.tolist()) == ("x", [1, 2, 3, 4])


def test_compressed_blocks_are_one_file_at_any_thread_count(tmp_path):
    values = synthetic(30_000, 10)
    for threads in (1, 2):
        gi.write(values, tmp_path / f"{threads}.tsv.gz", threads=threads)
    packed = (tmp_path / "1.tsv.gz").read_bytes()
    assert packed == (tmp_path / "2.tsv.gz").read_bytes()
    assert gzip.decompress(packed).count(b"\n") == 30_001
    assert np.array_equal(gi.read(tmp_path / "1.tsv.gz"), values, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "message"), [("x.rds", "cannot be written"), ("x.xlsx.gz", "only text formats")]
)
def test_a_misleading_name_is_refused(tmp_path, name, message):
    with pytest.raises(gi.InputError, match=message):
        gi.write(FRAME, tmp_path / name)
    assert not os.listdir(tmp_path)


def test_a_failed_write_leaves_the_old_file_alone(tmp_path):
    def interrupted():
        with atomic(tmp_path / "x.tsv") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "x.tsv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert os.listdir(tmp_path) == ["x.tsv"]
    assert (tmp_path / "x.tsv").read_text() == "old"


def test_results_too_long_for_a_sheet_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("geneimpute.io.formats.workbook.MOST_ROWS", 3)
    write_results(tmp_path / "fits.xlsx", pd.DataFrame({"p": [0.1, 0.2]}))
    with pytest.raises(gi.InputError, match="too few for this table"):
        write_results(tmp_path / "long.xlsx", pd.DataFrame({"p": [0.1, 0.2, 0.3]}))
    assert [path.name for path in tmp_path.iterdir()] == ["fits.xlsx"]


@pytest.mark.parametrize("ending", ["tsv", "npy"])
@pytest.mark.parametrize("kind", ["int64", "float16", ">f8", "columns", "reversed", "lists"])
def test_a_table_built_by_hand_may_hold_any_array(tmp_path, kind, ending):
    plain = np.array([[1.0, 2, 3], [4, 6, 5]])
    others = {
        "columns": np.asfortranarray(plain),
        "reversed": plain[:, ::-1],
        "lists": plain.tolist(),
    }
    values = others[kind] if kind in others else plain.astype(kind)
    gi.write(gi.Table(values, ["g1", "g2"], ["a", "b", "c"]), tmp_path / f"x.{ending}")
    assert np.array_equal(gi.read(tmp_path / f"x.{ending}"), values)
