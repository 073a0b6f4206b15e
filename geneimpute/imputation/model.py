"""A fitted imputer, which fills new samples from its training samples."""

import warnings
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np

from ..arrays import Doubles, Floats, Mask
from ..core.alignment import align_samples, as_samples
from ..core.codes import Codes, Missing
from ..core.holdout import count_at_rate, hide_at_random, without
from ..core.matrix import Matrix
from ..core.model_file import Saveable, storable
from ..core.report import Report
from ..core.runtime import Runtime, running
from ..core.survey import Survey, survey
from ..errors import ConvergenceWarning, FallbackWarning, InputError, OptionError, some_of
from .problem import Problem
from .rules import check_fillable, has_inner_gaps

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .method import Method

Samples = TypeVar("Samples")
Caution = tuple[type[Warning], str]

# The share of a complete training matrix that is hidden, so that a method has gaps to tune on.
TUNING_RATE = 0.05
# A sample's scale is judged on at least and at most so many genes, beside so many training samples.
SCALE_GENES, SCALE_SAMPLES = (20, 256), 32
# Logs against raw values, and percentages against fractions, differ in spread by far more.
MOST_SPREAD_RATIO = 5
# A training sample is looked up by so many genes, spread evenly, and then compared in full.
KEY_GENES = 256
# These give each new sample a seed of its own.
SEED_GENES = slice(4096)


class Transfer(Protocol):
    """A storable dataclass."""

    def fills(self, model: "Model", sample: Doubles, unmeasured: Mask, run: Runtime) -> Doubles:
        """By gap of the sample. A NaN among them asks for the method's own run.

        `unmeasured` marks the genes that the new matrix lacks altogether, which are not censored.
        """


