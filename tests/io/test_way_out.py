"""Nothing is lost or left misleading by an output, and other programs open ours."""

import csv
import os
import shutil
import subprocess
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from geneimpute.io import FileNote
from geneimpute.io.table import Annotation, Annotations
from geneimpute.io.writing import write_results
from tests.command import ROOT, run, save_matrix, start

MEAN = "--method", "mean"


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return save_matrix("in.tsv")


def test_formulas_are_text_in_csv_and_read_back():
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /C x'!A0", "'=1+1", " =A1"]
    ordinary = ["-", "+", "+Dox", "-/-", "-1e-5", "'quoted'", "5'UTR", "(+)-catechin"]
    names = formulas + ordinary
    gi.write(pd.DataFrame(np.random.default_rng(0).normal(size=(14, 14)), names, names), "x.csv")
    write_results("results.csv", pd.DataFrame({"gene": names}))
    for path in ("x.csv", "results.csv"):
        cells = [row[0] for row in csv.reader(Path(path).read_text().splitlines())][1:]
        assert cells == ["'" + name for name in formulas] + ordinary
    again = gi.read("x.csv")
    assert list(again.index) == list(again.columns) == names


def test_standard_input_and_a_protected_file_are_kept():
    before = Path("in.tsv").read_bytes()
    with open("in.tsv") as stream:
        said = start("impute", "-", "-o", "in.tsv", *MEAN, stdin=stream).communicate()[1]
    assert "in.tsv is an input" in said
    shutil.copy("in.tsv", "out.tsv")
    os.chmod("out.tsv", 0o444)
    assert "write-protected" in run("impute", "in.tsv", "-o", "out.tsv").stderr
    assert Path("in.tsv").read_bytes() == Path("out.tsv").read_bytes() == before


def test_an_older_side_file_goes_unless_it_is_an_input(frame):
    notes = Annotations(samples=(Annotation("group", list("xxxyyy")),))
    gi.write(gi.Table(frame.values, frame.index, frame.columns, annotations=notes), "out.tsv")
    done = run("impute", "in.tsv", "-o", "out.tsv", "--groups", "out.tsv.samples.tsv")
    assert "is an input" in done.stderr
    gi.write(frame, "out.tsv")
    assert sorted(os.listdir()) == ["in.tsv", "out.tsv"]


@pytest.mark.parametrize("ending", ["xlsx", "parquet"])
def test_results_take_the_format_of_their_ending(ending):
    write_results(
        f"x.{ending}", pd.DataFrame({"gene": ["=a", "b"], "n": np.arange(2), "error": [0.5, None]})
    )
    found = pd.read_excel("x.xlsx") if ending == "xlsx" else pd.read_parquet("x.parquet")
    expected = pd.DataFrame({"gene": ["=a", "b"], "n": [0, 1], "error": [0.5, np.nan]})
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(gi.InputError, match=r"cannot be written as \.h5ad"):
        write_results("x.h5ad", pd.DataFrame({"gene": ["a"]}))


def test_every_subcommand_and_the_batch_say_what_was_taken_for_what(frame):
    os.mkdir("in")
    table = frame.abs().fillna(0).add_prefix("LFQ intensity ").assign(Score=7)
    table.rename_axis("Protein IDs").to_csv("in/p.txt", sep="\t")
    for line in (["inspect"], ["impute", "-o", "o.tsv", *MEAN], ["nmf", "-r", 2]):
        said = run(*line, "in/p.txt").stderr
        assert f"taken for gaps: {frame.isna().sum().sum()} zeros" in said
        assert "not taken for data: Score" in said
    run("batch", "in", "-o", "out", *MEAN)
    assert "zeros; not taken for data: Score" in Path("out/batch-summary.tsv").read_text()


def test_some_columns_of_an_h5ad_file_keep_all_the_rest(frame):
    anndata = pytest.importorskip("anndata")
    data = anndata.AnnData(frame.T, layers={"twice": 2 * frame.T.values}, uns={"study": "x"})
    data.obsm["pca"], data.raw = np.eye(6), data.copy()
    data.obs["age"] = pd.array([1, None, 3, 4, 5, 6], "Int64")
    data.obs["note"] = pd.array(list("abcde") + [None], "string")  # noqa: RUF005
    with anndata.settings.override(allow_write_nullable_strings=True):
        data.write_h5ad("in.h5ad", compression="gzip", convert_strings_to_categoricals=False)
    done = run("impute", "in.h5ad", "-o", "out.h5ad", "--columns", "s1,s2,s3", "--method", "zero")
    assert done.exit_code == 0, done.stderr
    again = anndata.read_h5ad("out.h5ad", backed="r")
    expected = frame.fillna(dict.fromkeys(["s1", "s2", "s3"], 0)).T
    assert np.array_equal(again.X, expected, equal_nan=True)
    assert again.X.compression == "gzip"
    layers = [name for name in again.layers if name]  # anndata 0.14 lists X as None
    assert (layers, list(again.obsm), again.uns["study"]) == (["twice"], ["pca"], "x")
    assert again.raw.shape == data.shape
    pd.testing.assert_frame_equal(again.obs, data.obs)
    assert "layers/twice, obsm/pca" in run("impute", "in.h5ad", "-o", "out.gct", *MEAN).stderr


