"""Run jobs on many machines, with dask.distributed. See docs/clusters.md."""

from .cluster import Cluster, connect

__all__ = ["Cluster", "connect"]
