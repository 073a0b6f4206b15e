"""What is to be tested, checked against the design, and laid out for the kernel."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr, solve_triangular

from ..arrays import Doubles, Indexes, Mask
from ..errors import InputError, OptionError
from .contrasts import Contrast
from .formula import LinearModel, Sheet

# A column, scaled to a largest entry of 1, with less than this left depends on the others.
DEPENDENT = 1e-9
# Headings that name the individual from which a sample came.
SUBJECT_HEADING = re.compile(
    r"(.*[\W_])?(subject|patient|donor|individual|participant|animal|mouse|rat|pair|"
    r"bio(logical)?[\W_]?rep(licate)?)s?([\W_]?(id|no|number))?\W*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Basis:
    """A model's columns, rewritten so that each coefficient is the mean of one sample.

    Other samples' means are sums of a few of those. So `loadings`, samples x coefficients, is
    sparse and well scaled however the model was written. `spanning` has those samples' rows.
    """

    loadings: Doubles
    spanning: Doubles
    scales: Doubles

    @classmethod
    def of(cls, columns: Doubles) -> "Basis":
        scales = np.abs(columns).max(axis=0, initial=0)
        scales[scales == 0] = 1
        scaled = columns / scales
        triangle, order = qr(scaled.T, mode="r", pivoting=True)
        rank = np.count_nonzero(np.abs(triangle.diagonal()) > DEPENDENT)
        loadings = solve_triangular(triangle[:rank, :rank], triangle[:rank]).T[order.argsort()]
        loadings[np.abs(loadings) < DEPENDENT] = 0
        # Taking the rarest coefficients first keeps the Cholesky factor sparse.
        rarest = np.count_nonzero(loadings, axis=0).argsort(kind="stable")
        return cls(loadings[:, rarest], scaled[order[rarest]], scales)

    @property
    def rank(self) -> int:
        return len(self.spanning)

    @property
    def independent(self) -> Doubles:
        """Those rows, in the columns' own units."""
        return self.spanning * self.scales

    def rewritten(self, rows: Doubles) -> Doubles | None:
        """Combinations of the columns as those of the coefficients; None if they are no such."""
        wanted = rows / self.scales
        weights = np.asarray(np.linalg.lstsq(self.spanning.T, wanted.T, rcond=None)[0].T, float)
        errors = np.abs(weights @ self.spanning - wanted).max(axis=1)
        return weights if (errors <= 1e-6 * np.abs(wanted).max(axis=1)).all() else None


@dataclass(frozen=True)
class KernelLayout:
    """The fields of gi_design, in csrc/abundance.h."""

    starts: Indexes
    terms: Indexes
    loadings: Doubles
    columns: Indexes
    rows: Indexes
    places: NDArray[np.int32]
    sample_groups: Indexes
    subject_groups: Indexes

    @classmethod
    def of(cls, loadings: Doubles, groups: Indexes, subjects: Indexes | None) -> "KernelLayout":
        """A subject counts to the first group in which it has a sample."""
        members = indicators(subjects) if subjects is not None else loadings[:, :0]
        design = np.column_stack([members, loadings, indicators(groups), np.ones(groups.size)])
        samples, terms = np.nonzero(design)
        starts = samples.searchsorted(np.arange(groups.size + 1))
        used = (design != 0).astype(np.float32)
        # Two coefficients are linked if some sample has both.
        pattern = np.eye(design.shape[1], dtype=bool) | (used.T @ used > 0)
        # Eliminating a coefficient links all the later ones that it is linked to.
        for at in range(len(pattern)):
            later = at + np.flatnonzero(pattern[at, at:])
            pattern[later[:, None], later] = True
        columns, rows = np.nonzero(np.triu(pattern))
        places = np.zeros(pattern.shape, np.int32)
        places[columns, rows] = places[rows, columns] = np.arange(rows.size)
        return cls(
            starts,
            terms.copy(),
            design[samples, terms],
            columns.searchsorted(np.arange(len(pattern) + 1)),
            rows.copy(),
            places,
            groups,
            np.where(members, groups[:, None], groups.max()).min(axis=0),
        )

    def padded(self, rows: Doubles) -> Doubles:
        """Combinations of the basis' coefficients, as those of all coefficients."""
        before = self.subject_groups.size
        return np.pad(rows, ((0, 0), (before, len(self.places) - before - rows.shape[1])))


def indicators(numbers: Indexes) -> Doubles:
    """Samples x labels: 1 where the sample has the label."""
    return 1.0 * (numbers[:, None] == np.arange(numbers.max() + 1))


