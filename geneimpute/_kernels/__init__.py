"""Compiled loops. They trust their arguments: the Python layer validates."""

from importlib.util import find_spec

if find_spec(f"{__name__}.cpu") is None:
    raise ImportError(
        "geneimpute was imported from its source folder, where its kernels are not built: "
        "run Python from another folder, or install with pip install -e ."
    )
