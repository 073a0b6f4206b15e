"""What a reader learns besides the numbers: units, fuller ids, and ids that became dates."""

import gzip
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from geneimpute.io.grid import ReadAhead
from tests.command import read_sparse, run

pytestmark = pytest.mark.filterwarnings("error::geneimpute.FileWarning")

OLINK = (
    "My study|v1\nNPX data\nPanel|X|X|X\nAssay|IL6|IL8|Plate ID\nOlinkID|OID1|OID2|\n\n"
    "s1|1.5|No Data|p1\ns2|2.5|-3|p1\ns3|3.5|0|p2\n\nLOD|0.5|0.25|\nMissing Data freq.|0%|33%|\n"
)
SITES = (
    "Proteins|Positions within proteins|Intensity a|Intensity b\nP_1|5|1|2\nP_1|9|3|4\nQ|5|5|6\n"
)


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "x.txt").write_text(text.replace("|", "\t"))
        return gi.read_table(tmp_path / "x.txt", **options)

    return read


def stated(frame):
    return frame.attrs.get("units", {}).get("name")


@pytest.mark.parametrize(
    ("text", "options", "units"),
    [
        ("gene|a|b\nx|1|2\n", {}, None),
        (SITES, {}, "linear"),
        (
            "Protein IDs|LFQ intensity a|iBAQ a|Peptides a\nP|5|6|2\n",
            {"columns": "iBAQ *"},
            "linear",
        ),
        ("Protein IDs|LFQ intensity a|iBAQ a|Peptides a\nP|5|6|2\n", {"columns": "Pep*"}, None),
        ("Accession|Abundances (Scaled): F1: x\nP|66.3\n", {}, "linear"),
        ("Run|Protein.Group|PG.MaxLFQ|RT\na|P|5|1.5\n", {}, "linear"),
        ("Run|Protein.Group|PG.MaxLFQ|RT\na|P|5|1.5\n", {"columns": "RT"}, None),
        ("LFQ intensity a|Protein IDs\n#!{Type}E|T\n25.5|P\n", {}, None),
        ("g1|5\ng2|7\n__no_feature|900\n", {}, "counts"),
        ("Hybridization REF|a|b\nid|Beta_value|Beta_value\ncg1|0.1|0.2\n", {}, "proportion"),
        (OLINK, {}, "log2"),
        (OLINK.replace("NPX data", "Quantified"), {}, None),
        (
            "^DATASET = x\n!dataset_value_type = log10 ratio\n!dataset_table_begin\n"
            "ID_REF|GSM1\na|0.5\n!dataset_table_end\n",
            {},
            "log10",
        ),
    ],
)
def test_units(read, text, options, units):
    table = read(text, **options)
    assert stated(table.to_frame()) == units
    for same in table.flipped(), table.wrap(table.values), table.only_genes(np.array([0])):
        assert stated(same.to_frame()) == units


@pytest.mark.parametrize(
    ("uns", "units"),
    [
        ({}, None),
        *(
            ({"log1p": {"base": base}}, units)
            for base, units in ((None, "ln"), (2, "log2"), (10, "log10"), (3, None))
        ),
        ({"log1p": {}}, "ln"),
    ],
)
def test_an_h5ad_file_s_logs(tmp_path, uns, units):
    from scipy import sparse

    cells, path = sparse.csr_matrix(np.eye(3)), tmp_path / "x.h5ad"
    pytest.importorskip("anndata").AnnData(cells, layers={"counts": cells}, uns=uns).write_h5ad(
        path
    )
    assert stated(gi.read(path)) == read_sparse(path).units == units
    assert stated(gi.read(path, layer="counts")) is None


def test_olink_s_samples_are_its_rows(read, tmp_path):
    table = read(OLINK)
    assert (table.genes, table.samples) == (["OID1", "OID2"], ["s1", "s2", "s3"])
    assert np.array_equal(table.values, [[1.5, 2.5, 3.5], [np.nan, -3, 0]], equal_nan=True)
    assert table.gene_annotations().Assay.tolist() == ["IL6", "IL8"]
    assert table.sample_annotations()["Plate ID"].tolist() == ["p1", "p1", "p2"]
    assert read(OLINK, transpose=True).genes == table.genes


