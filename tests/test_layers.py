"""Imports point down the layers of docs/architecture.md."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "geneimpute"
# From the bottom up. The modules at the top of the package lie at "".
LAYERS = [
    *("", "missingness", "normal", "factor", "imputation", "bicluster", "selection"),
    *("evaluation", "transfer", "io", "plot", "reports", "distributed", "batch", "sklearn", "cli"),
]


def layer_of(name):
    return LAYERS.index(name) if name != "_kernels" and (PACKAGE / name).is_dir() else 0


def imported_parts(path):
    """The subpackage or top module that each relative import reaches."""
    inside = path.relative_to(PACKAGE).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level > len(inside):
            names = [node.module] if node.module else [alias.name for alias in node.names]
            yield from (name.partition(".")[0] for name in names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    paths = (PACKAGE / layer).rglob("*.py") if layer else PACKAGE.glob("[!_]*.py")
    upward = [
        (path.name, part)
        for path in paths
        for part in imported_parts(path)
        if layer_of(part) > LAYERS.index(layer)
    ]
    assert upward == []
