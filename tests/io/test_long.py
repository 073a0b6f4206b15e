"""Long tables of no declared tool: each is read rightly, or refused with a hint that works."""

import re

import numpy as np
import pandas as pd
import pytest

import geneimpute as gi
from geneimpute.io import FileNote

pytestmark = pytest.mark.filterwarnings("error::geneimpute.FileWarning")

# A table's columns as HEADING=CONTENT; then those of its row ids, its samples and its value.
# Whether it needs a hint is marked by a question mark.
LAYOUTS = [
    "gene=ion,sample=run,value=value | gene | sample | value",
    "=line,sample=run,transcript=ion,count=count,condition=group | transcript | sample | count",
    "gene=ion,name=run,value=value | gene | name | value",
    "gene=ion,tissue=run,x=value | gene | tissue | x",
    "gene=ion,organ=run,x=value | gene | organ | x",
    "gene=ion,site=run,value=value | gene | site | value",
    "gene=ion,t=hour,value=value | gene | t | value",
    "entrez_id=number,day=runs,count=count | entrez_id | day | count",
    "patient_id=run,gene=ion,expression=value | gene | patient_id | expression",
    "gene=ion,condition=group,replicate=rep,value=value | gene | condition,replicate | value",
    "Var1=ion,Var2=run,value=value | Var1 | Var2 | value | ?",
    "id=run,gene=ion,value=value | gene | id | value",
    "Sample Name=run,Target Name=ion,Task=same,CT=value,Ct SD=noise "
    "| Target Name | Sample Name | CT",
    "target_id=ion,sample=run,est_counts=noise,tpm=value,eff_len=mass,len=number "
    "| target_id | sample | tpm | ?",
    "tracking_id=ion,condition=group,replicate=rep,raw_frags=noise,internal_scaled_frags=noise,"
    "external_scaled_frags=noise,FPKM=value,status=same | tracking_id | condition,replicate | FPKM "
    "| ?",
    "SampleID=run,Index=runs,OlinkID=ion,UniProt=peptide,Assay=peptide,MissingFreq=mass,"
    "Panel=same,PlateID=group,LOD=mass,NPX=value | OlinkID | SampleID | NPX",
    "Protein Name=protein,Peptide Modified Sequence=peptide,Replicate Name=run,Precursor Charge="
    "charge,Precursor Mz=mass,Total Area Fragment=value,Best Retention Time=noise "
    "| Peptide Modified Sequence,Precursor Charge | Replicate Name | Total Area Fragment",
    "Molecule List Name=protein,Molecule Name=ion,Replicate Name=run,Area=value,Height=noise "
    "| Molecule Name | Replicate Name | Area | ?",
    "ProteinName=protein,PeptideSequence=peptide,Charge=charge,PSM=ion,Mixture=group,Run=group,"
    "Channel=rep,Condition=run,Intensity=value | PSM | Run,Channel | Intensity",
    "ProteinName=protein,PeptideSequence=peptide,PrecursorCharge=one,FragmentIon=fragment,"
    "ProductCharge=one,IsotopeLabelType=same,Condition=group,BioReplicate=runs,Run=runs,"
    "Intensity=value | PeptideSequence,PrecursorCharge,FragmentIon | Run | Intensity",
    "RUN=runs,Protein=ion,LogIntensities=value,originalRUN=run,GROUP=group,SUBJECT=rep,"
    "NumMeasuredFeature=count,MissingPercentage=noise | Protein | RUN | LogIntensities",
    "transition_group_id=number,decoy=zero,run_id=runs,filename=run,RT=noise,id=line,"
    "Sequence=peptide,FullPeptideName=peptide,Charge=charge,mz=mass,Intensity=value,"
    "leftWidth=noise,rightWidth=noise,m_score=noise,ProteinName=protein "
    "| transition_group_id | run_id | Intensity",
    "run=run,condition=group,charge=charge,searchScore=noise,intensity=value,peptide=peptide,"
    "proteins=protein | peptide,charge | run | intensity",
    "Protein=protein,Position=number,Sample=run,Abundance=value "
    "| Protein,Position | Sample | Abundance",
    "Protein.Group=ion,Genes=peptide,Sample=run,Abundance=value "
    "| Protein.Group | Sample | Abundance",
    "Protein=protein,Protein ID=protein,Peptide=ion,File=run,MS1 Intensity=value "
    "| Peptide | File | MS1 Intensity",
    "id=ion,variable=run,value=value | id | variable | value",
    "gene=protein,sample=run,variable=part,value=value | gene,variable | sample | value | ?",
    "Protein=ion,Run=run,Peptide Count=count,Level=value | Protein | Run | Level | ?",
    "Shot=run,Thing=ion,Alpha=value,Gamma=noise | Thing | Shot | Alpha | ?",
    "gene=protein,sample=run,kind=part,value=value | gene,kind | sample | value | ?",
]


