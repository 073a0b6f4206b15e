"""The formats: a row for each, with the functions that read and write it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...errors import InputError
from ..files import File, Output
from ..table import Annotation, SparseTable, Table
from . import gct, geo, hdf5, mtx, npy, parquet, text, workbook


@dataclass(frozen=True)
class Format:
    """Delimited text has no reader of its own: `text` finds the table in it.

    endings: those that it is written with.
    magic: a pattern for its first bytes.
    packs: whether .gz and its kin may follow the ending.
    extra: the library that writing needs, and the extra that installs it.
    lost: the annotations that it cannot hold.
    """

    endings: tuple[str, ...]
    write: Callable[[Table, Output], None]
    read: Callable[[File], Table] | None = None
    magic: bytes = b""
    packs: bool = True
    extra: tuple[str, str] | None = None
    lost: Callable[[Table], tuple[Annotation, ...]] = lambda table: ()
    read_sparse: Callable[[File], SparseTable | None] = lambda file: None


def _all_annotations(table: Table) -> tuple[Annotation, ...]:
    return table.annotations.genes + table.annotations.samples


_HDF5 = rb"(?:.{512}|.{1024}|.{2048}|.{4096})?\x89HDF"  # after a user block, if there is one
_ZIP_OR_OLE = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
_SOFT = rb"(?i:\^(?:database|dataset|series|platform|sample) ?=)"
FORMATS = {
    "tsv": Format((".tsv",), text.write),
    "csv": Format((".csv",), partial(text.write, separator=",")),
    "gct": Format((".gct",), gct.write_gct),
    "pcl": Format((".pcl", ".cdt"), gct.write_pcl),
    "geo": Format((".geo",), geo.write_series, lost=lambda table: table.annotations.genes),
    "soft": Format((".soft",), geo.write_soft, geo.read_soft, _SOFT, lost=geo.lost_in_soft),
    "xlsx": Format((".xlsx",), workbook.write, workbook.read, _ZIP_OR_OLE, False),
    "gctx": Format((".gctx",), hdf5.write_gctx, hdf5.read_gctx, _HDF5, False, hdf5.H5PY),
    "h5ad": Format(
        (".h5ad",),
        hdf5.write_h5ad,
        hdf5.read_h5ad,
        _HDF5,
        False,
        hdf5.ANNDATA,
        read_sparse=hdf5.read_sparse,
    ),
    "parquet": Format(
        (".parquet", ".pq"), parquet.write, parquet.read, rb"PAR1\x15", False, parquet.EXTRA
    ),
    "npy": Format((".npy",), npy.write, npy.read, rb"\x93NUMPY", False, lost=_all_annotations),
    "mtx": Format(
        (".mtx",),
        mtx.write,
        mtx.read,
        rb"(?i:%%MatrixMarket)",
        lost=_all_annotations,
        read_sparse=mtx.read_sparse,
    ),
}

# The format that each ending is written in, and every ending that a matrix is read with.
WRITTEN_AS = {ending: name for name, row in FORMATS.items() for ending in row.endings}
WORKBOOK_ENDINGS = (".xls", ".xlsm", ".xlsb", ".ods")
MATRIX_ENDINGS = (*WRITTEN_AS, *WORKBOOK_ENDINGS, ".txt", ".tab")
# What is only read and written in blocks, by `stores`.
STORE_KINDS = {".zarr": "zarr", ".h5": "hdf5", ".hdf5": "hdf5"}
# Other programs' formats, which tab-separated text must not pass for.
FOREIGN_ENDINGS = (
    *(*WORKBOOK_ENDINGS, *STORE_KINDS, ".loom", ".npz", ".mztab", ".mat", ".rds", ".rda", ".rdata"),
    *(".feather", ".arrow", ".pkl", ".json", ".html", ".htm", ".xml", ".zip", ".zst", ".tar"),
    *(".pdf", ".png", ".svg", ".cls"),
)

# Formats that we know but do not read, each with the way round.
_UNREAD = {
    rb"(?:COM\t[^\n]*\s+)*MTD\t": "mzTab: export its protein or molecule section as a table",
    rb"RD[XAB][23]\n|[XAB]\n\0\0\0[\2\3]": "R's own format: save the matrix with write.csv",
    rb"ARROW1|FEA1": "Feather: save it as Parquet",
    rb"MATLAB \d": "MATLAB's format: save the matrix with writetable",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard: unpack it first",
    rb".{257}ustar": "a tar archive: unpack it first",
    rb"\s*<(?:\?xml|!DOCTYPE|html|mzML|indexedmzML)": "XML or HTML, such as mzML: give a table",
    rb'\s*\[?\s*\{\s*"': "JSON: give a table",
    rb'(?:!Checksum\t[^\n]*\s+)?"?\^HEADER': "SomaScan's ADAT: export its table with SomaDataIO",
    rb"%PDF": "PDF: give a table",
    rb"##fileformat=VCF": "VCF, which holds variants: give a table of amounts",
    rb"BAM\x01|@HD\tVN": "SAM or BAM, which holds reads: count them first",
    rb"\[CEL\]|@\0\0\0\x04\0\0\0": "one array's CEL file: summarise the arrays first",
}


def format_in(file: File) -> str | None:
    """None for delimited text. A format that is known but not read is refused by its name."""
    start = file.start.removeprefix(b"\xef\xbb\xbf")
    for name, row in FORMATS.items():
        if row.magic and re.match(row.magic, start, re.DOTALL):
            return "h5ad" if name == "gctx" and not hdf5.is_gctx(file) else name
    for magic, words in _UNREAD.items():
        if re.match(magic, start, re.DOTALL):
            name, _, advice = words.partition(": ")
            raise InputError(f"this file is {name}, which geneimpute does not read: {advice}")
    return None
