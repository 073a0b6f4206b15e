"""A fitted classifier, and how one is made."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Doubles, Floats
from ..core.alignment import as_samples, names_or_numbers, with_genes
from ..core.codes import NO_CODES, Codes, Missing
from ..core.intake import check_units
from ..core.matrix import Matrix
from ..core.model_file import Saveable, expect, expect_array, storable
from ..core.normalisation import AS_GIVEN, Normalisation
from ..core.runtime import Runtime, running
from ..errors import FallbackWarning, OptionError, some_of, warn_caller
from ..options import Option
from .calibration import PlattScaling
from .cohort import Cohort
from .ensemble import Ensemble, fit_ensemble
from .pipeline import Pipeline, Tuner
from .resemblance import TrainingRange

Fitted = tuple[Ensemble | Pipeline, PlattScaling]

UNLIKE = Option(
    "unlike",
    str,
    "refuse",
    "A sample that is unlike the training samples gets no class, or with 'warn' a guess.",
    choices=("refuse", "warn"),
)
PIPELINE_HOLDS_VALUES = (
    "is needed to save the paper's pipeline, which holds the lowest and highest training value of "
    "each chosen gene. The default model holds no sample's values"
)


@storable("Classifier")
@dataclass(frozen=True, repr=False, eq=False)
class Classifier(Saveable):
    """Gives new samples a class and probabilities. It holds only arrays, names and numbers.

    Attributes
    ----------
    classes : list
        The classes' names, sorted.
    genes : list of str or None
        The names of the training matrix's `gene_count` genes, if it had any.
    model : Ensemble or Pipeline
        Scores each class. Its `rows` are the marker genes, best first.
    calibration : PlattScaling
        Turns the scores into probabilities.
    resemblance : TrainingRange
        Tells which samples are unlike the training samples.
    least_coverage : float
        The share of the model's genes, by their influence, that a sample must exceed.
    codes : Codes
        The numbers that marked gaps in the training samples.
    normalisation : Normalisation
        What was done to each training sample first, and is done to each new one.

    Examples
    --------
    >>> import numpy as np
    >>> import geneimpute as gi
    >>> X = np.random.default_rng(0).normal(8, 1, (200, 30))
    >>> X[:10, 15:] += 3
    >>> classifier = gi.classify(X, ["a"] * 15 + ["b"] * 15, repeats=1).classifier
    >>> classifier.predict(X[:, [0, 29]])["class"].tolist()
    ['a', 'b']
    """

    classes: list[Any]
    genes: list[str] | None
    gene_count: int
    model: Ensemble | Pipeline
    calibration: PlattScaling
    resemblance: TrainingRange
    least_coverage: float
    codes: Codes = NO_CODES
    normalisation: Normalisation = AS_GIVEN

    @classmethod
    def of(cls, fitted: Fitted, cohort: Cohort, codes: Codes) -> "Classifier":
        model, calibration = fitted
        return cls(
            classes=cohort.classes,
            genes=None if cohort.genes is None else [*map(str, cohort.genes)],
            gene_count=len(cohort.values),
            model=model,
            calibration=calibration,
            resemblance=TrainingRange.learn(cohort.values, model.rows),
            # Half of what the emptiest training sample has.
            least_coverage=float(model.coverage(cohort.values).min() / 2),
            codes=codes,
            normalisation=cohort.normalisation,
        )

    def predict(
        self,
        X: Any,
        *,
        unlike: str = UNLIKE.default,
        units: str | None = None,
        missing: Missing = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """Classify new samples. No sample's probabilities depend on the others.

        Parameters
        ----------
        X : matrix or Series
            Genes x samples, or one sample, in the training samples' units. Genes are matched by
            name if both sides have names, and absent ones count as gaps.
        unlike : {"refuse", "warn"}
            A sample that is unlike the training samples gets a reason, and is named in a warning.
            It gets a class and probabilities only with "warn".
        units : str, optional
            What the new values are. They are refused if the classifier was trained on others.
        missing : number or list of numbers, optional
            As for `classify`. By default, the numbers that marked gaps there do so here.
        threads : int, optional
            By default, all that are allowed.

        Returns
        -------
        DataFrame
            A row for each sample: `class`, `genes_observed` (the share of the marker genes),
            `probability_NAME` for each class, and `reason`.
        """
        refusing = UNLIKE.check(unlike) == "refuse"
        given = self.codes.in_new_samples(as_samples(X), missing)
        if self.normalisation.name != "ranks" and refusing:
            check_units(given, units, self.normalisation.units)
        matrix = with_genes(given, self.genes, self.gene_count, self.model.rows.tolist())
        with running(threads) as run:
            values = self.normalisation.apply(matrix, run).values
            # Z-scores are exact only over the genes that they were taken of.
            reasons = self.reasons(values, given.values if values is matrix.values else values)
            kept = np.flatnonzero([not (reason and refusing) for reason in reasons])
            chances = np.full((len(reasons), len(self.classes)), np.nan)
            if kept.size:
                scores = self.model.scores(values.take(kept, axis=1), run)
                chances[kept] = self.calibration.probabilities(scores)
        if any(reasons):
            outcome = "Such samples get no class" if refusing else "Its class is a guess"
            warn_caller(FallbackWarning(self.complaint(matrix, reasons, outcome, refusing)))
        names = [None if np.isnan(row[0]) else self.classes[row.argmax()] for row in chances]
        index = pd.Index(names_or_numbers(matrix.samples, len(names)), name="sample")
        table = {
            # Beside a None, pandas would turn whole numbers into floats, and the None into NaN.
            "class": pd.Series(names, index, object if None in names else None),
            "genes_observed": (~np.isnan(values[self.model.rows])).mean(axis=0),
        }
        return pd.DataFrame(table | by_class(self.classes, chances) | {"reason": reasons}, index)

    def reasons(self, values: Floats, given: Floats, leeway: float = 0) -> list[str]:
        """As `TrainingRange.reasons`, and for samples with too few genes."""
        unlike = self.resemblance.reasons(values, given, leeway)
        return [
            reason
            if share > self.least_coverage
            else f"it has {f'only {share:.0%}' if share else 'none'} of the chosen genes"
            for reason, share in zip(unlike, self.model.coverage(values).tolist(), strict=True)
        ]

    def complaint(self, matrix: Matrix, reasons: list[str], outcome: str, refused: bool) -> str:
        """Names the samples that have a reason, and gives the first one's, and the remedies."""
        columns = [j for j, reason in enumerate(reasons) if reason]
        names, reason = [matrix.sample(j) for j in columns], reasons[columns[0]]
        remedies = ["Check that it is in the training samples' units."]
        if self.normalisation.name != "ranks":
            remedies += ["For another study, train with normalise='ranks' (--normalise ranks)."]
        remedies += ["To get a class all the same, set unlike='warn' (--unlike warn)."] * refused
        subject = f"samples {some_of(names)} are" if names[1:] else f"sample {names[0]} is"
        said = reason.removeprefix("it") if reason.startswith("it ") else f": {reason}"
        problem = f"{subject} unlike the training samples. {names[0]}{said}. {outcome}."
        return " ".join([problem, *remedies])

    def without_cohort(self) -> "Classifier":
        """The ensemble holds only sums over the samples. The paper's pipeline holds more."""
        if isinstance(self.model, Pipeline):
            raise OptionError("include_cohort", PIPELINE_HOLDS_VALUES)
        return self

    def check(self) -> None:
        genes, classes = self.gene_count, len(self.classes)
        expect(self.genes is None or len(self.genes) == genes, "the genes' names")
        expect(isinstance(self.codes, Codes) and classes > 1, "its parts")
        numbers = [self.calibration.slope, self.least_coverage, self.resemblance.usual_genes]
        expect(np.isfinite(numbers).all(), "the calibration")
        expect_array(self.calibration.offsets, "the calibration", (classes,), np.floating)
        self.model.check(genes, classes)
        self.resemblance.check(genes)
        self.normalisation.check(genes)
        self.codes.check()

    def __repr__(self) -> str:
        return f"Classifier(classes={self.classes}, genes={self.gene_count})"


def by_class(classes: Sequence[Any], chances: Doubles) -> dict[str, Any]:
    """A table's columns for samples x classes probabilities."""
    return {f"probability_{name}": column for name, column in zip(classes, chances.T, strict=True)}


def fit_model(cohort: Cohort, tuner: Tuner | None, run: Runtime) -> Fitted:
    """The paper's pipeline if there is a `tuner`, or else the ensemble."""
    return tuner.fit(cohort, run) if tuner else fit_ensemble(cohort, run)
