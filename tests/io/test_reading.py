"""Text files as people save them: each reads like the clean one, or gets a message."""

import bz2
import gzip
import lzma
import warnings

import numpy as np
import pytest

import geneimpute as gi

pytestmark = pytest.mark.filterwarnings("error::geneimpute.FileWarning")

CLEAN = "gene\ta\tb\tc\nTP53\t1.5\t-2\tNA\nNA\t0\t3.25\t4\nTP53\t\t1e-3\t7.5\nMYC\t8.5\t9\t10.75\n"
VALUES = np.array([[1.5, -2, np.nan], [0, 3.25, 4], [np.nan, 1e-3, 7.5], [8.5, 9, 10.75]])
GENES = ["TP53", "NA", "TP53", "MYC"]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "matrix.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return gi.read_table(path, **options)

    return read


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAME = {
    "clean": CLEAN,
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", " , "),
    "semicolons": CLEAN.replace("\t", ";"),
    "decimal commas": CLEAN.replace("\t", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(".", ","),
    "spaces": CLEAN.replace("\t\t", "\tNA\t").replace("\t", "   "),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\t\t\t\n\n"),
    "title": "Expression in liver, 2024\n\n" + CLEAN,
    "padded title": "Expression in liver\t\t\t\n" + CLEAN,
    "comments": "# made by a script\n" + CLEAN + "# the end\n",
    "sep line": "sep=;\n" + CLEAN.replace("\t", ";"),
    "quotes": each_line(lambda line: '"' + line.replace("\t", '","') + '"'),
    "trailing separators": each_line(lambda line: line + "\t\t"),
    "leading separator": each_line(lambda line: "\t" + line),
    "R's short header": CLEAN.removeprefix("gene\t"),
    "short header, trailing separators": each_line(lambda line: line + "\t", CLEAN[5:]),
    "short header, trailing in rows": "a\tb\tc\n" + each_line(lambda line: line + "\t", CLEAN[11:]),
    "Perseus, with a title": "My study\n\n" + CLEAN.replace("c\n", "c\n#!{Type}T\tE\tE\tE\n"),
    "empty corner": CLEAN.removeprefix("gene"),
    "a row of groups": CLEAN.replace("c\n", "c\ngroup\t1\t1\t2\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
} | {mark: CLEAN.replace("\tNA", "\t" + mark) for mark in ("NaN", "null", "#N/A", "n/a", " ")}


@pytest.mark.parametrize("name", SAME)
def test_reads_like_the_clean_file(read, name):
    table = read(SAME[name])
    assert (table.genes, table.samples) == (GENES, ["a", "b", "c"])
    assert np.array_equal(table.values, VALUES, equal_nan=True)


REFUSED = {
    "the file is empty": "",
    "a header but no rows": "gene\ta\tb\n",
    "line 3, gene 'NA', sample 'b': 'high' is not a number": CLEAN.replace("3.25", "high"),
    "line 5, gene 'MYC', sample 'a': '-Inf' is infinite": CLEAN.replace("8.5", "-Inf"),
    "sample 'b': '#DIV/0!' is not a number": "gene,a,b\nx,1,#DIV/0!\ny,2,#DIV/0!\n",
    "line 5 .'MYC'. has 3 fields where the header has 4": CLEAN[:-7],
    "line 3 .'NA'. has 5 fields": CLEAN.replace("\t4\n", "\t4\t5\n"),
    "compressed file is cut off": gzip.compress(CLEAN.encode())[:-12],
    "compressed file is damaged": gzip.compress(CLEAN.encode())[:-8] + bytes(8),
    "line 5 is not UTF-8": CLEAN.replace("MYC", "Mü").encode("cp1252"),
    "not UTF-8 text: save it as UTF-8, or name its `encoding`": CLEAN.encode("utf-16"),
    "may mark decimals or thousands": "gene\ta\tb\nx\t1,234\t12\ny\t5\t2,500\n",
    "'Total', sums up the table": CLEAN + "Total\t10\t10.251\t22.25\n",
    "line 1 holds numbers where sample names are expected": CLEAN.partition("\n")[2],
    "may be labels or data": "a\tb\n5\t1\n3\t2\n4\t9\n",
    "declares 5 rows x 2 samples, but the file has 4": "#1.2\n5\t2\n" + CLEAN,
    "series matrix is cut off": '!Series_title\t"x"\n!series_matrix_table_begin\n' + CLEAN,
    "CLS file holds the classes of 3 samples": "3 2 1\n# x y\n0 0 1\n",
    "cut off, damaged or not a workbook": b"PK\x03\x04" + bytes(50),
    "is mzTab, which geneimpute does not read": "COM\tx\nMTD\tmzTab-version\t1.0.0\n",
    "is R's own format": gzip.compress(b"X\n\0\0\0\3" + bytes(50)),
    "SOFT file is cut off": "^SAMPLE = GSM1\n!sample_table_begin\nID_REF\tVALUE\na\t1\n",
    "cut off, damaged or not a Parquet": b"PAR1\x15" + bytes(50),
    "cut off, damaged or not an h5ad": b"\x89HDF\r\n\x1a\n" + bytes(50),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused_with_cause_and_place(read, message):
    with pytest.raises(gi.InputError, match=f"matrix.txt: .*{message}"):
        read(REFUSED[message])


def test_a_file_cut_after_a_separator_gets_a_warning(read):
    with pytest.warns(gi.FileWarning, match="line 5 .* may be cut off"):
        read(CLEAN[:-6])


def test_annotation_columns_are_not_data(read):
    table = read(
        "Geneid,Chr,Start,Length,s1,symbol,s2\n"
        'e1,1,100,50,5,"A, ""the"" first",6\ne2,X,900,70,7,"two\nlines",8\n'
    )
    assert (table.samples, table.values.tolist()) == (["s1", "s2"], [[5, 6], [7, 8]])
    notes = table.gene_annotations()
    assert list(notes) == ["Chr", "Start", "Length", "symbol"]
    assert notes.symbol.tolist() == ['A, "the" first', "two\nlines"]


def test_lists_of_numbers_in_a_cell_do_not_decide_the_separator(read):
    rows = (f"p{row},{row}.5,1.5,{';'.join('7' * (8 + row))}\n" for row in range(9))
    table = read("protein,a,b,peptide_ids\n" + "".join(rows))
    assert (table.samples, table.values[8, 0]) == (["a", "b"], 8.5)


@pytest.mark.parametrize(("separator", "mark"), [("\t", "."), (";", "."), (";", ","), (",", ".")])
def test_a_mark_that_may_group_thousands_is_asked_about_in_any_dialect(read, separator, mark):
    def table(cells):
        return "gene|a\n".replace("|", separator) + "".join(
            f"g{row}{separator}{cell.replace('.', mark)}\n" for row, cell in enumerate(cells)
        )

    plain, grouped = ["7", "35", "120", "348", "560", "999"], [f"{n}.2{n}4" for n in range(1, 7)]
    with pytest.raises(gi.InputError, match="may mark decimals or thousands"):
        read(table(plain + grouped))
    for others in (plain[:2], ["999"] * 6, [*plain, "1200"], [*plain, "0.125"], [*plain, "2.5"]):
        assert read(table(grouped + others)).values[0, 0] == 1.214


def test_numbers_as_labels(read):
    table = read("ID_REF\t0\t7\t14\n007\t1.5\t2\t3\n5\t4\t5\t6\n")
    assert (table.genes, table.samples) == (["007", "5"], ["0", "7", "14"])


def test_options(read):
    assert read(CLEAN, columns=["a", "C*"]).samples == ["a", "c"]
    assert read(CLEAN, annotations="b").gene_annotations().b.tolist() == ["-2", "3.25", "1e-3", "9"]
    assert np.array_equal(read(CLEAN, transpose=True).values, VALUES.T, equal_nan=True)
    assert np.isnan(read(CLEAN, zero_missing=True).values[1, 0])
    marked = read(CLEAN.replace("3.25", "n.d."), missing=["N.D.", -2])
    assert np.isnan(marked.values[:, 1]).tolist() == [True, True, False, False]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16").genes == GENES
    assert read("x\t1\t2\t3\n" + CLEAN, skip_lines=1).genes == GENES
    assert read("1.5,2\n3,4\n", header=False).values.tolist() == [[1.5, 2], [3, 4]]
    assert read("a\tb\n5\t1\n3\t2\n", id_column="none").values.tolist() == [[5, 1], [3, 2]]
    assert read("gene\ta\nx\t1,234\n", decimal=",").values.tolist() == [[1.234]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "d"}, "no column with 'd': there are 'gene', 'a'"),
        ({"sheet": 1}, "sheet applies to workbook files only"),
        ({"colums": "a"}, "colums is not an option of the reader"),
        ({"encoding": "klingon"}, "must name a text encoding"),
    ],
)
def test_wrong_options(read, options, message):
    with pytest.raises(gi.InputError, match=message):
        read(CLEAN, **options)