def test_other_sheets_are_named_and_a_stray_cell_costs_nothing(frame):
    with pd.ExcelWriter("x.xlsx", engine="openpyxl") as book:
        frame.to_excel(book, sheet_name="data")
        book.sheets["data"]["ZZ60000"] = "oops"
        book.book.create_sheet("Methods")["A1"] = "text"
    tracemalloc.start()
    with pytest.warns(gi.FileWarning, match="ZZ60000"), pytest.warns(FileNote, match="'Methods'"):
        again = gi.read("x.xlsx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    pd.testing.assert_frame_equal(again, frame)
    assert peak < 30e6


def test_a_range_of_ids_in_parquet(frame):
    frame.set_axis(pd.RangeIndex(100, 140, name="entrez")).to_parquet("x.parquet")
    assert list(gi.read("x.parquet").index) == list(range(100, 140))


@pytest.mark.parametrize("name", ["x.gctx", "x.soft", "x.soft.gz", "x.mtx", "x.mtx.gz"])
def test_round_trip(frame, name):
    gi.write(frame, name)
    pd.testing.assert_frame_equal(gi.read(name), frame, check_names=False, rtol=0)


def test_gzip_is_one_member():
    gi.write(np.random.default_rng(0).random((30_000, 10)), "x.tsv.gz")
    unpacker = zlib.decompressobj(31)
    assert unpacker.decompress(Path("x.tsv.gz").read_bytes()).count(b"\n") == 30_001
    assert (unpacker.eof, unpacker.unused_data) == (True, b"")


def test_gct_has_no_repeated_annotation(frame):
    notes = Annotations(samples=(Annotation("trait", list("abcdef")),) * 2)
    gi.write(gi.Table(frame.values, frame.index, frame.columns, annotations=notes), "x.gct")
    assert [note.name for note in gi.read_table("x.gct").annotations.samples] == [
        "trait",
        "trait.1",
    ]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.skipif(not os.environ.get("GENEIMPUTE_FUZZ"), reason="GEOquery is slow to load")
def test_geoquery_and_r_open_ours(frame):
    for name in ("x_series_matrix.txt", "x.tsv.gz"):
        gi.write(frame, name)
    script = f"""
        if (!requireNamespace("GEOquery", quietly = TRUE)) quit(status = 77)
        series <- function(path) dim(GEOquery::getGEO(filename = path, getGPL = FALSE))
        cat(series("x_series_matrix.txt"), series("{ROOT / "examples" / "series_matrix.txt"}"),
            length(readLines(gzcon(file("x.tsv.gz", "rb")))))
    """
    Path("check.R").write_text(script)
    done = subprocess.run(["Rscript", "check.R"], capture_output=True, text=True, check=False)
    if done.returncode == 77:
        pytest.skip("needs GEOquery")
    assert done.stdout.split() == ["40", "6", "250", "36", "41"], done.stderr


def test_hdf5_keeps_its_user_block_links_and_scales(frame):
    h5py = pytest.importorskip("h5py")
    with h5py.File("in.h5", "w", userblock_size=512) as file:
        file["values"], file["ids"], file["alias"] = (
            frame.values,
            range(40),
            h5py.SoftLink("values"),
        )
        file["ids"].make_scale("genes")
        file["values"].dims[0].attach_scale(file["ids"])
    done = run("impute", "in.h5", "-o", "out.h5")
    assert done.exit_code == 0, done.stderr
    with h5py.File("out.h5") as file:
        assert not np.isnan(file["alias"][()]).any()
        assert (file["values"].dims[0][0].name, file.userblock_size) == ("/ids", 512)
        assert isinstance(file.get("alias", getlink=True), h5py.SoftLink)


def test_a_read_only_zarr_store_gives_a_writable_one(frame):
    pytest.importorskip("zarr").save_array("in.zarr", frame.values)
    os.chmod("in.zarr", 0o555)
    assert run("impute", "in.zarr", "-o", "out.zarr").exit_code == 0
    assert os.stat("out.zarr").st_mode & 0o200
    os.chmod("in.zarr", 0o755)
