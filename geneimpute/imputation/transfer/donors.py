"""Fill a new sample's gene from its donors, which the training samples have chosen once for all."""

from dataclasses import dataclass, replace

import numpy as np

from ..._kernels.correlated import CorrelatedGenes
from ...arrays import Doubles, Indexes, Mask, Singles
from ...core.model_file import storable
from ...core.runtime import Runtime
from ...neighbours.search import LONGEST_LIST, SPARE_ENTRIES, nearest_genes
from ..model import Model
from ..spectrum import typical_variance
from .regression import Regression

# For methods that have no such options: what lls most often chooses on the public sets.
USUAL_DONORS, USUAL_RIDGE = 100, 30.0
# Of the donors' values, so many are gathered at a time.
BAND_CELLS = 1 << 21


@storable("Donors")
@dataclass(frozen=True, eq=False)
class Donors:
    """A gene's distances do not involve the sample that it lacks, so its neighbours are kept."""

    lists: np.ndarray
    distances: Doubles

    @classmethod
    def of(cls, model: Model, run: Runtime) -> "Donors | None":
        options = model.chosen
        # Long enough that k are left when half of a sample is missing.
        depth = min(3 * options["k"] + 10, LONGEST_LIST - SPARE_ENTRIES, len(model.values) - 1)
        others = options.get("donors") == "gene" or options.get("max_missing", 1) < 1
        if others or options["search_genes"] or depth < options["k"]:
            return None
        lists, distances = nearest_genes(model.values, depth, run)
        return cls(lists.astype(np.int32), distances)

    def fills(self, model: Model, sample: Doubles, unmeasured: Mask, run: Runtime) -> Doubles:
        k, gaps = model.chosen["k"], np.isnan(sample)
        values = sample[self.lists[gaps]]
        donors = values == values
        donors &= donors.cumsum(axis=1) <= k
        if np.count_nonzero(donors) < k * len(donors):
            return np.full(len(donors), np.nan)
        values, near = values[donors].reshape(-1, k), self.distances[gaps][donors].reshape(-1, k)
        if model.chosen.get("weights") == "uniform":
            return values.mean(axis=1)
        # If a donor is at no distance, only such donors count.
        weights = np.divide(near[:, :1], near, out=np.ones_like(near), where=near > 0)
        return (weights * values).sum(axis=1) / weights.sum(axis=1)


@storable("LocalRegression")
@dataclass(frozen=True, eq=False)
class LocalRegression:
    """Each gene's least squares on its donors, whose own gaps `first` fills beforehand.

    With D the donors' and g the gene's deviations from the donors' mean, the weights are
    1 / k + D (D'D + ridge I)^-1 g.
    """

    first: Regression
    lists: np.ndarray
    weights: Singles

    @classmethod
    def of(cls, model: Model, run: Runtime) -> "LocalRegression | None":
        """It follows the options `k`, `ridge` and `similarity`. Published forms run themselves."""
        options, values = model.chosen, model.values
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
        weights, band = (
            np.empty(lists.shape, np.float32),
            BAND_CELLS // lists[0].size // len(values.T),
        )
        for top in range(0, len(values), band := max(band, 1)):
            donors = values[lists[top : top + band]]
            means = donors.mean(axis=1, keepdims=True)
            donors -= means
            genes, across = (
                (values[top : top + band, None] - means).swapaxes(1, 2),
                donors.swapaxes(1, 2),
            )
            if k < values.shape[1]:
                slopes = np.linalg.solve(donors @ across + ridge * np.eye(k), donors @ genes)
            else:
                slopes = donors @ np.linalg.solve(
                    across @ donors + ridge * np.eye(len(values.T)), genes
                )
            weights[top : top + band] = slopes[:, :, 0]
        first = Regression.of(replace(model, options={}), run)
        return cls(first, lists.astype(np.int32), weights)

    def fills(self, model: Model, sample: Doubles, unmeasured: Mask, run: Runtime) -> Doubles:
        gaps, completed = np.isnan(sample), sample.copy()
        completed[gaps] = self.first.fills(model, sample, unmeasured, run)
        donors = completed[self.lists[gaps]]
        means = donors.mean(axis=1)
        return means + np.einsum("ij,ij->i", self.weights[gaps], donors - means[:, None])