def test_the_size_limit_holds_before_reading_and_while_unpacking(read, tmp_path):
    with open(tmp_path / "huge.tsv", "wb") as file:
        file.truncate(5 * 10**9)
    with pytest.raises(gi.InputError, match="5 GB or more, past the limit of 4 GB"):
        gi.read(tmp_path / "huge.tsv")
    with pytest.raises(gi.InputError, match=r"the file takes .* past the limit"):
        read(gzip.compress(b"g\t1\n" * 10**6), max_gb=0.001)
    with pytest.raises(gi.InputError, match="a matrix of 100,000 x 2 takes"):
        read("gene\ta\n" + "g\t1\n" * 10**5, max_gb=0.001)


def test_a_fault_far_down_a_large_file_is_found_on_any_threads(read, isa):
    rows = [f"g{row}" + f"\t{row}.5" * 8 for row in range(20_000)]
    head = "gene\t" + "\t".join("abcdefgh") + "\n"
    for threads in (1, 2):
        values = read(head + "\n".join(rows), threads=threads).values
        assert (values == np.arange(20_000)[:, None] + 0.5).all()
    rows[17_777] += "x"
    with pytest.raises(gi.InputError, match="line 17779, gene 'g17777', sample 'h'"):
        read(head + "\n".join(rows))


