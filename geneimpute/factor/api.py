"""The `nmf` function."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..arrays import Mask
from ..core.codes import Missing
from ..core.intake import intake
from ..core.matrix import Matrix
from ..core.methods import MethodTable
from ..core.normalisation import has_depths
from ..core.runtime import Progress, Runtime, running
from ..errors import FallbackWarning, OptionError, some_of, warn_caller
from ..options import checked_options
from .preparation import Conversion, PreparationOptions
from .regularised import GNMF, MRCNMF
from .result import Factorisation
from .solvers import HALS, KL, MU, Fitter, Solution, Solver
from .sparse import keeping_sparse, staying_sparse
from .start import Factors, with_unit_columns
from .target import Target

SOLVERS: MethodTable[Solver[Any]] = MethodTable([HALS, MU, KL, GNMF, MRCNMF])
DEFAULT_SOLVER = HALS.name


def nmf(
    X: Any,
    rank: int,
    method: str = DEFAULT_SOLVER,
    *,
    missing: Missing = None,
    layer: str | None = None,
    log: bool | None = None,
    variable_genes: int | None = None,
    negatives: str | None = None,
    units: str | None = None,
    start: tuple[Any, Any] | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Factorisation:
    """Factorise a genes x samples matrix into metagenes: X ~ fit.W @ fit.H.

    Parameters
    ----------
    X : array, data frame, SciPy sparse matrix or AnnData
        Genes x samples; AnnData has its cells in rows, as usual. Gaps (NaN) are left out of the
        fit. float32 stays float32, and sparse data stays sparse under hals, mu and kl.
    rank : int
        The number of metagenes.
    method : {'hals', 'mu', 'kl', 'gnmf', 'mrcnmf'}
    missing : number or list of numbers, optional
        Those that mark gaps. By default, codes such as -999 are looked for; [] says there are none.
    layer : str, optional
        The AnnData layer to use in place of X.
    log : bool, optional
        True prepares for subtypes: it takes logs, unless the values are logs already, and those
        of counts allow for each sample's depth. False takes raw counts without a warning.
    variable_genes : int, optional
        Factorise only so many of the most variable genes. With `log`, 2,000 by default.
    negatives : {'refuse', 'centre', 'shift', 'split', 'exp2'}, optional
        Refuse them; keep what lies above each gene's mean, which is the default with `log`; shift
        each gene to start at zero; split it into its positive and negative parts; or undo log2.
    units : {'counts', 'linear', 'log2', 'ln', 'log10', 'proportion'}, optional
        What the values are. By default they are judged from the matrix.
    start : tuple of arrays, optional
        (W, H) to begin from, in place of `init`.
    threads : int, optional
        The result is the same for any number.
    seed : int
    progress : callable, optional
        Called with a stage's name, the steps done and the steps in all.
    **options
        max_iter, tol, init, the penalties l1 and l2, and others that docs/factorisation.md lists.

    Returns
    -------
    Factorisation

    Examples
    --------
    >>> import geneimpute as gi
    >>> from scipy.sparse import csr_array
    >>> fit = gi.nmf(csr_array([[3, 6, 0], [4, 8, 0], [0, 0, 2]]), rank=2)
    >>> fit.H.round(3).tolist()
    [[5.0, 10.0, 0.0], [0.0, 0.0, 2.0]]
    """
    solver = SOLVERS.named(method)
    fitter, preparing = solver.fitter(options), PreparationOptions(log, variable_genes, negatives)
    with running(threads, seed, progress) as run:
        data = Prepared.of(X, missing, layer, units, preparing, solver, run)
        rank = data.target.check_rank(rank)
        if start is None:
            solution = fitter.fit(data.target, rank, run)
        else:
            factors = _given_factors(start, data.target, rank)
            solution = solver.solve(data.target, factors, fitter.settings, run)
    fit = data.result(fitter, solution, run)
    fitter.warn_unless([fit.converged])
    if not fit.coefficients.any() and options.keys() & {"l1", "l2"}:
        warn_caller(FallbackWarning("every metagene is zero: lower l1 and l2"))
    return fit


@dataclass(frozen=True)
class Prepared:
    """The user's matrix, and what is factorised in its place."""

    matrix: Matrix
    preparation: Conversion
    target: Target

    @classmethod
    def of(
        cls,
        X: Any,
        missing: Missing,
        layer: str | None,
        units: str | None,
        options: PreparationOptions,
        solver: Solver[Any],
        run: Runtime,
    ) -> "Prepared":
        options = checked_options(PreparationOptions, asdict(options), "nmf")
        obstacle = solver.name if solver.dense_copies else options.obstacle
        matrix = intake(keeping_sparse(X, layer, run.threads), units, missing)
        matrix = staying_sparse(matrix, obstacle, max(solver.dense_copies, 3))
        if options.log is None and needs_logs(matrix, solver):
            message = (
                "these are raw counts, so squared error follows the depth of sequencing and the "
                "few largest genes. For subtypes, set `log=True`; for single cells, use "
                "`programs`; to factorise them as they are, set `log=False`"
            )
            warn_caller(FallbackWarning(message))
        preparation = Conversion.learn(matrix, options, run)
        target = Target(preparation.apply(matrix, run), run, split=preparation.rule == "split")
        if target.has_gaps:
            gaps: Any = np.isnan(matrix.values)
            warn_of(gaps.all(1), matrix.gene, "gene(s) with no observed value get zero loadings")
            warn_of(gaps.all(0), matrix.sample, "sample(s) with no observed value count as average")
        warn_of(target.zero_samples, matrix.sample, "all-zero sample(s) get no cluster")
        return cls(matrix, preparation, target)

    def result(self, fitter: Fitter, solution: Solution, run: Runtime) -> Factorisation:
        dtype, exponent = self.target.values.dtype, self.target.exponent
        w, h = with_unit_columns(solution.w, solution.h)
        h[:, self.target.zero_samples] = 0  # a graph or an anchor would lend them others' values
        outliers, noise = solution.outliers, solution.noise
        if outliers is not None and exponent:
            outliers = np.ldexp(outliers, exponent)
        with np.errstate(over="ignore"):
            losses = np.ldexp([*solution.losses.values()], fitter.solver.degree * exponent)
        return Factorisation(
            method=fitter.solver.name,
            parameters=asdict(fitter.settings),
            loadings=w.astype(dtype, order="C", copy=False),
            coefficients=np.ldexp(h, exponent).astype(dtype, order="C"),
            loss_history=losses,
            loss_iterations=np.array([*solution.losses], np.intp),
            converged=solution.converged,
            outlier_values=None if outliers is None else outliers.astype(dtype, copy=False),
            noise=None if noise is None else float(np.ldexp(noise, exponent)),
            details=solution.details,
            genes=self.matrix.genes,
            samples=self.matrix.samples,
            non_negative=self.preparation,
            seed=run.seed,
            codes=self.matrix.codes,
        )


def needs_logs(matrix: Matrix, solver: Solver[Any]) -> bool:
    """Whether squared error would be taken of raw counts."""
    return solver.degree == 2 and has_depths(matrix)


def warn_of(lines: Mask, name: Callable[[int], str], problem: str) -> None:
    """If there are any such genes or samples."""
    if names := [name(index) for index in np.flatnonzero(lines).tolist()]:
        warn_caller(FallbackWarning(f"{len(names)} {problem}: {some_of(names)}"))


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
