"""Other libraries' imputers, and the search for each one's best setting.

An imputer returns its fills and its seconds. On one thread those are CPU seconds, which other jobs
on the machine disturb far less than they do the wall clock.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import process_time
from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from threadpoolctl import threadpool_limits

import geneimpute as gi
from geneimpute.arrays import Doubles

from .measure import timed
from .r_peers import CPU_CLOCK, WALL_CLOCK, has_r_package, run_r

Timed = tuple[Doubles, float]
Setting = dict[str, Any]

# A dearer setting must lower the error by this share, so that no peer is slowed for nothing.
WORTHWHILE = 0.002
# Past this many samples a round of IterativeImputer takes many seconds; two are seldom bettered.
SLOW_ROUNDS = 100


def seconds_of(call: Callable[[], Any], threads: int = 1, budget: float = 0.5) -> tuple[Any, float]:
    """The result, and the best time of as many runs as fit in the budget."""
    if threads > 1:
        return timed(call, threads, budget)
    times: list[float] = []
    with threadpool_limits(1):
        while not times or sum(times) + min(times) < budget:
            began = process_time()
            result = call()
            times.append(process_time() - began)
    return result, min(times)


def ours(X: Doubles, method: str = "auto", threads: int = 1, **options: Any) -> tuple[Any, float]:
    return seconds_of(partial(gi.impute, X, method, threads=threads, **options), threads)


def _scikit_learn(estimator: Any, X: Doubles, threads: int = 1) -> Timed:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return seconds_of(partial(estimator.fit_transform, X), threads)


def _r(
    package: str, call: str, X: Doubles, unpack: str, turned: bool = False, threads: int = 1
) -> Timed:
    """`turned` gives R the samples in rows."""
    setup, unpack = ("x <- t(x)", f"t({unpack})") if turned else ("", unpack)
    clock = CPU_CLOCK if threads == 1 else WALL_CLOCK
    return run_r(package, call, X, threads, setup=setup, unpack=unpack, budget=0.2, clock=clock)


def knn_imputer(X: Doubles, k: int, threads: int = 1) -> Timed:
    return _scikit_learn(KNNImputer(n_neighbors=k, weights="distance"), X, threads)


def iterative_imputer(X: Doubles, rounds: int) -> Timed:
    return _scikit_learn(IterativeImputer(max_iter=rounds, random_state=0), X)


def miss_forest(X: Doubles, rounds: int) -> Timed:
    """missForest's defaults: 100 trees on the square root of the columns."""
    forest = RandomForestRegressor(100, max_features="sqrt", min_samples_leaf=5, random_state=0)
    return _scikit_learn(IterativeImputer(forest, max_iter=rounds), X)


def impute_knn(X: Doubles, k: int) -> Timed:
    return _r("impute", f"capture.output(result <- impute.knn(x, k = {k}))", X, "result$data")


def svd_impute(X: Doubles, rank: int) -> Timed:
    call = f"pca(x, 'svdImpute', nPcs = {rank}, verbose = FALSE)"
    return _r("pcaMethods", call, X, "completeObs(filled)")


def bpca(X: Doubles, rank: int, steps: int) -> Timed:
    call = f"pca(x, 'bpca', nPcs = {rank}, maxSteps = {steps}, verbose = FALSE)"
    return _r("pcaMethods", call, X, "completeObs(filled)")


def lls_impute(X: Doubles, k: int) -> Timed:
    call = f"llsImpute(x, k = {k})"
    return _r("pcaMethods", call, X, "completeObs(filled)", turned=True)


def knn_imp(X: Doubles, k: int, dist_pow: int = 0, threads: int = 1) -> Timed:
    call = f"knn_imp(x, k = {k}, dist_pow = {dist_pow}, cores = {threads})"
    return _r("slideimp", call, X, "unclass(filled)", turned=True, threads=threads)


def pca_imp(
    X: Doubles, ncp: int, scale: bool = False, rows: str = "samples", threads: int = 1
) -> Timed:
    """With the looser threshold that its manual advises for speed."""
    call = f"pca_imp(x, ncp = {ncp}, scale = {str(scale).upper()}, threshold = 1e-5)"
    return _r("slideimp", call, X, "unclass(filled)", rows == "samples", threads)


def soft_impute(X: Doubles, penalty: float, threads: int = 1) -> Timed:
    """Genes and samples are centred. `penalty` is a share of the least that gives rank 0."""
    call = f"""{{
      set.seed(0)
      z <- biScale(x, row.scale = FALSE, col.scale = FALSE)
      fit <- softImpute(z, min(dim(x) - 1, 100), {penalty} * lambda0(z), thresh = 1e-4)
      complete(x, fit)
    }}"""
    return _r("softImpute", call, X, "filled", threads=threads)


