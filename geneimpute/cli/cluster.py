"""The flags that send a subcommand's jobs to a Dask cluster."""

from functools import wraps
from typing import Any

import click

from ..distributed import connect
from .console import say
from .flags import Callback


def cluster_flags(callback: Callback) -> Callback:
    """Add --workers and --scheduler. The command gets `executor`, which is None without them."""

    @wraps(callback)
    def gather(workers: int | None, scheduler: str | None, **arguments: Any) -> Any:
        if workers is None and scheduler is None:
            return callback(executor=None, **arguments)
        with connect(scheduler, workers=workers) as cluster:
            if not cluster.client.nthreads():
                say(f"Waiting for workers to join {scheduler}.")
            return callback(executor=cluster, **arguments)

    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")(gather)
    click.option("--workers", type=int, metavar="N", help="Run on N local Dask workers.")(gather)
    return gather
