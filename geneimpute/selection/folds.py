"""Folds for cross-validation, from scikit-learn, and the samples that must share one."""

import warnings
from threading import Lock

import numpy as np

from .._kernels import winsorise
from ..arrays import Floats, Indexes
from ..core.runtime import Runtime
from ..errors import require
from ..factor.regularised import nearest_samples

MOST_COPIES = 10
# Copies share more than half of what sets them apart from the nearest other sample.
COPY_DISTANCE = 0.5
_FILTERS = Lock()


def draw_folds(
    codes: Indexes, patients: Indexes | None, folds: int, rng: np.random.Generator
) -> Indexes:
    """Each sample's fold, from 0 up, with the classes spread evenly and each patient in one fold.

    The patients are dealt out, each counting for the smallest class that it has a sample of.
    StratifiedGroupKFold is slower, and before scikit-learn 1.8 does not stratify if it shuffles.
    As many folds as patients, or as samples, leave one out at a time.
    """
    units = np.arange(len(codes)) if patients is None else patients
    by_size = np.argsort(np.bincount(codes)[codes], kind="stable")
    strata = codes[by_size[np.unique(units[by_size], return_index=True)[1]]]
    units, largest = np.unique(units, return_inverse=True)[1], int(np.bincount(strata).max())
    if folds >= len(strata) or largest == 1:
        return units
    splitter = require("sklearn.model_selection", "sklearn").StratifiedKFold
    splits = splitter(min(folds, largest), shuffle=True, random_state=int(rng.integers(2**32)))
    fold_of = np.empty(len(strata), np.intp)
    # A class smaller than the number of folds is simply absent from some, and needs no warning.
    # The lock is because the warnings' filters belong to the whole process.
    with _FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held) in enumerate(splits.split(strata, strata)):
            fold_of[held] = fold
    return fold_of[units]


def near_copies(values: Floats, codes: Indexes, run: Runtime) -> Indexes:
    """A number for each sample, which it shares with its near-copies, such as technical repeats.

    Those are a few samples that all lie far nearer to each other than to any other. More than half
    of a class is never taken for copies, since that is how a distinct class looks.
    """
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components

    genes, samples = values.shape
    z, summary = winsorise.standardise(values, np.arange(samples), 1e9, run.threads, run.isa)
    if not (sds := summary[3]).any():
        return np.arange(samples)
    z *= (sds / (sds + np.median(sds[sds > 0]))).astype(np.float32)[:, None]
    nearest, squares = nearest_samples(z, min(MOST_COPIES, samples - 1), run)
    # Among few genes, such gaps come by chance: a ratio r for one sample in r^(-genes / 2).
    ratio = min(COPY_DISTANCE, (0.01 / samples) ** (2 / genes))
    sizes = 2 + np.arange(nearest.shape[1] - 1)
    gaps = (squares[:, :-1] < ratio * squares[:, 1:]) & (
        2 * sizes <= np.bincount(codes)[codes, None]
    )
    rows, places = np.nonzero(sizes <= (gaps * sizes).max(axis=1, keepdims=True))
    chosen = csr_matrix((np.ones(len(rows)), (rows, nearest[rows, places])), (samples, samples))
    return connected_components(chosen.multiply(chosen.T), directed=False)[1].astype(np.intp)