@storable("Model")
@dataclass(frozen=True, repr=False, eq=False)
class Model(Saveable):
    """A method fitted to a cohort, from `fit` or `load`.

    Attributes
    ----------
    options : dict
        The method's options as they were given; None where the data chose.
    filled : ndarray of genes x samples
        The completed cohort.
    genes : sequence or None
        Their names, if they had any.
    report : Report
        Of the fit.

    Examples
    --------
    >>> import geneimpute as gi, pandas as pd
    >>> cohort = pd.DataFrame([[1, 3], [4, 6], [7, 9]], ["TP53", "MYC", "EGFR"])
    >>> gi.fit(cohort, "mean").transform(pd.Series({"EGFR": 8.5, "TP53": 1.5})).to_dict()
    {'TP53': 1.5, 'MYC': 5.0, 'EGFR': 8.5}
    """

    method: "Method[Any]"
    options: dict[str, Any]
    clip: bool
    filled: Floats
    genes: "Sequence[Any] | None"
    report: Report
    # The options with all choices made, even if the cohort had no gap to make them on.
    parameters: dict[str, Any] | None = None
    transfer: Transfer | None = None
    # The numbers that marked gaps in the cohort, and whether the user named them.
    codes: tuple[float, ...] = ()
    codes_named: bool = False

    def transform(
        self,
        X: Samples,
        *,
        missing: Missing = None,
        layer: str | None = None,
        threads: int | None = None,
    ) -> Samples:
        """Fill new samples, each from the cohort and itself alone.

        Parameters
        ----------
        X : matrix or Series
            Genes x samples, or one sample, on the cohort's scale. Genes are matched by name if
            both sides have names, and else by position.
        missing, layer, threads
            As for `impute`. By default, the numbers that marked gaps in the cohort do so here.

        Returns
        -------
        matrix or Series
            Of the kind given, with every gene of the model in its order, absent ones included.
            Genes that the model does not know follow, unchanged.

        Raises
        ------
        InputError
            If a sample is on another scale than the cohort, or too few genes are shared.
        """
        aligned = align_samples(
            self.decoded(as_samples(X, layer), missing), self.genes, len(self.filled)
        )
        if problem := self.scale_problem(aligned.matrix):
            raise InputError(problem)
        with running(threads, self.report.seed) as run:
            return aligned.restored(self.fill(aligned.matrix, run, aligned.absent).T, layer)

    def decoded(self, matrix: Matrix, missing: Missing = None) -> Matrix:
        """With NaN for codes. Each sample is judged alone, so its batch cannot change its fills."""
        codes = Codes(self.codes, self.codes_named, zeros_kept=bool(self._survey.lowest == 0))
        return codes.in_new_samples(matrix, missing)

    def refuse_options(self, method: str, clip: bool, **given: Any) -> None:
        """Raise for an argument of `fit` that was given, since it would do nothing."""
        given["method"] = None if method.lower() in ("auto", self.method.name) else method
        given["clip"] = None if clip else clip
        for name, value in given.items():
            if value is not None and name not in ("threads", "seed", "progress"):
                raise OptionError(name, "cannot be used with a model, whose fit has settled it")

    def prepared(self, run: Runtime) -> "Model":
        """With all that new samples need worked out, once."""
        parameters = self.report.parameters
        if None in parameters.values() and not has_inner_gaps(self._survey):
            count = count_at_rate(self._survey, TUNING_RATE)
            cells = hide_at_random(self._observed(), self._survey, count, run.random(10))
            problem = Problem(without(self._observed(), cells), run)
            chosen = self.method.complete(problem, self.method.settings(parameters)).chosen
            parameters = parameters | chosen
        model = replace(self, parameters=parameters)
        return replace(model, transfer=self.method.transfer and self.method.transfer(model, run))

    @property
    def chosen(self) -> dict[str, Any]:
        return self.parameters or self.report.parameters

    @cached_property
    def values(self) -> Doubles:
        return self.filled.astype(np.float64, copy=False)

    def fill(self, matrix: Matrix, run: Runtime, unmeasured: Mask | None = None) -> Doubles:
        """Samples x genes, completed. `matrix` has the model's genes."""
        samples = np.array(matrix.values.T, np.float64, order="C")
        unmeasured = np.zeros(len(self.filled), bool) if unmeasured is None else unmeasured
        cautions: dict[Caution, list[str]] = {}
        for at, sample in enumerate(samples):
            if (gaps := np.isnan(sample)).any():
                sample[gaps], caution = self._fills(sample, gaps, unmeasured, run)
                if caution:
                    cautions.setdefault(caution, []).append(matrix.sample(at))
        for (category, what), names in cautions.items():
            warnings.warn(f"{len(names)} sample(s) {what}: {some_of(names)}", category, 3)
        return samples

    def scale_problem(self, matrix: Matrix) -> str:
        """A sentence on the first sample whose values do not lie where the cohort's do, if any."""
        columns = slice(None, None, self.filled.shape[1] // SCALE_SAMPLES + 1)
        for at, sample in enumerate(matrix.values.T):
            genes = np.flatnonzero(sample == sample)
            genes = genes[:: genes.size // SCALE_GENES[1] + 1]
            if genes.size < SCALE_GENES[0]:
                continue
            both = np.column_stack([sample[genes], self.filled[genes, columns]])
            lows, highs = np.sort(both, axis=0)[[genes.size // 10, -1 - genes.size // 10]]
            spreads = highs - lows
            # Raw values differ by a factor wherever their logs differ by an offset.
            ratio = MOST_SPREAD_RATIO ** (2 if self.chosen.get("scale") == "log" else 1)
            alike = spreads[1:].min() / ratio <= spreads[0] <= spreads[1:].max() * ratio
            apart = lows[0] > highs[1:].max() or highs[0] < lows[1:].min()
            if spreads[1:].min() > 0 and (apart or not alike):
                return (
                    f"sample {matrix.sample(at)} is on another scale than the cohort: most of its "
                    f"values lie from {lows[0]:.3g} to {highs[0]:.3g}, and the cohort's from "
                    f"{np.median(lows[1:]):.3g} to {np.median(highs[1:]):.3g}. Log and normalise "
                    "both alike"
                )
        return ""

    def _fills(
        self, sample: Doubles, gaps: Mask, unmeasured: Mask, run: Runtime
    ) -> tuple[Doubles, Caution | None]:
        constant = self.method.constant
        # A training sample gets the fills that the fit gave it.
        for column in self._columns_by_checksum.get(_checksum(sample, gaps, self._key_genes), ()):
            same_gaps = np.array_equal(self.report.filled[:, column], gaps)
            if same_gaps and (gaps | (self.filled[:, column] == sample)).all():
                return self.values[gaps, column], None
        if gaps.all():
            means = self._survey.gene_means if constant is None else np.full(len(gaps), constant)
            return means, (FallbackWarning, "with no observed value got the simplest estimate")
        lowest = np.fmin.reduce(sample, initial=self._survey.lowest)
        highest = np.fmax.reduce(sample, initial=self._survey.highest)
        check_fillable(extent := replace(self._survey, lowest=lowest, highest=highest))
        # One seed for all would give every sample the same random draws.
        run = replace(run, seed=run.seed ^ _checksum(sample, gaps, SEED_GENES))
        if self.transfer is not None:
            fills = self.transfer.fills(self, sample, unmeasured, run)
            if not np.isnan(fills).any():
                return fills.clip(*extent.evident_range()) if self.clip else fills, None

        # With the training cells complete, a method that goes gene by gene does little work.
        problem = Problem(np.column_stack([self.values, sample]), run)
        fill = self.method.complete(problem, self.method.settings(self.chosen), self.clip)
        caution: Caution | None = None
        if fill.fallback is not None and fill.fallback[gaps, -1].any():
            caution = FallbackWarning, "got a simpler estimate in some cells"
        if not fill.converged:
            caution = ConvergenceWarning, "need a larger max_iter to converge"
        return fill.values[gaps, -1], caution

    def _observed(self) -> Doubles:
        gaps = self.report.filled
        return np.where(gaps, np.nan, self.values) if gaps.any() else self.values

    @property
    def _key_genes(self) -> slice:
        return slice(None, None, len(self.filled) // KEY_GENES + 1)

    @cached_property
    def _survey(self) -> Survey:
        with running(1) as run:
            return survey(self._observed(), run)

    @cached_property
    def _columns_by_checksum(self) -> dict[int, list[int]]:
        columns: dict[int, list[int]] = {}
        keys = (each[self._key_genes].T.copy() for each in (self.filled, self.report.filled))
        for column, (sample, gaps) in enumerate(zip(*keys, strict=True)):
            columns.setdefault(_checksum(sample, gaps), []).append(column)
        return columns

    def __repr__(self) -> str:
        genes, samples = self.filled.shape
        return f"Model(method={self.method.name!r}, genes={genes}, samples={samples})"


def _checksum(sample: Floats, gaps: Mask, genes: slice = slice(None)) -> int:
    """Of the observed values among those genes."""
    return zlib.crc32(sample[genes][~gaps[genes]].astype(np.float64, copy=False).data)
