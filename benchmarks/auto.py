"""auto and gaussian beside other libraries' imputers: error, time, scales and intervals.

The peers' results come from peer_results.json, and are measured only where it lacks them.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.plot import style
from references.datasets import TEN_SETS, hide, load, load_frame, nrmse

from .figures import PLOTS
from .imputers import PEERS, ours
from .measure import Rows, run_parts
from .peer_results import peer_result

FURTHER_SETS = ("west", "pomeroy", "shipp", "gravier")
SLOW_PEERS = ("svdImpute", "pcaMethods bpca", "llsImpute", "missForest-style")
WHOLE_SET_PEERS = tuple(peer for peer in PEERS if peer not in SLOW_PEERS)
SLOW_PEERS_SETS = ("spellman", "infection", "ogawa", "yoshi", "colon")
TIMED_PEERS = ("KNNImputer", "IterativeImputer")
OUR_METHODS = ("auto", "gaussian", "knn", "mknn", "bpca")


def subset(name: str, genes: int, samples: int) -> Doubles:
    """Genes and samples at random, in their order."""
    values, rng = load(name), np.random.default_rng(0)
    rows, columns = (
        np.sort(rng.choice(size, min(size, most), replace=False))
        for size, most in zip(values.shape, (genes, samples), strict=True)
    )
    values = values[np.ix_(rows, columns)]
    return values[np.isnan(values).mean(axis=1) <= 0.5]


def _lead(error: float, peers: Iterable[dict[str, Any]]) -> str | None:
    errors = [peer["error"] for peer in peers if peer["error"] is not None]
    return f"{1 - error / min(errors):.1%}" if errors else None


def whole_sets(sets: list[str]) -> Rows:
    for name in sets:
        yield {"set": name, **_against(WHOLE_SET_PEERS, name, load(name), 0.1, "gaussian")}


def further_sets(sets: list[str]) -> Rows:
    return whole_sets(list(FURTHER_SETS))


def speed(sets: list[str]) -> Rows:
    """Peers run at their best settings. A run on all ten sets also draws the README's figure."""
    table = []
    for name in sets:
        X, hidden = hide(truth := load(name))
        runs = {method: ours(X, method) for method in OUR_METHODS}
        for peer in TIMED_PEERS:
            runs[peer] = PEERS[peer].run(X, **peer_result(peer, name, truth)["setting"])
        table.append({key: (nrmse(fill, truth, hidden), t) for key, (fill, t) in runs.items()})
        seconds = {key: each[1] for key, each in runs.items()}
        yield {
            "set": "{}, {:,} x {}".format(name, *X.shape),
            **{method: seconds[method] for method in ("auto", "gaussian")},
            **{f"x {peer}": seconds[peer] / seconds["auto"] for peer in TIMED_PEERS},
            "pca_imp, older machine": peer_result("pca_imp", name, truth)["seconds"],
        }
    if set(sets) == set(TEN_SETS):
        draw({key: np.exp(np.log([row[key] for row in table]).mean(axis=0)) for key in table[0]})


def draw(means: dict[str, Doubles]) -> None:
    ax = style.styled(None, "CPU seconds on one thread", "error on hidden cells (NRMSE)", (7, 4))
    for name, (error, seconds) in means.items():
        colour = style.GREY if name in PEERS else style.BLUE
        ax.scatter(seconds, error, color=colour, s=70 if name == "auto" else 35)
        label = "auto (default)" if name == "auto" else name
        below = name == "gaussian"
        offset = {"xytext": (0, -15 if below else 8), "textcoords": "offset points"}
        ax.annotate(label, (seconds, error), ha="center", color=colour, **offset)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.margins(0.12)
    ax.set_title("geneimpute (blue) and scikit-learn: geometric means over ten sets", size=10)
    ax.figure.savefig(PLOTS / "error_against_time.png", dpi=100)


def _against(
    peers: Iterable[str], name: str, truth: Doubles, rate: float, *others: str
) -> dict[str, Any]:
    X, hidden = hide(truth, rate)
    error = nrmse(gi.impute(X), truth, hidden)
    results = {peer: peer_result(peer, name, truth, rate) for peer in peers}
    errors = {method: nrmse(gi.impute(X, method), truth, hidden) for method in others}
    errors |= {peer: result["error"] for peer, result in results.items()}
    return {"auto": error, **errors, "below the best peer": _lead(error, results.values())}


def slow_peers(sets: list[str]) -> Rows:
    for name in sets:
        if name in SLOW_PEERS_SETS:
            yield {"set": name, **_against(SLOW_PEERS, name, subset(name, 1500, 24), 0.1)}


def rates(sets: list[str]) -> Rows:
    """The peers that are best most often at 10%, on parts small enough for them."""
    for name in sets:
        truth, row = subset(name, 2000, 30), {"set": name}
        for rate in (0.01, 0.05, 0.2, 0.3):
            found = _against(("bpca's rule", "IterativeImputer"), name, truth, rate)
            row[f"{rate:.0%}"] = f"{found['auto']:.3f} ({found['below the best peer']})"
        yield row


def intervals(sets: list[str]) -> Rows:
    for name in sets:
        truth = load(name)
        X, hidden = hide(truth)
        filled, report = gi.impute(X, standard_errors=True, return_report=True)
        within = np.abs(filled - truth) <= 1.96 * report.per_cell["standard_error"]
        order = np.random.default_rng(0).permutation(len(X))
        yield {
            "set": name,
            "95% intervals cover": f"{within[hidden].mean():.1%}",
            "estimated NRMSE": report.details["estimated_nrmse"],
            "NRMSE": nrmse(filled, truth, hidden),
            "with genes shuffled": nrmse(gi.impute(X[order]), truth[order], hidden[order]),
        }


def raw_scales(sets: list[str]) -> Rows:
    for name, added in (("colon", 0), ("sarcoma_nakayama", 0), ("rnaseq_pasilla", 1)):
        truth = load_frame(name).to_numpy()
        X, hidden = hide(truth)
        filled, logged = gi.impute(X), np.log2(truth + added)
        yield {
            "set": name,
            "on the log scale": nrmse(np.log2(filled + added), logged, hidden),
            "logged by hand": nrmse(gi.impute(np.log2(X + added)), logged, hidden),
            "on the raw scale": nrmse(filled, truth, hidden),
            'scale="linear"': nrmse(gi.impute(X, scale="linear"), truth, hidden),
            "knn": nrmse(gi.impute(X, "knn"), truth, hidden),
        }


if __name__ == "__main__":
    parts = whole_sets, further_sets, speed, slow_peers, rates, intervals, raw_scales
    run_parts(__doc__, parts, TEN_SETS)
