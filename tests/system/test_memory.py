"""Jobs that cannot fit are refused at the start, with a size that is near the truth."""

import os
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import geneimpute as gi
from geneimpute._system import memory
from geneimpute.imputation.gaussian import method as auto
from references.datasets import synthetic


@pytest.mark.parametrize("method", ["knn", "sknn", "mknn"])
@pytest.mark.parametrize(("shape", "search_genes"), [((9000, 24), 0), ((9000, 24), 500)])
def test_the_size_asked_for_is_near_the_peak(method, shape, search_genes, monkeypatch):
    X = synthetic(*shape, missing=0.01)
    tracemalloc.start()
    gi.impute(X, method, search_genes=search_genes, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    monkeypatch.setattr(memory, "SMALL_JOB", 0)
    monkeypatch.setattr(memory, "available_memory", lambda: 1e6)
    ticks = []
    with pytest.raises(MemoryError, match=f"{method} on .* and 1 MB is available") as refusal:
        gi.impute(
            X,
            method,
            search_genes=search_genes,
            threads=1,
            progress=lambda *tick: ticks.append(tick),
        )
    assert not ticks
    asked = 1e6 * int(re.search(r"about (\d+) MB", str(refusal.value))[1])
    assert asked == pytest.approx(peak, rel=0.25)


@pytest.mark.filterwarnings("ignore::geneimpute.FallbackWarning")
@pytest.mark.parametrize("gaps", ["random", "platform", "plexes", "censored"])
@pytest.mark.parametrize("shape", [(30_000, 12), (4000, 200), (2000, 700), (700, 2000)])
def test_auto_stays_within_the_size_that_it_asks_for(shape, gaps, monkeypatch):
    rng, (genes, samples) = np.random.default_rng(0), shape
    X = (synthetic(*shape, missing=0) + rng.normal(0, 3, (genes, 1))).astype(np.float32)
    X[
        {
            "random": rng.random(shape) < 0.1,
            "platform": np.outer(rng.random(genes) < 0.3, rng.random(samples) < 0.3),
            "plexes": (rng.random((genes, samples // 4)) < 0.1).repeat(4, axis=1),
            "censored": np.quantile(X, 0.1) > X,
        }[gaps]
    ] = np.nan
    asked = []
    monkeypatch.setattr(auto, "require_memory", lambda size, *_: asked.append(size))
    # The first call imports modules, which is no part of the job.
    gi.impute(X[:200, :12], censored=True)
    tracemalloc.start()
    gi.impute(X, standard_errors=True, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < asked[-1] < 5 * peak


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.skipif("libasan" in os.environ.get("LD_PRELOAD", ""), reason="it reserves terabytes")
def test_ulimit_is_respected():
    script = """
import resource, numpy as np, geneimpute as gi
X = np.ones((15000, 20)); X[0, 0] = np.nan
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
gi.impute(X, "mknn", k=15000, axes=1, threads=1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert re.search(r"20 samples needs about 3.6 GB, and [12].\d GB is avail", done.stderr)


@pytest.mark.parametrize(
    ("membership", "folder", "limit", "stat"),
    [
        ("0::/job/step", "job", "memory.max", "anon 300\nfile 600"),
        ("0::/job/step", "job", "memory.max", "anon 100\nfile 600\nshmem 200"),
        ("5:memory:/job", "memory/job", "memory.limit_in_bytes", "total_rss 1\ntotal_shmem 299"),
        ("5:memory:/job/step", "memory/job", "memory.limit_in_bytes", "cache 6\ntotal_rss 300"),
    ],
)
def test_a_cgroup_leaves_its_limit_less_what_cannot_be_dropped(
    tmp_path, membership, folder, limit, stat
):
    (tmp_path / folder / "step").mkdir(parents=True)
    (tmp_path / folder / "step" / limit).write_text("max\n")
    (tmp_path / folder / limit).write_text("1000\n")
    (tmp_path / folder / "memory.stat").write_text(stat)
    (tmp_path / "membership").write_text(membership)
    assert memory._left_by_cgroups(tmp_path, tmp_path / "membership") == 700
