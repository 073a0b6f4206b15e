"""Make cells.h5ad: synthetic counts of 800 cells of four types, some of which are dividing."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

GENES, MARKERS, TYPES = 1000, 40, {"T": 340, "B": 220, "mono": 170, "NK": 70}

rng = np.random.default_rng(0)
types = rng.permutation(np.repeat(list(TYPES), list(TYPES.values())))
amounts = {name: 1.0 * (types == name) for name in TYPES}
amounts["cycle"] = (rng.random(len(types)) < 0.2) * rng.uniform(0.3, 1.2, len(types))
names = [f"G{number:04}" for number in range(1, GENES + 1)]
rates = np.tile(rng.lognormal(-2, 1.2, GENES), (len(types), 1))
for place, (name, amount) in enumerate(amounts.items()):
    own = slice(place * MARKERS, (place + 1) * MARKERS)
    rates[:, own] = 0.03 + np.outer(amount, rng.lognormal(0, 0.5, MARKERS))
    names[own] = [f"{name.upper()}{number}" for number in range(1, MARKERS + 1)]
counts = rng.poisson(rates * rng.lognormal(0, 0.3, (len(types), 1)))

cells = pd.DataFrame({"type": pd.Categorical(types)}, [f"cell{n}" for n in range(len(types))])
data = anndata.AnnData(sparse.csr_matrix(counts, dtype="f4"), cells, pd.DataFrame(index=names))
data.write_h5ad(Path(__file__).with_name("cells.h5ad"), compression="gzip")
