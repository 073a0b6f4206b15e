"""Files to labelled matrices, and back.

`content` gets a file's bytes, and `formats.table` says which module reads or writes them. In text,
`grid` splits them into cells, and a format or `layout` finds the table among those. Its cells, or a
Parquet file's, go to `long` if it has a line for each gene in each sample. Otherwise `body` sorts
its columns into labels, annotations and data. Each format gives a `table.Table`.
"""

from ..errors import Note


class FileNote(Note):
    """Says what a reader left out of the matrix, or took for a gap. Nothing need be wrong."""
