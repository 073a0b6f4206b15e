"""A fitted classifier, and how one is made."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Doubles, Floats
from ..core.alignment import as_samples, names_or_numbers, with_genes
from ..core.codes import NO_CODES, Codes, Missing
from ..core.matrix import Matrix
from ..core.model_file import Saveable, storable
from ..core.runtime import Runtime, running
from ..errors import FallbackWarning, OptionError, some_of
from ..options import checked_options
from .calibration import Calibration
from .cohort import Cohort
from .ensemble import Ensemble, fit_ensemble
from .pipeline import ClassifierOptions, Pipeline
from .resemblance import Resemblance
from .tuning import Grid, tuned

if TYPE_CHECKING:
    import pandas as pd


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
    calibration : Calibration
        Turns the scores into probabilities.
    resemblance : Resemblance
        Tells which samples are unlike the training samples.
    least_coverage : float
        The share of the model's genes, by their influence, that a sample must exceed.
    codes : Codes
        The numbers that marked gaps in the training samples.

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
    calibration: Calibration
    resemblance: Resemblance
    least_coverage: float
    codes: Codes = NO_CODES

    def predict(
        self, X: Any, *, missing: Missing = None, threads: int | None = None
    ) -> "pd.DataFrame":
        """Classify new samples. No sample's probabilities depend on the others.

        Parameters
        ----------
        X : matrix or Series
            Genes x samples, or one sample, on the training samples' scale. Genes are matched by
            name if both sides have names, and absent ones count as gaps.
        missing : number or list of numbers, optional
            As for `classify`. By default, the numbers that marked gaps there do so here.
        threads : int, optional
            By default, all that are allowed.

        Returns
        -------
        DataFrame
            A row for each sample: `class`, `genes_observed` (the share of the marker genes),
            `probability_NAME` for each class, and `reason`. A sample that is unlike the training
            samples has a reason, no class and no probabilities, and is named in a warning.
        """
        import pandas as pd

        columns = self.predict_columns(X, threads, missing=missing)
        index = pd.Index(columns.pop("sample"), name="sample")
        # Beside a None, pandas would turn classes that are whole numbers into floats.
        names = pd.Series(columns.pop("class"), index, object if any(columns["reason"]) else None)
        table = pd.DataFrame(columns, index).astype(dict.fromkeys([*columns][:-1], float))
        table.insert(0, "class", names.array)
        return table

    def predict_columns(
        self, X: Any, threads: int | None = None, *, missing: Missing = None
    ) -> dict[str, list[Any]]:
        """`predict` as plain lists, which need no pandas. What is left out is None."""
        given = self.codes.in_new_samples(as_samples(X), missing)
        matrix = with_genes(given, self.genes, self.gene_count, self.model.rows.tolist())
        reasons = self.reasons(matrix.values, given.values)
        if any(reasons):
            message = f"{unlike_samples(matrix, reasons)} Such samples are left without a class."
            warnings.warn(message, FallbackWarning, stacklevel=3)
        kept = np.flatnonzero([not reason for reason in reasons])
        cells = np.full((1 + len(self.classes), len(reasons)), None)
        if kept.size:
            with running(threads) as run:
                chances = self.probabilities(matrix.values.take(kept, axis=1), run)
            cells[0, kept] = [self.classes[code] for code in chances.argmax(axis=1).tolist()]
            cells[1:, kept] = chances.T
        names, *probabilities = cells.tolist()
        return {
            "sample": names_or_numbers(matrix.samples, len(reasons)),
            "class": names,
            "genes_observed": (~np.isnan(matrix.values[self.model.rows])).mean(axis=0).tolist(),
            **probability_columns(self.classes, probabilities),
            "reason": reasons,
        }

    def probabilities(self, values: Floats, run: Runtime) -> Doubles:
        """Samples x classes, unchecked, for values that have the training matrix's genes."""
        return self.calibration.probabilities(self.model.scores(values, run))

    def reasons(self, values: Floats, given: Floats, leeway: float = 0) -> list[str]:
        """As `Resemblance.reasons`, and for samples with too few genes."""
        unlike = self.resemblance.reasons(values, given, leeway)
        return [
            reason
            if share > self.least_coverage
            else f"it has {f'only {share:.0%}' if share else 'none'} of the chosen genes"
            for reason, share in zip(unlike, self.model.coverage(values).tolist(), strict=True)
        ]

    def __repr__(self) -> str:
        return f"Classifier(classes={self.classes}, genes={self.gene_count})"


def probability_columns(classes: Sequence[Any], columns: list[Any]) -> dict[str, list[Any]]:
    return {f"probability_{name}": column for name, column in zip(classes, columns, strict=True)}


def unlike_samples(matrix: Matrix, reasons: list[str]) -> str:
    """A sentence that names the samples with a reason, and gives the first one's."""
    columns = [j for j, reason in enumerate(reasons) if reason]
    names, reason = [matrix.sample(j) for j in columns], reasons[columns[0]]
    return (
        f"sample {some_of(names)} is unlike the training samples. {names[0]}"
        f"{reason.removeprefix('it') if reason.startswith('it ') else ': ' + reason}"
        f"{'' if reason.endswith('?') else '.'}"
    )


@dataclass(frozen=True)
class Recipe:
    """How to fit. `grid` is that of the paper's pipeline, and None for the ensemble."""

    options: ClassifierOptions
    grid: Grid | None

    @classmethod
    def of(
        cls, genes: Any, rank: Any, given: Mapping[str, Any], shape: tuple[int, ...], owner: str
    ) -> "Recipe":
        """Any of the pipeline's options chooses the pipeline."""
        options = checked_options(ClassifierOptions, given, owner)
        every = {"genes": genes, "rank": rank, **given, "model": None}
        own = [name for name, value in every.items() if value is not None]
        if own and options.model == "ensemble":
            raise OptionError(own[0], "belongs to the model 'paper', not to 'ensemble'")
        paper = own or options.model == "paper"
        return cls(options, Grid.of(genes, rank, options.scaling, shape) if paper else None)

    @property
    def parameters(self) -> dict[str, Any]:
        if self.grid is None:
            return {"model": "ensemble"}
        return asdict(self.options) | {"model": "paper", "keep": self.options.share}

    def fit_model(self, cohort: Cohort, run: Runtime) -> tuple[Ensemble | Pipeline, Calibration]:
        if self.grid is None:
            return fit_ensemble(cohort, run)
        return tuned(cohort, self.grid, self.options, run)

    def fit(
        self, cohort: Cohort, genes: Sequence[Any] | None, codes: Codes, run: Runtime
    ) -> Classifier:
        model, calibration = self.fit_model(cohort, run)
        return Classifier(
            classes=cohort.classes,
            genes=None if genes is None else [str(gene) for gene in genes],
            gene_count=len(cohort.values),
            model=model,
            calibration=calibration,
            resemblance=Resemblance.learn(cohort.values, cohort.columns, model.rows),
            # Half of what the emptiest training sample has.
            least_coverage=float(model.coverage(cohort.values)[cohort.columns].min() / 2),
            codes=codes,
        )
