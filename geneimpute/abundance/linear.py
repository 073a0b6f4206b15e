"""The linear model of a study: its groups, and the batches, pairs and covariates to allow for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._kernels import abundance as kernels
from ..arrays import Doubles, Indexes, Singles
from ..core.alignment import labels_by_sample
from ..core.design import Design
from ..core.matrix import Matrix
from ..core.runtime import Runtime
from ..errors import InputError, OptionError, renaming_option, some_of

Contrast = tuple[int, int]
"""The numbers of a group and of the reference that it is compared with."""


@dataclass(frozen=True)
class LeastSquares:
    """By gene: the residual squares and their degrees of freedom. By contrast and gene: the
    estimate, and its variance over the residual variance; NaN where it is not determined."""

    squares: Doubles
    freedom: Doubles
    estimates: Doubles
    variances: Doubles


@dataclass(frozen=True)
class LinearModel:
    """`samples` are the columns that take part. The other arrays have an entry for every column.

    `factors` holds the batches and pairs as numbers, and `covariates` is standardised.
    """

    samples: Indexes
    groups: Indexes
    names: tuple[str, ...]
    factors: dict[str, Indexes] = field(default_factory=dict)
    covariates: dict[str, Doubles] = field(default_factory=dict)

    @classmethod
    def of(
        cls, matrix: Matrix, groups: Any, batches: Any, pairs: Any, covariates: Any
    ) -> "LinearModel":
        """Samples without a group are left out."""
        design = Design.of(matrix, groups, batches)
        if design.groups is None:
            raise OptionError("groups", "is needed: give a label for each sample")
        names = design.group_names
        samples = np.flatnonzero(design.groups < len(names))
        if len(names) < 2:
            raise OptionError("groups", f"must name two groups or more, not {list(names)}")
        sizes = np.bincount(design.groups[samples])
        if lone := [f"'{name}'" for name, size in zip(names, sizes, strict=True) if size == 1]:
            raise OptionError(
                "groups",
                f"has only one sample in {some_of(lone)}: a test needs two in each group. To leave "
                "a sample out, drop its column",
            )
        with renaming_option("batches", "pairs"):
            factors = {"batches": design.batches, "pairs": Design.of(matrix, None, pairs).batches}
        given = {name: numbers for name, numbers in factors.items() if numbers is not None}
        return cls(samples, design.groups, names, given, _covariates(covariates, matrix, samples))

    @property
    def adjusts(self) -> bool:
        return bool(self.factors or self.covariates)

    def members(self, group: int) -> Indexes:
        return np.flatnonzero(self.groups == group)

    def compact(self) -> "LinearModel":
        """For a matrix that holds only the samples which take part."""
        factors = {name: each[self.samples] for name, each in self.factors.items()}
        covariates = {name: each[self.samples] for name, each in self.covariates.items()}
        groups = self.groups[self.samples]
        return LinearModel(np.arange(groups.size), groups, self.names, factors, covariates)

    def within(self, contrast: Contrast) -> "LinearModel":
        return replace(self, samples=np.flatnonzero(np.isin(self.groups, contrast)))

    def contrasts(self, given: Any) -> list[Contrast]:
        """From a pair of group names, a list of pairs, or None if there are two groups."""
        offered = some_of([f"'{name}'" for name in self.names], 12)
        if given is None:
            if len(self.names) == 2:
                return [(1, 0)]
            raise OptionError("contrast", f"is needed, to say which two of {offered} to compare")
        found = []
        for pair in given if is_list_of_pairs(given) else [given]:
            if not _is_sequence(pair) or len(pair) != 2 or str(pair[0]) == str(pair[1]):
                raise OptionError(
                    "contrast",
                    f"must be two different groups, the reference last, or a list of such pairs, "
                    f"not {given!r:.80}",
                )
            for name in pair:
                if str(name) not in self.names:
                    raise OptionError("contrast", f"names '{name}', but the groups are {offered}")
            found.append((self.names.index(str(pair[0])), self.names.index(str(pair[1]))))
        return list(dict.fromkeys(found))

    def check(self, contrasts: list[Contrast], run: Runtime) -> None:
        """Refuse a design that could test nothing even without gaps."""
        complete, run = np.zeros((1, self.groups.size)), run.quiet()
        fit = self.fit(complete, contrasts, run)
        bare = replace(self, factors={}, covariates={})
        parts = {f"the {key}": replace(bare, factors={key: x}) for key, x in self.factors.items()}
        for key, x in self.covariates.items():
            parts[f"the covariate '{key}'"] = replace(bare, covariates={key: x})
        for contrast, estimate in zip(contrasts, fit.estimates[:, 0], strict=True):
            if np.isnan(estimate):
                causes = [
                    name
                    for name, part in parts.items()
                    if np.isnan(part.fit(complete, [contrast], run).estimates).any()
                ]
                group, reference = (self.names[at] for at in contrast)
                raise InputError(
                    f"the design is confounded: '{group}' against '{reference}' cannot be told "
                    f"apart from {' or '.join(causes) or ' together with '.join(parts)}"
                )
        if fit.freedom[0] == 0:
            raise InputError(
                f"the groups and {' and '.join(parts)} use up all {self.samples.size} samples, so "
                "none is left to measure the noise: drop a term, or add samples"
            )

    def fit(
        self,
        values: Doubles,
        contrasts: list[Contrast],
        run: Runtime,
        weights: Singles | None = None,
    ) -> LeastSquares:
        """Least squares on each gene's observed cells."""
        # The factor with most levels is taken out by its means, so many pairs cost nothing.
        *others, blocks = sorted([0 * self.groups, *self.factors.values()], key=np.max)
        samples = self.samples[blocks[self.samples].argsort(kind="stable")]
        ends = np.unique(blocks[samples], return_counts=True)[1].cumsum()
        # Each factor's first level is the baseline.
        levels = np.unique(self.groups[samples])[1:, None]
        columns = [self.groups[samples] == levels]
        columns += [each[samples] == np.unique(each[samples])[1:, None] for each in others]
        columns += [each[None, samples] for each in self.covariates.values()]
        terms = np.ascontiguousarray(np.vstack(columns), np.float64)
        signs = np.zeros((len(contrasts), len(terms)))
        for row, (group, reference) in zip(signs, contrasts, strict=True):
            row[: levels.size] = 1.0 * (levels[:, 0] == group) - (levels[:, 0] == reference)
        fits = np.empty((len(values), 2 + 2 * len(contrasts)))
        for start, stop in run.slabs("fitting", len(values), 256):
            part = None if weights is None else weights[start:stop]
            fits[start:stop] = kernels.least_squares(
                values[start:stop], part, samples, ends, terms, signs, run.threads, run.isa
            )
        return LeastSquares(fits[:, 0], fits[:, 1], fits[:, 2::2].T, fits[:, 3::2].T)


