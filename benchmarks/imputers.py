"""Other libraries' imputers, as their users call them. Each returns its fills and its seconds."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

import geneimpute as gi
from geneimpute.arrays import Doubles

from .measure import timed
from .r_peers import run_r

Imputer = Callable[[Doubles], tuple[Doubles, float]]


def ours(X: Doubles, method: str = "auto", threads: int = 1, **options: Any) -> tuple[Any, float]:
    return timed(partial(gi.impute, X, method, threads=threads, **options), threads, budget=1)


def _scikit_learn(estimator: Any, X: Doubles) -> tuple[Doubles, float]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return timed(partial(estimator.fit_transform, X))


def _pca(method: str, most: int, X: Doubles) -> tuple[Doubles, float]:
    call = f"pca(x, '{method}', nPcs = min({most}, ncol(x) - 1), verbose = FALSE)"
    return run_r("pcaMethods", call, X, unpack="completeObs(filled)")


# missForest's defaults: 100 trees on the square root of the columns; it usually stops by round 4.
FOREST = RandomForestRegressor(100, max_features="sqrt", min_samples_leaf=5, random_state=0)

PEERS: dict[str, Imputer] = {
    "KNNImputer": partial(_scikit_learn, KNNImputer(n_neighbors=10, weights="distance")),
    "impute.knn": partial(
        run_r, "impute", "capture.output(result <- impute.knn(x))", unpack="result$data"
    ),
    "svdImpute": partial(_pca, "svdImpute", 10),
    "pcaMethods bpca": partial(_pca, "bpca", 30),
    "IterativeImputer": partial(_scikit_learn, IterativeImputer(max_iter=10, random_state=0)),
    "missForest-style": partial(_scikit_learn, IterativeImputer(FOREST, max_iter=4)),
    "llsImpute": partial(
        run_r,
        "pcaMethods",
        "llsImpute(samples, k = 10)",
        setup="samples <- t(x)",
        unpack="t(completeObs(filled))",
    ),
}
