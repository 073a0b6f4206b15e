"""A fitted imputer, which fills new samples from what it learned of a cohort."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

import numpy as np

from .._kernels.loadings import take
from ..arrays import Floats, Indexes, Mask
from ..core.alignment import Aligned, align_samples, as_samples
from ..core.codes import NO_CODES, Codes, Missing
from ..core.intake import check_units
from ..core.matrix import Matrix, check_scale
from ..core.model_file import Saveable, expect, expect_array, storable
from ..core.report import Report
from ..core.runtime import Progress, Runtime, running
from ..core.units import Units
from ..errors import (
    ConvergenceWarning,
    FallbackWarning,
    InputError,
    OptionError,
    some_of,
    warn_caller,
)
from ..options import Option
from .cautions import this_run
from .named import Genes, named_rows
from .problem import Problem
from .transfer.base import NewSamples, Transfer
from .transfer.loadings import Loadings
from .transfer.summary import Recall, Summary

if TYPE_CHECKING:
    from collections.abc import Sequence

    import pandas as pd

    from .method import Method

Samples = TypeVar("Samples")
# For each kind of warning and its text: the samples concerned, each with its genes.
Troubles = dict[tuple[type[Warning], str], dict[int, Mask]]
STANDARD_ERRORS = Option("standard_errors", bool)
# Loadings, or metagenes, of fewer samples give each of them away.
FEWEST_SHARED = 3


@storable("Model")
@dataclass(frozen=True, repr=False, eq=False)
class Model(Saveable):
    """A method fitted to a cohort, from `fit` or `load`.

    Attributes
    ----------
    options, parameters : dict
        The method's options as they were given, with None where the data chose, and as chosen.
    filled : ndarray of genes x samples, or None
        The completed cohort. A model file holds it only if it was saved with `include_cohort`.
    genes : sequence or None
        Their names, if they had any.
    report : Report
        Of the fit. Without the cohort it has no columns, details or warnings.
    codes, units
        The numbers that marked gaps in the cohort, and what its values were.

    Examples
    --------
    >>> import geneimpute as gi, pandas as pd
    >>> cohort = pd.DataFrame([[1, 3], [4, 6], [7, 9]], ["TP53", "MYC", "EGFR"])
    >>> gi.fit(cohort, "mean").transform(pd.Series({"EGFR": 8.5, "TP53": 1.5})).to_dict()
    {'TP53': 1.5, 'MYC': 5.0, 'EGFR': 8.5}
    """

    method: "Method[Any]"
    options: dict[str, Any]
    parameters: dict[str, Any]
    clip: bool
    genes: "Sequence[Any] | None"
    summary: Summary
    transfer: Transfer | None
    report: Report
    filled: Floats | None
    codes: Codes = NO_CODES
    units: Units | None = None

    @overload
    def transform(
        self, X: Samples, *, return_report: Literal[True], **arguments: Any
    ) -> tuple[Samples, Report]: ...
    @overload
    def transform(
        self, X: Samples, *, return_report: Literal[False] = ..., **arguments: Any
    ) -> Samples: ...
    def transform(  # type: ignore[misc]
        self,
        X: Any,
        *,
        genes: Genes = None,
        units: str | None = None,
        missing: Missing = None,
        layer: str | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        standard_errors: bool = False,
        return_report: bool = False,
    ) -> Any:
        """Fill new samples, each from the model and itself alone.

        Parameters
        ----------
        X : matrix or Series
            Genes x samples, or one sample, on the cohort's scale. Genes are matched by name if
            both sides have names, and else by position.
        genes : sequence, optional
            Fill only these genes of the model. The others inform the fills, and keep their gaps.
        units : str, optional
            What the values are. They are not converted, so others than the cohort's are refused.
        missing, layer, threads, progress, return_report
            As for `impute`. By default, the numbers that marked gaps in the cohort do so here.
        standard_errors : bool, default False
            Put each fill's in `report.per_cell["standard_error"]` (auto, gaussian, bpca, svd).

        Returns
        -------
        filled : matrix or Series
            Of the kind given, with every gene of the model in its order, absent ones included.
            Genes that the model does not know follow, unchanged.
        report : Report
            With `return_report`. Its arrays have the rows of `filled`, and `details["runs"]` names
            what filled the samples.

        Raises
        ------
        InputError
            If a sample is on another scale than the cohort, or too few genes are shared.
        """
        aligned = self._aligned(X, units, missing, layer, threads)
        named = named_rows(genes, self.genes, self.gene_count)
        with running(threads, self.report.seed, progress) as run:
            errors = STANDARD_ERRORS.check(standard_errors)
            filled, report = self.fill(aligned, run, named, errors, return_report)
        result = aligned.restored(filled, layer)
        return (result, report) if return_report else result

    def weighted_sum(
        self,
        X: Any,
        weights: Any,
        intercept: float = 0.0,
        *,
        units: str | None = None,
        missing: Missing = None,
        layer: str | None = None,
        threads: int | None = None,
    ) -> "pd.DataFrame":
        """A clock or a signature for each new sample, with an interval for what was filled.

        The fills of one sample err together, so adding up their own variances would give too
        narrow an interval. It needs a model from auto, gaussian, bpca or svd.

        Parameters
        ----------
        X, units, missing, layer, threads
            As for `transform`.
        weights : Series or mapping
            Of some genes of the model, by name; or by row number, if they have no names.
        intercept : float, default 0

        Returns
        -------
        DataFrame
            A row for each sample: `value`, its standard error `se`, the 95% interval from `low` to
            `high`, and how many of the weighted genes were `filled`. The interval is for the value
            that complete data would give, and leaves out the clock's own error.
        """
        from .sums import weighted_sums  # it loads pandas

        aligned = self._aligned(X, units, missing, layer, threads)
        with running(threads, self.report.seed) as run:
            return weighted_sums(self, aligned, weights, intercept, run)

    def _aligned(
        self, X: Any, units: str | None, missing: Missing, layer: str | None, threads: int | None
    ) -> Aligned:
        given = self.codes.in_new_samples(as_samples(X, layer, threads), missing)
        check_units(given, units, self.units)
        return align_samples(given, self.genes, self.gene_count)

    @property
    def gene_count(self) -> int:
        return self.summary.means.size

    def refuse_options(self, method: str, clip: bool, **given: Any) -> None:
        """Raise for an argument of `fit` that was given, since it would do nothing."""
        given["method"] = None if method.lower() in ("auto", self.method.name) else method
        given["clip"] = None if clip else clip
        for name, value in given.items():
            if value is not None and name not in ("threads", "seed", "progress"):
                raise OptionError(name, "cannot be used with a model, whose fit has settled it")

    def fill(
        self,
        aligned: Aligned,
        run: Runtime,
        named: Mask | None = None,
        errors: bool = False,
        reporting: bool = False,
        strict: bool = True,
    ) -> tuple[Floats, Report | None]:
        """The model's genes, completed, and then the others. An odd scale raises if `strict`."""
        if errors and not isinstance(self.transfer, Loadings):
            raise OptionError("standard_errors", "needs a model from auto, gaussian, bpca or svd")
        whole, new = self._new_samples(aligned, named, run)
        cautions = self._check_scale(aligned.given, new, strict)
        gaps = np.isnan(whole) if reporting else None
        every_error: Any = np.full_like(whole, np.nan) if errors and reporting else None
        if every_error is not None:
            new = replace(new, errors=every_error[: self.gene_count])
        # The transfer fills in place, so these are found first.
        known = [] if self._recall is None else self._recall.find(new.values)
        troubles = self._in_unseen_genes(new)
        if self.transfer is not None:
            self.transfer.fill(new, run)
        troubles |= self._fill_the_rest(aligned, new, known, run)
        for (category, what), by_sample in troubles.items():
            names = [aligned.given.sample(at) for at in by_sample]
            cautions.append(category(f"{len(names)} sample(s) {what}: {some_of(names)}"))
        for caution in cautions:
            warn_caller(caution)
        if gaps is None:
            return whole, None
        gaps[self.gene_count :], fallback = False, np.zeros_like(gaps)
        gaps[: self.gene_count][~new.wanted] = False
        for (category, _), by_sample in troubles.items():
            for at, cells in by_sample.items() if category is FallbackWarning else ():
                fallback[: self.gene_count, at] |= cells & gaps[: self.gene_count, at]
        details = {
            "runs": (self.transfer and self.transfer.runs) or self.method.name,
            "cohort_samples": self.summary.samples,
            "absent_genes": int(np.count_nonzero(~new.measured)),
        }
        return whole, replace(
            self.report,
            parameters=self.parameters,
            filled=gaps,
            fallback=fallback,
            converged=not any(category is ConvergenceWarning for category, _ in troubles),
            iterations=None,
            details=details,
            per_cell={} if every_error is None else {"standard_error": every_error},
            warnings=tuple(map(str, cautions)),
            **this_run(run),
        )

    def _new_samples(
        self, aligned: Aligned, named: Mask | None, run: Runtime
    ) -> tuple[Floats, NewSamples]:
        """A copy of all the rows in the result's order, and the part of it that is filled."""
        given, rows, count = aligned.given.values, aligned.rows, self.gene_count
        whole = np.empty((count + aligned.others.size, given.shape[1]), given.dtype)
        by_gene, *extremes, counts = take(given, rows, whole[:count], run.threads, run.isa)
        if aligned.others.size:
            take(given, aligned.others, whole[count:], run.threads, run.isa)
        ranges, wanted = np.array(extremes, np.float64), by_gene < given.shape[1]
        check_scale(max(-ranges[0].min(), ranges[1].max(), self.summary.means.max(), 0))
        return whole, NewSamples(
            values=whole[:count],
            errors=None,
            measured=np.ones(count, bool) if rows is None else rows >= 0,
            wanted=wanted if named is None else wanted & named,
            gene_counts=by_gene,
            counts=counts,
            extremes=ranges,
            bounds=self.summary.bounds_for(ranges),
            options=self.parameters,
            units=self.units,
        )

    def _in_unseen_genes(self, new: NewSamples) -> Troubles:
        """The cohort tells nothing of those, so any fill there is a fallback."""
        rows = self.summary.never_seen[new.wanted[self.summary.never_seen]]
        if not rows.size:
            return {}
        genes = np.bincount(rows, minlength=self.gene_count) > 0
        samples = np.flatnonzero(np.isnan(new.values[rows]).any(axis=0)).tolist()
        trouble = f"got a simple estimate in {rows.size} gene(s) that had no value in the cohort"
        return {(FallbackWarning, trouble): dict.fromkeys(samples, genes)}

    def _fill_the_rest(
        self, aligned: Aligned, new: NewSamples, known: list[tuple[int, int]], run: Runtime
    ) -> Troubles:
        """Training samples, empty ones, and those that the transfer left. Returns the troubles."""
        troubles: Troubles = {}
        rows, constant = np.flatnonzero(new.wanted), self.method.constant
        for at in np.flatnonzero(new.counts == 0).tolist():
            new.values[rows, at] = self.summary.means[rows] if constant is None else constant
            if new.errors is not None:
                new.errors[:, at] = np.nan
            trouble = FallbackWarning, "with no observed value got the simplest estimate"
            troubles.setdefault(trouble, {})[at] = new.wanted
        if self.filled is None:
            return troubles
        for at, column in known:
            new.values[rows, at] = self.filled[rows, column]
        if self.method.shareable:
            return troubles
        for at in np.flatnonzero(np.isnan(new.values[rows]).any(axis=0)).tolist():
            sample = aligned.given.values[:, at]
            if aligned.rows is not None:
                sample = np.where(new.measured, sample[aligned.rows], np.nan)
            # With the training cells complete, a method that goes gene by gene does little work.
            values = np.column_stack([self.filled, sample.astype(np.float64)])
            problem = Problem(values, run.quiet(), known_units=self.units)
            fill = self.method.complete(problem, self.method.settings(self.parameters), self.clip)
            new.values[rows, at] = fill.values[rows, -1]
            if fill.fallback is not None and fill.fallback[rows, -1].any():
                trouble = FallbackWarning, "got a simpler estimate in some cells"
                troubles.setdefault(trouble, {})[at] = fill.fallback[:, -1].copy()
            if not fill.converged:
                slow = ConvergenceWarning, "need a larger max_iter to converge"
                troubles.setdefault(slow, {})[at] = new.wanted
        return troubles

    def _check_scale(self, given: Matrix, new: NewSamples, strict: bool) -> list[Warning]:
        raw = self.parameters.get("scale") == "log" or bool(self.units and self.units.is_amount)
        genes: Indexes = np.flatnonzero(new.gene_counts > 0)
        if (found := self.summary.scale_problem(new.values, genes, raw)) is None:
            return []
        problem = (
            f"sample {given.sample(found[0])} is on another scale than the cohort: {found[1]}. Log "
            "and normalise both alike"
        )
        if strict:
            raise InputError(problem)
        return [FallbackWarning(problem)]

    @cached_property
    def _recall(self) -> Recall | None:
        return None if self.filled is None else Recall.of(self.filled, self.report.filled)

    def without_cohort(self) -> "Model":
        """Only what is known by gene."""
        self.method.check_shareable()
        if self.summary.samples < FEWEST_SHARED and self.transfer and self.transfer.has_axes:
            raise OptionError(
                "include_cohort",
                f"is needed: a model of only {self.summary.samples} sample(s) gives them away",
            )
        return replace(self, filled=None)

    def check(self) -> None:
        expect(isinstance(self.summary, Summary) and isinstance(self.report, Report), "its parts")
        expect(isinstance(self.codes, Codes) and isinstance(self.units, Units | None), "its parts")
        self.summary.check()
        self.codes.check()
        genes = self.gene_count
        expect(self.genes is None or len(self.genes) == genes, "the genes' names")
        for options in self.options, self.parameters:
            self.method.settings(options)
        self.report.check(genes)
        if self.filled is not None or not self.method.shareable:
            expect_array(self.filled, "the cohort", self.report.filled.shape, np.floating)
            expect(self.report.filled.shape[1] == self.summary.samples, "the cohort")
        if self.transfer is not None or self.method.shareable:
            expect(isinstance(self.transfer, Transfer), "the way to fill new samples")
            assert self.transfer is not None
            self.transfer.check(genes, self.parameters)

    def __repr__(self) -> str:
        sizes = f"genes={self.gene_count}, samples={self.summary.samples}"
        return f"Model(method={self.method.name!r}, {sizes})"
