"""Long tables, which have a line for each gene in each sample, turned into a matrix.

They are known by their shape: repeating ids, crossed with repeating names. Headings only say which
is which. A row's id, and a sample's name, take as many columns as leave one value in each cell.
"""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._kernels import pivot as kernels
from ..arrays import Doubles, Indexes, Mask
from ..core.units import Declared
from ..errors import InputError, OptionError, some_of
from .body import Cells, joined, last_row_total, no_flags, not_a_number
from .columns import NEAR, pattern, unlikeness
from .headings import (
    QUANTITIES,
    STATISTICS,
    Headings,
    letters,
    names_feature,
    names_labels,
    names_peptide,
    names_qualifier,
    plain_words,
)
from .options import ChosenColumns, chosen_columns, means_none
from .table import JOINT, Annotation, Annotations, Table
from .tools import Recognised

_Codes = NDArray[np.int32]

# Headings, by their letters alone. These name a line's sample, the best first.
_RUNS = (
    r"(?:bio)?sample(?:id|name|identifier|accession|barcode)?",
    r"(?:original|ms)?run(?:id|name)?",
    r"(?:raw|spectrum|data|source|reference)?file(?:name|path|id)?|reference",
    r"replicatename|injection(?:name)?",
)
# These may tell apart the samples of one run, or name them where nothing else does.
_PARTS = (
    r"channel|(?:isotope)?label(?:type)?|r?condition|r?(?:bio|tech)?rep(?:licate|mixture)?|group|"
    r"(?:experiment|library|mixture|plex|fraction|treatment|tissue|time|timepoint|day|week|visit|"
    r"patient|subject|donor|mouse|animal|cell|cellline|barcode)(?:id|name)?"
)
_SAMPLE_HEADING = re.compile("|".join([*_RUNS, _PARTS, "variable"]))
_AMOUNTS = QUANTITIES | {
    *("value", "expression", "intensities", "abundances", "amount", "concentration", "conc"),
    *("quant", "expr", "ratio", "npx", "ct", "cq"),
}
_AMOUNT_ENDS = ("area", "intensity", "quantity", "abundance")
# Each id, and each sample, has at least so many of the other on average.
_CROSSED = 1.5
# A table with more columns than this, and of no known tool, has its samples among them.
_MOST_COLUMNS = 300
_IF_WIDE = "if the samples are its columns, pass `sample_column='none'`"
_CHARGES = ("charge", "precursorcharge")
_DECOYS = ("1", "true", "yes", "+")


