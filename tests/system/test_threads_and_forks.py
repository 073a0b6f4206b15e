"""How the library behaves inside somebody else's process."""

import json
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg  # noqa: F401  (so that its BLAS is watched too)
from threadpoolctl import threadpool_info, threadpool_limits

import geneimpute as gi
from geneimpute._kernels import cpu
from geneimpute._system.threads import _cgroup_quota, single_threaded_blas
from geneimpute.factor.api import SOLVERS
from geneimpute.imputation.table import METHODS
from references.datasets import synthetic

pytestmark = [
    pytest.mark.filterwarnings("ignore::geneimpute.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]
linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's process interfaces")
threaded = pytest.mark.skipif(not cpu.has_openmp(), reason="built without OpenMP")


def factorise(X, method, threads):
    complete = np.nan_to_num(X, nan=25)
    return gi.nmf(complete, 4, method, max_iter=20, threads=threads).W


# Each takes a matrix and a thread count, and gives an array.
def residues(X, threads, method):
    return np.array([block.residue for block in gi.biclusters(X, 1, 2, method, threads=threads)])


JOBS = {name: partial(gi.impute, method=name) for name in METHODS}
JOBS |= {f"nmf-{name}": partial(factorise, method=name) for name in SOLVERS} | {
    "consensus": lambda X, threads: gi.consensus(X, 3, runs=4, max_iter=20, threads=threads).losses,
    "rank_genes": lambda X, threads: gi.rank_genes(X, [0, 1] * 15, threads=threads).scores,
}
JOBS |= {f"bicluster-{name}": partial(residues, method=name) for name in ("annealing", "deletion")}
every_job = pytest.mark.parametrize("job", JOBS)


@cache
def matrix(genes=2200):
    """Large enough that the kernels do start their threads."""
    return synthetic(genes, 30, missing=0.01) + 25


def result(job, threads):
    return JOBS[job](matrix(), threads=threads).tobytes()


@cache
def expected(job):
    return result(job, 1)


def in_forked_child(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function).get(timeout=300)


def blas_threads():
    return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}


def run_script(script, *arguments, **variables):
    """In a new interpreter, with no thread limit but those given. The script prints JSON."""
    limits = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "SLURM_CPUS_PER_TASK")
    environment = {name: value for name, value in os.environ.items() if name not in limits}
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        env=environment | variables,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@linux
@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "passive"}, "0")],
)
def test_waiting_threads_spin_briefly_unless_the_user_chooses(monkeypatch, given, spins):
    for name in "GOMP_SPINCOUNT", "OMP_WAIT_POLICY":
        monkeypatch.delenv(name, raising=False)
    script = "from geneimpute import impute; import os; print(os.environ.get('GOMP_SPINCOUNT'))"
    variables = os.environ | given | {"OMP_DISPLAY_ENV": "verbose"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=variables, capture_output=True, text=True, check=True
    )
    if "GOMP_SPINCOUNT" not in done.stderr:
        pytest.skip("not built with GCC's OpenMP")
    assert f"GOMP_SPINCOUNT = '{spins}'" in done.stderr
    assert done.stdout.strip() == str(given.get("GOMP_SPINCOUNT"))


@linux
@every_job
def test_the_same_bytes_on_two_threads_and_then_in_a_forked_child(job):
    assert result(job, 2) == expected(job)
    assert in_forked_child(partial(result, job, 2)) == expected(job)


def test_the_same_bytes_from_several_python_threads_at_once():
    calls = [(job, threads) for job in JOBS for threads in (1, 3)]
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        results = list(pool.map(result, *zip(*calls, strict=True)))
        assert blas_threads() == {2}
    wrong = [call for call, got in zip(calls, results, strict=True) if got != expected(call[0])]
    assert wrong == []


@linux
def test_a_child_forked_during_another_thread_s_call_gets_its_blas_back():
    inside, forked = threading.Event(), threading.Event()

    def call():
        with single_threaded_blas():
            inside.set()
            forked.wait()

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        pool.submit(call)
        inside.wait()
        try:
            assert blas_threads() == {1}
            assert in_forked_child(blas_threads) == {2}
        finally:
            forked.set()


