"""MZmine's feature lists, in the layout of version 2 and in the full one of later versions."""

from ..tool import Tool

TOOLS = (
    Tool(
        "mzmine",
        "MZmine",
        marks=("row id", "row m z"),
        ids=("row id", "row m z"),
        data=(".+ peak area", ".+ peak height"),
    ),
    Tool(
        "mzmine",
        "MZmine",
        marks=("id+mz", "id+rt"),
        ids=("id",),
        data=("datafile .+ area", "datafile .+ height"),
    ),
)
