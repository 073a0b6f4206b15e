"""Seeded fuzzing of the readers. GENEIMPUTE_FUZZ multiplies the number of cases."""

import csv
import io
import os
import random
import re
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi

CASES = 100 * int(os.environ.get("GENEIMPUTE_FUZZ", "1"))
SCRAPS = [
    b"\t",
    b",",
    b";",
    b" ",
    b'"',
    b"\n",
    b"\r",
    b"#",
    b"!",
    b"\0",
    b"\xff",
    b"e9",
    b"-",
    b".",
]
NAMES = ["TP53", "NA", "a b", "x,y", 'say "hi"', "p;q", "=SUM(A1)", "µ", "5'UTR", "1-Mar", "#7"]


def random_frame(rng):
    genes, samples = rng.randint(3, 30), rng.randint(2, 12)
    numbers = np.random.default_rng(rng.getrandbits(32))
    values = numbers.normal(size=(genes, samples)) * 10.0 ** rng.randint(-2, 4)
    values = values.round(rng.choice([0, 1, 2, 4, 9, 20]))
    values[1:][numbers.random((genes - 1, samples)) < rng.choice([0, 0.1, 0.4])] = np.nan
    rows = pd.Index([f"{rng.choice(NAMES)}_{row}" for row in range(genes)], name="gene")
    return pd.DataFrame(values, rows, [f"{rng.choice(NAMES)}_{at}" for at in range(samples)])


def outcome(path, content, **options):
    """The table, or None if it was refused or warned of. Any other exception fails the test."""
    path.write_bytes(content)
    with warnings.catch_warnings(record=True, action="always") as cautions:
        try:
            table = gi.read_table(path, **options)
        except gi.InputError:
            return None
    assert table.values.shape == (len(table.genes), len(table.samples))
    assert not np.isinf(table.values).any()
    return None if cautions else table


def damaged(rng, whole):
    content = bytearray(whole)
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(min(len(content), rng.choice([30, 200, 10**6])) + 1)
        scrap = rng.choice([b"", rng.choice(SCRAPS) * rng.choice([1, 1, 70]), whole[:at]])
        content[at : at + rng.choice([0, 0, 1, 1, 5, 100, 10**6])] = scrap
    return content


def test_any_dialect_that_pandas_writes_reads_back(tmp_path, isa):
    rng, refused = random.Random(1), 0
    for _ in range(CASES):
        frame, separator = random_frame(rng), rng.choice("\t,; ")
        text = frame.to_csv(
            sep=separator,
            decimal=rng.choice(".,") if separator in ";\t" else ".",
            na_rep=rng.choice(["NA", "nan", "#N/A"] + [""] * (separator != " ")),
            quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
            lineterminator=rng.choice(["\n", "\r\n"]),
            index_label=rng.choice(["gene", False]),
        )
        table = outcome(tmp_path / "file", text.encode())
        if table is None:
            refused += 1
            continue
        assert (table.genes, table.samples) == (list(frame.index), list(frame.columns)), text
        assert np.array_equal(table.values, frame.values, equal_nan=True), text
    assert refused <= CASES // 100


@pytest.mark.parametrize(
    "format", ["tsv", "csv", "gct", "pcl", "geo", "soft", "mtx", "npy", "xlsx", "parquet"]
)
def test_damage_never_crashes(tmp_path, format):
    rng, path, refused = random.Random(2), tmp_path / "file", 0
    for case in range(CASES):
        if case % 10 == 0:
            gi.write(random_frame(rng), path, format=format)
            whole = path.read_bytes()
        refused += outcome(path, damaged(rng, whole)) is None
    assert refused > 0


@pytest.mark.parametrize("format", ["tsv", "csv", "gct", "pcl", "geo"])
def test_a_cut_never_becomes_gaps(tmp_path, format):
    """Only a cut inside the last number of a row cannot be seen."""
    rng, path = random.Random(3), tmp_path / "file"
    for _ in range(CASES):
        frame = random_frame(rng)
        gi.write(frame, path, format=format)
        whole = path.read_bytes()
        if table := outcome(path, whole[: rng.randrange(len(whole))]):
            found, expected = table.values.ravel(), frame.values[: len(table.genes)].ravel()
            assert table.samples == list(frame.columns)
            assert np.array_equal(found[:-1], expected[:-1], equal_nan=True)
            assert np.isnan(found[-1]) == np.isnan(expected[-1])


