"""Call an R peer on a matrix, and time the call inside R."""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from geneimpute.arrays import Doubles

SCRIPT = """
suppressMessages(library({package}))
x <- matrix(readBin("{folder}/in", "double", {size}), {genes}, byrow = TRUE)
x[is.nan(x)] <- NA
dimnames(x) <- list(paste0("g", seq_len(nrow(x))), paste0("s", seq_len(ncol(x))))
{setup}
best <- Inf; spent <- 0
repeat {{
  began <- Sys.time()
  filled <- {call}
  seconds <- as.numeric(Sys.time() - began, units = "secs")
  best <- min(best, seconds); spent <- spent + seconds
  if (spent + best > {budget}) break
}}
writeBin(c(best, as.vector(t({unpack}))), "{folder}/out")
"""


@cache
def has_r_package(package: str) -> bool:
    command = ["Rscript", "-e", f"library({package})"]
    return (
        bool(shutil.which("Rscript"))
        and not subprocess.run(command, capture_output=True).returncode
    )


def run_r(
    package: str,
    call: str,
    values: Doubles,
    threads: int = 1,
    *,
    setup: str = "",
    unpack: str = "filled",
    budget: float = 0.5,
) -> tuple[Doubles, float]:
    """Evaluate `call` on the genes x samples matrix `x`; `setup` and `unpack` are not timed."""
    with tempfile.TemporaryDirectory() as folder:
        values.tofile(Path(folder, "in"))
        Path(folder, "peer.R").write_text(
            SCRIPT.format(
                package=package,
                folder=folder,
                size=values.size,
                genes=len(values),
                setup=setup,
                call=call,
                unpack=unpack,
                budget=budget,
            )
        )
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        done = subprocess.run(
            ["Rscript", f"{folder}/peer.R"], env=os.environ | limits, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{package} failed: {done.stderr.strip()}")
        numbers = np.fromfile(Path(folder, "out"))
    return numbers[1:].reshape(values.shape), float(numbers[0])
