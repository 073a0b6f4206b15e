"""Numbers, lists and settings as a reader wants them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._version import __version__

SOFTWARE = f"geneimpute {__version__}"


def shown(value: Any) -> str:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value))
    return str(value)


def decimals(value: float) -> str:
    return "undefined" if value != value else f"{value:.3f}"


def dimensions(genes: int, samples: int) -> dict[str, str]:
    """A headline figure."""
    return {"genes by samples": f"{genes:,} \N{MULTIPLICATION SIGN} {samples:,}"}


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def joined(words: Iterable[str]) -> str:
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def settings_phrase(settings: Mapping[str, Any]) -> str:
    """As they would be typed to repeat the run."""
    return ", ".join(f"{name} = {value}" for name, value in settings.items() if value is not None)


def fact_rows(facts: Mapping[str, Any], prefix: str = "") -> Iterator[dict[str, Any]]:
    """Rows for a listing of nested facts."""
    for name, value in facts.items():
        if isinstance(value, Mapping):
            yield from fact_rows(value, f"{prefix}{name}: ")
        elif value is not None:
            yield {"name": f"{prefix}{name}", "value": value}


def rows_of(table: Any) -> list[dict[str, Any]]:
    """Rows for a listing of a DataFrame, with its index if that has a name."""
    return (table.reset_index() if table.index.name else table).to_dict("records")
