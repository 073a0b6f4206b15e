"""MaxQuant's proteinGroups, peptides and sites, label-free or with TMT or SILAC."""

from dataclasses import replace

from ..tool import Tool

# A heading without an experiment's name is the total over the experiments, if there are any.
_LABEL_FREE = Tool(
    "maxquant",
    "MaxQuant",
    marks=(
        *("protein ids", "majority protein ids", "localization prob", "positions within proteins"),
        *("sequence+proteins", "sequence+leading razor protein"),
    ),
    ids=("protein ids", "majority protein ids", "sequence", "proteins", "protein"),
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
    _LABEL_FREE,
    marks=tuple(
        f"{mark}+{sign}"
        for mark in _LABEL_FREE.marks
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
    ids=("modified sequence", "sequence"),
    data=("intensity",),
    runs=("raw file",),
)
_RENAMED = replace(_LABEL_FREE, marks=("protein ids+majority protein ids",), data=())

TOOLS = _EVIDENCE, _SILAC, _LABEL_FREE, _RENAMED