class _Lines:
    """The lines, grouped by any of their columns. Each column is read when it is first needed."""

    def __init__(self, cells: Cells, names: list[str], zero_is_gap: bool) -> None:
        self.cells, self.names, self.zero_is_gap = cells, names, zero_is_gap
        self.value, self.values = 0, np.zeros(0)
        self._axes: dict[tuple[int, ...], tuple[_Codes, Indexes]] = {}

    def axis(self, *columns: int) -> tuple[_Codes, Indexes]:
        """Each line's place among those that these columns tell apart; each place's first line."""
        *first, last = key = tuple(sorted(set(columns)))
        if key not in self._axes and first:
            pairs = self.axis(*first)[0].astype(np.intp) * self.count(last) + self.axis(last)[0]
            self._axes[key] = kernels.numbered(pairs, self.count(*first) * self.count(last))
        elif key not in self._axes:
            self._axes[key] = kernels.numbered(self.cells.keys(last))
        return self._axes[key]

    def count(self, *columns: int) -> int:
        return len(self.axis(*columns)[1])

    def crossing(self, ids: list[int], samples: list[int]) -> float:
        """1 if one of the two follows from the other, and more the more they are crossed."""
        return self.count(*ids, *samples) / max(self.count(*ids), self.count(*samples))

    def holding(self, columns: list[int], texts: Sequence[str]) -> Mask | np.bool_:
        """The lines whose label is one of these, in lower case."""
        codes, firsts = self.axis(*columns)
        labels = joined(self.cells.texts(columns, firsts))
        found = np.array([label.lower() in texts for label in labels])
        return found[codes] if found.any() else np.False_

    def numbers(self, columns: list[int]) -> Doubles:
        values, faulty = self.cells.numbers(columns)
        if len(faulty):
            at = columns[np.isinf(values[faulty[0]]).argmax()]
            fault = not_a_number(self.cells, faulty[0], at)
            raise InputError(f"{self.cells.place(faulty[0])}, under '{self.names[at]}': {fault}")
        return values.astype(np.float64, copy=False)

    def scatter(self, rows: _Codes, columns: _Codes) -> tuple[Doubles, int]:
        """The matrix, and a line that gives a cell a second value, or else -1."""
        # A value is repeated on each of its peptides' lines, or is left out on some.
        matrix = np.full((rows.max() + 1, columns.max() + 1), np.nan)
        return matrix, kernels.scatter(rows, columns, self.values, matrix, self.zero_is_gap)

    def clash(self, *columns: int) -> int:
        codes = self.axis(*columns)[0]
        return self.scatter(codes, np.zeros_like(codes))[1]

    def labelled(
        self, key: list[int], others: set[int], counted: Mask | np.bool_
    ) -> tuple[Indexes | slice, list[str], tuple[Annotation, ...]]:
        """The places along an axis that have a `counted` line, their labels and annotations."""
        codes, firsts = self.axis(*key)
        places = slice(None) if counted.all() else np.flatnonzero(np.bincount(codes, counted))
        columns = sorted(others.difference(key))
        texts = self.cells.texts(key + columns, firsts[places])
        names = [self.names[at] for at in columns]
        notes = map(Annotation, names, texts[len(key) :], range(1, len(names) + 1))
        return places, joined(texts[: len(key)]), tuple(notes)

    def quoted(self, columns: list[int]) -> str:
        return " + ".join(f"'{self.names[at]}'" for at in columns)

    def flag(self, option: str, *columns: int) -> str:
        return f"`{option}='{','.join(pattern(self.names, [at]) for at in columns)}'`"


