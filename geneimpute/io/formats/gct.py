"""The formats of GenePattern and Cluster.

GCT 1.2 and 1.3 declare their sizes and their annotations. PCL and CDT have weights. CLS has counts,
class names, and then a label for each sample.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from ...errors import InputError
from ..body import Layout
from ..files import Output, tell
from ..grid import START, STOP, Grid
from ..pages import head, labels, leading, write_page
from ..table import Annotation, Table, distinct


def gct_layout(grid: Grid) -> Layout | None:
    version = grid.first_cell(0)
    if version not in ("#1.2", "#1.3"):
        return None
    sizes = " ".join(grid.row(1)).split() if len(grid) > 2 else []
    if version == "#1.2":
        sizes += ["1", "0"]
    if len(sizes) != 4 or not all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes):
        raise InputError(f"a GCT {version[1:]} file needs its sizes, then a header, after line 1")
    genes, samples, gene_notes, sample_notes = map(int, sizes)
    names, start = grid.trimmed_row(2), 3 + sample_notes
    found = max(len(grid) - start, 0), max(len(names) - 1 - gene_notes, 0)
    if found != (genes, samples):
        cause = "it is cut off, or was edited" if found[0] < genes else "correct that line"
        raise InputError(
            f"{grid.place(1)} declares {genes} rows x {samples} samples, but the file has "
            f"{found[0]} x {found[1]}: {cause}"
        )
    rows = map(grid.row, range(3, min(start, len(grid))))
    data = list(range(1 + gene_notes, len(names)))
    return Layout("gct", names, start, [(cells[0], cells) for cells in rows], 0, data)


def write_gct(table: Table, out: Output) -> None:
    """Version 1.2 if that can hold the annotations, since more programs read it."""
    genes, samples = table.annotations.genes, table.annotations.samples
    shape = "\t".join(map(str, table.values.shape))
    if not samples and [note.name.lower() for note in genes] in ([], ["description"]):
        own = table.annotations.format == "gct"
        ids = labels(table, "Name") if own else Annotation("Name", table.genes)
        notes = genes or (Annotation("Description", ["na"] * len(table.genes)),)
        sizes = f"#1.2\n{shape}\n"
    else:
        ids, notes = labels(table, "id"), genes
        sizes = f"#1.3\n{shape}\t{len(genes)}\t{len(samples)}\n"
    columns = leading(_distinct([ids, *notes]))
    write_page(out, table, sizes + head(table, columns, _distinct(samples), filler="na"), columns)


def _distinct(notes: Sequence[Annotation]) -> list[Annotation]:
    """cmapPy refuses a repeated name, as GEO's characteristics have."""
    names = distinct([note.name for note in notes])
    return [replace(note, name=name) for note, name in zip(notes, names, strict=True)]


def arrange_pcl(grid: Grid, layout: Layout) -> None:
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


def write_pcl(table: Table, out: Output) -> None:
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
    write_page(out, table, head(table, columns, rows), columns, gap="")


class ClassFileError(InputError):
    """A CLS file was given where a matrix is needed."""

    def __init__(self, labels: list[str]) -> None:
        super().__init__(
            f"this CLS file holds the classes of {len(labels)} samples, not a matrix: give it as "
            "the labels or groups of one"
        )
        self.labels = labels


def refuse_cls(grid: Grid) -> None:
    if is_cls(grid):
        raise ClassFileError(parse_cls(grid))


def _words(grid: Grid, row: int) -> list[str]:
    line = grid.text[grid.lines[row, START] : grid.lines[row, STOP]].tobytes()
    return line.decode(errors="replace").split()


def is_cls(grid: Grid) -> bool:
    if len(grid) < 2 or grid.lines[0, STOP] - grid.lines[0, START] > 10_000:
        return False
    counts = re.fullmatch(r"[0-9]{1,9} [0-9]{1,9} 1", " ".join(_words(grid, 0)))
    return bool(counts) and "".join(_words(grid, 1)).startswith("#")


def parse_cls(grid: Grid) -> list[str]:
    """Labels are class names, or numbers from 0; any others take the names in order of use."""
    for row in range(len(grid)):
        grid.row(row)  # refuses another encoding
    samples, classes, _ = map(int, _words(grid, 0))
    names = " ".join(_words(grid, 1)).removeprefix("#").split()
    labels = [label for row in range(2, len(grid)) for label in _words(grid, row)]
    used = list(dict.fromkeys(labels))
    if len(labels) != samples or len(names) != classes or len(used) > classes:
        raise InputError(
            f"the first line declares {samples} samples in {classes} classes, but the file has "
            f"{len(labels)} labels of {len(used)} kinds, and {len(names)} class names"
        )
    for keys in (names, map(str, range(classes)), used):
        meaning = dict(zip(keys, names, strict=False))
        if meaning.keys() >= set(used):
            break
    if used[0] not in names and [meaning[label] for label in used] != names[: len(used)]:
        message = (
            f"the CLS file's first label, {used[0]}, is read as '{meaning[used[0]]}', by its "
            f"number; GSEA gives the names in order of first use, so check that {names} is right"
        )
        tell(None, [message])
    return [meaning[label] for label in labels]
