"""The tables of search engines and their kin, each as a `Tool`, and which one a header is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from .headings import Headings, plain_words


@dataclass(frozen=True)
class Tool:
    """Headings are in `plain_words`: 'LFQ.intensity.A_1' is 'lfq intensity a 1'.

    format, title: its name in `inspect`, and in messages.
    marks: the table has all the headings of one of these, which are joined by '+'. Unless `data`
        is evidence too, they must be the program's own.
    ids: the headings that can label the rows, best first; also joined by '+'.
    data: patterns for the samples' headings. The first that any heading matches is taken. With
        none, the general rules find the samples, among the columns that are not `others`.
    others: patterns for what is never a sample. In a long report, for what to keep of it.
    runs: in a long report, the headings that can name each line's sample; `data` is then its value.
    limits: in a long report, the most that a line may have under each of these headings.
    gaps, zero_is_gap: what marks a gap.
    flags: for each heading, a pattern for the start of a flagged row's cell.
    last_needed: the heading after which a row may omit its empty fields.
    units: those of its data, unless a setting of the program decides them.
    """

    format: str
    title: str
    marks: tuple[str, ...]
    ids: tuple[str, ...]
    data: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    limits: Mapping[str, float] = field(default_factory=dict)
    gaps: tuple[str, ...] = ()
    zero_is_gap: bool = True
    flags: Mapping[str, str] = field(default_factory=dict)
    last_needed: str = ""
    units: str | None = "linear"


# A heading without an experiment's name is the total over the experiments, if there are any.
_MAXQUANT = Tool(
    "maxquant",
    "MaxQuant",
    marks=(
        *("protein ids", "majority protein ids", "localization prob", "positions within proteins"),
        *("sequence+proteins", "sequence+leading razor protein"),
    ),
    ids=(
        *("protein ids", "majority protein ids", "sequence", "proteins+positions within proteins"),
        *("protein+position", "proteins", "protein"),
    ),
    data=(
        r"lfq intensity .+",
        r"reporter intensity corrected \d+ .+",
        r"reporter intensity corrected \d+",
        r"reporter intensity \d+ .+",
        r"reporter intensity \d+",
        r"ratio [hm] [lm] normalized .+",
        r"intensity .+",
        r"ibaq (?!peptides$).+",
    ),
    flags=dict.fromkeys(
        ("reverse", "decoy", "potential contaminant", "contaminant", "only identified by site"),
        r"\+",
    ),
    last_needed="id",
)
_SILAC = replace(
    _MAXQUANT,
    marks=tuple(
        f"{mark}+{sign}"
        for mark in _MAXQUANT.marks
        for sign in ("ratio h l", "ratio h l normalized", "intensity+intensity l+intensity h")
    ),
    data=(
        r"lfq intensity [lmh] .+",
        r"ratio [hm] [lm] normalized .+",
        r"intensity [lmh] .+",
        r"intensity [lmh]",
    ),
)
_EVIDENCE = Tool(
    "maxquant",
    "MaxQuant",
    marks=("sequence+raw file",),
    ids=("modified sequence+charge", "modified sequence", "sequence"),
    data=("intensity",),
    runs=("raw file",),
)

_OF_PROTEINS = ("protein names", "genes", "first protein description")
_DIANN_REPORT = Tool(
    "diann",
    "DIA-NN",
    marks=("protein group",),
    ids=("protein group",),
    data=("pg maxlfq", "pg normalised", "pg quantity"),
    others=_OF_PROTEINS,
    runs=("run", "file name"),
    # As its manual advises. For the q-values of one run, it gives a range that reaches 0.05.
    limits=dict.fromkeys(("global q value", "global pg q value"), 0.01)
    | dict.fromkeys(("q value", "pg q value", "channel q value"), 0.05),
)
_DIANN_PRECURSORS = replace(
    _DIANN_REPORT,
    marks=("precursor id",),
    ids=("precursor id",),
    data=("precursor normalised", "precursor quantity"),
    others=("protein group", *_OF_PROTEINS),
)
_DIANN_MATRIX = Tool(
    "diann",
    "DIA-NN",
    marks=(
        *("protein group+protein names", "protein group+protein ids", "protein group+genes"),
        *("genes+n sequences", "precursor id+precursor charge"),
    ),
    ids=("precursor id", "protein group", "genes"),
    others=(
        *("protein group", "protein ids", *_OF_PROTEINS, "n sequences", "proteotypic"),
        *("n proteotypic sequences", "stripped sequence", "modified sequence", "precursor charge"),
    ),
    units=None,  # Other programs' tables, and logged ones, have these headings too.
)

_FRAGPIPE = Tool(
    "fragpipe",
    "FragPipe",
    marks=("protein+protein id", "protein id+entry name", "peptide sequence+protein"),
    ids=(
        *("index", "modified sequence+charge", "modified sequence", "peptide sequence"),
        *("protein", "protein id"),
    ),
    data=(
        r".+ max ?lfq intensity",
        r"(?!combined ).+(?<! unique)(?<! total) intensity",
        r"(?!combined ).+ total intensity",
    ),
    flags={"protein": "contam_|rev_"},
)
_FRAGPIPE_OWN = ("protein id", "indistinguishable proteins")
# By default logarithms, among which zero is a value.
_TMT_INTEGRATOR = Tool(
    "fragpipe",
    "TMT-Integrator",
    marks=("index+referenceintensity", "index+maxpepprob"),
    ids=("index",),
    others=(
        *("numberpsm", "maxpepprob", "referenceintensity", "refd?int .+", "gene", "proteinid"),
        *("peptide", "protein", "protein id", "entry name", "protein description", "organism"),
        *("start", "end", "sequencewindow", "indistinguishable proteins", "spectrum number"),
    ),
    zero_is_gap=False,
    units=None,
)

_PROTEINS = ("pg proteingroups", "pg proteinaccessions", "pg uniprotids", "pg genes")
_LEVELS = (
    (_PROTEINS, ("pg quantity", "pg ms2quantity", "pg ms1quantity")),
    (("ptm collapsekey",), ("ptm quantity",)),
    (("eg precursorid", "eg modifiedsequence"), ("eg totalquantity( settings)?", "fg quantity")),
    (("pep groupingkey", "pep strippedsequence"), ("pep quantity", "pep ms2quantity")),
)
# A long report gives proteins if it can. A pivoted one has a row for each of its finest ids.
_SPECTRONAUT_REPORTS = [
    Tool(
        "spectronaut",
        "Spectronaut",
        marks=ids,
        ids=ids,
        data=data,
        others=(*_PROTEINS, "pg proteinnames", "r condition", "r replicate"),
        runs=("r filename", "r label", "r raw file name"),
        gaps=("Filtered",),
    )
    for ids, data in _LEVELS
]
_SPECTRONAUT_PIVOTED = [
    replace(report, data=tuple(f".+ {end}" for end in report.data), others=(), runs=())
    for report in (*_SPECTRONAUT_REPORTS[1:], _SPECTRONAUT_REPORTS[0])
]

# A file's number, or a TMT channel.
_SAMPLE = r"(?:f\d+|1[1-3]\d[nc]?d?)\b.*"
_PROTEOME_DISCOVERER = Tool(
    "discoverer",
    "Proteome Discoverer",
    marks=("accession", "annotated sequence", "master protein accessions"),
    ids=("accession", "annotated sequence", "sequence", "master protein accessions"),
    data=(
        f"abundances? {_SAMPLE}",
        f"abundances? normalized {_SAMPLE}",
        f"abundances? scaled {_SAMPLE}",
        r"abundances grouped (?!cv|count|standard error).+",
    ),
    flags={"contaminant": "true"},
)
_COMPOUND_DISCOVERER = Tool(
    "discoverer",
    "Compound Discoverer",
    marks=("name+formula", "name+calc mw", "name+molecular weight", "compounds id"),
    # Most compounds have no name, and isomers share one.
    ids=("compounds id", "name"),
    data=(r"area .+ f\d+", r"norm area .+ f\d+", r"group area .+"),
)
_MZMINE_IDS = ("row id", "row m z")

TOOLS = (
    *(_EVIDENCE, _SILAC, _MAXQUANT),
    replace(_MAXQUANT, marks=("protein ids+majority protein ids",), data=(), units=None),
    *(_DIANN_REPORT, _DIANN_PRECURSORS, _DIANN_MATRIX, _FRAGPIPE, _TMT_INTEGRATOR),
    replace(_FRAGPIPE, marks=("+".join(_FRAGPIPE_OWN),), data=(), others=_FRAGPIPE_OWN),
    *(*_SPECTRONAUT_REPORTS, *_SPECTRONAUT_PIVOTED, _PROTEOME_DISCOVERER, _COMPOUND_DISCOVERER),
    Tool("mzmine", "MZmine", _MZMINE_IDS, _MZMINE_IDS, (".+ peak area", ".+ peak height")),
    Tool(
        "mzmine", "MZmine", ("id+mz", "id+rt"), ("id",), ("datafile .+ area", "datafile .+ height")
    ),
)


_FIELDS = (chain(t.marks, t.ids, t.data, t.others, t.runs, t.limits, t.flags) for t in TOOLS)
_KNOWN = dict.fromkeys(part for each in chain.from_iterable(_FIELDS) for part in each.split("+"))
# R's janitor parts 'PG.MaxLFQ' into 'pg_max_lfq'.
_SPELLINGS = {heading.replace(" ", ""): heading for heading in _KNOWN}
_MARKS = {mark.partition("+")[0] for tool in TOOLS for mark in tool.marks}


@dataclass(frozen=True)
class Recognised:
    """A tool's columns in one header."""

    tool: Tool
    words: list[str]
    data: list[int] | None

    def first(self, choices: Sequence[str]) -> list[int]:
        """The columns of the first choice that the header has."""
        wanted = (choice.split("+") for choice in choices)
        headings = next(filter(set(self.words).issuperset, wanted), [])
        return [self.words.index(heading) for heading in headings]

    def matching(self, patterns: Sequence[str]) -> list[int]:
        fits = re.compile("|".join(patterns) or "(?!)").fullmatch
        return [at for at, words in enumerate(self.words) if fits(words)]

    def units_of(self, data: Sequence[int]) -> str | None:
        """None if the user has chosen other columns than the tool's amounts."""
        own = not self.tool.data or set(data) <= set(self.matching(self.tool.data))
        return self.tool.units if own else None


def recognise(names: Sequence[str]) -> Recognised | None:
    """The first tool whose marks and samples this header has."""
    words = [
        each if each in _KNOWN else _SPELLINGS.get(each.replace(" ", ""), each)
        for each in plain_words([name[:-4] if name[-4:-1] == "___" else name for name in names])
    ]
    present = set(words)
    if present.isdisjoint(_MARKS):
        return None
    # MaxQuant's 'Intensity A___2' is the doubly modified part of 'Intensity A'. The first part
    # stands for a sample that has no whole.
    parts = [name[-1] if name[-4:-1] == "___" else "" for name in names]
    measures = Headings(words).measures()
    for tool in TOOLS:
        if not any(present.issuperset(mark.split("+")) for mark in tool.marks):
            continue
        if tool.runs and present.isdisjoint(tool.runs):
            continue
        found = Recognised(tool, words, None)
        if not tool.data:
            return found
        for fitting in (found.matching([pattern]) for pattern in tool.data):
            data = [at for at in fitting if not parts[at]]
            data = data or [at for at in fitting if parts[at] == "1"]
            # In a wide table, headings that name no sample are no evidence: 'Razor Intensity'.
            if data and (tool.runs or not measures[data].all()):
                return Recognised(tool, words, data)
    return None