def lines_of(columns, seed=0, runs=6):
    rng = np.random.default_rng(seed)
    ion, run = np.indices((48, runs)).reshape(2, -1)
    kept = rng.permutation(np.flatnonzero(rng.random(len(ion)) < 0.8))
    ion, run = pd.Series(ion[kept]), pd.Series(run[kept])
    value = 2 ** (rng.normal(20, 2, 48)[ion] + rng.normal(0, 0.4, len(ion)))
    contents = {
        "ion": lambda: "I" + ion.astype(str),
        "peptide": lambda: "PEP" + (ion // 2).astype(str),
        "protein": lambda: "P" + (ion // 6).astype(str),
        "part": lambda: "part" + (ion % 6).astype(str),
        "fragment": lambda: "y" + (ion % 2 + 4).astype(str),
        "charge": lambda: ion % 2 + 2,
        "number": lambda: 7 * ion + 100,
        "mass": lambda: 400.125 + 13 * ion,
        "run": lambda: "s" + run.astype(str),
        "runs": lambda: run + 1,
        "hour": lambda: run + 0.5,
        "group": lambda: "g" + (run // 3).astype(str),
        "rep": lambda: run % 3 + 1,
        "value": lambda: value.round(2),
        "count": lambda: (value / 1e4).round().astype(int),
        "noise": lambda: rng.uniform(1, 90, len(ion)).round(3),
        "line": lambda: np.arange(len(ion)) + 1,
        **{name: (lambda x=x: x) for name, x in (("same", "L"), ("one", 1), ("zero", 0))},
    }
    pairs = (column.split("=") for column in columns.split(","))
    return pd.DataFrame({name: contents[content]() for name, content in pairs})


def saved(lines, path):
    save = lines.to_parquet if path.suffix == ".parquet" else lines.to_csv
    save(path, index=False)
    return path


def pivoted(lines, ids, samples, value):
    keys = [lines[each.split(",")].astype(str).agg("_".join, axis=1) for each in (ids, samples)]
    return lines[value].groupby(keys).first().unstack().astype(float)


def assert_same(frame, expected):
    pd.testing.assert_frame_equal(frame, expected, check_like=True, check_names=False, rtol=0)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_read_as_pandas_pivots_it(tmp_path, layout, seed, ending):
    columns, ids, samples, value, *unclear = (part.strip() for part in layout.split("|"))
    lines, options = lines_of(columns, seed), {}
    path = saved(lines, tmp_path / f"x.{ending}")
    right = {"id_column": ids, "sample_column": samples, "columns": value}
    for _ in range(3):
        try:
            frame = gi.read(path, **options)
            break
        except gi.InputError as error:
            offered = re.findall(r"`(\w+)='([^`]*)'`", str(error))
            taken = {name: given for name, given in offered if right[name] == given}
            assert taken, error  # noqa: PT017
            options |= taken
    assert bool(options) == bool(unclear)
    assert_same(frame, pivoted(lines, ids, samples, value))
    assert_same(gi.read(path, **right), frame)


def test_columns_that_follow_from_a_row_or_a_sample_annotate_it(tmp_path):
    lines = lines_of("Protein=protein,Peptide=ion,Run=run,Condition=group,Area=value")
    table = gi.read_table(saved(lines, tmp_path / "x.csv"))
    assert table.gene_annotations().Protein["I7"] == "P1"
    assert table.sample_annotations().Condition["s4"] == "g1"


def test_one_run_is_named_and_keeps_the_ids_that_a_cohort_has(tmp_path):
    lines = lines_of("Protein=protein,Peptide=peptide,Charge=charge,Run=run,Area=value")
    one = lines[(lines.Run == "s1") & (lines.Charge == 2)]
    assert_same(
        gi.read(saved(one, tmp_path / "x.csv")), pivoted(one, "Peptide,Charge", "Run", "Area")
    )


def test_values_that_nothing_tells_apart_are_refused(tmp_path):
    lines = lines_of("gene=protein,sample=run,value=value")
    with pytest.raises(gi.InputError, match=r"several values of 'value' .* sum them up"):
        gi.read(saved(lines, tmp_path / "x.csv"))


def test_a_long_table_without_a_header_or_transposed_is_no_matrix(tmp_path):
    lines, path = lines_of("gene=ion,sample=run,value=value"), tmp_path / "x.csv"
    with pytest.raises(gi.InputError, match="transpose does not apply"):
        gi.read(saved(lines, path), transpose=True)
    lines.to_csv(path, index=False, header=False)
    with pytest.raises(gi.InputError, match="`id_column='0'` `sample_column='1'`"):
        gi.read(path, header=False)
    assert gi.read(path, header=False, id_column="0", sample_column="1").shape == (48, 6)


@pytest.mark.parametrize(
    "columns",
    [
        "Sequence=peptide,Charge=charge",
        "Protein=protein,Position=number,Amino acid=fragment",
        "Protein=protein,Peptide=ion,Source File=part",
        "probe=ion,gene=protein,strand=fragment",
        "gene=peptide,biotype=protein",
        "gene=protein,strand=fragment",
    ],
)
@pytest.mark.parametrize("value", ["value", "count"])
def test_a_wide_table_stays_wide_whatever_repeats_in_it(tmp_path, columns, value):
    notes = lines_of(columns, runs=1)
    level = lines_of(f"x={value}", runs=1).x.to_numpy()[:, None]
    samples = pd.DataFrame(level + np.arange(4), columns=["Reference", "Sample", "c", "d"])
    frame = gi.read(saved(notes.join(samples), tmp_path / "x.csv"))
    assert (frame.to_numpy().tolist(), list(frame)) == (samples.to_numpy().tolist(), list(samples))


def test_a_table_that_is_both_long_and_wide_asks(tmp_path):
    lines = lines_of("gene=ion,tissue=run,rep1=value,rep2=value,rep3=value")
    with pytest.raises(gi.InputError, match="`sample_column='none'`"):
        gi.read(saved(lines, tmp_path / "x.csv"))
    assert gi.read(tmp_path / "x.csv", sample_column="none").shape == (len(lines), 3)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("column", "limit"),
    [
        *(("Global.Q.Value", 0.01), ("Global.PG.Q.Value", 0.01), ("Q.Value", 0.05)),
        *(("PG.Q.Value", 0.05), ("Channel.Q.Value", 0.05), ("Decoy", 0)),
    ],
)
def test_diann_s_report_is_filtered(tmp_path, column, limit, ending):
    lines = lines_of("Run=run,Protein.Group=ion,PG.MaxLFQ=value")
    doubtful = (lines["Protein.Group"] == "I3") | (lines.Run == "s2") | (lines.index == 5)
    lines[column] = np.where(doubtful, limit * 1.01 or 1, limit).astype(type(limit))
    path = saved(lines, tmp_path / f"x.{ending}")
    with pytest.warns(FileNote, match=f"filtered out {doubtful.sum()} line"):
        frame = gi.read(path)
    expected = pivoted(lines[~doubtful], "Protein.Group", "Run", "PG.MaxLFQ")
    assert_same(frame, expected.assign(s2=np.nan))
    assert gi.read(path, drop_flagged=False).count().sum() == len(lines)


def test_a_finer_value_takes_a_finer_id_and_a_run_takes_its_channels(tmp_path):
    lines = lines_of(
        "Run=group,Channel=rep,Protein.Group=protein,Precursor.Id=ion,PG.MaxLFQ=one,"
        "Precursor.Normalised=value"
    )
    frame = gi.read(saved(lines, tmp_path / "x.csv"), columns="Precursor.Normalised")
    assert_same(frame, pivoted(lines, "Precursor.Id", "Run,Channel", "Precursor.Normalised"))


def test_a_spreadsheet_s_total_is_no_line(tmp_path):
    lines = lines_of("Protein=ion,Run=runs,Area=value")
    lines.loc[len(lines)] = ["Total", lines.Run.sum(), lines.Area.sum()]
    assert gi.read(saved(lines, tmp_path / "x.csv")).shape == (48, 6)


def test_decoys_of_any_tool_are_left_out(tmp_path):
    lines = lines_of("peptide=ion,run=run,intensity=value")
    lines["is_decoy"] = lines.peptide == "I3"
    assert {*lines.peptide} - {*gi.read(saved(lines, tmp_path / "x.csv")).index} == {"I3"}


def test_parquet_s_lists_and_single_precision(tmp_path):
    lines = lines_of("gene=ion,organ=run,value=value")
    lines["proteins"] = [[name, "other"] for name in lines.gene]
    assert gi.read(saved(lines, tmp_path / "x.parquet")).shape == (48, 6)
    wide = pivoted(lines, "gene", "organ", "value").astype("f4").assign(Length=range(48))
    assert set(gi.read(saved(wide, tmp_path / "x.parquet")).dtypes) == {np.dtype("f4")}