class _Roles:
    """What each column may be, by its heading and by some of its cells."""

    def __init__(self, lines: _Lines, some: Doubles, chosen: ChosenColumns) -> None:
        self.lines, self.some, self.chosen, names = lines, some, chosen, lines.names
        self.headings, self.letters = Headings(names), list(map(letters, names))
        finite = np.isfinite(self.some)
        self.text = np.isinf(self.some).sum(0) > finite.sum(0)
        self.values = finite.any(0) & ~self.text & np.array(list(map(bool, names)))
        self.amounts = self.headings.having(_AMOUNTS)
        self.amounts |= [name.endswith(_AMOUNT_ENDS) for name in self.letters]
        tallies = [name.endswith("count") and names_feature(name[:-5]) for name in self.letters]
        self.amounts &= ~(self.headings.having(STATISTICS) | tallies)  # as 'Peptide Count' is
        whole = ~(np.where(finite, self.some, 0) % 1).any(0)
        ordered = np.sort(self.some, 0)
        few = 2 * (ordered[1:] > ordered[:-1]).sum(0) < len(ordered) - 1
        keys = self.text | (self.values & (whole | few) & ~self.amounts)
        self.keys = sorted({*np.flatnonzero(keys).tolist()} - {*chosen.data, *chosen.annotations})
        runs = [at for run in _RUNS for at in self._headed(run)]
        # Beside another column of samples, pandas' and R's 'variable' names measures.
        self.runs = chosen.samples or runs or self._headed("variable")
        self.parts = self._headed(_PARTS)
        # With no column of runs, one of words such as 'site' may be the samples'.
        wanted = (at for at in self.keys if self.runs or not self.text[at])
        self.qualifiers = [at for at in wanted if names_qualifier(names[at])]
        taken = [*self.runs, *self.parts, *self.qualifiers]
        # In the file's order, but words before numbers, and full columns before those with blanks.
        self.free = [at for at in self.keys if at not in taken]
        self.free.sort(key=lambda at: (not self.text[at], np.isnan(self.some[:, at]).any()))
        self.features = [at for at in self.free if names_feature(names[at])]
        labels = [at for at in self.free if names[at] and names_labels(names[at])]
        words = [at for at in self.free if self.text[at]]
        self.ids = chosen.ids or [*dict.fromkeys(self.features + labels)] or words or self.free[:1]
        self.values[taken + self.ids + chosen.annotations] = False

    def _headed(self, pattern: str) -> list[int]:
        return [at for at in self.keys if re.fullmatch(pattern, self.letters[at])]

    def finest(self) -> list[int]:
        """The repeating id with most names, and what parts its rows. An ion keeps its charge."""
        count, everyone = self.lines.count, len(self.lines.cells)
        several_runs = not self.runs or count(self.runs[0]) > 1
        ids = [max(self.ids, key=lambda at: count(at) * (count(at) < everyone or not several_runs))]
        for at in (at for at in self.qualifiers if at not in ids):
            charge = names_peptide(self.letters[ids[0]]) and self.letters[at] in _CHARGES
            if charge or count(*ids, at) > count(*ids):
                ids.append(at)
        return ids

    def has_sample_columns(self) -> bool:
        """Whether most columns of numbers that are not headed as measures resemble each other."""
        heads = self.headings
        named = self.values & ~heads.having(STATISTICS) & ~heads.measures() & ~heads.listed()
        named &= ~np.isin(heads.words, list(_AMOUNTS))
        unlike = unlikeness(self.some, named)[0][named]
        return bool((unlike < NEAR).sum() >= max(2, named.sum() / 2))

    def crossed(self) -> list[int]:
        """The columns that may name the samples, the likeliest first. None in a wide table."""
        lines, run, everyone = self.lines, self.runs[:1], len(self.lines.cells)
        unique = any(self.text[at] and lines.count(at) == everyone for at in self.free)
        if not self.ids or (unique and not run) or ((wide := self.has_sample_columns()) and unique):
            return []
        if run and self.text[run[0]] and not wide:
            repeats = any(lines.crossing([at], run) > 1 for at in self.ids)
            return self.runs if repeats or lines.count(*run) == 1 else []
        ids = self.finest()
        # Without a heading to say so, a column must also fill a good part of the matrix.
        others = (at for at in self.free if self.text[at] or not wide)
        full = [
            at for at in others if 4 * lines.count(*ids, at) > lines.count(*ids) * lines.count(at)
        ]
        found = [at for at in run or self.parts + full if lines.crossing(ids, [at]) >= _CROSSED]
        if run or (wide and lines.count(*ids, *found) < everyone):
            return self.runs if found else []
        self.values[found] = False
        return sorted(found, key=lambda at: (not self.text[at], -lines.count(at)))


def pivot(cells: Cells, names: list[str], found: Recognised | None) -> Table | None:
    """The matrix of a long table. None for a wide one."""
    options = cells.options
    chosen, report = chosen_columns(options, names), found if found and found.tool.runs else None
    wide = len(names) > _MOST_COLUMNS or len(chosen.data or (found and found.data) or ()) > 1
    wide = (wide and not (report or chosen.samples)) or means_none(options.sample_column, names)
    if wide or len(names) < 3 or not len(cells):
        return None
    some = cells.sample()
    plain = len(names) > 4 and np.isinf(some).any(0).sum() < 2 and not (chosen.samples or report)
    if plain and not any(_SAMPLE_HEADING.fullmatch(letters(name)) for name in names):
        return None  # The usual case, settled quickly: one column of words, and many of numbers.
    lines = _Lines(cells, names, bool(report and report.tool.zero_is_gap))
    roles = _Roles(lines, some, chosen)
    pool = report.first(report.tool.runs) + roles.runs if report else []
    if not (pool := chosen.samples or pool or roles.crossed()):
        return None
    if options.transpose:
        raise OptionError("transpose", f"does not apply to a long table; {_IF_WIDE}")
    ids, lines.value = _ids_and_value(roles, pool, report)
    return _table(roles, ids, pool, report)