def test_a_damaged_row_is_refused_or_read_as_the_csv_module_reads_it(tmp_path):
    rng = random.Random(4)
    for _ in range(3 * CASES):
        frame = random_frame(rng).fillna(0.5)
        frame.index = pd.Index([f"g{row}" for row in range(len(frame))], name="gene")
        lines = frame.to_csv(sep="\t").splitlines()
        row = rng.randrange(1, len(lines))
        at = rng.randrange(lines[row].index("\t"), len(lines[row]))
        scrap = rng.choice(["", *"\t,; #x-.e\n"])
        lines[row] = lines[row][:at] + scrap + lines[row][at + rng.randint(0, 2) :]
        text = "\n".join(lines) + "\n"
        if table := outcome(tmp_path / "file", text.encode()):
            rows = [cells for cells in csv.reader(io.StringIO(text), delimiter="\t") if cells][1:]
            width = frame.shape[1]
            expected = [[float(c.strip() or "nan") for c in r[1 : width + 1]] for r in rows]
            assert np.array_equal(table.values, expected, equal_nan=True), text


HEADS = [
    "Run|Protein.Group|Decoy|Q.Value|PG.MaxLFQ",
    "sample|peptide|charge|condition|value",
    "gene|tissue|site|x|y",
    "Proteins|Positions within proteins|Reverse|Intensity a|Intensity b___1",
    "R.FileName|PG.ProteinGroups|R.Condition|EG.PrecursorId|PG.Quantity",
    "a|b|Score|Total|id\n#!{Type}E|E|N|N|T",
    "Hybridization REF|a|a|b|b\ngene|raw_count|x|raw_count|x",
    "NPX data\nAssay|a|b|c|Plate ID\nOlinkID|OID1|OID2|OID3|",
    "N_unmapped|3|3|3",
    "GID|YORF|GWEIGHT|a|b\nEWEIGHT|||1|1",
    "3 2 1\n# a b",
]
CELLS = ["", "NA", "0", "1", "2", "0.5", "1e9", "-3", "a", "b", "+", "LOD", "Total", "__no_feature"]
OPTIONS = [
    *({}, {}, {}, {"transpose": True}, {"header": False}, {"drop_flagged": True}),
    *({"id_column": "*"}, {"id_column": "none"}, {"sample_column": "*"}, {"columns": "*e*"}),
    {"annotations": "*"},
]


@pytest.mark.parametrize("head", HEADS)
def test_any_cells_under_a_known_header_never_crash(tmp_path, head):
    rng = random.Random(head)
    for _ in range(2 * CASES):
        width = head.rpartition("\n")[2].count("|") + 1
        columns = [rng.sample(CELLS, rng.randint(1, 3)) for _ in range(width)]
        rows = ["|".join(map(rng.choice, columns)) for _ in range(rng.choice([0, 1, 2, 5, 30]))]
        content = "\n".join([head, *rows, ""]).replace("|", "\t").encode()
        content = damaged(rng, content) if rng.random() < 0.3 else content
        outcome(tmp_path / "file", content, **rng.choice(OPTIONS))


def test_a_workbook_s_own_xml_never_crashes_its_reader(tmp_path):
    """Damage to the zip file stops at its checksums, and never reaches the parser."""
    rng, path = random.Random(5), tmp_path / "x.xlsx"
    pytest.importorskip("openpyxl")
    random_frame(rng).to_excel(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    for _ in range(2 * CASES):
        name = rng.choice([name for name in parts if re.search("sheet1|Strings|book.xml$", name)])
        spots = list(re.finditer(rb'(?<=")[A-Z]*\d+|(?<=<v>)\d+', parts[name]))
        start, stop = rng.choice(spots[: rng.choice([3, 10**6])]).span()
        huge = rng.choice([b"", b"A", b"XFD", b"ZZZZZZ"]) + rng.choice(
            [b"0", b"1048576", b"9" * 12]
        )
        changed = rng.choice(
            [parts[name][:start] + huge + parts[name][stop:], damaged(rng, parts[name])]
        )
        with zipfile.ZipFile(memory := io.BytesIO(), "w") as archive:
            for each, content in (parts | {name: bytes(changed)}).items():
                archive.writestr(each, content)
        outcome(path, memory.getvalue())
