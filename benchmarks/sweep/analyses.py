"""Factorisation, biclusters, gene ranking and classification, and their peers or references."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import NMF
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.sklearn import TumorClassifier
from references import bicluster, factorisation, selection

from .inputs import Case
from .job import Job
from .pacing import Seconds, in_part, whole

RANK, STEPS, MRCNMF_STEPS, MARKERS, DELTA = 3, 30, 5, 100, 1.0


def on_complete(name: str, call: Callable[[Doubles], Any]) -> dict[str, Callable[[Case], Seconds]]:
    return {name: lambda case: whole(partial(call, case.complete))}


def scikit_learn(**settings: Any) -> dict[str, Callable[[Case], Seconds]]:
    peer = NMF(RANK, init="random", max_iter=STEPS, tol=0, random_state=0, **settings)
    return on_complete("scikit-learn", peer.fit_transform)


def from_random_start(reference: Callable[..., Any]) -> dict[str, Callable[[Case], Seconds]]:
    return on_complete("NumPy", lambda X: reference(X, *factorisation.random_start(X, RANK)))


def solver(method: str, peers: Any, steps: int = STEPS, **options: Any) -> tuple[str, Job]:
    function = partial(gi.nmf, rank=RANK, method=method)
    return f"nmf {method}", Job(
        function, {"max_iter": steps, "tol": 0} | options, peers, gaps=False
    )


def alternate(X: Any) -> Any:
    return np.arange(X.shape[1]) % 2


def select(X: Any, **options: Any) -> Any:
    return gi.rank_genes(X, alternate(X), **options)


def plain_select(case: Case) -> Seconds:
    scores = partial(selection.scores, in_first=case.labels == 0)
    return in_part(scores, lambda n: case.complete[:n], case.genes)


def classifier(X: Any, **options: Any) -> Any:
    return TumorClassifier(**options).fit(X.T, alternate(X))


def pipeline(X: Doubles) -> Any:
    steps = SelectKBest(k=MARKERS), MinMaxScaler(), NMF(RANK, random_state=0), SVC(kernel="linear")
    return make_pipeline(*steps).fit(X.T, alternate(X))


def finder(method: str, peers: Any) -> tuple[str, Job]:
    function = partial(gi.biclusters, delta=DELTA, count=1, method=method)
    return f"bicluster {method}", Job(function, {}, peers, gaps=False)


ANALYSES = dict(
    [
        solver("hals", scikit_learn(solver="cd"), init="random"),
        solver("mu", scikit_learn(solver="mu")),
        solver("kl", scikit_learn(solver="mu", beta_loss="kullback-leibler")),
        solver("gnmf", from_random_start(partial(factorisation.gnmf, iterations=STEPS))),
        solver(
            "mrcnmf",
            from_random_start(partial(factorisation.mrcnmf, max_iter=MRCNMF_STEPS, tol=0)),
            MRCNMF_STEPS,
        ),
        finder("deletion", on_complete("NumPy", partial(bicluster.deletion, delta=DELTA))),
        finder("annealing", {}),
        ("select", Job(select, {}, {"NumPy": plain_select}, gaps=False)),
        (
            "classify",
            Job(
                classifier,
                {"genes": MARKERS, "rank": RANK, "scaling": "range"},
                on_complete("scikit-learn", pipeline),
                gaps=False,
            ),
        ),
    ]
)
