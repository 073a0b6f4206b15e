"""The table that `compare` returns, as text for a reader."""

from math import isnan
from typing import Any


def labels(table: Any) -> Any:
    """Each row's method, with its options if it has any."""
    return table["method"] + (" (" + table["options"] + ")").where(table["options"] != "", "")


def printable(table: Any) -> list[dict[str, str]]:
    """The main columns, with the spread beside the mean."""

    def figure(value: float, style: str) -> str:
        return "-" if isnan(value) else f"{value:{style}}".rstrip(".")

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
