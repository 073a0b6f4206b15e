"""On a real cluster of two worker processes, on loopback."""

import io
import os
import signal
import socket

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import geneimpute as gi
from geneimpute import distributed as cluster_module
from geneimpute.cli import main
from geneimpute.distributed import connect
from references.datasets import synthetic

pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

X = synthetic(1500, 20) + 20
TIMES = ["seconds", "seconds_sd"]


@pytest.fixture(scope="module")
def cluster():
    before = gi.thread_count(), os.environ.get("OMP_NUM_THREADS")
    with connect(workers=2) as cluster:
        assert (gi.thread_count(), os.environ.get("OMP_NUM_THREADS")) == before
        yield cluster


def worker_ids(cluster):
    cluster.client.wait_for_workers(2, timeout=120)
    return list(cluster.client.run(os.getpid).values())


def killer(cluster, killed):
    """A progress callback that, once work is under way, kills the worker that holds most data."""

    def holdings(dask_worker):
        return sum("shared" in str(key) for key in dask_worker.data), os.getpid()

    worker_ids(cluster)

    def progress(stage, done, total):
        if done and not killed:
            killed.append(max(cluster.client.run(holdings).values())[1])
            os.kill(killed[0], signal.SIGKILL)

    return progress


def test_a_local_cluster_listens_on_loopback_only(cluster):
    processes = map(psutil.Process, [os.getpid(), *worker_ids(cluster)])
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}

    def own_addresses(dask_worker):
        return dask_worker.listen_address, dask_worker.http_server.address

    for jobs, status_page in cluster.client.run(own_addresses).values():
        assert jobs.startswith("tcp://127.0.0.1:")
        assert status_page == "127.0.0.1"


def test_compare_gives_the_single_machine_table_even_if_a_worker_is_killed(cluster):
    expected = gi.compare(X, repeats=5).drop(columns=TIMES)
    killed = []
    for progress in (None, killer(cluster, killed)):
        table = gi.compare(X, repeats=5, executor=cluster, progress=progress)
        pd.testing.assert_frame_equal(table.drop(columns=TIMES), expected, check_exact=True)
    assert killed[0] not in worker_ids(cluster)


def test_restarts_give_the_single_machine_consensus_even_if_a_worker_is_killed(cluster):
    expected, killed = gi.consensus(X, 3, runs=40, tol=0, max_iter=100), []
    for progress in (None, killer(cluster, killed)):
        found = gi.consensus(
            X, 3, runs=40, tol=0, max_iter=100, executor=cluster, progress=progress
        )
        assert found.to_dict() == expected.to_dict()
        assert np.array_equal(found.best.W, expected.best.W)
    assert killed[0] not in worker_ids(cluster)


def test_a_dask_array_gets_the_single_machine_fills_even_if_a_worker_is_killed(cluster):
    import dask.array as da
    from distributed import as_completed, futures_of

    tall = synthetic(40_000, 12)
    expected, chunked = gi.impute(tall), da.from_array(tall, (1000, 12))
    filled = gi.impute(chunked)
    assert filled.compute().tobytes() == expected.tobytes()

    # The worker that dies holds the fitted model, and some finished blocks.
    def holds_model(dask_worker):
        return any(str(key).startswith("fit") for key in dask_worker.data) and os.getpid()

    victim = max(cluster.client.run(holds_model).values())
    assert victim
    filling = filled.persist()
    next(as_completed(futures_of(filling)))
    os.kill(victim, signal.SIGKILL)
    assert filling.compute().tobytes() == expected.tobytes()
    assert victim not in worker_ids(cluster)


def test_a_killed_worker_comes_back_however_impatient_dask_is():
    import dask

    impatient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1 ms"})
    with impatient, connect(workers=1) as alone:
        (victim,) = alone.client.run(os.getpid).values()
        os.kill(victim, signal.SIGKILL)
        assert alone.client.submit(os.getpid).result(timeout=60) != victim
        assert len(alone.client.cluster.workers) == 1


def test_the_matrix_is_sent_once(cluster, monkeypatch):
    sent, share = [], cluster.share
    monkeypatch.setattr(cluster, "share", lambda parcel: sent.append(parcel) or share(parcel))
    gi.compare(X, ["mean", "zero"], executor=cluster)
    assert [parcel.content.shape for parcel in sent].count(X.shape) == 1


def test_the_command_joins_a_scheduler_and_leaves_it_running(cluster, tmp_path):
    gi.write(X, tmp_path / "in.tsv")
    address = cluster.client.scheduler.address
    flags = [str(tmp_path / "in.tsv"), "--methods", "mean", "--scheduler", address, "-o", "-"]
    cluster.client.run(lambda dask_worker: setattr(dask_worker.state, "executed_count", 0))
    done = CliRunner().invoke(main, ["compare", *flags])
    table = pd.read_csv(io.StringIO(done.stdout), sep="\t")
    assert np.allclose(table.nrmse, gi.compare(X, "mean").nrmse)
    counts = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(counts.values()) >= 6


def test_an_absent_scheduler_is_named(monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(gi.InputError, match=f"cannot join .* {address}"), connect(address):
            pass
        with pytest.raises(gi.InputError, match="workers is for"), connect(address, workers=2):
            pass


@pytest.mark.parametrize(
    ("line", "jobs"),
    [
        ("nmf --rank 2 --runs 4 --negatives shift --tol 0 --max-iter 20", 4),
        ("classify --labels labels.txt --genes 20 --rank 2 --folds 2 --repeats 1", 3),
    ],
)
def test_restarts_and_folds_on_a_scheduler_give_the_local_result(
    cluster, tmp_path, monkeypatch, line, jobs
):
    monkeypatch.chdir(tmp_path)
    gi.write(X, "in.tsv")
    (tmp_path / "labels.txt").write_text("\n".join("ab"[j % 2] for j in range(X.shape[1])))
    flags = [*line.split(), "in.tsv", "--report", "-"]
    cluster.client.run(lambda dask_worker: setattr(dask_worker.state, "executed_count", 0))
    done = CliRunner().invoke(main, [*flags, "--scheduler", cluster.client.scheduler.address])
    assert done.exit_code == 0
    assert done.stdout == CliRunner().invoke(main, flags).stdout
    counts = cluster.client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(counts.values()) >= jobs