def work_while_others_wait(call):
    """The call's processor time, and the share of it in which no other thread could run Python."""
    clock = time.pthread_getcpuclockid(threading.get_ident())
    readings, done = [time.clock_gettime(clock)], threading.Event()

    def watch():
        while not done.wait(0.0005):
            readings.append(time.clock_gettime(clock))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        call()
    finally:
        done.set()
        watcher.join()
    steps = np.diff([*readings, time.clock_gettime(clock)])
    return steps.sum(), steps[steps > 0.01].sum() / steps.sum()


@linux
def test_the_watcher_sees_a_held_gil():
    assert work_while_others_wait(lambda: sum(range(5_000_000)))[1] > 0.8


@linux
@every_job
def test_the_gil_is_released(job):
    genes, shares = 2200, []
    # A busy machine can starve the watcher too, but not every time.
    while len(shares) < 5 and min(shares, default=1) > 0.3:
        seconds, share = work_while_others_wait(partial(JOBS[job], matrix(genes), threads=1))
        if seconds < 0.04 and genes < 100_000:
            genes *= 4
        else:
            shares.append(share)
    assert min(shares) <= 0.3


BUSY_THREADS = """
import json, os, sys, time
if sys.argv[1] == "affinity":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import scipy.linalg
from tests.system.test_threads_and_forks import JOBS, gi, matrix

def elsewhere():
    return time.process_time() - time.thread_time()

def seconds_elsewhere(jobs, threads):
    before = elsewhere()
    for job in jobs:
        JOBS[job](values.copy(), threads=threads)
    return elsewhere() - before

# BLAS's threads spin for a while after it loads, and after it has made the matrix.
values = matrix()
while True:
    before = elsewhere()
    time.sleep(0.05)
    if elsewhere() - before < 1e-4:
        break
jobs = sys.argv[2:]
default = {job: seconds_elsewhere([job], None) for job in jobs}
print(json.dumps([gi.thread_count(), default, seconds_elsewhere(["mean", *jobs[:3]] * 3, 2)]))
"""


@linux
@threaded
@pytest.mark.parametrize("limit", ["SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS", "affinity"])
def test_a_limit_of_one_leaves_other_threads_idle_but_an_explicit_count_wins(limit):
    # Only SLURM's limit is unknown to OpenMP and BLAS themselves, so it gets every job.
    jobs = list(JOBS)[: None if limit == "SLURM_CPUS_PER_TASK" else 3]
    count, default, explicit = run_script(BUSY_THREADS, limit, *jobs, **{limit: "1"})
    assert count == 1
    assert {job: seconds for job, seconds in default.items() if seconds > 2e-4} == {}
    assert explicit > 2e-4


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("3:cpu,x:/a", {"cpu,x/cpu.cfs_quota_us": "200", "cpu,x/cpu.cfs_period_us": "100"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
    ],
)
def test_the_cgroup_quota(tmp_path, membership, files, quota):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert _cgroup_quota(tmp_path, tmp_path / "membership") == quota


def test_a_build_without_openmp_says_so(monkeypatch):
    monkeypatch.setattr(cpu, "has_openmp", lambda: False)
    with pytest.warns(UserWarning, match="built without OpenMP"):
        assert gi.thread_count(4) == 1


GLOBAL_STATE = """
import json, logging, os, pickle, random, signal, sys, warnings
# What these libraries do when they load is their own affair.
import numpy as np, pandas, pytest, scipy.linalg, scipy.sparse, scipy.special, threadpoolctl

def state():
    return {
        "random": random.getstate(),
        "numpy random": pickle.dumps(np.random.get_state()),
        "numpy settings": (np.geterr(), np.get_printoptions()),
        "subnormals": sys.float_info.min / 4 > 0,
        "warnings": (list(warnings.filters), warnings.showwarning),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "environment": dict(os.environ),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "BLAS": [i for i in threadpoolctl.threadpool_info() if i["user_api"] == "blas"],
    }

before = state()
from tests.system.test_threads_and_forks import JOBS, cpu, matrix
openmp = cpu.openmp_threads()
for job in JOBS.values():
    job(matrix(300), threads=3)
assert cpu.openmp_threads() == openmp
print(json.dumps([name for name, value in state().items() if value != before[name]]))
"""


def test_importing_and_calling_touch_no_global_state():
    assert run_script(GLOBAL_STATE) == []
