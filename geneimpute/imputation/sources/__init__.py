"""Matrices that come in chunks: on disk, or in a Dask array.

Each is surveyed, fitted on a sample of its genes, and then filled chunk by chunk. Here "genes" are
the model's rows, so a source may transpose its matrix.
"""
