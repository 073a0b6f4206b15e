"""A test that needs a library from an extra skips where that library is not installed."""

import re
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from traceback import extract_tb

import pytest

import geneimpute as gi

OPTIONAL = (
    *("anndata", "dask", "distributed", "h5py", "matplotlib", "mkdocs", "openpyxl", "polars"),
    *("pyarrow", "python_calamine", "sklearn", "zarr"),
)
ABSENT = {name for name in OPTIONAL if find_spec(name) is None}


def skip_if_for_want_of_an_extra(error):
    """The package must ask through `require`: a bare import of its own that fails is a fault."""
    while error is not None:
        # The message is read, since pandas' own ImportError for Parquet has no `name`.
        wanted = ABSENT & set(re.findall(r"'(\w+)", str(error)))
        if wanted and isinstance(error, ImportError):
            importer = Path(extract_tb(error.__traceback__)[-1].filename)
            if not importer.is_relative_to(Path(gi.__file__).parent):
                pytest.skip(f"needs {min(wanted)}", allow_module_level=True)
        error = error.__cause__ or error.__context__


@contextmanager
def skipping_for_absent_extras():
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        skip_if_for_want_of_an_extra(error)
        raise