def _ids_and_value(
    roles: _Roles, pool: list[int], report: Recognised | None
) -> tuple[list[int], int]:
    """By the user's word, the tool's or the headings; or else an error that offers them."""
    lines, chosen, samples = roles.lines, roles.chosen, roles.chosen.samples or pool[:1]
    ids = chosen.ids or (report.first(report.tool.ids) if report else roles.ids[:1])
    headed = pool[0] in roles.parts or {*ids, pool[0]} & {*roles.features} == {*ids}
    if not ids or {*ids} & {*samples} or not (report or chosen.ids or roles.runs or headed):
        others = [at for at in (*ids, *range(len(lines.names))) if at not in samples]
        raise InputError(
            "this table is long, but its roles are unclear: pass "
            f"{lines.flag('id_column', *others[:1])} {lines.flag('sample_column', *samples)}, "
            f"or the other way round; {_IF_WIDE}"
        )
    # The last is an amount whose numbers are misspelt, which reading then names.
    likely = roles.values & roles.amounts, roles.values, roles.amounts
    data = np.flatnonzero(next(filter(np.any, likely), roles.values)).tolist()
    data = [at for at in chosen.data or (report and report.data) or data if at not in ids + samples]
    if len(data) != 1:
        offered = some_of([lines.flag("columns", at) for at in data], 12) or "`columns`"
        raise InputError(
            f"this table is long, with lines for each {lines.quoted(ids)} in each "
            f"{lines.quoted(samples)}: name its one value with {offered}; {_IF_WIDE}"
        )
    return ids, data[0]


def _table(roles: _Roles, ids: list[int], pool: list[int], report: Recognised | None) -> Table:
    lines, chosen = roles.lines, roles.chosen
    cells, names = lines.cells, lines.names
    data, samples = [lines.value], chosen.samples or pool[:1]
    values, kept, remarks = _confident(lines, report)
    # Such as a total, or a peptide of no protein.
    unnamed = lines.holding(ids[:1], [""]) | lines.holding(samples, [""])
    if last_row_total(cells, ids[0]):
        unnamed = unnamed | (np.arange(len(cells)) == len(cells) - 1)
    if strays := np.count_nonzero(unnamed):
        remarks.append(f"left out: {strays:,} line(s) that lack an id or a sample")
    if not (kept := kept & ~unnamed).any():
        raise InputError(f"no line is left; {'; '.join(remarks)}")
    lines.values = np.ascontiguousarray(values) if kept.all() else np.where(kept, values, np.nan)

    others = report.matching(report.tool.others) if report else roles.ids + roles.runs + roles.parts
    if report and not chosen.ids and (matrix := _matrix(lines, ids, samples)) is not None:
        # What a tool says of its protein, or of a run, needs no check.
        of_genes, of_samples = set(others) - set(roles.parts), set(others) & set(roles.parts)
    else:
        ids, samples = _keys(roles, ids, chosen.samples or pool + roles.parts)
        matrix = _matrix(lines, ids, samples)
        of_samples = {at for at in others if lines.count(*samples, at) == lines.count(*samples)}
        of_genes = {at for at in others if lines.count(*ids, at) == lines.count(*ids)} - of_samples
    assert matrix is not None
    rows, genes, gene_notes = lines.labelled(ids, of_genes - {*samples, *data}, kept)
    columns, titles, sample_notes = lines.labelled(samples, of_samples - {*ids, *data}, ~unnamed)
    used = {*ids, *samples, *data, *of_genes, *of_samples}
    if rest := [name for at, name in enumerate(names) if at not in used]:
        remarks.append(f"left out: the report's other columns, {some_of(rest)}")
    read = f"{lines.quoted(data)} for each {lines.quoted(ids)} and {lines.quoted(samples)}"
    notes = Annotations(
        gene_notes,
        sample_notes,
        JOINT.join(names[at] for at in ids),
        format=report.tool.format if report else "long",
        remarks=(f"read as a long report: {read}", *remarks),
        zero_is_gap=lines.zero_is_gap,
    )
    declared = Declared.by_file(report.units_of(data) if report else None)
    return Table(matrix[rows][:, columns], genes, titles, annotations=notes, declared=declared)


