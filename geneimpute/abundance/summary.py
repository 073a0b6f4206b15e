"""What the command, the pictures and the page read from a result of `differential`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..arrays import Doubles
from ..errors import InputError


def facts_of(table: Any) -> dict[str, Any]:
    if "contrasts" not in getattr(table, "attrs", {}):
        raise InputError("the table must be the result of differential, with its attrs")
    return dict(table.attrs)


def by_contrast(table: Any) -> Iterator[tuple[list[str], Any]]:
    """Each contrast's group and reference, or its one term; and its rows."""
    for words in facts_of(table)["contrasts"]:
        rows = table[table["contrast"] == " vs ".join(words)] if "contrast" in table else table
        yield words, rows


def is_f_test(rows: Any) -> bool:
    return "F" in rows and bool(rows["F"].notna().any())


def summary(rows: Any, fdr: float) -> dict[str, Any]:
    """The counts of one contrast. The hits of an F-test are neither up nor down."""
    hits = rows[rows["q"] < fdr]
    return {
        "tested": int(rows["p"].notna().sum()),
        "changed": len(hits),
        "up": int((hits["log2fc"] > 0).sum()),
        "down": int((hits["log2fc"] < 0).sum()),
        "on_off": int(hits["on_off"].sum()),
        "untested": rows["reason"][rows["p"].isna()].value_counts().to_dict(),
    }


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
