"""Fill a new sample's gene from its donors, which the training samples have chosen once for all."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..._kernels import listed
from ..._kernels.correlated import CorrelatedGenes
from ...arrays import Doubles, Indexes, Singles
from ...core.jobs import in_bands
from ...core.model_file import expect, expect_array, expect_rows, storable
from ...core.runtime import Runtime
from ...neighbours.search import LONGEST_LIST, SPARE_ENTRIES, nearest_genes
from .base import FilledCohort, NewSamples, Transfer
from .learning import learn_loadings
from .loadings import Loadings

# For methods that have no such options: what lls most often chooses on the public sets.
USUAL_DONORS, USUAL_RIDGE = 100, 30.0
SPECTRUM_SAMPLE = (2000, 200)


@storable("Donors")
@dataclass(frozen=True, eq=False)
class Donors(Transfer):
    """A gene's distances do not involve the sample that it lacks, so its neighbours are kept."""

    runs: ClassVar[str | None] = "knn"

    lists: np.ndarray
    distances: Doubles

    @classmethod
    def of(cls, cohort: FilledCohort, run: Runtime) -> "Donors | None":
        options = cohort.chosen
        # Long enough that k are left when half of a sample is missing.
        depth = min(3 * options["k"] + 10, LONGEST_LIST - SPARE_ENTRIES, len(cohort.values) - 1)
        others = options.get("donors") == "gene" or options.get("max_missing", 1) < 1
        if others or options["search_genes"] or depth < options["k"]:
            return None
        lists, distances = nearest_genes(cohort.values, depth, run)
        return cls(lists.astype(np.int32), distances)

    def fill(self, new: NewSamples, run: Runtime) -> None:
        """A gap with fewer than k donors is left."""
        genes, uniform = np.flatnonzero(new.wanted), new.options.get("weights") == "uniform"
        donors = self.lists, self.distances, new.options["k"], uniform
        listed.average(new.values.copy(), genes, *donors, new.values, run.threads)

    def check(self, genes: int, options: dict[str, Any]) -> None:
        _check_lists(self.lists, genes)
        expect_array(self.distances, "the donors' distances", self.lists.shape, np.float64)
        expect(isinstance(options["k"], int), "k")


@storable("LocalRegression")
@dataclass(frozen=True, eq=False)
class LocalRegression(Transfer):
    """Each gene's least squares on its donors, whose own gaps `first` fills beforehand.

    With D the donors' and g the gene's deviations from the donors' mean, the weights are
    1 / k + D (D'D + ridge I)^-1 g.
    """

    runs: ClassVar[str | None] = "lls"

    first: Loadings
    lists: np.ndarray
    weights: Singles

    @classmethod
    def of(cls, cohort: FilledCohort, run: Runtime) -> "LocalRegression | None":
        """It follows the options `k`, `ridge` and `similarity`. Published forms run themselves."""
        options, values = cohort.chosen, cohort.values
        k = min(options.get("k") or USUAL_DONORS, LONGEST_LIST - SPARE_ENTRIES, len(values) - 1)
        published = options.get("form") == "published" or options.get("donors") == "complete"
        if published or options.get("center") is False or k < 2 or values.shape[1] < 3:
            return None
        lists: Indexes
        if options.get("similarity") == "correlation":
            index = CorrelatedGenes(values, True, run.threads, run.isa)
            lists = index.most_correlated(np.arange(len(values)), k)
        else:
            lists = nearest_genes(values, k, run)[0]
        ridge = USUAL_RIDGE if options.get("ridge") is None else options["ridge"]
        ridge = (ridge + 1e-6) * typical_variance(values) + 1e-12 * values.var() + 1e-300
        # A gene gathers all of its donors' values, so one may be a band's worth.
        shape = len(values), k * values.shape[1]
        bands = in_bands(lambda at: _slopes(values[at], values[lists[at]], ridge), shape, run, 1)
        first = learn_loadings(replace(cohort, given={}, chosen={}), run)
        return cls(first, lists.astype(np.int32), np.concatenate(bands))

    def fill(self, new: NewSamples, run: Runtime) -> None:
        completed, fills = new.values.astype(np.float64), np.empty(new.values.shape)
        lacking = new.gene_counts < new.counts.size
        self.first.fill(replace(new, values=completed, wanted=lacking), run)
        genes = np.flatnonzero(new.wanted)
        listed.regress(completed, genes, self.lists, self.weights, fills, run.threads, run.isa)
        new.put(fills)

    def check(self, genes: int, options: dict[str, Any]) -> None:
        expect(isinstance(self.first, Loadings), "the first fill")
        self.first.check(genes, options)
        _check_lists(self.lists, genes)
        expect_array(self.weights, "the donors' weights", self.lists.shape, np.float32)


def _slopes(genes: Doubles, donors: Doubles, ridge: float) -> Singles:
    """Of each gene on its own donors x samples, through the smaller of the two systems."""
    (_, k, samples), means = donors.shape, donors.mean(axis=1, keepdims=True)
    donors -= means
    targets, across = (genes[:, None] - means).swapaxes(1, 2), donors.swapaxes(1, 2)
    if k < samples:
        slopes = np.linalg.solve(donors @ across + ridge * np.eye(k), donors @ targets)
    else:
        slopes = donors @ np.linalg.solve(across @ donors + ridge * np.eye(samples), targets)
    return slopes[:, :, 0].astype(np.float32)


def _check_lists(lists: np.ndarray, genes: int) -> None:
    expect_array(lists, "the donors", (genes, None), np.int32)
    expect_rows(lists, "the donors' rows", genes, ndim=2)
    expect(lists.size, "the donors")


def typical_variance(filled: Doubles) -> float:
    """The median variance along the principal axes: a unit for ridges that ignores the signal."""
    rows, columns = (
        1 + (size - 1) // most for size, most in zip(filled.shape, SPECTRUM_SAMPLE, strict=True)
    )
    sample = filled[::rows, ::columns]
    sample = sample - sample.mean(axis=0)
    squares = np.linalg.eigvalsh(sample.T @ sample)[::-1][: len(sample) - 1]
    median = (squares[len(squares) // 2] + squares[(len(squares) - 1) // 2]) / 2
    return max(float(median), 0.0) / max(sample.shape)