def _matrix(lines: _Lines, ids: list[int], samples: list[int]) -> Doubles | None:
    """None if a cell gets two values."""
    lines.cells.options.check_cells(lines.count(*ids), lines.count(*samples))
    matrix, clash = lines.scatter(lines.axis(*ids)[0], lines.axis(*samples)[0])
    return matrix if clash < 0 else None


def _confident(lines: _Lines, report: Recognised | None) -> tuple[Doubles, Mask, list[str]]:
    """The values; the lines that are no decoys and are within the tool's limits; what to say."""
    kept, words = np.ones(len(lines.cells), bool), plain_words(lines.names)
    asked, rules = lines.cells.options.drop_flagged, []
    wanted = asked is not False
    limits = [report.tool.limits.get(each, 0) for each in report.words] if report else []
    limited = [at for at, most in enumerate(limits) if most and wanted and at != lines.value]
    *qualities, values = lines.numbers([*limited, lines.value]).T
    for at in (at for at, each in enumerate(words) if each in ("decoy", "is decoy") and wanted):
        kept &= ~lines.holding([at], _DECOYS)
        rules.append("decoys")
    for at, quality in zip(limited, qualities, strict=True):
        kept &= ~(quality > limits[at])
        rules.append(f"{lines.names[at]} over {limits[at]}")
    rules += [f"as {report.tool.title}'s manual advises"] if report and limited else []
    remarks = [f"taken for a gap: '{mark}'" for mark in report.tool.gaps] if report else []
    if asked and not rules:
        raise no_flags()
    said = f"filtered out {np.count_nonzero(~kept):,} line(s): {', '.join(rules)}"
    return values, kept, remarks + [f"{said} (`drop_flagged=False` keeps all)"] * bool(rules)


def _keys(roles: _Roles, ids: list[int], pool: list[int]) -> tuple[list[int], list[int]]:
    """The coarsest id, and the fewest of the samples' columns, that leave one value in a cell."""
    lines, chosen = roles.lines, roles.chosen
    pool = [at for at in dict.fromkeys(pool) if at not in ids]
    if roles.ids and not chosen.ids:
        finer = [at for at in roles.ids if lines.count(at) > lines.count(*ids) and at not in pool]
        # These stand alone only where some of their lines are seen to share a value.
        shared = [
            each
            for each in (ids, *([at] for at in sorted(finer, key=lines.count)))
            if lines.count(*each, *pool) < len(lines.cells)
            or (each is ids and not names_peptide(lines.names[ids[0]]))
        ]
        ids = next((each for each in shared if lines.clash(*each, *pool) < 0), roles.finest())
    samples = pool
    for at in reversed(pool) if not chosen.samples else ():
        if (fewer := [each for each in samples if each != at]) and lines.clash(*ids, *fewer) < 0:
            samples = fewer
    headed = len(samples) == 1 or {*samples} <= {*roles.runs, *roles.parts}
    if headed and lines.clash(*ids, *samples) < 0:
        return ids, chosen.samples or sorted(samples)

    samples = chosen.samples or pool[:1]
    line = np.array([lines.clash(*ids, *samples)])
    gene, sample = (joined(lines.cells.texts(each, line))[0] for each in (ids, samples))
    hints = [
        lines.flag(option, *own, at)
        for at in roles.keys
        if lines.clash(*ids, *samples, at) < 0
        for option, own, other in (("id_column", ids, samples), ("sample_column", samples, ids))
        if lines.crossing([*own, at], other) >= _CROSSED
    ]
    advice = some_of(hints, 8) or "`id_column` and `sample_column`, or sum them up first"
    raise InputError(
        f"this long report has several values of '{lines.names[lines.value]}' for '{gene}' in "
        f"'{sample}': say what tells them apart, with {advice}"
    )
