"""The peers' best results, kept in a file so that a table needs only our methods rerun.

To measure a peer again, delete its entries, or the file: what is absent is measured where the peer
is installed. Times belong to the older machine that docs/benchmarks/auto.md names.
"""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from geneimpute.arrays import Doubles
from references.datasets import hide, nrmse

from .imputers import PEERS

STORE = Path(__file__).with_suffix(".json")
NOT_MEASURED = {"error": None, "seconds": None, "setting": None}


def _stored() -> dict[str, dict[str, Any]]:
    return json.loads(STORE.read_text()) if STORE.exists() else {}


def stored(key: str, measure: Callable[[], dict[str, Any]] | None) -> dict[str, Any] | None:
    """The result under `key`. If there is none, it is measured now, where a peer is at hand."""
    if key not in _stored() and measure:
        found = measure()
        results = _stored() | {key: found}
        lines = (f"{json.dumps(case)}: {json.dumps(results[case])}" for case in sorted(results))
        STORE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return _stored().get(key)


def peer_result(peer: str, name: str, truth: Doubles, rate: float = 0.1) -> dict[str, Any]:
    """The peer's error, seconds and setting on `truth`, which is the set `name` or a part of it."""

    def measure() -> dict[str, Any]:
        X, hidden = hide(truth, rate)
        found = PEERS[peer].best(X, partial(nrmse, truth=truth, hidden=hidden))
        figures = (k for k in ("error", "seconds") if found[k] is not None)
        return found | {k: float(f"{found[k]:.5g}") for k in figures}

    key = f"{name}, {len(truth)} x {truth.shape[1]}, {rate:.0%} hidden: {peer}"
    return stored(key, measure if PEERS[peer].is_installed() else None) or NOT_MEASURED
