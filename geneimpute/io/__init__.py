"""Files to labelled matrices, and back.

`files` has the bytes that come in and go out, and `formats` says which module reads or writes
them. In text, `grid` splits them into cells, and a format finds the table among those. Its cells,
or a Parquet file's, go to `long` if it has a line for each gene in each sample. Otherwise `body`
sorts its columns into labels, annotations and data. Each format gives a `table.Table`, which
`pages` turns back into text.
"""

from ..errors import Note


class FileNote(Note):
    """Says what a reader left out of the matrix, or took for a gap. Nothing need be wrong."""
