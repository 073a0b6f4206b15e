"""Cluster's PCL and CDT, with their weights."""

from collections.abc import Sequence

from ..body import Layout
from ..table import Annotation, Table
from ..text.grid import Grid
from ..text.writing import Page, head, labels, leading


def arrange(grid: Grid, layout: Layout) -> None:
    """Everything up to the GWEIGHT column and the EWEIGHT row is annotation."""
    names = [str(name).lower() for name in layout.names]
    if "gweight" not in names and names[0] != "gid":
        return
    layout.head = []
    layout.format = "cdt" if names[0] == "gid" else "pcl"
    layout.id_column = int(names[0] == "gid" and len(names) > 1)
    weights = [column for column, name in enumerate(names) if name in ("gweight", "gorder")]
    if weights and max(weights) < len(names) - 1:
        layout.data = list(range(max(weights) + 1, len(names)))
    heads = grid.texts([0], slice(layout.start, layout.start + 100))[0]
    count = max(
        (row + 1 for row, name in enumerate(heads) if name.upper() in ("EWEIGHT", "EORDER")),
        default=0,
    )
    rows = map(grid.row, range(layout.start, layout.start + count))
    layout.sample_rows += [(cells[0], cells) for cells in rows]
    layout.start += count


def page(table: Table) -> Page:
    """A CDT file's GID column stays first. Weights that are absent are 1."""

    def split(
        notes: Sequence[Annotation], *names: str
    ) -> tuple[list[Annotation], list[Annotation]]:
        named = [note for note in notes if note.name.upper() in names]
        return named, [note for note in notes if note.name.upper() not in names]

    def weighted(notes: Sequence[Annotation], letter: str, count: int) -> list[Annotation]:
        weights, rest = split(notes, f"{letter}WEIGHT")
        order, rest = split(rest, f"{letter}ORDER")
        return [*rest, *(weights or [Annotation(f"{letter}WEIGHT", ["1"] * count)]), *order]

    tree, notes = split(table.annotations.genes, "GID")
    if not split(notes, "GWEIGHT", "GORDER")[1]:
        notes.insert(0, Annotation("NAME", table.genes))
    columns = leading([*tree, labels(table, "UID"), *weighted(notes, "G", len(table.genes))])
    rows = weighted(table.annotations.samples, "E", len(table.samples))
    return Page(table, head(table, columns, rows), columns, gap="")
