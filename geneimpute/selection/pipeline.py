"""The classifier's steps: choose genes, factorise them, and separate the classes by an SVM.

Each step learns from the training columns alone. Gaps need no step of their own: the factorisation
skips them, and a sample's metagenes come from the genes that it has.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from ..errors import require
from ..factor.projection import project
from ..factor.start import isometry, starting_factors, with_unit_columns
from ..factor.table import DEFAULT_SOLVER, SOLVERS
from ..factor.target import Target
from ..options import option
from ..runtime import Runtime
from .scores import ScoreOptions, chosen_genes, class_scores

# The SVM needs only the space that the metagenes span, which settles long before they do.
ITERATIONS = {"hals": 30, "mu": 200, "kl": 200, "gnmf": 200}
SCALINGS = ("none", "range")


class Design(NamedTuple):
    """What tuning chooses."""

    genes: int
    rank: int
    scaling: str


@dataclass(frozen=True)
class ClassifierOptions(ScoreOptions):
    method: str = option(DEFAULT_SOLVER, "The factorisation.", choices=tuple(SOLVERS))
    scaling: str | None = option(
        None,
        "Each chosen gene starts at zero; 'range' also divides it by its range. Tuned by default.",
        choices=SCALINGS,
    )
    features: str = option(
        "isometric",
        "Give the SVM the distances between the fitted samples, or each metagene standardised.",
        choices=("isometric", "standard"),
    )
    cost: float = option(1.0, "The SVM's penalty on margin errors, C.", above=0, maximum=1e4)


@dataclass(frozen=True)
class Features:
    """From the chosen genes of any samples to the SVM's input."""

    floors: Doubles
    widths: Doubles
    loadings: Floats
    divergence: bool
    centre: Doubles
    transform: Doubles

    @classmethod
    def learn(
        cls, rows: Floats, design: Design, options: ClassifierOptions, run: Runtime
    ) -> tuple["Features", Doubles]:
        """Also returns the training samples' own features."""
        floors = np.fmin.reduce(rows, axis=1, keepdims=True).astype(np.float64)
        widths = np.nan_to_num(np.fmax.reduce(rows, axis=1, keepdims=True) - floors)
        if design.scaling == "none":
            widths[:] = widths.max()
        widths[widths == 0] = 1
        scaled, rank = (rows - floors) / widths, min(design.rank, *rows.shape)
        loadings = _metagenes(scaled, rank, options.method, run)
        divergence = options.method == "kl"
        h = project(loadings, scaled, run, divergence)
        centre = h.mean(axis=1)
        if options.features == "standard":
            sds = h.std(axis=1)
            transform = np.diag(1 / np.where(sds < 1e-12, 1, sds))
        else:
            transform = isometry(loadings).T
            size = np.linalg.norm((h.T - centre) @ transform) / np.sqrt(h.shape[1])
            transform /= size if size > 1e-12 else 1
        learned = cls(floors, widths, loadings, divergence, centre, transform)
        return learned, learned._placed(h, scaled)

    def of(self, rows: Floats, run: Runtime) -> Doubles:
        scaled = np.maximum((rows - self.floors) / self.widths, 0)
        return self._placed(project(self.loadings, scaled, run, self.divergence), scaled)

    def _placed(self, h: Doubles, scaled: Doubles) -> Doubles:
        """A sample with none of the genes is taken to be average."""
        return ((h.T - self.centre) @ self.transform) * ~np.isnan(scaled.T).all(1, keepdims=True)


def _metagenes(scaled: Doubles, rank: int, method: str, run: Runtime) -> Floats:
    if not np.fmax.reduce(scaled, axis=None) > 0:
        return np.zeros((len(scaled), rank))
    solver, target = SOLVERS[method], Target(scaled)
    settings = solver.settings({"max_iter": ITERATIONS[method]} if method in ITERATIONS else {})
    start = starting_factors(target, rank, settings.init, run)
    solution = solver.solve(target, start, settings, run.quiet())
    return with_unit_columns(solution.w, solution.h)[0]


@dataclass(frozen=True)
class Pipeline:
    """`rows` are the chosen genes, best first. `svm` is scikit-learn's, and predicts codes."""

    rows: Indexes
    scaling: str
    features: Features
    svm: Any

    @property
    def design(self) -> Design:
        return Design(len(self.rows), self.features.loadings.shape[1], self.scaling)

    def predict(self, values: Floats, run: Runtime, columns: Indexes | None = None) -> Indexes:
        with _trusting():
            return self.svm.predict(self._features(values, run, columns))

    def decision(self, values: Floats, run: Runtime) -> Doubles:
        with _trusting():
            return self.svm.decision_function(self._features(values, run, None))

    def _features(self, values: Floats, run: Runtime, columns: Indexes | None) -> Doubles:
        rows = values[self.rows]
        return self.features.of(rows if columns is None else rows.take(columns, axis=1), run)


def pipelines(
    values: Floats,
    codes: Indexes,
    training: Indexes,
    designs: Sequence[Design],
    options: ClassifierOptions,
    run: Runtime,
) -> Iterator[Pipeline]:
    """One for each design, fitted on the columns `training`. The genes are scored once."""
    svm = require("sklearn.svm", "sklearn").SVC
    known = codes[training]
    members = [training[known == code] for code in np.unique(known)]
    scores = class_scores(values, members, options, run)
    chosen = {
        count: chosen_genes(values, members, scores, count, options)[0]
        for count in {design.genes for design in designs}
    }
    for design in designs:
        rows = values[chosen[design.genes]].take(training, axis=1)
        features, inputs = Features.learn(rows, design, options, run)
        with _trusting():
            machine = svm(kernel="linear", C=options.cost, break_ties=True, random_state=0)
            machine.fit(inputs, known)
        yield Pipeline(chosen[design.genes], design.scaling, features, machine)


@contextmanager
def _trusting() -> Iterator[None]:
    """At these sizes scikit-learn's checks take longer than its SVM."""
    sklearn = require("sklearn", "sklearn")
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        yield
