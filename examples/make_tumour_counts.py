"""Make tumour_counts.tsv.gz and tumour_sheet.tsv: synthetic RNA-seq of 60 tumours of 3 subtypes."""

from pathlib import Path

import numpy as np
import pandas as pd

GENES, SUBTYPES = 3000, {"basal": 24, "luminal": 22, "immune": 14}

rng = np.random.default_rng(0)
subtypes = rng.permutation(np.repeat(list(SUBTYPES), list(SUBTYPES.values())))
names = np.array([f"G{number:04}" for number in range(1, GENES + 1)], object)
logs = rng.normal(4, 2.2, (GENES, 1)) + rng.normal(0, 0.7, (GENES, len(subtypes)))
# Each subtype has its own genes. Stroma and growth vary by degree, across all the subtypes.
amounts = {name: (subtypes == name) * rng.uniform(0.6, 1.2, len(subtypes)) for name in SUBTYPES}
amounts |= {name: rng.uniform(0, 1.2, len(subtypes)) for name in ("stroma", "growth")}
for rows, (name, amount) in zip(
    rng.permutation(GENES).reshape(-1, 150), amounts.items(), strict=False
):
    logs[rows] += np.outer(rng.uniform(1, 3, len(rows)), amount)
    names[rows] = [f"{name.upper()}{number}" for number in range(1, len(rows) + 1)]
depths = 2 ** rng.uniform(-1.5, 1.5, len(subtypes))
samples = [f"T{number:02}" for number in range(1, len(subtypes) + 1)]

folder = Path(__file__).parent
counts = pd.DataFrame(rng.poisson(depths * 2**logs), pd.Index(names, name="gene"), samples)
counts.to_csv(folder / "tumour_counts.tsv.gz", sep="\t", compression={"method": "gzip", "mtime": 0})
sheet = pd.Series(subtypes, pd.Index(samples, name="sample"), name="class")
sheet.to_csv(folder / "tumour_sheet.tsv", sep="\t")
