"""Small tables in the layouts of search engines and counters, and long reports."""

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from geneimpute.io import FileNote

pytestmark = pytest.mark.filterwarnings("error::geneimpute.FileWarning")

# A header, in which the samples have a star, and the cell that marks a gap.
HEADERS = {
    "silac": (
        "Protein IDs|Ratio H/L|Ratio H/L normalized|Ratio H/L a|*Ratio H/L normalized a|"
        "Ratio H/L count a|*Ratio H/L normalized b|Intensity|Intensity L|Intensity H|Intensity a",
        "NaN",
    ),
    "one silac run": ("Protein IDs|Ratio H/L|Intensity|*Intensity L|*Intensity H", "0"),
    "runs named H and L": ("Protein IDs|Intensity|*Intensity H 1|*Intensity L 1|*Intensity C", "0"),
    "one plex": (
        "Protein IDs|*Reporter intensity corrected 1|*Reporter intensity corrected 2|"
        "Reporter intensity 1|Reporter intensity count 1",
        "0",
    ),
    "ibaq": ("protein_ids|i_baq|iBAQ peptides|*iBAQ a|*iBAQ b", "0"),
    "precursors": ("Precursor.Id|Proteotypic|Precursor.Charge|*a.raw|*b.raw", ""),
    "fragpipe": ("Protein|Protein ID|a Unique Intensity|*a Intensity|*b Intensity", "0.0"),
    "fragpipe's tmt": (
        "Protein|Protein ID|Indistinguishable Proteins|Total Intensity|Razor Intensity|*a|*b",
        "0.0",
    ),
    "tmt-integrator's pools": ("Index|MaxPepProb|ReferenceIntensity|*a|*b|RefInt_pool1", "NA"),
    "tmt sites": (
        "Proteins|Localization prob|Intensity p1|*Reporter intensity 1 p1___1|"
        "Reporter intensity 1 p1___2|*Reporter intensity 2 p1___1|Reporter intensity 2 p1___2",
        "0",
    ),
    "spectronaut": (
        "EG.PrecursorId|[1] a.PG.Quantity|*[1] a.EG.TotalQuantity (Settings)|"
        "*[2] b.EG.TotalQuantity (Settings)",
        "Filtered",
    ),
    "discoverer": (
        "Accession|# PSMs|Abundance Ratio: (a) / (b)|Abundances (Grouped): a|"
        "*Abundance: F1: 126, Sample|*Abundance: F1: 127N, Sample|Abundances Count: F1: 126",
        "",
    ),
    "compounds": (
        "Compounds ID|Name|Calc. MW|Area (Max.)|*Area: a.raw (F1)|*Area: b.raw (F2)|"
        "Norm. Area: a.raw (F1)|Peak Rating: a.raw (F1)|Group Area: a",
        "",
    ),
    "groups of compounds": ("Name|Molecular Weight|*Group Area: a|*Group Area: b|Ratio: a / b", ""),
    "janitor's fragpipe": (
        "protein|protein_id|a_intensity|*a_max_lfq_intensity|*b_max_lfq_intensity",
        "0",
    ),
    "janitor's tmt": ("index|number_psm|max_pep_prob|reference_intensity|*a|*b", "NA"),
    "mzmine 2": ("row ID|row m/z|row retention time|*a.mzML Peak area|*b.mzML Peak area", "0"),
    "mzmine 3": (
        "id|mz|area|datafile:a:rt|*datafile:a:area|datafile:a:height|*datafile:b:area",
        "",
    ),
}


