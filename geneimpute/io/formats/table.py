"""The formats, and the module of each. A module is imported when it is first needed.

A module reads in one of two ways, and says which in its row:
    "bytes":   read(content, path, options, run) gives a Table, if the file matches `magic`.
    "layout":  layout(grid, options) finds its table in delimited text, or gives None.
It writes with page(table), for text, or with write(table, file, run). Plain tables, PCL among them,
are found by `text`, and `tools` declares those of programs.
"""

import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType

from ...errors import InputError
from ..content import Bytes


@dataclass(frozen=True)
class Format:
    """`endings` are those that it is written with; `magic` is a pattern for its first bytes.

    `file` names its module, if `name` does not. `packs` says whether .gz and its kin may follow.
    `read_endings` are those that it is only read with.
    """

    name: str
    reads: str
    endings: tuple[str, ...] = ()
    magic: bytes = b""
    file: str = ""
    packs: bool = True
    read_endings: tuple[str, ...] = ()

    @property
    def module(self) -> ModuleType:
        return import_module(f".{self.file or self.name}", __package__)


_HDF5 = rb"(?:.{512}|.{1024}|.{2048}|.{4096})?\x89HDF"  # after a user block, if there is one
_MAGIC_BYTES = 4200  # which reaches past the largest of those
_ZIP_OR_OLE = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
TEXT_ENDINGS, WORKBOOK_ENDINGS = (".txt", ".tab"), (".xls", ".xlsm", ".xlsb", ".ods")
FORMATS = {
    row.name: row
    for row in (
        Format("tsv", "", (".tsv",), file=".text.writing", read_endings=TEXT_ENDINGS),
        Format("csv", "", (".csv",), file=".text.writing"),
        Format("gct", "layout", (".gct",)),
        Format("pcl", "", (".pcl", ".cdt")),
        Format("geo", "layout", (".geo",)),
        Format(
            "soft", "bytes", (".soft",), rb"(?i:\^(?:database|dataset|series|platform|sample) ?=)"
        ),
        Format("cls", "layout"),
        Format("headers", "layout"),
        Format("xlsx", "bytes", (".xlsx",), _ZIP_OR_OLE, "workbook", False, WORKBOOK_ENDINGS),
        Format("gctx", "bytes", (".gctx",), _HDF5, packs=False),
        Format("h5ad", "bytes", (".h5ad",), _HDF5, packs=False),
        Format("parquet", "bytes", (".parquet", ".pq"), rb"PAR1\x15", packs=False),
        Format("npy", "bytes", (".npy",), rb"\x93NUMPY", packs=False),
        Format("mtx", "bytes", (".mtx",), rb"(?i:%%MatrixMarket)"),
    )
}

# The format that each ending is written in, and every ending that a matrix is read with.
WRITTEN_AS = {ending: row.name for row in FORMATS.values() for ending in row.endings}
MATRIX_ENDINGS = (*WRITTEN_AS, *(end for row in FORMATS.values() for end in row.read_endings))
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


@cache
def _magics() -> re.Pattern[bytes]:
    known = [row.magic for row in FORMATS.values() if row.magic]
    patterns = b"|".join(b"(%b)" % magic for magic in (*known, *_UNREAD))
    return re.compile(rb"(?:\xef\xbb\xbf)?(?:%b)" % patterns, re.DOTALL)


def format_by_magic(content: Bytes) -> Format | None:
    """None for delimited text. A format that is known but not read is refused by its name."""
    found = _magics().match(content[:_MAGIC_BYTES].tobytes())
    if not found or not found.lastindex:
        return None
    known = [row for row in FORMATS.values() if row.magic]
    if found.lastindex > len(known):
        name, _, advice = list(_UNREAD.values())[found.lastindex - len(known) - 1].partition(": ")
        raise InputError(f"this file is {name}, which geneimpute does not read: {advice}")
    row = known[found.lastindex - 1]
    return FORMATS["h5ad"] if row.name == "gctx" and not row.module.is_gctx(content) else row


@cache
def modules_that_read(way: str) -> list[ModuleType]:
    return [row.module for row in FORMATS.values() if row.reads == way]
