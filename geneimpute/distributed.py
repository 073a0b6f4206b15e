"""Start or join a Dask cluster, and offer it as an executor. See docs/clusters.md."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from ._system.threads import thread_count
from .errors import InputError, OptionError, require
from .options import Option

__all__ = ["Cluster", "connect"]

Result = TypeVar("Result")

WORKERS = Option("workers", int, optional=True, minimum=1, maximum=1024)
CONNECT_SECONDS = 10


class Cluster(Executor):
    """An executor on a dask.distributed `client`. A job whose worker dies is run again."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._executor = client.get_executor(pure=False)

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        return self._executor.submit(fn, *args, **kwargs)

    def share(self, value: Any) -> Any:
        """Send a large argument once. Jobs that are given the result receive `value`.

        It travels as a task, which the scheduler keeps and can redo. Scattered data would be
        lost with the worker that held it.
        """
        import dask

        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            return self.client.submit(_shared, value, pure=False)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._executor.shutdown(wait and not cancel_futures)


def _shared(value: Any) -> Any:
    return value


@contextmanager
def connect(scheduler: Any = None, *, workers: int | None = None) -> Iterator[Cluster]:
    """A cluster for the length of a `with` block, to pass as a function's `executor`.

    scheduler: an address such as "tcp://node1:8786", or a Dask cluster object; it is left running.
        Without one, single-threaded workers start on this machine, reachable over loopback only.
    workers: how many of those to start; by default `thread_count()`.
    """
    workers = WORKERS.check(workers)
    if scheduler is not None and workers is not None:
        raise OptionError("workers", "is for a local cluster: a scheduler brings its own")
    distributed = require("distributed", "dask")
    with ExitStack() as stack:
        if scheduler is None:
            scheduler = stack.enter_context(_local_cluster(workers or thread_count()))
        try:
            client = distributed.Client(scheduler, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot join the Dask scheduler at {scheduler}: {error}") from error
        stack.callback(client.close)
        yield Cluster(client)


@contextmanager
def _local_cluster(workers: int) -> Iterator[Any]:
    dask, distributed = require("dask", "dask"), require("distributed", "dask")

    # Dask puts its workers' OMP_NUM_THREADS=1 into this process, which would slow later calls.
    names = {*dask.config.get("distributed.nanny.pre-spawn-environ"), "PYTHONHASHSEED"}
    before = {name: os.environ.get(name) for name in names}
    try:
        with (
            # Dask gives up on a killed worker whose successor takes over 15 seconds to start.
            dask.config.set({"distributed.deploy.lost-worker-timeout": "1 day"}),
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                # Without an address, the status pages would listen on every interface.
                dashboard_address="127.0.0.1:0",
                worker_dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.ERROR,
            ) as cluster,
        ):
            _restore(before)
            yield cluster
    finally:
        _restore(before)


def _restore(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
