"""Folds for cross-validation, from scikit-learn."""

import warnings

import numpy as np

from ..arrays import Indexes
from ..errors import require


def draw_folds(
    codes: Indexes, patients: Indexes | None, folds: int, rng: np.random.Generator
) -> Indexes:
    """Each sample's fold, from 0 up, with the classes spread evenly and each patient in one fold.

    As many folds as patients, or as samples, leave one out at a time. Otherwise there are no more
    folds than the largest class has samples.
    """
    units = np.arange(len(codes))
    if patients is not None:
        units = np.unique(patients, return_inverse=True)[1]
    largest = int(np.bincount(codes).max())
    if folds > units.max() or largest == 1:
        return units
    splitters = require("sklearn.model_selection", "sklearn")
    splitter = splitters.StratifiedKFold if patients is None else splitters.StratifiedGroupKFold
    splits = splitter(min(folds, largest), shuffle=True, random_state=int(rng.integers(2**32)))
    fold_of = np.empty(len(codes), np.intp)
    with warnings.catch_warnings():
        # A class smaller than the number of folds is simply absent from some.
        warnings.filterwarnings("ignore", "The least populated class")
        for fold, (_, held) in enumerate(splits.split(codes, codes, patients)):
            fold_of[held] = fold
    # Patients of very unequal sizes can leave a fold empty.
    return np.unique(fold_of, return_inverse=True)[1]
