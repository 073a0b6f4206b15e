"""auto and gaussian beside other libraries' imputers: error, time, scales and intervals."""

from pathlib import Path

import numpy as np

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.plot import style

from .datasets import TEN_SETS, hide, load, load_frame, nrmse, synthetic
from .imputers import PEERS, ours
from .measure import Rows, run_parts

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "error_against_time.png"
TOO_SLOW_FOR_WHOLE_SETS = ("missForest-style", "llsImpute")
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


def whole_sets(sets: list[str]) -> Rows:
    """Each cell is NRMSE / seconds. A run on all ten sets also draws the README's figure."""
    results: dict[str, list[tuple[float, float]]] = {}
    for name in sets:
        truth = load(name)
        X, hidden = hide(truth)
        runs = {method: ours(X, method) for method in OUR_METHODS}
        runs |= {peer: PEERS[peer](X) for peer in PEERS if peer not in TOO_SLOW_FOR_WHOLE_SETS}
        row = {key: (nrmse(filled, truth, hidden), time) for key, (filled, time) in runs.items()}
        for key, result in row.items():
            results.setdefault(key, []).append(result)
        error, seconds = row["auto"]
        yield {
            "set": name,
            **{key: f"{error:.3f} / {time:.3g}" for key, (error, time) in row.items()},
            "below the best peer": _lead(error, [row[key][0] for key in row if key in PEERS]),
            "x impute.knn": row["impute.knn"][1] / seconds,
            "x IterativeImputer": row["IterativeImputer"][1] / seconds,
        }
    if len(set(sets)) == len(TEN_SETS):
        draw({key: np.exp(np.log(both).mean(axis=0)) for key, both in results.items()})


def _lead(error: float, others: list[float]) -> str:
    return f"{1 - error / np.nanmin(others):.1%}"


def draw(means: dict[str, Doubles]) -> None:
    ax = style.styled(None, "seconds on one thread", "error on hidden cells (NRMSE)", (7, 4))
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
    ax.set_title("geneimpute (blue) and other libraries: geometric means over ten sets", size=10)
    ax.figure.savefig(FIGURE, dpi=100)


def _against(peers: list[str], truth: Doubles, rate: float) -> dict[str, float | str | None]:
    X, hidden = hide(truth, rate)
    error = nrmse(gi.impute(X), truth, hidden)
    errors = {}
    for peer in peers:
        try:
            errors[peer] = nrmse(PEERS[peer](X)[0], truth, hidden)
        except RuntimeError:
            # llsImpute needs complete genes, and impute.knn refuses a sparse sample.
            errors[peer] = np.nan
    shown = {peer: None if np.isnan(found) else found for peer, found in errors.items()}
    return {"auto": error, **shown, "below the best peer": _lead(error, list(errors.values()))}


def slow_peers(sets: list[str]) -> Rows:
    for name in sets:
        truth = subset(name, 1500, 24)
        yield {"set": name, **_against(list(TOO_SLOW_FOR_WHOLE_SETS), truth, 0.1)}


def rates(sets: list[str]) -> Rows:
    """The peers that are best anywhere at 10%, on parts small enough for them."""
    peers = ["KNNImputer", "pcaMethods bpca", "IterativeImputer"]
    for name in sets:
        truth, row = subset(name, 2000, 30), {"set": name}
        for rate in (0.01, 0.05, 0.2, 0.3):
            found = _against(peers, truth, rate)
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


def growth(sets: list[str]) -> Rows:
    for genes, samples in ((2000, 57), (6000, 24), (45_000, 57)):
        small, large = (synthetic(count, samples) for count in (genes, 10 * genes))
        seconds = ours(large)[1]
        yield {
            "matrix": f"{genes} x {samples}",
            "x the time for 10 x the genes": seconds / ours(small)[1],
            "seconds for those": seconds,
            "x on two threads": seconds / ours(large, threads=2)[1],
        }


if __name__ == "__main__":
    run_parts(__doc__, (whole_sets, slow_peers, rates, intervals, raw_scales, growth), TEN_SETS)