@dataclass(frozen=True)
class StudyPlan:
    """`tests` has, for each contrast, independent combinations of the basis' coefficients.

    compared: contrasts x groups, those that the contrast weighs.
    notes: what the user should know of how the design was read.
    """

    model: LinearModel
    contrasts: list[Contrast]
    basis: Basis
    tests: list[Doubles]
    groups: Indexes
    group_names: list[str]
    compared: Mask
    subjects: Indexes | None
    layout: KernelLayout
    notes: list[str]

    @classmethod
    def of(
        cls, model: LinearModel, contrasts: list[Contrast], sheet: Sheet, subjects: Any
    ) -> "StudyPlan":
        """`subjects` is False if the user says that there are none."""
        basis = Basis.of(model.columns)
        tests = [_estimable(contrast, model, basis) for contrast in contrasts]
        if basis.rank == model.samples.size:
            raise InputError(
                f"the terms {_listed(model.terms)} use up all {basis.rank} samples, so none is "
                "left to measure the noise: drop a term, or add samples"
            )
        # Each sample's weight in the least-squares estimates.
        spread = np.linalg.pinv(basis.loadings)
        influences = [rows @ spread for rows in tests]
        influences = [each / np.abs(each).max(axis=1, keepdims=True) for each in influences]
        groups, names = model.groups(np.vstack([each.rows for each in contrasts]))
        compared = np.array([np.abs(each @ indicators(groups)).max(axis=0) for each in influences])
        compared = (compared > 1e-6) | (compared <= 1e-6).all(axis=1, keepdims=True)
        numbers, notes = None, []
        if subjects is None:
            notes = _unused_subjects(sheet, model, basis, np.vstack(influences))
        elif subjects is not False:
            weights = dict(zip(contrasts, influences, strict=True))
            numbers = _random_subjects(_subject_numbers(sheet, subjects, model), basis, weights)
        layout = KernelLayout.of(basis.loadings, groups, numbers)
        return cls(model, contrasts, basis, tests, groups, names, compared, numbers, layout, notes)


def _listed(terms: Any, word: str = "and") -> str:
    return f" {word} ".join(f"'{term}'" for term in terms)


def _estimable(contrast: Contrast, model: LinearModel, basis: Basis) -> Doubles:
    """The contrast's independent rows, in the basis; or an error that names the terms at fault."""
    if not (rows := contrast.rows[contrast.rows.any(axis=1)]).size:
        raise OptionError("contrast", f"'{contrast.name}' compares nothing")
    if (weights := basis.rewritten(rows)) is not None:
        sizes = np.abs(weights).max(axis=1, keepdims=True)
        return weights if len(weights) == 1 else Basis.of(weights / sizes).independent
    tested = [set(term.split(":")) for term, at in model.terms.items() if rows[:, at].any()]
    # An interaction's main effects belong to it.
    others = {
        term: at
        for term, at in model.terms.items()
        if not any(set(term.split(":")) <= each for each in tested)
    }

    def estimable_with(terms: list[str]) -> bool:
        dropped = [at for term in others if term not in terms for at in others[term]]
        columns, kept = (np.delete(each, dropped, axis=1) for each in (model.columns, rows))
        return Basis.of(columns).rewritten(kept) is not None

    if not estimable_with([]):
        own = _listed([term for term in model.terms if term not in others])
        raise InputError(
            f"the design cannot estimate '{contrast.name}': the samples lack a combination of "
            f"levels, or a second value, that {own} needs. Simplify the formula, or compare groups "
            "that have samples"
        )
    causes = _listed([term for term in others if not estimable_with([term])], "or")
    raise InputError(
        f"the design is confounded: '{contrast.name}' cannot be told apart from "
        f"{causes or _listed(others, 'together with')}"
    )


def _subject_numbers(sheet: Sheet, given: Any, model: LinearModel) -> Indexes:
    """From 0. A sample without a label is a subject of its own."""
    codes = sheet.labels(given, "subjects").cat.codes.to_numpy(np.intp)[model.samples]
    return np.unique(np.where(codes < 0, -1 - model.samples, codes), return_inverse=True)[1]


def _freedom(subjects: Indexes, basis: Basis) -> tuple[int, int]:
    """The degrees of freedom that are left within subjects, and between them."""
    if subjects.max() + 1 == subjects.size:
        return 0, subjects.size - basis.rank
    members = indicators(subjects)
    means = (members / members.sum(axis=0)).T @ basis.loadings
    rank = members.shape[1] + np.linalg.matrix_rank(basis.loadings - means[subjects], 1e-8)
    return subjects.size - rank, rank - basis.rank


def _random_subjects(
    subjects: Indexes, basis: Basis, influences: dict[Contrast, Doubles]
) -> Indexes | None:
    """None if the model has no need of their effects, or could not tell them from the noise."""
    within, between = _freedom(subjects, basis)
    for contrast, weights in influences.items():
        if not between and np.abs(weights @ indicators(subjects)).max() > 1e-6:
            raise InputError(
                f"the design is confounded: '{contrast.name}' cannot be told apart from the "
                "subjects, as it has no two subjects that are alike in the other terms"
            )
    return subjects if within and between else None


def _unused_subjects(
    sheet: Sheet, model: LinearModel, basis: Basis, influences: Doubles
) -> list[str]:
    """Stop if a column of the sheet shows repeats that would pass for independent samples."""
    notes = []
    for heading in filter(SUBJECT_HEADING.fullmatch, sheet.headings()):
        subjects = _subject_numbers(sheet, heading, model)
        if not all(_freedom(subjects, basis)):
            continue
        shown = f"column '{heading}' has {subjects.max() + 1} labels for {subjects.size} samples"
        # The estimates' variance if a subject's samples were copies, over that if independent.
        by_subject = influences @ indicators(subjects)
        ratios = (by_subject**2).sum(axis=1) / (influences**2).sum(axis=1)
        if ratios.max() > 1 + 1e-6:
            raise OptionError(
                "subjects",
                f"is needed: the {shown}, and repeats that count as independent give false hits. "
                f"Pass `subjects={heading}`, or `subjects=False` if the samples are independent",
            )
        if ratios.min() < 1 - 1e-6:
            notes.append(
                f"The {shown}. If samples that share one are from the same individual, "
                f"`subjects={heading}` will find more."
            )
    return notes
