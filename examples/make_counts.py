"""Write counts.tsv and mice.tsv: a made-up RNA-seq study of two genotypes on two diets.

Of 2,000 genes, the first 60 answer to the fat diet in all mice, and the next 40 only in the
knockouts. The libraries differ up to fourfold in depth.
"""

from pathlib import Path

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
mice = pd.DataFrame(
    [(genotype, diet) for genotype in ("wild", "knockout") for diet in ["chow"] * 3 + ["fat"] * 3],
    pd.Index([f"m{number:02}" for number in range(1, 13)], name="sample"),
    ["genotype", "diet"],
)
fat, knockout = (mice.diet == "fat").to_numpy(), (mice.genotype == "knockout").to_numpy()
logs = np.repeat(rng.normal(5, 4, (2000, 1)), 12, axis=1)
logs[:100] = rng.normal(8, 1.5, (100, 1))
changes = rng.choice([-1, 1], (100, 1)) * rng.uniform(1.2, 3, (100, 1))
logs[:60] += changes[:60] * fat
logs[60:100] += changes[60:] * (fat & knockout)
means = 2 ** (logs.clip(max=15) + rng.uniform(-1, 1, 12))
counts = rng.poisson(rng.gamma(25, means / 25))

genes = pd.Index([f"Gene{number}" for number in range(1, 2001)], name="gene")
pd.DataFrame(counts, genes, mice.index).to_csv(Path(__file__).with_name("counts.tsv"), sep="\t")
mice.to_csv(Path(__file__).with_name("mice.tsv"), sep="\t")
