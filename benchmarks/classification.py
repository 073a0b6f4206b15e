"""The classifier beside a linear SVM, the elastic net and shrunken centroids."""

import argparse
import warnings
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import geneimpute as gi
from geneimpute.sklearn import GeneSelector, TumorClassifier

from .classifiers import PEERS, out_of_fold, plain_linear_svm
from .labelled import FIVE_SETS, TWELVE_SETS, load_labelled
from .measure import print_table

Rows = Iterator[dict[str, Any]]
SHUFFLES = 3
ARGUMENTS = argparse.Namespace(cache=None)


@cache
def validated(name: str) -> gi.Classification:
    return gi.classify(*load_labelled(name))


def peer_answers(name: str, peer: str) -> dict[str, Any]:
    """On the folds that `classify` drew."""
    found = validated(name)
    path = ARGUMENTS.cache and Path(ARGUMENTS.cache, f"{name} {peer}.npz")
    if path and path.exists():
        return dict(np.load(path))
    answers = out_of_fold(peer, load_labelled(name)[0], found.truth, found.fold_of)
    if path:
        np.savez(path, **answers)
    return answers


def with_mean(rows: list[dict[str, Any]]) -> Rows:
    yield from rows
    yield {"set": "mean"} | {key: np.mean([row[key] for row in rows]) for key in [*rows[0]][1:]}


def accuracy(sets: list[str]) -> Rows:
    rows = []
    for name in sets:
        found = validated(name)
        row, answers = {"set": name, "default": 100 * found.accuracy}, {}
        for peer in PEERS:
            answers[peer] = peer_answers(name, peer)
            row[peer] = 100 * np.mean(answers[peer]["predicted"] == found.truth)
        misses = answers["elastic net"]["probabilities"] - np.eye(len(found.classes))[found.truth]
        briers = {"default": found.brier, "elastic net": (misses**2).sum(axis=2).mean()}
        rows.append(row | {f"Brier, {who}": round(score, 3) for who, score in briers.items()})
    return with_mean(rows)


def paper(sets: list[str]) -> Rows:
    """The paper's pipeline, beside a linear SVM on 90 standardised genes chosen in each fold."""
    rows = []
    for name in (name for name in sets if name in FIVE_SETS):
        X, labels = load_labelled(name)
        found = gi.classify(X, labels, model="paper")
        row = {"set": name, "paper": 100 * found.accuracy}
        for score in ("s2n", "clustered_s2n"):
            steps = GeneSelector(90, criterion=score), SimpleImputer(), StandardScaler()
            guess = partial(cross_val_predict, make_pipeline(*steps, SVC(kernel="linear")), X.T)
            guesses = [guess(labels, cv=PredefinedSplit(folds)) for folds in found.fold_of]
            row[f"{score} + SVM"] = 100 * np.mean(guesses == labels)
        rows.append(row)
    return with_mean(rows)


def shuffled(sets: list[str]) -> Rows:
    """Chance is one over the number of classes for balanced accuracy, whatever is guessed."""
    rows = []
    for name in sets:
        X, labels = load_labelled(name)
        found = [
            gi.classify(X, np.random.default_rng(seed).permutation(labels), repeats=1)
            for seed in range(SHUFFLES)
        ]
        rows.append(
            {
                "set": name,
                "accuracy": 100 * np.mean([each.accuracy for each in found]),
                "largest class": 100 * found[0].baseline,
                "balanced accuracy": 100 * np.mean([each.balanced_accuracy for each in found]),
                "chance": 100 / len(found[0].classes),
            }
        )
    return with_mean(rows)


def unlike(sets: list[str]) -> Rows:
    """Held-out samples left without a class. Genes are z-scored over the fold, or the whole set."""

    def z_scored(x: np.ndarray, axis: int) -> np.ndarray:
        sds = np.nanstd(x, axis, keepdims=True)
        return (x - np.nanmean(x, axis, keepdims=True)) / np.where(sds > 0, sds, 1)

    for name in sets:
        (X, labels), fold_of = load_labelled(name), validated(name).fold_of[0]
        row: dict[str, Any] = {"set": name, "samples": len(labels)}
        for held in (fold_of == fold for fold in range(fold_of.max() + 1)):
            classifier = TumorClassifier().fit(X.T[~held], labels[~held]).classifier_
            for kind, new in {
                "ordinary": X[:, held],
                "unlogged": 2 ** X[:, held],
                "samples z-scored": z_scored(X[:, held], 0),
                "genes z-scored, fold": z_scored(X[:, held], 1),
                "genes z-scored, set": z_scored(X, 1)[:, held],
            }.items():
                row[kind] = row.get(kind, 0) + classifier.predict_columns(new)["class"].count(None)
        yield row


def stability(sets: list[str]) -> Rows:
    """Of the best 90 genes, those that stay when 2% of the cells move by 8 on the log2 scale."""
    scores = {"ACSP + RFSC": ("rfsc", 0.8), "RFSC alone": ("rfsc", 1), "S2N": ("s2n", 1)}
    for name in (name for name in sets if name in FIVE_SETS):
        X, labels = load_labelled(name)
        moves = np.random.default_rng(0).choice([-8, 0, 8], (5, *X.shape), p=[0.01, 0.98, 0.01])
        row: dict[str, Any] = {"set": name}
        for label, (score, keep) in scores.items():
            rank = partial(gi.rank_genes, labels=labels, score=score, keep=keep, genes=90)
            best = set(rank(X).order)
            row[label] = np.mean([len(best & set(rank(X + move).order)) for move in moves])
        yield row


def speed(sets: list[str]) -> Rows:
    """A tuned fit on all samples, in CPU time on one thread. Peers get genes' means for gaps."""
    rng = np.random.default_rng(0)
    for name in [*sets, "2,000 x 1,000"]:
        if name in sets:
            X, labels = load_labelled(name)
        else:
            # 20 shared factors and noise; 50 genes differ by half the noise's sd.
            labels = np.arange(1000) % 2
            X = rng.normal(0, 0.2, (2000, 20)) @ rng.normal(size=(20, 1000))
            X += rng.normal(size=X.shape) + 0.5 * np.outer(np.arange(2000) < 50, labels)
        samples, codes = np.ascontiguousarray(X.T), np.unique(labels, return_inverse=True)[1]
        filled, times = SimpleImputer().fit_transform(samples), []
        for _ in range(3):
            began = process_time()
            TumorClassifier(threads=1).fit(samples, codes)
            times.append(process_time() - began)
        row = {"set": name, "ms": 1000 * min(times)}
        for peer, fit in (PEERS | {"SVC(kernel='linear')": plain_linear_svm}).items():
            row[peer] = fit(filled, codes, filled[:2])[2] / min(times)
        yield row


PARTS = {part.__name__: part for part in (accuracy, paper, shuffled, unlike, stability, speed)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=list(PARTS))
    parser.add_argument("--sets", nargs="+", default=TWELVE_SETS, choices=TWELVE_SETS)
    parser.add_argument("--cache", help="A folder in which to keep the peers' predictions.")
    parser.parse_args(namespace=ARGUMENTS)
    # The peers warn of constant genes and small classes, and we of the unlike samples.
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for part in ARGUMENTS.parts:
            print(f"{part}\n")
            print_table(PARTS[part](ARGUMENTS.sets))


if __name__ == "__main__":
    main()