@dataclass(frozen=True)
class Peer:
    """`grid` gives, for a number of samples, ladders of settings that go from cheap to dear.

    `twin` is a method of ours that follows the same rule, and stands in for a slow peer while the
    grid is searched. The result that counts is always the peer's own.
    """

    run: Callable[..., tuple[Doubles, float | None]]
    grid: Callable[[int], list[list[Setting]]]
    r_package: str | None = None
    twin: Callable[..., Doubles] | None = None

    def is_installed(self) -> bool:
        return self.r_package is None or has_r_package(self.r_package)

    def best(self, X: Doubles, error_of: Callable[[Doubles], float]) -> dict[str, Any]:
        """Climb each ladder while the true error falls. Without a working setting it is None."""
        best: dict[str, Any] = {"error": None, "seconds": None, "setting": None}
        for ladder in self.grid(X.shape[1]):
            last = np.inf
            for setting in ladder:
                try:
                    filled, seconds = (
                        (self.twin(X, **setting), 0) if self.twin else self.run(X, **setting)
                    )
                except RuntimeError:
                    # llsImpute needs k complete genes, and impute.knn refuses a sparse sample.
                    break
                error = error_of(filled)
                if not error < (1 - WORTHWHILE) * last:
                    break
                last = error
                if best["error"] is None or error < (1 - WORTHWHILE) * best["error"]:
                    best = {"error": error, "seconds": seconds, "setting": setting}
        if self.twin:
            filled, seconds = self.run(X, **best["setting"])
            best |= {"error": error_of(filled), "seconds": seconds}
        return best


def _ladder(name: str, values: Any, **fixed: Any) -> list[Setting]:
    return [{name: value, **fixed} for value in values]


def _ranks(samples: int) -> list[int]:
    return sorted({max(samples * share // 16, 1) for share in (1, 2, 4, 8, 12)})


def _bpca_grid(samples: int) -> list[list[Setting]]:
    ranks = sorted({min(samples - 1, most) for most in (10, 30, samples)})
    return [_ladder("steps", (5, 10, 20, 50), rank=rank) for rank in ranks]


def _our_knn(X: Doubles, k: int) -> Doubles:
    return gi.impute(X, "knn", k=k, clip=False, threads=1)


def _our_knn_by_gene(X: Doubles, k: int, dist_pow: int) -> Doubles:
    weights = "distance" if dist_pow else "uniform"
    return gi.impute(X, "knn", k=k, donors="gene", weights=weights, clip=False, threads=1)


def _our_bpca(X: Doubles, rank: int, steps: int) -> Doubles:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gi.ConvergenceWarning)
        return gi.impute(
            X, "bpca", form="published", rank=rank, max_iter=steps, tol=0, clip=False, threads=1
        )


DONORS = (5, 10, 20, 40, 80)
PEERS = {
    "KNNImputer": Peer(knn_imputer, lambda _: [_ladder("k", DONORS)], twin=_our_knn),
    "impute.knn": Peer(impute_knn, lambda _: [_ladder("k", DONORS)], "impute"),
    "knn_imp": Peer(
        knn_imp,
        lambda _: [_ladder("k", DONORS, dist_pow=power) for power in (0, 1)],
        "slideimp",
        _our_knn_by_gene,
    ),
    "pca_imp": Peer(
        pca_imp,
        lambda samples: [
            _ladder("ncp", _ranks(samples), scale=scale, rows=rows)
            for scale, rows in ((False, "samples"), (True, "samples"), (False, "genes"))
        ],
        "slideimp",
    ),
    "softImpute": Peer(
        soft_impute, lambda _: [_ladder("penalty", (0.4, 0.2, 0.1, 0.05, 0.02))], "softImpute"
    ),
    "svdImpute": Peer(svd_impute, lambda samples: [_ladder("rank", _ranks(samples))], "pcaMethods"),
    "pcaMethods bpca": Peer(bpca, _bpca_grid, "pcaMethods", _our_bpca),
    # pcaMethods takes minutes on a whole set. Our published form gives its fills, but not its time.
    "bpca's rule": Peer(lambda X, **setting: (_our_bpca(X, **setting), None), _bpca_grid),
    "IterativeImputer": Peer(
        iterative_imputer,
        lambda samples: [_ladder("rounds", (2, 4, 10) if samples <= SLOW_ROUNDS else (2,))],
    ),
    "missForest-style": Peer(miss_forest, lambda _: [_ladder("rounds", (4,))]),
    # Its error peaks where k is near the number of samples, so small and large k climb apart.
    "llsImpute": Peer(
        lls_impute,
        lambda _: [_ladder("k", ks) for ks in ((2, 5), (50, 150, 400))],
        "pcaMethods",
    ),
}
