"""Impute and analyse incomplete gene-expression matrices. Genes are rows; NaN is missing."""

import lazy_loader

# The names of __init__.pyi load on first use, so that importing and `--help` stay quick.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` must not need the optional libraries.
__all__ = [name for name in _names if name not in ("distributed", "plot", "reports", "__version__")]
