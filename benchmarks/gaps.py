"""auto on the gaps that real studies have: structural, censored, and both."""

import warnings
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles, Mask
from references.datasets import load_frame, load_labels
from references.known_changes import null_hits
from references.scenarios import CENSORED, MIXED, STRUCTURAL, Scenario, complete_matrix, own_limits

from .measure import Rows, run_parts

SHAPES = {
    "colon": (2000, 62),
    "srbct": (1000, 12),
    "proteomics_tmt": (3000, 24),
    "sarcoma_nakayama": (2000, 60),
    "gasch": (700, 40),
    "methyl_christensen": (100, 217),
}
SEEDS = 2
COLUMNS = (
    *("error / censored=False", "error / knn", "transposed / error"),
    *("coverage", "estimate / error"),
)
PROTEOMES = "pulldown", "three_species", "ubilength", "ionstar", "ramus", "tmt", "csf", "onoff"
MOST_LEFT_OUT = 27


def _rmse(errors: Doubles) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _laid(scenario: Scenario, name: str, seed: int) -> tuple[Doubles, Doubles, Mask]:
    rng = np.random.default_rng(seed)
    truth, missing = scenario(complete_matrix(name, *SHAPES[name], rng), rng)
    seen = ~missing.all(axis=1)
    return np.where(missing, np.nan, truth)[seen], truth[seen], missing[seen]


def _scores(scenario: Scenario, name: str, seed: int, batches: str | None) -> list[float]:
    """The figures of `COLUMNS`."""
    X, truth, missing = _laid(scenario, name, seed)
    filled, report = gi.impute(X, batches=batches, standard_errors=True, return_report=True)
    errors = (filled - truth)[missing]
    others = gi.impute(X, censored=False), gi.impute(X, "knn")
    return [
        *(_rmse(errors) / _rmse((other - truth)[missing]) for other in others),
        _rmse((gi.impute(X.T, batches=batches).T - truth)[missing]) / _rmse(errors),
        float(np.mean(np.abs(errors) < 1.96 * report.per_cell["standard_error"][missing])),
        report.details["estimated_rmse"] / _rmse(errors),
    ]


def scenarios(sets: list[str]) -> Rows:
    """Each cell is the median over sets and seeds, and in brackets the worst."""
    for title, scenario in (STRUCTURAL | MIXED | CENSORED).items():
        batches, runs = "found" if title in MIXED else None, product(sets, range(SEEDS))
        scores = np.array([_scores(scenario, name, seed, batches) for name, seed in runs])
        worst = *scores[:, :3].max(axis=0), *scores[:, 3:].min(axis=0)
        cells = zip(COLUMNS, np.median(scores, axis=0), worst, strict=True)
        yield {"gaps": title} | {name: f"{usual:.2f} ({end:.2f})" for name, usual, end in cells}


def undeclared(sets: list[str]) -> Rows:
    """Batches and a limit in one matrix, with no word from the user."""
    for title, scenario in MIXED.items():
        ratios, runs = [], list(product(sets, range(SEEDS)))
        for X, truth, missing in (_laid(scenario, *run) for run in runs):
            with suppress(gi.InputError):
                fills = gi.impute(X), gi.impute(X, batches="found")
                ratios.append(np.divide(*(_rmse((each - truth)[missing]) for each in fills)))
        yield {
            "gaps": title,
            "stopped to ask": f"{len(runs) - len(ratios)} of {len(runs)}",
            'else, error / batches="found"': (
                f"{np.median(ratios):.2f} ({max(ratios):.2f})" if ratios else None
            ),
        }


def own(sets: list[str]) -> Rows:
    """RMSE with a limit for each gene. Both methods get raw values, which `halfmin` halves."""
    for name in sets:
        X, truth, missing = _laid(own_limits, name, 0)
        fills = gi.impute(2**X, censored=True), gi.impute(2**X, "halfmin")
        ours, theirs = (f"{_rmse((np.log2(each) - truth)[missing]):.2f}" for each in fills)
        above = np.count_nonzero(missing & (fills[0] > np.nanmin(2**X, axis=1, keepdims=True)))
        yield {"set": name, "auto": ours, "halfmin": theirs, "auto's fills above the limit": above}


def null(sets: list[str]) -> Rows:
    """False hits at 5% FDR after filling, on ten null splits of proteomics_ionstar."""
    yield {name: f"{hits:.1f}" for name, hits in null_hits().items()}


def _logged(name: str) -> Doubles:
    X = load_frame(f"proteomics_{name}").to_numpy()
    return np.log2(X) if np.nanmax(X) > 100 else X


def _moves_without_a_run(X: Doubles, groups: Any) -> str:
    """The farthest that the mean of the remaining fills moves, and how often it stopped to ask."""
    filled, count, moves = gi.impute(X, groups=groups), X.shape[1], []
    runs = np.linspace(0, count - 1, min(count, MOST_LEFT_OUT)).astype(int)
    for kept in (np.arange(count) != run for run in runs):
        with suppress(gi.InputError):
            again = gi.impute(X[:, kept], groups=None if groups is None else groups[kept])
            moves.append(abs((again - filled[:, kept])[np.isnan(X[:, kept])].mean()))
    return f"{max(moves):.2f}" + f" ({runs.size - len(moves)} stopped)" * (len(moves) < runs.size)


def stability(sets: list[str]) -> Rows:
    """In log2 units."""
    for name in PROTEOMES:
        X = _logged(name)
        filled, order = gi.impute(X), np.random.default_rng(1).permutation(X.shape[1])
        labels = None if name == "onoff" else load_labels(f"proteomics_{name}").to_numpy()
        yield {
            "set": name,
            "a run left out": _moves_without_a_run(X, None),
            "the same, with groups": None if labels is None else _moves_without_a_run(X, labels),
            "columns reordered": f"{np.abs(gi.impute(X[:, order]) - filled[:, order]).max():.2f}",
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore", gi.FallbackWarning)
    run_parts(__doc__, (scenarios, undeclared, own, null, stability), tuple(SHAPES))
