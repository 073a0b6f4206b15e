"""A matrix with everything else that its file holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..arrays import Floats, Indexes
from ..core.matrix import Matrix, as_floats, as_frame, dense_cells

if TYPE_CHECKING:
    import pandas as pd

# Between the parts of an id, such as a protein and a position.
JOINT = "_"


@dataclass(frozen=True)
class Annotation:
    """A value for each gene, or for each sample. `place` is its column in the file."""

    name: str
    values: Sequence[Any]
    place: int = 0


@dataclass(frozen=True)
class Margins:
    """A text file's rows above and below its genes, cell for cell, to be written back so.

    headings: the names of the samples and of all annotations that these rows were read with.
    labelled: whether the file has a column of row labels.
    gap: how its format spells a gap.
    """

    head: list[list[str]]
    foot: list[list[str]]
    headings: list[Any]
    labelled: bool = True
    gap: str = "NA"


@dataclass(frozen=True)
class Annotations:
    """What surrounds the numbers.

    id_name, id_place: the heading and the column of the row labels.
    id_parts: the gene annotations that the labels were joined from, if they have no column.
    format: the format that was read.
    transposed: whether the file had samples in rows.
    original: what only that format can hold: GEO's series lines, or the AnnData object.
    cautions: what the reader warned of.
    remarks: what it left out of the matrix, or took for a gap.
    zero_is_gap: whether the format writes zero for a gap.
    """

    genes: tuple[Annotation, ...] = ()
    samples: tuple[Annotation, ...] = ()
    id_name: str = "gene"
    id_place: int = 0
    format: str = ""
    transposed: bool = False
    original: Any = None
    cautions: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    zero_is_gap: bool = False
    margins: Margins | None = None
    id_parts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Table(Matrix):
    """A matrix with its labels and annotations. `impute` returns a Table for a Table.

    Parameters
    ----------
    values : ndarray of genes x samples
        With NaN for gaps.
    genes, samples : sequence
        The labels of the rows and of the columns.
    annotations : Annotations, optional
        What else the file held, and the reader's `remarks` and `cautions`.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> gi.Table(np.eye(2), ["TP53", "MYC"], ["a", "b"]).to_frame().shape
    (2, 2)
    """

    genes: Sequence[Any] = ()
    samples: Sequence[Any] = ()
    annotations: Annotations = Annotations()

    def __post_init__(self) -> None:
        # Users build Tables too, and the kernels take only contiguous floats.
        object.__setattr__(self, "values", as_floats(dense_cells(self.values), None, None))
        wrap = partial(Table, genes=self.genes, samples=self.samples, annotations=self.annotations)
        object.__setattr__(self, "wrap", partial(wrap, declared=self.declared))

    def __repr__(self) -> str:
        return f"Table({len(self.genes)} genes x {len(self.samples)} samples)"

    def regrown(
        self, values: Floats, genes: list[Any], rows: Indexes, layer: str | None
    ) -> "Table":
        """The annotations follow their genes, and are empty for new ones."""
        notes, original = self.annotations, self.annotations.original
        if notes.format == "h5ad" and original is not None:
            original = original.with_genes(genes, rows, notes.transposed)
        columns = tuple(replace(note, values=_taken(note.values, rows)) for note in notes.genes)
        # A file that has no column of labels must give those of new genes in their parts.
        parts = [note.values for name in notes.id_parts for note in columns if note.name == name]
        for row in np.flatnonzero(rows < 0).tolist() if parts else ():
            for cells, part in zip(
                parts, str(genes[row]).rsplit(JOINT, len(parts) - 1), strict=False
            ):
                cast(list[str], cells)[row] = part
        notes = replace(notes, genes=columns, original=original)
        return replace(self, values=values, genes=genes, annotations=notes)

    def noting(self, **changes: Any) -> "Table":
        """With these fields of its annotations replaced."""
        return replace(self, annotations=replace(self.annotations, **changes))

    def only_genes(self, rows: Indexes) -> "Table":
        """These rows, with their annotations."""
        return self.regrown(self.values[rows], list(_taken(self.genes, rows)), rows, None)

    def to_frame(self) -> "pd.DataFrame":
        """The numbers, with genes in rows. Units that the file states go into its `attrs`."""
        return as_frame(self.values, self._gene_index(), list(self.samples), self.declared)

    def sample_notes(self) -> list[tuple[str, Sequence[Any]]]:
        plain = [(note.name, note.values) for note in self.annotations.samples]
        # GEO's characteristics are "name: value", and a name need not keep to one line.
        keyed: dict[str, list[Any]] = {}
        for values in (values for name, values in plain if name.startswith("characteristics")):
            for sample, cell in enumerate(values):
                name, colon, value = str(cell).partition(":")
                if colon:
                    keyed.setdefault(name.strip(), [None] * len(values))[sample] = value.strip()
        return [*keyed.items(), *(note for note in plain if note[0] not in keyed)]

    def gene_annotations(self) -> "pd.DataFrame":
        """A DataFrame with a row for each gene."""
        return _frame(self.annotations.genes, self._gene_index())

    def sample_annotations(self) -> "pd.DataFrame":
        """A DataFrame with a row for each sample."""
        return _frame(self.annotations.samples, self.samples)

    def flipped(self) -> "Table":
        """Transposed, annotations and all."""
        notes = self.annotations
        swapped = replace(
            notes, genes=notes.samples, samples=notes.genes, transposed=not notes.transposed
        )
        values = np.ascontiguousarray(self.values.T)
        return Table(values, self.samples, self.genes, annotations=swapped, declared=self.declared)

    def as_filed(self) -> "Table":
        """The same way round as its file."""
        return self.flipped() if self.annotations.transposed else self

    def margins(self) -> Margins | None:
        """The file's own header rows, so long as they still describe this table."""
        notes = self.annotations
        if notes.margins is None:
            return None
        columns = self.genes if notes.transposed else self.samples
        both = (notes.samples, notes.genes) if notes.transposed else (notes.genes, notes.samples)
        headings = [*columns, *(note.name for side in both for note in side)]
        return notes.margins if notes.margins.headings == headings else None

    def _gene_index(self) -> Any:
        import pandas as pd

        name = None if self.annotations.transposed else self.annotations.id_name or None
        return pd.Index(self.genes, name=name)


@dataclass(frozen=True)
class SparseTable:
    """`values` is a SciPy sparse array of genes x samples, in CSR or CSC form."""

    values: Any
    genes: Sequence[Any]
    samples: Sequence[Any]
    annotations: Annotations = Annotations()
    units: str | None = None


def _taken(items: Sequence[Any], rows: Indexes) -> Sequence[Any]:
    """An array keeps its type, unless a row of -1 asks for an empty cell."""
    if hasattr(items, "take") and rows.min() >= 0:
        return items.take(rows)
    return ["" if row < 0 else items[row] for row in rows.tolist()]


def _frame(annotations: Sequence[Annotation], index: Any) -> "pd.DataFrame":
    import pandas as pd

    names = distinct([note.name for note in annotations])
    return pd.DataFrame(dict(zip(names, (note.values for note in annotations), strict=True)), index)


def distinct(names: Sequence[str]) -> list[str]:
    """The names, with .1, .2 and so on after repeats."""
    taken: dict[str, int] = {}
    for name in names:
        fresh = name
        while fresh in taken:
            taken[name] += 1
            fresh = f"{name}.{taken[name]}"
        taken[fresh] = 0
    return list(taken)
