"""Files to labelled matrices, and back.

`content` gets a file's bytes, and `formats.table` says which module reads or writes them. Text goes
through `text`: `grid` splits it into cells, a format or `layout` finds the table among them, and
`body` sorts its columns into labels, annotations and data. Each format gives a `table.Table`.
"""


class FileNote(UserWarning):
    """Says what a reader left out of the matrix, or took for a gap. Nothing need be wrong."""
