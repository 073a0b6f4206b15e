"""The `biclusters` function and its result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Indexes
from ..core.codes import Missing
from ..core.intake import intake
from ..core.matrix import Matrix
from ..core.methods import Declaration, MethodTable
from ..core.normalisation import Normalisation
from ..core.runtime import Progress, running
from ..core.survey import survey
from ..errors import InputError, OptionError, warn_caller
from ..factor.result import plain_names
from ..imputation.problem import check_fillable
from ..options import Option
from .annealing import AnnealingOptions, by_annealing
from .search import Block, BlockSearch, SearchOptions, agreement, by_deletion


@dataclass(frozen=True, repr=False, eq=False)
class Bicluster:
    """Genes that move together in some samples: an item of what `biclusters` returns.

    Attributes
    ----------
    rows, columns : array of int
        Positions in the matrix.
    genes, samples : list
        Their names, or the positions if the matrix has none.
    residue : float
        The mean squared residue of the observed cells.
    gaps : int
        The cells that are missing.
    variance : float
        The mean squared deviation from each gene's mean in the block.
    score : float
        The log of the odds against unrelated genes. At or below 0, chance explains the block.
    correlation : float
        The mean correlation between its genes, over its samples; 0 if none of them varies.
    normalisation : Normalisation
        What was done to the values first. The figures are of its result.
    """

    rows: Indexes
    columns: Indexes
    genes: list[Any]
    samples: list[Any]
    residue: float
    gaps: int
    variance: float
    score: float
    correlation: float
    normalisation: Normalisation

    @property
    def volume(self) -> int:
        return len(self.rows) * len(self.columns)

    def figures(self) -> dict[str, Any]:
        names = "volume", "gaps", "residue", "variance", "score", "correlation"
        sizes = {"genes": len(self.rows), "samples": len(self.columns)}
        return sizes | {name: getattr(self, name) for name in names}

    def __repr__(self) -> str:
        return (
            f"Bicluster({len(self.rows)} genes x {len(self.columns)} samples, "
            f"residue={self.residue:.4g}, score={self.score:.0f}, "
            f"correlation={self.correlation:.2f})"
        )


@dataclass(frozen=True, repr=False, eq=False)
class Biclusters(Sequence[Bicluster]):
    """A sequence of at least one Bicluster, the best first. `shape` is that of the matrix."""

    blocks: tuple[Bicluster, ...]
    method: str
    delta: float
    parameters: dict[str, Any]
    shape: tuple[int, int]
    warnings: tuple[str, ...]
    seed: int

    def __len__(self) -> int:
        return len(self.blocks)

    def __getitem__(self, index: Any) -> Any:
        return self.blocks[index]

    def summary(self) -> pd.DataFrame:
        """A row of figures for each bicluster, numbered from 1."""
        numbers = pd.RangeIndex(1, len(self) + 1, name="bicluster")
        return pd.DataFrame([block.figures() for block in self], numbers)

    def members(self) -> pd.DataFrame:
        """A row for each gene and each sample of each bicluster."""
        rows = [
            (number, kind, name, block.residue, block.volume)
            for number, block in enumerate(self, 1)
            for kind, names in (("gene", block.genes), ("sample", block.samples))
            for name in names
        ]
        return pd.DataFrame(rows, columns=["bicluster", "kind", "name", "residue", "volume"])

    def to_dict(self) -> dict[str, Any]:
        """The facts as JSON would hold them."""
        return {
            "method": self.method,
            "delta": self.delta,
            "parameters": self.parameters,
            "genes": self.shape[0],
            "samples": self.shape[1],
            **self[0].normalisation.to_dict(),
            "seed": self.seed,
            "biclusters": [
                block.figures()
                | plain_names({"genes": block.genes, "samples": block.samples})
                | {"rows": block.rows.tolist(), "columns": block.columns.tolist()}
                for block in self
            ],
        }

    def __repr__(self) -> str:
        title = f"{len(self)} bicluster(s) by {self.method}, with delta = {self.delta:.4g}"
        table = self.summary().reset_index().to_string(index=False, float_format=_shown)
        return "\n".join([str(self[0].normalisation), title, table])


def _shown(figure: float) -> str:
    return f"{figure:.0f}" if 1000 <= abs(figure) < 1e12 else f"{figure:.4g}"


@dataclass(frozen=True)
class Searcher(Declaration[Any]):
    search: Callable[[BlockSearch, Any], Iterator[Block]]


METHODS = MethodTable(
    [
        Searcher("annealing", "Simulated annealing.", AnnealingOptions, by_annealing),
        Searcher("deletion", "Cheng and Church's node deletion.", SearchOptions, by_deletion),
    ]
)
METHOD = Option("method", str, "annealing", "The search.", choices=tuple(METHODS))
DELTA = Option(
    "delta",
    float,
    help="The highest mean squared residue; by default a third of the median gene's variance.",
    optional=True,
    above=0,
    maximum=1e300,
)
COUNT = Option("count", int, 10, "How many biclusters.", minimum=1)


def biclusters(
    X: Any,
    delta: float | None = None,
    count: int = COUNT.default,
    method: str = METHOD.default,
    *,
    units: str | None = None,
    missing: Missing = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **options: Any,
) -> Biclusters:
    """Find blocks of genes that rise and fall together in some samples, the best first.

    Gaps are left out of every sum. The result is the same at any thread count.

    Parameters
    ----------
    X : array, data frame or AnnData
        Genes by samples, as logs or counts, with NaN for a gap.
    delta : float, optional
        The highest mean squared residue of a block, in the squared units of the logs. By default, a
        third of the median gene's variance.
    count : int
        How many blocks to find. If there are fewer, a warning says so.
    method : {"annealing", "deletion"}
        Annealing seeks correlated genes. Deletion is Cheng and Church's (2000) search for a low
        residue, which flat genes have too.
    units : {'counts', 'linear', 'log2', 'ln', 'log10', 'proportion'}, optional
        By default they are judged from the matrix. Counts become logs that allow for depth.
    missing : number or list of numbers, optional
        Those that mark gaps. By default, codes such as -999 are looked for; [] says there are none.
    threads : int, optional
        By default, every core that the process may use.
    seed : int
        Of annealing's random choices.
    progress : callable, optional
        Called with the name of a stage, the steps done and the steps in all.
    **options
        `min_genes` and `min_samples` (3) are the smallest block, and `alpha` (1.2) sets how many
        lines deletion removes at once. Annealing also has `min_correlation` (0.5), which the mean
        correlation among a block's genes exceeds; `anchors` (4096), the cells tried as a nucleus;
        `starts` (4), the full chains for each block; and their `stages` (20), `temperature` (0.3)
        and `cooling` (0.8).

    Returns
    -------
    Biclusters
        A sequence of at least one `Bicluster`, in order of falling score.

    Examples
    --------
    >>> import numpy as np, geneimpute as gi
    >>> X = np.random.default_rng(0).normal(size=(200, 20))
    >>> X[:30, :8] = 0.1 * X[:30, :8] + np.linspace(-1, 1, 8)
    >>> (block,) = gi.biclusters(X, count=1)
    >>> len(block.genes), block.samples, block.correlation > 0.9
    (30, [0, 1, 2, 3, 4, 5, 6, 7], True)
    """
    method, delta, count = METHOD.check(method), DELTA.check(delta), COUNT.check(count)
    settings = METHODS[method].settings(options)
    matrix = intake(X, units, missing, threads=threads)
    normalisation = Normalisation.learn(matrix)
    least = f"at least {settings.min_genes} genes and {settings.min_samples} samples"
    found: list[Bicluster] = []
    with running(threads, seed, progress) as run:
        values = normalisation.without_faint_genes(matrix, run).astype(np.float64, copy=False)
        facts = survey(values, run)
        genes, samples = np.count_nonzero(facts.gene_counts), np.count_nonzero(facts.sample_counts)
        if genes < settings.min_genes or samples < settings.min_samples:
            raise InputError(
                f"the matrix has values in {genes} gene(s) and {samples} sample(s), but a "
                f"bicluster needs {least} (min_genes, min_samples)"
            )
        check_fillable(facts)
        search = BlockSearch(values, facts, delta, settings, run)
        for block in METHODS[method].search(search, settings):
            if block.exists:
                found.append(_described(block, matrix, search, normalisation))
                run.tick("finding biclusters", len(found), count)
            if len(found) == count:
                break

    found.sort(key=lambda block: -block.score)
    correlated = ""
    if isinstance(settings, AnnealingOptions) and settings.min_correlation:
        correlated = f" and a mean correlation over {settings.min_correlation:g} (min_correlation)"
    if not found:
        raise OptionError(
            "delta",
            f"of {search.delta:.3g} was met by no block of {least} with enough observed cells"
            f"{correlated}: raise it (the median gene's variance is {search.typical_variance:.3g})",
        )
    cautions = []
    if len(found) < count:
        cautions.append(
            f"found {len(found)} of the {count} biclusters asked for: the other cells gave no "
            f"block of {least} within a delta of {search.delta:.3g}{correlated}"
        )
        warn_caller(UserWarning(cautions[0]))
    shape = values.shape[0], values.shape[1]
    return Biclusters(
        tuple(found), method, search.delta, asdict(settings), shape, tuple(cautions), run.seed
    )


def _described(
    block: Block, matrix: Matrix, search: BlockSearch, normalisation: Normalisation
) -> Bicluster:
    genes = agreement(search.cells(block))
    return Bicluster(
        block.rows,
        block.columns,
        _names(matrix.genes, block.rows),
        _names(matrix.samples, block.columns),
        residue=block.residue * search.unit,
        gaps=genes.gaps,
        variance=genes.variance,
        score=block.score,
        correlation=genes.correlation,
        normalisation=normalisation,
    )


def _names(names: Sequence[Any] | None, positions: Indexes) -> list[Any]:
    return (positions if names is None else pd.Index(names).take(positions)).tolist()
