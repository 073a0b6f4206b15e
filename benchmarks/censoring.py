"""Gaps that gather at low values: auto beside KNN, MinProb and the down-shifted normal."""

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles, Mask
from geneimpute.core.holdout import count_at_rate, hide_low_values
from geneimpute.core.runtime import running
from geneimpute.core.survey import survey
from references.datasets import load, load_frame

from .measure import Rows, run_parts

SETS = ("proteomics_ubilength", "proteomics_csf", "colon", "srbct", "yoshi", "infection")
METHODS = ("auto", "knn", "minprob", "downshift")
PLANTED_SHARE = 0.1
PLANTED_LOG2_CHANGE = 2.0


def logged(name: str) -> Doubles:
    if not name.startswith("proteomics"):
        return load(name)
    values = np.log2(load_frame(name).to_numpy())
    return np.ascontiguousarray(values[~np.isnan(values).all(axis=1)])


def hide_by_intensity(truth: Doubles, rate: float) -> tuple[Doubles, Mask]:
    with running(1) as run:
        found = survey(truth, run)
    hidden = np.zeros(truth.shape, bool)
    cells = hide_low_values(truth, found, count_at_rate(found, rate), np.random.default_rng(0))
    hidden.put(cells, True)
    return np.where(hidden, np.nan, truth), hidden


def errors(sets: list[str]) -> Rows:
    """Each cell is RMSE / bias, in log2 units."""
    for name in sets:
        truth = logged(name)
        X, hidden = hide_by_intensity(truth, 0.1)
        misses = {method: (gi.impute(X, method) - truth)[hidden] for method in METHODS}
        yield {
            "set": name,
            **{key: f"{np.sqrt(np.mean(e**2)):.2f} / {e.mean():+.2f}" for key, e in misses.items()},
        }


def fold_changes(sets: list[str]) -> Rows:
    """RMSE of the log2 fold changes of genes with a gap: the planted ones / all."""
    for name in sets:
        rng, truth = np.random.default_rng(0), logged(name)
        truth = truth[:, np.sort(rng.permutation(truth.shape[1])[:12])]
        truth = np.ascontiguousarray(truth[~np.isnan(truth).any(axis=1)])
        groups = rng.permutation(12) % 2
        planted = rng.random(len(truth)) < PLANTED_SHARE
        changes = PLANTED_LOG2_CHANGE * planted * rng.choice([-1, 1], len(truth))
        truth += np.outer(changes, groups)
        X, hidden = hide_by_intensity(truth, 0.2)
        contrast, gapped = (2 * groups - 1) / 6, hidden.any(axis=1)
        row = {"set": name}
        for method in METHODS:
            squares = ((gi.impute(X, method, groups=groups) - truth) @ contrast) ** 2
            both = (np.sqrt(squares[genes].mean()) for genes in (gapped & planted, gapped))
            row[method] = " / ".join(f"{error:.2f}" for error in both)
        yield row


if __name__ == "__main__":
    run_parts(__doc__, (errors, fold_changes), SETS)
