"""The paper's classifier: choose genes, factorise them, and separate the classes by an SVM.

Each step learns from the training columns alone. Gaps need no step of their own: the factorisation
skips them, and a sample's metagenes come from the genes that it has.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Doubles, Floats, Indexes
from ..core.model_file import expect, expect_array, expect_rows, storable
from ..core.runtime import Runtime
from ..errors import OptionError, require
from ..factor.api import DEFAULT_SOLVER, SOLVERS
from ..factor.projection import project
from ..factor.rank import each_size
from ..factor.start import isometry, with_unit_columns
from ..factor.target import Target
from ..options import checked_options, option
from .calibration import PlattScaling
from .cohort import Cohort
from .ranking import ScoreOptions, chosen_genes, class_scores

# The SVM needs only the space that the metagenes span, which settles long before they do.
ITERATIONS = {"hals": 30, "mu": 200, "kl": 200, "gnmf": 200}
SCALINGS = ("none", "range")
INNER_FOLDS = 3
USUAL_GENES, USUAL_RANK = 300, 12
GENES_TRIED, RANKS_TRIED = (100, USUAL_GENES, 1000), (6, USUAL_RANK, 24)


class Hyperparameters(NamedTuple):
    """What tuning chooses."""

    genes: int
    rank: int
    scaling: str


@dataclass(frozen=True)
class ClassifierOptions(ScoreOptions):
    model: str | None = option(
        None,
        "'ensemble' averages ridge classifiers; 'paper' is genes, NMF and an SVM. The default is "
        "'ensemble', unless genes, rank or any other of these options is given.",
        choices=("ensemble", "paper"),
    )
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


@storable("Features")
@dataclass(frozen=True, eq=False)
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
        cls, rows: Floats, design: Hyperparameters, options: ClassifierOptions, run: Runtime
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
    options = {"max_iter": ITERATIONS[method]} if method in ITERATIONS else {}
    solution = SOLVERS[method].fitter(options).fit(Target(scaled, run), rank, run.quiet())
    return with_unit_columns(solution.w, solution.h)[0]


@storable("Pipeline")
@dataclass(frozen=True, eq=False)
class Pipeline:
    """`rows` are the chosen genes, best first.

    The SVM has a hyperplane for each of the `pairs` of classes: a row of `coefficients` and an
    intercept. The first class of the pair lies on its positive side.
    """

    rows: Indexes
    scaling: str
    features: Features
    class_count: int
    pairs: Indexes
    coefficients: Doubles
    intercepts: Doubles

    @property
    def design(self) -> Hyperparameters:
        return Hyperparameters(len(self.rows), self.features.loadings.shape[1], self.scaling)

    def scores(self, values: Floats, run: Runtime) -> Doubles:
        """Samples x classes. Two classes differ by the SVM's margin.

        More get their votes, and less than a third of a vote from their margins, to break ties
        as scikit-learn does. A class that the training samples lacked gets -1.
        """
        margins = self.features.of(values[self.rows], run) @ self.coefficients.T + self.intercepts
        first, second = np.eye(self.class_count)[self.pairs.T]
        sums = margins @ (first - second)
        if self.class_count == 2:
            return sums / 2
        votes = (margins >= 0) @ first + (margins < 0) @ second
        return votes + sums / (3 * (np.abs(sums) + 1)) - ~(first + second).any(axis=0)

    def check(self, genes: int, classes: int) -> None:
        """Of one that a model file held."""
        expect_rows(self.rows, "the chosen genes", genes)
        features, chosen = self.features, len(self.rows)
        expect(features.floors.shape == features.widths.shape == (chosen, 1), "the genes' ranges")
        expect_array(features.loadings, "the metagenes", (chosen, None), np.floating)
        rank = features.loadings.shape[1]
        expect_array(features.centre, "the features", (rank,), np.floating)
        expect_array(features.transform, "the features", (rank, None), np.floating)
        expect_rows(self.pairs, "the pairs of classes", classes, ndim=2)
        expect(self.class_count == classes and self.pairs.shape[1] == 2, "the pairs of classes")
        planes = len(self.pairs), features.transform.shape[1]
        expect_array(self.coefficients, "the coefficients", planes, np.floating)
        expect_array(self.intercepts, "the intercepts", planes[:1], np.floating)

    def coverage(self, values: Floats) -> Doubles:
        """The share of the chosen genes that each sample has observed."""
        return (~np.isnan(values[self.rows])).mean(axis=0)


def pipelines(
    cohort: Cohort, designs: Sequence[Hyperparameters], options: ClassifierOptions, run: Runtime
) -> Iterator[Pipeline]:
    """One for each design. The genes are scored once."""
    svm = require("sklearn.svm", "sklearn").SVC
    from sklearn import config_context

    values, members = cohort.values, cohort.members
    scores = class_scores(values, members, options, run)
    chosen = {
        count: chosen_genes(values, members, scores, count, options)[0]
        for count in {design.genes for design in designs}
    }
    pairs = np.array([*combinations(np.unique(cohort.codes), 2)])
    # scikit-learn turns the sign round when there are only two classes.
    pairs = pairs[:, ::-1].copy() if len(pairs) == 1 else pairs
    for design in designs:
        rows = chosen[design.genes]
        training = values[rows].take(cohort.columns, axis=1)
        features, inputs = Features.learn(training, design, options, run)
        # At these sizes scikit-learn's checks take longer than its SVM.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            machine: Any = svm(kernel="linear", C=options.cost, random_state=0)
            machine.fit(inputs, cohort.codes, cohort.weights)
        planes = np.array(machine.coef_), machine.intercept_
        yield Pipeline(rows, design.scaling, features, len(cohort.classes), pairs, *planes)


@dataclass(frozen=True)
class Tuner:
    """The designs to try, smallest first. `usual` marks those that are the default."""

    options: ClassifierOptions
    designs: list[Hyperparameters]
    usual: list[bool]

    @classmethod
    def of(
        cls, genes: Any, rank: Any, options: ClassifierOptions, shape: tuple[int, ...]
    ) -> "Tuner":
        """`genes` and `rank` are None, a number or several. Too many genes means all of them."""
        given = GENES_TRIED if genes is None else each_size("genes", genes)
        counts = [min(count, shape[0]) for count in given]
        ranks = [*(RANKS_TRIED if rank is None else each_size("rank", rank))]
        if rank is not None and max(ranks) > min(max(counts), shape[1]):
            raise OptionError(
                "rank",
                f"must be at most {min(max(counts), shape[1])} for {max(counts)} genes x "
                f"{shape[1]} samples, not {max(ranks)}",
            )
        scalings = (options.scaling,) if options.scaling else SCALINGS
        tried = product(counts, ranks, scalings)
        designs = sorted(
            {Hyperparameters(count, min(r, count, shape[1]), how) for count, r, how in tried}
        )
        usual = [
            (genes is not None or count == min(USUAL_GENES, shape[0]))
            and (rank is not None or r == min(USUAL_RANK, count, shape[1]))
            and how == scalings[0]
            for count, r, how in designs
        ]
        return cls(options, designs, usual)

    def best(self, correct: Doubles, samples: float) -> Hyperparameters:
        """The most correct, and then the smallest.

        With few samples most leads are luck, so a default stays unless it is beaten by more than
        a standard error.
        """
        rate = min(correct.max() / samples, 1)
        allowance = max(np.sqrt(samples * rate * (1 - rate)), 1) + 1e-9
        return self.designs[int(np.argmax(correct + allowance * np.array(self.usual)))]

    def fit(self, cohort: Cohort, run: Runtime) -> tuple[Pipeline, PlattScaling]:
        """The same inner folds choose the design and calibrate its scores."""
        scores = np.zeros((len(self.designs), len(cohort.codes), len(cohort.classes)))
        scored = np.zeros(len(cohort.codes), bool)
        for known, held in cohort.splits(INNER_FOLDS, run):
            unseen = cohort.values.take(cohort.columns[held], axis=1)
            fits = pipelines(cohort.only(known), self.designs, self.options, run)
            scores[:, held] = [fit.scores(unseen, run) for fit in fits]
            scored[held] = True
        scores, codes, weights = scores[:, scored], cohort.codes[scored], cohort.weights[scored]
        design = self.best((scores.argmax(axis=2) == codes) @ weights, weights.sum() or 1)
        # Without offsets, the class stays the SVM's.
        own = scores[self.designs.index(design)]
        calibration = PlattScaling.learn(own, codes, weights, offsets=False)
        return next(pipelines(cohort, [design], self.options, run)), calibration


def pipeline_options(
    genes: Any, rank: Any, given: Mapping[str, Any], owner: str
) -> ClassifierOptions | None:
    """None if the ensemble is wanted. Any of the pipeline's options chooses the pipeline."""
    options = checked_options(ClassifierOptions, given, owner)
    every = {"genes": genes, "rank": rank, **given, "model": None}
    own = [name for name, value in every.items() if value is not None]
    if own and options.model == "ensemble":
        raise OptionError(own[0], "belongs to the model 'paper', not to 'ensemble'")
    return options if own or options.model == "paper" else None
