"""MRCNMF beside NMF, GNMF, PCA and LDA, on clean data and with planted outliers."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.plot.style import COLOURS, new_figure, styled
from geneimpute.sklearn import NMF
from references.datasets import load_frame, load_labels

from ..figures import PLOTS
from ..labelled import FIVE_SETS, load_labelled, shifted
from ..measure import Rows

GENES, SEEDS, CORRUPTED_SHARE, FEATURES = 1000, range(3), 0.05, 10
METHODS = {"PCA": None, "NMF": "mu", "GNMF": "gnmf", "MRCNMF": "mrcnmf"}
KINDS = ("clean", "corrupted")
OTHER_ASSAYS = ("methyl_christensen", "proteomics_csf", "proteomics_ubilength", "rnaseq_pasilla")


def prepared(name: str, kind: str, seed: int = 0) -> tuple[Doubles, np.ndarray]:
    values, labels = load_labelled(name)
    X = shifted(values, GENES)
    if kind == "corrupted":
        X = X + 3 * X.max() * (np.random.default_rng([seed, 1]).random(X.shape) < CORRUPTED_SHARE)
    return X, labels


def clustering(name: str, kind: str, method: str | None, seed: int) -> tuple[float, float]:
    """Accuracy under the best matching, and NMI, of k-means on as many features as classes."""
    X, labels = prepared(name, kind, seed)
    rank = len(set(labels))
    if method is None:
        features = PCA(rank, random_state=seed).fit_transform(X.T)
    else:
        features = gi.nmf(X, rank, method, seed=seed).H.T
    clusters = KMeans(rank, n_init=20, random_state=seed).fit_predict(features)
    table = contingency_matrix(labels, clusters)
    matched = table[linear_sum_assignment(table, maximize=True)].sum()
    return matched / len(labels), normalized_mutual_info_score(labels, clusters)


def mrcnmf_classification(_: list[str]) -> Rows:
    """Features are learned within each of 5 folds, and standardised for a linear SVM."""
    extractors = {"PCA": PCA(FEATURES, random_state=0), "LDA": LinearDiscriminantAnalysis()}
    extractors |= {label: NMF(FEATURES, method=m) for label, m in METHODS.items() if m}
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for kind in KINDS:
        for name in FIVE_SETS:
            X, labels = prepared(name, kind)
            row: dict[str, Any] = {"set": name, "data": kind}
            for label, extractor in extractors.items():
                model = make_pipeline(extractor, StandardScaler(), SVC(kernel="linear"))
                row[label] = 100 * cross_val_score(model, X.T, labels, cv=folds).mean()
            yield row


def mrcnmf_convergence(_: list[str]) -> Rows:
    """Each set whole and as it is filed, gaps included, at as many ranks as classes."""
    for name in (*FIVE_SETS, *OTHER_ASSAYS):
        rank = load_labels(name).nunique()
        fit = gi.nmf(load_frame(name), rank, "mrcnmf", negatives="shift")
        row = {"set": name, "rank": rank, "converged": fit.converged, "iterations": fit.iterations}
        yield row | {"largest residual": max(fit.details.values())}


def mrcnmf_outliers(_: list[str]) -> Rows:
    """200 x 45 at rank 3, with noise of sd 0.02, and 3 added to 5% of the cells. Ten draws."""
    fits = {
        "NMF": {"method": "mu"},
        "MRCNMF": {"method": "mrcnmf"},
        "MRCNMF, smoothing = low_rank = 0": {"method": "mrcnmf", "smoothing": 0, "low_rank": 0},
    }
    for label, options in fits.items():
        errors, wrong = [], 0
        for rng in map(np.random.default_rng, range(10)):
            groups = np.repeat(np.eye(3), 15, axis=1) + 0.1 * rng.random((3, 45))
            clean = rng.random((200, 3)) @ groups
            planted = rng.random(clean.shape) < CORRUPTED_SHARE
            X = np.maximum(clean + 0.02 * rng.normal(size=clean.shape), 0) + 3 * planted
            fit = gi.nmf(X, 3, seed=11, **options)
            errors.append(np.linalg.norm(fit.W @ fit.H - clean) / np.linalg.norm(clean))
            if fit.outliers is not None:
                wrong += np.count_nonzero((fit.outliers > 1) != planted)
        yield {
            "fit": label,
            "relative error": f"{min(errors):.3f} to {max(errors):.3f}",
            "cells misjudged by outliers > 1": None if fit.outliers is None else wrong,
        }


def clustering_bars(ax: Any, kind: str) -> Rows:
    styled(ax, "", "Clustering accuracy").set_title(kind)
    places = np.arange(len(FIVE_SETS))
    rows: list[dict[str, Any]] = [{"set": name, "data": kind} for name in FIVE_SETS]
    for index, (label, method) in enumerate(METHODS.items()):
        runs = [[clustering(name, kind, method, seed) for seed in SEEDS] for name in FIVE_SETS]
        scores = np.mean(runs, axis=1)
        ax.bar(places + 0.2 * index - 0.3, scores[:, 0], 0.19, color=COLOURS[index], label=label)
        for row, (accuracy, information) in zip(rows, scores, strict=True):
            row[label] = f"{accuracy:.3f} / {information:.3f}"
    ax.set_xticks(places, [name.partition("_")[0] for name in FIVE_SETS])
    yield from rows


def mrcnmf_clustering(_: list[str]) -> Rows:
    figure = new_figure((10.5, 3.6))
    panels = figure.subplots(1, 2, sharey=True)
    for ax, kind in zip(panels, KINDS, strict=True):
        yield from clustering_bars(ax, kind)
    legend = panels[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=len(METHODS), frameon=False)
    figure.savefig(PLOTS / "mrcnmf.png", dpi=80)


PARTS = mrcnmf_clustering, mrcnmf_classification, mrcnmf_convergence, mrcnmf_outliers
