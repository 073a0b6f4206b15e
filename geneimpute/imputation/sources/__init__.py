"""Where a matrix that is filled in chunks may lie: on disk, or in a Dask array."""
