"""What the command and the report say of a result of `differential`."""

from collections.abc import Iterator
from typing import Any

from ..errors import InputError


def by_contrast(table: Any) -> Iterator[tuple[str, str, Any]]:
    """Each contrast's group, its reference, and its rows."""
    if "contrasts" not in getattr(table, "attrs", {}):
        raise InputError("the table must be the result of differential, with its attrs")
    for group, reference in table.attrs["contrasts"]:
        name = f"{group} vs {reference}"
        yield group, reference, table[table["contrast"] == name] if "contrast" in table else table


def summary(rows: Any, fdr: float) -> dict[str, Any]:
    """The counts of one contrast."""
    hits = rows[rows["q"] < fdr]
    return {
        "tested": int(rows["p"].notna().sum()),
        "up": int((hits["log2fc"] > 0).sum()),
        "down": int((hits["log2fc"] < 0).sum()),
        "on_off": int(hits["on_off"].sum()),
        "untested": rows["reason"][rows["p"].isna()].value_counts().to_dict(),
    }


def cautions(facts: dict[str, Any]) -> list[str]:
    if not facts["found_batches"] or "batches" in facts["adjusted_for"]:
        return []
    return [
        f"The gaps follow {len(facts['found_batches'])} set(s) of samples, as plexes or platforms "
        "make them. Those gaps were not taken for changes, but the values are corrected only for "
        "batches that you give."
    ]