def test_a_site_s_id_has_its_position_and_the_file_comes_back_as_it_was(read, tmp_path):
    table = read(SITES)
    assert table.genes == ["P_1_5", "P_1_9", "Q_5"]
    gi.write(table, tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == SITES.replace("|", "\t")
    filled = gi.fit(table, "mean").transform(read(SITES.replace("P_1|5|1|2\n", "")))
    gi.write(filled, tmp_path / "out.tsv")
    assert sorted(gi.read(tmp_path / "out.tsv").index) == table.genes
    assert read(SITES, id_column="Proteins").genes == ["P_1", "P_1", "Q"]


@pytest.mark.parametrize(
    ("heading", "others", "first"),
    [("Protein", 8, "x_1"), ("Protein", 9, "x"), ("Peptide", 30, "x_1")],
)
def test_ids_of_any_table_are_made_fuller_if_enough_repeat(read, heading, others, first):
    rows = "".join(f"g{row}|1|{row}.5|{row}.25\n" for row in range(others))
    assert read(f"{heading}|Position|a|b\nx|1|1.5|2.5\nx|2|3.5|4.5\n{rows}").genes[0] == first


def test_several_id_columns_on_the_command_line(tmp_path):
    (tmp_path / "x.csv").write_text("gene,kind,a,b\nx,u,1.5,2\nx,v,3,4.5\n")
    for flags in (["--id-column", "kind,gene"], ["--id-column", "kind", "--id-column", "gene"]):
        assert "u_x, v_x" in run("inspect", tmp_path / "x.csv", *flags).stdout


@pytest.mark.parametrize("ending", ["tsv", "gct", "xlsx", "h5ad", "parquet", "mtx"])
@pytest.mark.parametrize("date", ["2-Sep", "Mar-01", "2024-09-02", "9/2/2024", "02.Sep"])
def test_a_gene_that_became_a_date(tmp_path, ending, date):
    frame = pd.DataFrame(np.eye(4)[:, :2], ["Oct-4", "SEPT2", "2-Sepx", "7"], ["a", "b"])
    gi.write(frame, path := tmp_path / f"x.{ending}")
    gi.read(path)
    gi.write(frame.rename({"7": date}), path)
    with pytest.warns(gi.FileWarning, match=f"gene name {date} is a date"):
        gi.read(path)


def test_the_encoding_applies_to_a_sample_sheet_too(tmp_path):
    (tmp_path / "x.csv").write_text("gene,a,b,c,d\nx,1.5,2,3,4\ny,2.5,1,5,6\n")
    (tmp_path / "g.csv").write_text("a,né\nb,né\nc,âgé\nd,âgé\n", "cp1252")
    line = ["select", tmp_path / "x.csv", "--labels", tmp_path / "g.csv"]
    assert "--encoding" in run(*line).stderr
    assert "âgé" in run(*line, "--encoding", "cp1252").stdout
    assert gi.read_labels(tmp_path / "g.csv", ["a"], encoding="cp1252") == ["né"]


def test_annotations_of_an_hdf5_file_count_toward_the_limit(tmp_path):
    h5py = pytest.importorskip("h5py")
    gi.write(np.eye(3), tmp_path / "x.gctx")
    with h5py.File(tmp_path / "x.gctx", "r+") as file:
        file.create_dataset("0/META/ROW/large", (10**8,), "f8", chunks=True)
    with pytest.raises(gi.InputError, match=r"0\.8 GB or more, past the limit"):
        gi.read(tmp_path / "x.gctx", max_gb=0.1)


def test_a_sparse_matrix_that_points_outside_itself_is_refused(tmp_path):
    from scipy import sparse

    path = tmp_path / "x.h5ad"
    pytest.importorskip("anndata").AnnData(sparse.csr_matrix(np.eye(3))).write_h5ad(path)
    with pytest.importorskip("h5py").File(path, "r+") as file:
        file["X/indices"][1] = 2 * 10**9
    for reader in (gi.read, read_sparse):
        with pytest.raises(gi.InputError, match="damaged"):
            reader(path)


@pytest.mark.parametrize(
    "text",
    [b"g\ta\n" + b"1\n" * 10**7, b"g" + b"\ta" * 10**7 + b"\nx\t1\n"],
    ids=["lines", "fields"],
)
def test_very_many_lines_or_fields_are_refused_before_they_are_indexed(tmp_path, text):
    (tmp_path / "x").write_bytes(text)
    tracemalloc.start()
    with pytest.raises(gi.InputError, match=r"the index of .* past the limit"):
        gi.read(tmp_path / "x", max_gb=0.03, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


@pytest.fixture(scope="module")
def large():
    values = np.random.default_rng(0).normal(size=(40_000, 30)).round(6)
    frame = pd.DataFrame(values).add_prefix("s").add_prefix("g", axis=0).rename_axis("gene")
    return frame, frame.to_csv(sep="\t", lineterminator="\n")


@pytest.mark.parametrize(
    ("change", "used"),
    [
        (lambda text: text, True),
        (lambda text: "A title\n\n" + text.replace("\n", "\r\n"), True),
        (lambda text: text.replace("\n", "\r"), True),
        (lambda text: text.replace("\ng9\t", "\n# a note\ng9\t"), False),
        (lambda text: text.replace(".", ","), False),
    ],
)
def test_parsing_while_unpacking_changes_nothing(tmp_path, monkeypatch, large, change, used):
    (frame, text), results, result = large, [], ReadAhead.result
    (tmp_path / "x.gz").write_bytes(gzip.compress(change(text).encode(), 1))
    # However slow the machine, the worker does all that it is given.
    monkeypatch.setattr(
        ReadAhead,
        "advance",
        lambda self, content, size: self._step(content[: size + 128], len(content)),
    )
    monkeypatch.setattr(
        ReadAhead, "result", lambda *given: results.append(result(*given)) or results[-1]
    )
    pd.testing.assert_frame_equal(gi.read(tmp_path / "x.gz", threads=2), frame, rtol=0)
    assert any(results) == used


def test_a_packed_file_on_any_threads_and_with_a_fault(tmp_path, large):
    frame, text = large
    halves = (text[:999_999], text[999_999:])
    (tmp_path / "x.gz").write_bytes(b"".join(gzip.compress(half.encode(), 1) for half in halves))
    for threads in (1, 2, 5):
        pd.testing.assert_frame_equal(gi.read(tmp_path / "x.gz", threads=threads), frame, rtol=0)
    (tmp_path / "x.gz").write_bytes(gzip.compress(text.replace("\ng77\t", "\ng77\tx").encode(), 1))
    with pytest.raises(gi.InputError, match="line 79, gene 'g77', sample 's0'"):
        gi.read(tmp_path / "x.gz", threads=2)
