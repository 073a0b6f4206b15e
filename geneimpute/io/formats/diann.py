"""DIA-NN's main report, which is long, and its matrices of proteins, genes and precursors."""

from ..tool import Tool

_OF_PROTEINS = ("protein names", "genes", "first protein description")

TOOLS = (
    Tool(
        "diann",
        "DIA-NN",
        marks=("protein group",),
        ids=("protein group",),
        data=("pg maxlfq", "pg normalised", "pg quantity"),
        others=_OF_PROTEINS,
        runs=("run", "file name"),
    ),
    Tool(
        "diann",
        "DIA-NN",
        marks=("precursor id",),
        ids=("precursor id",),
        data=("precursor normalised", "precursor quantity"),
        others=("protein group", *_OF_PROTEINS),
        runs=("run", "file name"),
    ),
    Tool(
        "diann",
        "DIA-NN",
        marks=(
            *("protein group+protein names", "protein group+protein ids", "protein group+genes"),
            *("genes+n sequences", "precursor id+precursor charge"),
        ),
        ids=("precursor id", "protein group", "genes"),
        others=(
            *("protein group", "protein ids", *_OF_PROTEINS, "n sequences", "proteotypic"),
            *("n proteotypic sequences", "stripped sequence", "modified sequence"),
            "precursor charge",
        ),
    ),
)
