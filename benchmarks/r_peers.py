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
  began <- {clock}
  filled <- {call}
  seconds <- max({clock} - began, 1e-6)
  best <- min(best, seconds); spent <- spent + seconds
  if (spent + best > {budget}) break
}}
writeBin(c(best, as.vector(t({unpack}))), "{folder}/out")
"""
WALL_CLOCK, CPU_CLOCK = "as.numeric(Sys.time())", "sum(proc.time()[1:2])"


@cache
def _rscript_with(package: str) -> str | None:
    """The first Rscript on the PATH that has the package: peers need different versions of R."""
    for folder in os.get_exec_path():
        rscript = shutil.which("Rscript", path=folder)
        check = ["-e", f"library({package})"]
        if rscript and not subprocess.run([rscript, *check], capture_output=True).returncode:
            return rscript
    return None


def has_r_package(package: str) -> bool:
    return _rscript_with(package) is not None


def run_r(
    package: str,
    call: str,
    values: Doubles,
    threads: int = 1,
    *,
    setup: str = "",
    unpack: str = "filled",
    budget: float = 0.5,
    clock: str = WALL_CLOCK,
) -> tuple[Doubles, float]:
    """Evaluate `call` on the genes x samples matrix `x`; `setup` and `unpack` are not timed."""
    rscript = _rscript_with(package)
    if rscript is None:
        raise RuntimeError(f"No Rscript on the PATH has the package {package}.")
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
                clock=clock,
            )
        )
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        done = subprocess.run(
            [rscript, f"{folder}/peer.R"], env=os.environ | limits, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{package} failed: {done.stderr.strip()}")
        numbers = np.fromfile(Path(folder, "out"))
    return numbers[1:].reshape(values.shape), float(numbers[0])
