"""Classes, subtypes and programmes on real studies, as a user would get them."""

import warnings
from itertools import permutations

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import geneimpute as gi
from references.datasets import SHARED, load_frame, load_labels

from .measure import Rows, run_parts

SEEDS = range(5)
STUDIES = {
    "auto": ("rnaseq_pickrell", "rnaseq_montgomery", "rnaseq_cheung"),
    "ranks": ("breast_vdx", "breast_expo"),
}


def labelled(name: str) -> tuple[pd.DataFrame, pd.Series]:
    labels = load_labels(name).dropna()
    return load_frame(name)[labels.index], labels


def span(figures: list[float], form: str = "{}") -> str:
    return " to ".join(dict.fromkeys(form.format(f) for f in (min(figures), max(figures))))


def other_studies(_: list[str]) -> Rows:
    """A refused sample counts as wrong."""
    for normalise, names in STUDIES.items():
        for trained, tested in permutations(names, 2):
            (X, labels), (new, truth) = labelled(trained), labelled(tested)
            fits = [gi.classify(X, labels, normalise=normalise, repeats=1, seed=s) for s in SEEDS]
            calls = [fit.predict(new) for fit in fits]
            right = [(call == truth).mean() for call in calls]
            yield {
                "trained on": trained,
                "tested on": tested,
                "`normalise`": normalise,
                "right": f"{right[0]:.1%}",
                "over five seeds": span(right, "{:.1%}"),
                "refused": f"{calls[0].isna().mean():.1%}",
            }


def small_class(_: list[str]) -> Rows:
    """Trained on 60 ER+ and 6 ER- tumours of breast_expo, and tested on the rest. Ten draws."""
    X, labels = labelled("breast_expo")
    for weight in ("none", "auto", "balanced"):
        found = []
        for seed in range(10):
            drawn = labels.sample(frac=1, random_state=seed)
            known = pd.concat([drawn[drawn == "ER+"][:60], drawn[drawn == "ER-"][:6]])
            fit = gi.classify(X[known.index], known, class_weight=weight, repeats=1)
            rest = labels.drop(known.index)
            found.append((fit.predict(X[rest.index], unlike="warn") == rest).groupby(rest).mean())
        shares = pd.DataFrame(found).mean()
        yield {"`class_weight`": weight} | {
            f"{c} found": f"{shares[c]:.0%}" for c in ("ER-", "ER+")
        }


def subtypes(_: list[str]) -> Rows:
    X, truth = load_frame("rnaseq_colorectal"), load_labels("rnaseq_colorectal").dropna()
    known = X.columns.get_indexer(truth.index)
    for method in ("hals", "gnmf", "mrcnmf"):
        fits = [gi.nmf(X, 4, method, log=True, seed=seed) for seed in SEEDS]
        choices = [gi.choose_rank(X, None, method, log=True, seed=seed) for seed in SEEDS[:3]]
        agreement = [adjusted_rand_score(truth, fit.clusters[known]) for fit in fits]
        consensus = [adjusted_rand_score(truth, c.consensus[4].clusters[known]) for c in choices]
        yield {
            "method": f"`{method}`",
            "index at rank 4": span(agreement, "{:.2f}"),
            "of the consensus": span(consensus, "{:.2f}"),
            "metagenes": span([choice.rank for choice in choices]),
            "subtypes": span([choice.subtypes or 0 for choice in choices]),
        }


def programmes(_: list[str]) -> Rows:
    for name in ("pbmc_counts", "kang_counts"):
        cells = sparse.load_npz(SHARED / "data" / f"{name}.npz").T
        truth = pd.read_csv(SHARED / "data" / f"{name}.cells.tsv", sep="\t").get("subpop")
        surveys, chosen, best = [gi.programs(cells, seed=seed) for seed in SEEDS], [], []
        for found in surveys if truth is not None else ():
            index = {r: adjusted_rand_score(truth, found.at_rank(r).clusters) for r in found.ranks}
            chosen.append(index[found.chosen_rank])
            best.append(max(index.values()))
        yield {
            "set": name,
            "rank": span([found.rank for found in surveys]),
            "index at that rank": span(chosen, "{:.3f}") if chosen else None,
            "at the best rank": span(best, "{:.3f}") if best else None,
        }


def stable(_: list[str]) -> Rows:
    """150 sets of 600 genes, with 2 to 5 planted groups that range from absent to plain."""
    rows = []
    for seed in range(150):
        rng, rank = np.random.default_rng(seed), 2 + seed % 4
        groups = np.arange(rng.integers(30, 90)) % rank
        X = rng.normal(size=(600, len(groups)))
        X += rng.uniform(0, 0.4) * rng.normal(size=(600, rank))[:, groups]
        found = gi.consensus(X * rng.lognormal(0, 0.4, (600, 1)), rank, negatives="centre", runs=15)
        verdict = "above chance only" if found.stability > found.chance else "at chance"
        rows.append(
            ("stable" if found.stable else verdict, adjusted_rand_score(groups, found.clusters))
        )
    for verdict, index in pd.DataFrame(rows).groupby(0, sort=True)[1]:
        yield {
            "clusters": verdict,
            "sets": len(index),
            "mean index": index.mean(),
            "lowest": index.min(),
        }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_parts(__doc__, (other_studies, small_class, subtypes, programmes, stable))
