"""Filling new samples from a fitted model, beside KNNImputer."""

from functools import partial

import numpy as np
from sklearn.impute import KNNImputer

import geneimpute as gi
from geneimpute.imputation.table import METHODS

from .datasets import hide, load, nrmse
from .measure import Rows, run_parts, timed

SETS = ("gasch",)
NEW_SAMPLES, GENES, ABSENT = 100, 3000, 0.3


def new_samples(sets: list[str]) -> Rows:
    """The speeds are KNNImputer's time over ours, on one thread."""
    for name in sets:
        rng, truth = np.random.default_rng(0), load(name)[:GENES]
        truth = truth[:, rng.permutation(truth.shape[1])]
        cohort, truth = truth[:, NEW_SAMPLES:], truth[:, :NEW_SAMPLES]
        new, hidden = hide(truth)
        absent = (rng.random((len(truth), 1)) < ABSENT) & ~np.isnan(truth)
        lacking = np.where(absent, np.nan, truth)[:, :10]
        peer, seconds = KNNImputer(n_neighbors=10).fit(cohort.T), {}
        transforms = {"KNNImputer": lambda X, peer=peer: peer.transform(X.T).T}
        for method in METHODS:
            transforms[method] = partial(gi.fit(cohort, method).transform, threads=1)
        for method, transform in transforms.items():
            filled, many = timed(partial(transform, new), budget=0.2)
            seconds[method] = timed(partial(transform, new[:, :1]), budget=0.1)[1], many
            speeds = np.divide(seconds["KNNImputer"], seconds[method]).tolist()
            yield {
                "method": method,
                "NRMSE": nrmse(filled, truth, hidden),
                "30% of genes absent": nrmse(transform(lacking), truth[:, :10], absent[:, :10]),
                "speed, one sample": speeds[0],
                "speed, 100": speeds[1],
            }


if __name__ == "__main__":
    run_parts(__doc__, (new_samples,), SETS)
