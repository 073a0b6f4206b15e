"""Sort the columns under a header into row labels, annotations and data, and read them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, Protocol

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from ..core.matrix import as_floats
from ..core.units import Declared
from ..errors import InputError, OptionError, some_of
from .columns import judge
from .headings import names_annotation, names_labels, names_peptide, names_qualifier, names_summary
from .options import ReadOptions, chosen_columns
from .table import JOINT, Annotation, Annotations, Margins, Table
from .tools import Recognised

# The reads that HTSeq and STAR gave to no gene. R puts an X before an underscore.
SUMMARY_ROWS = frozenset(
    start + name
    for name in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned", "alignment_not_unique")
    for start in ("__", "X__", "")
) | {"N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"}
# An annotation column may hold a few numbers, such as gene symbols that became dates.
_WORDS_PER_NUMBER = 4
# With fewer rows for each id than this, a table has some repeated genes, and no sites.
_SITES_PER_PROTEIN = 1.1
_PLACEHOLDER = re.compile(r"[-.?]+|n\.?d\.?|#[a-z/0]+[!?]", re.IGNORECASE)


class Cells(Protocol):
    """The rows under a header, in text or in Parquet. Among numbers, text is infinity.

    `point` is the decimal mark that they are read with.
    """

    point: str
    options: ReadOptions

    def __len__(self) -> int: ...

    def place(self, row: int) -> str: ...

    def drop(self, rows: Indexes) -> None: ...

    def sample(self) -> Doubles:
        """All columns of some rows."""

    def numbers(self, columns: Sequence[int]) -> tuple[Floats, Indexes]:
        """The values, and the rows among them that hold text."""

    def texts(self, columns: Sequence[int], rows: Indexes | None = None) -> list[list[str]]: ...

    def verbatim(self, columns: Sequence[int]) -> Sequence[Sequence[Any]]:
        """Annotations, as they are to be written back."""

    def keys(self, column: int) -> Indexes:
        """A whole number for each row, equal where the cells are."""


@dataclass
class Layout:
    """What a format knows of its table. In text, the genes are the rows from `start` on.

    names: a heading for each column; numbers if the file has none.
    sample_rows: the name and the cells of each row that annotates samples.
    id_column, data: the format's own choice; None leaves it to the content.
    others: columns that are never data.
    head, foot: the rows around the genes, if a plain table is to get them back as they are.
    titles: what each column is called if it is a sample, where that is not its name.
    named, labelled: whether the file has a header, and whether it can have row labels.
    found: the tool whose headings these are.
    """

    format: str
    names: list[Any]
    start: int = 0
    sample_rows: list[tuple[str, list[str]]] = field(default_factory=list)
    id_column: int | None = None
    data: list[int] | None = None
    original: Any = None
    others: set[int] = field(default_factory=set)
    head: list[list[str]] = field(default_factory=list)
    foot: list[list[str]] = field(default_factory=list)
    titles: list[str] | None = None
    named: bool = True
    labelled: bool = True
    gap: str = "NA"
    units: str | None = None
    found: Recognised | None = None
    remarks: list[str] = field(default_factory=list)

    def leave_out_titles(self, count: int) -> None:
        if count:
            self.remarks.append(f"left out: {count} line{'s' * (count > 1)} above the header")


def read_body(cells: Cells, layout: Layout) -> Table:
    """A table with a row for each gene."""
    if not len(cells):
        raise InputError("the table has a header but no rows")
    cells.options.check_cells(len(cells), len(layout.names))
    return _Body(cells, layout).read()


class _Body:
    def __init__(self, cells: Cells, layout: Layout) -> None:
        self.cells, self.layout, self.options = cells, layout, cells.options
        self.names = [str(name) for name in layout.names]
        self.chosen = chosen_columns(self.options, self.names)
        self.cautions: list[str] = []
        # Perseus keeps the flags of the tool before it, but not that tool's columns or gaps.
        self.found = layout.found if layout.format != "perseus" else None
        self._drop_flagged()
        self.sample = cells.sample()
        self.ids = self.chosen.ids if self.options.id_column else self._find_ids()
        self.genes = self._read_genes()

    def _drop_flagged(self) -> None:
        found, wanted = self.layout.found, self.options.drop_flagged
        if not (found and found.tool.flags):
            if wanted:
                raise no_flags()
            return
        columns, rows = found.matching(list(found.tool.flags)), set[int]()
        for at, cells in zip(columns, self.cells.texts(columns), strict=True):
            flag = re.compile(found.tool.flags[found.words[at]], re.IGNORECASE)
            rows.update(row for row, cell in enumerate(cells) if cell and flag.match(cell))
        what = (
            f"{len(rows):,} rows that {found.tool.title} flags as decoys, contaminants or doubtful"
        )
        if wanted and len(rows) == len(self.cells):
            raise InputError(f"nothing is left without the {what}")
        if rows and wanted:
            self.cells.drop(np.array(sorted(rows)))
            self.layout.remarks.append(f"left out: {what}")
        elif rows:
            self.layout.remarks.append(f"{what} are kept: `drop_flagged` leaves them out")

    def _find_ids(self) -> list[int]:
        if self.found and (ids := self.found.first(self.found.tool.ids)):
            return ids
        if self.layout.id_column is not None or not self.layout.labelled:
            return [] if self.layout.id_column is None else [self.layout.id_column]
        blank = np.isnan(self.sample).sum(axis=0) == len(self.sample)
        first = next((at for at, name in enumerate(self.names) if name or not blank[at]), 0)
        name, cells = self.names[first], self.sample[:, first]
        wordy = np.flatnonzero(2 * np.isinf(self.sample).sum(axis=0) > len(self.sample)).tolist()
        if first in self.chosen.data:
            return wordy[:1]
        if first in wordy or names_labels(name) or names_annotation(name):
            return [first]
        labelled = [at for at in wordy if names_labels(self.names[at])]
        if labelled and labelled[0] > first + 1:
            return labelled[:1]
        numbers = cells[np.isfinite(cells)]
        if np.isnan(cells).any() or (numbers % 1).any() or (numbers < 0).any():
            return (labelled or wordy)[:1]
        rest = self.sample[:, first + 1 :]
        running = len(numbers) < len(cells) or (np.diff(numbers) > 0).all()
        if running or (rest[np.isfinite(rest)] % 1).any():
            return [first]
        raise InputError(
            f"the whole numbers in column '{name}' may be labels or data: pass "
            f"`id_column='{name}'` or `id_column='none'`"
        )

    def _read_genes(self) -> Sequence[int | str]:
        """The row labels. Rows that count what belongs to no gene go to annotate the samples."""
        cells, layout = self.cells, self.layout
        if not self.ids:
            return range(len(cells))
        genes = joined(cells.texts(self.ids))
        if total := last_row_total(cells, self.ids[0]):
            place = cells.place(len(genes) - 1)
            raise InputError(f"{place}, '{total}', sums up the table and is no gene: delete it")
        if SUMMARY_ROWS.isdisjoint(genes) or SUMMARY_ROWS.issuperset(genes):
            return genes
        rows = np.array([row for row, gene in enumerate(genes) if gene in SUMMARY_ROWS])
        if not layout.head and layout.start and layout.format == "star":
            layout.head = [layout.names]
        lines = zip(*cells.texts(range(len(self.names)), rows), strict=True)
        for number, (row, line) in enumerate(zip(rows, map(list, lines), strict=True)):
            layout.sample_rows.append((genes[row], line))
            if layout.head or not layout.named or layout.format == "star":
                (layout.head if row == number else layout.foot).append(line)
        layout.remarks.append(f"not taken for genes: {some_of([genes[row] for row in rows])}")
        cells.drop(rows)
        self.sample = cells.sample()
        return [gene for gene in genes if gene not in SUMMARY_ROWS]

    def read(self) -> Table:
        layout, found = self.layout, self.found
        fixed = self.chosen.data or (found and found.data) or layout.data
        others = {*self.chosen.annotations, *self.ids}
        if not fixed:
            others |= {*layout.others, *(found.matching(found.tool.others) if found else ())}
        data = [at for at in fixed or range(len(self.names)) if at not in others]
        if not fixed:
            data = self._main_block(self._without_text(data, self.sample[:, data]))
        values, faulty = self.cells.numbers(data)
        if len(faulty) and fixed:
            raise self._not_a_number(faulty[0], data[np.isinf(values[faulty[0]]).argmax()])
        kept = self._without_text(data, values[faulty]) if len(faulty) else data
        empty = {at for at in kept if not self.names[at]}  # Stray separators made these.
        for at in empty:
            if not np.isnan(values[:, data.index(at)]).all():
                raise InputError(f"column {at + 1} holds numbers but has no name in the header")
        if (kept := [at for at in kept if at not in empty]) != data:
            values = values[:, np.isin(data, kept)]
        if not kept:
            raise InputError(
                "no column holds numbers: check the `separator` and the `decimal` mark"
            )
        if not fixed:
            verdict = judge([self.names[at] for at in kept], kept, values, self.options.transpose)
            if verdict.doubt:
                raise InputError(verdict.doubt)
            self.cautions += verdict.cautions
            if not verdict.samples.all():
                kept, values = list(compress(kept, verdict.samples)), values[:, verdict.samples]
        return self._table(values, kept, empty)

    def _without_text(self, data: list[int], seen: Floats) -> list[int]:
        """A column in which text was `seen` is an annotation, or else has a fault among numbers."""
        wordy = np.asarray(np.isinf(seen).any(axis=0))
        # As X among chromosomes is no fault.
        suspects = [at for at in compress(data, wordy) if not names_annotation(self.names[at])]
        numbers = self.cells.numbers(suspects)[0].T if suspects else seen[:0]
        for column, cells in zip(suspects, numbers, strict=True):
            faults = np.flatnonzero(np.isinf(cells))
            (texts,) = self.cells.texts([column], faults)
            some, words = texts[:: len(texts) // 100 + 1], set(texts)
            if (
                2 * sum(map(resembles_number, some)) > len(some)
                or (column > data[0] and all(map(_PLACEHOLDER.fullmatch, words)))
                or len(words) <= _WORDS_PER_NUMBER * np.isfinite(cells).sum()
            ):
                raise self._not_a_number(faults[0], column)
        return list(compress(data, ~wordy))

    def _main_block(self, data: list[int]) -> list[int]:
        """Numbers that stand among the leading annotations, apart from the samples, annotate."""
        start = len(data) - 1
        while start > 0 and data[start - 1] == data[start] - 1:
            start -= 1
        if start <= 0 or len(data) - start < max(2 * start, 3):
            return data
        barriers = sorted(set(range(data[start - 1], data[start])) - {*data, *self.ids})
        if not any(len(set(cells) - {""}) > 1 for cells in self.cells.texts(barriers)):
            return data
        strays = [self.names[column] for column in data[:start]]
        if names := some_of(
            [f"'{name}'" for name in strays if name and not names_annotation(name)]
        ):
            self.cautions.append(
                f"column {names} holds numbers but stands before the annotations, so it is kept as "
                "one: name the `columns` to decide otherwise"
            )
        return data[start:]

    def _qualify_ids(self, others: list[int]) -> None:
        """Ids that repeat take on a position or a charge, where that tells their rows apart."""
        if not self.ids or self.options.id_column or self.layout.format in ("gct", "pcl", "cdt"):
            return
        for at in (at for at in others if names_qualifier(self.names[at])):
            fuller = joined(self.cells.texts([*self.ids, at]))
            gain = 1 if names_peptide(self.names[self.ids[0]]) else _SITES_PER_PROTEIN
            if len(set(fuller)) > gain * len(set(self.genes)):
                self.ids, self.genes = [*self.ids, at], fuller

    def _table(self, values: Floats, data: list[int], empty: set[int]) -> Table:
        layout, found, names = self.layout, self.found, self.names
        shown = [at for at in range(len(names)) if at not in empty]
        others = sorted(set(shown) - {*data, *self.ids})
        self._qualify_ids(others)
        ids, parts = self.ids, self.ids if len(self.ids) > 1 else []
        others, titles = sorted({*others, *parts}), layout.titles or names
        samples: Sequence[Any] = [titles[at] for at in data] if layout.named else range(len(data))
        id_name = JOINT.join(names[at] for at in ids) if ids and layout.named else "gene"
        remarks = [f"a row's id is its {' and '.join(names[at] for at in parts)}"] * bool(parts)
        if found:
            count = "the sample" if len(samples) == 1 else f"{len(samples)} samples, from"
            remarks.insert(0, f"read as a table of {found.tool.title}, with {count} '{samples[0]}'")
            remarks += [f"taken for a gap: '{mark}'" for mark in found.tool.gaps]

        def place(column: int) -> int:
            return column - sum(at < column for at in empty)

        def cells_of(line: list[str], columns: list[int]) -> list[str]:
            return [line[at] if at < len(line) else "" for at in columns]

        headings = [names[at] for at in others]
        notes = Annotations(
            tuple(map(Annotation, headings, self.cells.verbatim(others), map(place, others))),
            tuple(Annotation(name, cells_of(line, data)) for name, line in layout.sample_rows),
            id_name,
            place(ids[0]) if ids else 0,
            found.tool.format if found else layout.format,
            original=layout.original,
            cautions=tuple(self.cautions),
            remarks=(*remarks, *layout.remarks),
            zero_is_gap=bool(found and found.tool.zero_is_gap),
            id_parts=tuple(names[at] for at in parts),
        )
        if len(layout.head) + len(layout.foot) > 1:
            head, foot = ([cells_of(line, shown) for line in x] for x in (layout.head, layout.foot))
            headings = [*samples, *(note.name for note in notes.genes + notes.samples)]
            notes = replace(notes, margins=Margins(head, foot, headings, bool(ids), layout.gap))
        units = found.units_of(data) if found else None if self.chosen.data else layout.units
        return Table(
            values, self.genes, samples, annotations=notes, declared=Declared.by_file(units)
        )

    def _not_a_number(self, row: Any, column: int) -> InputError:
        nouns = ["gene", "sample"][:: -1 if self.options.transpose else 1]
        where = self.cells.place(row)
        where += f", {nouns[0]} '{str(self.genes[row])[:60]}'" if self.ids else ""
        fault = not_a_number(self.cells, row, column)
        if fault.endswith("marks a gap"):
            fault += ", or the column under `annotations` if it is not data"
        return InputError(f"{where}, {nouns[1]} '{self.names[column]}': {fault}")


def typed_table(
    values: Any,
    genes: Sequence[Any],
    samples: Sequence[Any],
    notes: Annotations,
    options: ReadOptions,
    units: str | None = None,
) -> Table:
    """From a format that stores an array. The samples that the user leaves out annotate."""
    values, kept = as_floats(values, genes, samples), chosen_samples(samples, options)
    if len(kept) < len(samples):
        others = {at: str(samples[at]) for at in sorted(set(range(len(samples))).difference(kept))}
        notes = replace(
            notes,
            genes=(*notes.genes, *(Annotation(others[at], values[:, at]) for at in others)),
            samples=tuple(Annotation(n.name, [n.values[at] for at in kept]) for n in notes.samples),
            remarks=(*notes.remarks, f"not taken for data: {some_of([*others.values()], 8)}"),
        )
        values, samples = values[:, kept], [samples[at] for at in kept]
    return Table(values, genes, samples, annotations=notes, declared=Declared.by_file(units))


def chosen_samples(samples: Sequence[Any], options: ReadOptions) -> list[int]:
    names = [str(name) for name in samples]
    chosen = chosen_columns(replace(options, id_column=None, sample_column=None), names)
    return sorted(set(chosen.data or range(len(names))).difference(chosen.annotations))


def joined(columns: list[list[str]]) -> list[str]:
    """A label for each row, from those of its cells that are not empty."""
    if len(columns) == 1:
        return columns[0]
    return [JOINT.join(filter(None, cells)) for cells in zip(*columns, strict=True)]


def last_row_total(cells: Cells, ids: int) -> str:
    """The name of a spreadsheet's total, which stands among the ids or in the first column."""
    names = (cells.texts([at], np.array([len(cells) - 1]))[0][0] for at in (ids, 0))
    return name if names_summary(name := next(filter(None, names), "")) else ""


