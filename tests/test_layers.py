"""Imports point down the layers of docs/architecture.md, and form no cycle."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
# From the bottom up. The modules at the top of the package lie at "".
LAYERS = [
    *("", "_kernels", "_system", "core", "neighbours", "missingness", "factor", "imputation"),
    *("bicluster", "selection", "abundance", "evaluation", "io", "plot", "reports"),
    *("distributed", "batch", "sklearn", "cli", "__main__"),
]
# They open no file and need only NumPy, and `core` asks them about a polars frame's columns.
LEAVES = ("geneimpute.io.columns", "geneimpute.io.headings")
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "geneimpute").rglob("*.py")
}


def layer_of(module):
    part = "" if module in LEAVES else [*module.split("."), ""][1]
    return LAYERS.index(part if part in LAYERS or (ROOT / "geneimpute" / part).is_dir() else "")


def imports(node, package):
    """Relative or absolute, at any depth, save those for type checkers alone."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        base = resolve_name("." * node.level + (node.module or ""), package)
        yield from (n if (n := f"{base}.{alias.name}") in MODULES else base for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, package)


GRAPH = {
    module: set(imports(ast.parse(path.read_text()), ".".join(path.relative_to(ROOT).parts[:-1])))
    & MODULES.keys()
    for module, path in MODULES.items()
}


def test_the_check_sees_every_form_of_import():
    source = (
        "import geneimpute.io\ndef f():\n from geneimpute.cli import main\n from .. import plot"
    )
    found = set(imports(ast.parse(source), "geneimpute.core"))
    assert found == {"geneimpute.io", "geneimpute.cli", "geneimpute.plot"}


def test_imports_point_down():
    pairs = [(module, other) for module, others in GRAPH.items() for other in others]
    assert [pair for pair in pairs if layer_of(pair[1]) > layer_of(pair[0])] == []


def test_there_is_no_cycle():
    assert len(list(TopologicalSorter(GRAPH).static_order())) == len(MODULES)


def test_nothing_outside_the_benchmarks_imports_them():
    """What tests and benchmarks both need belongs in references/."""
    offenders = [
        path.name
        for folder in ("geneimpute", "references", "tests")
        for path in (ROOT / folder).rglob("*.py")
        for module in imports(
            ast.parse(path.read_text()), ".".join(path.relative_to(ROOT).parts[:-1])
        )
        if module.partition(".")[0] == "benchmarks"
    ]
    assert offenders == []
