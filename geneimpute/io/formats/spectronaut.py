"""Spectronaut's reports: long, or pivoted with a column for each run."""

from ..tool import Tool

_PROTEINS = ("pg proteingroups", "pg proteinaccessions", "pg uniprotids", "pg genes")
_PROTEIN = _PROTEINS, ("pg quantity", "pg ms2quantity", "pg ms1quantity")
_FINER = (
    (("ptm collapsekey",), ("ptm quantity",)),
    (("eg precursorid", "eg modifiedsequence"), ("eg totalquantity( settings)?", "fg quantity")),
    (("pep groupingkey", "pep strippedsequence"), ("pep quantity", "pep ms2quantity")),
)
_GAPS = ("Filtered",)

# A long report gives proteins if it can. A pivoted one has a row for each of its finest ids.
TOOLS = (
    *(
        Tool(
            "spectronaut",
            "Spectronaut",
            marks=ids,
            ids=ids,
            data=data,
            others=(*_PROTEINS, "pg proteinnames", "r condition", "r replicate"),
            runs=("r filename", "r label", "r raw file name"),
            gaps=_GAPS,
        )
        for ids, data in (_PROTEIN, *_FINER)
    ),
    *(
        Tool("spectronaut", "Spectronaut", ids, ids, tuple(f".+ {end}" for end in data), gaps=_GAPS)
        for ids, data in (*_FINER, _PROTEIN)
    ),
)
