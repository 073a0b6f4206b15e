"""Side-by-side measurements. Run one with `python -m benchmarks.NAME`."""

import os

# These pin BLAS to an older kernel, which would flatter us. They must go before NumPy loads.
if "PYTEST_VERSION" not in os.environ:
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
