"""Run the main job with the installed geneimpute, and print a digest of the result.

It needs no extra. If scikit-learn is installed, that package's own OpenMP runs in between.
"""

import hashlib
import importlib.util
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import numpy as np

import geneimpute as gi
from geneimpute._kernels.cpu import has_openmp

package = Path(gi.__file__).parent
assert package.is_relative_to(sysconfig.get_path("platlib")), f"{package} is not an installed copy"
assert (package / "py.typed").exists()
assert (package / "_kernels" / "cpu.pyi").exists()
unwanted = os.environ.get("GENEIMPUTE_OPENMP") == "0"
assert has_openmp() or unwanted, "the kernels were built without OpenMP, and would use one thread"

rng = np.random.default_rng(0)
truth = rng.normal(size=(3000, 4)) @ rng.normal(size=(4, 30)) + 0.1 * rng.normal(size=(3000, 30))
truth = truth.round(4)
gaps = rng.random(truth.shape) < 0.1
X = np.where(gaps, np.nan, truth)

filled = gi.impute(X)
assert np.array_equal(filled[~gaps], truth[~gaps])
assert (filled - truth)[gaps].std() < 0.2 * truth.std()

if importlib.util.find_spec("sklearn"):
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_info

    KMeans(5, n_init=1, random_state=0).fit(filled)
    assert np.array_equal(gi.impute(X), filled)
    print("OpenMP:", *(Path(i["filepath"]).name for i in threadpool_info() if "omp" in i["prefix"]))

command = Path(sysconfig.get_path("scripts"), "geneimpute")
with tempfile.TemporaryDirectory() as folder:
    given, written = Path(folder, "in.tsv"), Path(folder, "out.tsv.gz")
    gi.write(X, given)
    subprocess.run([command, "impute", given, "-o", written], check=True)
    assert np.allclose(gi.read(written), filled)
subprocess.run([command, "--version"], check=True)
print("fills:", hashlib.sha256(filled.tobytes()).hexdigest()[:16])
