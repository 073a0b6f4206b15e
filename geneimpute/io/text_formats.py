"""What each text format puts above, beside and below the numbers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..runtime import Runtime
from .field_layouts import GEO_BEGIN, GEO_END, GEO_SAMPLE
from .table import Annotation, Table
from .text_writing import Columns, Style, as_texts, blocks, in_place, leading, line, quoted


@dataclass(frozen=True)
class Page:
    table: Table
    head: str
    columns: Columns
    separator: str = "\t"
    gap: str = "NA"
    tail: str = ""

    def parts(self, run: Runtime, pack: Callable[[Any], Any]) -> Iterator[Any]:
        mark = self.separator
        texts = [
            [cell + mark for cell in quoted(as_texts(note.values), mark)]
            for note in self.columns.notes
        ]
        yield pack(self.head.encode())
        style = Style("", mark, self.gap + mark)
        yield from blocks(self.table.values, texts, self.columns.cuts, style, run, pack)
        if self.tail:
            yield pack(self.tail.encode())


def _head(
    table: Table, columns: Columns, rows: Sequence[Annotation], mark: str = "\t", filler: str = ""
) -> str:
    """The header, then a row for each sample annotation."""
    lines = [columns.among([note.name for note in columns.notes], as_texts(table.samples))]
    for note in rows:
        names = [note.name] + [filler] * (len(columns.notes) - 1)
        lines.append(columns.among(names, as_texts(note.values)))
    return "".join(line(cells, mark) for cells in lines)


def holds_sample_rows(table: Table) -> bool:
    """A plain table keeps sample annotations under its header only if it had them there."""
    return table.annotations.format == "table"


def _plain(table: Table, mark: str) -> Page:
    table = table.as_filed()
    columns = in_place(table)
    rows = table.annotations.samples if holds_sample_rows(table) else ()
    return Page(table, _head(table, columns, rows, mark), columns, mark)


def _labels(table: Table, default: str) -> Annotation:
    notes = table.annotations
    return Annotation(default if notes.transposed else notes.id_name or default, table.genes)


def _gct(table: Table) -> Page:
    """Version 1.2 if that can hold the annotations, since more programs read it."""
    genes, samples = table.annotations.genes, table.annotations.samples
    shape = "\t".join(map(str, table.values.shape))
    if not samples and [note.name.lower() for note in genes] in ([], ["description"]):
        own = table.annotations.format == "gct"
        labels = _labels(table, "Name") if own else Annotation("Name", table.genes)
        notes = genes or (Annotation("Description", ["na"] * len(table.genes)),)
        sizes = f"#1.2\n{shape}\n"
    else:
        labels, notes = _labels(table, "id"), genes
        sizes = f"#1.3\n{shape}\t{len(genes)}\t{len(samples)}\n"
    columns = leading([labels, *notes])
    return Page(table, sizes + _head(table, columns, samples, filler="na"), columns)


def _pcl(table: Table) -> Page:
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
    columns = leading([*tree, _labels(table, "UID"), *weighted(notes, "G", len(table.genes))])
    rows = weighted(table.annotations.samples, "E", len(table.samples))
    return Page(table, _head(table, columns, rows), columns, gap="")


def _geo(table: Table) -> Page:
    def geo_line(key: str, cells: Sequence[Any]) -> str:
        texts = ('"' + cell.replace('"', '""') + '"' for cell in as_texts(cells))
        return "\t".join([key, *texts]) + "\n"

    notes = table.annotations
    series = notes.original if notes.format == "geo" else [["!Series_title", ""]]
    head = [geo_line(key, cells) for key, *cells in series]
    head += ["\n", *(geo_line(GEO_SAMPLE + note.name, note.values) for note in notes.samples)]
    head += [GEO_BEGIN + "\n", geo_line('"ID_REF"', table.samples)]
    columns = leading([_labels(table, "ID_REF")])
    return Page(table, "".join(head), columns, gap="null", tail=GEO_END + "\n")


TEXT_FORMATS: dict[str, Callable[[Table], Page]] = {
    "tsv": partial(_plain, mark="\t"),
    "csv": partial(_plain, mark=","),
    "gct": _gct,
    "pcl": _pcl,
    "geo": _geo,
}
