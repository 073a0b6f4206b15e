"""Gather the scores of the repeats into one ranked table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .candidates import Candidate
from .trial import Score

Setting = tuple[str, float]
"""How cells were hidden, and what share of them."""

MEASURES = ("nrmse", "rmse", "bias", "seconds")


def ranked_table(
    results: Mapping[Setting, Mapping[Candidate, Sequence[Score | Exception]]],
    hidden: Mapping[Setting, Sequence[int]],
) -> pd.DataFrame:
    """One row for each setting and candidate: best first, and those that failed last."""
    rows = []
    for (how, rate), by_candidate in results.items():
        summaries = {candidate: _summary(scores) for candidate, scores in by_candidate.items()}
        # Every candidate met the same cells, so NRMSE is undefined for all of them or for none.
        defined = any(np.isfinite(summary["nrmse"]) for summary in summaries.values())
        errors = pd.Series([item["nrmse" if defined else "rmse"] for item in summaries.values()])
        part = [
            {"hide": how, "rate": rate, "rank": rank, "method": candidate.method}
            | {"options": candidate.settings(), "cells": round(np.mean(hidden[how, rate]))}
            | summary
            | {f"param_{name}": value for name, value in candidate.options}
            for (candidate, summary), rank in zip(
                summaries.items(), errors.rank(method="min"), strict=True
            )
        ]
        rows += [part[place] for place in np.argsort(errors.to_numpy(), kind="stable")]
    table = pd.DataFrame(rows).astype({"rank": "Int64", "converged": "boolean"})
    for column in table.columns[table.columns.str.startswith("param_")]:
        table[column] = pd.array([row.get(column) for row in rows])
    return table


def _summary(scores: Sequence[Score | Exception]) -> dict[str, Any]:
    """A method that failed in any repeat gets no score, since it met different cells."""
    failure = next((score for score in scores if isinstance(score, Exception)), None)
    summary: dict[str, Any] = {}
    for measure in MEASURES:
        values = [np.nan] if failure else [getattr(score, measure) for score in scores]
        summary[measure] = np.mean(values)
        summary[f"{measure}_sd"] = np.std(values, ddof=1) if len(values) > 1 else np.nan
    if failure:
        error = f"{type(failure).__name__}: {failure}"
        return summary | {"fallback": np.nan, "converged": None, "error": error}
    done = [score for score in scores if isinstance(score, Score)]
    return summary | {
        "fallback": np.mean([score.fallback for score in done]),
        "converged": all(score.converged for score in done),
        "error": "",
    }
