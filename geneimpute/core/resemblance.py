"""How much each column of numbers resembles the largest set of alike columns, the core."""

import numpy as np

from ..arrays import Doubles, Floats, Mask

# The rows that are looked at: enough to see a correlation, and a small part of the time to read.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 6000, 32, 200
# Distributions are compared at the deciles of all values.
_DECILES = np.arange(1, 10) / 10
_MOST_CENTRES = 24
# The Kolmogorov distance within which columns are alike: a tenfold depth of sequencing gives this.
_ALIKE = 0.35
# Fewer values say little of a column's kind, or of a correlation.
FEW, _FEW_PAIRS = 8, 15
# Samples on an absolute scale correlate at 0.8 or more; ratios do not, and give no such evidence.
_COHERENT = 0.7


class Resemblance:
    """Each attribute has an entry for each column. Zeros count as gaps, as they often are.

    distance: Kolmogorov's, max |F(x) - F_core(x)|, less what chance explains.
    decades: between its mean magnitude and the core's.
    other_kind: whole among fractions, in [0, 1] or of one sign among others, or a running number.
    follows, unrelated: whether it does, or does not, rise and fall with a coherent core.
    `weights` say how likely each column is to be a sample, by its heading.
    """

    def __init__(self, values: Floats, weights: Doubles) -> None:
        rows = min(max(_CELLS // values.shape[1], _FEWEST_ROWS), _MOST_ROWS)
        cells = np.array(values[:: max(len(values) // rows, 1)].T, np.float64, order="C")
        self.low, self.high = np.fmin.reduce(cells, 1), np.fmax.reduce(cells, 1)
        self.seen = np.abs(cells) > 0
        self.count = self.seen.sum(1)
        self.cells = cells = np.where(self.seen, cells, 0)
        self.whole = (cells == np.rint(cells)).all(1)
        self.unit = (self.low >= 0) & (self.high <= 1)
        self.divisor = np.maximum(self.count, 1)
        with np.errstate(all="ignore"):
            self._compare_distributions(weights)
            self._compare_kinds()
            self._correlate()

    def _compare_distributions(self, weights: Doubles) -> None:
        columns, present = len(self.cells), self.count > 0
        pooled = self.cells[self.seen] if present.any() else np.zeros(1)
        pooled = np.sort(pooled[:: len(pooled) // _CELLS + 1])
        cuts = pooled[(_DECILES * len(pooled)).astype(np.intp)]
        below = np.where(self.seen, self.cells, np.inf) <= cuts[:, None, None]
        shares = (below.view(np.uint8).sum(2, np.uint16) / self.divisor).astype(np.float32)
        # Dvoretzky, Kiefer and Wolfowitz: all columns stay within this nine times in ten.
        chance = np.sqrt(np.log(20 * columns) / 2 / self.divisor)
        # Of two sets of one size, p-values and counts are the less likely to be the samples.
        weights = weights * present * (1 - 0.2 * self.unit - 0.1 * self.whole)
        step = -(-columns // _MOST_CENTRES)
        near = np.abs(shares[:, None] - shares[:, ::step, None]).max(0) < _ALIKE + chance / 2
        core = near[((near * weights).sum(1) * (weights[::step] > 0)).argmax()] & present
        likely = core & (weights > 0.5)
        self.core: Mask = likely if likely.any() else core
        self.size = max(int(self.core.sum()), 1)
        usual = shares[:, self.core].sum(1, keepdims=True) / self.size
        self.distance = np.abs(shares - usual).max(0) - chance
        magnitude = np.log10(np.abs(self.cells).sum(1) / self.divisor)
        self.decades = np.where(present, abs(magnitude - magnitude[self.core].sum() / self.size), 0)

    def _compare_kinds(self) -> None:
        negative = (self.cells < 0).sum(1) / self.divisor
        running = self.whole & (self.cells[:, 1:] > self.cells[:, :-1]).all(1)
        traits = np.array([self.whole, self.unit, running, negative > 0.2, negative == 0])
        usual = traits[:, self.core].sum(1) / self.size
        rare = traits & (usual <= 0.25)[:, None]
        self.other_whole = rare[0] | (~self.whole & (usual[0] >= 0.75))
        other_sign = (traits[4] & (usual[3] >= 0.75)) | (traits[3] & (usual[4] >= 0.75))
        self.other_kind = (self.other_whole | rare[1] | rare[2] | other_sign) & (self.count >= FEW)

    def _correlate(self) -> None:
        """Each column with the mean of the core's others, on a scale that is nearly logarithmic."""
        seen, core = self.seen, self.core[:, None]
        typical = np.abs(self.cells[self.core]).sum() / max(self.count[self.core].sum(), 1)
        scaled = np.arcsinh(self.cells * (100 / typical))
        scaled -= seen * (scaled.sum(1) / self.divisor)[:, None]
        own, counted = scaled * core, seen & core
        others = counted.sum(0) - counted
        paired = seen & (others > 0)
        mean = paired * (own.sum(0) - own) / np.maximum(others, 1)
        pairs = paired.sum(1)
        mean -= paired * (mean.sum(1) / pairs)[:, None]
        scaled *= paired
        spread = np.sqrt(np.einsum("ij,ij->i", scaled, scaled) * np.einsum("ij,ij->i", mean, mean))
        r = np.where(spread > 0, np.einsum("ij,ij->i", scaled, mean) / spread, 0)
        # A core of one column has no correlation of its own: ask for that of replicates.
        usual = np.sort(r[self.core])[self.size // 2] if self.size > 1 else 1.0
        self.coherent = bool(usual > _COHERENT and self.size > 1)
        self.follows = (pairs >= FEW) & (r > max(usual - 0.15, _COHERENT - 0.1))
        self.unrelated = (pairs >= _FEW_PAIRS) & (r < usual / 2) & self.coherent


def same_noise(values: Floats, first: list[int], second: list[int]) -> bool:
    """Whether two sets of columns depart from their rows' means alike, as one measurement does.

    Two tissues of the same people share much, but not their noise: r stays well under 0.9.
    """
    some = values[:: max(len(values) // _MOST_ROWS, 1)]
    pair = np.array([some[:, first], some[:, second]], np.float64)
    known = (np.abs(pair) > 0).all(0)
    if known.sum() < 4 * _FEW_PAIRS:
        return False
    with np.errstate(all="ignore"):
        pair = np.where(known, np.log(pair) if (pair[:, known] > 0).all() else pair, 0)
        for axis in (2, 1):
            counts = np.maximum(known.sum(axis - 1, keepdims=True), 1)
            pair -= known * pair.sum(axis, keepdims=True) / counts
        return bool((pair[0] * pair[1]).sum() > 0.9 * np.sqrt((pair**2).sum((1, 2)).prod()))