@pytest.fixture
def labels(tmp_path):
    def labels(text, **options):
        (tmp_path / "labels.txt").write_text(text)
        return gi.read_labels(tmp_path / "labels.txt", ["a", "b", "c"], **options)

    return labels


@pytest.mark.parametrize(
    "text",
    [
        "sample\tclass\nc\ty\na\tx\nb\tx\nd\tz\n",
        "A;x\r\nB;x\r\nC;y\r\n",
        "My design\n\nage,name,Group\n1,a,x\n2,b,x\n3,c,y\n",
        "x\nx\ny\n",
        "class\nx\nx\ny\n",
        "3 2 1\n# x y\n0 0 1 \n\n",
        "3 2 1\n#y x\nx x y\n",
    ],
)
def test_labels(labels, text):
    assert labels(text) == ["x", "x", "y"]


def test_doubtful_labels(labels):
    several = "name,age,sex\na,1,f\nb,2,m\nc,3,f\n"
    assert labels(several, column="sex") == ["f", "m", "f"]
    for text, message in {
        several: "several columns could be the labels",
        "a\tx\nb\ty\n": "no label for sample 'c'",
        "a\tx\nb\ty\nc\tx\na\ty\n": "labelled both 'x' and 'y'",
        "x\ny\n": "2 labels for 3 samples",
    }.items():
        with pytest.raises(gi.InputError, match=message):
            labels(text)


def test_reading_prints_nothing_and_warns_of_nothing_else(read, capfd):
    with warnings.catch_warnings(action="error"):
        assert read(CLEAN).to_frame().index.name == "gene"
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "shape",
    [
        "D:\\A1\\{}.raw",
        "[1] {}.raw.PG.Quantity",
        "LFQ.intensity.{}",
        "{} MaxLFQ Intensity",
        "salmon/{}/quant.sf",
        "star/{}_Aligned.out.bam",
    ],
)
def test_labels_match_run_names_inside_paths_and_suffixes(tmp_path, shape):
    short = ["A1", "A10", "A1_b"]
    long = [shape.format(name) for name in short]
    for listed, samples in ((short, long), (long, short)):
        rows = "".join(f"{name}\t{label}\n" for name, label in zip(listed, "xyz", strict=True))
        (tmp_path / "labels.tsv").write_text("run\tgroup\n" + rows)
        assert gi.read_labels(tmp_path / "labels.tsv", samples[::-1]) == ["z", "y", "x"]


def test_a_name_that_fits_two_runs_labels_neither(tmp_path):
    (tmp_path / "labels.tsv").write_text("A\tx\nB\ty\n")
    with pytest.raises(gi.InputError, match=r"no label for sample 'A_1.raw', 'A_2.raw'"):
        gi.read_labels(tmp_path / "labels.tsv", ["A_1.raw", "A_2.raw", "B_1.raw"])


def test_labels_that_may_be_slips(labels):
    with pytest.warns(gi.FileWarning, match="'Control' and 'control' differ only in case"):
        labels("a\tControl\nb\tcontrol\nc\tcase\n")
    with pytest.warns(gi.FileWarning, match="GSEA gives the names in order of first use"):
        assert labels("3 2 1\n# MUT WT\n1 1 0\n") == ["WT", "WT", "MUT"]
