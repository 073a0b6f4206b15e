"""The principal components of samples."""

import numpy as np

from ..arrays import Doubles


def principal_components(values: Doubles) -> tuple[Doubles, Doubles]:
    """Samples x 2 scores of a complete matrix, and their shares of the variance."""
    from scipy.linalg import eigh

    centred = values - values.mean(axis=1, keepdims=True)
    wide = len(centred) < centred.shape[1]
    products = centred @ centred.T if wide else centred.T @ centred
    count = min(len(products), 2)
    squares, axes = eigh(products, subset_by_index=(len(products) - count, len(products) - 1))
    scores = np.zeros((values.shape[1], 2))
    scores[:, :count] = (centred.T @ axes if wide else axes * np.sqrt(squares.clip(0)))[:, ::-1]
    return scores, (scores**2).sum(axis=0) / (products.trace() or 1)
