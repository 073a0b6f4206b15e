"""The `compare` function, and its table as text for a reader."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ..core.codes import Missing
from ..core.design import Design, Labels
from ..core.holdout import HIDE, HIDERS, count_at_rate
from ..core.intake import intake
from ..core.jobs import outcomes
from ..core.matrix import Matrix
from ..core.runtime import Progress, running
from ..core.survey import survey
from ..errors import InputError, OptionError
from ..options import Option
from .candidates import Candidate, MethodChoice, as_list, candidates
from .trial import Conditions, GapModel, Score, log_offset, run_trial

RATE = Option("rates", float, above=0, below=1)
REPEATS = Option("repeats", int, minimum=1, maximum=10_000)
LOG = Option("log", bool)
Setting = tuple[str, float]
"""How cells were hidden, and what share of them."""

MEASURES = ("nrmse", "rmse", "bias", "seconds")


def compare(
    X: Any,
    methods: MethodChoice | Iterable[MethodChoice] | None = None,
    rates: float | Iterable[float] = (0.05, 0.2),
    *,
    hide: str | Iterable[str] = "matched",
    repeats: int = 3,
    sweep: Mapping[str, Any] | None = None,
    log: bool = False,
    groups: Labels = None,
    batches: Labels = None,
    units: str | None = None,
    missing: Missing = None,
    threads: int | None = None,
    seed: int = 0,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """Rank imputation methods by how well they restore observed cells that were hidden.

    Every method meets the same cells. One that fails keeps its row, with the reason under `error`.

    Parameters
    ----------
    X : matrix of genes x samples
        With or without gaps.
    methods : names, or (name, options) pairs, or "all", optional
        By default, one of each quick family.
    rates : float or list of float, default (0.05, 0.2)
        The shares of the observed cells to hide.
    hide : {"matched", "random", "pattern", "intensity"} or a list of them, default "matched"
        Cells with the causes of the matrix's own gaps; any; the gaps of other genes; low values.
    repeats : int, default 3
        How often to draw the cells afresh.
    sweep : dict, optional
        Values to try, such as {"k": [5, 10, 20]}, on every method that has the option.
    log : bool, default False
        Measure errors on a log2 scale, as suits raw intensities and counts.
    groups, batches, units, missing, threads, seed, progress
        As for `impute`. The seed also picks the cells.
    executor : concurrent.futures.Executor, optional
        Runs the trials side by side; `threads` then counts for each of them.

    Returns
    -------
    DataFrame
        A row for each way of hiding, rate and method, best first.

    Examples
    --------
    >>> import geneimpute as gi, numpy as np
    >>> X = np.kron(np.eye(2), np.ones((30, 5))) + np.random.default_rng(0).random((60, 10)) / 9
    >>> gi.compare(X, ["mean", "knn"], 0.1)["method"].tolist()
    ['knn', 'mean']
    """
    entrants = candidates(methods, sweep)
    ways = dict.fromkeys(map(HIDE.check, as_list("hide", hide)))
    rates = dict.fromkeys(map(RATE.check, as_list("rates", rates)))
    repeats = REPEATS.check(repeats)
    matrix = intake(X, units, missing, threads=threads)
    values = matrix.values.astype(np.float64, copy=False)

    with running(threads, seed, progress) as run:
        found = survey(values, run)
        offset = _checked_log_offset(matrix) if LOG.check(log) else None
        # A worker may be on another machine, so it counts its own threads.
        threads = run.threads if executor is None else threads
        design, hiders = Design.of(matrix, groups, batches), dict(HIDERS)
        if "matched" in ways or any(entrant.weighs_causes for entrant in entrants):
            gaps = GapModel.of(values, design, matrix.units, run)
            design, hiders["matched"] = gaps.for_trials(design), gaps.hide
            if gaps.at_random:
                ways = dict.fromkeys("random" if way == "matched" else way for way in ways)
        conditions = Conditions(design, offset, threads, run.seed, matrix.units)
        draws = list(product(product(ways, rates), range(repeats)))
        hidden: dict[Setting, list[int]] = defaultdict(list)

        def calls() -> Iterator[tuple[Any, ...]]:
            for (how, rate), repeat in draws:
                # The stream follows from the setting itself, so adding a rate changes no other row.
                rng = run.random(HIDE.choices.index(how), round(rate * 2**30), repeat)
                cells = hiders[how](values, found, count_at_rate(found, rate), rng)
                if cells.size == 0:
                    raise InputError(
                        f"hiding by '{how}' at rate {rate:g} found no cell to hide: there are too "
                        "few observed values, since every gene and sample must keep one"
                    )
                hidden[how, rate].append(cells.size)
                yield from ((values, cells, entrant, conditions) for entrant in entrants)

        trials, scores = list(product(draws, entrants)), defaultdict(list)
        run.tick("comparing", 0, len(trials))
        with closing(outcomes(run_trial, calls(), executor)) as results:
            for done, result in enumerate(results):
                (setting, _), entrant = trials[done]
                try:
                    score = result()
                except Exception as failure:
                    score = {"error": f"{type(failure).__name__}: {failure}"}
                scores[setting, entrant].append(score)
                run.tick("comparing", done + 1, len(trials))

    table = _ranked(scores, hidden)
    genes, samples = values.shape
    table.attrs = {
        "genes": genes,
        "samples": samples,
        "repeats": repeats,
        "seed": run.seed,
        "log_offset": offset,
        "units": matrix.units.to_dict(),
    }
    return table


def _checked_log_offset(matrix: Matrix) -> float:
    if matrix.extremes.lowest < 0:
        row, column = np.argwhere(matrix.values < 0)[0]
        raise OptionError(
            "log",
            f"needs values of 0 or more, but {matrix.cell(row, column)} is "
            f"{matrix.values[row, column]:g}: the matrix may be on a log scale already",
        )
    return log_offset(matrix.values)


def _ranked(
    scores: dict[tuple[Setting, Candidate], list[Score]], hidden: dict[Setting, list[int]]
) -> pd.DataFrame:
    """One row for each setting and candidate: best first, and those that failed last."""
    rows = [
        {"hide": how, "rate": rate, "method": candidate.method, "options": candidate.settings()}
        | {"cells": round(np.mean(hidden[how, rate])), **_summary(repeats)}
        | {f"param_{name}": value for name, value in candidate.options}
        for ((how, rate), candidate), repeats in scores.items()
    ]
    table = pd.DataFrame(rows).astype({"converged": "boolean"})
    for column in table.columns[table.columns.str.startswith("param_")]:
        table[column] = pd.array([row.get(column) for row in rows])
    settings = table.groupby(["hide", "rate"], sort=False)
    # Every candidate met the same cells, so NRMSE is undefined for all of them or for none.
    ranks = settings["nrmse"].rank("min").fillna(settings["rmse"].rank("min"))
    table.insert(2, "rank", ranks.astype("Int64"))
    return table.iloc[np.lexsort((ranks, settings.ngroup()))].reset_index(drop=True)


def _summary(repeats: list[Score]) -> dict[str, Any]:
    """A method that failed in any repeat gets no score, since it met different cells."""
    error = next((score["error"] for score in repeats if "error" in score), "")
    scores = pd.DataFrame([] if error else repeats, columns=[*MEASURES, "fallback"], dtype=float)
    means, spreads = scores.mean(skipna=False), scores.std(skipna=False)
    summary: dict[str, Any] = {}
    for measure in MEASURES:
        summary |= {measure: means[measure], f"{measure}_sd": spreads[measure]}
    converged = None if error else all(score["converged"] for score in repeats)
    return summary | {"fallback": means["fallback"], "converged": converged, "error": error}


def labels(table: Any) -> Any:
    """Each row's method, with its options if it has any."""
    return table["method"] + (" (" + table["options"] + ")").where(table["options"] != "", "")


def printable(table: Any) -> list[dict[str, str]]:
    """The main columns, with the spread beside the mean."""

    def figure(value: float, style: str) -> str:
        return "-" if np.isnan(value) else f"{value:{style}}".rstrip(".")

    return [
        {
            "hide": row.hide,
            "rate": f"{row.rate:g}",
            "rank": "-" if row.error else str(row.rank),
            "method": f"{label} FAILED" if row.error else label,
            "NRMSE": figure(row.nrmse, ".4f"),
            "sd": figure(row.nrmse_sd, ".4f"),
            "RMSE": figure(row.rmse, "#.4g"),
            "bias": figure(row.bias, "+.4f" if 0.01 < row.rmse < 100 else "+.3g"),
            "seconds": figure(row.seconds, ".3f"),
        }
        for row, label in zip(table.itertuples(), labels(table), strict=True)
    ]


def problems(table: Any) -> list[str]:
    """A sentence for each method that failed or stopped short."""
    names = labels(table)
    failed = dict.fromkeys(zip(names, table["error"], strict=True))
    return [f"{name} failed: {error}" for name, error in failed if error] + [
        f"{name} did not converge: sweep higher iteration limits"
        for name in names[~table["converged"].fillna(True)].unique()
    ]
