"""The counts on the pattern of gaps, against plain NumPy."""

import numpy as np
import pytest

from geneimpute._kernels.gaps import shared_gaps
from geneimpute._system.isa import isa_code
from geneimpute.core.runtime import running
from geneimpute.missingness.summaries import OUTLIER_CLIP, Parts


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1), (128, 4), (129, 7), (700, 30), (70, 99)])
def test_shared_gaps(isa, shape, order):
    rng = np.random.default_rng(0)
    missing = np.asarray(rng.random(shape) < 0.6, order=order)
    samples = rng.permutation(shape[1])
    gaps = missing[:, samples].astype(int)
    np.testing.assert_array_equal(shared_gaps(missing, samples, 2, isa_code()), gaps.T @ gaps)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1), (16, 4), (17, 7), (100, 33)])
def test_summaries(isa, shape, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=shape), np.float32, order=order)
    X[rng.random(shape) < 0.4] = np.nan
    parts = Parts.of(rng.normal(0, 0.1, shape[1]).astype("f"), rng.integers(3, size=shape[1]))
    with running(2) as run:
        found = parts.summarise(X, run)
    for gene, row in enumerate(X):
        seen = ~np.isnan(row)
        for part in range(parts.sizes.size):
            own = (row - parts.offsets).clip(-OUTLIER_CLIP, OUTLIER_CLIP)[
                seen & (parts.part_of == part)
            ]
            moments = [own.size, own.mean(), own.var() * own.size] if own.size else 0
            sums = [each[gene, part] for each in (found.seen, found.means, found.squares)]
            np.testing.assert_allclose(sums, moments, atol=1e-4)
        assert found.patterns[gene] == parts.keys[~seen].sum()
        assert found.lowest[gene] == row[seen].min(initial=np.inf)
        values = row[seen]
        tail = [values.mean() - values.min(), values.std(ddof=1)] if values.size > 1 else 0
        np.testing.assert_allclose([found.depths[gene], found.sds[gene]], tail, atol=1e-3)