def no_flags() -> OptionError:
    """The error for `drop_flagged` on a table that flags no rows."""
    return OptionError("drop_flagged", "applies only to a search engine's table that flags rows")


def resembles_number(cell: str) -> bool:
    """As '<0.01', '1,234.5', '12%' and 'Inf' do: a failed number rather than a word."""
    core = cell.lower().strip("<>=~≤≥≈+-−$€£%* ")  # noqa: RUF001
    digits = "".join(mark for mark in core if mark not in ".,'’ \xa0\u202f")  # noqa: RUF001
    mantissa, _, exponent = digits.partition("e")
    return core in ("inf", "infinity") or (
        mantissa.isdecimal() and (not exponent or exponent.lstrip("+-").isdecimal())
    )


def not_a_number(cells: Cells, row: int, column: int) -> str:
    """The cell, its fault and the remedy."""
    cell, point = cells.texts([column], np.array([row]))[0][0], cells.point
    if re.fullmatch(r"[-+]?(?:inf(?:inity)?|[\d.]+e\+?\d{3,})", cell, re.IGNORECASE):
        advice = "is infinite (often the log of zero): replace it, or list it under `missing`"
    elif resembles_number(cell) and "\N{MINUS SIGN}" in cell:
        advice = "has a typeset minus sign: replace it with a plain '-'"
    elif resembles_number(cell) and ("," in cell + point or cell.count(".") > 1):
        advice = "is not a plain number: check the `decimal` mark, and do not group thousands"
    else:
        advice = "is not a number: list it under `missing` if it marks a gap"
    return f"{cell[:60]!r} {advice}"
