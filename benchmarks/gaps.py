"""auto on the gaps that real studies have: structural, censored, and both."""

import warnings

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import geneimpute as gi
from geneimpute.arrays import Doubles, Mask

from .datasets import SHARED, load_frame, load_labels
from .measure import Rows, run_parts
from .scenarios import CENSORED, MIXED, STRUCTURAL, Scenario, complete_matrix

SHAPES = {
    "colon": (2000, 62),
    "srbct": (1000, 12),
    "proteomics_tmt": (3000, 24),
    "sarcoma_nakayama": (2000, 60),
    "gasch": (700, 40),
    "methyl_christensen": (100, 217),
}
SEEDS = 2
NULL_SPLITS = 10


def _rmse(errors: Doubles) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _scores(scenario: Scenario, name: str, seed: int) -> list[float]:
    """auto's error over that of censored=False and of knn; its coverage; its estimate over it."""
    rng = np.random.default_rng(seed)
    truth, missing = scenario(complete_matrix(name, *SHAPES[name], rng), rng)
    seen = ~missing.all(axis=1)
    truth, missing = truth[seen], missing[seen]
    X = np.where(missing, np.nan, truth)
    filled, report = gi.impute(X, standard_errors=True, return_report=True, seed=seed)
    errors = (filled - truth)[missing]
    others = gi.impute(X, censored=False), gi.impute(X, "knn")
    return [
        *(_rmse(errors) / _rmse((other - truth)[missing]) for other in others),
        float(np.mean(np.abs(errors) < 1.96 * report.per_cell["standard_error"][missing])),
        report.details["estimated_rmse"] / _rmse(errors),
    ]


def scenarios(sets: list[str]) -> Rows:
    """Each cell is the median over sets and seeds, and in brackets the worst."""
    for title, scenario in (STRUCTURAL | MIXED | CENSORED).items():
        scores = np.array([_scores(scenario, name, seed) for name in sets for seed in range(SEEDS)])
        worst = *scores[:, :2].max(axis=0), *scores[:, 2:].min(axis=0)
        names = "error / censored=False", "error / knn", "coverage", "estimate / error"
        cells = zip(names, np.median(scores, axis=0), worst, strict=True)
        yield {"gaps": title} | {name: f"{usual:.2f} ({end:.2f})" for name, usual, end in cells}


def moderated_hits(values: Doubles, second: Mask) -> int:
    """Genes at 5% FDR by the moderated t of Smyth 2004, on a complete matrix."""
    parts, freedom = (values[:, ~second], values[:, second]), values.shape[1] - 2
    variances = sum(part.var(axis=1) * part.shape[1] for part in parts) / freedom
    logs = np.log(np.maximum(variances, 1e-5 * np.median(variances)))
    logs += np.log(freedom / 2) - special.digamma(freedom / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, freedom / 2)
    half = optimize.brentq(lambda x: special.polygamma(1, x) - excess, 1e-3, 1e6)
    prior = np.exp(logs.mean() + special.digamma(half) - np.log(half))
    moderated = (2 * half * prior + freedom * variances) / (2 * half + freedom)
    errors = np.sqrt(moderated * sum(1 / part.shape[1] for part in parts))
    t = (parts[1].mean(axis=1) - parts[0].mean(axis=1)) / errors
    q = stats.false_discovery_control(2 * stats.t.sf(np.abs(t), freedom + 2 * half))
    return int(np.count_nonzero(q < 0.05))


def null_hits() -> dict[str, float]:
    """Mean hits among human proteins, when each side has one run of each of four spike levels."""
    frame, levels = load_frame("proteomics_ionstar"), load_labels("proteomics_ionstar")
    species = pd.read_csv(SHARED / "data/proteomics_ionstar.species.tsv", sep="\t").iloc[:, 1]
    human, rng = species.str.lower().str.startswith("h").to_numpy(), np.random.default_rng(0)
    second, hits = np.arange(8) >= 4, []
    for _ in range(NULL_SPLITS):
        runs = [rng.permutation(levels.index[levels == level])[:2] for level in "abcd"]
        values = frame[np.transpose(runs).ravel()].to_numpy()
        kept = np.count_nonzero(values == values, axis=1) >= 2
        values, background = values[kept], human[kept]
        complete = values[background & ~np.isnan(values).any(axis=1)]
        values -= np.median(complete - complete.mean(axis=1, keepdims=True), axis=0)
        fills = gi.impute(values), gi.impute(values, groups=second)
        hits.append([moderated_hits(filled[background], second) for filled in fills])
    return dict(zip(("without groups", "with groups"), np.mean(hits, axis=0).tolist(), strict=True))


def null(sets: list[str]) -> Rows:
    """False hits at 5% FDR after filling, on ten null splits of proteomics_ionstar."""
    yield {name: f"{hits:.1f}" for name, hits in null_hits().items()}


def stability(sets: list[str]) -> Rows:
    """The farthest that a fill moves, in log2 units."""
    for name in "proteomics_ubilength", "proteomics_ionstar", "proteomics_onoff", "proteomics_csf":
        X = load_frame(name).dropna(how="all").to_numpy()
        X = np.log2(X) if np.nanmax(X) > 100 else X
        filled, rng = gi.impute(X), np.random.default_rng(1)
        order, strayed = rng.permutation(X.shape[1]), X.copy()
        strayed.put(rng.choice(np.flatnonzero(~np.isnan(X))), np.nan)
        others = (np.isnan(strayed) == np.isnan(X)).all(axis=1)
        moves = {
            "columns reordered": gi.impute(X[:, order]) - filled[:, order],
            "another seed": gi.impute(X, seed=1) - filled,
            "one more gap in another gene": (gi.impute(strayed) - filled)[others],
        }
        yield {"set": name} | {why: f"{np.abs(move).max():.2f}" for why, move in moves.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore", gi.FallbackWarning)
    run_parts(__doc__, (scenarios, null, stability), tuple(SHAPES))
