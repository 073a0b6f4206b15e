"""auto on real cohorts of hundreds to thousands of samples: error, intervals and time."""

from functools import cache, partial
from itertools import product

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles, Mask
from references.cohort import low_rank_and_partners
from references.datasets import hide, load, nrmse
from references.gaussian import tuned_ridge

from .imputers import DONORS, knn_imputer, ours, seconds_of
from .measure import Rows, run_parts

COHORTS = ("cohort_ecoli", "cohort_ccle", "cohort_breast", "cohort_gdsc", "cohort_mirna")
RATE, COUNTS = 0.05, (20, 50, 100, 200, 320, None)


@cache
def shuffled(name: str, seed: int = 0) -> Doubles:
    """With its samples in a random order, so that the first few stand for all."""
    values = load(name)
    return values.take(np.random.default_rng(seed).permutation(values.shape[1]), axis=1)


def on_platforms(truth: Doubles, share: float) -> tuple[Doubles, Mask]:
    """That share of the samples lacks the same 30% of the genes."""
    rng = np.random.default_rng(0)
    gaps = np.outer(rng.random(len(truth)) < 0.3, rng.random(truth.shape[1]) < share)
    return np.where(gaps, np.nan, truth), gaps


def under_a_limit(truth: Doubles, share: float = RATE) -> tuple[Doubles, Mask]:
    """The limit lies at that quantile, and is blurred by a tenth of the values' sd."""
    noise = np.random.default_rng(0).normal(0, truth.std() / 10, truth.shape)
    gaps = truth + noise < np.quantile(truth, share)
    return np.where(gaps, np.nan, truth), gaps


@cache
def best_peers(name: str) -> tuple[tuple[float, int], tuple[float, int]]:
    """The least error and its setting: of KNNImputer, whose fills knn gives, and of NumPy."""
    X, hidden = hide(truth := shuffled(name), RATE)
    error, singles = partial(nrmse, truth=truth, hidden=hidden), X.astype(np.float32)
    return (
        min((error(gi.impute(X, "knn", k=k, clip=False)), k) for k in DONORS),
        min((error(low_rank_and_partners(singles, rank)), rank) for rank in (16, 32, 64, 128)),
    )


def errors(sets: list[str]) -> Rows:
    for name in sets:
        X, hidden = hide(truth := shuffled(name), RATE)
        filled, report = gi.impute(X, standard_errors=True, return_report=True)
        covered = np.abs(filled - truth) <= 1.96 * report.per_cell["standard_error"]
        sds = truth.std(axis=1, keepdims=True), (truth - truth.mean(axis=1)[:, None]).std(axis=0)
        genes, samples = (covered[hidden & (sd >= np.quantile(sd, 0.8))].mean() for sd in sds)
        (knn, _), (plain, _) = best_peers(name)
        yield {
            "cohort": "{}, {:,} x {:,}".format(name, *truth.shape),
            "auto": nrmse(filled, truth, hidden),
            "gaussian": nrmse(gi.impute(X, "gaussian"), truth, hidden),
            "KNNImputer": knn,
            "NumPy": plain,
            "covered": f"{covered[hidden].mean():.1%}",
            "variable genes": f"{genes:.1%}",
            "variable samples": f"{samples:.1%}",
        }


def platforms(sets: list[str]) -> Rows:
    for name in sets:
        truth, row = shuffled(name), {"cohort": name}
        for share in 0.02, 0.1, 0.7:
            X, gaps = on_platforms(truth, share)
            error, ridge = (nrmse(f, truth, gaps) for f in (gi.impute(X), tuned_ridge(X, truth)))
            row[f"{share:.0%}"] = f"{error:.3f} ({error / ridge:.2f})"
        yield row


def more_samples(sets: list[str]) -> Rows:
    """The error on the same cells, those of the first samples, as others are added."""

    def errors_of(truth: Doubles, censored: bool) -> list[float]:
        X, gaps = under_a_limit(truth) if censored else hide(truth, RATE)
        first = np.s_[:, : COUNTS[0]]
        scored = gaps[first] & ~gaps[first].all(axis=1, keepdims=True)
        fills = (gi.impute(X[:, :count], censored=censored) for count in COUNTS)
        return [nrmse(filled[first], truth[first], scored) for filled in fills]

    for name, (kind, censored) in product(sets, {"random": False, "limit": True}.items()):
        means = np.mean([errors_of(shuffled(name, seed), censored) for seed in range(4)], axis=0)
        cells = {str(n or "all"): f"{mean:.3f}" for n, mean in zip(COUNTS, means, strict=True)}
        yield {"cohort": name, "gaps": kind, **cells}


def speed(sets: list[str]) -> Rows:
    for name in sets:
        X = hide(truth := shuffled(name), RATE)[0]
        seconds, ((_, k), (_, rank)) = ours(X)[1], best_peers(name)
        plain = partial(low_rank_and_partners, X.astype(np.float32), rank)
        yield {
            "cohort": name,
            "seconds": seconds,
            "x KNNImputer": knn_imputer(X, k)[1] / seconds,
            "x NumPy": seconds_of(plain)[1] / seconds,
            "20% hidden": ours(hide(truth, 0.2)[0])[1],
            "10% on a platform": ours(on_platforms(truth, 0.1)[0])[1],
            "5% under a limit": ours(under_a_limit(truth)[0])[1],
        }


if __name__ == "__main__":
    run_parts(__doc__, [errors, platforms, more_samples, speed], COHORTS)
