"""Everything but the imputation of one matrix, and its peers or references."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF, non_negative_factorization
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler, normalize
from sklearn.svm import SVC

import geneimpute as gi
from geneimpute.arrays import Doubles
from geneimpute.sklearn import TumorClassifier
from references import bicluster, factorisation, selection

from .imputers import IMPUTERS, R_GENES, on_first_genes
from .inputs import Case
from .job import Job
from .pacing import Seconds, in_part, whole

RANK, STEPS, MRCNMF_STEPS, MARKERS, DELTA = 3, 30, 5, 100, 1.0
RESTARTS, VARIABLE_GENES, NEW_SAMPLES = 5, 2000, 4
LIMMA = "eBayes(lmFit(x, cbind(1, seq_len(ncol(x)) %% 2)), trend = TRUE)"
COUNTS = attrgetter("counts")


def on_complete(name: str, call: Callable[[Doubles], Any]) -> dict[str, Callable[[Case], Seconds]]:
    return {name: lambda case: whole(partial(call, case.complete))}


def scikit_learn(**settings: Any) -> dict[str, Callable[[Case], Seconds]]:
    peer = NMF(RANK, init="random", max_iter=STEPS, tol=0, random_state=0, **settings)
    return on_complete("scikit-learn", peer.fit_transform)


def regularised(method: str, reference: Callable[..., Any], steps: int) -> tuple[str, Job]:
    """Both sides get the same start, since ours would first fit one by `hals`."""
    peers = on_complete("NumPy", lambda X: reference(X, *factorisation.random_start(X, RANK)))
    name, job = solver(method, peers, steps)
    return name, replace(
        job, arguments=lambda case: {"start": factorisation.random_start(case.complete, RANK)}
    )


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


def calibrated(estimator: Any, X: Doubles, folds: int) -> Any:
    """It is given as many inner folds as ours takes."""
    folds = min(folds, X.shape[1] // 2)
    return CalibratedClassifierCV(estimator, cv=folds, ensemble=False).fit(X.T, alternate(X))


def pipeline(X: Doubles) -> Any:
    steps = (
        SelectKBest(k=MARKERS),
        MinMaxScaler(clip=True),
        NMF(RANK, random_state=0),
        SVC(kernel="linear"),
    )
    return calibrated(make_pipeline(*steps), X, 3)


def calibrated_ridge(X: Doubles) -> Any:
    ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(len(X) * np.logspace(-2, 1, 4)))
    return calibrated(ridge, X, 5)


def sparse_solver(method: str, **settings: Any) -> tuple[str, Job]:
    peer = NMF(RANK, init="random", max_iter=STEPS, tol=0, random_state=0, **settings)
    return f"sparse {method}", Job(
        partial(gi.nmf, rank=RANK, method=method),
        {"max_iter": STEPS, "tol": 0, "init": "random"},
        {"scikit-learn": lambda case: whole(partial(peer.fit_transform, case.counts))},
        gaps=False,
        given=COUNTS,
    )


def plain_programs(counts: Any) -> Any:
    """The main steps of cNMF: variable genes, restarts, their clusters, and a last fit."""
    means = np.ravel(counts.mean(axis=1))
    variances = np.ravel(counts.power(2).mean(axis=1)) - means**2
    rows = np.argsort(-variances / np.maximum(means, 1e-9))[:VARIABLE_GENES]
    cells = StandardScaler(with_mean=False).fit_transform(counts.tocsr()[rows].T.tocsr())
    model = NMF(RANK, init="random", max_iter=STEPS, tol=0)
    fits = [model.set_params(random_state=seed).fit(cells).components_ for seed in range(RESTARTS)]
    clusters = KMeans(RANK, n_init=10, random_state=0).fit(normalize(np.vstack(fits)))
    model.components_ = clusters.cluster_centers_.clip(min=0)
    return counts @ model.transform(cells)


def new_samples(case: Case) -> Doubles:
    return case.X[:, :NEW_SAMPLES] + 0.1


def knn_transform(case: Case) -> Seconds:
    return whole(partial(KNNImputer().fit(case.complete.T).transform, new_samples(case).T))


def fitted_programs(case: Case) -> dict[str, Any]:
    return {"found": gi.programs(case.counts, RANK, runs=2, outlier_distance=2, max_iter=STEPS)}


def plain_projection(case: Case) -> Seconds:
    """As in cNMF: scale the variable genes, and fit the usages to fixed programmes."""
    found = fitted_programs(case)["found"]
    rows = found.variable_genes
    scaler = StandardScaler(with_mean=False).fit(case.counts.tocsr()[rows].T)
    spectra = np.ascontiguousarray(found.spectra[rows].T / scaler.scale_)

    def project() -> Any:
        cells = scaler.transform(case.counts.T[:, rows])
        return non_negative_factorization(cells, H=spectra, n_components=RANK, update_H=False)

    return whole(project)


def differential(peers: Any = None, gaps: bool = True, given: Any = None, **options: Any) -> Job:
    def test(X: Any, sheet: Any, **settings: Any) -> Any:
        design = sheet.set_axis(X.columns) if hasattr(X, "columns") else sheet
        return gi.differential(X, contrast=("treated", "control"), design=design, **settings)

    options = {"formula": "~ group"} | options
    return Job(test, options, peers or {}, False, gaps, given, lambda case: {"sheet": case.sheet})


def finder(method: str, peers: Any) -> tuple[str, Job]:
    function = partial(gi.biclusters, delta=DELTA, count=1, method=method)
    return f"bicluster {method}", Job(function, {}, peers, gaps=False)


ANALYSES = dict(
    [
        solver("hals", scikit_learn(solver="cd"), init="random"),
        solver("mu", scikit_learn(solver="mu")),
        solver("kl", scikit_learn(solver="mu", beta_loss="kullback-leibler")),
        sparse_solver("hals", solver="cd"),
        sparse_solver("kl", solver="mu", beta_loss="kullback-leibler"),
        regularised("gnmf", partial(factorisation.gnmf, iterations=STEPS), STEPS),
        regularised(
            "mrcnmf", partial(factorisation.mrcnmf, max_iter=MRCNMF_STEPS, tol=0), MRCNMF_STEPS
        ),
        (
            "programs",
            Job(
                partial(gi.programs, rank=RANK),
                {"runs": RESTARTS, "outlier_distance": 2, "max_iter": STEPS, "tol": 0},
                {"scikit-learn": lambda case: whole(partial(plain_programs, case.counts))},
                gaps=False,
                given=COUNTS,
            ),
        ),
        (
            "programs project",
            Job(
                lambda X, found, threads: found.project(X, threads=threads),
                peers={"scikit-learn": plain_projection},
                gaps=False,
                given=COUNTS,
                arguments=fitted_programs,
            ),
        ),
        ("differential counts", differential(gaps=False, given=attrgetter("reads"))),
        finder("deletion", on_complete("NumPy", partial(bicluster.deletion, delta=DELTA))),
        finder("annealing", {}),
        ("select", Job(select, {}, {"NumPy": plain_select}, gaps=False)),
        (
            "classify",
            Job(classifier, {}, on_complete("scikit-learn", calibrated_ridge), gaps=False),
        ),
        (
            "classify ranks",
            Job(
                classifier,
                {"normalise": "ranks"},
                on_complete("scikit-learn", lambda X: calibrated_ridge(rankdata(X, axis=0))),
                gaps=False,
            ),
        ),
        (
            "classify paper",
            Job(
                classifier,
                {"genes": MARKERS, "rank": RANK, "scaling": "range"},
                on_complete("scikit-learn", pipeline),
                gaps=False,
            ),
        ),
    ]
)
ON_GAPS = {
    "transform": Job(
        lambda X, model, threads: model.transform(X, threads=threads),
        peers={"KNNImputer": knn_transform},
        given=new_samples,
        arguments=lambda case: {"model": gi.fit(case.complete, threads=1)},
    ),
    "differential": differential({"limma": partial(on_first_genes, "limma", LIMMA, R_GENES)}),
    "differential formula": differential(formula="~ group + age"),
    "differential subjects": differential(subjects="subject"),
}
JOBS = IMPUTERS | ON_GAPS | ANALYSES
