"""For each method that has one, a quicker way to fill a new sample than to run it again."""

from collections.abc import Callable

import numpy as np

from ..arrays import Doubles, Mask
from ..factor.completion import Completion, floor_between
from ..factor.projection import project
from ..neighbours import LONGEST_LIST, SPARE_ENTRIES, nearest_genes
from ..runtime import Runtime
from .regression import Regression
from .training import Shortcut, Training


def _zero(training: Training, run: Runtime) -> Shortcut:
    return lambda sample, gaps, run: np.zeros(np.count_nonzero(gaps))


def _mean(training: Training, run: Runtime) -> Shortcut:
    means = training.filled.mean(axis=1)
    return lambda sample, gaps, run: means[gaps]


def _knn(training: Training, run: Runtime) -> Shortcut | None:
    """A gene's distances do not involve the sample that it lacks, so its neighbours are kept."""
    options, genes = training.parameters, len(training.filled)
    k = options["k"]
    depth = min(3 * k + 10, LONGEST_LIST - SPARE_ENTRIES, genes - 1)
    if options["donors"] == "gene" or options["max_missing"] < 1 or options["search_genes"]:
        return None
    if depth < k:
        return None
    listed = np.zeros(genes, bool)
    lists, distances = np.empty((genes, depth), np.intp), np.empty((genes, depth))

    def fills(sample: Doubles, gaps: Mask, run: Runtime) -> Doubles:
        if (gaps & ~listed).any():
            # A first sample may be the only one. With a second, listing every gene pays.
            new = ~listed if listed.any() else gaps
            lists[new], distances[new] = nearest_genes(training.filled, depth, run, new)
            listed[new] = True
        values = sample[lists[gaps]]
        donors = values == values
        donors &= donors.cumsum(axis=1) <= k
        if np.count_nonzero(donors) < k * len(donors):
            return np.full(len(donors), np.nan)
        values, near = values[donors].reshape(-1, k), distances[gaps][donors].reshape(-1, k)
        if options["weights"] == "uniform":
            return values.mean(axis=1)
        # If a donor is at no distance, only such donors count.
        weights = np.divide(near[:, :1], near, out=np.ones_like(near), where=near > 0)
        return (weights * values).sum(axis=1) / weights.sum(axis=1)

    return fills


def _nmf(training: Training, run: Runtime) -> Shortcut | None:
    floor = floor_between(training.filled.min(), training.filled.max())
    if training.filled.max() == floor or min(training.filled.shape) < 2:
        return None
    values, options = training.filled - floor, training.parameters
    values.flat[values.argmin()] = np.nan  # `Completion` needs a gap
    limits = options["rank"] or 1, options["max_iter"], options["tol"]
    basis = Completion(values, run).fit(*limits, run).w
    basis = basis / np.maximum(np.linalg.norm(basis, axis=0), 1e-300)

    def fills(sample: Doubles, gaps: Mask, run: Runtime) -> Doubles:
        raised = np.maximum(sample - floor, 0)
        return basis[gaps] @ project(basis, raised[:, None], run)[:, 0] + floor

    return fills


def _normal(training: Training, run: Runtime, local: bool = False) -> Shortcut | None:
    options = training.parameters
    if options["censored"]:
        return None
    return Regression(training, run, logarithmic=options["scale"] == "log", local=local)


_SHORTCUTS: dict[str, Callable[[Training, Runtime], Shortcut | None]] = {
    "auto": lambda training, run: _normal(training, run, local=True),
    "gaussian": _normal,
    "bpca": Regression,
    "svd": lambda training, run: Regression(training, run, rank=training.parameters["rank"]),
    "knn": _knn,
    "nmf": _nmf,
    "mean": _mean,
    "zero": _zero,
}


def shortcut_for(method: str, training: Training, run: Runtime) -> Shortcut | None:
    return _SHORTCUTS[method](training, run) if method in _SHORTCUTS else None
