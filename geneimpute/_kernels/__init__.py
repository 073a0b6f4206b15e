"""Compiled loops. They trust their arguments: the Python layer validates."""

import os
from importlib import import_module
from importlib.util import find_spec

# A waiting thread of GCC's OpenMP spins 300,000 times, and one of LLVM's for 200 ms. On a busy node
# that keeps the core from the thread that it waits for, and a call takes tens of times as long.
_BRIEF_WAITS = {"GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "0"}

if find_spec(f"{__name__}.cpu") is None:
    raise ImportError(
        "geneimpute was imported from its source folder, where its kernels are not built: "
        "run Python from another folder, or install with pip install -e ."
    )

# A runtime reads its setting once: GCC's as it loads, and LLVM's when it is first called. Child
# processes must not inherit ours.
if "OMP_WAIT_POLICY" not in os.environ:
    _ours = {name: value for name, value in _BRIEF_WAITS.items() if name not in os.environ}
    os.environ.update(_ours)
    try:
        import_module(f"{__name__}.cpu").openmp_threads()
    finally:
        for _name in _ours:
            del os.environ[_name]
