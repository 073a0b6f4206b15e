"""The classifier beside a linear SVM, the elastic net and shrunken centroids.

The peers' accuracies come from peer_results.json, and are measured only where it lacks them.
"""

import warnings
from collections import Counter
from functools import cache, partial
from time import process_time
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.sklearn import GeneSelector, TumorClassifier

from .classifiers import PEERS, out_of_fold, plain_linear_svm
from .labelled import FIVE_SETS, TWELVE_SETS, load_labelled
from .measure import Rows, run_parts, show
from .peer_results import stored

SHUFFLES = 3
Z_SCORED = ("pomeroy", "west")


@cache
def validated(name: str) -> gi.Classification:
    return gi.classify(*load_labelled(name))


def peer_scores(name: str, peer: str) -> dict[str, float]:
    """On the folds that `classify` drew. Other folds have another checksum, and are run afresh."""
    found = validated(name)

    def measure() -> dict[str, float]:
        answers = out_of_fold(peer, load_labelled(name)[0], found.truth, found.fold_of)
        scores = {"accuracy": 100 * np.mean(answers["predicted"] == found.truth)}
        if peer == "elastic net":
            misses = answers["probabilities"] - np.eye(len(found.classes))[found.truth]
            scores["Brier"] = (misses**2).sum(axis=2).mean()
        return {key: round(float(score), 5) for key, score in scores.items()}

    return stored(f"{name}, folds {crc32(found.fold_of.astype('u1').tobytes())}: {peer}", measure)


def means(rows: list[dict[str, Any]]) -> dict[str, float]:
    return {key: np.mean([row[key] for row in rows]) for key in rows[0]}


def accuracy(sets: list[str]) -> Rows:
    rows = []
    for name in sets:
        found, peers = validated(name), {peer: peer_scores(name, peer) for peer in PEERS}
        rows.append(
            {"default": 100 * found.accuracy}
            | {peer: scores["accuracy"] for peer, scores in peers.items()}
            | {"Brier, default": found.brier, "Brier, elastic net": peers["elastic net"]["Brier"]}
        )
    for name, row in zip([*sets, "mean"], [*rows, means(rows)], strict=True):
        yield {"set": name} | {key: f"{row[key]:.{3 if 'Brier' in key else 1}f}" for key in row}


def paper(sets: list[str]) -> Rows:
    """The paper's pipeline, beside a linear SVM on 90 standardised genes chosen in each fold."""
    rows = []
    for name in (name for name in sets if name in FIVE_SETS):
        X, labels = load_labelled(name)
        found = gi.classify(X, labels, model="paper")
        row = {'`model="paper"`': 100 * found.accuracy}
        for label, score in {"S2N": "s2n", "clustered S2N": "clustered_s2n"}.items():
            steps = GeneSelector(90, criterion=score), SimpleImputer(), StandardScaler()
            guess = partial(cross_val_predict, make_pipeline(*steps, SVC(kernel="linear")), X.T)
            guesses = [guess(labels, cv=PredefinedSplit(folds)) for folds in found.fold_of]
            row[f"{label} + SVM"] = 100 * np.mean(guesses == labels)
        rows.append(row)
        yield {"set": name} | row
    yield {"set": "mean"} | means(rows)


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
                "accuracy": 100 * np.mean([each.accuracy for each in found]),
                "largest class": 100 * found[0].baseline,
                "balanced accuracy": 100 * np.mean([each.balanced_accuracy for each in found]),
                "chance": 100 / len(found[0].classes),
            }
        )
    yield means(rows)


def unlike(sets: list[str]) -> Rows:
    """Held-out samples left without a class. Genes are z-scored over the fold, or the whole set."""

    def z_scored(x: np.ndarray, axis: int) -> np.ndarray:
        sds = np.nanstd(x, axis, keepdims=True)
        return (x - np.nanmean(x, axis, keepdims=True)) / np.where(sds > 0, sds, 1)

    refused: Counter[str] = Counter()
    tried: Counter[str] = Counter()
    for name in sets:
        (X, labels), fold_of = load_labelled(name), validated(name).fold_of[0]
        for held in (fold_of == fold for fold in range(fold_of.max() + 1)):
            classifier = TumorClassifier().fit(X.T[~held], labels[~held]).classifier_
            for kind, new in {
                "ordinary": X[:, held],
                "unlogged": 2 ** X[:, held],
                "each sample z-scored": None if name in Z_SCORED else z_scored(X[:, held], 0),
                "each gene z-scored, over the new samples": z_scored(X[:, held], 1),
                "each gene z-scored, over the whole set": z_scored(X, 1)[:, held],
            }.items():
                if new is not None:
                    refused[kind] += classifier.predict(new)["class"].isna().sum()
                    tried[kind] += new.shape[1]
    for kind, count in tried.items():
        yield {"held-out samples": kind, "left without a class": f"{refused[kind]:,} of {count:,}"}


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


def fit_times(X: Doubles, labels: np.ndarray) -> dict[str, float]:
    """Our milliseconds, and each peer's time over ours. Peers get genes' means for gaps."""
    samples, codes = np.ascontiguousarray(X.T), np.unique(labels, return_inverse=True)[1]
    filled, times = SimpleImputer().fit_transform(samples), []
    for _ in range(3):
        began = process_time()
        TumorClassifier(threads=1).fit(samples, codes)
        times.append(process_time() - began)
    peers = {peer: PEERS[peer] for peer in ("elastic net", "shrunken centroids")}
    peers |= {"SVM": plain_linear_svm, "precomputed SVM": PEERS["linear SVM"]}
    ratios = {peer: fit(filled, codes, filled[:2])[2] / min(times) for peer, fit in peers.items()}
    return {"ms": 1000 * min(times)} | ratios


def speed(sets: list[str]) -> Rows:
    """A tuned fit on all samples, in CPU time on one thread."""
    real = pd.DataFrame([fit_times(*load_labelled(name)) for name in sets])
    # 20 shared factors and noise; 50 genes differ by half the noise's sd.
    rng, labels = np.random.default_rng(0), np.arange(1000) % 2
    X = rng.normal(0, 0.2, (2000, 20)) @ rng.normal(size=(20, 1000))
    X += rng.normal(size=X.shape) + 0.5 * np.outer(np.arange(2000) < 50, labels)
    for name, row in {
        f"{len(sets)} sets, median": dict(real.median()),
        f"{len(sets)} sets, worst": dict(real.min()) | {"ms": real["ms"].max()},
        "2,000 genes x 1,000 samples, synthetic": fit_times(X, labels),
    }.items():
        yield {"data": name} | {key: show(figure, 2) for key, figure in row.items()}


if __name__ == "__main__":
    # The peers warn of constant genes and small classes, and we of the unlike samples.
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        run_parts(__doc__, (accuracy, paper, shuffled, unlike, stability, speed), TWELVE_SETS)
