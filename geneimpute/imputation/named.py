"""Fill only the genes that the user names."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..core.names import as_text, examples, gene_rows
from ..core.survey import Survey
from ..errors import OptionError, some_of
from .problem import Fill

Genes = Iterable[Any] | None


def named_rows(genes: Genes, names: Sequence[Any] | None, count: int) -> Mask | None:
    """The rows that `genes` means: by name, by number if no gene is named so, or as a mask."""
    if genes is None:
        return None
    several = isinstance(genes, Iterable) and not isinstance(genes, str)
    wanted: list[Any] = list(genes) if several else [genes]
    if not wanted:
        raise OptionError("genes", "names no gene: leave it out to fill them all")
    if all(isinstance(gene, bool | np.bool_) for gene in wanted):
        if len(wanted) != count:
            raise OptionError("genes", f"is a mask of {len(wanted)} entries, for {count} genes")
        return np.array(wanted)
    numbers = all(isinstance(gene, Integral) for gene in wanted)
    listed = [] if names is None else list(names)
    if numbers and not any(isinstance(name, Integral) for name in listed):
        if outside := [str(gene) for gene in wanted if not 0 <= gene < count]:
            raise OptionError(
                "genes", f"must be rows from 0 to {count - 1}, not {some_of(outside)}"
            )
        return np.bincount(np.array(wanted, np.intp), minlength=count) > 0
    if names is None:
        raise OptionError("genes", "must be row numbers, since this matrix has no gene names")
    texts = list(map(as_text, listed))
    distinct, wanted = list(dict.fromkeys(texts)), list(dict.fromkeys(map(as_text, wanted)))
    rows = gene_rows(wanted, distinct)
    if unknown := [f"'{wanted[at]}'" for at in np.flatnonzero(rows < 0)]:
        raise OptionError(
            "genes",
            f"names {len(unknown)} that the matrix lacks: {some_of(unknown)}. Its own are like "
            + examples(distinct),
        )
    chosen = {distinct[row] for row in rows}
    return np.fromiter((name in chosen for name in texts), bool, count)


def over_chunk(named: Mask | None, start: int, rows: int, transposed: bool) -> Mask | None:
    """`named` as a column or a row that broadcasts over some lines of the long axis."""
    if named is None:
        return None
    return named[None] if transposed else named[start : start + rows, None]


def only_named(fill: Fill, values: Floats, named: Mask) -> Fill:
    """A whole matrix's fill, with the other genes as they came."""
    fill.values[~named] = values[~named]
    for array in fill.per_cell.values():
        array[~named] = np.nan
    return replace(fill, fallback=None if fill.fallback is None else fill.fallback & named[:, None])


def without_others(survey: Survey, named: Mask | None) -> Survey:
    """For warnings and counts: the other genes are taken to have no gap."""
    if named is None:
        return survey
    counts = np.where(named, survey.gene_counts, survey.sample_counts.size)
    return replace(survey, gene_counts=counts)
