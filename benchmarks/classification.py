"""The classifier beside other gene scores, a plain linear SVM and a scikit-learn pipeline."""

import argparse
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import NMF
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

import geneimpute as gi
from geneimpute.arrays import Doubles, Indexes
from geneimpute.selection.tuning import GENES_TRIED, RANKS_TRIED
from geneimpute.sklearn import GeneSelector, TumorClassifier

from .labelled import FIVE_SETS, load_labelled
from .measure import print_table, timed

Rows = Iterator[dict[str, Any]]
FURTHER_SETS = ("methyl_christensen", "proteomics_csf")
SHUFFLES = 3


def in_folds(model: Any, X: Doubles, labels: np.ndarray, fold_of: Indexes) -> float:
    """The accuracy, in percent, on the folds that `classify` drew."""
    guesses = [cross_val_predict(model, X.T, labels, cv=PredefinedSplit(row)) for row in fold_of]
    return 100 * float(np.mean(guesses == labels))


def nested(sets: list[str]) -> Rows:
    """Every column has the same outer folds."""
    rows = []
    for name in sets:
        X, labels = load_labelled(name)
        found = gi.classify(X, labels)
        row = {"set": name, "default": 100 * found.accuracy}
        row["score=s2n"] = 100 * gi.classify(X, labels, score="s2n").accuracy
        for score in ("s2n", "clustered_s2n"):
            row[f"{score} + SVM"] = selected_svm(X, labels, found.fold_of, score)
        plain = make_pipeline(SimpleImputer(), SVC(kernel="linear"))
        rows.append(row | {"plain SVM": in_folds(plain, X, labels, found.fold_of)})
        yield rows[-1]
    yield {"set": "mean"} | {key: np.mean([row[key] for row in rows]) for key in [*rows[0]][1:]}


def selected_svm(X: Doubles, labels: np.ndarray, fold_of: Indexes, score: str) -> float:
    """90 genes, chosen within each fold, and standardised."""
    steps = GeneSelector(90, criterion=score), SimpleImputer(), StandardScaler()
    return in_folds(make_pipeline(*steps, SVC(kernel="linear")), X, labels, fold_of)


def shuffled(sets: list[str]) -> Rows:
    """Chance is one over the number of classes for balanced accuracy, whatever is guessed."""
    for name in sets:
        X, labels = load_labelled(name)
        found = [
            gi.classify(X, np.random.default_rng(seed).permutation(labels), repeats=1)
            for seed in range(SHUFFLES)
        ]
        yield {
            "set": name,
            "accuracy": 100 * np.mean([each.accuracy for each in found]),
            "largest class": 100 * found[0].baseline,
            "balanced accuracy": 100 * np.mean([each.balanced_accuracy for each in found]),
            "chance": 100 / len(found[0].classes),
        }


def stability(sets: list[str]) -> Rows:
    """Of the best 90 genes, those that stay when 2% of the cells move by 8 on the log2 scale."""
    scores = {"ACSP + RFSC": ("rfsc", 0.8), "RFSC alone": ("rfsc", 1), "S2N": ("s2n", 1)}
    for name in sets:
        X, labels = load_labelled(name)
        moves = np.random.default_rng(0).choice([-8, 0, 8], (5, *X.shape), p=[0.01, 0.98, 0.01])
        row: dict[str, Any] = {"set": name}
        for label, (score, keep) in scores.items():
            rank = partial(gi.rank_genes, labels=labels, score=score, keep=keep, genes=90)
            best = set(rank(X).order)
            row[label] = np.mean([len(best & set(rank(X + move).order)) for move in moves])
        yield row


def speed(sets: list[str]) -> Rows:
    """One thread. Both tune over the same genes and ranks in 3 folds; ours tries two scalings."""
    steps = SelectKBest(k=300), MinMaxScaler(clip=True), NMF(12, random_state=0)
    peer = make_pipeline(*steps, SVC(kernel="linear"))
    grid = {"selectkbest__k": GENES_TRIED, "nmf__n_components": RANKS_TRIED}
    for name in sets:
        X, labels = load_labelled(name)
        samples, row = np.ascontiguousarray(X.T), {"set": name}
        for job, ours, theirs in (
            ("fit", TumorClassifier(300, 12, scaling="range", threads=1), peer),
            ("tuned fit", TumorClassifier(threads=1), GridSearchCV(peer, grid, cv=3)),
        ):
            own, other = (timed(partial(m.fit, samples, labels), 1, 0.2)[1] for m in (ours, theirs))
            row |= {f"{job}, ms": 1000 * own, f"{job}, x scikit-learn": other / own}
        yield row


PARTS = {part.__name__: part for part in (nested, shuffled, stability, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--sets", nargs="+", default=FIVE_SETS, choices=FIVE_SETS + FURTHER_SETS)
    arguments = parser.parse_args()
    # The peers warn of constant genes, small classes and their iteration limit.
    warnings.filterwarnings("ignore", module="sklearn")
    for part in arguments.parts:
        print(f"{part}\n")
        print_table(PARTS[part](arguments.sets))


if __name__ == "__main__":
    main()