def is_list_of_pairs(contrast: Any) -> bool:
    return _is_sequence(contrast) and len(contrast) > 0 and all(map(_is_sequence, contrast))


def _is_sequence(given: Any) -> bool:
    return isinstance(given, list | tuple | np.ndarray)


def _covariates(given: Any, matrix: Matrix, samples: Indexes) -> dict[str, Doubles]:
    """From a data frame, a mapping of columns, an array with samples in rows, or one column."""
    if given is None:
        return {}
    if hasattr(given, "columns"):
        columns = {str(name): given[name] for name in given.columns}
    elif isinstance(given, Mapping) and all(np.iterable(each) for each in given.values()):
        columns = {str(name): each for name, each in given.items()}
    elif (cells := np.asarray(given, object)).ndim == 2:
        columns = {str(at): each for at, each in enumerate(cells.T, 1)}
    else:
        columns = {str(getattr(given, "name", None) or 1): given}
    standardised = {}
    for name, column in columns.items():
        labels, numbers = labels_by_sample(column, matrix, "covariates"), np.zeros(samples[-1] + 1)
        for sample in samples.tolist():
            try:
                numbers[sample] = float(labels[sample])
            except (TypeError, ValueError):
                numbers[sample] = np.nan
            if not np.isfinite(numbers[sample]):
                raise OptionError(
                    "covariates",
                    f"must be numbers, but '{name}' is '{labels[sample]}' for sample "
                    f"{matrix.sample(sample)}: code two categories as 0 and 1",
                )
        standardised[name] = (numbers - numbers[samples].mean()) / (numbers[samples].std() or 1)
    return standardised
