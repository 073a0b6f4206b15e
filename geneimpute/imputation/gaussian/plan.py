"""The options, the genes that the model is fitted on, and the memory that a job needs."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from ...arrays import Indexes
from ...core.design import Design
from ...core.survey import Survey
from ...core.units import Units
from ...missingness.batches import MOST_SAMPLES
from ...options import option
from ..problem import check_fillable
from .covariance import HIGHEST_RANK, MOST_FULL_COLUMNS
from .rows import SEGMENT, segment_edges
from .trial import BATCH_CELLS

# The model is fitted on a sample of genes, which is what keeps its cost linear.
MOST_SAMPLED_GENES = 32_768
# Enough for 20,000 genes by 10,000 samples. The sample and its residuals then take 1.2 GB.
MOST_SAMPLED_CELLS = 200_000_000
# With more than so many samples for each gene, the samples stay the rows even under a limit.
WIDEST_TURNED = 16
# Other genes are filled so many cells at a time, but in at least so many genes for each thread.
BLOCK_CELLS, GENES_PER_THREAD = 1 << 21, 128


@dataclass(frozen=True)
class GaussianOptions:
    local: ClassVar[bool] = False

    ridge: float | None = option(
        None, "Added to each variance, in multiples of the noise.", minimum=0
    )
    scale: str | None = option(
        None,
        "Model the values as they are, or on a log-like scale.",
        choices=("linear", "log"),
    )
    censored: bool | None = option(None, "Whether values go missing because they are low.")
    max_iter: int = option(
        100, "Most iterations of EM, before it takes in the cells that it hid.", minimum=1
    )
    standard_errors: bool = option(False, "Report a standard error for each fill.")


@dataclass(frozen=True)
class AutoOptions(GaussianOptions):
    local: ClassVar[bool] = True


def orientations(
    shape: tuple[int, ...], options: GaussianOptions
) -> list[tuple[bool, GaussianOptions]]:
    """Whether to transpose the matrix, and the options, to be tried until a fit succeeds.

    The model's rows lie along the long axis, since many short rows teach it the most. But under a
    detection limit they are the genes, whose level and spread decide how low their gaps lie. A
    limit that does not show that way round was chance.
    """
    wide = shape[0] < shape[1]
    return [(wide, options), (not wide, options), (wide, replace(options, censored=False))]


@dataclass(frozen=True)
class Plan:
    """`survey` is that of the matrix, perhaps `transposed`. It is fitted on the rows `genes`.

    A matrix that is not in memory has `units` only if they were given; those genes then tell them.
    """

    survey: Survey
    genes: Indexes
    design: Design
    units: Units | None
    transposed: bool
    options: GaussianOptions
    clip: bool

    @property
    def turned(self) -> bool:
        """Whether the rows lie along the short axis, as in the second of the `orientations`."""
        rows, columns = self.survey.gene_counts.size, self.survey.sample_counts.size
        return rows < columns or (rows == columns and self.transposed)

    @property
    def may_turn(self) -> bool:
        rows, columns = self.survey.observed_shape
        return not self.turned and rows == self.genes.size and rows <= WIDEST_TURNED * columns

    @classmethod
    def of(
        cls,
        survey: Survey,
        design: Design,
        units: Units | None,
        transposed: bool,
        options: GaussianOptions,
        clip: bool,
        most: int | None = None,
    ) -> "Plan":
        """On up to `most` genes: whole segments, one drawn from each equal part of the matrix."""
        check_fillable(survey)
        clip &= units is None or units.have_a_floor(survey.lowest)
        genes = np.flatnonzero(survey.gene_counts)
        count = sample_size(most or MOST_SAMPLED_GENES, survey.observed_shape[1])
        if genes.size > count:
            edges = segment_edges(genes)
            parts = max((edges.size - 1) * count // genes.size, 1)
            bounds = np.arange(parts + 1) * (edges.size - 1) // parts
            drawn = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
            genes = np.concatenate([genes[edges[at] : edges[at + 1]] for at in drawn])
        return cls(survey, genes, design, units, transposed, options, clip)


def sample_size(most: int, samples: int) -> int:
    return min(most, MOST_SAMPLED_GENES, max(MOST_SAMPLED_CELLS // samples, samples))


def block_genes(samples: int, threads: int) -> int:
    """Whole segments, and at least one."""
    return max(BLOCK_CELLS // samples, GENES_PER_THREAD * threads, SEGMENT) // SEGMENT * SEGMENT


def working_bytes(
    fitted: int, filled: int, samples: int, missing: float, threads: int, itemsize: int
) -> float:
    """A bound on the memory to fit on so many genes, and then to fill so many at a time.

    `itemsize` is the bytes in a cell of the source, or 0 if the genes need no copy of their own.
    """
    fitted = sample_size(fitted, samples)
    rank = samples if samples <= MOST_FULL_COLUMNS else HIGHEST_RANK
    normal = 14e6 + 96 * (samples + 80) * rank + threads * (1e5 + samples * (700 + 600 * missing))
    pool = fitted * (samples * (2 + 44 * missing) + 2 * min(samples, 768) + 250)
    search = 6 * min(samples, MOST_SAMPLES) ** 2
    trial = 500 * min(BATCH_CELLS, fitted * samples * missing)
    fitting = fitted * samples * (4 + itemsize + 20 * missing) + search + trial
    block = min(filled, block_genes(samples, threads))
    filling = filled * samples * 3 * itemsize + block * (samples * (8 + 200 * missing) + 250)
    return normal + pool + max(fitting, filling)