@pytest.mark.parametrize("ending", ["tsv", "xlsx", "parquet"])
@pytest.mark.parametrize("name", HEADERS)
def test_a_tool_s_columns_and_gaps(tmp_path, name, ending):
    header, gap = HEADERS[name][0].split("|"), HEADERS[name][1]
    samples = [heading[1:] for heading in header if heading[0] == "*"]
    cells = np.random.default_rng(0).uniform(1, 2, (6, len(header))).round(3)
    frame = pd.DataFrame(cells, columns=[heading.lstrip("*") for heading in header])
    frame[header[0]] = [f"P{row}" for row in range(6)]
    expected = frame[samples].to_numpy(copy=True)
    expected[2, 1] = np.nan
    frame[samples[1]] = [gap if row == 2 else str(cell) for row, cell in enumerate(expected[:, 1])]
    path = tmp_path / f"x.{ending}"
    save = {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.get(ending)
    save(path, index=False) if save else frame.to_csv(path, sep="\t", index=False)
    with pytest.warns(FileNote, match="read as a table of .* not taken for data"):
        table = gi.read_table(path)
    assert (table.genes[0], table.samples) == ("P0", samples)
    assert np.array_equal(table.values, expected, equal_nan=True)


def read(tmp_path, text, **options):
    (tmp_path / "x.txt").write_text(text.replace("|", "\t"), "utf-8")
    return gi.read_table(tmp_path / "x.txt", **options)


def test_a_heading_that_names_no_sample_is_no_evidence_of_a_tool(tmp_path):
    table = read(tmp_path, "Protein|Protein ID|a|b|Razor Intensity\nP1|x|0|5.5|5\nP2|y|3.5|1|4\n")
    assert (table.annotations.format, table.samples, table.values[0, 0]) == ("table", ["a", "b"], 0)


def test_zeros_and_flagged_rows_are_said(tmp_path):
    text = "Protein|Protein ID|a Intensity|b Intensity\nP1|1|0|5\ncontam_P2|2|3|0\nP3|3|4|6\n"
    with pytest.warns(FileNote, match="1 rows .* are kept.*taken for gaps: 2 zeros"):
        assert read(tmp_path, text).genes == ["P1", "contam_P2", "P3"]
    with pytest.warns(FileNote, match="left out: 1 rows"):
        assert read(tmp_path, text, drop_flagged=True).genes == ["P1", "P3"]


def test_counters_files_without_a_header(tmp_path):
    table = read(tmp_path, "g1|5\ng2|7\n__no_feature|900\n__ambiguous|3\n")
    assert (table.genes, table.values.tolist()) == (["g1", "g2"], [[5], [7]])
    gi.write(table, tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text() == (tmp_path / "x.txt").read_text()
    star = "N_unmapped|9|9|9\nN_multimapping|8|8|8\nN_noFeature|5|70|6\ng1|5|1|4\ng2|7|0|7\n"
    table = read(tmp_path, star, columns="stranded_second")
    assert (table.genes, table.values.tolist()) == (["g1", "g2"], [[4], [7]])
    assert table.sample_annotations().N_noFeature.tolist() == ["6"]


def test_two_header_rows(tmp_path):
    text = "Hybridization REF|a|a|b|b\ngene|raw_count|scaled_estimate|raw_count|scaled_estimate\n"
    text += "g1|5|0.1|6|0.2\ng2|7|0.3|8|0.4\n"
    table = read(tmp_path, text)
    assert (table.samples, table.values.tolist()) == (["a", "b"], [[5, 6], [7, 8]])
    assert read(tmp_path, text, columns="* scaled_estimate").values[0].tolist() == [0.1, 0.2]
    with pytest.raises(gi.InputError, match=r"pass one of `columns='\* TPM'`"):
        read(tmp_path, "|a||b|\ngene|TPM|FPKM|TPM|FPKM\ng1|5|1|6|2\ng2|7|3|8|4\n")


def test_a_soft_family_is_matched_by_id_and_keeps_its_other_columns(tmp_path):
    def sample(name, rows):
        return (
            f"^SAMPLE = {name}\n!sample_table_begin\nID_REF|CALL|VALUE\n{rows}!sample_table_end\n"
        )

    table = read(
        tmp_path, sample("GSM1", "a|P|1\nb|A|\nc|P|3\n") + sample("GSM2", "b|P|4\na|P|2\n")
    )
    assert np.array_equal(table.values, [[1, 2], [np.nan, 4], [3, np.nan]], equal_nan=True)
    gi.write(gi.impute(table, "zero"), tmp_path / "out.soft")
    filled = sample("GSM1", "a|P|1\nb|A|0.0\nc|P|3\n") + sample("GSM2", "b|P|4\na|P|2\nc||0.0\n")
    assert (tmp_path / "out.soft").read_text() == filled.replace("|", "\t")


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    "names",
    [
        ("Protein.Group", "Run", "PG.MaxLFQ"),
        ("PG.ProteinGroups", "R.FileName", "PG.Quantity"),
        ("pg_protein_groups", "r_file_name", "pg_quantity"),
        ("gene", "sample", "value"),
    ],
)
def test_a_long_report_is_pivoted_as_pandas_does_it(tmp_path, names, ending):
    rng, (gene, run, value) = np.random.default_rng(0), names
    rows, columns = rng.integers(40, size=500), rng.integers(7, size=500)
    lines = pd.DataFrame(
        {run: [f"a long name of run {at}" for at in columns], "RT": rng.random(500)}
    )
    lines[gene], lines[value] = [f"P{at}" for at in rows], rng.random((40, 7))[rows, columns]
    path = tmp_path / f"x.{ending}"

    def saved():
        lines.to_csv(path, index=False) if ending == "csv" else lines.to_parquet(
            path, row_group_size=90
        )
        return path

    with pytest.warns(FileNote, match="long report.*left out: .*RT"):
        frame = gi.read(saved())
    expected = lines.drop_duplicates([gene, run]).pivot(index=gene, columns=run, values=value)
    pd.testing.assert_frame_equal(frame, expected, check_like=True, check_names=False, rtol=0)
    lines[value] = lines.RT
    with pytest.raises(gi.InputError, match="several values of"):
        gi.read(saved())


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_long_report_s_lines_without_an_id_or_a_run_are_left_out(tmp_path, ending):
    lines = [("", "a", 8), ("P1", "a", 1), ("", "a", 9), ("P2", "b", 2), ("Total", None, 20)]
    frame, path = pd.DataFrame(lines, None, ["Protein.Group", "Run", "PG.MaxLFQ"]), tmp_path / "x"
    getattr(frame, f"to_{ending}")(path, index=False)
    with pytest.warns(FileNote, match="left out: 3 line"):
        table = gi.read_table(path)
    assert (table.genes, table.samples) == (["P1", "P2"], ["a", "b"])
    assert table.values.diagonal().tolist() == [1, 2]


def test_a_total_is_refused_wherever_the_ids_stand(tmp_path):
    text = "Checked|Accession|Abundance: F1|Abundance: F2\nno|P1|1|2\nno|P2|3|4\nTotal||4|6\n"
    with pytest.raises(gi.InputError, match="line 4, 'Total', sums up"):
        read(tmp_path, text)


@pytest.mark.parametrize(("title", "end"), [("My study||||\n\n", "\n"), ("", "|\n")])
def test_two_header_rows_as_a_spreadsheet_saves_them(tmp_path, title, end):
    text = "Hybridization REF|a|a|b|b\ngene|raw_count|scaled_estimate|raw_count|scaled_estimate\n"
    text += "g1|5|0.1|6|0.2\ng2|7|0.3|8|0.4\n"
    table = read(tmp_path, title + text.replace("\n", end))
    assert (table.samples, table.values.tolist()) == (["a", "b"], [[5, 6], [7, 8]])


def test_counters_files_with_stray_cells(tmp_path):
    assert read(tmp_path, "g1|5|\ng2|7|\n__no_feature|9|\n").values.tolist() == [[5], [7]]
    assert read(tmp_path, "N_unmapped|9|9|9|\ng1|5|1|4|\n").values.tolist() == [[5]]
    text = "gene|a|b\ng1|5|1\ng2|7|3\ng3|6|2\n__no_feature|many|9\n"
    assert read(tmp_path, text).values.tolist() == [[5, 1], [7, 3], [6, 2]]


@pytest.mark.parametrize(
    ("cell", "advice"), [("\N{MINUS SIGN}1.5", "minus sign"), ("1.234.567", "group thousands")]
)
@pytest.mark.parametrize(
    "text",
    ["gene|a|b\ng1|1.5|2\ng2|{}|3\ng3|2.5|1\n", "Protein.Group|Run|PG.MaxLFQ\nP1|a|1.5\nP2|a|{}\n"],
)
def test_a_misspelt_number_gets_the_same_advice_in_any_layout(tmp_path, text, cell, advice):
    with pytest.raises(gi.InputError, match=f"line 3.*{advice}"):
        read(tmp_path, text.format(cell))
