"""Write TSV and CSV. `text.layout` finds the table in them."""

from dataclasses import replace

from ..table import Table
from ..text.page import Page, head
from ..text.writing import in_place, line


def page(table: Table, separator: str = "\t") -> Page:
    table = table.as_filed()
    margins = table.margins()
    if margins is None:
        columns = in_place(table)
        rows = table.annotations.samples if holds_sample_rows(table) else ()
        return Page(table, head(table, columns, rows, separator), columns, separator)
    above, below = (
        "".join(line(cells, separator) for cells in rows) for rows in (margins.head, margins.foot)
    )
    found = Page(table, above, in_place(table, margins.labelled), separator, tail=below)
    return replace(found, gap=margins.gap)


def holds_sample_rows(table: Table) -> bool:
    """A plain table keeps sample annotations around its header only if it had them there."""
    return table.annotations.format == "table" or table.margins() is not None
