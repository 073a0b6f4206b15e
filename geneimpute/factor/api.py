"""The `nmf` function."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..errors import ConvergenceWarning, FallbackWarning, OptionError, some_of
from ..matrix import Matrix, as_matrix
from ..options import Option
from ..runtime import Progress, Runtime, running
from .method import FitOptions, Solution, Solver
from .negatives import NonNegative
from .result import Factorisation
from .start import Factors, starting_factors, with_unit_columns
from .table import DEFAULT_SOLVER, solver_named
from .target import Target

RANK = Option("rank", int, minimum=1)


def nmf(
    X: Any,
    rank: int,
    method: str = DEFAULT_SOLVER,
    *,
    negatives: str = "refuse",
    start: tuple[Any, Any] | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Factorisation:
    """Factorise a genes x samples matrix into `rank` metagenes: X ~ fit.W @ fit.H.

    Gaps (NaN) are left out of the fit. float32 stays float32. The result is the same at any
    thread count.

    method: hals, mu, kl, gnmf or mrcnmf. docs/factorisation.md lists each one's `options`, which
        include max_iter, tol and init.
    negatives: refuse them, 'shift' each gene to start at zero, 'split' each gene into its
        positive and negative parts, or undo log2 with 'exp2'.
    start: (W, H) to begin from, in place of `init`.
    """
    solver = solver_named(method)
    settings = solver.settings(options)
    rank = RANK.check(rank)
    data = Prepared.of(X, negatives)
    data.target.check_rank(rank)
    with running(threads, seed, progress) as run:
        if start is None:
            factors = starting_factors(data.target, rank, settings.init, run)
        else:
            factors = _given_factors(start, data.target, rank)
        solution = solver.solve(data.target, factors, settings, run)
    fit = data.result(solver, settings, solution, run)
    warn_unconverged(solver, settings, [fit.converged])
    return fit


@dataclass(frozen=True)
class Prepared:
    """The user's matrix, and what is factorised in its place."""

    matrix: Matrix
    non_negative: NonNegative
    target: Target

    @classmethod
    def of(cls, X: Any, negatives: str) -> "Prepared":
        matrix = as_matrix(X)
        non_negative = NonNegative.learn(negatives, matrix.values)
        target = Target(non_negative.apply(matrix))
        if target.has_gaps:
            _warn_of_empty_lines(matrix)
        return cls(matrix, non_negative, target)

    def result(
        self, solver: Solver[Any], settings: FitOptions, solution: Solution, run: Runtime
    ) -> Factorisation:
        dtype, exponent = self.target.values.dtype, self.target.exponent
        w, h = with_unit_columns(solution.w, solution.h)
        outliers, noise = solution.outliers, solution.noise
        with np.errstate(over="ignore"):
            losses = np.ldexp([*solution.losses.values()], solver.degree * exponent)
        return Factorisation(
            method=solver.name,
            parameters=asdict(settings),
            loadings=w.astype(dtype, order="C", copy=False),
            coefficients=np.ldexp(h, exponent).astype(dtype, order="C"),
            loss_history=losses,
            loss_iterations=np.array([*solution.losses], np.intp),
            converged=solution.converged,
            outlier_values=None if outliers is None else np.ldexp(outliers, exponent).astype(dtype),
            noise=None if noise is None else float(np.ldexp(noise, exponent)),
            details=solution.details,
            genes=self.matrix.genes,
            samples=self.matrix.samples,
            non_negative=self.non_negative,
            seed=run.seed,
        )


def warn_unconverged(solver: Solver[Any], settings: FitOptions, converged: list[bool]) -> None:
    """With a tolerance of 0 the user has asked for every iteration, so the limit is no news."""
    if settings.tol > 0 and not all(converged):
        which = f" in {converged.count(False)} of {len(converged)} runs" * (len(converged) > 1)
        warnings.warn(
            f"{solver.name} did not converge in {settings.max_iter} iterations{which}: "
            "raise max_iter",
            ConvergenceWarning,
            stacklevel=3,
        )


def _warn_of_empty_lines(matrix: Matrix) -> None:
    gaps = np.isnan(matrix.values)
    for axis, kind, name, outcome in (
        (1, "gene", matrix.gene, "get zero loadings"),
        (0, "sample", matrix.sample, "are taken to be average"),
    ):
        if empty := [name(index) for index in np.flatnonzero(gaps.all(axis=axis)).tolist()]:
            warnings.warn(
                f"{len(empty)} {kind}(s) with no observed value {outcome}: {some_of(empty)}",
                FallbackWarning,
                stacklevel=4,
            )


def _given_factors(start: Any, target: Target, rank: int) -> Factors:
    genes, samples = target.values.shape
    wanted = f"must be (W, H): non-negative, {genes} x {rank} and {rank} x {samples}"
    try:
        w, h = (np.asarray(factor, np.float64) for factor in start)
    except (TypeError, ValueError):
        raise OptionError("start", wanted) from None
    if (w.shape, h.shape) != ((genes, rank), (rank, samples)):
        raise OptionError("start", f"{wanted}, not {w.shape} and {h.shape}")
    if not all(factor.min() >= 0 and 0 < factor.max() < np.inf for factor in (w, h)):
        raise OptionError("start", f"{wanted}, finite, and not all zero")
    # A start for rescaled data is rescaled too, or it could overflow as the data would have.
    shift = np.frexp(w.max())[1] if target.exponent else 0
    return np.ldexp(w, -shift), np.ldexp(h, shift - target.exponent)
